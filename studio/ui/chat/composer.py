"""The box in which the user writes."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from studio.ui.widgets import Button, Frame, restyle, row
from studio.ui.widgets.positions import document_text

_MAX_LINES = 8


class MessageField(QPlainTextEdit):
    """A text box in which Enter submits, and Shift+Enter starts a line."""

    submitted = Signal()
    recall_wanted = Signal()  # Up was pressed while it was empty

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Up and self.document().isEmpty():
            self.recall_wanted.emit()
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.insertPlainText("\n")
        else:
            self.submitted.emit()


class Composer(Frame):
    """The message box and its button.

    Enter sends, and Shift+Enter starts a line. While a turn runs, the button stops it and the draft waits.
    """

    submitted = Signal(str)
    stop_wanted = Signal()

    def __init__(self) -> None:
        super().__init__("card")
        self.field = MessageField(tabChangesFocus=True)
        self.field.setProperty("variant", "bare")
        self.field.setAccessibleName("Message")
        self.field.document().setDocumentMargin(2)
        self.button = Button("Send", "icon", icon="send", on_click=self._pressed)
        self._busy = False
        layout = row(self.field, self.button, margins=(7, 7, 6, 6), spacing=4)
        layout.setAlignment(self.button, Qt.AlignmentFlag.AlignBottom)
        self.setLayout(layout)
        self.setFocusProxy(self.field)
        self.field.submitted.connect(self.submit)
        self.field.textChanged.connect(self._fit)
        self.field.document().documentLayout().documentSizeChanged.connect(self._fit)
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._show_focus)
        self._fit()

    @property
    def text(self) -> str:
        return document_text(self.field.document()).strip()

    def set_hint(self, hint: str) -> None:
        if hint != self.field.placeholderText():
            self.field.setPlaceholderText(hint)
            self.field.viewport().update()  # Qt leaves the old one standing

    def set_busy(self, busy: bool) -> None:
        if busy != self._busy:
            self._busy = busy
            self.button.set_title("Stop" if busy else "Send")
            self._fit()

    def _pressed(self) -> None:
        if self._busy:
            self.stop_wanted.emit()
        else:
            self.submit()

    def submit(self) -> None:
        if self.text and not self._busy:
            self.submitted.emit(self.text)

    def _fit(self) -> None:
        lines = min(max(int(self.field.document().size().height()), 1), _MAX_LINES)
        self.field.setFixedHeight(lines * self.field.fontMetrics().lineSpacing() + 7)
        if self._busy:
            self.button.set_icon("stop", "error")
        else:
            self.button.set_icon("send", "faint" if self.field.document().isEmpty() else "accent")

    def _show_focus(self, _: QWidget | None, focused: QWidget | None) -> None:
        restyle(self, tone="accent" if focused is self.field else "")
