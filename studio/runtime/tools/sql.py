"""Read-only SQL on a run's database."""

import json
import re
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from studio.agents.built_in_tools import MAX_ROWS
from studio.core.failures import Failure
from studio.runtime.flows.threads import Job, Submit, any_lane
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools import sql_rows
from studio.runtime.tools.sql_rows import MAX_ROW_BYTES, MAX_VALUE_BYTES, ROW_TOO_LARGE, QueryResult, as_csv

MAX_SECONDS = 10.0
_POLL_SECONDS = 0.05
# The instructions of SQLite's virtual machine that can leave a large value in memory.
_MAKES_A_VALUE = {"Column", "VColumn", "Function", "PureFunc", "Concat", "AggStep", "Copy"}
_COMMENTS = re.compile(r"(?:\s+|--[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_READS = re.compile(r"(?:SELECT|WITH|VALUES)\b", re.IGNORECASE)
# A semicolon, or a string, a quoted name or a comment, in which a semicolon ends nothing.
_SEMICOLON_OR_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|;""", re.DOTALL)
_CONNECTION_LOST = (
    "The database that a flow had opened was lost, in a pause or on the way to a background task."
    " Call that flow again if you have it. Otherwise say that you cannot read the database."
)
_ONLY_READS = "Only one SELECT is allowed: `query` cannot write, ATTACH or use PRAGMA."
# A flow may give one connection to many runs, and it has only one progress handler.
_CONNECTION_LOCKS = [threading.Lock() for _ in range(61)]

T = TypeVar("T")
Parameters = Sequence[Any] | Mapping[str, Any]


class QueryDatabase:
    """What a run's `query` reads: a SQLite file, or a connection that a flow opened."""

    def __init__(self, source: Path | sqlite3.Connection | None, home: Submit | None = None) -> None:
        """Wrap a file or a connection. None stands for a connection that is gone.

        `home` runs a job on the thread that made the connection, which by default is the only one that may use it.
        """
        self._source = source
        self._home = home

    @property
    def path(self) -> Path | None:
        """Its file, unless it is a connection."""
        return self._source if isinstance(self._source, Path) else None

    async def query(self, sql: str, parameters: Parameters, seconds: float) -> QueryResult:
        """Run one SELECT for at most that many seconds. Raises StepFailed."""
        statement = _only_statement(sql)
        # As a subquery nothing but a read can parse, and the author's own authorizer stays in place.
        wrapped = f"SELECT * FROM (\n{statement}\n)"

        def read(cursor: sqlite3.Cursor, is_late: Callable[[], bool]) -> QueryResult:
            # SQLite builds a whole row before it hands over any of it, and can limit only each value's length.
            share = min(MAX_VALUE_BYTES, MAX_ROW_BYTES // _max_values_in_memory(cursor, wrapped, parameters))
            cursor.connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, share)
            try:
                return as_csv(cursor.execute(wrapped, parameters), MAX_ROWS)
            except sqlite3.DataError:
                if share == MAX_VALUE_BYTES:
                    raise
            if not isinstance(self._source, Path):
                raise sqlite3.DataError(ROW_TOO_LARGE)
            # One value is over its share, yet the row as a whole may fit.
            return _query_in_child(self._source, wrapped, parameters, is_late)

        return await self._read(read, min(seconds, MAX_SECONDS))

    async def schema(self, tables: Sequence[str]) -> str:
        """Give the CREATE statement of each table or view."""

        def read(cursor: sqlite3.Cursor, _: object) -> str:
            names = "SELECT name, sql FROM {} WHERE type IN ('table', 'view')"
            rows = cursor.execute(f"{names.format('sqlite_master')} UNION ALL {names.format('sqlite_temp_master')}")
            found = {name.lower(): f"{sql};" for name, sql in rows}
            return "\n".join(found.get(table.lower(), f"-- There is no table {table}.") for table in tables)

        return await self._read(read, MAX_SECONDS)

    async def _read(self, read: Callable[[sqlite3.Cursor, Callable[[], bool]], T], seconds: float) -> T:
        """Call `read` on another thread with a cursor that has limits. Any error becomes StepFailed."""
        deadline = time.monotonic() + seconds

        def is_late() -> bool:
            return time.monotonic() > deadline

        def work() -> T:
            with self._connected() as connection, _limited_cursor(connection, is_late) as cursor:
                return read(cursor, is_late)

        try:
            try:
                return await Job(work).on(any_lane)
            except sqlite3.ProgrammingError:
                if self._home is None or not self._is_bound_to_its_thread():
                    raise
                return await Job(work).on(self._home)
        except (sqlite3.Error, OverflowError, ValueError) as error:
            if time.monotonic() > deadline:
                message = f"The query was ended after {seconds:g} s. Narrow it."
                failure = Failure("timed_out", message, data={"limit": "tool_timeout", "seconds": seconds})
                raise StepFailed("timed_out", failure) from None
            # `WITH … DELETE` is a syntax error in a subquery, and SQLite has no code that tells it from others.
            writes = re.search(r'near "(INSERT|UPDATE|DELETE|REPLACE)"', str(error), re.IGNORECASE)
            raise StepFailed("failed", Failure("query_failed", _ONLY_READS if writes else str(error))) from None
        finally:
            deadline = 0  # a stop ends the query too

    def _is_bound_to_its_thread(self) -> bool:
        """Whether a flow's connection refuses to be used from here."""
        try:
            if isinstance(self._source, sqlite3.Connection):
                self._source.cursor()
        except sqlite3.ProgrammingError:
            return True
        return False

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        if isinstance(self._source, sqlite3.Connection):
            with _CONNECTION_LOCKS[id(self._source) % len(_CONNECTION_LOCKS)]:
                yield self._source
        elif self._source is None:
            raise sqlite3.OperationalError(_CONNECTION_LOST)
        elif not self._source.is_file():
            raise sqlite3.OperationalError(f"The database file {self._source.name} does not exist.")
        else:
            with closing(sqlite3.connect(_read_only_uri(self._source), uri=True)) as connection:
                yield connection


@contextmanager
def _limited_cursor(connection: sqlite3.Connection, is_late: Callable[[], bool]) -> Iterator[sqlite3.Cursor]:
    """Give a cursor with limits on time and on a value's size, and lift them from the connection afterwards."""
    thread = threading.get_ident()
    with closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        length = connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        connection.set_progress_handler(lambda: threading.get_ident() == thread and is_late(), 10_000)
        try:
            yield cursor
        finally:
            connection.set_progress_handler(None, 0)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, length)


def _only_statement(sql: str) -> str:
    """Give the statement without leading comments and its semicolon. Raises StepFailed unless it is one read."""

    def after_comments(position: int) -> int:
        match = _COMMENTS.match(sql, position)
        return match.end() if match else position

    start = after_comments(0)
    if not _READS.match(sql, start) or "\0" in sql:
        raise StepFailed("failed", Failure("query_failed", _ONLY_READS))
    for token in _SEMICOLON_OR_QUOTED.finditer(sql):
        if token[0] == ";":
            if sql[after_comments(token.end()) :].strip("; \n"):
                raise StepFailed("failed", Failure("query_failed", _ONLY_READS))
            return sql[start : token.start()]
    return sql[start:]


def _read_only_uri(path: Path) -> str:
    return f"{path.resolve().as_uri()}?mode=ro"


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


def _query_in_child(path: Path, sql: str, parameters: Parameters, is_late: Callable[[], bool]) -> QueryResult:
    """Run the query in a process whose SQLite has a cap on its memory."""
    request = {"uri": _read_only_uri(path), "sql": sql, "parameters": parameters, "max_rows": MAX_ROWS}
    unsent: bytes | None = json.dumps(request).encode()
    command = [sys.executable, "-I", "-S", sql_rows.__file__]
    output = None
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        while output is None and not is_late():
            with suppress(subprocess.TimeoutExpired):
                output, _ = child.communicate(unsent, _POLL_SECONDS)
            unsent = None
        child.kill()
    if child.returncode or not output:
        raise sqlite3.OperationalError("The process that ran the query ended without a result.")
    heading, _, text = output.partition(b"\n")
    row_count = json.loads(heading)
    if row_count is None:
        raise sqlite3.OperationalError(text.decode())
    return QueryResult(text.decode(), row_count)
