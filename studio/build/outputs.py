"""A command's output replaces only a file of its own kind, so that a mistyped path costs no work and no keys."""

import re
from collections.abc import Callable
from pathlib import Path

from studio.errors import StudioError

_HEAD_BYTES = 4096


def check_output(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Raise StudioError unless the path is free, or holds an earlier output of that kind.

    An empty file, as `mktemp` makes, holds nothing to lose.
    """
    if path.is_dir():
        raise StudioError(f"{path} is a folder. Name the file to write.")
    if path.is_file() and path.stat().st_size and not is_of_kind(path):
        raise StudioError(f"{path} is not {kind}, so it is not replaced. Name another file, or delete that one.")


def begins_with(pattern: str) -> Callable[[Path], bool]:
    """Make a test of whether a file's text starts with the pattern."""

    def matches(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return bool(re.match(pattern, file.read(_HEAD_BYTES)))

    return matches
