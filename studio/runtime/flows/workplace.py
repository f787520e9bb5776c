"""The project folder and `.env`, lent to flows.

Both belong to the whole process, so they are given back when no flow runs, and projects take turns at them. Where a
thread can have a folder of its own, the process stays where it is.
"""

# ruff: noqa: PTH109  (`Path.cwd` takes ten times as long, in every call of a flow)
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from studio.runtime.flows import thread_folders
from studio.runtime.flows.threads import Job
from studio.secrets.keys import exported_names


@dataclass(eq=False, slots=True)
class Stay:
    root: str
    dotenv: Mapping[str, str]
    turn: Job[None] | None = None
    left_behind: bool = False  # nobody waits for its flow, so it gives way to another project


class _Workplace:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._root: str | None = None
        self._home = ""  # where the process was, if it has been moved
        self._inside: set[Stay] = set()
        self._waiting: list[Stay] = []

    def home(self) -> Path:
        """The program's own working folder, also while a flow has borrowed it."""
        with self._lock:
            here = os.getcwd()
            return Path(self._home if self._home and here == self._root else here)

    async def enter(self, root: Path, dotenv: Mapping[str, str]) -> Stay:
        stay = Stay(str(root), dotenv)
        with self._lock:
            if self._root in (None, stay.root) and not self._waiting:
                self._admit(stay)
                return stay
            stay.turn = Job()
            self._waiting.append(stay)
            self._move_on()
        try:
            await stay.turn
        except BaseException:
            self.leave(stay)
            raise
        return stay

    def leave(self, stay: Stay) -> None:
        """From any thread."""
        with self._lock:
            self._inside.discard(stay)
            if stay in self._waiting:
                self._waiting.remove(stay)
            self._move_on()

    def leave_behind(self, stay: Stay) -> None:
        with self._lock:
            stay.left_behind = True
            self._move_on()

    def _move_on(self) -> None:
        if self._waiting and all(stay.left_behind for stay in self._inside):
            self._inside.clear()
        if self._root and not self._inside:
            with suppress(OSError):
                if self._home and os.getcwd() == self._root:  # unless the program has moved meanwhile
                    os.chdir(self._home)
            while exported_names:
                os.environ.pop(exported_names.pop(), None)
            self._root, self._home = None, ""
        while self._waiting and self._root in (None, root := self._waiting[0].root):
            for stay in [stay for stay in self._waiting if stay.root == root]:
                self._waiting.remove(stay)
                assert stay.turn
                try:
                    self._admit(stay)
                except OSError as error:
                    stay.turn.finish(None, error)
                else:
                    stay.turn.finish(None)

    def _admit(self, stay: Stay) -> None:
        if not thread_folders.are_possible() and (here := os.getcwd()) != stay.root:
            os.chdir(stay.root)
            self._home = here
        self._root = stay.root
        self._inside.add(stay)
        for name, value in stay.dotenv.items():
            if name in exported_names or name not in os.environ:
                exported_names.add(name)
                os.environ[name] = os.fsdecode(value.encode())  # the locale may lack its characters


workplace = _Workplace()
