"""Notices of a question or a task's result in a chat that is not open, and of work that was cut off."""

import logging
import time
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

log = logging.getLogger(__name__)

_ENDINGS = {"failed": "failed", "stopped": "was cancelled"}
_PROGRAM_ENDS = ("program_crashed", "program_closed")
_CHATS_RECALLED = 10


class _CutOff(NamedTuple):
    """The turns of one chat, and the posts of its tasks, that ended because the program did."""

    turns: list[Turn]


_Notification = Asked | Posted | _CutOff


class Notifications(QWidget):
    """Shows the newest notice on one line. Opening or dismissing it brings the next."""

    chat_wanted = Signal(str)

    def __init__(self, runs: Runs) -> None:
        super().__init__()
        self._runs = runs
        self._open_id: str | None = None
        self.recalled = time.time()  # when it last looked for work that was cut off
        self._notifications: dict[str, _Notification] = {}  # by chat, the oldest first
        self._icon = IconLabel("question")
        self.text = ElidedLabel()
        self._more = ElidedLabel("", "muted")
        self._open_button = Button(
            "Open", "link", on_click=lambda: self.chat_wanted.emit(next(reversed(self._notifications)))
        )
        self._open_button.setAccessibleName("Open That Chat")
        dismiss = Button("Dismiss the Notice", "icon", icon="close", on_click=self._dismiss)
        line = row(self._icon, self.text, self._more, self._open_button, dismiss, margins=(8, 2, 2, 2), spacing=6)
        line.setStretchFactor(self.text, 1)
        self.setLayout(column(Frame("card", line), margins=(14, 8, 14, 0)))
        self.hide()
        runs.chat_notified.connect(self._add)
        runs.records_changed.connect(self._show)

    def follow(self, open_id: str | None) -> None:
        """Note which chat is open, and drop its notice.

        One about cut-off work stays until the chat goes on or is left.
        """
        self._notifications.pop(self._open_id or "", None)
        self._open_id = open_id
        if not isinstance(self._notifications.get(open_id or ""), _CutOff):
            self._notifications.pop(open_id or "", None)
        self._show()

    def recall(self) -> None:
        """Show the question at which the window's latest chat was left, if there is one."""
        journal = self._runs.journal
        try:
            for chat in journal.chats(limit=1):
                if chat.origin != "window":
                    continue
                for turn in journal.turns(chat.id):
                    questions = questions_in(self._runs.state(turn).waiting_steps()) if turn.status == "waiting" else []
                    if questions:
                        self._add(chat.id, Asked(questions[0]))
        except StudioError as error:  # the runtime's start tells the user what is wrong
            log.debug("Cannot look for open questions: %s", error)

    def recall_cut_off(self, since: float) -> None:
        """Show the work that was cut off since then, in the window's latest chats and in those of its latest tasks."""
        journal = self._runs.journal
        self.recalled = time.time()
        try:
            chat_ids = [task.chat_id for task in journal.tasks() if _is_program_end(task.failure)][-_CHATS_RECALLED:]
            chat_ids += [chat.id for chat in reversed(journal.chats(limit=_CHATS_RECALLED))]
            # The open chat is added last, so its notice shows first.
            for chat_id in sorted(dict.fromkeys(chat_ids), key=lambda chat_id: chat_id == self._open_id):
                turns = journal.turns(chat_id) if journal.chat(chat_id).origin == "window" else []
                cut = [turn for turn in turns if _is_program_end(turn.failure) and (turn.ended or 0) > since]
                if cut:
                    self._notifications.setdefault(chat_id, _CutOff(cut))
        except StudioError as error:
            log.debug("Cannot look for work that was cut off: %s", error)
        self._show()

    def _add(self, chat_id: str, notification: Asked | Posted) -> None:
        if chat_id == self._open_id:
            return
        earlier = self._notifications.pop(chat_id, None)
        self._notifications[chat_id] = notification
        # The worker posts a crashed task if it finds it before the window's own recovery does.
        if isinstance(notification, Posted) and _is_program_end(notification.turn.failure):
            others = earlier.turns if isinstance(earlier, _CutOff) else []
            turns = {turn.id: turn for turn in [*others, notification.turn]}
            self._notifications[chat_id] = _CutOff(list(turns.values()))
        self._show()

    def _dismiss(self) -> None:
        self._notifications.popitem()
        self._show()

    def _show(self) -> None:
        self._notifications = {
            chat_id: notification
            for chat_id, notification in self._notifications.items()
            if self._is_current(notification)
        }
        self.setVisible(bool(self._notifications))
        if self._notifications:
            chat_id, notification = next(reversed(self._notifications.items()))
            if isinstance(notification, Asked):
                text = _question_text(notification.question)
                self._icon.set_icon("question", "warning")
            elif isinstance(notification, _CutOff):
                text = _cut_off_text(notification.turns)
                self._icon.set_icon("warning", "warning")
            else:
                text = f"A task {_ENDINGS.get(notification.turn.status, 'is done')}"
                self._icon.set_icon("clock", "agent")
            if chat_id == self._open_id:
                text += " as the program ended"
            else:
                text += f" in “{one_line(self._runs.journal.chat(chat_id).title, 60)}”"
            self._open_button.setVisible(chat_id != self._open_id)
            self.text.setText(text)
            self.text.setToolTip(plain_tooltip(text))
            self._more.setText(f"+{len(self._notifications) - 1:,}")
            self._more.setToolTip(counted(len(self._notifications) - 1, "more chat"))
            self._more.setVisible(len(self._notifications) > 1)

    def _is_current(self, notification: _Notification) -> bool:
        """Whether a notice still applies. Its chat may have been deleted, or its question answered elsewhere."""
        journal = self._runs.journal
        try:
            if isinstance(notification, Asked):
                step = journal.step(notification.question.id)
                return bool(step and step.span.status == "waiting")
            turn = notification.turn if isinstance(notification, Posted) else notification.turns[0]
            journal.turn(turn.id)  # raises if it has gone
        except StudioError as error:
            log.debug("Dropping a notice: %s", error)
            return False
        return True


def _is_program_end(failure: Failure | None) -> bool:
    return failure is not None and (failure.code in _PROGRAM_ENDS or failure.data.get("reason") in _PROGRAM_ENDS)


def _cut_off_text(turns: list[Turn]) -> str:
    tasks = sum(bool(turn.task_id) for turn in turns)
    parts = []
    if len(turns) > tasks:
        parts.append(counted(len(turns) - tasks, "turn"))
    if tasks:
        parts.append(counted(tasks, "task"))
    return f"{' and '.join(parts)} cut off"


def _question_text(question: Question) -> str:
    return f"{question.agent} {'needs approval' if question.kind == 'approval' else 'asks'}"
