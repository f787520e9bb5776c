"""Turns a schema of OpenAPI 3.0 or 3.1 into a JSON Schema for a request, which models and validators both take.

    {type: string, nullable: true}             {type: [string, "null"]}
    {minimum: 0, exclusiveMinimum: true}       {exclusiveMinimum: 0}
    {allOf: [Person, {required: [name]}]}      one object, with the properties of Person
    {$ref: Node}, inside Node                  {type: object}

Recordings hold the result, so a change to it makes users' tests stale.
"""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from studio.errors import StudioError
from studio.project.openapi.document import Document, as_list, as_object

Schema = dict[str, Any]

_MAX_PARTS = 1000  # in one schema. A larger one loses its deepest levels
_MAX_PROPERTIES = 20_000
_DEPTHS = (24, 12, 8, 6, 5, 4, 3, 2, 1)  # tried in turn until the schema is small enough
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_pattern(value: Any) -> bool:
    r"""Whether Python reads the value as a regular expression. It lacks some of JavaScript's syntax, as `\p{L}`."""
    try:
        with warnings.catch_warnings(action="error"):
            re.compile(value)
    except (re.error, TypeError, OverflowError, Warning):
        return False
    return True


# The keywords that are copied, each if its value passes the test. Examples and `x-` keys only cost tokens.
_COPIED: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("description", "format"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("default", "const"), lambda _: True),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _is_number),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), _is_number),
    **dict.fromkeys(("uniqueItems", "readOnly"), lambda value: value is True),
    "enum": lambda value: bool(as_list(value)),
    "pattern": _is_pattern,
}


class _TooLarge(Exception):
    pass


def request_schema(document: Document, written: Any) -> Schema:
    """Convert a schema, with its references written out. Raises StudioError for one that leads nowhere."""
    for depth in _DEPTHS:
        # One level lists the properties themselves, of which none may be lost.
        converter = _Converter(document, _MAX_PARTS if depth > 1 else _MAX_PROPERTIES)
        with suppress(_TooLarge):
            return _without_read_only(converter.convert(written, depth, ()))
    raise StudioError(f"One of its schemas has more than {_MAX_PROPERTIES:,} parts at its top level.")


def types_of(schema: Schema) -> list[str]:
    """List the types that a schema names. Empty if it does not say."""
    written = schema.get("type")
    return [name for name in (written if isinstance(written, list) else [written]) if name in _TYPES]


class _Converter:
    def __init__(self, document: Document, parts_left: int) -> None:
        self._document = document
        self._parts_left = parts_left

    def convert(self, written: Any, depth: int, entered: tuple[str, ...]) -> Schema:
        """Convert one schema. `depth` is how many levels of values may follow, and `entered` the references above."""
        self._parts_left -= 1
        if self._parts_left < 0:
            raise _TooLarge
        reference = as_object(written).get("$ref")
        source = self._document.follow(written)
        schema = _plain_keywords(source)
        if depth > 0 and reference not in entered:
            if isinstance(reference, str):
                entered = (*entered, reference)
            self._add_contents(schema, source, depth - 1, entered)
            schema = self._with_combined(schema, source, depth, entered)
        if "array" in types_of(schema):
            schema.setdefault("items", {})  # OpenAI refuses an array without it
        return _or_null(schema) if source.get("nullable") is True else schema

    def _add_contents(self, schema: Schema, source: Schema, depth: int, entered: tuple[str, ...]) -> None:
        """Add the schemas of an object's properties and an array's items."""
        if isinstance(source.get("properties"), dict):
            parts = source["properties"].items()
            schema["properties"] = {name: self.convert(part, depth, entered) for name, part in parts}
        if required := [name for name in as_list(source.get("required")) if isinstance(name, str)]:
            schema["required"] = list(dict.fromkeys(required))
        further = source.get("additionalProperties")
        if "patternProperties" in source:
            schema["additionalProperties"] = True
        elif isinstance(further, bool):
            schema["additionalProperties"] = further
        elif isinstance(further, dict):
            schema["additionalProperties"] = self.convert(further, depth, entered) or True
        if isinstance(source.get("items"), dict) and "prefixItems" not in source:
            schema["items"] = self.convert(source["items"], depth, entered)

    def _with_combined(self, schema: Schema, source: Schema, depth: int, entered: tuple[str, ...]) -> Schema:
        """Add the schemas of `allOf`, `anyOf` and `oneOf`.

        `oneOf` becomes `anyOf`, since a value may fit two of its schemas once they are cut short.
        """
        if variants := as_list(source.get("oneOf")) or as_list(source.get("anyOf")):
            schema["anyOf"] = [self.convert(variant, depth, entered) for variant in variants]
        for part in as_list(source.get("allOf")):
            schema = _merged(schema, self.convert(part, depth, entered))
        return schema


def _plain_keywords(source: Schema) -> Schema:
    """Copy the keywords that hold no further schema."""
    schema: Schema = {}
    if types := types_of(source):
        schema["type"] = types if len(types) > 1 else types[0]
    schema |= {key: value for key, value in source.items() if key in _COPIED and _COPIED[key](value)}
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if source.get(flag) is True and bound in schema:
            schema[flag] = schema.pop(bound)
    if "contentMediaType" in source and "contentEncoding" not in source:  # how 3.1 describes a file
        schema.setdefault("format", "binary")
    return schema


def _merged(first: Schema, second: Schema) -> Schema:
    """Join two schemas that must both hold. Where they disagree, the first wins, and the server has the last word."""
    schema = second | first
    if "properties" in first and "properties" in second:
        properties = schema["properties"] = dict(first["properties"])
        for name, part in second["properties"].items():
            properties[name] = _merged(part, properties[name]) if name in properties else part
    if "required" in first and "required" in second:
        schema["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    if "anyOf" in first and "anyOf" in second:
        schema["anyOf"] = [{"anyOf": first["anyOf"]}, {"anyOf": second["anyOf"]}]
    return schema


def _or_null(schema: Schema) -> Schema:
    """Let a schema take null too."""
    types = types_of(schema)
    if types and "null" not in types:
        schema["type"] = [*types, "null"]
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if "anyOf" in schema:
        schema["anyOf"] = [*schema["anyOf"], {"type": "null"}]
    return schema


def _without_read_only(schema: Schema) -> Schema:
    """Copy a converted schema without the properties that only a response has, at any depth."""
    copy = {key: value for key, value in schema.items() if key != "readOnly"}
    if "properties" in schema:
        left_out = {name for name, part in schema["properties"].items() if part.get("readOnly")}
        parts = schema["properties"].items()
        copy["properties"] = {name: _without_read_only(part) for name, part in parts if name not in left_out}
        if "required" in schema:
            copy["required"] = [name for name in schema["required"] if name not in left_out]
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            copy[key] = _without_read_only(schema[key])
    if "anyOf" in schema:
        copy["anyOf"] = [_without_read_only(variant) for variant in schema["anyOf"]]
    return copy
