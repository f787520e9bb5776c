"""Following and inlining the `$ref`s of a JSON Schema."""

from typing import Any
from urllib.parse import unquote

_DEFINITIONS = ("$defs", "definitions")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_DATA = ("const", "default", "enum", "example", "examples")
# Definitions that each use the next one twice would double the schema at every level.
_MAX_INLINED = 2000
_MAX_INLINED_DEPTH = 30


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


def pointed_at(schema: dict[str, Any], reference: str) -> Any:
    """Find the part that a `$ref` such as `#/$defs/name` leads to. None if it leads outside or nowhere."""
    start, *steps = unquote(reference).split("/")
    node: Any = schema if start == "#" else None
    for step in steps:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
