"""The one place that knows where a project keeps its history, and in what."""

from pathlib import Path
from typing import TYPE_CHECKING

from studio.errors import StudioError
from studio.store.journal import HISTORY_FOLDER, Journal
from studio.store.protocol import Store
from studio.store.sqlite.journal import SqliteJournal

if TYPE_CHECKING:
    from studio.store.postgres.store import PostgresStore


def store_of(project_root: Path) -> Store:
    """Give a project's history for code on an event loop. Nothing is opened until it is used."""
    return _store_on(SqliteJournal(project_root / HISTORY_FOLDER))


def journal_of(project_root: Path, *, read_only: bool = False, bulk: bool = False) -> Journal:
    """Give a project's history for blocking code. With `read_only`, any write raises JournalError.

    `bulk` makes it cheaper to add thousands of chats.
    """
    return SqliteJournal(project_root / HISTORY_FOLDER, read_only=read_only, bulk=bulk)


def moved_files(project_root: Path) -> list[Path]:
    """List the history files that `studio move` has left as backups."""
    return sorted((project_root / HISTORY_FOLDER).glob("history.moved*.db"))


def moved_journal(file: Path) -> Journal:
    return SqliteJournal(file.parent, name=file.name)


def shared_store(url: str) -> "PostgresStore":
    """Give the history in that PostgreSQL database. Its first use makes or migrates the tables."""
    require_postgres()
    from studio.store.postgres.journal import PostgresJournal
    from studio.store.postgres.store import PostgresStore

    return PostgresStore(PostgresJournal(url))


def shared_journal(url: str, *, read_only: bool = True) -> Journal:
    """Give the history that a server has made in that PostgreSQL database, for blocking code."""
    require_postgres()
    from studio.store.postgres.journal import PostgresJournal

    return PostgresJournal(url, read_only=read_only, creates=False)


def require_postgres() -> None:
    """Raise StudioError unless the extra `[postgres]` is installed."""
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise missing_extra() from None


def missing_extra(package: str | None = None) -> StudioError:
    """Make the error that says how to install the extra `[postgres]`."""
    needed = package or "more packages"
    message = f"A history in PostgreSQL needs {needed}. Run: pip install 'subagent-studio[postgres]'"
    return StudioError(message, code="missing_extra")


def memory_store() -> Store:
    """Give an empty history that is gone when it is closed."""
    return _store_on(SqliteJournal(None))


def _store_on(journal: SqliteJournal) -> Store:
    from studio.store.sqlite.store import SqliteStore  # it imports asyncio, which commands that only read do not need

    return SqliteStore(journal)
