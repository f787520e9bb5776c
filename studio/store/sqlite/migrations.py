"""Bringing a history file of an earlier format to today's.

An upgrade from format 1 goes like this, and a kill at any point leaves a file that the next start goes on with:

    1. With the file to itself, one transaction runs `begin`, creates the table `upgrade` and sets the format to 2.
       From then on a Studio that knows only format 1 refuses the file as too new.
    2. Each further transaction runs `advance`, which converts one batch, and counts it in `upgrade`.
    3. The last transaction runs `finish` and drops `upgrade`.

Nothing else uses a file that has the table `upgrade`. A lock file lets one process do the work while others wait.
"""

import logging
import sqlite3
from collections.abc import Callable
from contextlib import closing
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct

from studio.store.errors import JournalError
from studio.store.journal import OnUpgrade, UpgradeProgress
from studio.store.leases import file_lock
from studio.store.sqlite.connections import connect, is_busy
from studio.store.sqlite.schema import FORMAT_VERSION

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
ALONE_SECONDS = 3.0  # how long to wait for other programs to close the file


class Migration(Struct, frozen=True):
    """The way from one format to the next. Each part runs inside a transaction."""

    begin: Callable[[sqlite3.Connection], int]  # returns how many records there are to convert
    advance: Callable[
        [sqlite3.Connection], int
    ]  # converts a batch of bounded size, and returns its count; 0 at the end
    finish: Callable[[sqlite3.Connection], None]


class FileState(Enum):
    EMPTY = auto()
    OUTDATED = auto()  # also while an upgrade is unfinished
    CURRENT = auto()


def state_of(connection: sqlite3.Connection, path: Path | None) -> FileState:
    """Tell what format the file has. Raises JournalError for one that is newer than this Studio."""
    version = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise JournalError(
            f"{path} was written by a newer Subagent Studio (format {version}; this one reads"
            f" {FORMAT_VERSION}). Upgrade to open it."
        )
    if version == 0:
        return FileState.EMPTY
    return FileState.OUTDATED if version < FORMAT_VERSION or _is_unfinished(connection) else FileState.CURRENT


def _is_unfinished(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'upgrade'").fetchall())


def upgrade(path: Path, on_progress: OnUpgrade | None) -> None:
    """Upgrade the file, or wait while another process does."""

    def report(progress: UpgradeProgress) -> None:
        log.info("Upgrading the history: %d of %d records.", progress.done, progress.total)
        if on_progress:
            on_progress(progress)

    lock = file_lock(path.with_name("upgrade.lock"))
    while True:
        try:
            lock.acquire(timeout=_POLL_SECONDS)
            break
        except TimeoutError:
            with closing(connect(path)) as connection:
                progress = _progress_of(connection)
            if progress:
                report(progress)
    try:
        while _upgrade_once(path, report):
            pass
    finally:
        lock.release()


def _migration_to(version: int) -> Migration:
    from studio.store.sqlite import format_2  # few starts need it

    return {2: Migration(format_2.begin, format_2.advance, format_2.finish)}[version]


def _upgrade_once(path: Path, report: OnUpgrade) -> bool:
    """Begin the next migration, or complete the one that was begun. Returns False when there is nothing to do."""
    with closing(connect(path)) as connection:
        if state_of(connection, path) is not FileState.OUTDATED:
            return False
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        progress = _progress_of(connection)
        if progress is None:
            _begin(connection, path, version + 1)
        else:
            _complete(connection, _migration_to(version), progress, report)
    return True


def begin_alone(connection: sqlite3.Connection) -> bool:
    """Begin a transaction, and keep every other program out until the connection closes. False if one is in."""
    connection.execute(f"PRAGMA busy_timeout = {int(ALONE_SECONDS * 1000)}")
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    try:
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if not is_busy(error):
            raise
        return False
    return True


def _begin(connection: sqlite3.Connection, path: Path, version: int) -> None:
    # A Studio looks at the format only when it opens the file. One that has it open would go on writing the old one.
    if not begin_alone(connection):
        raise JournalError(
            f"The history {path} must be upgraded, but another program has it open, such as an earlier Subagent"
            " Studio. Close that program and try again."
        )
    with connection:
        total = _migration_to(version).begin(connection)
        connection.execute("CREATE TABLE upgrade (done INTEGER NOT NULL, total INTEGER NOT NULL)")
        connection.execute("INSERT INTO upgrade VALUES (0, ?)", (total,))
        connection.execute(f"PRAGMA user_version = {version}")


def _complete(
    connection: sqlite3.Connection, migration: Migration, progress: UpgradeProgress, report: OnUpgrade
) -> None:
    while True:
        report(progress)
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            count = migration.advance(connection)
            if count == 0:
                migration.finish(connection)
                connection.execute("DROP TABLE upgrade")
                return
            connection.execute("UPDATE upgrade SET done = done + ?", (count,))
        progress = UpgradeProgress(progress.done + count, progress.total)


def _progress_of(connection: sqlite3.Connection) -> UpgradeProgress | None:
    """Give the progress of an unfinished upgrade."""
    with connection:
        connection.execute("BEGIN")
        if not _is_unfinished(connection):
            return None
        return UpgradeProgress(*connection.execute("SELECT done, total FROM upgrade").fetchone())
