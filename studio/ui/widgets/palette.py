"""A search box with a list of results, which lies over the window."""

import re
from collections.abc import Callable, Sequence
from heapq import nsmallest

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication, QLineEdit, QWidget
from shiboken6 import isValid

from studio.ui.widgets import ENTER, Frame, Label, column
from studio.ui.widgets.rows import Row, RowList

_MOST_ROWS = 100
_VISIBLE_ROWS = 11
_LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


def best_matches(query: str, rows: Sequence[Row]) -> list[Row]:
    """Filter rows by a query, and sort them by how well they match.

    For `new a` the order is "New A…" (the whole title), "New Agent…" (its start), "Renew All" (a part),
    "Add New" (every word, in the title or the detail), and "Next Window Area" (the letters in order).
    """
    query = query.strip().casefold()
    words = query.replace("/", " ").split()
    letters = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, "".join(words))))
    ranked = []
    for number, row in enumerate(rows):
        title = row.title.casefold()
        if query in title:
            if title.removesuffix("…") == query:
                rank = 0
            elif title.startswith(query):
                rank = 1
            else:
                rank = 2
        elif all(word in title or word in row.detail.casefold() for word in words):
            rank = 3
        elif letters.match(title):
            rank = 4
        else:
            continue
        ranked.append((rank, number))
    return [rows[number] for _, number in nsmallest(_MOST_ROWS, ranked)]


class Palette(Frame):
    """The search box and its results. Each row's key is the function that choosing it calls."""

    def __init__(self, window: QWidget, search: Callable[[str], list[Row]]) -> None:
        super().__init__("popup")
        self.setParent(window)
        self._search = search
        self._previous_focus: QWidget | None = None
        self.query = QLineEdit(placeholderText="A name, > for commands, or : for a line")
        self.query.setAccessibleName("Go to agent, file or command")
        self.results = RowList("Results", padding=12)
        self.results.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._no_matches = Label("Nothing matches.", "muted")
        self._no_matches.setContentsMargins(8, 4, 8, 4)
        self.setLayout(column(self.query, self.results, self._no_matches, margins=(7, 7, 7, 7), spacing=6))
        self.hide()
        self.query.textChanged.connect(self._update)
        self.query.installEventFilter(self)
        self.results.picked.connect(self._choose)

    def user_focus(self) -> QWidget | None:
        """The widget that the user works in: the one with the keyboard focus or, while this is open, the one before."""
        before = None if self.isHidden() else self._focus_to_restore()
        return before or self.window().focusWidget()

    def begin(self, text: str = "") -> None:
        """Open the palette with this text typed in."""
        if self.isHidden():
            focus = self.window().focusWidget()
            other = focus.parentWidget() if focus else None
            # Another palette closes as this one opens, so the user's place is where that one would have returned to.
            self._previous_focus = other.user_focus() if isinstance(other, Palette) else focus
        self.query.setText(text)
        self._update()
        self.show()
        self.raise_()
        self.query.setFocus()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusOut and QApplication.activePopupWidget() is None:
            self.hide()
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            if event.key() in _LIST_KEYS:
                self.results.keyPressEvent(event)
            elif event.key() == Qt.Key.Key_Escape:
                self._dismiss()
            elif event.key() in ENTER and self.results.current:
                self._choose(self.results.current)
            else:
                return False
            return True
        return False

    def _update(self) -> None:
        rows = self._search(self.query.text())
        self.results.set_rows(rows)
        self.results.select_row(0)
        self.results.setVisible(bool(rows))
        self._no_matches.setVisible(not rows)
        self.results.fit_height(_VISIBLE_ROWS)
        self.place()

    def place(self) -> None:
        """Size the palette and move it to its position."""
        self.setFixedWidth(min(640, self.window().width() - 40))
        self.adjustSize()
        self.move((self.window().width() - self.width()) // 2, 5)

    def _focus_to_restore(self) -> QWidget | None:
        """The widget that had the focus before, unless it has been deleted since."""
        previous = self._previous_focus
        return previous if previous is not None and isValid(previous) else None

    def _dismiss(self) -> None:
        if previous := self._focus_to_restore():
            previous.setFocus()
        self.hide()

    def _choose(self, row: Row) -> None:
        self._dismiss()
        row.key()
