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
    """What fields report to: the source that they are read from."""

    opened: list["SourceField"]

    def note(self, path: str, line: int, kind: NoteKind, message: str) -> None: ...


class Excerpt(Struct):
    """A file, or a part of one that is parsed by itself."""

    source: NoteSink
    path: str
    text: str
    first_line: int = 1


class SourceField:
    """False when it is absent or empty, and then it stands at its parent's line."""

    def __init__(self, passage: Excerpt, node: Node | None = None, name: str = "", start: int = 0) -> None:
        value = follow(node) if node else None
        self.node = None if isinstance(value, Scalar) and value.unset else value
        self.passage, self.name, self.start = passage, name, start
        self.unread: dict[str, SourceField] = {}
        self._keys: dict[str, SourceField] | None = None

    def __bool__(self) -> bool:
        return self.node is not None

    @property
    def line(self) -> int:
        return self.passage.first_line + line_and_column(self.passage.text, self.start)[0] - 1

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.node, Mapping)

    @property
    def is_text(self) -> bool:
        return isinstance(self.node, Scalar)

    def __getitem__(self, name: str) -> "SourceField":
        """Takes the key. `top_p`, `topP` and `Top-P` are one."""
        if self.node is None:
            return SourceField(self.passage, None, name, self.start)
        if self._keys is None:
            self.adopt(list(self.entries().values()))
        assert self._keys is not None
        self.unread.pop(key := normalized_key(name), None)
        found = self._keys.get(key)
        return SourceField(self.passage, None, name, self.start) if found is None else found

    def adopt(self, fields: list["SourceField"]) -> None:
        """Makes these its keys."""
        self._keys = {}
        for field in fields:
            if (key := normalized_key(field.name)) in self._keys:
                self._keys[key].repeated()
            self._keys[key] = field
        self.unread = dict(self._keys)
        self.passage.source.opened.append(self)

    def has(self, *names: str) -> bool:
        return isinstance(self.node, Mapping) and bool(
            {*map(normalized_key, names)} & {*map(normalized_key, self.node.merged())}
        )

    def entries(self) -> dict[str, "SourceField"]:
        """A mapping whose names are the author's. Of duplicates, the last counts."""
        if self.node is None:
            return {}
        if not isinstance(self.node, Mapping):
            raise self.error("must be a mapping")
        written: dict[str, SourceField] = {}
        for key, value in self.node.pairs():
            if isinstance(key, Scalar) and not is_merge(key):
                if key.value in written:
                    written[key.value].repeated()
                written[key.value] = SourceField(self.passage, value, key.value, key.start)
        merged = self.node.merged().items()
        return {name: SourceField(self.passage, value, name, key.start) for name, (key, value) in merged} | written

    def items(self) -> list["SourceField"]:
        """One value counts as a list of one."""
        if not isinstance(self.node, Sequence):
            return [self] if self else []
        return [field for item in self.node.items if (field := SourceField(self.passage, item, self.name, item.start))]

    @property
    def text(self) -> str:
        if self.node is not None and not isinstance(self.node, Scalar):
            raise self.error("must be text")
        return self.node.value if self.node else ""

    @property
    def word(self) -> str:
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
        return self._read(Json(mapping=False), "has a repeated or unusable key")

    def _read(self, kind: Kind, fault: str) -> Any:
        if self.node is None:
            return None
        holder = Mapping(0, 0, [Scalar(0, 0, "value"), self.node])
        values, problems = read_document(
            Document("", self.passage.text, holder), ObjectType("", {"value": Key(kind, "")})
        )
        if problems:
            raise self.error(fault)
        return values.get("value")

    def error(self, fault: str) -> StudioError:
        return StudioError(f"{self.passage.path}:{self.line}: `{self.name}` {fault}.")

    def note(self, kind: NoteKind, message: str) -> None:
        self.passage.source.note(self.passage.path, self.line, kind, message)

    def left_out(self, message: str) -> None:
        self.note("left out", message)

    def approximated(self, message: str) -> None:
        self.note("approximated", message)

    def repeated(self) -> None:
        self.left_out(f"`{self.name}` is written again below. The last one counts.")

    def leave_out(self, reasons: dict[str, str]) -> None:
        """Reports each of these keys that asks for something."""
        for name, reason in reasons.items():
            if (field := self[name]) and field.data not in (False, "", [], {}):
                field.left_out(f"`{field.name}`: {reason}")


@lru_cache(maxsize=1024)
def normalized_key(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
