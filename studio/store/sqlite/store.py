"""A store on SQLite: each intent is a job for the writer's thread, and each read one for the reader's."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from copy import copy
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from studio.core.failures import Failure
from studio.core.records import Rating, Task, Turn, TurnStatus
from studio.core.steps import FlowStep, LateResult, Step
from studio.store import intents
from studio.store.journal import ChatRecords, Journal, has_abandoned_work
from studio.store.protocol import Changes, Claim, MaskJson, TaskEnding, TurnLease
from studio.store.sqlite.journal import SqliteJournal
from studio.store.sqlite.rows import StepRows
from studio.store.sqlite.workers import reader_for, writer_for

P = ParamSpec("P")
T = TypeVar("T")


class SqliteStore:
    """A `Store`, which describes its methods. SQLite's one write lock keeps other writers off a chat."""

    def __init__(self, journal: SqliteJournal) -> None:
        self._readers_journal = journal
        self._journal = journal.undecoded()
        self._database = journal.database
        self._writer = writer_for(journal.database)
        self._reader = reader_for(journal.database)

    @property
    def journal(self) -> SqliteJournal:
        return self._readers_journal

    def read(self, work: Callable[Concatenate[Journal, P], T], *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        def in_snapshot() -> T:
            with self._database.snapshot():
                return work(self._readers_journal, *args, **kwargs)

        return self._reader.submit(in_snapshot)

    def claim_turn(self, claim: Claim) -> Awaitable[TurnLease | None]:
        return self._writer.submit(partial(intents.claim_turn, self._journal, claim))

    def claim_copy(self, records: ChatRecords, task: Task | None, mask: MaskJson) -> Awaitable[TurnLease]:
        def work() -> TurnLease:
            is_new = self._journal.add_chat(records, mask=mask)
            assert is_new, "a copy has ids of its own"
            return intents.claim_stored(self._journal, records.turns[-1], task)

        return self._writer.submit(work)

    def claim_due_task(self, task_id: str) -> Awaitable[Changes]:
        return self._writer.submit(partial(intents.claim_due_task, self._journal, task_id))

    def claim_waiting(self, chat_id: str, span_id: str) -> Awaitable[TurnLease | None]:
        return self._writer.submit(partial(intents.claim_waiting, self._journal, chat_id, span_id))

    def append_steps(
        self,
        lease: TurnLease,
        steps: Collection[Step],
        *,
        tasks: Sequence[Task] = (),
        mask: MaskJson = bytes,
        synced: bool = False,
    ) -> Awaitable[None]:
        rows = StepRows(steps, mask)
        copies = [copy(task) for task in tasks]

        def work() -> None:
            self._write_steps(lease, rows)
            for task in copies:
                self._journal.put_task(task)

        return self._writer.submit(work, synced=synced)

    def finish_turn(self, lease: TurnLease, steps: Collection[Step], mask: MaskJson = bytes) -> Awaitable[Changes]:
        rows = StepRows(steps, mask)

        def work() -> Changes:
            self._write_steps(lease, rows)
            return intents.finish_turn(self._journal, lease.turn)

        return self._writer.submit(work)

    def finish_task(
        self, lease: TurnLease, steps: Collection[Step], ending: TaskEnding | None, mask: MaskJson = bytes
    ) -> Awaitable[Changes]:
        rows = StepRows(steps, mask)

        def work() -> Changes:
            assert lease.task
            self._write_steps(lease, rows)
            return intents.finish_task(self._journal, lease.task, ending)

        return self._writer.submit(work)

    def abort(self, lease: TurnLease, status: TurnStatus, reason: Failure) -> Awaitable[Changes]:
        return self._writer.submit(partial(intents.abort, self._journal, lease, status, reason))

    def release(self, lease: TurnLease) -> None:
        self._journal.release(lease.record.id)

    def request_stop(self, chat_id: str, span_id: str | None, reason: Failure) -> Awaitable[Changes]:
        return self._writer.submit(partial(intents.request_stop, self._journal, chat_id, span_id, reason))

    def cancel_task(self, task_id: str, reason: Failure) -> Awaitable[Changes]:
        return self._writer.submit(partial(intents.cancel_task, self._journal, task_id, reason))

    async def recover(self) -> list[Turn]:
        if not await self.read(has_abandoned_work):  # as a rule there is none, and the lock is not needed
            return []
        return await self._writer.submit(partial(intents.recover, self._journal))

    def add_late_result(self, span_id: str, late: LateResult, mask: MaskJson = bytes) -> Awaitable[None]:
        def work() -> None:
            step = self._journal.step(span_id)
            if isinstance(step, FlowStep):
                step.late_result = late
                StepRows([step], mask).write(self._database.transaction_connection)

        return self._writer.submit(work)

    def rate_turn(self, trace_id: str, rating: Rating, note: str = "", mask: MaskJson = bytes) -> Awaitable[Turn]:
        return self._writer.submit(partial(intents.rate_turn, self._journal, trace_id, rating, note, mask))

    def put_blob(self, chat_id: str, data: bytes) -> Awaitable[str]:
        return self._writer.submit(partial(self._journal.put_blob, chat_id, data))

    def blob(self, digest: str) -> Awaitable[bytes]:
        return self._reader.submit(partial(self._journal.blob, digest))

    def check_writable(self) -> Awaitable[None]:
        return self._writer.submit(lambda: None)  # beginning its transaction is the test

    def has_moved(self) -> bool:
        return self._database.has_moved()

    def close(self, *, only_if_moved: bool = False) -> Awaitable[None]:
        def work() -> None:
            if not only_if_moved or self.has_moved():
                self._journal.close()

        return self._writer.submit(work, in_transaction=False)

    def _write_steps(self, lease: TurnLease, rows: StepRows) -> None:
        intents.check_lease(self._journal, lease)
        rows.write(self._database.transaction_connection)
