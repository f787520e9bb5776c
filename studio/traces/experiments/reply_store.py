"""The model replies that a project's experiments have paid for, by the digest of their request."""

import sqlite3
from pathlib import Path

from studio.errors import StudioError
from studio.store.sqlite.connections import connect, use_write_ahead_log

_SCHEMA = """
CREATE TABLE IF NOT EXISTS replies (request BLOB NOT NULL UNIQUE, experiment TEXT NOT NULL, reply BLOB NOT NULL)
"""


class ReplyStore:
    """A cache that several processes may use at once. Every method raises StudioError if its file cannot be used."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "replies.db"
        try:
            self._connection = connect(self._path)
            use_write_ahead_log(self._connection)
        except sqlite3.Error as error:
            raise self._explain(error) from None
        self._execute(_SCHEMA)

    def get(self, request: bytes) -> bytes | None:
        found = self._execute("SELECT reply FROM replies WHERE request = ?", request)
        return found[0][0] if found else None

    def put(self, request: bytes, experiment_id: str, reply: bytes) -> None:
        self._execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", request, experiment_id, reply)

    def delete(self, request: bytes) -> None:
        self._execute("DELETE FROM replies WHERE request = ?", request)

    def delete_all_of(self, experiment_id: str) -> None:
        self._execute("DELETE FROM replies WHERE experiment = ?", experiment_id)
        self._execute("PRAGMA wal_checkpoint(TRUNCATE)")  # the log still holds their text

    def close(self) -> None:
        self._connection.close()

    def _execute(self, statement: str, *values: object) -> list[tuple[bytes]]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: sqlite3.Error) -> StudioError:
        return StudioError(f"{self._path} cannot be used: {error}. It holds only replies to reuse, and can be deleted.")
