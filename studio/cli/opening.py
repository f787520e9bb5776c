"""Opening a project's history for a command: upgraded, and with its crashed work closed."""

import logging
import time
from pathlib import Path

from studio.cli.options import eprint
from studio.errors import StudioError
from studio.store.errors import JournalError
from studio.store.journal import Journal, OnUpgrade, UpgradeProgress, has_abandoned_work
from studio.store.opening import journal_of, shared_journal, store_of
from studio.store.protocol import Store
from studio.store.retention import clean_up

PROGRESS_SECONDS = 1.0
log = logging.getLogger(__name__)


def progress_printer(doing: str) -> OnUpgrade:
    """Make a function that prints a line of progress every second."""
    last_line = time.monotonic()

    def show(progress: UpgradeProgress) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= PROGRESS_SECONDS:
            last_line = time.monotonic()
            eprint(f"{doing}: {progress.percent}%")

    return show


def open_store(project: Path) -> Store:
    """Give the project's history, after upgrading one of an earlier format with a line of progress every second."""
    store = store_of(project)
    _upgrade(store.journal)
    return store


def recovered_store(project: Path) -> Store:
    """Give the project's history with any crashed turn closed, so that nothing dead is shown as running."""
    _require_folder(project)
    store = open_store(project)
    _clean_up(store.journal)
    return store


def open_journal(project: Path, url: str | None = None, *, erases: bool = False) -> Journal:
    """Give the project's history as `recovered_store` does or, with a URL, the shared one, to run no turn on.

    A shared history refuses every write, unless the command `erases`.
    """
    _require_folder(project)
    if url is not None:
        return shared_journal(url, read_only=not erases)
    journal = journal_of(project)
    _upgrade(journal)
    _clean_up(journal)
    return journal


def _upgrade(journal: Journal) -> None:
    try:
        journal.upgrade(progress_printer("Upgrading the history to this version's format"))
    except JournalError as error:  # whatever needs the history tries again, and reports this in its own way
        log.debug("The history was not upgraded: %s", error)


def _clean_up(journal: Journal) -> None:
    try:
        clean_up(journal)
    except JournalError as error:  # a history that cannot be written can still be read
        log.debug("The history was not cleaned up: %s", error)
        if has_abandoned_work(journal):
            eprint(f"Work that was cut off cannot be closed yet. {error}")


def _require_folder(project: Path) -> None:
    if not project.is_dir():
        raise StudioError(f"There is no folder {project}.")
