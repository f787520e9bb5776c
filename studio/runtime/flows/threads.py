"""Threads for work that may block for ever. All are daemons, so that a stuck flow cannot keep the program alive."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Errand = Callable[[], Callable[[], None]]  # does the work, and returns what reports it
Submit = Callable[[Errand], None]
_MAX_IDLE = 32
_WIND_DOWN_SECONDS = 2
_lock = threading.RLock()
_idle: list["Lane"] = []


class Job(Generic[T]):
    """Work on another thread. Cancelling the wait leaves the work running."""

    def __init__(self, work: Callable[[], T] | None = None) -> None:
        self._work = work
        self._waiter: asyncio.Future[None] | None = None
        self._then: Callable[[], None] | None = None
        self._result: Any = None
        self._error: BaseException | None = None
        self._unfinished = threading.Lock()
        self._unfinished.acquire()
        self.running = True

    def __await__(self) -> Generator[Any, None, T]:
        with _lock:
            if self.running:
                self._waiter = asyncio.get_running_loop().create_future()
        if self._waiter:
            yield from self._waiter
        if self._error is not None:
            raise self._error
        result: T = self._result
        return result

    def on(self, submit: Submit) -> "Job[T]":
        submit(self._run)
        return self

    def ends_within(self, seconds: float) -> bool:
        """Blocks the calling thread."""
        return self._unfinished.acquire(timeout=seconds)

    def finish(self, result: T | None, error: BaseException | None = None) -> None:
        """From any thread."""
        with _lock:
            self._result, self._error, self.running = result, error, False
            then, waiter = self._then, self._waiter
        if then:
            then()
        self._unfinished.release()
        if waiter:
            with suppress(RuntimeError):  # the waiting loop has closed
                waiter.get_loop().call_soon_threadsafe(_wake, waiter)

    def when_finished(self, then: Callable[[], None]) -> None:
        """Called on the work's thread, so also when the waiting loop has closed."""
        with _lock:
            if self.running:
                self._then = then
                return
        then()

    def _run(self) -> Callable[[], None]:
        assert self._work
        try:
            result = self._work()
        except Exception as error:
            failure = error
            return lambda: self.finish(None, failure)
        return lambda: self.finish(result)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class Lane(threading.Thread):
    """One reusable thread. While it is pinned, it stays out of the common pool."""

    def __init__(self) -> None:
        super().__init__(name="studio-lane", daemon=True)
        self._jobs: SimpleQueue[Errand | None] = SimpleQueue()
        self.load = 0
        self.pinned = False
        self.start()

    @classmethod
    def take(cls) -> "Lane":
        """Give the lane that was last used, so that work which comes one at a time stays on one thread."""
        with _lock:
            lane = _idle.pop() if _idle else None
        return lane or cls()

    def submit(self, errand: Errand) -> None:
        with _lock:
            if self in _idle:  # a connection has outlived its turn
                _idle.remove(self)
            self.load += 1
        self._jobs.put(errand)

    def run(self) -> None:
        while errand := self._jobs.get():
            report = errand()
            with _lock:
                self.load -= 1
                self.rest()
            report()  # only now, so that the next job finds this lane free
            del errand, report

    def rest(self) -> None:
        if not (self.load or self.pinned):
            if len(_idle) < _MAX_IDLE:
                _idle.append(self)
            else:
                self._jobs.put(None)


def any_lane(errand: Errand) -> None:
    Lane.take().submit(errand)


class Lanes:
    """The threads that one turn keeps, because a sqlite3 connection is tied to the thread that made it."""

    def __init__(self) -> None:
        self._pinned: list[Lane] | None = []

    def submit(self, errand: Errand) -> None:
        free = next((lane for lane in self._pinned or () if not lane.load), None)
        (free or Lane.take()).submit(errand)

    def here(self) -> Submit | None:
        """A way back to the calling thread, until the turn ends."""
        thread = threading.current_thread()
        if not isinstance(thread, Lane):
            loop = asyncio.get_running_loop()

            def submit(errand: Errand) -> None:
                loop.call_soon_threadsafe(lambda: errand()())

            return submit
        with _lock:
            if self._pinned is None:
                return None
            if not thread.pinned:
                thread.pinned = True
                self._pinned.append(thread)
        return thread.submit

    def release(self) -> None:
        with _lock:
            for lane in self._pinned or ():
                lane.pinned = False
                lane.rest()
            self._pinned = None


class LoopThread:
    """An event loop on a thread of its own, started when first used."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with _lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._loop.run_forever, name=self._name, daemon=True)
                self._thread.start()
            return self._loop

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def submit(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def wind_down(self) -> None:
        """At exit: close what the loop holds open, such as HTTP sessions."""
        if self._loop:
            wait([self.submit(self._loop.shutdown_asyncgens())], timeout=_WIND_DOWN_SECONDS)

    async def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(self.submit(coroutine))
