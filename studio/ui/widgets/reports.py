"""Read-only text with headings and colours, for reports and differences."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtGui import QFont, QSyntaxHighlighter, QTextCharFormat, QTextCursor, QTextDocument
from PySide6.QtWidgets import QPlainTextEdit

from studio.ui.theme import theme

_ENTRY_CHARS = 20_000
_ALL_CHARS = 200_000
_DIFFERENCE_TONES = {"+": "fine", "-": "error", "@": "muted"}


class DifferenceColors(QSyntaxHighlighter):
    """Colours the lines of a unified diff."""

    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        theme.changed.connect(self.rehighlight)

    def highlightBlock(self, text: str) -> None:
        tone = _DIFFERENCE_TONES.get(text[:1])
        if tone:
            self.setFormat(0, self.currentBlock().length(), theme.color(tone))


class ReportEntry(NamedTuple):
    """One part of a report. `difference` is a unified diff."""

    heading: str
    text: str = ""
    difference: str = ""


class ReportView(QPlainTextEdit):
    """Shows a list of report entries."""

    def __init__(self, name: str) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True, undoRedoEnabled=False)
        self.setAccessibleName(name)
        self.setMinimumHeight(120)

    def show_entries(self, entries: Sequence[ReportEntry], rest_is_in: str = "") -> None:
        """Replace the report. Very long texts and lists are cut, with a note that the rest is in `rest_is_in`."""
        self.clear()
        plain = QTextCharFormat()
        strong = QTextCharFormat()
        aside = QTextCharFormat()
        strong.setFontWeight(QFont.Weight.DemiBold)
        aside.setFontItalic(True)
        cursor = QTextCursor(self.document())
        where = f" in {rest_is_in}" if rest_is_in else ""
        cursor.beginEditBlock()
        for number, (heading, text, difference) in enumerate(entries):
            if cursor.position() > _ALL_CHARS:
                cursor.insertText(f"\n\n… {len(entries) - number:,} more{where}", aside)
                break
            gap = "\n\n" if number and heading else ""
            cursor.insertText(gap + heading[:_ENTRY_CHARS], strong)
            text = text.rstrip()
            if text:
                cursor.insertText(f"\n{text[:_ENTRY_CHARS]}", plain)
            if len(text) > _ENTRY_CHARS:
                cursor.insertText(f"… {len(text) - _ENTRY_CHARS:,} more characters{where}", aside)
            for line in difference[-_ENTRY_CHARS:].splitlines():
                cursor.insertText(f"\n{line}", _format_of(line))
        cursor.endEditBlock()
        self.moveCursor(QTextCursor.MoveOperation.Start)


def _format_of(line: str) -> QTextCharFormat:
    style = QTextCharFormat()
    style.setFont(theme.code_font(small=True))
    tone = _DIFFERENCE_TONES.get(line[:1])
    if tone:
        style.setForeground(theme.color(tone))
    return style
