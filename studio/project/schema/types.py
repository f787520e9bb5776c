"""The types that keys have, as data. `reader` applies them to a tree; `fields` is the table made of them."""

from typing import Any, Literal

from msgspec import Struct

from studio.util.spelling import one_of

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
    "api",
    "operation",
    "openapi",
    "prompt-file",
    "script",
    "database",
]
NONE_WORDS = ("none", "false")


class Text(Struct, frozen=True):
    """Any single value, read as it is written."""

    long: bool = False  # a form gives it several lines
    pattern: str | None = None
    expected: str = "text"  # what the pattern stands for


class Flag(Struct, frozen=True):
    """`true` or `false`, also written `yes`, `no`, `on` or `off`."""


class Number(Struct, frozen=True):
    """A number within bounds."""

    whole: bool = False
    least: float = 0
    most: float | None = None
    positive: bool = False  # zero is refused


class Choice(Struct, frozen=True):
    """One of some fixed words, in any letter case."""

    words: tuple[str, ...]
    nearest: tuple[tuple[str, str], ...] = ()  # another tool's word, and which of ours comes closest


class Name(Struct, frozen=True):
    """Text that refers to something. It is read as a `SpannedStr`, which keeps its position."""

    refers: Refers
    or_none: bool = False  # one of `NONE_WORDS` stands for nothing


class Json(Struct, frozen=True):
    """Free-form data. Plain scalars are typed as in JSON, so `off` and `0123` stay text."""

    mapping: bool = True  # nothing but a mapping will do


class ListOf(Struct, frozen=True):
    """A list whose items are of one kind."""

    item: "Kind"
    commas: bool = False  # it may also be written as one text, `a, b`
    command_line: bool = False  # it may also be written as one text, `python server.py`, which is read as one item
    needs_value: bool = False  # its key without a value is a mistake, because unset would allow more than empty


class MapOf(Struct, frozen=True):
    """Names of the author's choice, each with a value."""

    value: "Kind"
    needs_values: bool = False  # a name without a value is a mistake, not unset


class Key(Struct, frozen=True):
    """One key of a mapping: what it takes, and what forms and the manual say about it."""

    kind: "Kind"
    help: str
    default: Any = None
    default_text: str | None = None  # in words, where the default is not a plain value
    common: bool = False  # a form shows it without unfolding
    inherited: bool = False


class ObjectType(Struct, frozen=True):
    """A mapping with known keys. It is read as a dict of those that are set."""

    title: str  # as in "… is not a key of an agent"
    keys: dict[str, Key]
    ignored: tuple[str, ...] = ()  # patterns of other tools' keys
    exclusive: tuple[tuple[str, str], ...] = ()
    one_of: tuple[str, ...] = ()  # at least one of these must be set
    all_of: tuple[str, ...] = ()
    ignored_when_off: tuple[str, ...] = ()  # other tools' features, which load only while they are switched off
    our_names: dict[str, str] = {}  # for keys that other tools name otherwise
    allows_others: bool = False  # any other key is passed over, unless it looks like a misspelling of a known one

    @property
    def required(self) -> list[tuple[str, ...]]:
        """The groups of keys of which at least one must be set."""
        groups: list[tuple[str, ...]] = [(name,) for name in self.all_of]
        if self.one_of:
            groups.insert(0, self.one_of)
        return groups

    def with_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: values.get(name, key.default) for name, key in self.keys.items()}


class Entry(Struct, frozen=True):
    """A list item written `name`, `name: {options}` or `{name, options}`. Each is read as the last."""

    record: ObjectType


class Either(Struct, frozen=True):
    """One kind for a single value, and another for a list or mapping."""

    scalar: "Kind"
    other: "ListOf | MapOf | ObjectType"


Kind = Text | Flag | Number | Choice | Name | Json | ListOf | MapOf | ObjectType | Entry | Either


class SpannedStr(Struct, frozen=True, gc=False):
    """A text, with the offsets at which it is written in its file."""

    text: str
    start: int
    end: int


def our_word(kind: Kind | None, written: str) -> str | None:
    """Give the choice that comes closest to another tool's word."""
    return dict(kind.nearest).get(written.strip().lower()) if isinstance(kind, Choice) else None


def describe(kind: Kind) -> str:
    """Put the kind in words, to follow "takes"."""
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
        case Name(or_none=True):
            return "a name, or `none`"
        case Name():
            return "a path" if kind.refers in ("prompt-file", "script", "database", "openapi") else "a name"
        case ListOf(command_line=True):
            return "a command line, or a list of its words"
        case ListOf():
            return "a list, or names with commas between them" if kind.commas else "a list"
        case Json() | MapOf() | ObjectType():
            return "a mapping"
        case Entry():
            return "a name, or a name with options"
        case Either():
            return f"{describe(kind.scalar)}, or {describe(kind.other)}"


def record_in(kind: Kind) -> ObjectType | None:
    """Find the record that values of this kind are, or hold."""
    match kind:
        case ObjectType():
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


def split_at_commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


class KeyHome(Struct, frozen=True):
    """Where a key that a record does not have belongs, and what it is called there."""

    name: str
    under: str | None = None  # a key of the record; None for the record itself


def home_of(name: str, record: ObjectType) -> KeyHome | None:
    """Find the one place, in the record or one level in, for a key that is misplaced or has another tool's name.

    In an agent, `max_turns` gives `KeyHome("max_iterations", under="settings")`.
    """
    if name in record.our_names:
        return KeyHome(record.our_names[name])
    homes = []
    for under, key in record.keys.items():
        inner = record_in(key.kind)
        if inner is None:
            continue
        our_name = inner.our_names.get(name, name)
        if our_name in inner.keys:
            homes.append(KeyHome(our_name, under))
    # `max_iterations` is a key of each spawner too, but only `settings` can take it as it stands.
    direct = [home for home in homes if isinstance(record.keys[home.under or ""].kind, ObjectType)]
    homes = direct or homes
    return homes[0] if len(homes) == 1 else None


def kind_under(kind: Kind | None, step: str | int) -> Kind | None:
    """Give the kind one step further in, at a key or an index. It is None where the table does not know it."""
    match kind:
        case ObjectType():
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
