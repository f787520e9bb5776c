"""The SQLite file: its format, its version, and what to say when it cannot be used."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from msgspec import json

from studio.errors import StudioError
from studio.util.private_folder import ensure_private_folder

FORMAT_VERSION = 1
BUSY_SECONDS = 10
_DAMAGED = "It is damaged. Restore it from a backup, or move it away to start a new history."
_READ_ONLY = ("SQLITE_READONLY", "SQLITE_CANTOPEN")
Record = TypeVar("Record")

# Records are JSON. Only what is searched or sorted by has a column of its own, and stands before the
# record, so that reading it never loads a long text.
_SCHEMA = (
    "CREATE TABLE chats (id TEXT PRIMARY KEY, updated REAL NOT NULL, agent_id TEXT NOT NULL, record TEXT NOT NULL)",
    "CREATE INDEX chats_by_time ON chats (updated)",
    """CREATE TABLE turns (id TEXT PRIMARY KEY, chat_id TEXT NOT NULL, number INTEGER NOT NULL,
        started REAL NOT NULL, owner TEXT, status TEXT NOT NULL, task_id TEXT, usage BLOB NOT NULL,
        record TEXT NOT NULL, UNIQUE (chat_id, number))""",
    "CREATE INDEX turns_by_time ON turns (started)",
    "CREATE INDEX turns_owned ON turns (owner) WHERE owner IS NOT NULL",
    # `counted` is when a run or a model call that statistics count began; `subject` is its agent or its model.
    """CREATE TABLE steps (trace_id TEXT NOT NULL, depth INTEGER NOT NULL, key TEXT NOT NULL,
        counted REAL, subject TEXT, worked REAL, span BLOB NOT NULL, payload BLOB NOT NULL,
        PRIMARY KEY (trace_id, depth, key))""",
    "CREATE INDEX steps_counted ON steps (counted, trace_id) WHERE counted IS NOT NULL",
    """CREATE TABLE tasks (id TEXT PRIMARY KEY, chat_id TEXT NOT NULL, status TEXT NOT NULL,
        run_at REAL NOT NULL, owner TEXT, record TEXT NOT NULL)""",
    "CREATE INDEX tasks_by_status ON tasks (status, run_at)",
    "CREATE INDEX tasks_by_chat ON tasks (chat_id)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class JournalError(StudioError):
    """The history cannot be read or written."""


def damaged(fault: object) -> JournalError:
    """For a record that is wrong inside a file that SQLite finds sound."""
    return JournalError(f"The history .studio/history.db has a record that cannot be read: {fault}. {_DAMAGED}")


def record_reader(shape: type[Record]) -> Callable[[bytes | str], Record]:
    decode = json.Decoder(shape).decode

    def read(stored: bytes | str) -> Record:
        try:
            return decode(stored)
        except (ValueError, TypeError, RecursionError) as error:
            raise damaged(error) from None

    return read


class SelfClosing(sqlite3.Connection):
    """For a connection that lives as long as its holder. Python 3.13 warns of one that is only dropped."""

    def __del__(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # it never opened
            self.close()


class Database:
    """One connection, for any thread. Reading never creates the file."""

    def __init__(self, folder: Path | None) -> None:
        """Without a folder the history lives in memory."""
        self.folder = folder
        self.path = folder / "history.db" if folder else None
        self._connection: sqlite3.Connection | None = None
        self._frozen = False  # the connection sees no later write, so it serves one reading
        self._is_syncing = False
        self._inode: int | None = None
        self._lock = threading.RLock()

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._lock:
            try:
                if self._connection is None and not (self.path and self.path.exists()):
                    return []
                return self._connect(writing=False).execute(sql, parameters).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise self._explain(error) from error
            finally:
                self._end_reading()

    def write(self, sql: str, parameters: Sequence[Any], *, synced: bool = False) -> None:
        """One statement, which is a transaction by itself unless it stands in one."""
        with self._lock:
            try:
                connection = self._connect(writing=True)
                self._choose_sync(connection, synced)
                connection.execute(sql, parameters)
            except (sqlite3.Error, OSError) as error:
                raise self._explain(error) from error

    @contextmanager
    def transaction(self, *, writing: bool = True, synced: bool = False) -> Iterator[sqlite3.Connection]:
        """Holds the write lock from the start, so what is read inside stays true. It nests.

        Without `writing`, it reads the history of one moment and keeps no other process waiting.
        """
        with self._lock:
            try:
                connection = self._connect(writing=writing)
                if connection.in_transaction:
                    yield connection
                    return
                self._choose_sync(connection, synced)
                with connection:
                    connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                    yield connection
            except (sqlite3.Error, OSError) as error:
                raise self._explain(error) from error
            finally:
                self._end_reading()

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                if self.has_moved():  # SQLite would leave the latest writes behind, in the log under the old name
                    with suppress(sqlite3.Error):
                        self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                self._connection.close()
                self._connection, self._frozen, self._inode = None, False, None

    def has_moved(self) -> bool:
        """Whether the open file was moved away, deleted or replaced. What is written to it then is lost."""
        try:
            return bool(self.path and self._inode and self.path.stat().st_ino != self._inode)
        except OSError as error:  # a share that is briefly out of reach has not moved
            return isinstance(error, FileNotFoundError)

    def _choose_sync(self, connection: sqlite3.Connection, synced: bool) -> None:
        """Choose whether the next commit waits for the disk. One that does not can be lost in a power failure."""
        if synced != self._is_syncing and not connection.in_transaction:
            connection.execute("PRAGMA synchronous = FULL" if synced else "PRAGMA synchronous = NORMAL")
            self._is_syncing = synced

    def _end_reading(self) -> None:
        if self._frozen and self._connection and not self._connection.in_transaction:
            self.close()

    def _connect(self, *, writing: bool) -> sqlite3.Connection:
        if self._connection is None:
            try:
                if self.folder:
                    ensure_private_folder(self.folder)
                self._connection = self._open(self.path or ":memory:")
                self._inode = self.path.stat().st_ino if self.path else None
            except (sqlite3.OperationalError, OSError) as error:
                # Even to read, SQLite makes files beside this one, which a read-only or full disk refuses.
                refused = isinstance(error, OSError) or _code_of(error).startswith((*_READ_ONLY, "SQLITE_IOERR"))
                if writing or not (refused and self.path and _holds_every_write(self.path)):
                    raise
                self._connection = self._open(f"{self.path.absolute().as_uri()}?immutable=1", uri=True)
                self._frozen = True
        return self._connection

    def _open(self, target: Path | str, *, uri: bool = False) -> sqlite3.Connection:
        connection = sqlite3.connect(
            target, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=uri, factory=SelfClosing
        )
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise JournalError(
                f"{self.path} was written by a newer Subagent Studio (format {version}; this one reads"
                f" {FORMAT_VERSION}). Upgrade to open it."
            )
        connection.execute("PRAGMA synchronous = NORMAL")
        self._is_syncing = False
        connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain sync stops at the drive's cache
        connection.execute("PRAGMA secure_delete = ON")
        if version == 0:
            _use_write_ahead_log(connection)
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if connection.execute("PRAGMA user_version").fetchone()[0] == 0:
                    for statement in _SCHEMA:
                        connection.execute(statement)

    def _explain(self, error: Exception) -> JournalError:
        code = _code_of(error)
        # A missing table, broken JSON and text that is not UTF-8 have no code of their own.
        malformed = isinstance(error, sqlite3.OperationalError) and code in ("", "SQLITE_ERROR")
        if malformed or code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            advice = _DAMAGED
        elif code.startswith(_READ_ONLY) or isinstance(error, PermissionError):
            advice = "Make its folder writable, or copy the project to one that is."
        elif code.startswith("SQLITE_BUSY"):
            advice = "Another program holds it. Close that program and try again."
        else:
            advice = "Check that the disk has room and can be written."
        return JournalError(f"The history {self.path} cannot be used: {str(error)[:200]}. {advice}")


def _code_of(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


def _holds_every_write(path: Path) -> bool:
    log = path.with_name(f"{path.name}-wal")
    return path.exists() and not (log.exists() and log.stat().st_size)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock by itself when two processes create the file at once.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.005)
