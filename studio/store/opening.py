"""The one place that knows where a project keeps its history, and in what."""

from pathlib import Path

from studio.store.journal import HISTORY_FOLDER, Journal
from studio.store.protocol import Store
from studio.store.sqlite.journal import SqliteJournal
from studio.store.sqlite.store import SqliteStore


def store_of(project_root: Path) -> Store:
    """Give a project's history for code on an event loop. Nothing is opened until it is used."""
    return SqliteStore(SqliteJournal(project_root / HISTORY_FOLDER))


def journal_of(project_root: Path, *, read_only: bool = False, bulk: bool = False) -> Journal:
    """Give a project's history for blocking code. With `read_only`, any write raises JournalError.

    `bulk` makes it cheaper to add thousands of chats.
    """
    return SqliteJournal(project_root / HISTORY_FOLDER, read_only=read_only, bulk=bulk)


def memory_store() -> Store:
    """Give an empty history that is gone when it is closed."""
    return SqliteStore(SqliteJournal(None))
