"""A store on PostgreSQL, with one thread that writes and a few that read."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from studio.store.errors import Unreachable, lease_lost
from studio.store.postgres.database import Use
from studio.store.postgres.journal import PostgresJournal
from studio.store.postgres.outages import Outages
from studio.store.postgres.step_rows import Append, write_fenced
from studio.store.postgres.writer import WriteJob, Writer
from studio.store.protocol import TurnLease
from studio.store.sql.rows import StepRows
from studio.store.sql.store import SqlStore
from studio.store.sql.workers import LARGEST_GROUP, JobThread, run_each

T = TypeVar("T")

_READERS = 3


class PostgresStore(SqlStore[PostgresJournal]):
    """A `Store`, which describes its methods. Once it has reached the database, it waits out any outage.

    Every commit is as safe as the server's `synchronous_commit` makes it, so `synced` changes nothing.
    """

    def __init__(self, journal: PostgresJournal) -> None:
        super().__init__(journal)
        self._database = journal.database
        self._outages = Outages(journal.database)
        write_group = Writer(journal.database, self._outages).write_group
        self._writer = JobThread("studio-history-writer", write_group, largest_group=LARGEST_GROUP)
        self._reader = JobThread("studio-history-reader", run_each, largest_group=1, threads=_READERS)

    @property
    def is_reachable(self) -> bool:
        return self._outages.current is None

    def write(
        self, about: str | Sequence[str], work: Callable[[PostgresJournal], T], *, synced: bool = False
    ) -> Awaitable[T]:
        ids = (about,) if isinstance(about, str) else about
        return self._writer.submit_job(WriteJob(partial(work, self._journal), ids, self._outages.closings, None))

    def _append_rows(self, lease: TurnLease, rows: StepRows, synced: bool) -> Awaitable[None]:
        append = Append(lease, rows)
        about = (lease.chat.id, lease.turn.id, lease.record.id)
        work = partial(self._write_steps, *append)
        return self._writer.submit_job(WriteJob(work, about, self._outages.closings, append))

    async def check_writable(self) -> None:
        """Unlike the other intents, this does not wait out an outage."""
        written = asyncio.ensure_future(self.write((), lambda journal: None))  # its receipt is the test
        try:
            while not written.done():
                if outage := self._outages.current:
                    raise Unreachable(str(outage))
                await asyncio.wait([written], timeout=0.05)
            written.result()
        finally:
            written.cancel()

    def has_moved(self) -> bool:
        return False

    def close(self, *, only_if_moved: bool = False) -> Awaitable[None]:
        """Writes that wait for an outage to end fail."""
        if only_if_moved:
            return asyncio.sleep(0)
        self._outages.closings += 1
        return self._writer.submit(self._journal.close)

    def _submit_reading(self, work: Callable[[], T]) -> Awaitable[T]:
        return self._reader.submit(partial(self._outages.outlast, Use.READER, work, self._outages.closings))

    def _write_steps(self, lease: TurnLease, rows: StepRows) -> None:
        if not write_fenced(self._database, [Append(lease, rows)]):
            raise lease_lost()
