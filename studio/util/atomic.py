"""Replacing a file in one step, so that a failure or a crash leaves the old one whole."""

import errno
import logging
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

log = logging.getLogger(__name__)


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace a file's content with `data`, as `atomic_writer` does."""
    with atomic_writer(path, private=private) as file:
        file.write(data)


@contextmanager
def atomic_writer(path: Path, *, private: bool = False, overwrite_read_only: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that is synced and takes the place of `path` when the block ends without an error.

    A symbolic link stays one, and the file keeps its permissions. A `private` file is readable by its owner alone from
    its first byte, and replaces a read-only one too. An OSError names `path`, never the temporary file.
    """
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        mode = 0o600 if private else _mode_to_keep(target, overwrite_read_only)
        first_mode = 0o666 if mode is None else 0o600
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, first_mode)) as file:
            if mode is not None:
                temporary.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except BaseException as error:
        _remove(temporary)
        if isinstance(error, OSError) and error.filename in (None, temporary, str(temporary)):
            raise OSError(error.errno, error.strerror or str(error), str(path)) from None
        raise


def _mode_to_keep(target: Path, overwrite_read_only: bool) -> int | None:
    """Give the permissions of the file that is to be replaced, or None where there is none."""
    if not target.exists():
        return None
    mode = stat.S_IMODE(target.stat().st_mode)
    is_writable = mode & 0o222 and os.access(target, os.W_OK)
    if not is_writable and not overwrite_read_only:
        raise PermissionError(errno.EACCES, "The file is read-only")
    return mode


def _remove(temporary: Path) -> None:
    try:
        temporary.unlink(missing_ok=True)
    except OSError as error:  # a read-only disk refuses even to remove what is not there
        log.debug("Could not remove %s: %s", temporary, error.strerror)
