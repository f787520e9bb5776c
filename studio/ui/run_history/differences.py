"""How the texts of two steps differ."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextBlockFormat, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QTextEdit

from studio.traces.compare.pages import MarkedLine, Texts
from studio.ui.run_history.cells import faded
from studio.ui.theme import theme

_TONES = {"-": "error", "+": "fine"}


class Differences(QTextEdit):
    """A read-only diff, with a heading for each part of the step that differs."""

    def __init__(self) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True, undoRedoEnabled=False)
        self.setAccessibleName("Text differences")
        self.setTextInteractionFlags(self.textInteractionFlags() | Qt.TextInteractionFlag.TextSelectableByKeyboard)
        self.setFont(theme.code_font())
        self._shown = (Texts({}, False), "")
        theme.changed.connect(self._restyle)

    def show_texts(self, texts: Texts, otherwise: str = "") -> None:
        self._shown = (texts, otherwise)
        self.clear()
        self.setPlaceholderText(otherwise)
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        for number, (aspect, lines) in enumerate(texts.aspects.items()):
            heading = QTextCharFormat()
            heading.setFont(theme.font(small=True, bold=True))
            heading.setForeground(theme.color("muted"))
            spacing = QTextBlockFormat()
            spacing.setBottomMargin(4)
            if number == 0:  # an empty document already has one block
                spacing.setTopMargin(0)
                cursor.setBlockFormat(spacing)
            else:
                spacing.setTopMargin(12)
                cursor.insertBlock(spacing)
            cursor.insertText(aspect.upper(), heading)
            for line in lines:
                self._add(cursor, line)
        cursor.endEditBlock()
        self.moveCursor(QTextCursor.MoveOperation.Start)

    def _add(self, cursor: QTextCursor, line: MarkedLine) -> None:
        block = QTextBlockFormat()
        plain = QTextCharFormat()
        tone = _TONES.get(line.mark)
        hanging = self.fontMetrics().horizontalAdvance("+ ")
        block.setLeftMargin(hanging)
        block.setTextIndent(-hanging)
        plain.setForeground(theme.color("text" if tone else "muted"))
        marked = QTextCharFormat(plain)
        if tone:
            block.setBackground(faded(tone, 0.11))
            marked.setBackground(faded(tone, 0.3))
        cursor.insertBlock(block, plain)
        cursor.insertText(f"{line.mark} {line.text[: line.start]}", plain)
        cursor.insertText(line.text[line.start : line.end], marked)
        cursor.insertText(line.text[line.end :], plain)

    def _restyle(self) -> None:
        self.show_texts(*self._shown)
