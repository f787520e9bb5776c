"""Tells work that another process is doing from work whose process died.

A process holds a lock on a file of its own for as long as it has work. The system drops the lock however the
process ends, so a file that anyone can lock belongs to a dead process.
"""

import logging
import os
import weakref
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

log = logging.getLogger(__name__)


def file_lock(path: Path) -> "BaseFileLock":
    """Make a lock that any thread may release."""
    from filelock import FileLock  # slow to import, and most commands only read

    return FileLock(path, thread_local=False)


class Leases:
    """This process's lease in a folder, and what it can tell of the others'. Without a folder it is alone."""

    def __init__(self, folder: Path | None) -> None:
        self.id = os.urandom(8).hex()
        self._folder = folder / "owners" if folder else None
        self._release: weakref.finalize[..., Leases] | None = None

    def acquire(self) -> str:
        """Take the lease, unless it is held already, and return its id."""
        if self._folder and not self._release:
            self._folder.mkdir(exist_ok=True)
            path = self._folder / self.id
            lock = file_lock(path)
            lock.acquire()
            self._release = weakref.finalize(self, _release, lock, path)
            self._release.atexit = False  # tasks may still be at work then, and would look crashed
        return self.id

    def is_alive(self, owner: str) -> bool:
        """Whether the process with that lease still runs. The files of one that does not are removed."""
        if self._folder is None:
            return False
        path = self._folder / owner
        if not path.exists():
            return False
        lock = file_lock(path)
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            return True
        except OSError as error:
            log.debug("The lease %s cannot be tested, so it counts as held: %s", owner, error)
            return True
        _release(lock, path)
        return False

    def give_up(self, record_id: str) -> None:
        """Tell other processes that this one has dropped a turn or task. Even a full disk takes an empty file."""
        if self._folder and self._release:
            try:
                (self._folder / f"{self.id}.{record_id}").touch()
            except OSError as error:
                log.info("Other processes cannot be told that %s was given up: %s", record_id, error)

    def was_given_up(self, record_id: str) -> bool:
        return bool(self._folder and any(self._folder.glob(f"*.{record_id}")))

    def close(self) -> None:
        # Calling the finalizer would do nothing once the program has begun to exit.
        if self._release and (registered := self._release.detach()):
            _, release, arguments, _ = registered
            release(*arguments)
        self._release = None


def _release(lock: "BaseFileLock", path: Path) -> None:
    try:
        lock.release()
        for file in (path, *path.parent.glob(f"{path.name}.*")):
            file.unlink(missing_ok=True)
    except OSError as error:
        log.debug("The files of the lease %s stay behind: %s", path.name, error)
