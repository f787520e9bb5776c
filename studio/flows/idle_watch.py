"""Calls a function once something has been out of use for a while."""

import threading
import time
from collections.abc import Callable

_POLL_SECONDS = 0.25


class IdleWatch:
    """Watches from a thread of its own, so it needs no event loop. It calls `on_idle` at most once."""

    def __init__(self, seconds: float, is_in_use: Callable[[], bool], on_idle: Callable[[], object]) -> None:
        self._cancelled = threading.Event()
        arguments = (seconds, is_in_use, on_idle)
        threading.Thread(target=self._watch, args=arguments, name="studio-idle-watch", daemon=True).start()

    def cancel(self) -> None:
        self._cancelled.set()

    def _watch(self, seconds: float, is_in_use: Callable[[], bool], on_idle: Callable[[], object]) -> None:
        last_use = time.monotonic()
        while not self._cancelled.wait(_POLL_SECONDS):
            if is_in_use():
                last_use = time.monotonic()
            elif time.monotonic() - last_use >= seconds:
                on_idle()
                return
