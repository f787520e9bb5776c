"""A tool's parameters: the JSON Schema that a model sees, and the check of what it sends."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from studio.util.annotations import (
    NOT_FINITE,
    is_finite,
    is_only_text,
    notes_of,
    options_of,
    takes_none,
    through_msgspec,
    through_pydantic,
)


class ArgumentError(ValueError):
    """A call's arguments do not fit the tool's parameters. The message says what is valid."""


class Codec(Struct, frozen=True):
    """How one type is described to a model, and how a value is converted to it."""

    schema: dict[str, Any]
    convert: Callable[[Any], Any]
    takes_none: bool
    only_text: bool


class Field(Struct, frozen=True):
    """One parameter of a tool."""

    name: str
    type: Any
    description: str = ""
    required: bool = True
    choices: tuple[str, ...] = ()  # only shown; the tool itself explains a wrong one
    codec: Codec | None = None  # for a type that only a flow's worker knows


def convert(value: object, field: Field) -> Any:
    """Convert a value to the field's type, or raise ValueError. Numbers and their spellings stand for each other."""
    codec = _codec(field)
    if codec.only_text and isinstance(value, int | float) and not isinstance(value, bool):
        value = str(value)
    converted = codec.convert(value)
    if not is_finite(converted):
        raise ValueError(NOT_FINITE)
    return converted


def schema_of(fields: Sequence[Field]) -> dict[str, Any]:
    """Make the JSON Schema of a tool's parameters. Raises TypeError for a type that JSON cannot express."""
    properties: dict[str, Any] = {}
    definitions: dict[str, Any] = {}
    for field in fields:
        schema = properties[field.name] = dict(_codec(field).schema)
        definitions |= schema.pop("$defs", {})
        if field.description:
            schema["description"] = field.description
        if field.choices:
            schema["enum"] = list(field.choices)
    required = [field.name for field in fields if field.required]
    whole = {"type": "object", "properties": properties, "required": required}
    return whole | {"$defs": definitions} if definitions else whole


def check(fields: Sequence[Field], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a call's arguments to their types. Raises ArgumentError, which names all that is wrong."""
    checked = {}
    names = [field.name for field in fields]
    errors = [f"there is no parameter “{name}”" for name in arguments if name not in names]
    for field in fields:
        value = arguments.get(field.name)
        # Models often send null for a parameter that they mean to leave out.
        if value is None and not (field.name in arguments and _codec(field).takes_none):
            if field.required:
                errors.append(f"“{field.name}” is missing")
            continue
        try:
            checked[field.name] = convert(value, field)
        except ValueError as error:
            errors.append(f"“{field.name}” does not fit: {error}")
    if errors:
        raise ArgumentError("; ".join(errors))
    return checked


def _codec(field: Field) -> Codec:
    if field.codec:
        return field.codec
    try:
        hash(field.type)
    except TypeError:
        return _make_codec(field.type)
    return _cached_codec(field.type)


def _make_codec(annotation: Any) -> Codec:
    """Raises TypeError for a type that JSON cannot express. pydantic is slow to import, so it comes second."""
    if found := through_msgspec(annotation):
        _add_time_formats(msgspec.inspect.type_info(annotation), found.schema, dict(found.schema.get("$defs", {})))
    else:
        found = through_pydantic(annotation)
    if found is None:
        raise TypeError(f"{getattr(annotation, '__name__', annotation)} has no JSON form")
    descriptions = [note for note in notes_of(annotation) if isinstance(note, str)]
    if descriptions and descriptions[0]:
        found.schema["description"] = descriptions[0]
    options = options_of(annotation)
    return Codec(found.schema, found.validate, takes_none=takes_none(options), only_text=is_only_text(options))


_cached_codec = lru_cache(maxsize=4096)(_make_codec)


def _add_time_formats(info: Any, schema: dict[str, Any], unvisited: dict[str, Any]) -> None:
    """Give each `datetime` in a type its format. msgspec leaves that out unless a time zone is required."""
    types = msgspec.inspect
    info = _bare(info)
    if "$ref" in schema:
        schema = unvisited.pop(schema["$ref"].rpartition("/")[2], {})
    parts: list[tuple[Any, Any]] = []
    if isinstance(info, types.DateTimeType):
        schema["format"] = "date-time"
    elif isinstance(info, types.CollectionType):
        parts = [(info.item_type, schema.get("items"))]
    elif isinstance(info, types.DictType):
        parts = [(info.value_type, schema.get("additionalProperties"))]
    elif isinstance(info, types.TupleType):
        parts = list(zip(info.item_types, schema.get("prefixItems", ()), strict=False))
    elif isinstance(info, types.UnionType):
        # The schema has the structs after the other members, and None last.
        members = [member for member in map(_bare, info.types) if not isinstance(member, types.NoneType)]
        members.sort(key=lambda member: isinstance(member, types.StructType))
        parts = list(zip(members, schema.get("anyOf", ()), strict=False))
    elif hasattr(info, "fields"):
        schemas = schema.get("prefixItems") or schema.get("properties", {}).values()
        parts = list(zip([field.type for field in info.fields], schemas, strict=False))
    for part, part_schema in parts:
        if part_schema:
            _add_time_formats(part, part_schema, unvisited)


def _bare(info: Any) -> Any:
    return _bare(info.type) if isinstance(info, msgspec.inspect.Metadata) else info
