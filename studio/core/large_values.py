"""A result that is too large to decode, mask or encode in one go.

One call into C holds the interpreter, on whichever thread it runs, and the garbage collector visits every row that is
decoded. So the runtime keeps such a result as pieces of text, and the history stores each piece by itself. A reader of
the history gets the decoded value, unless it asks for `Journal.undecoded()`.
"""

from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from typing import Any, Self

from msgspec import DecodeError, Struct, json

from studio.util.lazy import lazy_pattern

MAX_RESULT_CHARS = 50_000_000  # that the history keeps
_JSON_TOKEN = lazy_pattern(r'"(?:[^"\\]|\\.)*"?|[][{},]')  # a string, which may be cut off, a bracket or a comma
_CLOSERS = {"[": "]", "{": "}"}


class KeptPieces(Struct, frozen=True):
    """What the history keeps of a large value."""

    is_text: bool  # or else JSON
    length: int  # of the whole value, in characters
    cut: int  # how many of those are not kept
    digests: tuple[str, ...]  # of the pieces that are


class LargeValue:
    """Masked text or JSON, in pieces of UTF-8. It never changes."""

    __slots__ = ("kept", "pieces")

    def __init__(self, kept: KeptPieces, pieces: list[bytes]) -> None:
        self.kept = kept
        self.pieces = pieces  # those that the history keeps come first

    @classmethod
    def of(cls, texts: Iterable[str], is_text: bool) -> Self:
        pieces: list[bytes] = []
        digests = []
        length = 0
        for text in texts:
            room = max(0, MAX_RESULT_CHARS - length)
            if kept := text[:room].encode():
                pieces.append(kept)
                digests.append(sha256(kept).hexdigest())
            if rest := text[room:].encode():
                pieces.append(rest)
            length += len(text)
        return cls(KeptPieces(is_text, length, max(0, length - MAX_RESULT_CHARS), tuple(digests)), pieces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LargeValue) and self.kept == other.kept

    def __hash__(self) -> int:
        return hash(self.kept)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def is_whole(self) -> bool:
        """False for one that was read from the history, which had cut it."""
        return not self.kept.cut or len(self.pieces) > len(self.kept.digests)

    @property
    def is_json(self) -> bool:
        """Whether its pieces make up JSON, which they do not once it is cut."""
        return self.is_whole and not self.kept.is_text

    def start(self, length: int) -> str:
        """Give that many of its first characters."""
        texts = []
        for piece in self.pieces:
            if length <= 0:
                break
            texts.append(piece.decode()[:length])
            length -= len(texts[-1])
        return "".join(texts)

    def decode_start(self, length: int) -> Any:
        """Give the part of the value that that many of its first characters hold."""
        text = self.start(length)
        if not self.kept.is_text:
            for candidate in _closed_json(text):
                with suppress(DecodeError, RecursionError):
                    return json.decode(candidate)
        return text

    def contains(self, part: bytes) -> bool:
        before = b""
        for piece in self.pieces:
            joined = before + piece
            if part in joined:
                return True
            before = joined[-len(part) :]
        return False

    def text(self) -> str:
        text = b"".join(self.pieces).decode()
        return text if self.is_whole else with_cut_mark(text, self.kept.cut)

    def decode(self) -> Any:
        """Give the value itself, which holds the interpreter for a while. JSON that was cut can only be text."""
        if self.is_json:
            with suppress(RecursionError):  # the worker's Python may nest deeper than this one
                return json.decode(b"".join(self.pieces))
        return self.text()


def _closed_json(start: str) -> list[str]:
    """List ways to make JSON of the start of some: by ending the string that was cut, or without the last item."""
    closers = ""
    before_last_item = ""
    for token in _JSON_TOKEN.finditer(start):
        if token[0] in _CLOSERS:
            closers = _CLOSERS[token[0]] + closers
        elif token[0] in ("]", "}"):
            closers = closers[1:]
        elif token[0] == ",":
            before_last_item = start[: token.start()] + closers
    return [start + closers, f'{start}"{closers}', before_last_item]


def decoded(value: Any) -> Any:
    """Decode a large value, and give any other as it is."""
    return value.decode() if isinstance(value, LargeValue) else value


def with_cut_mark(text: str, cut: int) -> str:
    return f"{text}\n[{cut:,} more characters were not kept]"
