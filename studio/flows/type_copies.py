"""Builds copies of a flow's parameter types from the worker's description (`studio/flows/worker/shapes.py`).

A copy has the fields, defaults and docstring of the project's class, and none of its code. So Studio makes schemas and
checks arguments without importing the project, whatever Python and packages that has. A checked value travels as a
pickle in which each copy stands for the real class.
"""

import collections
import dataclasses
import enum
import io
import pickle
import typing
from datetime import timezone, tzinfo
from functools import partial
from importlib import import_module
from typing import Annotated, Any, Literal, NotRequired, Union

import msgspec

from studio.agents.arguments import Codec, Field
from studio.flows.worker.protocol import Message
from studio.flows.worker.shapes import Shape, construct

_POSITION = "__studio_position__"  # a copy's attribute: where the worker has the real class
_FACTORIES = {"list": list, "dict": dict, "set": set, "bytearray": bytearray}
_PICKLE_PROTOCOL = 5
_LEFT_TO_WORKER = object()  # the value of a field whose default only the project's code can make


class _DefaultObject(dict[str, Any]):
    """The JSON form of a default. A dataclass refuses one that cannot be hashed."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def fields_of(description: Message) -> tuple[Field, ...]:
    """Make the fields of a flow that the worker has described."""
    copies = _Copies(description["classes"])
    return tuple(_field(parameter, copies) for parameter in description["parameters"])


def pickled(value: Any) -> bytes:
    """Write a converted value for the worker."""
    file = io.BytesIO()
    _Pickler(file, _PICKLE_PROTOCOL).dump(value)
    return file.getvalue()


def _field(parameter: Message, copies: "_Copies") -> Field:
    field = partial(Field, parameter["name"], required=parameter["required"])
    if "shape" in parameter:
        return field(copies.type_of(parameter["shape"]))
    if "schema" not in parameter:
        return field(type(parameter["type_name"], (), {}))  # it has no JSON form, like the real one
    schema = parameter["schema"]
    if parameter["notes"] and parameter["notes"][0]:
        schema["description"] = parameter["notes"][0]
    codec = Codec(schema, _unchanged, takes_none=parameter["takes_none"], only_text=parameter["only_text"])
    return field(Annotated[Any, msgspec.Meta(extra_json_schema=schema)], codec=codec)


def _unchanged(value: Any) -> Any:
    return value


class _Copies:
    def __init__(self, descriptions: list[Message]) -> None:
        # In two passes, because classes may refer to each other.
        self._classes = [_empty_copy(description) for description in descriptions]
        for position, (copy, description) in enumerate(zip(self._classes, descriptions, strict=True)):
            setattr(copy, _POSITION, position)
            copy.__module__ = __name__
            if "[" in copy.__name__:  # msgspec names a generic class `Box[int]`, and pydantic names it `Box`
                copy.__pydantic_config__ = {"title": copy.__name__.partition("[")[0]}
            if description["doc"] is not None:
                copy.__doc__ = description["doc"]
            if "fields" in description:
                copy.__annotations__ = {field["name"]: self._field_type(field) for field in description["fields"]}
            for name, field in getattr(copy, "__dataclass_fields__", {}).items():
                field.type = copy.__annotations__[name]

    def type_of(self, shape: Shape) -> Any:
        match shape:
            case ("standard", module, name):
                return getattr(import_module(module), name)
            case ("generic", (module, name), arguments):
                return getattr(import_module(module), name)[tuple(map(self.type_of, arguments))]
            case ("union", members):
                return Union[tuple(map(self.type_of, members))]  # noqa: UP007
            case ("literal", values):
                return Literal[tuple(values)]
            case ("annotated", inner, notes):
                return Annotated[self.type_of(inner), *notes] if notes else self.type_of(inner)
            case ("class", position):
                return self._classes[position]
        raise ValueError(f"unknown shape {shape[0]}")

    def _field_type(self, field: Message) -> Any:
        kind = self.type_of(field["shape"])
        return kind if field.get("required", True) else NotRequired[kind]


def _empty_copy(description: Message) -> Any:
    """Make a class with the right fields, which do not have their types yet."""
    name = description["name"]
    fields = description.get("fields", [])
    make: Any
    match description["kind"]:
        case "enum" | "flag":
            make = enum.Flag if description["kind"] == "flag" else enum.Enum
            return make(name, description["members"])
        case "typed_dict":
            make = typing.TypedDict
            return make(name, {field["name"]: Any if field["required"] else NotRequired[Any] for field in fields})
        case "named_tuple":
            make = collections.namedtuple
            defaults = [field["default"] for field in fields if "default" in field]
            return make(name.partition("[")[0], [field["name"] for field in fields], defaults=defaults)
    return dataclasses.make_dataclass(
        name, [(each["name"], Any, _dataclass_field(each)) for each in fields], kw_only=True
    )


def _dataclass_field(field: Message) -> Any:
    if "factory" in field:
        return dataclasses.field(default_factory=_FACTORIES.get(field["factory"], lambda: _LEFT_TO_WORKER))
    default = field.get("default", dataclasses.MISSING)
    if isinstance(default, list | dict):
        default = tuple(default) if isinstance(default, list) else _DefaultObject(default)
    return dataclasses.field(default=default)


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> int | None:
        return getattr(value, _POSITION, None) if isinstance(value, type) else None

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if isinstance(value, tzinfo) and kind is not timezone and value.utcoffset(None) is not None:
            return timezone, (value.utcoffset(None),)  # pydantic has a class of its own
        if not hasattr(kind, _POSITION):
            return NotImplemented
        if isinstance(value, enum.Enum):
            return kind, (value.value,)
        # A field that still holds its default is left out, so that it gets the real default and not its JSON form.
        if isinstance(value, tuple):
            defaults = kind._field_defaults
            values = dict(zip(kind._fields, value, strict=True))
        else:
            defaults = {field.name: field.default for field in dataclasses.fields(value)}
            values = {name: getattr(value, name) for name in defaults}
        given = {
            name: item
            for name, item in values.items()
            if item is not _LEFT_TO_WORKER and not (name in defaults and item is defaults[name])
        }
        return (partial(kind, **given), ()) if isinstance(value, tuple) else (construct, (kind, given))
