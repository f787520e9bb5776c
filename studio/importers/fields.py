"""Values of a source file that know their line. A key that no reader takes ends up in the report."""

import re
from functools import lru_cache
from typing import Any, Protocol

from msgspec import Struct

from studio.errors import StudioError
from studio.project.schema.reader import read_document
from studio.project.schema.types import Flag, Json, Key, Kind, Number, ObjectType
from studio.project.yaml.tree import Document, Mapping, Node, Scalar, Sequence, follow, is_merge
from studio.protocol.import_report import NoteKind
from studio.util.positions import line_and_column


class NoteSink(Protocol):
    """Takes the fields' notes for the report. It is the source that they are read from."""

    opened: list["SourceField"]  # the mappings from which a key was taken

    def note(self, path: str, line: int, kind: NoteKind, message: str) -> None: ...


class Excerpt(Struct):
    """A file, or a part of one that is parsed by itself."""

    source: NoteSink
    path: str
    text: str
    first_line: int = 1


class SourceField:
    """A value in a source file. It is false when absent or empty, and then stands at its parent's line.

    Reading `field["model"]` marks that key as handled. Once a mapping has been read from, each key that is left in
    `unread` at the end is reported, so that nothing is dropped in silence.
    """

    def __init__(self, excerpt: Excerpt, node: Node | None = None, name: str = "", start: int = 0) -> None:
        value = follow(node) if node else None
        self.node = None if isinstance(value, Scalar) and value.unset else value
        self.excerpt = excerpt
        self.name = name
        self.start = start
        self.unread: dict[str, SourceField] = {}
        self._keys: dict[str, SourceField] | None = None

    def __bool__(self) -> bool:
        return self.node is not None

    @property
    def line(self) -> int:
        line_in_excerpt, _ = line_and_column(self.excerpt.text, self.start)
        return self.excerpt.first_line + line_in_excerpt - 1

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, Mapping)

    @property
    def is_text(self) -> bool:
        return isinstance(self.node, Scalar)

    def __getitem__(self, name: str) -> "SourceField":
        """The field under a key, which is marked as handled. `top_p`, `topP` and `Top-P` are one key."""
        if self.node is None:
            return SourceField(self.excerpt, None, name, self.start)
        if self._keys is None:
            self.set_keys(list(self.entries().values()))
        assert self._keys is not None
        key = normalized_key(name)
        self.unread.pop(key, None)
        found = self._keys.get(key)
        return SourceField(self.excerpt, None, name, self.start) if found is None else found

    def set_keys(self, fields: list["SourceField"]) -> None:
        """Make these fields the mapping's keys, all of them unread."""
        self._keys = {}
        for field in fields:
            key = normalized_key(field.name)
            if key in self._keys:
                self._keys[key].repeated()
            self._keys[key] = field
        self.unread = dict(self._keys)
        self.excerpt.source.opened.append(self)

    def has(self, *names: str) -> bool:
        """Whether this is a mapping with any of these keys. It marks none as handled."""
        if not isinstance(self.node, Mapping):
            return False
        written = set(map(normalized_key, self.node.merged()))
        return any(normalized_key(name) in written for name in names)

    def accept(self, *names: str) -> None:
        """Mark keys as handled that need neither reading nor a note."""
        for name in names:
            self[name]

    def entries(self) -> dict[str, "SourceField"]:
        """The fields of a mapping whose keys the author chose. Of duplicates, the last counts."""
        if self.node is None:
            return {}
        if not isinstance(self.node, Mapping):
            raise self.error("must be a mapping")
        written: dict[str, SourceField] = {}
        for key, value in self.node.pairs():
            if isinstance(key, Scalar) and not is_merge(key):
                if key.value in written:
                    written[key.value].repeated()
                written[key.value] = SourceField(self.excerpt, value, key.value, key.start)
        merged = self.node.merged().items()
        return {name: SourceField(self.excerpt, value, name, key.start) for name, (key, value) in merged} | written

    def items(self) -> list["SourceField"]:
        """The items of a list that are not empty. One value counts as a list of one."""
        if not isinstance(self.node, Sequence):
            return [self] if self else []
        fields = [SourceField(self.excerpt, item, self.name, item.start) for item in self.node.items]
        return [field for field in fields if field]

    @property
    def text(self) -> str:
        if self.node is not None and not isinstance(self.node, Scalar):
            raise self.error("must be text")
        return self.node.value if self.node else ""

    @property
    def word(self) -> str:
        """The text without white space around it."""
        return self.text.strip()

    @property
    def words(self) -> list[str]:
        return [item.word for item in self.items()]

    @property
    def flag(self) -> bool:
        return bool(self._read(Flag(), "must be true or false"))

    @property
    def number(self) -> float:
        value = self._read(Number(least=-1e18), "must be a number") or 0
        return int(value) if value == int(value) else float(value)

    @property
    def data(self) -> Any:
        """The value as plain JSON data."""
        return self._read(Json(mapping=False), "has a repeated or unusable key")

    def _read(self, kind: Kind, complaint: str) -> Any:
        if self.node is None:
            return None
        holder = Mapping(0, 0, [Scalar(0, 0, "value"), self.node])
        values, problems = read_document(
            Document("", self.excerpt.text, holder), ObjectType("", {"value": Key(kind, "")})
        )
        if problems:
            raise self.error(complaint)
        return values.get("value")

    def error(self, complaint: str) -> StudioError:
        """An error that names this field and its line. The complaint continues the sentence."""
        return StudioError(f"{self.excerpt.path}:{self.line}: `{self.name}` {complaint}.")

    def note(self, kind: NoteKind, message: str) -> None:
        self.excerpt.source.note(self.excerpt.path, self.line, kind, message)

    def left_out(self, message: str) -> None:
        """Note in the report that this is not carried over."""
        self.note("left out", message)

    def approximated(self, message: str) -> None:
        """Note in the report that this is carried over, but behaves differently."""
        self.note("approximated", message)

    def repeated(self) -> None:
        self.left_out(f"`{self.name}` is written again below. The last one counts.")

    def leave_out(self, reasons: dict[str, str]) -> None:
        """Report each of these keys as left out, with its reason, if it asks for something."""
        for name, reason in reasons.items():
            field = self[name]
            if field and field.data not in (False, "", [], {}):
                field.left_out(f"`{field.name}`: {reason}")


@lru_cache(maxsize=1024)
def normalized_key(name: str) -> str:
    """A key's name without case, hyphens, underscores and spaces."""
    return re.sub(r"[-_ ]", "", name.lower())
