"""The list of completions under the cursor. The editor keeps the focus."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from studio.ui.editor.source import SourceEditor
from studio.ui.widgets import ENTER, Frame, Label, column, quoted_names
from studio.ui.widgets.positions import qt_length
from studio.ui.widgets.rows import Row, RowList

if TYPE_CHECKING:
    from studio.analysis.ide.completion import Completions

_WIDTH = 380
_VISIBLE_ROWS = 8
_MOST_ROWS = 200
_MOST_HELP = 280
_ICONS = {"key": ("command", "accent"), "value": ("dot", "warning"), "name": ("reference", "tool")}
_Key = Qt.Key


class Suggestions(Frame):
    """The popup that lists completions, with help for the selected one."""

    help_wanted = Signal(object)  # the selected `Completion`, when it came without help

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
        self.list.selectionModel().currentChanged.connect(self._follow_selection)

    def offer(self, editor: SourceEditor, found: "Completions", preselect: bool) -> None:
        """Show completions for the editor's cursor."""
        self._editor = editor
        text = editor.buffer.text
        self._replaced = editor.extent(qt_length(text[: found.start]), qt_length(text[: found.end]))
        self.list.set_rows([Row(item, item.label, *_ICONS[item.kind]) for item in found.items[:_MOST_ROWS]])
        self.list.fit_height(_VISIBLE_ROWS)
        self.list.select_row(0 if preselect else -1)
        self.show()
        self.raise_()
        self._follow_selection()

    def show_late_help(self, label: str, help: str) -> None:
        """Show help that was asked for, if its completion is still selected."""
        if self.list.current and self.list.current.title == label:
            self._show_help_and_move(help)

    def handle_key(self, event: QKeyEvent) -> bool:
        """Act on a key that is meant for the list, and return whether it was."""
        key = event.key()
        if self.isHidden() or event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier:
            return False
        if key in (_Key.Key_Up, _Key.Key_Down):
            self.list.step_selection(1 if key == _Key.Key_Down else -1)
        elif key == _Key.Key_Tab or (key in ENTER and self.list.current):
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

    def _follow_selection(self) -> None:
        current = self.list.current
        self._show_help_and_move(current.key.help if current else "")
        if current and not current.key.help and self.isVisible():
            self.help_wanted.emit(current.key)

    def _show_help_and_move(self, help: str) -> None:
        if self._editor is None or self.isHidden():
            return
        text = quoted_names(help)
        self.help.setText(f"{text[:_MOST_HELP]}…" if len(text) > _MOST_HELP else text)
        self.help.setVisible(bool(text))
        self.setFixedHeight(self.list.height() + 12 + (self.help.heightForWidth(_WIDTH - 10) if text else 0))
        window = self.window()
        start = self._replaced.selectionStart()
        line = self._editor.cursorRect(self._editor.extent(start, start))
        top = self._editor.viewport().mapTo(window, line.topLeft() - QPoint(40, 0))
        below = top.y() + line.height() + 2
        y = below if below + self.height() <= window.height() else top.y() - self.height() - 2
        self.move(max(min(top.x(), window.width() - _WIDTH - 8), 0), max(y, 0))
