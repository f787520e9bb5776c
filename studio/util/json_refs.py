"""Following and inlining the `$ref`s of a JSON Schema."""

from typing import Any
from urllib.parse import unquote

_DEFINITIONS = ("$defs", "definitions")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas")
_DATA = ("const", "default", "enum", "example", "examples")
# Definitions that each use the next one twice would double the schema at every level.
_MOST_INLINED = 2000
_DEEPEST_INLINED = 30


def inline_refs(schema: dict[str, Any]) -> dict[str, Any]:
    """A copy without `$ref` and `$defs`. Where a definition holds itself, only its type is kept."""
    budget = _MOST_INLINED

    def inline(node: Any, entered: tuple[str, ...]) -> Any:
        nonlocal budget
        if isinstance(node, list):
            return [inline(item, entered) for item in node]
        if not isinstance(node, dict):
            return node
        copy: dict[str, Any] = {}
        if isinstance(reference := node.get("$ref"), str):
            target = found if isinstance(found := pointed_at(schema, reference), dict) else {}  # {} allows anything
            budget -= 1
            if reference in entered or budget < 0 or len(entered) > _DEEPEST_INLINED:
                copy = {key: target[key] for key in ("type", "description") if key in target}
                if copy.get("type") == "array":
                    copy["items"] = {}  # OpenAI refuses an array without it
            else:
                copy = inline(target, (*entered, reference))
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


def pointed_at(schema: dict[str, Any], reference: str) -> Any:
    """The part that a `$ref` such as `#/$defs/name` leads to. None if it leads outside the schema or nowhere."""
    start, *steps = unquote(reference).split("/")
    node: Any = schema if start == "#" else None
    for step in steps:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
