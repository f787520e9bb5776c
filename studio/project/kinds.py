"""The types that keys have, as data. `reading` applies them to a tree; `keys` is the table made of them."""

from typing import Any, Literal

from msgspec import Struct

from studio.project.problems import one_of

# What a name or a path in a file can refer to.
Refers = Literal[
    "tool",
    "hook",
    "skill",
    "sub-agent",
    "linked-agent",
    "product",
    "model",
    "role",
    "mcp",
    "prompt-file",
    "script",
    "database",
]


class Text(Struct, frozen=True):
    long: bool = False  # a form gives it several lines
    pattern: str | None = None
    expected: str = "text"  # what the pattern stands for


class Flag(Struct, frozen=True):
    pass


class Number(Struct, frozen=True):
    whole: bool = False
    least: float = 0
    most: float | None = None
    positive: bool = False  # zero is refused


class Choice(Struct, frozen=True):
    words: tuple[str, ...]


class Name(Struct, frozen=True):
    """Text that refers to something. It is read as a `Word`, which keeps its position."""

    refers: Refers


class Json(Struct, frozen=True):
    """Free-form data. Plain scalars are typed as in JSON, so `off` and `0123` stay text."""

    mapping: bool = True  # nothing but a mapping will do


class ListOf(Struct, frozen=True):
    item: "Kind"


class MapOf(Struct, frozen=True):
    """Names of the author's choice, each with a value."""

    value: "Kind"


class Key(Struct, frozen=True):
    kind: "Kind"
    help: str
    default: Any = None
    default_text: str | None = None  # in words, where the default is not a plain value
    common: bool = False  # a form shows it without unfolding
    inherited: bool = False


class Record(Struct, frozen=True):
    """A mapping with known keys. It is read as a dict of those that are set."""

    title: str  # as in "… is not a key of an agent"
    keys: dict[str, Key]
    ignored: tuple[str, ...] = ()  # patterns of other tools' keys
    exclusive: tuple[tuple[str, str], ...] = ()
    one_of: tuple[str, ...] = ()  # at least one of these must be set
    all_of: tuple[str, ...] = ()

    @property
    def required(self) -> list[tuple[str, ...]]:
        """Of each group, at least one key must be set."""
        return [self.one_of] * bool(self.one_of) + [(name,) for name in self.all_of]

    def with_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: values.get(name, key.default) for name, key in self.keys.items()}


class Entry(Struct, frozen=True):
    """A list item written `name`, `name: {options}` or `{name, options}`. Each is read as the last."""

    record: Record


class Either(Struct, frozen=True):
    """The kind depends on how the value is written."""

    scalar: "Kind"
    other: "ListOf | MapOf | Record"


Kind = Text | Flag | Number | Choice | Name | Json | ListOf | MapOf | Record | Entry | Either


class Word(Struct, frozen=True, gc=False):
    text: str
    start: int
    end: int


def describe(kind: Kind) -> str:
    """The kind in words, to follow "takes"."""
    match kind:
        case Text():
            return kind.expected
        case Flag():
            return "`true` or `false`"
        case Number():
            noun = "a whole number" if kind.whole else "a number"
            if kind.most is not None:
                return f"{noun} from {kind.least:g} to {kind.most:g}"
            return f"{noun} above 0" if kind.positive else f"{noun}, {kind.least:g} or more"
        case Choice():
            return one_of(kind.words)
        case Name():
            return "a path" if kind.refers in ("prompt-file", "script", "database") else "a name"
        case ListOf():
            return "a list"
        case Json() | MapOf() | Record():
            return "a mapping"
        case Entry():
            return "a name, or a name with options"
        case Either():
            return f"{describe(kind.scalar)}, or {describe(kind.other)}"


def record_in(kind: Kind) -> Record | None:
    """The record that values of this kind are, or hold."""
    match kind:
        case Record():
            return kind
        case Entry():
            return kind.record
        case ListOf():
            return record_in(kind.item)
        case MapOf():
            return record_in(kind.value)
        case Either():
            return record_in(kind.other)
    return None


def kind_under(kind: Kind | None, step: str | int) -> Kind | None:
    """The kind of a value of this kind's key or item. None where the table does not know it."""
    match kind:
        case Record():
            return kind.keys[step].kind if isinstance(step, str) and step in kind.keys else None
        case Entry():
            return kind_under(kind.record, step)
        case Either():
            return kind_under(kind.other, step)
        case ListOf():
            return kind.item
        case MapOf():
            return kind.value
        case Json():
            return Json(mapping=False)
    return None
