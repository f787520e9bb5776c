"""Putting a JSON Schema into the form that every provider takes: without `$ref`, and with a type for each `enum`."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

_DEFINITIONS = ("$defs", "definitions")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_DATA = ("const", "default", "enum", "example", "examples")
# Definitions that each use the next one twice would double the schema at every level.
_MAX_INLINED = 2000
_MAX_INLINED_DEPTH = 30
_JSON_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string", dict: "object"}


def inline_refs(schema: dict[str, Any]) -> dict[str, Any]:
    """Copy a schema without `$ref` and `$defs`. Where a definition holds itself, only its type is left.

    A `Node` with the property `next: {$ref: Node}` becomes an object with the property `next: {type: object}`.
    """
    budget = _MAX_INLINED

    def expand(reference: str, entered: tuple[str, ...]) -> dict[str, Any]:
        nonlocal budget
        budget -= 1
        target = pointed_at(schema, reference)
        if not isinstance(target, dict):
            return {}  # which allows anything
        if reference in entered or budget < 0 or len(entered) > _MAX_INLINED_DEPTH:
            return _type_only(target)
        expanded: dict[str, Any] = inline(target, (*entered, reference))
        return expanded

    def inline(node: Any, entered: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inline(item, entered) for item in node]
        if not isinstance(node, dict):
            return node
        reference = node.get("$ref")
        copy = expand(reference, entered) if isinstance(reference, str) else {}
        for key, value in node.items():
            if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
                copy[key] = {name: inline(part, entered) for name, part in value.items()}
            elif key == "discriminator" and isinstance(value, dict):
                copy[key] = {name: part for name, part in value.items() if name != "mapping"}  # it holds references
            elif key != "$ref" and key not in _DEFINITIONS:
                copy[key] = value if key in _DATA else inline(value, entered)
        return copy

    inlined: dict[str, Any] = inline(schema, ("#",))
    return inlined


def _type_only(definition: dict[str, Any]) -> dict[str, Any]:
    copy: dict[str, Any] = {key: definition[key] for key in ("type", "description") if key in definition}
    if copy.get("type") == "array":
        copy["items"] = {}  # OpenAI refuses an array without it
    return copy


def with_enum_types(schema: dict[str, Any]) -> dict[str, Any]:
    """Copy a schema with a `type` beside each `enum`. Choices of several types become a union, one for each type."""
    typed: dict[str, Any] = map_schemas(schema, _type_enum)
    return typed


def _type_enum(schema: dict[str, Any]) -> dict[str, Any]:
    if "type" in schema or not isinstance(schema.get("enum"), list):
        return schema
    by_type: dict[str, list[Any]] = {}
    for choice in schema["enum"]:
        by_type.setdefault(json_type(choice), []).append(choice)
    if len(by_type) <= 1:
        return {"type": next(iter(by_type), "string"), **schema}
    if "anyOf" in schema:
        return {"type": list(by_type), **schema}
    union = [{"type": name, "enum": choices} for name, choices in by_type.items()]
    return {"anyOf": union} | {key: value for key, value in schema.items() if key != "enum"}


def map_schemas(node: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """Copy a schema, and put it and each schema inside it through `change`."""
    if isinstance(node, list):
        return [map_schemas(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if isinstance(value, dict) and (key in _SCHEMAS_BY_NAME or key in _DEFINITIONS):
            copy[key] = {name: map_schemas(part, change) for name, part in value.items()}
        elif not isinstance(value, str) and key not in _DATA:
            copy[key] = map_schemas(value, change)
    return change(copy)


def json_type(value: object) -> str:
    """Give JSON Schema's name for the type of a JSON value."""
    return _JSON_TYPES.get(type(value), "array")


def pointed_at(schema: dict[str, Any], reference: str) -> Any:
    """Find the part that a `$ref` such as `#/$defs/name` leads to. None if it leads outside or nowhere."""
    start, *steps = unquote(reference).split("/")
    node: Any = schema if start == "#" else None
    for step in steps:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
