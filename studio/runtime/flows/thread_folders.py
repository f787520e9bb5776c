"""A working folder that the flows' threads share apart from the process, so that an embedding program keeps its own.

Only Linux can do this. A thread shares its folder with the one that started it, so all of them descend from one.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from queue import SimpleQueue

_CLONE_FS = 0x200
_unborn: SimpleQueue[tuple[threading.Thread, Future[None]]] = SimpleQueue()
_lock = threading.Lock()
_ancestor: threading.Thread | None = None


@cache
def _unshare() -> Callable[[int], int] | None:
    if sys.platform != "linux":
        return None
    import ctypes

    unshare = ctypes.CDLL(None).unshare
    return unshare if unshare(0) == 0 else None  # a container may forbid the call


def are_possible() -> bool:
    return _unshare() is not None


def start_apart(thread: threading.Thread) -> None:
    global _ancestor
    if (unshare := _unshare()) is None:
        return thread.start()
    with _lock:
        if _ancestor is None:
            _ancestor = threading.Thread(target=_start_threads, args=[unshare], name="studio-ancestor", daemon=True)
            _ancestor.start()
    started: Future[None] = Future()
    _unborn.put((thread, started))
    return started.result()


def move_flows(folder: str) -> None:
    """On a thread that was started apart."""
    with suppress(FileNotFoundError):  # where they were is deleted
        if not are_possible() or os.getcwd() == folder:  # noqa: PTH109 (a hot path)
            return
    os.chdir(folder)


def _start_threads(unshare: Callable[[int], int]) -> None:
    unshare(_CLONE_FS)
    while True:
        thread, started = _unborn.get()
        try:
            thread.start()
        except RuntimeError as error:
            started.set_exception(error)
        else:
            started.set_result(None)
