"""Indentation and comments. Each aid is one undo step."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from PySide6.QtGui import QTextBlock, QTextCursor

_KEEP = QTextCursor.MoveMode.KeepAnchor
_YAML_OPENER = re.compile(r":(\s+[|>][+-]?\d?)?\s*(#.*)?$")
_PYTHON_CLOSER = re.compile(r"\s*(return|pass|break|continue|raise)\b")
COMMENT_MARKS = {"yaml": ("#", ""), "python": ("#", ""), "sql": ("--", ""), "markdown": ("<!--", " -->")}


def indent_width(language: str) -> int:
    return 4 if language == "python" else 2


def new_line(cursor: QTextCursor, language: str) -> None:
    with _one_step(cursor):
        cursor.removeSelectedText()
        before = _before(cursor)
        indent, width = _indent_of(before), indent_width(language)
        if language == "yaml" and not before.lstrip().startswith("#"):
            dashes = re.match(r"\s*(- +)+(?=[\w\"'-]+:(\s|$))", before)
            indent = " " * dashes.end() if dashes else indent
            indent += " " * width * bool(_YAML_OPENER.search(before))
        elif language == "python" and not before.lstrip().startswith("#"):
            if before.rstrip().endswith((":", "(", "[", "{")):
                indent += "\t" if "\t" in indent else " " * width
            elif _PYTHON_CLOSER.match(before):
                indent = indent[:-1] if indent.endswith("\t") else indent[:-width]
        if before.isspace():
            cursor.movePosition(QTextCursor.MoveOperation.StartOfBlock, _KEEP)
        cursor.insertText("\n" + indent)


def indent(cursor: QTextCursor, language: str) -> None:
    width = indent_width(language)
    with _one_step(cursor):
        if not cursor.hasSelection():
            cursor.insertText(" " * (width - cursor.positionInBlock() % width))
            return
        for block in _selected_blocks(cursor):
            if block.text():
                _replace(block, 0, 0, "\t" if block.text()[0] == "\t" else " " * width)


def outdent(cursor: QTextCursor, language: str) -> None:
    with _one_step(cursor):
        for block in _selected_blocks(cursor):
            if step := re.match(rf"\t| {{1,{indent_width(language)}}}", block.text()):
                _replace(block, 0, step.end(), "")


def erase_indent(cursor: QTextCursor, language: str) -> bool:
    """Backspace within the indentation goes back one level."""
    before = _before(cursor)
    if cursor.hasSelection() or not before or before.strip(" "):
        return False
    cursor.movePosition(QTextCursor.MoveOperation.Left, _KEEP, (len(before) - 1) % indent_width(language) + 1)
    cursor.removeSelectedText()
    return True


def home_position(cursor: QTextCursor) -> int:
    """The start of the line's text or, from there, of the line."""
    text_start = len(_indent_of(cursor.block().text()))
    return cursor.block().position() + (0 if cursor.positionInBlock() == text_start else text_start)


def toggle_comment(cursor: QTextCursor, language: str) -> None:
    opening, closing = COMMENT_MARKS[language]
    blocks = [block for block in _selected_blocks(cursor) if block.text().strip()]
    pattern = re.compile(rf"([ \t]*)({re.escape(opening)} ?).*{re.escape(closing)}$")
    comments = [match for block in blocks if (match := pattern.match(block.text()))]
    with _one_step(cursor):
        if len(comments) == len(blocks):
            for block, match in zip(blocks, comments, strict=True):
                _replace(block, block.length() - 1 - len(closing), len(closing), "")
                _replace(block, match.end(1), len(match[2]), "")
        else:
            column = min(len(_indent_of(block.text())) for block in blocks)
            for block in blocks:
                _replace(block, block.length() - 1, 0, closing)
                _replace(block, column, 0, f"{opening} ")


@contextmanager
def _one_step(cursor: QTextCursor) -> Iterator[None]:
    cursor.beginEditBlock()
    try:
        yield
    finally:
        cursor.endEditBlock()


def _indent_of(text: str) -> str:
    return text[: len(text) - len(text.lstrip(" \t"))]


def _before(cursor: QTextCursor) -> str:
    head = QTextCursor(cursor.block())
    head.setPosition(cursor.position(), _KEEP)
    return head.selectedText()


def _selected_blocks(cursor: QTextCursor) -> list[QTextBlock]:
    """A selection that ends at the start of a line leaves that line out."""
    blocks = [cursor.document().findBlock(cursor.selectionStart())]
    while (block := blocks[-1].next()).isValid() and block.position() < cursor.selectionEnd():
        blocks.append(block)
    return blocks


def _replace(block: QTextBlock, start: int, length: int, text: str) -> None:
    cursor = QTextCursor(block)
    cursor.setPosition(block.position() + start)
    cursor.setPosition(block.position() + start + length, _KEEP)
    cursor.insertText(text)
