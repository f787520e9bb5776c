"""Word of a question or a task's result in a chat that is not the open one."""

from contextlib import suppress

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from studio.errors import StudioError
from studio.journal.events import Asked, Posted
from studio.journal.records import Question
from studio.journal.summaries import counted, one_line
from studio.ui.running.runs import Runs
from studio.ui.running.turns import questions_in
from studio.ui.widgets import Button, ElidedLabel, Frame, IconLabel, column, plain_tooltip, row

_ENDINGS = {"failed": "failed", "stopped": "was cancelled"}


class Elsewhere(QWidget):
    """One line, about the newest. Opening or dismissing it brings the next."""

    chat_wanted = Signal(str)

    def __init__(self, runs: Runs) -> None:
        super().__init__()
        self._runs = runs
        self._open_id: str | None = None
        self._news: dict[str, Asked | Posted] = {}  # by chat, the oldest first
        self._icon, self.text, self._more = IconLabel("question"), ElidedLabel(), ElidedLabel("", "muted")
        opener = Button("Open", "link", on_click=lambda: self.chat_wanted.emit(next(reversed(self._news))))
        opener.setAccessibleName("Open That Chat")
        dismiss = Button("Dismiss the Notice", "icon", icon="close", on_click=self._dismiss)
        line = row(self._icon, self.text, self._more, opener, dismiss, margins=(8, 2, 2, 2), spacing=6)
        line.setStretchFactor(self.text, 1)
        self.setLayout(column(Frame("card", line), margins=(14, 8, 14, 0)))
        self.hide()
        runs.news.connect(self._note)
        runs.records_changed.connect(self._show)

    def follow(self, open_id: str | None) -> None:
        self._open_id = open_id
        self._news.pop(open_id or "", None)
        self._show()

    def recall(self) -> None:
        """The question that the window's latest chat was left at."""
        with suppress(StudioError):  # the runtime's start says what is wrong
            for chat in self._runs.journal.chats(limit=1):
                waiting = [turn for turn in self._runs.journal.turns(chat.id) if turn.status == "waiting"]
                for turn in waiting if chat.origin == "window" else ():
                    for question in questions_in(self._runs.state(turn).waiting_steps())[:1]:
                        self._note(chat.id, Asked(question))

    def _note(self, chat_id: str, news: Asked | Posted) -> None:
        if chat_id != self._open_id:
            self._news.pop(chat_id, None)
            self._news[chat_id] = news
            self._show()

    def _dismiss(self) -> None:
        self._news.popitem()
        self._show()

    def _show(self) -> None:
        self._news = {chat_id: news for chat_id, news in self._news.items() if self._holds(news)}
        self.setVisible(bool(self._news))
        if self._news:
            chat_id, news = next(reversed(self._news.items()))
            if isinstance(news, Asked):
                text, picture = _asking(news.question), ("question", "warning")
            else:
                text, picture = f"A task {_ENDINGS.get(news.turn.status, 'is done')}", ("clock", "agent")
            text += f" in “{one_line(self._runs.journal.chat(chat_id).title, 60)}”"
            self._icon.set_icon(*picture)
            self.text.setText(text)
            self.text.setToolTip(plain_tooltip(text))
            self._more.setText(f"+{len(self._news) - 1:,}")
            self._more.setToolTip(counted(len(self._news) - 1, "more chat"))
            self._more.setVisible(len(self._news) > 1)

    def _holds(self, news: Asked | Posted) -> bool:
        """Its chat may have been deleted, or its question answered by another program."""
        try:
            if isinstance(news, Posted):
                return bool(self._runs.journal.turn(news.turn.id))
            step = self._runs.journal.step(news.question.id)
        except StudioError:
            return False
        return bool(step and step.span.status == "waiting")


def _asking(question: Question) -> str:
    return f"{question.agent} {'needs approval' if question.kind == 'approval' else 'asks'}"
