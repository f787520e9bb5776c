"""What a flow finds around it: the project folder, `.env`, and an output that goes to the trace.

All three belong to the whole process, so they are lent while any flow runs and then given back.
"""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from studio.project.secrets import exported_names
from studio.runtime.flows.threads import Job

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


class _Workplace:
    """The working folder and the environment. Flows of different projects take turns at it."""

    def __init__(self) -> None:
        self._root: Path | None = None
        self._users = 0
        self._home = Path()
        self._added = exported_names
        self._waiting: list[Job[None]] = []

    def home(self) -> Path:
        """The program's own working folder, also while a flow has borrowed it."""
        with _lock:
            return self._home if self._users else Path.cwd()

    async def enter(self, root: Path, dotenv: Mapping[str, str]) -> None:
        while True:
            with _lock:
                if not self._users or self._root == root:
                    self._take(root, dotenv)
                    return
                self._waiting.append(turn := Job[None]())
            await turn

    def leave(self) -> None:
        with _lock:
            self._users -= 1
            if self._users:
                return
            with suppress(OSError):
                os.chdir(self._home)
            while self._added:
                os.environ.pop(self._added.pop(), None)
            waiting, self._waiting = self._waiting, []
        for turn in waiting:
            turn.finish(None)

    def _take(self, root: Path, dotenv: Mapping[str, str]) -> None:
        if not self._users:
            self._home, self._root = Path.cwd(), root
            os.chdir(root)
        self._users += 1
        for name, value in dotenv.items():
            if name in self._added or name not in os.environ:
                self._added.add(name)
                os.environ[name] = value


workplace = _Workplace()
