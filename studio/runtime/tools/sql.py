"""Read-only SQL on a run's database."""

import asyncio
import json
import re
import sqlite3
import subprocess
import sys
import time
import weakref
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from studio.agents.built_in_tools import MAX_ROWS
from studio.core.failures import Failure
from studio.flows.executor import Exchange, FlowExecutor, NoResultError
from studio.flows.process import NotStartedError, WorkerProcess
from studio.flows.worker import sql_rows
from studio.flows.worker.sql_reading import READINGS, IsLate, Parameters, RowTooLargeError, lock_of
from studio.flows.worker.sql_rows import QueryResult
from studio.runtime.flows.threads import Job, Submit, any_lane
from studio.runtime.steps.signals import StepFailed
from studio.util.lazy import lazy_pattern

MAX_SECONDS = 10.0
_POLL_SECONDS = 0.05
_REPLY_SECONDS = 1.0  # for a worker to say that it has ended a query
_COMMENTS = lazy_pattern(r"(?:\s+|--[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_READS = lazy_pattern(r"(?:SELECT|WITH|VALUES)\b", re.IGNORECASE)
# A semicolon, or a string, a quoted name or a comment, in which a semicolon ends nothing.
_SEMICOLON_OR_QUOTED = lazy_pattern(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|;""", re.DOTALL)
_CONNECTION_LOST = (
    "The database that a flow had opened was lost, in a pause, with its process or on the way to a background task."
    " Call that flow again if you have it. Otherwise say that you cannot read the database."
)
_ONLY_READS = "Only one SELECT is allowed: `query` cannot write, ATTACH or use PRAGMA."


class _ConnectionLostError(sqlite3.OperationalError):
    def __init__(self) -> None:
        super().__init__(_CONNECTION_LOST)


class WorkerConnection:
    """A connection that a project's flow opened, and that stays in its worker."""

    def __init__(self, executor: FlowExecutor, worker: WorkerProcess, number: int) -> None:
        self._executor = executor
        self._worker = worker
        self._number = number
        weakref.finalize(self, worker.released.append, number)

    @property
    def is_lost(self) -> bool:
        return self._worker.is_retired

    async def read(self, reading: str, arguments: list[Any], seconds: float) -> Any:
        message = {"do": "read", "connection": self._number, "reading": reading, "arguments": arguments}
        exchange = Exchange(seconds + _REPLY_SECONDS)
        try:
            reply = await self._executor.ask(self._worker, message | {"seconds": seconds}, exchange)
        except NotStartedError:
            raise _ConnectionLostError from None
        except NoResultError as error:
            if error.ending["outcome"] == "raised":  # in a converter of the flow's, whose message may quote data
                raise sqlite3.OperationalError(error.ending["error"]["type"]) from None
            raise _ConnectionLostError from None
        if "error" in reply:
            raise sqlite3.OperationalError(reply["error"])
        return reply["result"]


class LocalConnection:
    """A connection that a function opened in this process."""

    def __init__(self, connection: sqlite3.Connection, home: Submit | None) -> None:
        """`home` runs a job on the thread that made the connection, which by default is the only one to use it."""
        self._connection = connection
        self._home = home

    async def read(self, reading: str, arguments: list[Any], is_late: IsLate) -> Any:
        def work() -> Any:
            with lock_of(self._connection):
                return READINGS[reading](self._connection, is_late, *arguments)

        try:
            return await Job(work).on(any_lane)
        except sqlite3.ProgrammingError:
            if self._home is None or not self._is_bound_to_its_thread():
                raise
            return await Job(work).on(self._home)

    def _is_bound_to_its_thread(self) -> bool:
        try:
            self._connection.cursor()
        except sqlite3.ProgrammingError:
            return True
        return False


class QueryDatabase:
    """What a run's `query` reads: a SQLite file, or a connection that a flow opened."""

    def __init__(self, source: Path | WorkerConnection | LocalConnection | None) -> None:
        """Wrap a file or a connection. None stands for a connection that is gone."""
        self._source = source
        self._reopening = asyncio.Lock()
        # Set where `step_start` chose it. Repeating that hook could widen what another flow has chosen.
        self.reopen: Callable[[], Awaitable[QueryDatabase | None]] | None = None

    @property
    def path(self) -> Path | None:
        """Its file, unless it is a connection."""
        return self._source if isinstance(self._source, Path) else None

    async def query(self, sql: str, parameters: Parameters, seconds: float) -> QueryResult:
        """Run one SELECT for at most that many seconds. Raises StepFailed."""
        statement = _only_statement(sql)
        # As a subquery nothing but a read can parse, and the author's own authorizer stays in place.
        wrapped = f"SELECT * FROM (\n{statement}\n)"
        return QueryResult(*await self._read("select", [wrapped, parameters, MAX_ROWS], min(seconds, MAX_SECONDS)))

    async def schema(self, tables: Sequence[str]) -> str:
        """Give the CREATE statement of each table or view."""
        return str(await self._read("table_definitions", [list(tables)], MAX_SECONDS))

    async def reopen_if_lost(self) -> None:
        """Get a new connection in place of one whose worker has crashed or takes no more calls."""
        if self.reopen and self._is_lost():
            async with self._reopening:
                if self._is_lost():
                    new = await self.reopen()
                    self._source = new._source if new else None

    def _is_lost(self) -> bool:
        return isinstance(self._source, WorkerConnection) and self._source.is_lost

    async def _read(self, reading: str, arguments: list[Any], seconds: float, may_retry: bool = True) -> Any:
        """Do one of `READINGS`, off the event loop. Any error becomes StepFailed."""
        await self.reopen_if_lost()
        source = self._source
        deadline = time.monotonic() + seconds

        def is_late() -> bool:
            return time.monotonic() > deadline

        try:
            if isinstance(source, Path):
                return await Job(lambda: _read_file(source, reading, arguments, is_late)).on(any_lane)
            if isinstance(source, WorkerConnection):
                return await source.read(reading, arguments, seconds)
            if source is None:
                raise _ConnectionLostError
            return await source.read(reading, arguments, is_late)
        except (sqlite3.Error, OverflowError, ValueError) as error:
            if isinstance(error, _ConnectionLostError) and self.reopen and self._is_lost() and may_retry:
                return await self._read(reading, arguments, seconds, may_retry=False)
            if is_late():
                message = f"The query was ended after {seconds:g} s. Narrow it."
                failure = Failure("timed_out", message, data={"limit": "tool_timeout", "seconds": seconds})
                raise StepFailed("timed_out", failure) from None
            # `WITH … DELETE` is a syntax error in a subquery, and SQLite has no code that tells it from others.
            writes = re.search(r'near "(INSERT|UPDATE|DELETE|REPLACE)"', str(error), re.IGNORECASE)
            raise StepFailed("failed", Failure("query_failed", _ONLY_READS if writes else str(error))) from None
        finally:
            deadline = 0  # a stop ends the query too


def _read_file(path: Path, reading: str, arguments: list[Any], is_late: IsLate) -> Any:
    if not path.is_file():
        raise sqlite3.OperationalError(f"The database file {path.name} does not exist.")
    with suppress(RowTooLargeError), closing(sqlite3.connect(_read_only_uri(path), uri=True)) as connection:
        return READINGS[reading](connection, is_late, *arguments)
    sql, parameters, _ = arguments
    return _query_in_child(path, sql, parameters, is_late)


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


def _query_in_child(path: Path, sql: str, parameters: Parameters, is_late: IsLate) -> QueryResult:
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
