"""How a recording writes down a tool's parameters.

This is part of the recording's format, so it must never change. The schema that a model is sent is made elsewhere,
and is free to change.
"""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

import msgspec

from studio.agents.arguments import Field
from studio.util.json_refs import pointed_at

_MOST_REFERENCES = 2000
_DEEPEST_REFERENCE = 30
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas")
_PLAIN_VALUES = ("const", "default", "enum", "example", "examples")


def of_flow(fields: Iterable[Field]) -> dict[str, Any]:
    """Describe a flow's parameters by their names, types and descriptions."""
    schema: dict[str, Any] = {"type": "object", "properties": {}, "required": [], "$defs": {}}
    for field in fields:
        of_type = schema["properties"][field.name] = _of_type(field.type)
        schema["$defs"] |= of_type.pop("$defs", {})
        if field.required:
            schema["required"].append(field.name)
    return dict(_Expander(schema).expand(schema))


def of_mcp_tool(schema: dict[str, Any]) -> dict[str, Any]:
    """Describe an MCP tool's parameters by its server's schema, without references."""
    return {"properties": {}, **_Expander(schema).expand(schema), "type": "object"}


def _of_type(annotation: Any) -> dict[str, Any]:
    schema = _by_msgspec(annotation)
    if schema is None:
        schema = _by_pydantic(annotation)
    descriptions = [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]
    if descriptions and descriptions[0]:
        schema["description"] = descriptions[0]
    return schema


def _by_msgspec(annotation: Any) -> dict[str, Any] | None:
    if any(not isinstance(note, str | msgspec.Meta) for note in _notes_in(annotation)):
        return None
    try:
        return msgspec.json.schema(annotation)
    except TypeError:
        return None


def _by_pydantic(annotation: Any) -> dict[str, Any]:
    import pydantic

    try:
        return pydantic.TypeAdapter(annotation).json_schema()
    except pydantic.PydanticUserError:  # only an input can fill such a parameter
        return {"title": getattr(annotation, "__name__", "")}


def _notes_in(annotation: Any) -> Iterator[object]:
    yield from getattr(annotation, "__metadata__", ())
    for argument in get_args(annotation):
        yield from _notes_in(argument)


class _Expander:
    """Puts each definition of a schema in the place of its `$ref`."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._references = 0

    def expand(self, node: Any, within: tuple[str, ...] = ("#",)) -> Any:
        if isinstance(node, list):
            return [self.expand(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        expanded = self._target(node["$ref"], within) if isinstance(node.get("$ref"), str) else {}
        for key, value in node.items():
            if key not in ("$ref", "$defs", "definitions"):
                expanded[key] = self._member(key, value, within)
        return expanded

    def _member(self, key: str, value: Any, within: tuple[str, ...]) -> Any:
        if key in _PLAIN_VALUES:
            return value
        if isinstance(value, dict) and key in _NAMED_SCHEMAS:
            return {name: self.expand(schema, within) for name, schema in value.items()}
        if isinstance(value, dict) and key == "discriminator":
            return {name: item for name, item in value.items() if name != "mapping"}
        return self.expand(value, within)

    def _target(self, reference: str, within: tuple[str, ...]) -> dict[str, Any]:
        target = pointed_at(self._root, reference)
        if not isinstance(target, dict):
            target = {}
        self._references += 1
        if reference not in within and self._references <= _MOST_REFERENCES and len(within) <= _DEEPEST_REFERENCE:
            return dict(self.expand(target, (*within, reference)))
        outline = {key: value for key, value in target.items() if key in ("type", "description")}
        return outline | {"items": {}} if outline.get("type") == "array" else outline
