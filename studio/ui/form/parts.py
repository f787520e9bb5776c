"""Layout parts of the form: folding sections, and chips that wrap."""

from collections.abc import Callable

from PySide6.QtCore import QRect, QSize, Qt, Signal
from PySide6.QtGui import QMouseEvent, QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from studio.ui.widgets import Button, ElidedLabel, Frame, IconLabel, Label, column, restyle, row

PADDING = 14
_GAP = 5
VISIBLE_ROWS = 10


class Section(Frame):
    """A folding section with a title and a summary. Its body is made when first opened, and updated only while open."""

    def __init__(self, title: str, make: Callable[[], QWidget], on_open: Callable[[], object]) -> None:
        super().__init__("section")
        self._make = make
        self._on_open = on_open
        self.body: QWidget | None = None
        self.header = Button("", "section", on_click=lambda: self.set_open(not self.is_open))
        self.header.setAccessibleName(title)
        self._chevron = IconLabel("chevron-right", size=14)
        self.summary = ElidedLabel("", "muted")
        self.summary.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.summary.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        line = row(self._chevron, Label(title, "strong"), self.summary, margins=(PADDING - 4, 0, PADDING, 0), spacing=5)
        line.setStretchFactor(self.summary, 1)
        self.header.setLayout(line)
        self.header.setFixedHeight(self.fontMetrics().height() + 19)
        self._parts = column(self.header)
        self.setLayout(self._parts)
        self.is_open = False

    def set_open(self, is_open: bool) -> None:
        self.is_open = is_open
        if is_open and self.body is None:
            self.body = self._make()
            self.body.setContentsMargins(PADDING, 0, PADDING, 12)
            self._parts.addWidget(self.body)
        self._chevron.set_icon("chevron-down" if is_open else "chevron-right")
        self._on_open()
        if self.body is not None:
            self.body.setVisible(is_open)

    def set_summary(self, text: str, tone: str = "") -> None:
        self.summary.setText(text)
        restyle(self.summary, tone=tone)
        self.header.setAccessibleDescription(f"{'expanded' if self.is_open else 'collapsed'}, {text}")


class FlowFrame(Frame):
    """Lays its parts out like words in a paragraph."""

    pressed = Signal()  # beside its parts

    def __init__(self, *, framed: bool = True) -> None:
        super().__init__("card" if framed else "")
        self._margin = 7 if framed else 0
        self._parts: list[QWidget] = []

    def arrange(self, parts: list[QWidget]) -> None:
        self._parts = parts
        for part in parts:
            if part.parent() is not self:
                part.setParent(self)
            part.show()
        self._place()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.pressed.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place()

    def _place(self) -> None:
        inner = self.rect().adjusted(self._margin, self._margin, -self._margin, 0)
        x = inner.left()
        y = inner.top()
        height = self.fontMetrics().height() + 4
        for part in self._parts:
            size = QSize(min(part.sizeHint().width(), inner.width()), height)
            if x > inner.left() and x + size.width() > inner.right():
                x = inner.left()
                y = y + height + _GAP
            part.setGeometry(QRect(x, y, size.width(), height))
            x += size.width() + _GAP
        self.setFixedHeight(y + height + self._margin)


def discard(widget: QWidget) -> None:
    """Hide a widget at once, and delete it later."""
    widget.hide()
    widget.deleteLater()
