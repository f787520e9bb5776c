"""A working folder for one thread, so that a program that embeds the runtime keeps its own. Only Linux has them."""

import os
import sys
from collections.abc import Callable
from functools import cache

_CLONE_FS = 0x200


@cache
def _unshare() -> Callable[[int], int] | None:
    if sys.platform != "linux":
        return None
    import ctypes

    unshare = ctypes.CDLL(None).unshare
    return unshare if unshare(0) == 0 else None  # a container may forbid the call


def are_possible() -> bool:
    return _unshare() is not None


def move_this_thread(folder: str) -> bool:
    """Whether it moved. The threads that it has started stay where they are."""
    unshare = _unshare()
    if unshare is None or _is_here(folder):
        return False
    unshare(_CLONE_FS)
    os.chdir(folder)
    return True


def _is_here(folder: str) -> bool:
    try:
        return os.getcwd() == folder  # noqa: PTH109 (a hot path)
    except FileNotFoundError:  # it was deleted
        return False
