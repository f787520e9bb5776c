"""A store on SQL: each intent is a job for the writer's thread, and each read one for a reader's."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from copy import copy
from functools import partial
from typing import Concatenate, Generic, ParamSpec, TypeVar

from studio.core.failures import Failure
from studio.core.records import Rating, Task, Turn, TurnStatus
from studio.core.step_path import trace_id_of
from studio.core.steps import FlowStep, LateResult, Step
from studio.store import intents
from studio.store.journal import ChatRecords, Journal, has_abandoned_work
from studio.store.protocol import Changes, Claim, MaskJson, TaskEnding, TurnLease
from studio.store.sql.journal import SqlJournal
from studio.store.sql.rows import StepRows

P = ParamSpec("P")
T = TypeVar("T")
J = TypeVar("J", bound=SqlJournal)


class SqlStore(ABC, Generic[J]):
    """The intents of a `Store`, which describes its methods."""

    def __init__(self, journal: J) -> None:
        self._readers_journal = journal
        self._journal = journal.undecoded()

    @property
    def journal(self) -> J:
        return self._readers_journal

    @abstractmethod
    def write(self, about: str | Sequence[str], work: Callable[[J], T], *, synced: bool = False) -> Awaitable[T]:
        """Do the work in a transaction, while no other writer can change the chats that it is `about`.

        Those are named by their own ids, or by those of their turns or tasks. The work may be called again after its
        transaction was undone, so it must change nothing but the history.
        """

    @abstractmethod
    def _submit_reading(self, work: Callable[[], T]) -> Awaitable[T]: ...

    @abstractmethod
    def _write_steps(self, lease: TurnLease, rows: StepRows) -> None:
        """Write the steps of a drive within `write`. Raises LeaseLost unless it may still write."""

    @abstractmethod
    def _append_rows(self, lease: TurnLease, rows: StepRows, synced: bool) -> Awaitable[None]:
        """Write only steps. Every tool call waits for this, so it is one statement where it can be."""

    def read(self, work: Callable[Concatenate[Journal, P], T], *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        def in_snapshot() -> T:
            with self._journal.snapshot():
                return work(self._readers_journal, *args, **kwargs)

        return self._submit_reading(in_snapshot)

    def claim_turn(self, claim: Claim) -> Awaitable[TurnLease | None]:
        return self.write(claim.chat.id, lambda records: intents.claim_turn(records, claim))

    def claim_copy(self, records: ChatRecords, task: Task | None, mask: MaskJson) -> Awaitable[TurnLease]:
        def work(journal: J) -> TurnLease:
            is_new = journal.add_chat(records, mask=mask)
            assert is_new, "a copy has ids of its own"
            return intents.claim_stored(journal, records.turns[-1], task)

        return self.write(records.chat.id, work)

    def claim_due_task(self, task_id: str) -> Awaitable[Changes]:
        return self.write(task_id, lambda records: intents.claim_due_task(records, task_id))

    def claim_waiting(self, chat_id: str, span_id: str) -> Awaitable[TurnLease | None]:
        return self.write(chat_id, lambda records: intents.claim_waiting(records, chat_id, span_id))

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
        if not tasks:
            return self._append_rows(lease, rows, synced)
        copies = [copy(task) for task in tasks]

        def work(journal: J) -> None:
            self._write_steps(lease, rows)
            for task in copies:
                journal.put_task(task)

        return self.write(lease.chat.id, work, synced=synced)

    def finish_turn(self, lease: TurnLease, steps: Collection[Step], mask: MaskJson = bytes) -> Awaitable[Changes]:
        rows = StepRows(steps, mask)

        def work(journal: J) -> Changes:
            self._write_steps(lease, rows)
            return intents.finish_turn(journal, lease.turn)

        return self.write(lease.chat.id, work)

    def finish_task(
        self, lease: TurnLease, steps: Collection[Step], ending: TaskEnding | None, mask: MaskJson = bytes
    ) -> Awaitable[Changes]:
        rows = StepRows(steps, mask)

        def work(journal: J) -> Changes:
            assert lease.task
            self._write_steps(lease, rows)
            return intents.finish_task(journal, lease.task, ending)

        return self.write(lease.chat.id, work)

    def abort(self, lease: TurnLease, status: TurnStatus, reason: Failure) -> Awaitable[Changes]:
        return self.write(lease.chat.id, lambda records: intents.abort(records, lease, status, reason))

    def release(self, lease: TurnLease) -> None:
        self._journal.release(lease.record.id)

    def request_stop(self, chat_id: str, span_id: str | None, reason: Failure) -> Awaitable[Changes]:
        return self.write(chat_id, lambda records: intents.request_stop(records, chat_id, span_id, reason))

    def cancel_task(self, task_id: str, reason: Failure) -> Awaitable[Changes]:
        return self.write(task_id, lambda records: intents.cancel_task(records, task_id, reason))

    async def recover(self) -> list[Turn]:
        if not await self.read(has_abandoned_work):  # as a rule there is none, and the lock is not needed
            return []
        return await self.write(list(self._journal.released), intents.recover)

    def add_late_result(self, span_id: str, late: LateResult, mask: MaskJson = bytes) -> Awaitable[None]:
        def work(journal: J) -> None:
            step = journal.step(span_id)
            if isinstance(step, FlowStep):
                step.late_result = late
                journal.put_step_rows(StepRows([step], mask))

        return self.write(trace_id_of(span_id), work)

    def rate_turn(self, trace_id: str, rating: Rating, note: str = "", mask: MaskJson = bytes) -> Awaitable[Turn]:
        return self.write(trace_id, lambda records: intents.rate_turn(records, trace_id, rating, note, mask))

    def put_blob(self, chat_id: str, data: bytes) -> Awaitable[str]:
        return self.write(chat_id, lambda records: records.put_blob(chat_id, data))

    def blob(self, digest: str) -> Awaitable[bytes]:
        return self._submit_reading(partial(self._journal.blob, digest))
