"""Find and replace in one editor."""

import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import islice

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit

from studio.ui.editor.source import SourceEditor
from studio.ui.widgets import ENTER, STRETCH, Button, Frame, Label, column, restyle, row
from studio.ui.widgets.positions import document_text, qt_length

_MOST_MATCHES = 10_000
_SHADED = 150  # matches are highlighted, on each side of the cursor


class FindBar(Frame):
    """The bar above an editor that finds and replaces text in it."""

    def __init__(self, editor: SourceEditor) -> None:
        super().__init__("bar")
        self._editor = editor
        self._matches: list[tuple[int, int]] = []  # start and end, as Qt's positions
        self.query = find_field("Find")
        self.replacement = find_field("Replace with")
        self.count = Label("", "small")
        self.match_case = find_option("Aa", "Match case", self._search_from_cursor)
        self.whole_word = find_option("Word", "Whole words", self._search_from_cursor)
        self.replace_button = Button("Replace", "flat", on_click=self.replace)
        self.replace_all_button = Button("Replace All", "flat", on_click=self.replace_all)
        self._replacing = Frame("", row(self.replacement, self.replace_button, self.replace_all_button, STRETCH))
        finding = row(
            self.query,
            self.match_case,
            self.whole_word,
            Button("Previous match", "icon", icon="chevron-up", on_click=lambda: self.step(-1)),
            Button("Next match", "icon", icon="chevron-down", on_click=lambda: self.step(1)),
            self.count,
            STRETCH,
            Button("Close find", "icon", icon="close", on_click=self.dismiss),
            spacing=4,
        )
        self.setLayout(column(finding, self._replacing, margins=(12, 6, 8, 6), spacing=4))
        self.setTabOrder(self.query, self.replacement)
        self.hide()
        self._recount = QTimer(self, singleShot=True, interval=100)
        self._recount.timeout.connect(self._search)
        self.query.textChanged.connect(self._search_from_cursor)
        editor.source.edited.connect(self._recount.start)

    def begin(self, *, replace: bool) -> None:
        """Show the bar, and search for the editor's selection if that is within one line."""
        selected = self._editor.textCursor().selectedText()
        self._replacing.setVisible(replace)
        self.show()
        if selected and "\u2029" not in selected:
            self.query.setText(selected)
        self.query.selectAll()
        self.query.setFocus()
        self._search()

    def dismiss(self) -> None:
        self.hide()
        self._search()
        self._editor.setFocus()

    def step(self, direction: int) -> None:
        """Select the next match (1) or the previous one (-1)."""
        self.show()
        self._search()
        cursor = self._editor.textCursor()
        after = bisect_left(self._matches, (cursor.selectionEnd(), 0))
        self._select(after if direction > 0 else self._index() - 1)

    def replace(self) -> None:
        """Replace the selected match, and go to the next."""
        self._search()
        cursor = self._editor.textCursor()
        if (cursor.selectionStart(), cursor.selectionEnd()) in self._matches:
            cursor.insertText(self.replacement.text())
        self.step(1)

    def replace_all(self) -> None:
        if self.query.text():
            replacement = self.replacement.text()
            text, count = self._pattern().subn(lambda _: replacement, self._editor.buffer.text)
            self._editor.buffer.replace_text(text)
            self._search()
            self.count.setText(f"Replaced {count:,}")
            restyle(self.count, tone="")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() not in ENTER:
            super().keyPressEvent(event)
        elif self.focusWidget() is self.replacement:
            self.replace()
        else:
            self.step(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)

    def _pattern(self) -> re.Pattern[str]:
        pattern = re.escape(self.query.text())
        if self.whole_word.isChecked():
            pattern = rf"(?<!\w){pattern}(?!\w)"
        return re.compile(pattern, re.NOFLAG if self.match_case.isChecked() else re.IGNORECASE)

    def _search(self) -> None:
        self._recount.stop()
        self._matches = []
        if not self.isHidden() and self.query.text():
            text = document_text(self._editor.document())
            offset = 0
            position = 0
            for match in islice(self._pattern().finditer(text), _MOST_MATCHES):
                start = position + qt_length(text[offset : match.start()])
                offset = match.end()
                position = start + qt_length(match[0])
                self._matches.append((start, position))
        self._show_matches()

    def _search_from_cursor(self) -> None:
        self._search()
        self._select(self._index())

    def _index(self) -> int:
        """The index of the first match at or after the selection."""
        return bisect_left(self._matches, (self._editor.textCursor().selectionStart(), 0))

    def _select(self, index: int) -> None:
        if self._matches:
            self._editor.select(*self._matches[index % len(self._matches)])
            self._show_matches()

    def _show_matches(self) -> None:
        index = self._index()
        total = len(self._matches)
        self._editor.show_matches(self._matches[max(index - _SHADED, 0) : index + _SHADED])
        text = f"{min(index + 1, total):,} of {total:,}" if total else "No matches"
        if total == _MOST_MATCHES:
            text += "+"
        self.count.setText(text if self.query.text() else "")
        restyle(self.count, tone="" if total else "error")


def find_field(name: str) -> QLineEdit:
    """Make a search field, which has its own undo history."""
    field = QLineEdit(placeholderText=name)
    field.setAccessibleName(name)
    field.setProperty("variant", "filter")
    field.setProperty("own_undo", True)
    field.setFixedWidth(210)
    return field


def find_option(text: str, name: str, on_click: Callable[[], object]) -> Button:
    """Make a toggle for a search option."""
    button = Button(text, "flat", on_click=on_click)
    button.setCheckable(True)
    button.setAccessibleName(name)
    button.setToolTip(name)
    return button
