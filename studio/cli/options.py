"""Arguments and output that several commands share."""

import logging
import os
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import TextIO, TypeVar

from msgspec import json

from studio.errors import StudioError
from studio.store.address import is_url
from studio.store.errors import JournalError
from studio.store.journal import Journal, OnUpgrade, UpgradeProgress, has_abandoned_work
from studio.store.protocol import Store
from studio.store.retention import clean_up

Value = TypeVar("Value")
PROGRESS_SECONDS = 1.0
log = logging.getLogger(__name__)


def absolute_path(text: str) -> Path:
    if is_url(text):  # as a path, it would be quoted with its password
        raise ArgumentTypeError("give a path here, and the URL after --history")
    return Path(text).resolve()


def add_project(parser: ArgumentParser) -> None:
    parser.add_argument("project", metavar="PROJECT", type=absolute_path, help="the project's folder")


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", type=absolute_path, help="interfaces that replace the project's")


def add_inputs(parser: ArgumentParser) -> None:
    help = "an input of the chat; a list or mapping as JSON"
    parser.add_argument("--input", metavar="K=V", type=pair, action="append", default=[], help=help)


def pair(text: str) -> tuple[str, str]:
    """Read an argument of the form NAME=VALUE."""
    name, equals, value = typed_text(text).partition("=")
    if not (name.strip() and equals):
        raise ArgumentTypeError(f"“{text}” needs the form NAME=VALUE")
    return name.strip(), value


def unique(pairs: list[tuple[str, Value]], noun: str) -> dict[str, Value]:
    """Make a dict of the pairs. Raises StudioError for a name with two different values."""
    values = dict(pairs)
    for name, value in pairs:
        if values[name] != value:
            raise StudioError(f"The {noun} “{name}” is given twice, differently.")
    return values


def typed_text(word: str) -> str:
    """Decode an argument as UTF-8.

    Under another locale, Python hands over the bytes that it could not read as lone surrogates.
    """
    return word.encode(errors="surrogateescape").decode(errors="replace")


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
    from studio.store.opening import store_of  # slow to import, and many commands use no history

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
    from studio.store.opening import journal_of, shared_journal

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


_reserved: list[TextIO] = []


def results() -> TextIO:
    """Give the stream for a command's results: the real standard output."""
    return _reserved[0] if _reserved else sys.stdout


def reserve_standard_output() -> None:
    """Keep standard output for `results`. What a library prints then goes to standard error."""
    if sys.__stdout__ and sys.stdout is sys.__stdout__ and not _reserved:
        sys.__stdout__.flush()
        _reserved.append(os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace", buffering=1))
        os.dup2(2, 1)


def print_json(value: object) -> None:
    print(json.encode(value).decode(), file=results(), flush=True)


def eprint(text: str) -> None:
    """Print to standard error, where everything goes that is not a result."""
    print(text, file=sys.stderr, flush=True)
