"""Read-only text with headings and colours, for reports and differences."""

from collections.abc import Iterable

from PySide6.QtGui import QFont, QSyntaxHighlighter, QTextCharFormat, QTextCursor, QTextDocument
from PySide6.QtWidgets import QPlainTextEdit

from studio.ui.theme import theme

_SHOWN_CHARS = 4000
_SHOWN_ENTRIES = 2000
_DIFFERENCE_TONES = {"+": "fine", "-": "error", "@": "muted"}


class DifferenceColors(QSyntaxHighlighter):
    def __init__(self, document: QTextDocument) -> None:
        super().__init__(document)
        theme.changed.connect(self.rehighlight)

    def highlightBlock(self, text: str) -> None:
        if tone := _DIFFERENCE_TONES.get(text[:1]):
            self.setFormat(0, self.currentBlock().length(), theme.color(tone))


class Entries(QPlainTextEdit):
    """Each entry is a heading and the text under it."""

    def __init__(self, name: str) -> None:
        super().__init__(readOnly=True, tabChangesFocus=True, undoRedoEnabled=False)
        self.setAccessibleName(name)
        self.setMinimumHeight(120)

    def show_entries(self, entries: Iterable[tuple[str, str]], rest_is_in: str = "") -> None:
        """Very long texts and lists are cut, and say so."""
        self.clear()
        cursor, plain, strong, faint = (
            QTextCursor(self.document()),
            QTextCharFormat(),
            QTextCharFormat(),
            QTextCharFormat(),
        )
        strong.setFontWeight(QFont.Weight.DemiBold)
        faint.setFontItalic(True)
        where, entries = f" in {rest_is_in}" if rest_is_in else "", list(entries)
        cursor.beginEditBlock()
        for number, (heading, text) in enumerate(entries[:_SHOWN_ENTRIES]):
            cursor.insertText("\n\n" * bool(number) + heading[:_SHOWN_CHARS], strong)
            if text := text.rstrip():
                cursor.insertText(f"\n{text[:_SHOWN_CHARS]}", plain)
            if len(text) > _SHOWN_CHARS:
                cursor.insertText(f"… {len(text) - _SHOWN_CHARS:,} more characters{where}", faint)
        if len(entries) > _SHOWN_ENTRIES:
            cursor.insertText(f"\n\n… {len(entries) - _SHOWN_ENTRIES:,} more{where}", faint)
        cursor.endEditBlock()
        self.moveCursor(QTextCursor.MoveOperation.Start)
