"""Noticing the stops that other processes have asked for in the store."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct

from studio.store.journal import Journal, StopRequest
from studio.store.protocol import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25


class _Watch(Struct, eq=False):
    drives: int = 0
    timer: asyncio.TimerHandle | None = None


class StopWatcher:
    """Polls once for each event loop that drives something, however many drives that has."""

    def __init__(self, store: Store, on_request: Callable[[StopRequest], object]) -> None:
        self._store = store
        self._on_request = on_request
        self._watches: dict[asyncio.AbstractEventLoop, _Watch] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch for stop requests until the block ends."""
        loop = asyncio.get_running_loop()
        watch = self._watches.get(loop)
        if watch is None:
            watch = _Watch()
            self._watches[loop] = watch
            watch.timer = loop.call_later(POLL_SECONDS, self._poll, watch)
        watch.drives += 1
        try:
            yield
        finally:
            watch.drives -= 1
            if watch.drives == 0:
                assert watch.timer
                watch.timer.cancel()
                del self._watches[loop]

    def _poll(self, watch: _Watch) -> None:
        reading = asyncio.ensure_future(self._store.read(_stop_requests))
        reading.add_done_callback(partial(self._on_polled, watch))

    def _on_polled(self, watch: _Watch, reading: asyncio.Future[list[StopRequest]]) -> None:
        if error := reading.exception():
            log.debug("The stop requests cannot be read: %s", error)
        elif watch.drives:
            for request in reading.result():
                self._on_request(request)
        if watch.drives:
            watch.timer = reading.get_loop().call_later(POLL_SECONDS, self._poll, watch)


def _stop_requests(journal: Journal) -> list[StopRequest]:
    return journal.stop_requests()
