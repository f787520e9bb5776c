"""Threads for work that may block for ever. All are daemons, so that a stuck flow cannot keep the program alive."""

import asyncio
import threading
import weakref
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future, wait
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from studio.runtime.flows.thread_folders import start_apart

T = TypeVar("T")
Errand = Callable[[], Callable[[], None]]  # does the work, and returns what reports it
Submit = Callable[[Errand], None]
_MAX_IDLE = 32
_WIND_DOWN_SECONDS = 2
_lock = threading.RLock()
_idle: dict[bool, list["Lane"]] = {False: [], True: []}  # by whether they are apart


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

    def __init__(self, apart: bool) -> None:
        """`apart` from the process's working folder, for a project's flows."""
        super().__init__(name="studio-flow", daemon=True)
        self._jobs: SimpleQueue[Errand | None] = SimpleQueue()
        self._pool = _idle[apart]
        self.load = 0
        self.pinned = False
        self.is_home = False
        if apart:
            start_apart(self)
        else:
            self.start()

    @classmethod
    def take(cls, apart: bool) -> "Lane":
        with _lock:
            lane = _idle[apart].pop() if _idle[apart] else None
        return lane or cls(apart)

    def submit(self, errand: Errand) -> None:
        with _lock:
            if self in self._pool:
                self._pool.remove(self)
            self.load += 1
        self._jobs.put(errand)

    def be_home_of(self, owner: object) -> None:
        self.is_home = True
        # The collector may run on any thread at any moment, so it must take no lock.
        weakref.finalize(owner, self._jobs.put, _leave_home)

    def run(self) -> None:
        while errand := self._jobs.get():
            report = errand()
            with _lock:
                if errand is _leave_home:
                    self.is_home = False
                else:
                    self.load -= 1
                self.rest()
            report()  # only now, so that the next job finds this lane free
            del errand, report

    def rest(self) -> None:
        if not (self.load or self.pinned or self.is_home):
            if len(self._pool) < _MAX_IDLE:
                self._pool.append(self)
            else:
                self._jobs.put(None)


def _leave_home() -> Callable[[], None]:
    return lambda: None


def any_lane(errand: Errand) -> None:
    Lane.take(apart=False).submit(errand)


class Home:
    """The thread that imports a project's flows and, when it is free, runs them.

    So a sqlite3 connection that a module opens at import works for as long as calls come one at a time.
    """

    def __init__(self, apart: bool) -> None:
        self._apart = apart
        self._lane: Lane | None = None

    def submit(self, errand: Errand) -> None:
        with _lock:
            if self._lane is None:
                self._lane = Lane.take(self._apart)
                self._lane.be_home_of(self)
            if not (self._lane.load or self._lane.pinned):
                self._lane.submit(errand)
                return
        Lane.take(self._apart).submit(errand)


class Lanes:
    """The threads that one turn keeps, because a sqlite3 connection is tied to the thread that made it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._pinned: list[Lane] | None = []

    def submit(self, errand: Errand) -> None:
        free = next((lane for lane in self._pinned or () if not lane.load), None)
        (free or self._home).submit(errand)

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

    def __init__(self, name: str, start: Callable[[threading.Thread], None] = threading.Thread.start) -> None:
        self._name = name
        self._start = start
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        with _lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._loop.run_forever, name=self._name, daemon=True)
                self._start(self._thread)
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
