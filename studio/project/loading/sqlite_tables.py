"""The names of a SQLite file's tables."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

log = logging.getLogger(__name__)


def table_names(file: Path) -> frozenset[str] | None:
    """Name a file's tables and views, in lower case. None when they cannot be told."""
    file = file.resolve()
    wal = file.with_name(f"{file.name}-wal")
    try:
        if wal.exists() and wal.stat().st_size:  # it may hold newer tables
            return None
        # `immutable` waits for no lock and leaves no file behind.
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            rows = connection.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
            return frozenset(name.lower() for (name,) in rows)
    except (sqlite3.Error, OSError) as error:
        log.debug("Cannot read the tables of %s: %s", file, error)
        return None
