"""Converting a model's arguments to the types that a tool's JSON Schema asks for.

Small models often send the right value in the wrong form:

    the schema asks for     the model sends         the tool gets
    an array of integers    "[1, \\"2\\"]"            [1, 2]
    an integer              "3"                     3
    a boolean               "True"                  true
    a string                1001                    "1001"
    a date and time         "2027-03-01T09:00"      "2027-03-01T09:00:00"
    an optional string      null                    nothing, so its default holds

A value that the schema takes is never changed. Nor is one that cannot be converted: the tool's own check refuses it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, json

from studio.core.json_values import JsonObject
from studio.util.json_refs import json_type
from studio.util.lazy import lazy_pattern

Schema = dict[str, Any]

_WITHOUT_SECONDS = lazy_pattern(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(Z|[+-]\d\d:\d\d)?")


def convert_arguments(arguments: JsonObject, schema: Schema) -> JsonObject:
    """Give a copy of the arguments in the schema's types. The schema has no `$ref`."""
    converted: JsonObject = _convert(arguments, schema)
    return converted


def _convert(value: Any, schema: Any) -> Any:
    options = list(_options(schema))
    for reading in _readings(value):
        matching = [option for option in options if _takes(option, reading)]
        if not matching:
            continue
        if len(matching) > 1 and isinstance(reading, dict):
            matching = [option for option in matching if _is_its_variant(option, reading)]
        # Where several options match, a conversion for one of them could spoil a value that is meant for another.
        return _convert_parts(reading, matching[0]) if len(matching) == 1 else reading
    return value


def _readings(value: Any) -> Iterator[Any]:
    """Give the value, and then what else it may stand for."""
    yield value
    if isinstance(value, str):
        with suppress(DecodeError, RecursionError):
            decoded = json.decode(value.lower() if value in ("True", "False") else value)
            # Text never stands for null, which a tool may take to mean "all of them".
            if decoded is not None and not isinstance(decoded, str):
                yield decoded
    elif json_type(value) == "integer":
        yield str(value)


def _convert_parts(value: Any, schema: Schema) -> Any:
    """Convert what is inside a value that has the schema's type."""
    for part in schema.get("allOf", ()):
        value = _convert(value, part)
    if isinstance(value, dict):
        return _convert_properties(value, schema)
    if isinstance(value, list):
        leading = schema.get("prefixItems", ())
        return [
            _convert(item, leading[index] if index < len(leading) else schema.get("items"))
            for index, item in enumerate(value)
        ]
    if isinstance(value, float) and value.is_integer() and schema.get("type") == "integer":
        return int(value)
    if isinstance(value, str) and schema.get("format") == "date-time" and (match := _WITHOUT_SECONDS.fullmatch(value)):
        day, time, offset = match.groups("")
        return f"{day}T{time}:00{offset}"
    return value


def _convert_properties(value: JsonObject, schema: Schema) -> JsonObject:
    properties = schema.get("properties") or {}
    required = schema.get("required") or ()
    converted = {}
    for name, item in value.items():
        item_schema = properties.get(name, schema.get("additionalProperties"))
        is_left_out = item is None and not any(_takes(option, None) for option in _options(item_schema))
        if name in required or not is_left_out:
            converted[name] = _convert(item, item_schema)
    return converted


def _options(schema: Any) -> Iterator[Schema]:
    """Give each branch of a union, with the keywords that stand beside the union. Any other schema has one option."""
    if not isinstance(schema, dict):
        yield {}
        return
    shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
    branches = schema.get("anyOf") or schema.get("oneOf")
    if not branches or "properties" in schema:  # beside properties, a union only says which of them go together
        yield shared
        return
    for branch in branches:
        for option in _options(branch):
            yield shared | option


def _takes(option: Schema, value: Any) -> bool:
    """Whether the option allows the value, without regard to what is inside the value."""
    kind = json_type(value)
    choices = [option["const"]] if "const" in option else option.get("enum")
    if choices is not None:
        return any(choice == value and isinstance(choice, bool) == isinstance(value, bool) for choice in choices)
    for part in option.get("allOf", ()):
        if not any(_takes(inner, value) for inner in _options(part)):
            return False
    declared = option.get("type", kind)
    types = declared if isinstance(declared, list) else [declared]
    is_whole_number = kind == "integer" or (kind == "number" and value.is_integer())
    return kind in types or (is_whole_number and ("integer" in types or "number" in types))


def _is_its_variant(option: Schema, value: JsonObject) -> bool:
    """Whether the object has the properties that the option requires, and its tag if it has one."""
    for name, part in (option.get("properties") or {}).items():
        is_tag = isinstance(part, dict) and ("const" in part or "enum" in part)
        if is_tag and value.get(name) is not None and not _takes(part, value[name]):
            return False
    return all(name in value for name in option.get("required") or ())
