"""What a flow's function takes, and how it is called."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, get_type_hints

from studio.util.annotations import is_pydantic_field

CONTEXT = "context"
# A parameter as the file's text shows it: its name, its annotation, and whether it is required.
WrittenParameter = tuple[str, str, bool]
_Parameter = inspect.Parameter


class Signature:
    """A function with its parameters. Raises TypeError if the type of one cannot be found."""

    def __init__(
        self,
        function: Callable[..., Any],
        written: Sequence[WrittenParameter] = (),
        module: dict[str, Any] | None = None,
    ) -> None:
        """`written` and the `module`'s names stand in for a signature that a decorator hides."""
        parameters = named_parameters(function)
        is_hidden = module is not None and not parameters
        if is_hidden:
            parameters = [_from_text(*each) for each in written]
        named = [each for each in parameters if each.name != CONTEXT]
        hints = _hints(named, module if is_hidden else _namespace(function))

        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self.takes_context = len(named) < len(parameters)
        self.types: dict[str, Any] = {}  # of every named parameter but `context`
        self.required: set[str] = set()
        self.defaults: dict[str, Any] = {}  # to show to a person
        self._field_defaults: dict[str, Any] = {}  # pydantic's `Field(...)`, which Python would pass as the value
        self._positional = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]
        for each in named:
            self.types[each.name] = hints.get(each.name, Any)
            if is_pydantic_field(each.default):
                self._add_pydantic_field(each.name, each.default)
            elif each.default is each.empty:
                self.required.add(each.name)
            elif not is_hidden:
                self.defaults[each.name] = each.default

    def call(self, values: dict[str, Any]) -> Any:
        if not (self._field_defaults or self._positional):
            return self.function(**values)
        unset = {name: field for name, field in self._field_defaults.items() if name not in values}
        values = {name: _default_of(field) for name, field in unset.items()} | values
        return self.function(*[values.pop(each.name, each.default) for each in self._positional], **values)

    def _add_pydantic_field(self, name: str, field: Any) -> None:
        self.types[name] = Annotated[self.types[name], field]
        self._field_defaults[name] = field
        if field.default_factory is not None:
            return
        if field.default is ... or type(field.default).__name__.endswith("UndefinedType"):
            self.required.add(name)
        else:
            self.defaults[name] = field.default


def named_parameters(function: Callable[..., Any]) -> list[_Parameter]:
    """List the parameters that have names, without those that a partial has bound: no model may replace them."""
    bound = getattr(function, "keywords", None) or ()
    every = inspect.signature(function).parameters.values()
    return [
        each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
    ]


def _default_of(field: Any) -> Any:
    from copy import deepcopy

    return field.default_factory() if field.default_factory else deepcopy(field.default)


def _from_text(name: str, annotation: str, required: bool) -> _Parameter:
    default = _Parameter.empty if required else None
    return _Parameter(name, _Parameter.KEYWORD_ONLY, default=default, annotation=annotation or _Parameter.empty)


def _hints(parameters: list[_Parameter], namespace: dict[str, Any] | None) -> dict[str, Any]:
    # Only these are evaluated: the return type and `Context` may be imported for type checkers alone.
    typed = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}

    def holder() -> None: ...

    holder.__annotations__ = typed
    try:
        return get_type_hints(holder, namespace, include_extras=True)
    except NameError as error:
        raise TypeError(f"a parameter's type cannot be found from its module: {error}") from None


def _namespace(function: Any) -> dict[str, Any]:
    plain = inspect.unwrap(getattr(function, "func", function))
    return getattr(plain, "__globals__", None) or getattr(inspect.getmodule(plain), "__dict__", {})
