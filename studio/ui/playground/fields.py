"""A field for one text of a request. It marks what was edited, and knows where each part came from."""

from collections.abc import Callable
from itertools import accumulate
from pathlib import PurePosixPath

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QSizePolicy, QTextEdit, QWidget

from studio.analysis.edits.passage_edits import Division, divide
from studio.analysis.edits.passages import Origin, Passage
from studio.ui.debug.step_editor import TextField
from studio.ui.theme import theme
from studio.ui.widgets import Button, ElidedLabel, plain_tooltip, restyle, row
from studio.ui.widgets.positions import qt_length
from studio.util.diffs import diff_blocks

_MARK_MS = 60
_MAX_MARKS = 200
_RUNTIME_NOTE = "added by the runtime"


def added_format() -> QTextCharFormat:
    """Make the format of text that the recorded call did not have."""
    wash = QColor(theme.color("fine"))
    wash.setAlpha(48)
    text_format = QTextCharFormat()
    text_format.setBackground(wash)
    return text_format


class SourcedField(TextField):
    """Edited lines are green, and text that no file holds is grey."""

    passage_changed = Signal()  # the cursor is in another

    def __init__(self, name: str, text: str, cut: Callable[[str], list[Passage]], *, max_lines: int = 8) -> None:
        """`cut` finds a text's passages in today's files."""
        self._max_lines = max_lines
        super().__init__(name, text, min_lines=1, font=theme.code_font(small=True))
        self.setProperty("own_undo", True)
        self.passage: Passage | None = None
        self._cut = cut
        self._recorded = text
        self._versions = [text]  # what the files would send: as recorded, and after each time that edits were applied
        self._passages: list[Passage] = []
        self._passage_by_line: list[Passage] = []
        self._marking = QTimer(self, interval=_MARK_MS, singleShot=True)
        self._marking.timeout.connect(self._mark)
        self.textChanged.connect(self._marking.start)
        self.filled.connect(self._marking.start)
        self.cursorPositionChanged.connect(self._follow_cursor)
        theme.changed.connect(self._mark)
        self.find_passages()
        self._fit()

    @property
    def is_unapplied(self) -> bool:
        """Whether it holds an edit that the files do not."""
        text = self._recorded if self.change is None else self.change
        return text.split() != "".join(passage.text for passage in self._passages).split()

    def find_passages(self) -> None:
        """Look for the text in today's files. An undo may have brought back an earlier version."""
        candidates = [self._cut(version) for version in reversed(self._versions)]
        self._passages = min(candidates, key=lambda passages: sum(bool(part.changed_path) for part in passages))
        self._mark()

    def divide(self) -> Division:
        return divide(self._passages, self._recorded if self.change is None else self.change)

    def note_applied(self, division: Division) -> None:
        self._versions.append(division.text)
        self.find_passages()

    def _fit(self) -> None:
        lines = min(max(int(self.document().size().height()), 1), self._max_lines)
        self._set_height(lines * (self.fontMetrics().lineSpacing() + 1) + 21)

    def _set_height(self, height: int) -> None:
        self.setFixedHeight(height)

    def _mark(self) -> None:
        lines = self.text.split("\n")
        starts = [0, *accumulate(qt_length(line) + 1 for line in lines)]
        self._passage_by_line = self._passages_of(lines)
        if self._waiting_text is not None:
            self._follow_cursor()
            return
        grey = QTextCharFormat()
        grey.setForeground(theme.color("muted"))
        marks: list[QTextEdit.ExtraSelection] = []
        if any(passage.origin or passage.changed_path for passage in self._passages):
            for number, passage in enumerate(self._passage_by_line):
                if lines[number] and not (passage.origin or passage.changed_path) and len(marks) < _MAX_MARKS:
                    marks.append(self._selection(starts[number], starts[number + 1] - 1, grey))
        if self.change is not None:
            blocks = [block for block in diff_blocks(self._recorded.split("\n"), lines) if block.changed and block.new]
            for block in blocks[:_MAX_MARKS]:
                end = starts[block.new_start + len(block.new)] - 1
                marks.append(self._selection(starts[block.new_start], end, added_format()))
        self.setExtraSelections(marks)
        self._follow_cursor()

    def _passages_of(self, lines: list[str]) -> list[Passage]:
        """Give each line its passage: the one from a file where it has several, and for a new line the one above."""
        old_lines = "".join(passage.text for passage in self._passages).split("\n")
        by_old_line = [self._passages[0]] * len(old_lines)
        number = 0
        for passage in self._passages:
            if passage.origin:
                by_old_line[number] = passage
            breaks = passage.text.count("\n")
            by_old_line[number + 1 : number + 1 + breaks] = [passage] * breaks
            number += breaks
        passages: list[Passage] = []
        for block in diff_blocks(old_lines, lines):
            if block.changed:
                above = block.old_start if block.old else block.old_start - 1
                while above > 0 and not old_lines[above]:
                    above -= 1
                passages += [by_old_line[max(above, 0)]] * len(block.new)
            else:
                passages += by_old_line[block.old_start : block.old_start + len(block.old)]
        return passages

    def _selection(self, start: int, end: int, text_format: QTextCharFormat) -> QTextEdit.ExtraSelection:
        cursor = QTextCursor(self.document())
        cursor.setPosition(start)
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        selection = QTextEdit.ExtraSelection()
        selection.cursor = cursor
        selection.format = text_format
        return selection

    def _follow_cursor(self) -> None:
        passage = self._passage_by_line[min(self.textCursor().blockNumber(), len(self._passage_by_line) - 1)]
        if passage != self.passage:
            self.passage = passage
            self.passage_changed.emit()


class PromptField(SourcedField):
    """The system prompt. It takes the room that is left over, and labels the runtime's sections."""

    def _set_height(self, height: int) -> None:
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self.setMinimumHeight(height)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        headings = {passage.text.strip() for passage in self._passages if passage.is_anchor}
        note_width = self.fontMetrics().horizontalAdvance(_RUNTIME_NOTE)
        with QPainter(self.viewport()) as painter:
            painter.setFont(self.font())
            painter.setPen(theme.color("muted"))
            block = self.firstVisibleBlock()
            while block.isValid():
                area = self.blockBoundingGeometry(block).translated(self.contentOffset()).adjusted(0, 0, -6, 0)
                if area.top() > self.viewport().height():
                    break
                is_heading = block.text().startswith("## ") and block.text() in headings
                if is_heading and self.fontMetrics().horizontalAdvance(block.text()) + note_width + 20 < area.width():
                    painter.drawText(area, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignTop, _RUNTIME_NOTE)
                block = block.next()


class OriginLink(QWidget):
    """Names the file of the text at a field's cursor, or says that the file has changed."""

    def __init__(self, field: SourcedField, open_origin: Callable[[Origin], object]) -> None:
        super().__init__()
        self._field = field
        self._open_origin = open_origin
        self.link = Button("", "link", on_click=self._open)
        self.note = ElidedLabel("", "small")
        self.setLayout(row(self.link, self.note, spacing=0))
        field.passage_changed.connect(self._follow)
        self._follow()

    def _open(self) -> None:
        if self._field.passage and self._field.passage.origin:
            self._open_origin(self._field.passage.origin)

    def _follow(self) -> None:
        passage = self._field.passage
        if passage is None:
            return
        if passage.origin:
            self.link.set_title(file_title(passage.origin.path))
            self.link.setToolTip(plain_tooltip(passage.origin.path))
        changed = passage.changed_path
        self.note.setText(f"{file_title(changed)} has changed since" if changed else "in no file")
        self.note.setToolTip(plain_tooltip(passage.refusal))
        restyle(self.note, tone="warning" if changed else "")
        self.link.setHidden(passage.origin is None)
        self.note.setHidden(passage.origin is not None)


def file_title(path: str) -> str:
    """Name a file. One that is called like every other agent's or skill's gets its folder."""
    file = PurePosixPath(path)
    return f"{file.parent.name}/{file.name}" if file.stem in ("agent", "SKILL") else file.name
