"""The time that counts toward a run's `timeout`. It stands still while any step of the turn is paused."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Clock:
    """The event loop's time, less the time spent paused.

    A limit of 10 s that is set at 0 s, with a pause from 4 s to 9 s, expires at 15 s.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._limits: dict[asyncio.Timeout, float] = {}  # each with its end, on this clock
        self._pauses = 0
        self._paused_at = 0.0
        self._paused_seconds = 0.0

    def now(self) -> float:
        loop_time = self._paused_at if self._pauses else self._loop.time()
        return loop_time - self._paused_seconds

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """Time the block out after so many seconds on this clock."""
        async with asyncio.timeout(None if self._pauses else seconds) as limit:
            self._limits[limit] = self.now() + seconds
            try:
                yield limit
            finally:
                del self._limits[limit]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the clock for the block. Pauses may overlap."""
        if not self._pauses:
            self._paused_at = self._loop.time()
        self._pauses += 1
        self._reschedule()
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._paused_seconds += self._loop.time() - self._paused_at
            self._reschedule()

    def _reschedule(self) -> None:
        for limit, end in self._limits.items():
            if not limit.expired():
                limit.reschedule(None if self._pauses else end + self._paused_seconds)
