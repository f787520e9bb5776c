"""Describes a parameter's type in plain values, from which Studio builds a copy (`studio/flows/type_copies.py`).

Studio makes the schema and checks a model's arguments with the copy, so the project needs no library for that.

    list[Card]    ("generic", ("builtins", "list"), [("class", 0)])
    date | None   ("union", [("standard", "datetime", "date"), ("standard", "types", "NoneType")])

`("class", 0)` is the first of the project's classes that the flow uses, each of which is described once.
"""

import enum
import sys
import types
import typing
from typing import Any, get_args, get_origin

from studio.flows.worker.results import UnsendableError, to_plain

Shape = tuple[Any, ...]
_PLAIN = (str, int, float, bool, type(None))
_WRAPPERS = ("Required", "NotRequired", "ReadOnly", "Final")


class NeedsLibraryError(Exception):
    """The type is not made of the standard library's parts alone."""


class Shapes:
    """Describes the types of one flow."""

    def __init__(self) -> None:
        self.classes: list[Any] = []
        self.descriptions: list[dict[str, Any]] = []  # one for each class
        self._seen: dict[Any, int] = {}  # the classes of the type that is being described
        self._runs_code = False

    def describe(self, annotation: Any) -> tuple[Shape, bool]:
        """Give a type's shape, and whether making a value of it runs the project's code. Raises NeedsLibraryError."""
        count = len(self.classes)
        self._seen = {}
        self._runs_code = False
        try:
            return self._shape(annotation, None), self._runs_code
        except (NeedsLibraryError, UnsendableError, RecursionError, NameError, TypeError):
            del self.classes[count:], self.descriptions[count:]
            raise NeedsLibraryError from None

    def _shape(self, annotation: Any, variables: dict[Any, Shape] | None) -> Shape:
        """`variables` holds what a generic class's type variables stand for. It is None outside any class."""
        origin = get_origin(annotation)
        arguments = get_args(annotation)
        if annotation is Any:
            return ("standard", "typing", "Any")
        if annotation is None or annotation is type(None):
            return ("standard", "types", "NoneType")
        if annotation is ...:
            return ("standard", "builtins", "Ellipsis")
        if isinstance(annotation, typing.TypeVar):
            return (variables or {}).get(annotation) or self._shape(annotation.__bound__ or Any, variables)
        if origin is typing.Annotated:
            return ("annotated", self._shape(arguments[0], variables), _notes(arguments[1:], variables is not None))
        if origin in (typing.Union, types.UnionType):
            return ("union", [self._shape(each, variables) for each in arguments])
        if origin is typing.Literal:
            return ("literal", _plain_values(arguments))
        if getattr(origin, "_name", None) in _WRAPPERS:
            return self._shape(arguments[0], variables)
        if hasattr(annotation, "__supertype__"):  # a NewType
            return self._shape(annotation.__supertype__, variables)

        base = origin or annotation
        shapes = [self._shape(each, variables) for each in arguments]
        if type(base).__name__ == "TypeAliasType":
            return self._shape(base.__value__, dict(zip(base.__type_params__, shapes, strict=False)) or variables)
        if not isinstance(base, type):
            raise NeedsLibraryError
        if base.__module__.partition(".")[0] in sys.stdlib_module_names and _is_importable(base):
            module = base.__module__.removesuffix("._local")  # where Python 3.13 keeps `Path`
            return ("generic", (module, base.__name__), shapes) if shapes else ("standard", module, base.__name__)
        return ("class", self._class(base, arguments, shapes))

    def _class(self, kind: Any, arguments: tuple[Any, ...], shapes: list[Shape]) -> int:
        key = (kind, repr(shapes))
        if key in self._seen:
            return self._seen[key]
        position = self._seen[key] = len(self.classes)
        name = kind.__name__
        if arguments:
            name += f"[{', '.join(each.__name__ if isinstance(each, type) else repr(each) for each in arguments)}]"
        description = {"name": name, "doc": kind.__doc__}
        self.classes.append(kind)
        self.descriptions.append(description)
        if issubclass(kind, enum.Enum):
            values = _plain_values([member.value for member in kind.__members__.values()])
            members = list(zip(kind.__members__, values, strict=True))
            description.update(kind="flag" if issubclass(kind, enum.Flag) else "enum", members=members)
            return position

        family, fields = self._fields(kind)
        hints = typing.get_type_hints(kind, include_extras=True)
        variables = dict(zip(getattr(kind, "__parameters__", ()), shapes, strict=False))
        for field in fields:
            field["shape"] = self._shape(hints.get(field["name"], Any), variables)
        if (kind.__doc__ or "").startswith(f"{kind.__name__}("):  # Python wrote it
            description["doc"] = None
        description.update(kind=family, fields=fields)
        return position

    def _fields(self, kind: Any) -> tuple[str, list[dict[str, Any]]]:
        """Give the kind of class, and its fields: each with a `name`, and perhaps a `default` or a `factory`."""
        if hasattr(kind, "__required_keys__"):
            hints = typing.get_type_hints(kind, include_extras=True)
            return "typed_dict", [{"name": name, "required": _is_required(kind, name, hints[name])} for name in hints]
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            defaults = {name: {"default": to_plain(value)} for name, value in kind._field_defaults.items()}
            return "named_tuple", [{"name": name, **defaults.get(name, {})} for name in kind._fields]
        if hasattr(kind, "__attrs_attrs__"):
            self._runs_code = True  # its validators and converters
            return "dataclass", [self._attrs_field(field) for field in kind.__attrs_attrs__]
        if not hasattr(kind, "__dataclass_fields__"):
            raise NeedsLibraryError
        import dataclasses

        if any(isinstance(hint, dataclasses.InitVar) for hint in typing.get_type_hints(kind).values()):
            raise NeedsLibraryError
        self._runs_code |= hasattr(kind, "__post_init__") or hasattr(kind, "__pydantic_validator__")
        fields = dataclasses.fields(kind)
        return "dataclass", [self._field(f.name, f.default, f.default_factory, dataclasses.MISSING) for f in fields]

    def _attrs_field(self, field: Any) -> dict[str, Any]:
        missing = sys.modules["attr"].NOTHING
        return self._field(field.name, field.default, getattr(field.default, "factory", missing), missing)

    def _field(self, name: str, default: Any, factory: Any, missing: Any) -> dict[str, Any]:
        if factory in (list, dict, set, bytearray):
            return {"name": name, "factory": factory.__name__}
        if factory is not missing:
            self._runs_code = True
            return {"name": name, "factory": None}
        return {"name": name} if default is missing else {"name": name, "default": to_plain(default)}


def construct(kind: Any, values: dict[str, Any]) -> Any:
    """Make an instance of a dataclass or an attrs class from its fields' values."""
    if hasattr(kind, "__attrs_attrs__"):
        keywords = {f.name: getattr(f, "alias", None) or f.name.lstrip("_") for f in kind.__attrs_attrs__ if f.init}
    else:
        keywords = {name: name for name, field in kind.__dataclass_fields__.items() if field.init}
    instance = kind(**{keywords[name]: value for name, value in values.items() if name in keywords})
    for name in values.keys() - keywords.keys():
        object.__setattr__(instance, name, values[name])
    return instance


def _is_importable(kind: type) -> bool:
    """Whether its module has it. `make_dataclass` gives a class the module `types`, which does not."""
    return getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind


def _is_required(kind: Any, name: str, hint: Any) -> bool:
    # With postponed annotations, `__required_keys__` knows nothing of the two wrappers.
    wrapper = getattr(get_origin(hint), "_name", None)
    return wrapper == "Required" or (wrapper != "NotRequired" and name in kind.__required_keys__)


def _notes(notes: tuple[Any, ...], is_in_class: bool) -> list[str]:
    """Give the texts that `Annotated` adds. In a class's field, only msgspec's constraints are obeyed."""
    for note in notes:
        if not isinstance(note, str) and (not is_in_class or type(note).__module__ == "msgspec"):
            raise NeedsLibraryError
    return [note for note in notes if isinstance(note, str)]


def _plain_values(values: Any) -> list[Any]:
    if any(type(value) not in _PLAIN for value in values):
        raise NeedsLibraryError
    return list(values)
