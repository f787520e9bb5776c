"""A list of callbacks, with which the workspace tells its views of a change."""

import sys
from collections.abc import Callable
from typing import Generic, ParamSpec

P = ParamSpec("P")


class Event(Generic[P]):
    """Calls its listeners with the arguments `P`, as a Qt signal does, but without Qt."""

    def __init__(self) -> None:
        self._listeners: list[Callable[P, object]] = []

    def connect(self, listener: Callable[P, object]) -> None:
        self._listeners.append(listener)

    def disconnect(self, listener: Callable[P, object]) -> None:
        self._listeners.remove(listener)

    def emit(self, *args: P.args, **kwargs: P.kwargs) -> None:
        """Call each listener. One that raises is reported, so that a broken view cannot leave a change half made."""
        for listener in list(self._listeners):
            try:
                listener(*args, **kwargs)
            except Exception as error:
                sys.excepthook(type(error), error, error.__traceback__)
