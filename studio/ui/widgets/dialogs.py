"""Dialogs that never block the event loop."""

import asyncio

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QDialog, QWidget

from studio.ui.widgets.controls import STRETCH, Button, Label, column, row


class Dialog(QDialog):
    """Shown with `open()` or `await answer()`. `exec()` would stall every other task, so it is never used.

    It deletes itself once closed: read its fields straight after `answer()`, before awaiting anything else.
    """

    def __init__(self, parent: QWidget, title: str, accept: str = "OK", reject: str = "Cancel") -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setMinimumWidth(460)
        self.accept_button = Button(accept, "primary", on_click=self.accept)
        self.reject_button = Button(reject, on_click=self.reject)
        self.body = column(spacing=6)
        self.buttons = row(STRETCH, self.reject_button, self.accept_button)
        self.setLayout(
            column(Label(title, "title", wrap=True), self.body, STRETCH, self.buttons, margins=(22, 20, 22, 18))
        )
        self.body.setContentsMargins(0, 10, 0, 18)
        self.reject_button.setVisible(bool(reject))
        self.accept_button.setDefault(True)
        self._awaited = False
        self.finished.connect(self._dispose)

    def add_field(self, title: str, field: QWidget, hint: str = "") -> None:
        label = Label(title, "strong")
        label.setBuddy(field)
        field.setAccessibleName(title)
        self.body.addLayout(row(label, Label(hint, "muted"), STRETCH, margins=(0, 6, 0, 0)))
        self.body.addWidget(field)

    async def answer(self) -> int:
        """1 when accepted, 0 when rejected, or what was given to `done`."""
        closed: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.finished.connect(lambda result: None if closed.done() else closed.set_result(result))
        self._awaited = True
        self.open()
        try:
            return await closed
        finally:
            self.hide()
            self.deleteLater()

    def resizeEvent(self, event: QResizeEvent) -> None:
        """It grows downward with what it shows, which would push its buttons off the screen."""
        super().resizeEvent(event)
        frame, screen = self.frameGeometry(), self.screen().availableGeometry()
        if self.isVisible() and event.size().height() > event.oldSize().height() and frame.bottom() > screen.bottom():
            self.move(frame.left(), max(screen.top(), screen.bottom() + 1 - frame.height()))

    def _dispose(self) -> None:
        if not self._awaited:
            self.deleteLater()


async def choose(parent: QWidget, title: str, text: str, accept: str, *others: str) -> str | None:
    """The title of the button that was pressed; None for Cancel."""
    dialog = Dialog(parent, title, accept)
    dialog.body.addWidget(Label(text, wrap=True))
    for index, other in enumerate(others):
        button = Button(other)
        button.clicked.connect(lambda _=False, result=index + 2: dialog.done(result))
        dialog.buttons.insertWidget(index, button)
    dialog.accept_button.setFocus()
    return (None, accept, *others)[await dialog.answer()]


def show_message(parent: QWidget, title: str, text: str) -> None:
    dialog = Dialog(parent, title, reject="")
    message = Label(text, wrap=True)
    message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    dialog.body.addWidget(message)
    dialog.open()
