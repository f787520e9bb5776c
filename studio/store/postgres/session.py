"""Sends statements to PostgreSQL in few round trips, since those are most of what a turn costs there.

A statement is queued until somebody needs its result, and then the queue goes out as one pipeline:

    BEGIN, lock the chat, write the steps    one round trip, for the answer of the fence
    write the turn, COMMIT                   another

psycopg's own pipelines and cursors take several times the CPU, so this uses its wrapper of libpq.
"""

import re
import struct
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import Buffer, PQGen
from psycopg.adapt import Dumper, Loader, Transformer
from psycopg.errors import error_from_result
from psycopg.generators import fetch_many, send
from psycopg.pq import ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult

from studio.store.postgres.connections import Connection
from studio.util.lazy import lazy_pattern

# libpq sends more than 8 KB in parts. A replica that froze between them would hold its locks with no time-out, since
# the server counts a transaction as idle only after a whole pipeline. So a larger statement goes out alone.
_PIPELINE_BYTES = 8000
_BYTES_AROUND_STATEMENT = 60
_BYTES_AROUND_VALUE = 6
_BYTEA_OID = 17


class Result:
    """What a statement gave. Reading it sends the queue, if the statement is still in it."""

    __slots__ = ("_session", "raw")

    def __init__(self, session: "Session") -> None:
        self._session = session
        self.raw: PGresult | None = None

    @property
    def rows(self) -> list[Any]:
        return self._session.rows_of(self._received())

    @property
    def rowcount(self) -> int:
        return self._received().command_tuples or 0

    @property
    def status(self) -> str:
        """The server's word for what it did, such as `COMMIT`."""
        return (self._received().command_status or b"").decode()

    def _received(self) -> PGresult:
        if self.raw is None:
            self._session.flush()
        assert self.raw is not None
        return self.raw


class _Queued(NamedTuple):
    name: bytes  # of the prepared statement
    values: list[bytes | None]
    formats: list[int]
    result: Result


class Session:
    """A connection, with its prepared statements and its queue. Errors are psycopg's."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.cursor = connection.cursor()  # it can store and load any text
        self.cursor.adapters.register_dumper(str, _TextDumper)
        self.cursor.adapters.register_loader("text", _TextLoader)
        self._transformer = Transformer(self.cursor)
        self._names: dict[str, bytes] = {}  # by SQL
        self._queue: list[_Queued] = []
        self._queued_bytes = 0

    @property
    def is_idle(self) -> bool:
        """Whether it is open, in no transaction, and has nothing queued."""
        return not self._queue and self.connection.pgconn.transaction_status == TransactionStatus.IDLE

    def queue(self, sql: str, parameters: Sequence[Any] = ()) -> Result:
        """Queue a statement with the placeholders `?` or `?1`. The server infers the types of its parameters."""
        name = self._names.get(sql) or self._prepare(sql)
        values = []
        formats = []
        size = _BYTES_AROUND_STATEMENT
        for parameter in parameters:
            value, is_binary = _encoded(parameter)
            values.append(value)
            formats.append(int(is_binary))
            size += len(value or b"") + _BYTES_AROUND_VALUE
        if self._queued_bytes + size > _PIPELINE_BYTES:
            self.flush()
        result = Result(self)
        self._queue.append(_Queued(name, values, formats, result))
        self._queued_bytes += size
        return result

    def flush(self) -> None:
        """Send the queue and wait for its results. Raises the first error, after which the server ran none."""
        queue = self._queue
        if not queue:
            return
        self._queue = []
        self._queued_bytes = 0
        for queued, raw in zip(queue, self.connection.wait(self._exchange(queue)), strict=False):
            queued.result.raw = _checked(raw)

    def roll_back(self) -> None:
        """Drop the queue, and undo the transaction if it has begun."""
        self._queue = []
        self._queued_bytes = 0
        if self.connection.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            self.connection.pgconn.send_query(b"ROLLBACK")  # psycopg's would drop the prepared statements too
            self.connection.wait(self._replies())

    def rows_of(self, raw: PGresult) -> list[Any]:
        if not raw.ntuples:
            return []
        self._transformer.set_pgresult(raw)
        return self._transformer.load_rows(0, raw.ntuples, tuple)

    def _prepare(self, sql: str) -> bytes:
        name = f"studio_{sql.lower() if sql.isalpha() else len(self._names)}".encode()  # such as `studio_commit`
        numbers = count(1)
        numbered = re.sub(r"\?(\d*)", lambda match: f"${match[1] or next(numbers)}", sql)
        self.connection.pgconn.send_prepare(name, numbered.encode())
        _checked(self.connection.wait(self._replies())[0])
        self._names[sql] = name
        return name

    def _exchange(self, queue: list[_Queued]) -> PQGen[list[PGresult]]:
        pgconn = self.connection.pgconn
        is_pipeline = len(queue) > 1
        if is_pipeline:
            pgconn.enter_pipeline_mode()
        for queued in queue:
            pgconn.send_query_prepared(queued.name, queued.values, queued.formats, Format.BINARY)
        if not is_pipeline:
            return (yield from self._replies())
        pgconn.pipeline_sync()
        yield from send(pgconn)
        results = []
        for _ in range(len(queue) + 1):  # the last is the end of the pipeline
            results += yield from fetch_many(pgconn)
        pgconn.exit_pipeline_mode()
        return results

    def _replies(self) -> PQGen[list[PGresult]]:
        yield from send(self.connection.pgconn)
        results: list[PGresult] = yield from fetch_many(self.connection.pgconn)
        return results


def _checked(raw: PGresult) -> PGresult:
    if raw.status == ExecStatus.FATAL_ERROR:
        error = error_from_result(raw)
        raise error if error.sqlstate else psycopg.OperationalError(str(error))  # libpq's own: the connection failed
    return raw


def _encoded(value: object) -> tuple[bytes | None, bool]:
    """Give a parameter as the server reads it, and whether that is its binary form."""
    if isinstance(value, str):
        return _storable(value).encode(), False
    if value is None or isinstance(value, bytes):
        return value, True
    if not isinstance(value, list):
        return repr(value).encode(), False
    if value and isinstance(value[0], bytes):
        parts = [struct.pack("!5i", 1, 0, _BYTEA_OID, len(value), 1)]  # dimensions, no NULL, type, length, first index
        for data in value:
            parts += (len(data).to_bytes(4), data)
        return b"".join(parts), True
    return ("{" + ",".join(map(_array_item, value)) + "}").encode(), False


def _array_item(value: object) -> str:
    if isinstance(value, str):
        return '"' + _storable(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
    return "NULL" if value is None else repr(value)


# PostgreSQL's text holds no NUL and no lone surrogate. Each is stored as U+0001 and four hex digits, and so is U+0001.
_UNSTORABLE = lazy_pattern("[\x00\x01\ud800-\udfff]")
_ESCAPED = lazy_pattern("\x01([0-9a-f]{4})")


def _storable(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub(lambda match: f"\x01{ord(match[0]):04x}", text)


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return _storable(obj).encode()


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text) if "\x01" in text else text
