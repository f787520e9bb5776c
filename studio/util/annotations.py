"""Reads type annotations, and gets their schemas and checks from msgspec, or pydantic 1 or 2.

A flow's worker uses this too, with the project's own libraries. So it runs on Python 3.10 and needs none of them.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

NOT_FINITE = "a number must be finite"  # JSON has no other, so a guard and an approval would be shown null


class LibraryType(NamedTuple):
    schema: dict[str, Any]
    validate: Callable[[Any], Any]  # raises ValueError


def library_type(annotation: Any) -> LibraryType | None:
    """Ask the installed libraries about a type. None if it has no JSON form."""
    found = through_msgspec(annotation) if hasattr(sys.modules.get("msgspec"), "Meta") else None
    return found or through_pydantic(annotation)


def through_msgspec(annotation: Any) -> LibraryType | None:
    msgspec = import_module("msgspec")
    for part in _parts(annotation):
        if not all(isinstance(note, str | msgspec.Meta) for note in notes_of(part)):
            return None  # msgspec would ignore another library's constraints
    try:
        schema = msgspec.json.schema(annotation)
    except TypeError:
        return None

    def validate(value: Any) -> Any:
        try:
            return msgspec.convert(value, annotation, strict=False, str_keys=True)
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None

    return LibraryType(schema, validate)


def through_pydantic(annotation: Any) -> LibraryType | None:
    try:
        pydantic = import_module("pydantic.v1" if _uses_bundled_version_1(annotation) else "pydantic")
    except ImportError:
        return None
    if not hasattr(pydantic, "TypeAdapter"):
        return _through_pydantic_1(pydantic, annotation)
    try:
        adapter = pydantic.TypeAdapter(annotation)
        return LibraryType(adapter.json_schema(), adapter.validate_python)
    except pydantic.PydanticUserError:
        return None


def _through_pydantic_1(pydantic: Any, annotation: Any) -> LibraryType | None:
    """Version 1 validates only models, so the type becomes the one field of a model."""
    field = next((note for note in notes_of(annotation) if is_pydantic_field(note)), ...)
    bare = get_args(annotation)[0] if notes_of(annotation) else annotation
    try:
        model = pydantic.create_model("Argument", value=(bare, field))
        whole = model.schema(ref_template="#/$defs/{model}")
    except (RuntimeError, ValueError, TypeError, KeyError):  # it has no validator or no schema for the type
        return None
    schema = {key: value for key, value in whole["properties"]["value"].items() if (key, value) != ("title", "Value")}
    if "definitions" in whole:
        schema["$defs"] = whole["definitions"]
    return LibraryType(schema, lambda value: model.parse_obj({model.__fields__["value"].alias: value}).value)


def _uses_bundled_version_1(annotation: Any) -> bool:
    """Whether the type comes from `pydantic.v1`, which version 2 brings along."""
    for part in _parts(annotation):
        for kind in getattr(part, "__mro__", None) or [type(part)]:
            if kind.__module__.startswith("pydantic.v1."):
                return True
    return False


def is_pydantic_field(value: object) -> bool:
    return type(value).__module__ in ("pydantic.fields", "pydantic.v1.fields")


def notes_of(annotation: Any) -> tuple[Any, ...]:
    """Give what `Annotated` adds to a type."""
    return get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()


def _parts(annotation: Any) -> Iterator[Any]:
    """Give the type and all the types inside it."""
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def is_finite(value: Any) -> bool:
    """Whether every number in the value is finite. A field's default is the author's own, and may be anything."""
    if value is None or isinstance(value, str | int):
        return True
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, Mapping):
        return all(map(is_finite, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(is_finite, value))
    if hasattr(value, "__struct_fields__") or hasattr(value, "__dataclass_fields__"):
        module = sys.modules["msgspec.structs" if hasattr(value, "__struct_fields__") else "dataclasses"]
        pairs = [(getattr(value, field.name), field.default) for field in module.fields(value)]
        return all(is_finite(given) for given, default in pairs if given is not default)
    if hasattr(value, "model_dump"):
        return is_finite(value.model_dump(exclude_unset=True))
    if hasattr(value, "__fields_set__"):  # pydantic 1
        return is_finite(value.dict(exclude_unset=True))
    return not hasattr(value, "is_finite") or bool(value.is_finite())  # Decimal's


def options_of(annotation: Any) -> set[Any]:
    """Give the bare type of each member of a union: `list[int] | None` gives `list` and `NoneType`."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return options_of(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return set().union(*map(options_of, get_args(annotation)))
    return {origin or annotation}


def takes_none(options: set[Any]) -> bool:
    return bool(options & {NoneType, Any})


def is_only_text(options: set[Any]) -> bool:
    return options - {NoneType} == {str}
