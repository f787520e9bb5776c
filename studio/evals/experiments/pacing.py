"""What holds an experiment's requests back: its `max_cost`, and the rate limits of providers."""

import asyncio
import random
import time

from studio.core.usage import Usage, format_cost
from studio.models.client import FIRST_BACKOFF, LONGEST_RETRY_AFTER
from studio.models.failures import RequestError
from studio.traces.experiments.scores import add_costs

_TOO_MANY_REQUESTS = 429
_MAX_FRUITLESS_WAITS = 5  # in a row, with no reply between them


class Spending:
    """Counts what an experiment pays, and lets a request out only while it can be afforded.

    Each request that is under way is reckoned at the price of the dearest so far. The first goes out alone.
    """

    def __init__(self, limit: float | None, spent: float | None) -> None:
        self.spent = spent
        self.refusal: str | None = None  # why no more requests go out
        self._limit = limit
        self._dearest: float | None = None
        self._under_way = 0
        self._one_ended = asyncio.Event()

    async def begin_request(self) -> None:
        """Wait until a request can be afforded. Raises RequestError if it never will be."""
        while self._limit is not None and not self._can_afford_one(self._limit):
            if not self._under_way:
                self.refusal = f"It has spent {format_cost(self.spent)}, and may spend ${self._limit:g}."
                if self.spent is None:
                    self.refusal = "A model has no price, so the cost cannot be limited."
                raise RequestError(self.refusal, retry=False)
            self._one_ended.clear()
            await self._one_ended.wait()
        self._under_way += 1

    def end_request(self, usage: Usage) -> None:
        self.spent = add_costs(self.spent, usage.cost)
        if usage.tokens:  # a request that was refused says nothing about prices
            self._dearest = max(self._dearest or 0.0, usage.cost or 0.0)
        self._under_way -= 1
        self._one_ended.set()

    def _can_afford_one(self, limit: float) -> bool:
        if self.spent is None:
            return False
        if self._dearest is None:
            return not self._under_way and self.spent < limit
        return round(self.spent + (self._under_way + 1) * self._dearest, 10) <= limit


class RateLimit:
    """Pauses all requests to one model when its provider says that they are too many."""

    def __init__(self) -> None:
        self._paused_until = 0.0
        self._fruitless_waits = 0

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self._paused_until

    async def wait(self) -> None:
        while self.is_paused:  # another refusal may have made the pause longer
            await asyncio.sleep((self._paused_until - time.monotonic()) * random.uniform(1, 1.1))

    def note_reply(self) -> None:
        self._fruitless_waits = 0

    def pause_for(self, failure: RequestError) -> float | None:
        """Begin the pause that a failure asks for, and give its seconds. None if waiting will not help."""
        if failure.status != _TOO_MANY_REQUESTS or not failure.retry or (failure.wait or 0) > LONGEST_RETRY_AFTER:
            return None
        if self._fruitless_waits >= _MAX_FRUITLESS_WAITS:
            return None
        seconds = FIRST_BACKOFF * 2.0**self._fruitless_waits if failure.wait is None else failure.wait
        self._fruitless_waits += not self.is_paused  # requests that were refused together count once
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)
        return seconds
