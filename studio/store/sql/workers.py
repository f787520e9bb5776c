"""The threads that wait for the history's lock and disk, so that no event loop does."""

import asyncio
import logging
import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)

LARGEST_GROUP = 256


class StoreJob:
    """A piece of work, and the future of the event loop that waits for it."""

    __slots__ = ("error", "future", "in_transaction", "is_one_statement", "is_synced", "result", "work")

    def __init__(self, work: Callable[[], Any], is_synced: bool = False, in_transaction: bool = True) -> None:
        self.work = work
        self.is_synced = is_synced
        self.in_transaction = in_transaction
        self.is_one_statement = False  # and so whole or undone by itself
        self.future = asyncio.get_running_loop().create_future()
        self.result: Any = None
        self.error: Exception | None = None


RunGroup = Callable[[list[StoreJob]], None]  # gives each job its result or its error


class JobThread:
    """Does jobs in their order. Those that arrive while it is busy form its next group.

    Its thread starts with the first job. It is not an executor's, since those refuse work once the program begins to
    exit, while background tasks still have to write their end.
    """

    def __init__(self, name: str, run_group: RunGroup, *, largest_group: int, threads: int = 1) -> None:
        """With several `threads` jobs overtake each other. With none they run in place, for a database in memory."""
        self._name = name
        self._run_group = run_group
        self._largest_group = largest_group
        self._threads = threads
        self._queue: SimpleQueue[StoreJob | None] | None = None
        self._starting = threading.Lock()

    def submit(
        self, work: Callable[[], T], *, synced: bool = False, in_transaction: bool = True
    ) -> "asyncio.Future[T]":
        """Queue the work. The two options matter only to the writer."""
        return self.submit_job(StoreJob(work, synced, in_transaction))

    def submit_job(self, job: StoreJob) -> "asyncio.Future[Any]":
        if not self._threads:
            self._run_group([job])
            _resolve([job])
        else:
            (self._queue or self._start()).put(job)
        return job.future

    def _start(self) -> "SimpleQueue[StoreJob | None]":
        with self._starting:
            if self._queue is None:
                queue: SimpleQueue[StoreJob | None] = SimpleQueue()
                arguments = (queue, self._run_group, self._largest_group)
                for _ in range(self._threads):
                    threading.Thread(target=_serve, args=arguments, name=self._name, daemon=True).start()
                    weakref.finalize(self, queue.put, None).atexit = False  # it ends when its worker is dropped
                self._queue = queue
            return self._queue


def run_each(jobs: list[StoreJob]) -> None:
    for job in jobs:
        try:
            job.result = job.work()
        except Exception as error:
            job.error = error


def _serve(queue: "SimpleQueue[StoreJob | None]", run_group: RunGroup, largest_group: int) -> None:
    while _serve_group(queue, run_group, largest_group):
        pass


def _serve_group(queue: "SimpleQueue[StoreJob | None]", run_group: RunGroup, largest_group: int) -> bool:
    """Wait for jobs and do them. Returns False when the worker is gone."""
    taken = [queue.get()]
    while len(taken) < largest_group and not queue.empty():
        taken.append(queue.get())
    jobs = [job for job in taken if job]
    if jobs:
        run_group(jobs)
    by_loop: dict[asyncio.AbstractEventLoop, list[StoreJob]] = {}
    for job in jobs:
        by_loop.setdefault(job.future.get_loop(), []).append(job)
    for loop, own in by_loop.items():
        try:
            loop.call_soon_threadsafe(_resolve, own)
        except RuntimeError:
            log.debug("The event loop that waited for %d jobs has closed.", len(own))
    return taken[-1] is not None


def _resolve(jobs: list[StoreJob]) -> None:
    for job in jobs:
        if job.future.cancelled():
            if job.error:
                log.debug("A job that nobody waits for failed with %s.", type(job.error).__name__)
        elif job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.result)
