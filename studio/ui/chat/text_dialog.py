"""A dialog for one text, which is not lost if it cannot be used."""

import asyncio
from collections.abc import Awaitable, Callable

from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QWidget

from studio.errors import StudioError
from studio.ui.chat.composer import MessageField
from studio.ui.widgets import Dialog, Label
from studio.ui.widgets.positions import document_text
from studio.util.wording import one_line


class TextDialog(Dialog):
    """Gives its text to `submit`, and closes once that has worked. If it raises StudioError, the dialog says why."""

    def __init__(
        self, parent: QWidget, title: str, accept: str, name: str, text: str, submit: Callable[[str], Awaitable[object]]
    ) -> None:
        super().__init__(parent, title, accept)
        self._submit = submit
        self._submitting: asyncio.Task[None] | None = None
        self.field = MessageField(tabChangesFocus=True)
        self.field.setAccessibleName(name)
        self.field.setPlainText(text)
        self.field.moveCursor(QTextCursor.MoveOperation.End)
        self.field.setFixedHeight(6 * self.field.fontMetrics().lineSpacing() + 16)
        self.field.submitted.connect(self.accept_button.click)
        self.error = Label(tone="error", wrap=True)
        self.error.hide()
        self.body.addWidget(self.field)
        self.body.addWidget(self.error)
        self.setMinimumWidth(520)
        self.field.setFocus()

    def accept(self) -> None:
        if self._submitting is None:
            self._set_busy(True)
            self._submitting = asyncio.ensure_future(self._accept(document_text(self.field.document()).strip()))
            self.destroyed.connect(self._submitting.cancel)

    def reject(self) -> None:
        if self._submitting is None:  # what has been sent cannot be called back
            super().reject()

    async def _accept(self, text: str) -> None:
        try:
            await self._submit(text)
        except StudioError as error:
            self._submitting = None
            self._set_busy(False)
            self.error.setText(one_line(str(error), 600))
            self.error.show()
        else:
            super().accept()

    def _set_busy(self, is_busy: bool) -> None:
        self.field.setReadOnly(is_busy)
        self.accept_button.setEnabled(not is_busy)
        self.reject_button.setEnabled(not is_busy)
