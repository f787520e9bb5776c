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
    """Its message says what is valid."""


class Field(Struct, frozen=True):
    name: str
    type: Any
    description: str = ""
    required: bool = True
    choices: tuple[str, ...] = ()  # only shown; the tool itself explains a wrong one


class _Codec(Struct, frozen=True):
    schema: dict[str, Any]
    convert: Callable[[Any], Any]
    takes_none: bool
    only_text: bool


def convert(value: object, annotation: Any) -> Any:
    """Raises ValueError when the value does not fit. Numbers and their spellings stand for each other."""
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
    """A default is the author's own, and may be anything."""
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
        return all((held := getattr(value, field.name)) is field.default or _is_finite(held) for field in fields)
    if hasattr(value, "model_dump"):  # pydantic's
        return _is_finite(value.model_dump(exclude_unset=True))
    return not hasattr(value, "is_finite") or bool(value.is_finite())  # Decimal's


def schema_of(fields: Sequence[Field]) -> dict[str, Any]:
    """Raises TypeError for a type that JSON cannot express."""
    properties: dict[str, Any] = {}
    definitions: dict[str, Any] = {}
    for field in fields:
        schema = properties[field.name] = dict(_codec(field.type).schema)
        definitions |= schema.pop("$defs", {})
        if field.description:
            schema["description"] = field.description
        if field.choices:
            schema["enum"] = list(field.choices)
    whole = {"type": "object", "properties": properties, "required": [f.name for f in fields if f.required]}
    return whole | {"$defs": definitions} if definitions else whole


def check(fields: Sequence[Field], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, converted to their types."""
    checked = {}
    names = [field.name for field in fields]
    faults = [f"there is no parameter “{name}”" for name in arguments if name not in names]
    for field in fields:
        value = arguments.get(field.name)
        # Models often send null for a parameter that they mean to leave out.
        if value is None and not (field.name in arguments and _codec(field.type).takes_none):
            if field.required:
                faults.append(f"“{field.name}” is missing")
            continue
        try:
            checked[field.name] = convert(value, field.type)
        except ValueError as error:
            faults.append(f"“{field.name}” does not fit: {error}")
    if faults:
        raise ArgumentError("; ".join(faults))
    return checked


def _codec(annotation: Any) -> _Codec:
    try:
        hash(annotation)
    except TypeError:
        return _make_codec(annotation)
    return _cached_codec(annotation)


def _make_codec(annotation: Any) -> _Codec:
    options = set(_options(annotation))
    takes_none, only_text = bool(options & {NoneType, Any}), options - {NoneType} == {str}
    notes = [note for part in _parts(annotation) for note in getattr(part, "__metadata__", ())]
    try:
        if not all(isinstance(note, str | msgspec.Meta) for note in notes):
            raise TypeError("msgspec would ignore another library's constraints")
        schema = msgspec.json.schema(annotation)
        converter: Callable[[Any], Any] = partial(msgspec.convert, type=annotation, strict=False, str_keys=True)
    except TypeError:
        schema, converter = _through_pydantic(annotation)
    if description := next((note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)), None):
        schema["description"] = description
    return _Codec(schema, converter, takes_none, only_text)


_cached_codec = lru_cache(maxsize=4096)(_make_codec)


def _through_pydantic(annotation: Any) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    from pydantic import PydanticUserError, TypeAdapter

    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        return adapter.json_schema(), adapter.validate_python
    except PydanticUserError:
        raise TypeError(f"{getattr(annotation, '__name__', annotation)} has no JSON form") from None


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _options(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _options(annotation.__origin__)
    elif origin in (Union, UnionType):
        for option in get_args(annotation):
            yield from _options(option)
    else:
        yield origin or annotation
