"""Completion of keys, values and names. Offsets count code points of the buffer's text."""

from typing import Literal

from msgspec import Struct

from studio.analysis.edits.yaml.writer import quoted
from studio.analysis.ide.cursor import CursorContext, context_at
from studio.analysis.ide.options import input_options, options_for, parameter_options
from studio.project.schema.types import Entry, Key, ListOf, MapOf, ObjectType, describe
from studio.project.snapshot import Project

_BIND = ("tools", "bind")


class Completion(Struct, frozen=True):
    label: str
    insert: str  # a key comes with its colon, and with the start of a list or mapping that follows it
    kind: Literal["key", "value", "name"]
    help: str  # plain text; a name in it is between backticks


class Completions(Struct, frozen=True):
    start: int  # the range that `insert` replaces
    end: int
    items: tuple[Completion, ...] = ()  # those that fit what is typed, best first


def complete(project: Project, path: str, text: str, offset: int) -> Completions:
    """`text` may be newer than the project, and need not be valid YAML."""
    spot = context_at(project, path, text, offset)
    if spot is None:
        return Completions(offset, offset)
    items = []
    if spot.record:
        free = [name for name in spot.record.keys if name not in spot.siblings]
        free.sort(key=lambda name: not (spot.record and spot.record.keys[name].common))
        items += [_key(name, spot.record.keys[name], text, spot) for name in free]
    if spot.steps == _BIND and spot.map_key:
        ending = "" if _has_colon(text, spot) else ": "
        unbound = (one for one in parameter_options(project, path, spot.entry) if one.name not in spot.siblings)
        items += [Completion(one.name, one.name + ending, "key", one.help) for one in unbound]
    elif spot.steps[:-1] == _BIND:
        items += [Completion(one.name, one.name, "name", one.help) for one in input_options(project, path)]
    # After `key: `, a list needs its brackets before an item can stand there.
    bracket = isinstance(spot.kind, ListOf)
    in_quotes = text[spot.start - 1 : spot.start] in ("'", '"')
    listed = {_name_of(item) for item in spot.listed}
    siblings = {} if isinstance(spot.kind, Entry) else spot.siblings
    for option in options_for(project, path, spot.kind, siblings):
        if option.name not in listed:
            is_name = bool(option.symbol or option.help or "." in option.name)
            written = quoted(option.name, flow=spot.flow) if is_name and not in_quotes else option.name
            help_text = option.help or (spot.key.help if spot.key else "")
            items.append(
                Completion(
                    option.name, f"[{written}]" if bracket else written, "name" if is_name else "value", help_text
                )
            )
    typed = text[spot.start : offset].lower()
    ranked = [(rank, item) for item in items if (rank := _rank(typed, item.label.lower())) is not None]
    return Completions(spot.start, spot.end, tuple(item for _, item in sorted(ranked, key=lambda pair: pair[0])))


def key_help(key: Key) -> str:
    default = key.default_text or (key.default is not None and f"`{_spelt(key.default)}`")
    return f"{key.help}\nTakes {describe(key.kind)}." + (f" Default: {default}." if default else "")


def _spelt(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def _key(name: str, key: Key, text: str, spot: CursorContext) -> Completion:
    ending = ": "
    if _has_colon(text, spot):
        ending = ""
    elif not spot.flow and isinstance(key.kind, ListOf | MapOf | ObjectType):
        column = spot.start - text.rfind("\n", 0, spot.start) - 1
        ending = ":\n" + " " * (column + 2) + "- " * isinstance(key.kind, ListOf)
    return Completion(name, name + ending, "key", key_help(key))


def _has_colon(text: str, spot: CursorContext) -> bool:
    return text[spot.end :].lstrip(" ").startswith(":")


def _name_of(item: object) -> str:
    return str(item.get("name") or next(iter(item), "")) if isinstance(item, dict) else str(item)


def _rank(typed: str, label: str) -> int | None:
    """It starts so, holds it, or holds its letters in order."""
    if typed in label:
        return int(not label.startswith(typed))
    letters = iter(label)
    return 2 if all(letter in letters for letter in typed) else None
