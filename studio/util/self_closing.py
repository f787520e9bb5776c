"""A SQLite connection for a holder that has no `close` of its own."""

import sqlite3
from contextlib import suppress


class SelfClosing(sqlite3.Connection):
    """A connection that lives as long as its holder. Python 3.13 warns of one that is only dropped."""

    def __del__(self) -> None:
        with suppress(sqlite3.ProgrammingError):  # it never opened
            self.close()
