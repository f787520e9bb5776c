"""What an imported flow takes."""

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from msgspec import Struct

from studio.agents.arguments import Field
from studio.project.definitions import FlowDef

CONTEXT = "context"
_Parameter = inspect.Parameter


class LoadedFlow(Struct):
    function: Callable[..., Any]
    is_async: bool
    fields: tuple[Field, ...]  # every named parameter but `context`
    takes_context: bool
    positional: tuple[_Parameter, ...]  # those that cannot be passed by name
    field_defaults: dict[str, Any]  # pydantic's `Field(...)`, which Python would pass on as the value itself
    defaults: dict[str, Any]  # of its optional parameters, to show to a person
    was_quick: bool = False  # its latest call

    def __call__(self, values: dict[str, Any]) -> Any:
        if not (self.field_defaults or self.positional):
            return self.function(**values)
        unset = (item for item in self.field_defaults.items() if item[0] not in values)
        values = {name: field.get_default(call_default_factory=True) for name, field in unset} | values
        return self.function(*[values.pop(each.name, each.default) for each in self.positional], **values)


def named_parameters(function: Callable[..., Any]) -> list[_Parameter]:
    """Without those that a partial has bound: no model may replace them."""
    bound = getattr(function, "keywords", None) or ()
    every = inspect.signature(function).parameters.values()
    return [
        each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
    ]


def describe(function: Callable[..., Any], written: FlowDef, module: dict[str, Any] | None = None) -> LoadedFlow:
    parameters = named_parameters(function)
    namespace = _namespace(function)
    is_hidden = not parameters  # a decorator may hide the signature that the file shows
    if module and is_hidden:
        namespace = module
        parameters = [
            _Parameter(
                each.name,
                _Parameter.KEYWORD_ONLY,
                default=_Parameter.empty if each.required else None,
                annotation=each.annotation or _Parameter.empty,
            )
            for each in written.parameters
        ]
    named = [each for each in parameters if each.name != CONTEXT]
    # Only these are evaluated: the return type and `Context` may be imported for type checkers alone.
    typed = {each.name: each.annotation for each in named if each.annotation is not each.empty}
    try:
        hints = get_type_hints(SimpleNamespace(__annotations__=typed), namespace, include_extras=True)
    except NameError as error:
        raise TypeError(f"a parameter's type cannot be found from its module: {error}") from None
    fields, field_defaults, defaults = [], {}, {}
    for each in named:
        kind, required = hints.get(each.name, Any), each.default is each.empty
        if type(each.default).__module__ == "pydantic.fields":
            kind, required = Annotated[kind, each.default], each.default.is_required()
            field_defaults[each.name] = each.default
            if not required and each.default.default_factory is None:
                defaults[each.name] = each.default.default
        elif not required and not is_hidden:
            defaults[each.name] = each.default
        fields.append(Field(each.name, kind, required=required))
    positional = tuple(each for each in parameters if each.kind is each.POSITIONAL_ONLY)
    is_async = inspect.iscoroutinefunction(function)
    takes_context = len(named) < len(parameters)
    return LoadedFlow(function, is_async, tuple(fields), takes_context, positional, field_defaults, defaults)


def _namespace(function: Any) -> dict[str, Any]:
    plain = inspect.unwrap(getattr(function, "func", function))
    return getattr(plain, "__globals__", None) or getattr(inspect.getmodule(plain), "__dict__", {})
