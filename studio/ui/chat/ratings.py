"""Rating an answer, and the note that goes with the rating."""

import asyncio
from functools import partial

from PySide6.QtWidgets import QWidget

from studio.core.records import OPEN, Rating
from studio.protocol.messages import Rate
from studio.ui.chat.text_dialog import TextDialog
from studio.ui.chat.turn_actions import TurnAction
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState


class Ratings:
    """The thumbs and the note. Each changes its own part of what is stored, and keeps the other."""

    def __init__(self, parent: QWidget, runs: Runs) -> None:
        self._parent = parent
        self._runs = runs
        self._lock = asyncio.Lock()  # so that a second click sees what the first one stored

    def actions(self) -> list[TurnAction]:
        return [
            self._thumb("chat.rate_good", "Good Answer", "thumb-up", 1),
            self._thumb("chat.rate_bad", "Bad Answer", "thumb-down", -1),
            TurnAction("chat.add_note", "Add a Note…", self._edit_note, _lacks_note),
            TurnAction("chat.edit_note", "Edit the Note…", self._edit_note, _has_note, places=("note",)),
        ]

    def _thumb(self, id: str, title: str, icon: str, rating: Rating) -> TurnAction:
        toggle = partial(self._toggle, rating)
        return TurnAction(id, title, toggle, _has_ended, icon, checked=lambda state: state.turn.rating == rating)

    async def _toggle(self, rating: Rating, state: TurnState) -> None:
        async with self._lock:
            stored = self._runs.journal.turn(state.id)
            await self._store(state, 0 if stored.rating == rating else rating, stored.rating_note)

    def _edit_note(self, state: TurnState) -> None:
        async def save(note: str) -> None:
            async with self._lock:
                await self._store(state, self._runs.journal.turn(state.id).rating, note)

        note = self._runs.journal.turn(state.id).rating_note
        dialog = TextDialog(self._parent, "Note on this answer", "Save", "Note", note, save)
        dialog.field.setPlaceholderText("What was right or wrong, and what should it have said?")
        dialog.open()

    async def _store(self, state: TurnState, rating: Rating, note: str) -> None:
        try:
            await self._runs.ask(Rate(state.id, rating, note))
            state.turn = self._runs.journal.turn(state.id)
        finally:  # also after a refusal, since a button that was pressed shows as chosen
            self._runs.turn_changed.emit(state, [])


def _has_ended(state: TurnState) -> bool:
    return state.turn.status not in OPEN


def _has_note(state: TurnState) -> bool:
    return bool(state.turn.rating_note)


def _lacks_note(state: TurnState) -> bool:
    return bool(state.turn.rating) and not _has_note(state)
