"""What a flow prints goes to its step."""

import sys
import threading
from contextvars import ContextVar
from typing import Any

MAX_PRINTED_CHARS = 100_000


class Printed:
    """Inside `with`, it takes what this thread or task writes to the standard streams."""

    _in_use = 0

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._size = 0

    def __enter__(self) -> None:
        with _lock:
            Printed._in_use += 1
            for name, switch in _SWITCHES:
                if (stream := getattr(sys, name)) is not switch:
                    switch.stream = stream
                    setattr(sys, name, switch)
        self._token = _printed.set(self)

    def __exit__(self, *_: object) -> None:
        _printed.reset(self._token)
        with _lock:
            Printed._in_use -= 1
            for name, switch in _SWITCHES:
                if not Printed._in_use and getattr(sys, name) is switch:
                    setattr(sys, name, switch.stream)

    def write(self, text: str) -> None:
        if self._size < MAX_PRINTED_CHARS:
            self._parts.append(text[: MAX_PRINTED_CHARS - self._size])
        self._size += len(text)

    def text(self) -> str:
        cut = self._size - MAX_PRINTED_CHARS
        return "".join(self._parts) + (f"\n[{cut:,} more characters were cut]" if cut > 0 else "")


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


_lock = threading.Lock()
_printed: ContextVar[Printed | None] = ContextVar("printed", default=None)
# They are never dropped: `print` on another thread holds no reference of its own to the stream.
_SWITCHES = (("stdout", _Switch()), ("stderr", _Switch()))
