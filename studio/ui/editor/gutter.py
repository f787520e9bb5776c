"""The strip beside the text: line numbers, Problems, and marks that other parts of the window put there."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from PySide6.QtCore import QEvent, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QToolTip, QWidget

from studio.project.problems import Problem
from studio.ui.theme import icon, theme
from studio.ui.widgets import plain_tooltip, quoted_names

SEVERITY_TONES = {"error": "error", "warning": "warning", "info": "accent"}
_LANE = 18


class Mark(NamedTuple):
    icon: str
    tone: str
    tip: str = ""


class MarkedEditor(QPlainTextEdit):
    """A text view with Problems marked in it: all that the gutter needs of the editor."""

    def __init__(self) -> None:
        super().__init__()
        self.marks: list[tuple[Problem, QTextCursor]] = []
        self.cue = ""  # shown after the cursor's line while a quick fix is on offer there

    def line_of(self, extent: QTextCursor) -> int:
        return self.document().findBlock(extent.selectionStart()).blockNumber() + 1

    def problems_on(self, line: int) -> list[Problem]:
        return [problem for problem, extent in self.marks if self.line_of(extent) == line]

    def messages_on(self, line: int) -> list[str]:
        return [quoted_names(problem.message) for problem in self.problems_on(line)]


class Gutter(QWidget):
    clicked = Signal(int)  # a line, from 1
    bulb_clicked = Signal()

    def __init__(self, editor: MarkedEditor) -> None:
        super().__init__(editor)
        self._editor = editor
        self._marks: dict[str, list[tuple[QTextCursor, Mark]]] = {}
        editor.blockCountChanged.connect(self.place)
        editor.updateRequest.connect(self._follow)

    def set_marks(self, owner: str, marks: Mapping[int, Mark]) -> None:
        """Replace one owner's marks, by line. They move with their lines as the text is edited."""
        blocks = ((self._editor.document().findBlockByNumber(line - 1), mark) for line, mark in marks.items())
        self._marks[owner] = [(QTextCursor(block), mark) for block, mark in blocks if block.isValid()]
        self.place()
        self.update()

    def marks(self, owner: str) -> dict[int, Mark]:
        """By the lines that they are on now."""
        return {at.blockNumber() + 1: mark for at, mark in self._marks.get(owner, ())}

    def place(self) -> None:
        editor = self._editor
        digits = editor.fontMetrics().horizontalAdvance("0" * max(2, len(str(editor.blockCount()))))
        width = self._problem_lane + 25 + digits
        if width != editor.viewportMargins().left():
            editor.setViewportMargins(width, 0, 0, 0)
        self.setGeometry(0, 0, width, editor.height())

    def event(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent):
            return super().event(event)
        line = self._line_at(event.y())
        tips = [mark.tip for owner in self._marks if (mark := self.marks(owner).get(line)) and mark.tip]
        QToolTip.showText(event.globalPos(), plain_tooltip("\n".join(tips + self._editor.messages_on(line))), self)
        return True

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (line := self._line_at(event.position().y())):
            if line == self._bulb_line and 0 <= event.position().x() - self._problem_lane < _LANE:
                self.bulb_clicked.emit()
            else:
                self.clicked.emit(line)

    def paintEvent(self, event: QPaintEvent) -> None:
        editor, order = self._editor, list(SEVERITY_TONES)
        worst_last = sorted(editor.marks, key=lambda mark: -order.index(mark[0].severity))
        problems = {editor.line_of(at): Mark(p.severity, SEVERITY_TONES[p.severity]) for p, at in worst_last}
        problems[self._bulb_line] = Mark("bulb", "warning")
        marks = {line: mark for owner in self._marks for line, mark in self.marks(owner).items()}
        current, height = editor.textCursor().blockNumber() + 1, editor.fontMetrics().height()
        with QPainter(self) as painter:
            painter.setFont(editor.font())
            for line, top, _ in self._lines():
                painter.setPen(theme.color("text" if line == current else "muted"))
                painter.drawText(QRectF(0, top, self.width() - 6, height), Qt.AlignmentFlag.AlignRight, str(line))
                for x, mark in ((4, marks.get(line)), (self._problem_lane, problems.get(line))):
                    if mark:
                        icon(mark.icon, mark.tone).paint(painter, x, int(top) + (height - 13) // 2, 14, 14)

    @property
    def _problem_lane(self) -> int:
        return 4 + _LANE * bool(self._marks)

    @property
    def _bulb_line(self) -> int:
        return self._editor.textCursor().blockNumber() + 1 if self._editor.cue else 0

    def _lines(self) -> Iterator[tuple[int, float, float]]:
        """Each line in sight, with its top and bottom."""
        editor, block = self._editor, self._editor.firstVisibleBlock()
        top = editor.blockBoundingGeometry(block).translated(editor.contentOffset()).top()
        while block.isValid() and top < self.height():
            bottom = top + editor.blockBoundingRect(block).height()
            yield block.blockNumber() + 1, top, bottom
            block, top = block.next(), bottom

    def _line_at(self, y: float) -> int:
        return next((line for line, top, bottom in self._lines() if top <= y < bottom), 0)

    def _follow(self, area: QRect, scrolled: int) -> None:
        if scrolled or area.width() > 20:  # not for the blinking cursor
            self.update()
