"""A tool's parameters: the JSON Schema that a model sees, and the check of what it sends."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields as fields_of
from dataclasses import is_dataclass
from functools import lru_cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import Struct


class ArgumentError(ValueError):
    """A call's arguments do not fit the tool's parameters. The message says what is valid."""


class Field(Struct, frozen=True):
    """One parameter of a tool."""

    name: str
    type: Any
    description: str = ""
    required: bool = True
    choices: tuple[str, ...] = ()  # only shown; the tool itself explains a wrong one


class _Codec(Struct, frozen=True):
    """How one type is described to a model, and how a value is converted to it."""

    schema: dict[str, Any]
    convert: Callable[[Any], Any]
    takes_none: bool
    only_text: bool


def convert(value: object, annotation: Any) -> Any:
    """Convert a value to a type, or raise ValueError. Numbers and their spellings stand for each other."""
    codec = _codec(annotation)
    if codec.only_text and isinstance(value, int | float) and not isinstance(value, bool):
        value = str(value)
    try:
        converted = codec.convert(value)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    if not _is_finite(converted):  # JSON has no such number, so a guard and an approval would be shown null
        raise ValueError("a number must be finite")
    return converted


def _is_finite(value: Any) -> bool:
    """Whether every number in the value is finite. A field's default is the author's own, and may be anything."""
    if value is None or isinstance(value, str | int):
        return True
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, Mapping):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_finite, value))
    if isinstance(value, Struct) or is_dataclass(value):
        fields = msgspec.structs.fields(value) if isinstance(value, Struct) else fields_of(value)
        given = [getattr(value, field.name) for field in fields if getattr(value, field.name) is not field.default]
        return all(map(_is_finite, given))
    if hasattr(value, "model_dump"):  # pydantic's
        return _is_finite(value.model_dump(exclude_unset=True))
    return not hasattr(value, "is_finite") or bool(value.is_finite())  # Decimal's


def schema_of(fields: Sequence[Field]) -> dict[str, Any]:
    """Make the JSON Schema of a tool's parameters. Raises TypeError for a type that JSON cannot express."""
    properties: dict[str, Any] = {}
    definitions: dict[str, Any] = {}
    for field in fields:
        schema = properties[field.name] = dict(_codec(field.type).schema)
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
        if value is None and not (field.name in arguments and _codec(field.type).takes_none):
            if field.required:
                errors.append(f"“{field.name}” is missing")
            continue
        try:
            checked[field.name] = convert(value, field.type)
        except ValueError as error:
            errors.append(f"“{field.name}” does not fit: {error}")
    if errors:
        raise ArgumentError("; ".join(errors))
    return checked


def _codec(annotation: Any) -> _Codec:
    try:
        hash(annotation)
    except TypeError:
        return _make_codec(annotation)
    return _cached_codec(annotation)


def _make_codec(annotation: Any) -> _Codec:
    schema, converter = _through_msgspec(annotation) or _through_pydantic(annotation)
    descriptions = [note for note in _metadata(annotation) if isinstance(note, str)]
    if descriptions and descriptions[0]:
        schema["description"] = descriptions[0]
    options = set(_options(annotation))
    return _Codec(
        schema, converter, takes_none=bool(options & {NoneType, Any}), only_text=options - {NoneType} == {str}
    )


_cached_codec = lru_cache(maxsize=4096)(_make_codec)


def _through_msgspec(annotation: Any) -> tuple[dict[str, Any], Callable[[Any], Any]] | None:
    """Give a type's schema and converter, or None if it needs pydantic, which is slow to import."""
    for part in _parts(annotation):
        if not all(isinstance(note, str | msgspec.Meta) for note in _metadata(part)):
            return None  # msgspec would ignore another library's constraints
    try:
        schema = msgspec.json.schema(annotation)
    except TypeError:
        return None
    return schema, partial(msgspec.convert, type=annotation, strict=False, str_keys=True)


def _through_pydantic(annotation: Any) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        return adapter.json_schema(), adapter.validate_python
    except PydanticUserError:
        raise TypeError(f"{getattr(annotation, '__name__', annotation)} has no JSON form") from None


def _metadata(annotation: Any) -> tuple[Any, ...]:
    """Give what `Annotated` adds to a type."""
    return get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()


def _parts(annotation: Any) -> Iterator[Any]:
    """Give the type and all the types inside it."""
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _options(annotation: Any) -> Iterator[Any]:
    """Give the bare type of each member of a union: `list[int] | None` gives `list` and `NoneType`."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _options(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for option in get_args(annotation):
            yield from _options(option)
    else:
        yield origin or annotation
