"""Completion of keys, values and names. Offsets count code points of the buffer's text."""

from itertools import chain
from typing import Literal

from msgspec import Struct

from studio.analysis.edits.yaml.writer import quoted
from studio.analysis.ide.cursor import CursorContext, context_at
from studio.analysis.ide.options import Option, input_options, options_for, parameter_options
from studio.project.schema.types import Entry, Key, ListOf, MapOf, ObjectType, describe
from studio.project.snapshot import ProjectSnapshot

_BIND = ("tools", "bind")


class Completion(Struct, frozen=True):
    """One suggestion."""

    label: str
    insert: str  # a key comes with its colon, and with the start of a list or mapping that follows it
    kind: Literal["key", "value", "name"]
    help: str  # plain text; a name in it is between backticks


class Completions(Struct, frozen=True):
    """The suggestions at a cursor."""

    start: int  # the range that `insert` replaces
    end: int
    items: tuple[Completion, ...] = ()  # those that fit what is typed, best first


def complete(project: ProjectSnapshot, path: str, text: str, offset: int) -> Completions:
    """Suggest what may stand at the cursor. `text` may be newer than the project, and need not be valid YAML."""
    cursor = context_at(project, path, text, offset)
    if cursor is None:
        return Completions(offset, offset)
    items = [
        *_key_completions(text, cursor),
        *_binding_completions(project, path, text, cursor),
        *_value_completions(project, path, text, cursor),
    ]
    typed = text[cursor.start : offset].lower()
    by_rank: tuple[list[Completion], ...] = ([], [], [])
    for item in items:
        rank = _rank(typed, item.label.lower())
        if rank is not None:
            by_rank[rank].append(item)
    return Completions(cursor.start, cursor.end, tuple(chain.from_iterable(by_rank)))


def _key_completions(text: str, cursor: CursorContext) -> list[Completion]:
    """The keys that the mapping at the cursor does not have yet, the common ones first."""
    if cursor.record is None:
        return []
    keys = cursor.record.keys
    unused = [name for name in keys if name not in cursor.siblings]
    unused.sort(key=lambda name: not keys[name].common)
    return [_key_completion(name, keys[name], text, cursor) for name in unused]


def _binding_completions(project: ProjectSnapshot, path: str, text: str, cursor: CursorContext) -> list[Completion]:
    """Complete a tool's `bind`: its parameters as keys, and the inputs as values."""
    if cursor.steps == _BIND and cursor.map_key:
        colon = "" if _has_colon(text, cursor) else ": "
        return [
            Completion(option.name, option.name + colon, "key", option.help)
            for option in parameter_options(project, path, cursor.entry)
            if option.name not in cursor.siblings
        ]
    if cursor.steps[:-1] == _BIND:
        return [Completion(option.name, option.name, "name", option.help) for option in input_options(project, path)]
    return []


def _value_completions(project: ProjectSnapshot, path: str, text: str, cursor: CursorContext) -> list[Completion]:
    """The values and names that the key at the cursor takes, without those that its list already has."""
    listed = {_name_of(item) for item in cursor.listed}
    siblings = {} if isinstance(cursor.kind, Entry) else cursor.siblings
    options = options_for(project, path, cursor.kind, siblings)
    return [_value_completion(option, text, cursor) for option in options if option.name not in listed]


def _value_completion(option: Option, text: str, cursor: CursorContext) -> Completion:
    is_name = bool(option.symbol or option.help or "." in option.name)
    in_quotes = text[cursor.start - 1 : cursor.start] in ("'", '"')
    insert = quoted(option.name, flow=cursor.flow) if is_name and not in_quotes else option.name
    if isinstance(cursor.kind, ListOf):  # after `key: `, a list needs its brackets before an item can stand there
        insert = f"[{insert}]"
    key_text = cursor.key.help if cursor.key else ""
    return Completion(option.name, insert, "name" if is_name else "value", option.help or key_text)


def key_help(key: Key) -> str:
    """What a key does, what it takes, and its default."""
    text = f"{key.help}\nTakes {describe(key.kind)}."
    if key.default_text:
        return f"{text} Default: {key.default_text}."
    if key.default is not None:
        return f"{text} Default: `{_as_yaml(key.default)}`."
    return text


def _as_yaml(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _key_completion(name: str, key: Key, text: str, cursor: CursorContext) -> Completion:
    ending = ": "
    if _has_colon(text, cursor):
        ending = ""
    elif not cursor.flow and isinstance(key.kind, ListOf | MapOf | ObjectType):
        column = cursor.start - text.rfind("\n", 0, cursor.start) - 1
        ending = ":\n" + " " * (column + 2)
        if isinstance(key.kind, ListOf):
            ending += "- "
    return Completion(name, name + ending, "key", key_help(key))


def _has_colon(text: str, cursor: CursorContext) -> bool:
    return text[cursor.end :].lstrip(" ").startswith(":")


def _name_of(item: object) -> str:
    """The name of a list's item, which is `name`, `{name: …}` or `name: {options}`."""
    if not isinstance(item, dict):
        return str(item)
    first_key = next(iter(item), "")
    return str(item.get("name") or first_key)


def _rank(typed: str, label: str) -> int | None:
    """Rank a label: 0 if it starts with the typed text, 1 if it holds it, 2 if it holds its letters in order."""
    if label.startswith(typed):
        return 0
    if typed in label:
        return 1
    remaining = iter(label)  # each `in` uses it up as far as the letter
    return 2 if all(letter in remaining for letter in typed) else None
