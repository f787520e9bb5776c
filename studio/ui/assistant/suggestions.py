"""The list of completions under the cursor. The editor keeps the focus."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from studio.ui.editor.source import SourceEditor
from studio.ui.widgets import Frame, Label, column, quoted_names
from studio.ui.widgets.positions import qt_length
from studio.ui.widgets.rows import Row, RowList

if TYPE_CHECKING:
    from studio.analysis.ide.completion import Completions

_WIDTH, _VISIBLE_ROWS, _MOST_ROWS, _MOST_HELP = 380, 8, 200, 280
_ICONS = {"key": ("command", "accent"), "value": ("dot", "warning"), "name": ("reference", "tool")}
_Key = Qt.Key


class Suggestions(Frame):
    def __init__(self, window: QWidget) -> None:
        super().__init__("popup")
        self.setParent(window)
        self._replaced = QTextCursor()
        self._editor: SourceEditor | None = None
        self.list = RowList("Completions", padding=7)
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.help = Label("", "small", wrap=True)
        self.help.setContentsMargins(10, 5, 10, 3)
        self.setLayout(column(self.list, self.help, margins=(4, 5, 4, 5)))
        self.setFixedWidth(_WIDTH)
        self.hide()
        self.list.picked.connect(self._insert)
        self.list.selectionModel().currentChanged.connect(self._explain)

    def offer(self, editor: SourceEditor, found: "Completions", preselect: bool) -> None:
        self._editor, text = editor, editor.buffer.text
        self._replaced = editor.extent(qt_length(text[: found.start]), qt_length(text[: found.end]))
        self.list.set_rows([Row(item, item.label, *_ICONS[item.kind]) for item in found.items[:_MOST_ROWS]])
        self.list.setFixedHeight(min(len(found.items), _VISIBLE_ROWS) * self.list.verticalHeader().defaultSectionSize())
        self.list.select_row(0 if preselect else -1)
        self.show()
        self.raise_()
        self._explain()

    def takes(self, event: QKeyEvent) -> bool:
        """Whether the key was for the list."""
        key, here = event.key(), self.list.currentIndex().row()
        if self.isHidden() or event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier:
            return False
        if key in (_Key.Key_Up, _Key.Key_Down):
            self.list.select_row((here + 1 if key == _Key.Key_Down else max(here, 0) - 1) % len(self.list.rows))
        elif key == _Key.Key_Tab or (key in (_Key.Key_Return, _Key.Key_Enter) and self.list.current):
            self._insert(self.list.current or self.list.rows[0])
        elif key == _Key.Key_Escape:
            self.hide()
        else:
            return False
        return True

    def _insert(self, row: Row) -> None:
        self.hide()
        if self._editor is not None:
            self._replaced.insertText(row.key.insert)
            self._editor.setTextCursor(self._replaced)

    def _explain(self) -> None:
        if self._editor is None or self.isHidden():
            return
        text = quoted_names(self.list.current.key.help) if self.list.current else ""
        self.help.setText(text[:_MOST_HELP] + "…" * (len(text) > _MOST_HELP))
        self.help.setVisible(bool(text))
        self.setFixedHeight(self.list.height() + 12 + (self.help.heightForWidth(_WIDTH - 10) if text else 0))
        window, start = self.window(), self._replaced.selectionStart()
        line = self._editor.cursorRect(self._editor.extent(start, start))
        top = self._editor.viewport().mapTo(window, line.topLeft() - QPoint(40, 0))
        below = top.y() + line.height() + 2
        y = below if below + self.height() <= window.height() else top.y() - self.height() - 2
        self.move(max(min(top.x(), window.width() - _WIDTH - 8), 0), max(y, 0))
