"""The connections to one history file: one that writes and one that reads, so that no read waits for a write."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from studio.store.errors import JournalError, UpgradeNeeded
from studio.store.journal import OnUpgrade
from studio.store.sqlite import migrations
from studio.store.sqlite.connections import connect, explain, is_refused_by_disk, use_write_ahead_log
from studio.store.sqlite.migrations import FileState
from studio.store.sqlite.schema import FORMAT_VERSION, OPTIONAL_INDEXES, PAGE_SIZE, SCHEMA, TABLES
from studio.util.private_folder import ensure_private_folder

log = logging.getLogger(__name__)

FILE_NAME = "history.db"
# The log is reused from its start at this size. Syncing a write over it takes 40% less CPU than one that extends it.
_LOG_PAGES = 200
# Many chats in a row change the same pages of the indexes, and each checkpoint copies those once.
_BULK_LOG_PAGES = 2000
_UPGRADE_FAILURE = "is from an earlier Subagent Studio and cannot be upgraded"


class _Slot:
    """A connection that is opened when it is needed, and that one thread uses at a time."""

    def __init__(self) -> None:
        self.connection: sqlite3.Connection | None = None
        self.lock = threading.RLock()
        self.is_immutable = False  # it sees no later write, so it serves one reading


class Database:
    """A history file, for any thread. Reading never creates it. Without a folder it lives in memory."""

    def __init__(
        self, folder: Path | None, *, read_only: bool = False, bulk: bool = False, name: str = FILE_NAME
    ) -> None:
        self.folder = folder
        self.path = folder / name if folder else None
        self._is_read_only = read_only
        self._log_pages = _BULK_LOG_PAGES if bulk else _LOG_PAGES
        self._writer = _Slot()
        self._reader = _Slot() if folder else self._writer
        self._writing_thread: int | None = None  # the one that is in a transaction
        self._is_syncing = False
        self._inode: int | None = None

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a query. Inside this thread's own transaction it sees what that has written."""
        slot = self._writer if self._is_writing() else self._reader
        with slot.lock:
            try:
                connection = slot.connection or self._open_reader()
                return connection.execute(sql, parameters).fetchall() if connection else []
            except UnicodeEncodeError:  # a parameter has a lone surrogate, which no stored text has
                return []
            except (sqlite3.Error, OSError) as error:
                raise explain(error, self.path) from error
            finally:
                if slot.is_immutable:
                    self._end_immutable_reading()

    def write(self, sql: str, parameters: Sequence[Any] = (), *, synced: bool = False) -> sqlite3.Cursor:
        """Run one statement. Unless it stands in a transaction it is one by itself, and may be `synced` like any."""
        with self._writer.lock:
            try:
                connection = self._writer.connection or self._open_writer()
                if not connection.in_transaction:
                    self._set_syncing(connection, synced)
                return connection.execute(sql, parameters)
            except (sqlite3.Error, OSError) as error:
                raise explain(error, self.path) from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Lend the writing connection, with no transaction begun."""
        with self._writer.lock:
            try:
                yield self._writer.connection or self._open_writer()
            except (sqlite3.Error, OSError) as error:
                raise explain(error, self.path) from error

    def transaction(self, *, synced: bool = False) -> "_Transaction":
        """Hold the write lock from the start, so that what is read inside stays true.

        With `synced` the commit waits for the disk. Without, a power failure may lose it. An inner transaction
        that fails undoes only its own writes.
        """
        return _Transaction(self, synced)

    @property
    def transaction_connection(self) -> sqlite3.Connection:
        """The connection of the transaction that this thread is in."""
        assert self._is_writing() and self._writer.connection
        return self._writer.connection

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Read the history of one moment, and keep no writer waiting."""
        with self._reader.lock:
            try:
                connection = self._reader.connection or self._open_reader()
                if connection is None or connection.in_transaction:
                    yield
                    return
                with connection:
                    connection.execute("BEGIN")
                    yield
            except sqlite3.Error as error:
                raise explain(error, self.path) from error
            finally:
                if self._reader.is_immutable:
                    self._end_immutable_reading()

    def needs_upgrade(self) -> bool:
        if self._reader.connection or self._writer.connection or not (self.path and self.path.exists()):
            return False
        try:
            connection, _ = self._connect_to_read(self.path)
            with closing(connection):
                return migrations.state_of(connection, self.path) is FileState.OUTDATED
        except (sqlite3.Error, OSError) as error:
            raise explain(error, self.path) from error

    def open(self, on_upgrade: OnUpgrade) -> None:
        """Open the file for reading, if there is one, and report the progress of any upgrade that it needs."""
        with self._reader.lock:
            try:
                if self._reader.connection is None:
                    self._open_reader(on_upgrade)
            except (sqlite3.Error, OSError) as error:
                raise explain(error, self.path) from error
            finally:
                if self._reader.is_immutable:
                    self._end_immutable_reading()

    def has_moved(self) -> bool:
        """Whether the open file was moved away, deleted or replaced. What is written to it then is lost."""
        try:
            return bool(self.path and self._inode and self.path.stat().st_ino != self._inode)
        except OSError as error:  # a share that is briefly out of reach has not moved
            return isinstance(error, FileNotFoundError)

    def close(self) -> None:
        with self._writer.lock, self._reader.lock:
            has_moved = self.has_moved()
            for slot in (self._reader, self._writer):
                if slot.connection is not None:
                    if has_moved:
                        _empty_log_into_moved_file(slot.connection)
                    slot.connection.close()
                slot.connection = None
                slot.is_immutable = False
            self._inode = None

    def _set_syncing(self, connection: sqlite3.Connection, synced: bool) -> None:
        if synced != self._is_syncing:
            connection.execute("PRAGMA synchronous = FULL" if synced else "PRAGMA synchronous = NORMAL")
            self._is_syncing = synced

    def _is_writing(self) -> bool:
        return self._writing_thread == threading.get_ident()

    def _open_writer(self) -> sqlite3.Connection:
        if self._is_read_only:
            raise JournalError(f"The history {self.path} cannot be used: attempt to write a readonly database.")
        if self.folder:
            ensure_private_folder(self.folder)
        connection = connect(self.path)
        try:
            state = migrations.state_of(connection, self.path)
            if state is FileState.EMPTY:
                _create_tables(connection, SCHEMA if self.path else TABLES)
            elif state is FileState.CURRENT:
                for statement in OPTIONAL_INDEXES:
                    connection.execute(statement)
        except BaseException:
            connection.close()
            raise
        if state is FileState.OUTDATED:
            connection.close()
            self._upgrade()
            return self._open_writer()
        connection.execute(f"PRAGMA wal_autocheckpoint = {self._log_pages}")
        self._is_syncing = False
        self._note_inode()
        self._writer.connection = connection
        # Both must have the same file, should it be moved later. A reader whose lock is taken is in use already.
        if self._reader.lock.acquire(blocking=False):
            try:
                self._reader.connection = self._reader.connection or self._open_reader()
            finally:
                self._reader.lock.release()
        return connection

    def _open_reader(self, on_upgrade: OnUpgrade | None = None) -> sqlite3.Connection | None:
        """Open the reading connection. None while there is nothing to read."""
        if not (self.path and self.path.exists()):
            return None
        connection, is_immutable = self._connect_to_read(self.path)
        try:
            state = migrations.state_of(connection, self.path)
            # Unlike `mode=ro`, this still lets the last connection to close fold the log into the file.
            connection.execute("PRAGMA query_only = ON")
        except BaseException:
            connection.close()
            raise
        if state is not FileState.CURRENT:
            connection.close()
            if state is FileState.EMPTY:
                return None
            self._upgrade(on_upgrade)
            return self._open_reader()
        if not is_immutable:
            self._note_inode()
        self._reader.connection = connection
        self._reader.is_immutable = is_immutable
        return connection

    def _upgrade(self, on_progress: OnUpgrade | None = None) -> None:
        assert self.path
        if self._is_read_only:
            raise UpgradeNeeded(f"The history {self.path} is from an earlier Subagent Studio, and is not upgraded yet.")
        try:
            migrations.upgrade(self.path, on_progress)
        except (sqlite3.Error, OSError) as error:
            raise explain(error, self.path, _UPGRADE_FAILURE) from error

    def _connect_to_read(self, path: Path) -> tuple[sqlite3.Connection, bool]:
        """Give a connection, and whether it had to be an immutable one."""
        try:
            ensure_private_folder(path.parent)
            return connect(path), False
        except (sqlite3.OperationalError, OSError) as error:
            # Even to read, SQLite makes files beside this one, which a read-only or full disk refuses.
            if not (is_refused_by_disk(error) and _holds_every_write(path)):
                raise
            log.debug("The history is read as it stands, since the disk takes no write: %s", error)
            return connect(path, immutable=True), True

    def _end_immutable_reading(self) -> None:
        connection = self._reader.connection
        if connection and not connection.in_transaction:
            connection.close()
            self._reader.connection = None
            self._reader.is_immutable = False

    def _note_inode(self) -> None:
        if self.path and self._inode is None:
            self._inode = self.path.stat().st_ino


class _Transaction:
    """A transaction, or inside another a savepoint. It is a class because every step of a turn pays for one."""

    def __init__(self, database: Database, synced: bool) -> None:
        self._database = database
        self._synced = synced

    def __enter__(self) -> sqlite3.Connection:
        database = self._database
        database._writer.lock.acquire()
        try:
            self._connection = database._writer.connection or database._open_writer()
            self._is_inner = database._is_writing()
            self._begin()
        except BaseException as error:
            database._writer.lock.release()
            if isinstance(error, sqlite3.Error | OSError):
                raise explain(error, database.path) from error
            raise
        return self._connection

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        database = self._database
        try:
            if self._is_inner:
                self._end_savepoint(has_failed=failure is not None)
            else:
                database._writing_thread = None
                self._end_transaction(has_failed=failure is not None)
        except sqlite3.Error as error:
            raise explain(error, database.path) from error
        finally:
            database._writer.lock.release()
        if isinstance(failure, sqlite3.Error | OSError):
            raise explain(failure, database.path) from failure

    def _begin(self) -> None:
        database, connection = self._database, self._connection
        if self._is_inner:
            connection.execute("SAVEPOINT inner_transaction")
            return
        database._set_syncing(connection, self._synced)
        connection.execute("BEGIN IMMEDIATE")
        database._writing_thread = threading.get_ident()

    def _end_savepoint(self, has_failed: bool) -> None:
        if not self._connection.in_transaction:  # a full disk can undo the outer transaction too
            return
        if has_failed:
            self._connection.execute("ROLLBACK TO inner_transaction")
        self._connection.execute("RELEASE inner_transaction")

    def _end_transaction(self, has_failed: bool) -> None:
        try:
            if not has_failed:
                self._connection.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.rollback()


def _create_tables(connection: sqlite3.Connection, schema: Sequence[str]) -> None:
    connection.execute(f"PRAGMA page_size = {PAGE_SIZE}")
    use_write_ahead_log(connection)
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute("PRAGMA user_version").fetchone()[0] == 0:  # another process may have been first
            for statement in schema:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _empty_log_into_moved_file(connection: sqlite3.Connection) -> None:
    """SQLite would leave the latest writes behind, in the log under the file's old name."""
    try:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        log.info("The latest writes could not follow the history to its new place: %s", error)


def _holds_every_write(path: Path) -> bool:
    write_ahead_log = path.with_name(f"{path.name}-wal")
    return path.exists() and not (write_ahead_log.exists() and write_ahead_log.stat().st_size)
