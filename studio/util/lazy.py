"""Attributes and regular expressions that are computed at their first use."""

import re
from collections.abc import Callable
from typing import Any, AnyStr, Generic, TypeVar, cast

T = TypeVar("T")


class lazy(Generic[T]):
    """Does what `functools.cached_property` does, for objects that every step makes.

    Until Python 3.12 that takes a lock, which costs several times as much as the attributes that this is for.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._name = compute.__name__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = instance.__dict__[self._name] = self._compute(instance)
        return value


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Make a module's regular expression. Use its own methods, since the functions of `re` do not take it.

    A program imports over a hundred and uses few. Compiling them all would be a tenth of Studio's import time.
    """
    return cast(re.Pattern[AnyStr], _LazyPattern(source, flags))


class _LazyPattern:
    def __init__(self, source: str | bytes, flags: int) -> None:
        self.pattern = source
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value
