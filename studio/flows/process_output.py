"""Reads what a worker writes to its own standard streams: `os.system`, C libraries, flows' threads, and crashes."""

import codecs
import os
import select
import sys
import threading
from collections.abc import Callable
from typing import IO

from studio.flows.worker.protocol import READ_BYTES

_TAIL_CHARS = 4000


class ProcessOutput:
    def __init__(self, pipe: IO[bytes], on_text: Callable[[str], None]) -> None:
        self.tail = ""
        self._pipe = pipe
        self._on_text = on_text
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = threading.Lock()
        self._has_ended = False
        if sys.platform != "win32":
            self._waiting_data = select.poll()
            self._waiting_data.register(pipe)
        self._thread = threading.Thread(target=self._follow, name="studio-flows-output", daemon=True)
        self._thread.start()

    def catch_up(self) -> None:
        """Take what has been written by now, so that it reaches the call that is about to end."""
        if sys.platform != "win32":
            with self._lock:
                if not self._has_ended and self._waiting_data.poll(0):
                    self._read()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _follow(self) -> None:
        if sys.platform == "win32":  # where a pipe cannot be polled
            while not self._has_ended:
                self._read()
        else:
            arrival = select.poll()
            arrival.register(self._pipe)
            while not self._has_ended:
                arrival.poll()
                self.catch_up()
        self._pipe.close()

    def _read(self) -> None:
        chunk = os.read(self._pipe.fileno(), READ_BYTES)
        self._has_ended = not chunk
        if text := self._decoder.decode(chunk):
            self.tail = (self.tail + text)[-_TAIL_CHARS:]
            self._on_text(text)
