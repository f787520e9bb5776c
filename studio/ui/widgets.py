"""Small parts that every panel uses. All of them show text as text, never as markup."""

import asyncio
import html
import re
from collections.abc import Callable, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QKeyEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from studio.ui.theme import ICON_SIZE, icon, theme

Margins = tuple[int, int, int, int]
ENTER = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
STRETCH = None  # in `row` and `column`: the space that is left over


def restyle(widget: QWidget, **properties: str) -> None:
    """Change `variant` or `tone`, which resources/themes/window.qss reads."""
    for name, value in properties.items():
        if widget.property(name) != value:
            widget.setProperty(name, value)
            widget.style().unpolish(widget)
            widget.style().polish(widget)


def plain_tooltip(text: str) -> str:
    """Tooltips guess whether they hold markup; this leaves no doubt."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>' if text else ""


def plain_title(text: str) -> str:
    """For buttons, tabs and menus, where an ampersand would mark a shortcut."""
    return text.replace("&", "&&")


def quoted_names(message: str) -> str:
    """A message as the window shows it: the terminal's `name` becomes “name”."""
    return re.sub(r"`([^`\n]*)`", r"“\1”", message)


def row(*items: QWidget | QLayout | None, margins: Margins = (0, 0, 0, 0), spacing: int = 8) -> QBoxLayout:
    return _fill(QHBoxLayout(), items, margins, spacing)


def column(*items: QWidget | QLayout | None, margins: Margins = (0, 0, 0, 0), spacing: int = 0) -> QBoxLayout:
    return _fill(QVBoxLayout(), items, margins, spacing)


def _fill(layout: QBoxLayout, items: Sequence[QWidget | QLayout | None], margins: Margins, spacing: int) -> QBoxLayout:
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    for item in items:
        if item is STRETCH:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def popup_menu(parent: QWidget) -> QMenu:
    """A menu for one showing."""
    menu = QMenu(parent)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


class Frame(QFrame):
    """Variants: panel, page, bar, strip, footer, card, bubble, popup, banner."""

    def __init__(self, variant: str, layout: QLayout | None = None) -> None:
        super().__init__()
        self.setProperty("variant", variant)
        if layout is not None:
            self.setLayout(layout)


class Label(QLabel):
    """Variants: muted, small, strong, title, heading, chip. Tones: muted, accent, error, warning, fine."""

    def __init__(self, text: str = "", variant: str = "", *, tone: str = "", wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setWordWrap(wrap)
        self.setProperty("variant", variant)
        self.setProperty("tone", tone)


class ElidedLabel(Label):
    """One line that gives way, with an ellipsis, when there is no room."""

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width() + 1)
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment() | Qt.TextFlag.TextSingleLine, text)


class Chip(Label):
    def __init__(self, text: str = "", *, tone: str = "") -> None:
        super().__init__(text, "chip", tone=tone)
        self.setFixedHeight(self.fontMetrics().height() + 3)


class IconLabel(QWidget):
    """An icon that follows the theme."""

    def __init__(self, name: str, token: str = "muted", size: int = ICON_SIZE) -> None:
        super().__init__()
        self.setFixedSize(size, size)
        self.set_icon(name, token)

    def set_icon(self, name: str, token: str = "muted") -> None:
        self._icon = (name, token)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            icon(*self._icon).paint(painter, self.rect())


class Button(QPushButton):
    """Variants: primary, link, chip, flat, and icon, whose text becomes its tooltip and accessible name."""

    def __init__(
        self, text: str, variant: str = "", *, icon: str = "", on_click: Callable[[], object] | None = None
    ) -> None:
        super().__init__()
        self.setProperty("variant", variant)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAutoDefault(False)
        self.set_title(text)
        self.set_icon(icon)
        theme.changed.connect(self._tint)
        if on_click is not None:
            self.clicked.connect(lambda: on_click())

    def set_title(self, text: str) -> None:
        self.setAccessibleName(text)
        if self.property("variant") == "icon":
            self.setToolTip(plain_tooltip(text))
        else:
            self.setText(plain_title(text))

    def set_icon(self, name: str, token: str = "") -> None:
        self._icon = (name, token or ("on_accent" if self.property("variant") == "primary" else "muted"))
        self._tint()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        # Qt would hand Enter on to a dialog's default button, even from Cancel.
        if event.key() in ENTER and not event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier:
            self.click()
        else:
            super().keyPressEvent(event)

    def _tint(self) -> None:
        if self._icon[0]:
            self.setIcon(icon(*self._icon))


class EmptyState(QWidget):
    """What an empty panel shows: why it is empty, and what to do next."""

    def __init__(self, title: str, hint: str = "", *buttons: QWidget, icon: str = "") -> None:
        super().__init__()
        self.title = Label(title, "strong", wrap=True)
        self.hint = Label(hint, "muted", wrap=True)
        for label in (self.title, self.hint):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        picture = [row(STRETCH, IconLabel(icon, "faint", 28), STRETCH)] if icon else []
        choices = row(STRETCH, *buttons, STRETCH, margins=(0, 6, 0, 0))
        self.setLayout(
            column(STRETCH, *picture, self.title, self.hint, choices, STRETCH, margins=(24, 8, 24, 8), spacing=5)
        )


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


def tell(parent: QWidget, title: str, text: str) -> None:
    dialog = Dialog(parent, title, reject="")
    message = Label(text, wrap=True)
    message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    dialog.body.addWidget(message)
    dialog.open()
