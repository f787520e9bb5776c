"""A journal that SQLite itself keeps from writing."""

import sqlite3
from pathlib import Path

from studio.store.journal import Journal
from studio.store.sqlite.database import Database


class _ReadOnlyDatabase(Database):
    def _prepare(self, connection: sqlite3.Connection) -> None:
        super()._prepare(connection)
        # Unlike `mode=ro`, this still lets the last connection to close fold the log into the file.
        connection.execute("PRAGMA query_only = ON")


class ReadOnlyJournal(Journal):
    """For a process that leaves all writing to others. Any write raises JournalError."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__(folder)
        self.database = _ReadOnlyDatabase(folder)
