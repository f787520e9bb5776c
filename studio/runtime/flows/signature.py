"""What an imported flow takes."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, get_type_hints

from msgspec import Struct

from studio.project.arguments import Field

CONTEXT = "context"


class LoadedFlow(Struct, frozen=True):
    function: Callable[..., Any]
    is_async: bool
    fields: tuple[Field, ...]  # every named parameter but `context`
    takes_context: bool
    positional: tuple[inspect.Parameter, ...]  # those that cannot be passed by name

    def __call__(self, values: dict[str, Any]) -> Any:
        values = dict(values)
        return self.function(*[values.pop(each.name, each.default) for each in self.positional], **values)


@lru_cache(maxsize=1024)
def describe(function: Callable[..., Any]) -> LoadedFlow:
    parameters = inspect.signature(function).parameters
    named = [each for each in parameters.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    typed = {each.name: each.annotation for each in named if each.annotation is not each.empty and each.name != CONTEXT}
    # Only these are evaluated: the return type and `Context` may be imported for type checkers alone.
    namespace = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    hints = get_type_hints(SimpleNamespace(__annotations__=typed), namespace, include_extras=True)
    return LoadedFlow(
        function,
        inspect.iscoroutinefunction(function),
        tuple(
            Field(each.name, hints.get(each.name, Any), required=each.default is each.empty)
            for each in named
            if each.name != CONTEXT
        ),
        CONTEXT in parameters,
        tuple(each for each in named if each.kind is each.POSITIONAL_ONLY),
    )
