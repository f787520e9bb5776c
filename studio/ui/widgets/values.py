"""A payload in a box: short ones as YAML, and of huge ones the start, with a way to see all."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import yaml
from msgspec import Raw, json
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QFontMetricsF, QGuiApplication, QResizeEvent, QTextOption
from PySide6.QtWidgets import QPlainTextEdit, QSizePolicy, QTextEdit, QWidget

from studio.core.large_values import LargeValue
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, Dialog, Frame, Label, column, row
from studio.ui.widgets.highlight import Highlighter
from studio.util.wording import counted, one_line

SHOWN_CHARS = 3000
SHOWN_LINES = 40
PAGE_CHARS = 100_000
_LONGEST_LINE = 2000  # Qt lays a line out whole, however long


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


class _Truncator:
    """Copies the start of a value, so that showing it costs the same at any size."""

    def __init__(self) -> None:
        self.chars_left = SHOWN_CHARS

    def take(self, value: Any, depth: int = 0) -> Any:
        self.chars_left -= 4
        if depth > SHOWN_LINES:
            self.chars_left = -1
            return "…"
        if isinstance(value, LargeValue):
            start = self.take(value.decode_start(4 * SHOWN_CHARS), depth)  # JSON's punctuation is not counted here
            self.chars_left = -1
            return start
        if isinstance(value, str):
            room = max(self.chars_left, 0)
            self.chars_left -= len(value)
            return value if len(value) <= room else f"{value[:room]}…"
        if isinstance(value, dict):
            return {self.take(key): self.take(item, depth + 1) for key, item in value.items() if self.chars_left >= 0}
        if isinstance(value, list | tuple):
            return [self.take(item, depth + 1) for item in value if self.chars_left >= 0]
        return value


def _yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=1 << 30)


def preview(value: Any, notes: Mapping[str, str] | None = None) -> tuple[str, bool]:
    """The text to show, and whether it was cut. `notes` become comments on a mapping's keys."""
    truncator = _Truncator()
    start = truncator.take(value)
    if isinstance(start, str):
        text = start
    elif notes and isinstance(start, dict):
        comments = {key: f"  # {one_line(note)}\n" for key, note in notes.items()}
        text = ""
        for key, item in start.items():
            text += _yaml({key: item}).replace("\n", comments.get(key, "\n"), 1)
    else:
        text = _yaml(start).removesuffix("...\n")
    lines = text.rstrip("\n").split("\n")
    is_cut = truncator.chars_left < 0 or len(lines) > SHOWN_LINES
    return "\n".join(lines[:SHOWN_LINES]), is_cut


def whole_text(value: Any) -> str:
    """A value in full: text as it is, and anything else as indented JSON."""
    if isinstance(value, LargeValue) and not value.is_json:
        return value.text()
    return value if isinstance(value, str) else json.format(json.encode(value, enc_hook=_encodable)).decode()


def _encodable(value: LargeValue) -> Raw | str:
    return Raw(b"".join(value.pieces)) if value.is_json else value.text()


class FittedText(QTextEdit):
    """Selectable text that is as tall as what it holds, and so never scrolls."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("variant", "bare")
        self.setReadOnly(True)
        self.setTabChangesFocus(True)
        self.setTextInteractionFlags(self.textInteractionFlags() | Qt.TextInteractionFlag.TextSelectableByKeyboard)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.document().setDocumentMargin(0)
        self.document().setUndoRedoEnabled(False)
        self.document().documentLayout().documentSizeChanged.connect(self.fit)

    def fit(self) -> None:
        size = self.document().size()
        bar = self.horizontalScrollBar().sizeHint().height() if size.width() > self.viewport().width() + 1 else 0
        self.setFixedHeight(int(size.height()) + bar + 1)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.fit()


class ValueBox(Frame):
    """Shows the start of a value, with a link to all of it if it was cut."""

    def __init__(self, title: str, value: Any, notes: Mapping[str, str] | None = None, tone: str = "") -> None:
        super().__init__("card")
        self.setProperty("tone", tone)
        self._title = title
        self._value = value
        text, cut = preview(value, notes)
        self.text = FittedText(title)
        font = theme.code_font()
        font.setPointSizeF(font.pointSizeF() * 0.94)
        self.text.setFont(font)
        self.text.setTabStopDistance(QFontMetricsF(font).horizontalAdvance("    "))
        self.text.setPlainText(text)
        is_text = value.kept.is_text if isinstance(value, LargeValue) else isinstance(value, str)
        if not is_text:
            Highlighter(self.text.document(), "yaml")
        layout = column(self.text, margins=(9, 6, 9, 6), spacing=4)
        if cut:
            layout.addLayout(
                row(Label("Cut here.", "muted"), Button("Show all", "link", on_click=self._show_all), STRETCH)
            )
        self.setLayout(layout)

    def _show_all(self) -> None:
        WholeText(self.window(), self._title, whole_text(self._value)).open()


class WholeText(Dialog):
    """A dialog that shows text of any size, a page at a time."""

    def __init__(self, parent: QWidget, title: str, text: str) -> None:
        super().__init__(parent, title, accept="Close", reject="")
        self._text = text
        self._page = 0
        self._pages = max(ceil(len(text) / PAGE_CHARS), 1)
        self.view = QPlainTextEdit(readOnly=True)
        self.view.setAccessibleName(title)
        self.view.setFont(theme.code_font())
        self.view.setMinimumSize(720, 420)
        self._position = Label("", "muted")
        self._back = Button("Previous page", on_click=lambda: self._turn_to(self._page - 1))
        self._next = Button("Next page", on_click=lambda: self._turn_to(self._page + 1))
        copy = Button("Copy all", icon="copy", on_click=lambda: QGuiApplication.clipboard().setText(text))
        self.body.addWidget(self.view)
        for place, widget in enumerate((copy, self._back, self._next, self._position)):
            self.buttons.insertWidget(place, widget)
        self._back.setVisible(self._pages > 1)
        self._next.setVisible(self._pages > 1)
        self._turn_to(0)

    def _turn_to(self, page: int) -> None:
        self._page = page
        lines = self._text[page * PAGE_CHARS : (page + 1) * PAGE_CHARS].split("\n")
        pieces = []
        for line in lines:
            for start in range(0, len(line) or 1, _LONGEST_LINE):
                pieces.append(line[start : start + _LONGEST_LINE])
        self.view.setPlainText("\n".join(pieces))
        self._back.setEnabled(page > 0)
        self._next.setEnabled(page + 1 < self._pages)
        size = counted(len(self._text), "character")
        self._position.setText(f"Page {page + 1} of {self._pages} · {size}" if self._pages > 1 else size)
