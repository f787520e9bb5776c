"""Tells a turn that another process is running from one whose process died.

A process that runs turns holds a lock on a file of its own. The system drops the lock however the process
ends. SQLite's lock is used because it behaves the same on every platform, and within one process.
"""

import os
import sqlite3
import weakref
from contextlib import closing, suppress
from pathlib import Path


class Leases:
    def __init__(self, folder: Path | None) -> None:
        self.id = os.urandom(8).hex()
        self._folder = folder / "owners" if folder else None
        self._lock: weakref.finalize[..., Leases] | None = None

    def acquire(self) -> str:
        if self._folder and not self._lock:
            self._folder.mkdir(exist_ok=True)
            path = self._folder / self.id
            self._lock = weakref.finalize(self, _release, _acquire(path), path)
        return self.id

    def is_alive(self, owner: str) -> bool:
        if self._folder is None or not (path := self._folder / owner).exists():
            return False
        try:
            _release(_acquire(path), path)
        except sqlite3.OperationalError:
            return True
        return False

    def give_up(self, record_id: str) -> None:
        """Tell other processes with an empty file, which even a full disk takes."""
        if self._folder and self._lock:
            with suppress(OSError):
                (self._folder / f"{self.id}.{record_id}").touch()

    def was_given_up(self, record_id: str) -> bool:
        return bool(self._folder and any(self._folder.glob(f"*.{record_id}")))

    def close(self) -> None:
        if self._lock:
            self._lock()
            self._lock = None


def _acquire(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        connection.execute("PRAGMA journal_mode = MEMORY")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        with closing(connection):
            raise
    return connection


def _release(connection: sqlite3.Connection, path: Path) -> None:
    connection.close()
    with suppress(OSError):
        for file in (path, *path.parent.glob(f"{path.name}.*")):
            file.unlink()
