"""What a flow prints goes to its step."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

MAX_PRINTED_CHARS = 100_000
_lock = threading.Lock()


class Printed:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._size = 0

    def write(self, text: str) -> None:
        if self._size < MAX_PRINTED_CHARS:
            self._parts.append(text[: MAX_PRINTED_CHARS - self._size])
        self._size += len(text)

    def text(self) -> str:
        cut = self._size - MAX_PRINTED_CHARS
        return "".join(self._parts) + (f"\n[{cut:,} more characters were cut]" if cut > 0 else "")


_printed: ContextVar[Printed | None] = ContextVar("printed", default=None)


class _Switch:
    """Stands in for a standard stream. What a flow writes goes to its step, and the rest goes through."""

    def __init__(self) -> None:
        self.stream: Any = None

    def write(self, text: str) -> int:
        if printed := _printed.get():
            printed.write(text)
        elif self.stream:
            self.stream.write(text)
        return len(text)

    def writelines(self, lines: list[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


# They are never dropped: `print` on another thread holds no reference of its own to the stream.
_switches = {"stdout": _Switch(), "stderr": _Switch()}
_capturing = 0


@contextmanager
def captured(printed: Printed) -> Iterator[None]:
    global _capturing
    with _lock:
        _capturing += 1
        for name, switch in _switches.items():
            if getattr(sys, name) is not switch:
                switch.stream = getattr(sys, name)
                setattr(sys, name, switch)
    token = _printed.set(printed)
    try:
        yield
    finally:
        _printed.reset(token)
        with _lock:
            _capturing -= 1
            for name, switch in _switches.items():
                if not _capturing and getattr(sys, name) is switch:
                    setattr(sys, name, switch.stream)
