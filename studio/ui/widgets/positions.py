"""The one place where Qt's positions (UTF-16 units from 0) meet the project's (code points from 1)."""

from PySide6.QtGui import QTextCursor, QTextDocument

from studio.util.positions import line_starts


def qt_length(text: str) -> int:
    """The length of a text in UTF-16 units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def document_text(document: QTextDocument, start: int = 0) -> str:
    """The document's text from a position on. Unlike `toPlainText`, this keeps no-break spaces."""
    cursor = QTextCursor(document)
    cursor.setPosition(start)
    cursor.movePosition(QTextCursor.MoveOperation.End, QTextCursor.MoveMode.KeepAnchor)
    return cursor.selectedText().replace("\u2029", "\n")


def position_at(document: QTextDocument, line: int, column: int) -> int:
    """Qt's position for a line and column. One past the end of the line, or of the text, gives that end."""
    block = document.findBlockByNumber(max(line, 1) - 1)
    if not block.isValid():
        return document.characterCount() - 1
    return block.position() + qt_length(block.text()[: max(column, 1) - 1])


def line_and_column(cursor: QTextCursor) -> tuple[int, int]:
    before = QTextCursor(cursor)
    before.clearSelection()
    before.movePosition(QTextCursor.MoveOperation.StartOfBlock, QTextCursor.MoveMode.KeepAnchor)
    return cursor.blockNumber() + 1, len(before.selectedText()) + 1


def offset_of(cursor: QTextCursor, text: str) -> int:
    """The cursor's index in its document's text, in code points."""
    line, column = line_and_column(cursor)
    return line_starts(text)[line - 1] + column - 1
