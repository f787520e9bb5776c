"""Splits the `command` of an MCP server into words."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path


def command_words(written: Sequence[str], root: Path) -> tuple[str, ...]:
    r"""Give the program and its arguments. The first item may be a whole command line; the others stay as they are.

    Quotes group words, and a backslash is an ordinary character. A program that exists needs no quotes, even with
    spaces in its path: `C:\Program Files\nodejs\node.exe server.js` is two words.
    """
    if not written:
        return ()
    line, *others = written
    line = line.strip()
    program = _existing_program(line, root)
    try:
        words = split_words(line.removeprefix(program))
    except ValueError:  # a quote that is not closed is part of a name
        return tuple(written)
    if program:
        words.insert(0, program)
    return (*words, *others)


def split_words(line: str) -> list[str]:
    """Split a line at the spaces outside quotes. Raises ValueError if a quote is not closed."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    lexer.escape = ""
    return list(lexer)


def _existing_program(line: str, root: Path) -> str:
    """Find the longest start of the line that ends with a word and is the path of a file. Empty if there is none."""
    word_ends = [index for index, character in enumerate(f"{line} ") if character == " "]
    for end in reversed(word_ends):
        start = line[:end]
        is_path = "/" in start or "\\" in start
        if is_path and shutil.which(root / os.path.expandvars(start), mode=os.F_OK):
            return start
    return ""
