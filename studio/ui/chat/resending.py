"""Edit and Regenerate. Both rerun a turn from its start, in a new chat, and leave the original as it is.

A rerun gives a call the original's recorded result, or asks for approval (`runtime/debug/rerun.py`). Only hooks and
read-only tools simply run, so the user is told of the hooks first.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from PySide6.QtWidgets import QCheckBox, QWidget

from studio.core.records import OPEN
from studio.core.step_path import ROOT
from studio.errors import StudioError
from studio.protocol.messages import PlanRerun, RerunFrom
from studio.traces.debugging import Edit
from studio.ui.chat.text_dialog import TextDialog
from studio.ui.chat.turn_actions import TurnAction
from studio.ui.client.runs import Runs
from studio.ui.client.turns import TurnState
from studio.ui.widgets import Dialog, Label
from studio.util.wording import one_line

_WHAT_HAPPENS = (
    "This goes on in a new chat, and the present one stays as it is. A call that was made before gets its recorded "
    "result, and a new one waits for your approval, unless its tool is read-only."
)


class Resending:
    """Sends a turn's message again, as it was or edited."""

    def __init__(
        self, parent: QWidget, runs: Runs, prepare: Callable[[], Awaitable[bool]], open_chat: Callable[[str], object]
    ) -> None:
        """`prepare` is awaited before anything is sent, and may call it off."""
        self._parent = parent
        self._runs = runs
        self._prepare = prepare
        self._open_chat = open_chat
        self._is_busy = False  # a double click must not start two chats
        self._allowed_hooks: set[str] = set()

    def actions(self) -> list[TurnAction]:
        return [
            TurnAction(
                "chat.regenerate", "Regenerate Answer", partial(self._begin, self._regenerate), _can_resend, "refresh"
            ),
            TurnAction("chat.edit", "Edit Message…", partial(self._begin, self._edit), _can_resend, "edit"),
            TurnAction("chat.original", "Earlier Version", self._show_original, self._has_original, "history"),
        ]

    async def _begin(self, work: Callable[[TurnState], Awaitable[None]], state: TurnState) -> None:
        if self._is_busy:
            return
        self._is_busy = True
        try:
            if await self._prepare():
                await work(state)
        finally:
            self._is_busy = False

    async def _regenerate(self, state: TurnState) -> None:
        hooks = await self._hooks_of(state)
        if self._allowed_hooks.issuperset(hooks) or await self._confirm(hooks):
            await self._rerun(state, Edit())

    async def _edit(self, state: TurnState) -> None:
        async def send(message: str) -> None:
            if not message:
                raise StudioError("The message is empty.")
            await self._rerun(state, Edit(input=message))

        hooks = await self._hooks_of(state)
        dialog = TextDialog(self._parent, "Edit the message", "Send", "Message", state.turn.message, send)
        _explain(dialog, hooks)
        dialog.open()

    async def _hooks_of(self, state: TurnState) -> list[str]:
        """Name the hooks that ran in the turn, and so may run a second time."""
        plan = await self._runs.ask(PlanRerun(state.id, Edit()))
        return list(dict.fromkeys(f"{name} {about}" for kind, name, about in plan.value if kind == "hook"))

    async def _confirm(self, hooks: list[str]) -> bool:
        dialog = Dialog(self._parent, "Regenerate the answer?", "Regenerate")
        _explain(dialog, hooks)
        remember = QCheckBox("Do not ask about these hooks again until the window is closed")
        dialog.body.addWidget(remember)
        dialog.accept_button.setFocus()
        is_confirmed = bool(await dialog.answer())
        if is_confirmed and remember.isChecked():
            self._allowed_hooks.update(hooks)
        return is_confirmed

    async def _rerun(self, state: TurnState, edit: Edit) -> None:
        """Start the new chat and show it. Raises StudioError if the runtime refuses."""
        outcomes: asyncio.Queue[TurnState | str] = asyncio.Queue()
        self._runs.send(RerunFrom(state.id, edit), outcomes.put_nowait, outcomes.put_nowait)
        started = await outcomes.get()
        if isinstance(started, str):
            raise StudioError(started)
        self._open_chat(started.turn.chat_id)

    def _has_original(self, state: TurnState) -> bool:
        return self._original_chat(state) is not None

    def _show_original(self, state: TurnState) -> None:
        if chat_id := self._original_chat(state):
            self._open_chat(chat_id)

    def _original_chat(self, state: TurnState) -> str | None:
        rerun = state.turn.rerun
        return self._runs.journal.chat_id_of(rerun.trace_id) if rerun and rerun.step == ROOT else None


def _can_resend(state: TurnState) -> bool:
    turn = state.turn
    return turn.status not in OPEN and not turn.task_id and state.root is not None and not state.in_code


def _explain(dialog: Dialog, hooks: list[str]) -> None:
    dialog.body.addWidget(Label(_WHAT_HAPPENS, "muted", wrap=True))
    if hooks:
        warning = f"These hooks run again, with any effect that they have: {one_line(', '.join(hooks), 600)}."
        dialog.body.addWidget(Label(warning, tone="warning", wrap=True))
