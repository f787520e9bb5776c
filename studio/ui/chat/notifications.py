"""Word of a question or a task's result in a chat that is not the open one, and of work that was cut off."""

import time
from contextlib import suppress
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from studio.core.events import Asked, Posted
from studio.core.failures import Failure
from studio.core.records import Question, Turn
from studio.errors import StudioError
from studio.ui.client.runs import Runs
from studio.ui.client.turns import questions_in
from studio.ui.widgets import Button, ElidedLabel, Frame, IconLabel, column, plain_tooltip, row
from studio.util.wording import counted, one_line

_ENDINGS = {"failed": "failed", "stopped": "was cancelled"}
_PROGRAM_ENDS = ("program_crashed", "program_closed")
_CHATS_RECALLED = 10


class _CutOff(NamedTuple):
    """The turns of one chat, and the posts of its tasks, that ended because the program did."""

    turns: list[Turn]


_Notification = Asked | Posted | _CutOff


class Notifications(QWidget):
    """One line, about the newest. Opening or dismissing it brings the next."""

    chat_wanted = Signal(str)

    def __init__(self, runs: Runs) -> None:
        super().__init__()
        self._runs = runs
        self._open_id: str | None = None
        self.recalled = time.time()  # when it last looked for work that was cut off
        self._notifications: dict[str, _Notification] = {}  # by chat, the oldest first
        self._icon, self.text, self._more = IconLabel("question"), ElidedLabel(), ElidedLabel("", "muted")
        self._opener = Button(
            "Open", "link", on_click=lambda: self.chat_wanted.emit(next(reversed(self._notifications)))
        )
        self._opener.setAccessibleName("Open That Chat")
        dismiss = Button("Dismiss the Notice", "icon", icon="close", on_click=self._dismiss)
        line = row(self._icon, self.text, self._more, self._opener, dismiss, margins=(8, 2, 2, 2), spacing=6)
        line.setStretchFactor(self.text, 1)
        self.setLayout(column(Frame("card", line), margins=(14, 8, 14, 0)))
        self.hide()
        runs.chat_notified.connect(self._note)
        runs.records_changed.connect(self._show)

    def follow(self, open_id: str | None) -> None:
        """Word of a cut-off stays until the chat goes on or is left."""
        self._notifications.pop(self._open_id or "", None)
        self._open_id = open_id
        if not isinstance(self._notifications.get(open_id or ""), _CutOff):
            self._notifications.pop(open_id or "", None)
        self._show()

    def recall(self) -> None:
        """The question that the window's latest chat was left at."""
        with suppress(StudioError):  # the runtime's start says what is wrong
            for chat in self._runs.journal.chats(limit=1):
                waiting = [turn for turn in self._runs.journal.turns(chat.id) if turn.status == "waiting"]
                for turn in waiting if chat.origin == "window" else ():
                    for question in questions_in(self._runs.state(turn).waiting_steps())[:1]:
                        self._note(chat.id, Asked(question))

    def recall_cut_off(self, since: float) -> None:
        """In the window's latest chats, and in those of its latest tasks. The open chat comes first."""
        journal, self.recalled = self._runs.journal, time.time()
        with suppress(StudioError):
            chat_ids = [task.chat_id for task in journal.tasks() if _blames_program(task.failure)][-_CHATS_RECALLED:]
            chat_ids += [chat.id for chat in reversed(journal.chats(limit=_CHATS_RECALLED))]
            for chat_id in sorted(dict.fromkeys(chat_ids), key=lambda chat_id: chat_id == self._open_id):
                turns = journal.turns(chat_id) if journal.chat(chat_id).origin == "window" else []
                if cut := [turn for turn in turns if _blames_program(turn.failure) and (turn.ended or 0) > since]:
                    self._notifications.setdefault(chat_id, _CutOff(cut))
        self._show()

    def _note(self, chat_id: str, notification: Asked | Posted) -> None:
        if chat_id == self._open_id:
            return
        earlier = self._notifications.pop(chat_id, None)
        self._notifications[chat_id] = notification
        # The worker posts a crashed task if it finds it before the window's own recovery does.
        if isinstance(notification, Posted) and _blames_program(notification.turn.failure):
            others = earlier.turns if isinstance(earlier, _CutOff) else []
            turns = {turn.id: turn for turn in [*others, notification.turn]}
            self._notifications[chat_id] = _CutOff(list(turns.values()))
        self._show()

    def _dismiss(self) -> None:
        self._notifications.popitem()
        self._show()

    def _show(self) -> None:
        self._notifications = {
            chat_id: notification for chat_id, notification in self._notifications.items() if self._holds(notification)
        }
        self.setVisible(bool(self._notifications))
        if self._notifications:
            chat_id, notification = next(reversed(self._notifications.items()))
            if isinstance(notification, Asked):
                text, picture = _asking(notification.question), ("question", "warning")
            elif isinstance(notification, _CutOff):
                text, picture = _cutting(notification.turns), ("warning", "warning")
            else:
                text, picture = f"A task {_ENDINGS.get(notification.turn.status, 'is done')}", ("clock", "agent")
            if chat_id == self._open_id:
                text += " as the program ended"
            else:
                text += f" in “{one_line(self._runs.journal.chat(chat_id).title, 60)}”"
            self._opener.setVisible(chat_id != self._open_id)
            self._icon.set_icon(*picture)
            self.text.setText(text)
            self.text.setToolTip(plain_tooltip(text))
            self._more.setText(f"+{len(self._notifications) - 1:,}")
            self._more.setToolTip(counted(len(self._notifications) - 1, "more chat"))
            self._more.setVisible(len(self._notifications) > 1)

    def _holds(self, notification: _Notification) -> bool:
        """Its chat may have been deleted, or its question answered by another program."""
        try:
            if not isinstance(notification, Asked):
                return bool(
                    self._runs.journal.turn(
                        (notification.turn if isinstance(notification, Posted) else notification.turns[0]).id
                    )
                )
            step = self._runs.journal.step(notification.question.id)
        except StudioError:
            return False
        return bool(step and step.span.status == "waiting")


def _blames_program(failure: Failure | None) -> bool:
    return failure is not None and (failure.code in _PROGRAM_ENDS or failure.data.get("reason") in _PROGRAM_ENDS)


def _cutting(turns: list[Turn]) -> str:
    tasks = sum(bool(turn.task_id) for turn in turns)
    parts = [counted(count, noun) for count, noun in ((len(turns) - tasks, "turn"), (tasks, "task")) if count]
    return f"{' and '.join(parts)} cut off"


def _asking(question: Question) -> str:
    return f"{question.agent} {'needs approval' if question.kind == 'approval' else 'asks'}"
