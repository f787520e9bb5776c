"""A store on SQLite, with one thread that writes and one that reads."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from studio.store import intents
from studio.store.errors import lease_lost
from studio.store.protocol import TurnLease
from studio.store.sql.rows import STEP_WIDTH, StepRows
from studio.store.sql.store import SqlStore
from studio.store.sql.workers import StoreJob
from studio.store.sqlite.journal import SqliteJournal
from studio.store.sqlite.step_rows import fits_one_statement, put_steps_if_held_sql
from studio.store.sqlite.workers import reader_for, writer_for

T = TypeVar("T")


class SqliteStore(SqlStore[SqliteJournal]):
    """A `Store`, which describes its methods. SQLite's one write lock keeps other writers off a chat."""

    def __init__(self, journal: SqliteJournal) -> None:
        super().__init__(journal)
        self._database = journal.database
        self._writer = writer_for(journal.database)
        self._reader = reader_for(journal.database)

    @property
    def is_reachable(self) -> bool:
        return True

    def write(
        self, about: str | Sequence[str], work: Callable[[SqliteJournal], T], *, synced: bool = False
    ) -> Awaitable[T]:
        return self._writer.submit(partial(work, self._journal), synced=synced)

    def check_writable(self) -> Awaitable[None]:
        return self._writer.submit(lambda: None)  # beginning its transaction is the test

    def has_moved(self) -> bool:
        return self._database.has_moved()

    def close(self, *, only_if_moved: bool = False) -> Awaitable[None]:
        def work() -> None:
            if not only_if_moved or self.has_moved():
                self._journal.close()

        return self._writer.submit(work, in_transaction=False)

    def _submit_reading(self, work: Callable[[], T]) -> Awaitable[T]:
        return self._reader.submit(work)

    def _append_rows(self, lease: TurnLease, rows: StepRows, synced: bool) -> Awaitable[None]:
        if not fits_one_statement(rows):
            return self._writer.submit(partial(self._write_steps, lease, rows), synced=synced)
        job = StoreJob(partial(self._write_in_one_statement, lease, rows, synced), synced)
        job.is_one_statement = True
        return self._writer.submit_job(job)

    def _write_in_one_statement(self, lease: TurnLease, rows: StepRows, synced: bool) -> None:
        sql = put_steps_if_held_sql(len(rows.values) // STEP_WIDTH, "tasks" if lease.task else "turns")
        written = self._database.write(sql, [*rows.values, lease.record.id, lease.epoch], synced=synced)
        if not written.rowcount:
            raise lease_lost()

    def _write_steps(self, lease: TurnLease, rows: StepRows) -> None:
        intents.check_lease(self._journal, lease)
        self._journal.put_step_rows(rows)
