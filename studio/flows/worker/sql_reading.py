"""Reads from a SQLite connection within the limits of `query`, in whichever process has the connection."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from studio.flows.worker.sql_rows import MAX_ROW_BYTES, MAX_VALUE_BYTES, ROW_TOO_LARGE, QueryResult, as_csv

Parameters = Sequence[Any] | Mapping[str, Any]
IsLate = Callable[[], bool]

# The instructions of SQLite's virtual machine that can leave a large value in memory.
_MAKES_A_VALUE = {"Column", "VColumn", "Function", "PureFunc", "Concat", "AggStep", "Copy"}
# A flow may give one connection to many runs, and it has only one progress handler.
_CONNECTION_LOCKS = [threading.Lock() for _ in range(61)]
_LIMIT_LENGTH = 0  # SQLITE_LIMIT_LENGTH


class RowTooLargeError(sqlite3.DataError):
    """One value is over its share of a row's memory. The row as a whole may still fit."""


def select(
    connection: sqlite3.Connection, is_late: IsLate, sql: str, parameters: Parameters, max_rows: int
) -> QueryResult:
    """Run a SELECT, and give its rows as CSV."""
    with _limited_cursor(connection, is_late) as cursor:
        # SQLite builds a whole row before it hands over any of it, and can limit only each value's length.
        share = min(MAX_VALUE_BYTES, MAX_ROW_BYTES // _max_values_in_memory(cursor, sql, parameters))
        _limit_values(connection, share)
        try:
            return as_csv(cursor.execute(sql, parameters), max_rows)
        except sqlite3.DataError:
            if share == MAX_VALUE_BYTES:
                raise
            raise RowTooLargeError(ROW_TOO_LARGE) from None


def table_definitions(connection: sqlite3.Connection, is_late: IsLate, tables: Sequence[str]) -> str:
    """Give the CREATE statement of each table or view."""
    with _limited_cursor(connection, is_late) as cursor:
        names = "SELECT name, sql FROM {} WHERE type IN ('table', 'view')"
        rows = cursor.execute(f"{names.format('sqlite_master')} UNION ALL {names.format('sqlite_temp_master')}")
        found = {name.lower(): f"{sql};" for name, sql in rows}
    return "\n".join(found.get(table.lower(), f"-- There is no table {table}.") for table in tables)


READINGS: dict[str, Callable[..., Any]] = {"select": select, "table_definitions": table_definitions}


def lock_of(connection: sqlite3.Connection) -> threading.Lock:
    """Give the lock to hold while reading from a flow's connection."""
    return _CONNECTION_LOCKS[id(connection) % len(_CONNECTION_LOCKS)]


@contextmanager
def _limited_cursor(connection: sqlite3.Connection, is_late: IsLate) -> Iterator[sqlite3.Cursor]:
    """Give a cursor with limits on time and on a value's size, and lift them from the connection afterwards."""
    thread = threading.get_ident()
    with closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        length = _limit_values(connection, MAX_VALUE_BYTES)
        connection.set_progress_handler(lambda: threading.get_ident() == thread and is_late(), 10_000)
        try:
            yield cursor
        finally:
            connection.set_progress_handler(None, 0)
            _limit_values(connection, length)


def _limit_values(connection: sqlite3.Connection, length: int) -> int:
    """Limit the bytes in a value, and give the limit before. Python 3.10 cannot, and keeps SQLite's gigabyte."""
    return connection.setlimit(_LIMIT_LENGTH, length) if hasattr(connection, "setlimit") else length


def _max_values_in_memory(cursor: sqlite3.Cursor, sql: str, parameters: Parameters) -> int:
    """Count the most values that the statement can hold at once, with those of its subqueries."""
    made = 0
    columns = 1
    for _, opcode, _, operand, *_ in cursor.execute(f"EXPLAIN {sql}", parameters):
        name = opcode.decode() if isinstance(opcode, bytes) else opcode  # a flow may have set `text_factory`
        if name in _MAKES_A_VALUE:
            made += 1
        elif name == "ResultRow":
            columns = operand
    return max(made, columns)
