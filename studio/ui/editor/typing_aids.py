"""Indentation and comments. Each aid is one undo step."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from PySide6.QtGui import QTextBlock, QTextCursor

_KEEP = QTextCursor.MoveMode.KeepAnchor
_YAML_OPENER = re.compile(r":(\s+[|>][+-]?\d?)?\s*(#.*)?$")
_PYTHON_CLOSER = re.compile(r"\s*(return|pass|break|continue|raise)\b")
# What opens and what closes a comment.
COMMENT_MARKS = {"yaml": ("#", ""), "python": ("#", ""), "sql": ("--", ""), "markdown": ("<!--", " -->")}


def indent_width(language: str) -> int:
    return 4 if language == "python" else 2


def new_line(cursor: QTextCursor, language: str) -> None:
    """Break the line and indent the new one: deeper after a block opens, and less deep after `return` and the like."""
    with _one_undo_step(cursor):
        cursor.removeSelectedText()
        before = _text_before(cursor)
        indent = _indent_of(before)
        width = indent_width(language)
        if language == "yaml" and not before.lstrip().startswith("#"):
            dashes = re.match(r"\s*(- +)+(?=[\w\"'-]+:(\s|$))", before)
            if dashes:  # after `- name: x`, line up with `name`
                indent = " " * dashes.end()
            if _YAML_OPENER.search(before):
                indent += " " * width
        elif language == "python" and not before.lstrip().startswith("#"):
            if before.rstrip().endswith((":", "(", "[", "{")):
                indent += "\t" if "\t" in indent else " " * width
            elif _PYTHON_CLOSER.match(before):
                indent = indent[:-1] if indent.endswith("\t") else indent[:-width]
        if before.isspace():
            cursor.movePosition(QTextCursor.MoveOperation.StartOfBlock, _KEEP)
        cursor.insertText("\n" + indent)


def indent(cursor: QTextCursor, language: str) -> None:
    """Indent the selected lines or, without a selection, insert spaces up to the next tab stop."""
    width = indent_width(language)
    with _one_undo_step(cursor):
        if not cursor.hasSelection():
            cursor.insertText(" " * (width - cursor.positionInBlock() % width))
            return
        for block in _selected_blocks(cursor):
            if block.text():
                _replace(block, 0, 0, "\t" if block.text()[0] == "\t" else " " * width)


def outdent(cursor: QTextCursor, language: str) -> None:
    with _one_undo_step(cursor):
        for block in _selected_blocks(cursor):
            step = re.match(rf"\t| {{1,{indent_width(language)}}}", block.text())
            if step:
                _replace(block, 0, step.end(), "")


def erase_indent(cursor: QTextCursor, language: str) -> bool:
    """Erase one level of indentation. Returns False, and does nothing, unless the cursor is within it."""
    before = _text_before(cursor)
    if cursor.hasSelection() or not before or before.strip(" "):
        return False
    cursor.movePosition(QTextCursor.MoveOperation.Left, _KEEP, (len(before) - 1) % indent_width(language) + 1)
    cursor.removeSelectedText()
    return True


def home_position(cursor: QTextCursor) -> int:
    """Where the Home key goes: to the start of the line's text or, from there, of the line."""
    text_start = len(_indent_of(cursor.block().text()))
    return cursor.block().position() + (0 if cursor.positionInBlock() == text_start else text_start)


def toggle_comment(cursor: QTextCursor, language: str) -> None:
    """Comment the selected lines out or, if all of them are comments, uncomment them."""
    opening, closing = COMMENT_MARKS[language]
    blocks = [block for block in _selected_blocks(cursor) if block.text().strip()]
    pattern = re.compile(rf"[ \t]*(?P<opening>{re.escape(opening)} ?).*{re.escape(closing)}$")
    matches = (pattern.match(block.text()) for block in blocks)
    comments = [match for match in matches if match]
    with _one_undo_step(cursor):
        if len(comments) == len(blocks):
            for block, match in zip(blocks, comments, strict=True):
                _replace(block, block.length() - 1 - len(closing), len(closing), "")
                _replace(block, match.start("opening"), len(match["opening"]), "")
        else:
            column = min(len(_indent_of(block.text())) for block in blocks)
            for block in blocks:
                _replace(block, block.length() - 1, 0, closing)
                _replace(block, column, 0, f"{opening} ")


@contextmanager
def _one_undo_step(cursor: QTextCursor) -> Iterator[None]:
    cursor.beginEditBlock()
    try:
        yield
    finally:
        cursor.endEditBlock()


def _indent_of(text: str) -> str:
    return text[: len(text) - len(text.lstrip(" \t"))]


def _text_before(cursor: QTextCursor) -> str:
    head = QTextCursor(cursor.block())
    head.setPosition(cursor.position(), _KEEP)
    return head.selectedText()


def _selected_blocks(cursor: QTextCursor) -> list[QTextBlock]:
    """The lines that the selection touches. One that ends at the start of a line leaves that line out."""
    blocks = [cursor.document().findBlock(cursor.selectionStart())]
    block = blocks[0].next()
    while block.isValid() and block.position() < cursor.selectionEnd():
        blocks.append(block)
        block = block.next()
    return blocks


def _replace(block: QTextBlock, start: int, length: int, text: str) -> None:
    cursor = QTextCursor(block)
    cursor.setPosition(block.position() + start)
    cursor.setPosition(block.position() + start + length, _KEEP)
    cursor.insertText(text)
