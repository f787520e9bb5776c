"""What the queries that both databases share are built on.

They are written with SQLite's placeholders, `?` and `?1`. A `Dialect` has the expressions that differ.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from msgspec import Struct


class Written(Protocol):
    @property
    def rowcount(self) -> int: ...


class SqlDatabase(Protocol):
    """The connections to a history, for any thread."""

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]: ...

    def write(self, sql: str, parameters: Sequence[Any] = ()) -> Written: ...

    def snapshot(self) -> AbstractContextManager[object]: ...

    def transaction(self) -> AbstractContextManager[object]: ...


class Dialect(Struct, frozen=True, kw_only=True):
    """The pieces of SQL that each database spells in its own way."""

    listed: str  # a subquery that gives the texts of one parameter
    as_list: Callable[[list[str]], object]  # makes that parameter
    trace_is_kept: str  # false for a deleted trace, named by `{}`, whose steps are still to be erased
    unindexed: str  # the text column `{}`, spelled so that the planner uses no index on it
    is_run: str  # of a step that has a subject
    is_no_experiment: str
    chat_origin: str
    chat_created: str
    chat_verdict: str
    turn_rating: str
    is_of_user: str  # of a chat
    user_values: Callable[[str], list[object]]  # makes the parameters of that
    turn_awaits_staff: str
    task_awaits_staff: str


class SqlQueries:
    """A database with its dialect."""

    database: SqlDatabase

    def __init__(self, dialect: Dialect) -> None:
        self._sql = dialect

    def _value(self, sql: str, *parameters: object) -> Any:
        """Give the first column of the first row, or None."""
        rows = self.database.rows(sql, parameters)
        return rows[0][0] if rows else None

    def _values(self, sql: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.database.rows(sql, parameters)]

    def _list(self, texts: Iterable[str]) -> object:
        return self._sql.as_list(list(texts))
