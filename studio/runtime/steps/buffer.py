"""The steps of one drive on their way to the store.

One write is under way at a time, and it takes all that has changed since the last. So a hundred parallel calls cost
two commits and not a hundred, and no step reaches the history before one that it follows from:

    call 1   commit ──► write A (call 1) ──► call 1 starts
    call 2     commit ┐
    call 3     commit ┴─ wait for A ──► write B (calls 2 and 3) ──► both start

The steps of a write that fails go into the next.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from msgspec import Struct

from studio.core.records import Task
from studio.core.steps import Step
from studio.store.errors import LeaseLost
from studio.store.protocol import MaskJson, Store, TurnLease

T = TypeVar("T")
log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.1


class _Write(Struct):
    steps: dict[str, Step] = {}  # by span id
    tasks: list[Task] = []
    waiters: list[asyncio.Future[None]] = []
    is_synced: bool = False
    is_due: bool = False  # it starts as soon as the write before it has ended


class StepBuffer:
    """Writes each changed step within `flush_seconds`, or at once when it is asked to."""

    def __init__(self, store: Store, lease: TurnLease, mask: MaskJson, on_task: Callable[[Task], None]) -> None:
        """`on_task` is told of each task once it is stored."""
        self.on_lease_lost: Callable[[], None] | None = None  # called before those who wait for the write go on
        self.is_revoked = False
        self.flush_seconds = FLUSH_SECONDS
        self.keeps_steps = True  # or only `commit` writes them
        self._store = store
        self._lease = lease
        self._mask = mask
        self._on_task = on_task
        self._loop = asyncio.get_running_loop()
        self._next = _Write()
        self._under_way: _Write | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = False

    @property
    def is_written(self) -> bool:
        return self._is_closed or not (self._next.steps or self._under_way)

    def add(self, step: Step) -> None:
        self._next.steps[step.span.id] = step
        if self._timer is None and self.keeps_steps and not self._is_closed:
            self._timer = self._loop.call_later(self.flush_seconds, self._write_in_time)

    def commit(self, *, task: Task | None = None, synced: bool = False) -> asyncio.Future[None]:
        """Write now. The future is done when all that was added is stored, and `task` in the same transaction."""
        waiter = self._loop.create_future()
        if task:
            self._next.tasks.append(task)
        if self.is_revoked:
            waiter.set_exception(_revoked())
        elif self._is_closed:
            waiter.set_result(None)
        elif self._next.steps or task:
            self._next.waiters.append(waiter)
            self._next.is_synced |= synced
            self._write_soon()
        elif self._under_way:
            self._under_way.waiters.append(waiter)
        else:
            waiter.set_result(None)
        return waiter

    async def finish(self, write: Callable[[Collection[Step]], Awaitable[T]]) -> T:
        """Give the steps that are left to the drive's last write. Nothing is written after it."""
        try:
            while self._under_way:
                waiter = self._loop.create_future()
                self._under_way.waiters.append(waiter)
                await asyncio.gather(waiter, return_exceptions=True)  # if it fails, its steps are left for `write`
            if self.is_revoked:
                raise _revoked()
            last = self._under_way = self._next
            self._next = _Write()
            return await write(last.steps.values() if self.keeps_steps else ())
        finally:
            self.close()

    def revoke(self) -> None:
        """Write nothing more, and fail every commit, so that no call can start."""
        self.is_revoked = True
        self.close()

    def close(self) -> None:
        self._is_closed = True
        if self._timer:
            self._timer.cancel()
        error = _revoked() if self.is_revoked else None
        _wake(self._next.waiters, error)
        if self._under_way:
            _wake(self._under_way.waiters, error)

    def _write_in_time(self) -> None:
        self._timer = None
        if self._next.steps:
            self._write_soon()

    def _write_soon(self) -> None:
        self._next.is_due = True
        if self._under_way:
            return
        write = self._under_way = self._next
        self._next = _Write()
        if self._timer:  # it was set for these steps, and would only send the next ones early
            self._timer.cancel()
            self._timer = None
        try:
            written = self._store.append_steps(
                self._lease, write.steps.values(), tasks=write.tasks, mask=self._mask, synced=write.is_synced
            )
        except Exception as error:  # a step cannot be encoded
            self._end_write(error)
        else:
            asyncio.ensure_future(written).add_done_callback(lambda future: self._end_write(future.exception()))

    def _end_write(self, error: BaseException | None) -> None:
        write = self._under_way
        assert write
        self._under_way = None
        if error:
            log.debug("%d steps of trace %s could not be written yet.", len(write.steps), self._lease.turn.id)
            self._next.steps = write.steps | self._next.steps
        if isinstance(error, LeaseLost) and self.on_lease_lost:
            self.on_lease_lost()
        _wake(write.waiters, error)
        if not error:
            for task in write.tasks:
                self._on_task(task)
        if self._next.is_due and not self._is_closed:
            self._write_soon()


def _revoked() -> LeaseLost:
    return LeaseLost("This process no longer drives this work.")


def _wake(waiters: list[asyncio.Future[None]], error: BaseException | None) -> None:
    for waiter in waiters:
        if waiter.done():
            continue
        if error:
            waiter.set_exception(error)
        else:
            waiter.set_result(None)
