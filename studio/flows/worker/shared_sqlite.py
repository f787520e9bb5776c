"""Makes a `sqlite3` connection that a module keeps work the same for many calls at once as for one.

Python ties a connection to one thread, and calls run on many. So in a worker any thread may use a connection, and calls
take turns. A call has it for one statement, or until the call ends if it opened a transaction or used a shared cursor.
"""

import functools
import sqlite3
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

_POSITIONAL = ("timeout", "detect_types", "isolation_level", "check_same_thread", "factory", "cached_statements", "uri")


class Holdings:
    """The connections that one call has to itself."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.locks: list[threading.RLock] = []

    def release(self) -> None:
        self.thread = 0  # a task that the call left running holds nothing
        while self.locks:
            self.locks.pop().release()


current_holdings: ContextVar[Holdings | None] = ContextVar("current_holdings", default=None)


def _in_turn(name: str) -> Callable[..., Any]:
    """Make the method of that name for a connection or a cursor, which first waits for the call's turn."""

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        is_cursor = isinstance(self, _Cursor)
        work = getattr(super(_Cursor if is_cursor else _Connection, self), name)
        holdings = current_holdings.get()
        # A thread that a flow started may be working for the call that has the turn.
        if holdings is None or holdings.thread != threading.get_ident():
            return work(*arguments, **options)
        connection = self.connection if is_cursor else self
        lock = connection._turn
        lock.acquire()
        try:
            return work(*arguments, **options)
        finally:
            keeps = (is_cursor and self._maker is not holdings) or _is_in_transaction(connection)
            if keeps and lock not in holdings.locks:
                holdings.locks.append(lock)
            else:
                lock.release()

    return method


def _is_in_transaction(connection: sqlite3.Connection) -> bool:
    try:
        return connection.in_transaction
    except sqlite3.ProgrammingError:  # it is closed
        return False


class _Cursor(sqlite3.Cursor):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._maker = current_holdings.get()

    execute = _in_turn("execute")
    executemany = _in_turn("executemany")
    executescript = _in_turn("executescript")


class _Connection(sqlite3.Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._turn = threading.RLock()
        super().__init__(*arguments, **options)

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        return super().cursor(*arguments, **options) if arguments or options else super().cursor(_Cursor)

    def execute(self, *arguments: Any) -> Any:
        return self.cursor().execute(*arguments)

    def executemany(self, *arguments: Any) -> Any:
        return self.cursor().executemany(*arguments)

    def executescript(self, *arguments: Any) -> Any:
        return self.cursor().executescript(*arguments)

    commit = _in_turn("commit")
    rollback = _in_turn("rollback")
    __exit__ = _in_turn("__exit__")


@functools.cache
def _shared_class(factory: type) -> type:
    return type(factory.__name__, (_Connection,) if factory is sqlite3.Connection else (factory, _Connection), {})


def turn_of(connection: sqlite3.Connection) -> "threading.RLock | None":
    """Give the lock by which calls take turns at the connection. None if its maker shares it by other means."""
    return connection._turn if isinstance(connection, _Connection) else None


def install() -> None:
    plain_connect = sqlite3.connect

    @functools.wraps(plain_connect)
    def connect(database: Any, *arguments: Any, **options: Any) -> Any:
        options.update(zip(_POSITIONAL, arguments, strict=False))
        factory = options.get("factory", sqlite3.Connection)
        if options.get("check_same_thread", True) and isinstance(factory, type):
            options["factory"] = _shared_class(factory)
            options.setdefault("cached_statements", 0)  # two threads could be handed one statement
        options["check_same_thread"] = False
        return plain_connect(database, **options)

    sqlite3.connect = sqlite3.dbapi2.connect = connect
