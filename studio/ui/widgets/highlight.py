"""Pygments colours for any QTextDocument.

Lexing runs in short slices between events. A *restart line* is one where the lexer needs no earlier state. After an
edit, lexing starts at the restart line before it and stops at the first one past it, so a keystroke costs the same
in any file. In this YAML, an edit of line 3 colours lines 2 and 3, and stops at line 4:

    1  description: Front desk     restart
    2  system_prompt: |            restart
    3    Help the shopper.
    4  tools:                      restart
    5    - findOrder               restart: an item right under a top-level key
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QFont, QTextBlock, QTextCharFormat, QTextCursor, QTextDocument, QTextLayout

from studio.ui.theme import theme
from studio.ui.widgets.positions import document_text, qt_length

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_SLICE_SECONDS = 0.005
_LONGEST_COLOURED_LINE = 4000
_PREVIEW_LINES = 70
_RESTART = 1  # the user state of a block that is a restart line
_PIECES = re.compile(r"[^\n]*\n|[^\n]+")
_FRONT_MATTER = re.compile(r"---[ \t]*\n.*?(^---[ \t]*\n|\Z)", re.DOTALL | re.MULTILINE)
_COLOURS = {
    "Comment": "muted",
    "Comment.Preproc": "agent",
    "Keyword": "agent",
    "Operator.Word": "agent",
    "Name.Tag": "accent",
    "Name.Function": "accent",
    "Name.Class": "accent",
    "Name.Builtin": "accent",
    "Name.Attribute": "accent",
    "Name.Decorator": "warning",
    "Name.Label": "warning",
    "Name.Namespace": "muted",
    "Literal.String": "tool",
    "Literal.Number": "warning",
    "Punctuation.Indicator": "muted",
    "Generic.Deleted": "error",
    "Generic.Inserted": "fine",
    "Generic.Heading": "accent",
    "Generic.Subheading": "accent",
}

_TokenRun = tuple[int, int, Any]  # start, length and Pygments token type; a plain tuple, as there is one a token


class _LexedLine(NamedTuple):
    block: QTextBlock
    runs: list[_TokenRun]
    is_restart: bool


@cache
def lexer_for(language: str) -> "Lexer | None":
    """The lexer of a language, if Pygments has one. The first call is slow, and may be made ahead in a thread."""
    from pygments.lexers import get_lexer_by_name
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None


def token_format(kind: Any) -> QTextCharFormat | None:
    """How a Pygments token type looks in the present theme; None for plain text."""
    return _format(kind, theme.scheme)


@cache
def _format(kind: Any, scheme: str) -> QTextCharFormat | None:
    """Build a token type's format. `scheme` is there only to key the cache."""
    name = ".".join(kind)
    result = QTextCharFormat()
    if name in ("Generic.Heading", "Generic.Subheading", "Generic.Strong"):
        result.setFontWeight(QFont.Weight.Bold)
    if name == "Generic.Emph":
        result.setFontItalic(True)
    while name and name not in _COLOURS:
        name = name.rpartition(".")[0]
    if name:
        result.setForeground(theme.color(_COLOURS[name]))
    return result if result.propertyCount() else None


class Highlighter(QObject):
    """Colours a document, which owns it: `Highlighter(document, "yaml")`. An unknown language stays plain."""

    def __init__(self, document: QTextDocument, language: str, *, paused: bool = False) -> None:
        super().__init__(document)
        self._language = language
        self._paused = paused
        self.first_visible_block: Callable[[], QTextBlock] | None = None  # set by a view of a long document
        self._previewed = (0, 0)  # the top line and the document's revision at the last preview
        self._painted: list[QTextBlock] = []
        self._document = document
        # The range that is still to be coloured.
        self._first = QTextCursor(document)
        self._last = QTextCursor(document)
        self._work: Iterator[None] | None = None
        self._timer = QTimer(self, interval=0)
        self._timer.timeout.connect(self._advance)
        document.documentLayout()  # without a layout, a document does not report its changes
        document.contentsChange.connect(self._edited)
        theme.changed.connect(self._colour_all)
        self._colour_all()

    @property
    def busy(self) -> bool:
        return self._work is not None

    def set_paused(self, paused: bool) -> None:
        """Pause or resume colouring, as for a hidden document. Edits made meanwhile are coloured afterwards."""
        self._paused = paused
        self._resume()

    def _colour_all(self) -> None:
        self._edited(0, 0, self._document.characterCount())

    def _edited(self, position: int, removed: int, added: int) -> None:
        if self._language == "text":
            return
        end = position + added
        if self.busy:
            position = min(position, self._first.position())
            end = max(end, self._last.position())
        limit = self._document.characterCount() - 1
        self._first.setPosition(min(position, limit))
        self._last.setPosition(min(end, limit))
        self._work = self._colour()
        self._resume()

    def _resume(self) -> None:
        if self._paused:
            self._timer.stop()
        elif self.busy:
            self._timer.start()
            self._advance()

    def _advance(self) -> None:
        """Colour for one slice of time."""
        deadline = perf_counter() + _SLICE_SECONDS
        for _ in self._work or ():
            if perf_counter() > deadline:
                self._redraw()
                self._preview()
                break
        else:
            self._work = None
            self._timer.stop()
        self._redraw()

    def _redraw(self) -> None:
        """Lay out the painted blocks again, once for each slice: doing it block by block is slow."""
        if self._painted:
            first = self._painted[0]
            last = self._painted[-1]
            self._painted = []
            self._document.markContentsDirty(first.position(), last.position() + last.length() - first.position())

    def _colour(self) -> Iterator[None]:
        """Colour the pending range. It yields wherever the work can pause."""
        start = self._first.block().previous()
        while start.isValid() and start.userState() != _RESTART:
            start = start.previous()
        for line in self._lines(start if start.isValid() else self._document.firstBlock()):
            if line is not None:
                block, runs, restart = line
                if restart and block.userState() == _RESTART and block.position() > self._last.position():
                    return
                block.setUserState(_RESTART if restart else -1)
                self._paint(block, runs)
                self._first.setPosition(block.position())
                self._last.setPosition(max(block.position(), self._last.position()))
            yield

    def _preview(self) -> None:
        """Colour the lines in sight by a guess at their context, until the exact pass gets there."""
        top = self.first_visible_block() if self.first_visible_block else self._first.block()
        view = top.blockNumber(), self._document.revision()
        if view == self._previewed or top.blockNumber() <= self._first.blockNumber():
            return
        self._previewed = view
        for _ in range(_PREVIEW_LINES // 4):
            if top.text()[:1].isalpha() or top.blockNumber() <= self._first.blockNumber() + 1:
                break
            top = top.previous()
        for line in islice(self._lines(top), _PREVIEW_LINES):
            if line is not None and line.block.position() <= self._last.position():
                self._paint(line.block, line.runs)

    def _lines(self, block: QTextBlock) -> Iterator[_LexedLine | None]:
        """Lex from this block on, and yield each line. None is a chance to pause within a very long line."""
        text = document_text(self._document, block.position()) + "\n"
        runs: list[_TokenRun] = []
        column = 0
        restart = True
        in_fence = False
        previous = ()
        # In YAML, lexing can also start at an item of a list that lies right under a top-level key.
        shallowest = inf if block.position() else -1  # the least indent since that key
        blank = True  # the line has had only white space so far
        for kind, value in self._tokens(text, block.position() == 0):
            for piece in _PIECES.findall(value):
                if column == 0:
                    if self._language == "markdown" and block.text().lstrip().startswith("```"):
                        in_fence = not in_fence
                    restart = not in_fence and self._is_restart_line(piece, kind, previous)
                if blank and self._language == "yaml" and not piece.isspace():
                    blank = False
                    if column == 0 and restart:
                        shallowest = inf
                    elif column <= shallowest and not piece.startswith("#"):
                        shallowest = column
                        restart = piece == "-" and kind[-1] == "Indicator"
                length = qt_length(piece)
                if column < _LONGEST_COLOURED_LINE:
                    runs.append((column, length, kind))
                else:
                    yield None
                column += length
                if piece[-1] == "\n":
                    yield _LexedLine(block, runs, restart)
                    block = block.next()
                    runs = []
                    column = 0
                    previous = kind
                    blank = True
                    if not block.isValid():
                        return

    def _tokens(self, text: str, from_top: bool) -> Iterator[tuple[Any, str]]:
        """Yield each token's type and text. Markdown's front matter is lexed as YAML."""
        parts = [(self._language, text)]
        front = _FRONT_MATTER.match(text) if self._language == "markdown" and from_top else None
        if front:
            parts = [("front matter", front[0]), ("markdown", text[front.end() :])]
        for language, part in parts:
            lexer = lexer_for("yaml" if language == "front matter" else language) or lexer_for("text")
            assert lexer is not None
            prefix = "key:\n" if language == "yaml" and not from_top else ""  # so that a list item can come first
            for start, kind, value in lexer.get_tokens_unprocessed(prefix + part):
                if start + len(value) > len(prefix):
                    yield kind, value[max(len(prefix) - start, 0) :]

    def _is_restart_line(self, first: str, kind: tuple[str, ...], previous: tuple[str, ...]) -> bool:
        """Whether lexing can start at a line, given its first token and the token that ended the line before."""
        if self._language == "python":
            return previous[:2] != ("Literal", "String")
        if self._language == "markdown":
            return first.startswith("#") and kind[-1] in ("Heading", "Subheading")
        return self._language == "text" or (self._language == "yaml" and kind == ("Name", "Tag"))

    def _paint(self, block: QTextBlock, runs: list[_TokenRun]) -> None:
        ranges = []
        for start, length, kind in runs:
            style = token_format(kind)
            if style is not None:
                entry = QTextLayout.FormatRange()
                entry.start = start
                entry.length = length
                entry.format = style
                ranges.append(entry)
        block.layout().setFormats(ranges)
        self._painted.append(block)
