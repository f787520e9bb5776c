"""The text view of a buffer: line numbers, typing aids and squiggles."""

import re
from collections.abc import Sequence

from PySide6.QtCore import QEvent, QMimeData, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import (
    QHelpEvent,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
    QTextCursor,
    QTextFormat,
)
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit, QToolTip, QWidget

from studio.project.problems import Problem
from studio.ui.buffers import Buffer
from studio.ui.editor import typing_aids
from studio.ui.highlight import Highlighter
from studio.ui.positions import position_at
from studio.ui.theme import icon, theme
from studio.ui.widgets import plain_tooltip, quoted_names

SEVERITY_TONES = {"error": "error", "warning": "warning", "info": "accent"}
_MOST_MARKS = 300
_KEEP = QTextCursor.MoveMode.KeepAnchor
_Key = Qt.Key


class SourceEditor(QPlainTextEdit):
    def __init__(self, buffer: Buffer) -> None:
        super().__init__()
        self.buffer = buffer
        self.marks: list[tuple[Problem, QTextCursor]] = []
        self._problems: Sequence[Problem] = ()
        self._matches: list[tuple[int, int]] = []
        self._gutter = _Gutter(self)
        self.setProperty("variant", "source")
        self.setAccessibleName(f"Source of {buffer.path}")
        self.setAccessibleDescription("Tab indents. F6 moves to the next panel.")
        self.setFont(theme.code_font())
        buffer.document.setDefaultFont(self.font())
        self.setDocument(buffer.document)
        self.setTabStopDistance(4 * self.fontMetrics().horizontalAdvance(" "))
        if buffer.language != "markdown":
            self.toggle_wrap()
        self.highlighter = Highlighter(buffer.document, buffer.language)
        self.highlighter.first_in_sight = self.firstVisibleBlock
        self.blockCountChanged.connect(self._place_gutter)
        self.updateRequest.connect(self._repaint_gutter)
        self.cursorPositionChanged.connect(self._shade)
        theme.changed.connect(self._shade)
        self._place_gutter()
        self._shade()

    @property
    def wraps(self) -> bool:
        return self.lineWrapMode() != QPlainTextEdit.LineWrapMode.NoWrap

    def toggle_wrap(self) -> None:
        modes = QPlainTextEdit.LineWrapMode
        self.setLineWrapMode(modes.NoWrap if self.wraps else modes.WidgetWidth)

    def go_to(self, line: int, column: int = 1) -> None:
        self.select(position := position_at(self.document(), line, column), position)

    def select(self, start: int, end: int) -> None:
        cursor = self.textCursor()
        cursor.setPosition(start)
        cursor.setPosition(end, _KEEP)
        out_of_sight = not self.viewport().rect().contains(self.cursorRect(cursor))
        self.setTextCursor(cursor)
        if out_of_sight:
            self.centerCursor()

    def show_problems(self, problems: Sequence[Problem]) -> None:
        if problems or self._problems:
            self._problems = problems
            self.marks = [(problem, self._extent(problem)) for problem in problems[:_MOST_MARKS]]
            self.viewport().update()
            self._gutter.update()

    def show_matches(self, matches: list[tuple[int, int]]) -> None:
        self._matches = matches
        self._shade()

    def toggle_comment(self) -> None:
        typing_aids.toggle_comment(self.textCursor(), self.buffer.language)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        cursor, language, key = self.textCursor(), self.buffer.language, event.key()
        modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
        shift = modifiers == Qt.KeyboardModifier.ShiftModifier
        if modifiers and not shift:
            super().keyPressEvent(event)
            return
        if key in (_Key.Key_Return, _Key.Key_Enter):
            typing_aids.new_line(cursor, language)
        elif key == _Key.Key_Backtab or (key == _Key.Key_Tab and shift):
            typing_aids.outdent(cursor, language)
        elif key == _Key.Key_Tab:
            typing_aids.indent(cursor, language)
        elif key == _Key.Key_Home:
            cursor.setPosition(typing_aids.home_position(cursor), _KEEP if shift else QTextCursor.MoveMode.MoveAnchor)
        elif not (key == _Key.Key_Backspace and typing_aids.erase_indent(cursor, language)):
            super().keyPressEvent(event)
            return
        self.setTextCursor(cursor)

    def createMimeDataFromSelection(self) -> QMimeData:
        data = QMimeData()  # Qt's own would turn no-break spaces into spaces
        data.setText(self.textCursor().selectedText().replace("\u2029", "\n"))
        return data

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            position = self.cursorForPosition(event.pos()).position()
            here = [
                quoted_names(p.message) for p, at in self.marks if at.selectionStart() <= position <= at.selectionEnd()
            ]
            QToolTip.showText(event.globalPos(), plain_tooltip("\n".join(here)), self)
            return True
        return super().viewportEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._place_gutter()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self.marks:
            return
        first = self.firstVisibleBlock().position()
        last = self.cursorForPosition(self.viewport().rect().bottomRight()).position()
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for problem, extent in self.marks:
                if extent.selectionEnd() >= first and extent.selectionStart() <= last:
                    painter.setPen(QPen(theme.color(SEVERITY_TONES[problem.severity]), 1.2))
                    self._squiggle(painter, extent)

    def _squiggle(self, painter: QPainter, extent: QTextCursor) -> None:
        """Drawn here because Qt's wavy underline is faint, and absent where a mark has no width."""
        start = QTextCursor(extent)
        start.setPosition(extent.selectionStart())
        row_end = QTextCursor(start)
        row_end.movePosition(QTextCursor.MoveOperation.EndOfLine)
        row_end.setPosition(min(row_end.position(), extent.selectionEnd()))
        left = self.cursorRect(start)
        right = min(max(self.cursorRect(row_end).x(), left.x() + 8), self.viewport().width())
        steps = enumerate(range(max(left.x(), 0), right + 1, 2))
        painter.drawPolyline([QPointF(x, left.bottom() + (-1.2, 0, 1.2, 0)[step % 4]) for step, x in steps])

    def _extent(self, problem: Problem) -> QTextCursor:
        cursor = QTextCursor(self.document())
        cursor.setPosition(position_at(self.document(), problem.line, problem.column))
        cursor.setPosition(position_at(self.document(), problem.end_line, problem.end_column), _KEEP)
        if not cursor.hasSelection():
            word = re.match(r"[\w-]*", cursor.block().text()[problem.column - 1 :])
            cursor.movePosition(QTextCursor.MoveOperation.Right, _KEEP, word.end() if word else 0)
        return cursor

    def _shade(self) -> None:
        line = QTextEdit.ExtraSelection()
        line.cursor = QTextCursor(self.document())
        line.cursor.setPosition(self.textCursor().position())
        line.format.setBackground(theme.color("current_line"))
        line.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
        shades = [line]
        for start, end in self._matches:
            match = QTextEdit.ExtraSelection()
            match.cursor = QTextCursor(self.document())
            match.cursor.setPosition(min(start, limit := self.document().characterCount() - 1))
            match.cursor.setPosition(min(end, limit), _KEEP)
            match.format.setBackground(theme.color("match"))
            shades.append(match)
        self.setExtraSelections(shades)

    def _place_gutter(self) -> None:
        width = 29 + self.fontMetrics().horizontalAdvance("0" * max(2, len(str(self.blockCount()))))
        if width != self.viewportMargins().left():
            self.setViewportMargins(width, 0, 0, 0)
        self._gutter.setGeometry(0, 0, width, self.height())

    def _repaint_gutter(self, area: QRect, scrolled: int) -> None:
        if scrolled or area.width() > 20:  # not for the blinking cursor
            self._gutter.update()


class _Gutter(QWidget):
    def __init__(self, editor: SourceEditor) -> None:
        super().__init__(editor)
        self._editor = editor

    def paintEvent(self, event: QPaintEvent) -> None:
        editor = self._editor
        order = list(SEVERITY_TONES)
        worst_last = sorted(editor.marks, key=lambda mark: -order.index(mark[0].severity))
        marked = {editor.document().findBlock(at.selectionStart()).blockNumber(): p.severity for p, at in worst_last}
        block, current, height = (
            editor.firstVisibleBlock(),
            editor.textCursor().blockNumber(),
            editor.fontMetrics().height(),
        )
        top = editor.blockBoundingGeometry(block).translated(editor.contentOffset()).top()
        with QPainter(self) as painter:
            painter.setFont(editor.font())
            while block.isValid() and top < self.height():
                number = block.blockNumber()
                painter.setPen(theme.color("text" if number == current else "muted"))
                painter.drawText(QRectF(0, top, self.width() - 6, height), Qt.AlignmentFlag.AlignRight, str(number + 1))
                if severity := marked.get(number):
                    icon(severity, SEVERITY_TONES[severity]).paint(painter, 4, int(top) + (height - 13) // 2, 14, 14)
                top += editor.blockBoundingRect(block).height()
                block = block.next()
