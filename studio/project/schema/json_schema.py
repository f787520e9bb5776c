"""The key table as JSON Schema, for other editors.

Their YAML parsers guess a value's type where ours asks the key, so the schema allows every guess that would load.
"""

import re
from collections.abc import Iterable
from typing import Any, assert_never

from studio.project.schema.reader import FLAGS, NUMBER
from studio.project.schema.types import (
    Choice,
    Either,
    Entry,
    Flag,
    Json,
    Key,
    Kind,
    ListOf,
    MapOf,
    Name,
    Number,
    ObjectType,
    Text,
)

Schema = dict[str, Any]
_SCALAR = ["string", "number", "boolean", "null"]  # null is an empty value, which means unset
_SET = {"not": {"type": "null"}}


def json_schema(record: ObjectType) -> Schema:
    # Draft 7 is the newest that every YAML editor reads.
    title = f"Subagent Studio: {record.title.replace('`', '')}"
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": title, **_record(record)}


def _schema(kind: Kind) -> Schema:
    match kind:
        case Text(pattern=str(pattern)):
            portable = re.sub(r"\(\?i:([^)]*)\)", lambda found: _any_case(found[1]), pattern)
            return {"type": _SCALAR, "pattern": f"^({portable})?$"}
        case Text() | Name():
            return {"type": _SCALAR}
        case Flag():
            return {"anyOf": [{"type": ["boolean", "null"]}, _spellings(FLAGS)]}
        case Number():
            number: Schema = {"type": ["integer" if kind.whole else "number", "null"]}
            number["exclusiveMinimum" if kind.positive else "minimum"] = kind.least
            if kind.most is not None:
                number["maximum"] = kind.most
            return {"anyOf": [number, {"type": "string", "pattern": f"^({NUMBER.pattern})$"}]}
        case Choice():
            guessed = [FLAGS[word] for word in kind.words if word in FLAGS]
            return {"anyOf": [{"enum": list(kind.words)}, {"enum": [None, *guessed]}, _spellings(kind.words)]}
        case Json():
            return {"type": ["object", "null"]} if kind.mapping else {}
        case ListOf():
            scalars = _SCALAR if kind.commas or kind.command_line else ["null"]
            return {"type": ["array", *scalars], "items": _schema(kind.item)}
        case MapOf(needs_values=True):
            value = {"allOf": [_schema(kind.value), _SET], "pattern": r"\S"}
            return {"type": ["object", "null"], "additionalProperties": value}
        case MapOf():
            own: Schema = {"patternProperties": {"^x-": {}}} if isinstance(kind.value, ObjectType) else {}
            return {"type": ["object", "null"], **own, "additionalProperties": _schema(kind.value)}
        case ObjectType():
            return _record(kind)
        case Entry():
            return _entry(kind.record)
        case Either():
            return {"if": {"type": _SCALAR}, "then": _schema(kind.scalar), "else": _schema(kind.other)}
    assert_never(kind)


def _record(record: ObjectType, with_required: bool = True) -> Schema:
    ignored = "".join(f"|^{pattern.replace('*', '.*')}$" for pattern in record.ignored)
    rules: list[Schema] = [{"not": _has(*pair)} for pair in record.exclusive]
    if with_required:
        rules += [{"anyOf": [{"type": "null"}, *map(_has, names)]} for names in record.required]
    schema: Schema = {
        "type": ["object", "null"],
        "properties": {name: _key(key) for name, key in record.keys.items()},
        "patternProperties": {f"^x-{ignored}": {}, **{f"^{name}$": _off() for name in record.ignored_when_off}},
        "additionalProperties": record.allows_others,
    }
    if rules:
        schema["allOf"] = rules
    return schema


def _off() -> Schema:
    """Match a feature that is switched off: empty, `false`, or a mapping with `enabled: false`."""
    off = {"anyOf": [{"const": False}, _spellings(word for word, on in FLAGS.items() if not on)]}
    return {
        "anyOf": [{"type": "null"}, off, {"type": "object", "required": ["enabled"], "properties": {"enabled": off}}]
    }


def _key(key: Key) -> Schema:
    schema: Schema = {"description": key.help}
    if key.default is not None:
        schema["default"] = key.default
    return schema | _schema(key.kind)


def _has(*names: str) -> Schema:
    """Match a mapping in which all these keys are set."""
    return {"type": "object", "required": list(names), "properties": dict.fromkeys(names, _SET)}


def _entry(record: ObjectType) -> Schema:
    """Match a list item in any of the forms that `entries` reads."""
    options = _record(record, with_required=False)
    keys = {"enum": list(record.keys)}
    nested = {"type": "object", "maxProperties": 1, "propertyNames": {"not": keys}, "additionalProperties": options}
    # `- name:` with its options level with it, rather than below it.
    level = options | {"additionalProperties": {"type": "null"}, "not": {"propertyNames": keys}}
    return {
        "if": {"type": "object", "required": ["name"]},
        "then": _record(record),
        "else": {"anyOf": [{"type": _SCALAR}, nested, level]},
    }


def _spellings(words: Iterable[str]) -> Schema:
    return {"type": "string", "pattern": f"^({'|'.join(map(_any_case, words))})$"}


def _any_case(text: str) -> str:
    """Make a pattern that ignores case, for which JSON Schema has no flag."""
    return "".join(f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else letter for letter in text)
