"""Pygments colours for any QTextDocument.

Lexing goes on in short slices between events. After an edit it starts at the nearest line where the lexer
needs no history, and stops at the first such line past the edit, so a keystroke costs the same in any file.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from math import inf
from time import perf_counter
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, QTimer
from PySide6.QtGui import QFont, QTextBlock, QTextCharFormat, QTextCursor, QTextDocument, QTextLayout

from studio.ui.theme import theme
from studio.ui.widgets.positions import document_text, qt_length

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_SLICE = 0.005
_LONGEST_COLOURED_LINE = 4000
_PREVIEW_LINES = 70
_RESTART = 1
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

Span = tuple[int, int, Any]  # start, length, Pygments token type


@cache
def lexer_for(language: str) -> "Lexer | None":
    """The first call for a language compiles its patterns, which may be done ahead in a thread."""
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
    """`Highlighter(document, "yaml")` is all it takes; the document owns it. An unknown language stays plain."""

    def __init__(self, document: QTextDocument, language: str, *, paused: bool = False) -> None:
        super().__init__(document)
        self._paused = paused
        self.first_visible_block: Callable[[], QTextBlock] | None = None  # set by a view of a long document
        self._previewed = (0, 0)
        self._painted: list[QTextBlock] = []
        self._document = document
        self._first, self._last = QTextCursor(document), QTextCursor(document)  # what is still to be coloured
        self._work: Iterator[None] | None = None
        self._timer = QTimer(self, interval=0)
        self._timer.timeout.connect(self._advance)
        document.documentLayout()  # without a layout, a document does not report its changes
        document.contentsChange.connect(self._edited)
        theme.changed.connect(self._colour_all)
        self.set_language(language)

    @property
    def busy(self) -> bool:
        return self._work is not None

    def set_language(self, language: str) -> None:
        self._language = language
        self._colour_all()

    def set_paused(self, paused: bool) -> None:
        """For a document that nobody sees. Edits meanwhile are noted, and coloured afterwards."""
        self._paused = paused
        self._go_on()

    def _colour_all(self) -> None:
        self._edited(0, 0, self._document.characterCount())

    def _edited(self, position: int, removed: int, added: int) -> None:
        end = position + added
        if self.busy:
            position, end = min(position, self._first.position()), max(end, self._last.position())
        limit = self._document.characterCount() - 1
        self._first.setPosition(min(position, limit))
        self._last.setPosition(min(end, limit))
        self._work = self._colour()
        self._go_on()

    def _go_on(self) -> None:
        if self._paused:
            self._timer.stop()
        elif self.busy:
            self._timer.start()
            self._advance()

    def _advance(self) -> None:
        deadline = perf_counter() + _SLICE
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
        """Once a slice, because telling the document of each block would lay each one out."""
        if self._painted:
            first, last = self._painted[0], self._painted[-1]
            self._painted = []
            self._document.markContentsDirty(first.position(), last.position() + last.length() - first.position())

    def _colour(self) -> Iterator[None]:
        start = self._first.block().previous()
        while start.isValid() and start.userState() != _RESTART:
            start = start.previous()
        for line in self._lines(start if start.isValid() else self._document.firstBlock()):
            if line is not None:
                block, spans, restart = line
                if restart and block.userState() == _RESTART and block.position() > self._last.position():
                    return
                block.setUserState(_RESTART if restart else -1)
                self._paint(block, spans)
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
            if line is not None and line[0].position() <= self._last.position():
                self._paint(*line[:2])

    def _lines(self, block: QTextBlock) -> Iterator[tuple[QTextBlock, list[Span], bool] | None]:
        """Each block from this one on, its spans, and whether lexing can start there. None is a chance to pause."""
        text = document_text(self._document, block.position()) + "\n"
        spans: list[Span] = []
        column, restart, in_fence, previous = 0, True, False, ()
        # In YAML, lexing can also start at an item of a list that lies right under a top-level key.
        blank, shallowest = True, inf if block.position() else -1  # the least indent since that key
        for kind, value in self._tokens(text, block.position() == 0):
            for piece in _PIECES.findall(value):
                if column == 0:
                    in_fence ^= self._language == "markdown" and block.text().lstrip().startswith("```")
                    restart = not in_fence and self._needs_no_history(piece, kind, previous)
                if blank and self._language == "yaml" and not piece.isspace():
                    blank = False
                    if column == 0 and restart:
                        shallowest = inf
                    elif column <= shallowest and not piece.startswith("#"):
                        shallowest, restart = column, piece == "-" and kind[-1] == "Indicator"
                length = qt_length(piece)
                if column < _LONGEST_COLOURED_LINE:
                    spans.append((column, length, kind))
                else:
                    yield None
                column += length
                if piece[-1] == "\n":
                    yield block, spans, restart
                    block, spans, column, previous, blank = block.next(), [], 0, kind, True
                    if not block.isValid():
                        return

    def _tokens(self, text: str, from_top: bool) -> Iterator[tuple[Any, str]]:
        parts = [(self._language, text)]
        if self._language == "markdown" and from_top and (front := _FRONT_MATTER.match(text)):
            parts = [("front matter", front[0]), ("markdown", text[front.end() :])]
        for language, part in parts:
            lexer = lexer_for("yaml" if language == "front matter" else language) or lexer_for("text")
            assert lexer is not None
            above = "key:\n" if language == "yaml" and not from_top else ""  # for the item of a list
            for start, kind, value in lexer.get_tokens_unprocessed(above + part):
                if start + len(value) > len(above):
                    yield kind, value[max(len(above) - start, 0) :]

    def _needs_no_history(self, first: str, kind: tuple[str, ...], previous: tuple[str, ...]) -> bool:
        """Whether lexing can start at a line, given its first token and the token that ended the line before."""
        if self._language == "python":
            return previous[:2] != ("Literal", "String")
        if self._language == "markdown":
            return first.startswith("#") and kind[-1] in ("Heading", "Subheading")
        return self._language == "text" or (self._language == "yaml" and kind == ("Name", "Tag"))

    def _paint(self, block: QTextBlock, spans: list[Span]) -> None:
        ranges = []
        for start, length, kind in spans:
            if (style := token_format(kind)) is not None:
                entry = QTextLayout.FormatRange()
                entry.start, entry.length, entry.format = start, length, style
                ranges.append(entry)
        block.layout().setFormats(ranges)
        self._painted.append(block)
