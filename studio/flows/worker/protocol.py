"""What Studio and a worker exchange: messages on two sockets, and a few bytes of shared memory.

A message is a dict of plain values, written by `marshal` after its length. A request has a `slot`, which is its
number, and a `do`. Each message about it has the same `slot`, and one of these:

    printed, cut   text that the flow printed; how many characters were dropped so far
    path, connection   what the flow gave to `use_database`
    outcome        the request has ended: "done" with a `value`, "raised" with an `error`, "unsendable" with a
                   `reason`, or "declined"

The express socket carries one request at a time, which the thread that reads it also runs. That saves a switch of
threads. All other requests go over the general socket.
"""

import marshal
import mmap
import time
from typing import Any

Message = dict[str, Any]

ROOT_VARIABLE = "STUDIO_PROJECT"  # holds the project's folder in a worker's environment
BOARD_BYTES = 1 << 20
READ_BYTES = 1 << 16
_MARSHAL_VERSION = 4  # every supported Python reads it
_LENGTH_BYTES = 8
_DEBUGGED = 16
_FIRST_SLOT = 18
_WITHDRAWN = 1
_CANCELLED = 2


def encode(message: Message) -> bytes:
    """Write a message. Raises ValueError if it holds anything but plain values."""
    data = marshal.dumps(message, _MARSHAL_VERSION)
    return len(data).to_bytes(_LENGTH_BYTES, "little") + data


class Decoder:
    """Cuts a stream of bytes into messages."""

    def __init__(self) -> None:
        self._data = bytearray()

    def feed(self, chunk: bytes) -> list[Message]:
        """Give the messages that this chunk completes."""
        data = self._data
        data += chunk
        messages = []
        while data:
            end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
            if len(data) < end:
                break
            messages.append(marshal.loads(memoryview(data)[_LENGTH_BYTES:end]))
            del data[:end]
        return messages


class Board:
    """Memory that both processes see, so that Studio can tell what has started while the worker cannot answer.

    Each request has two bytes, and each side writes its own before it reads the other's:

        worker   marks it as started, and runs it unless it is withdrawn
        Studio   marks it as withdrawn, and a moment later looks whether it has started

    So a request that Studio then finds unstarted never runs.
    """

    def __init__(self, memory: mmap.mmap) -> None:
        self._memory = memory
        self._last_starts = memoryview(memory)[:_DEBUGGED].cast("d")  # of plain and of async work

    def note_progress(self, is_async: bool) -> None:
        self._last_starts[is_async] = time.monotonic()

    def last_progress(self, is_async: bool) -> float:
        """Give when work of that kind last started, by `time.monotonic`. It is 0 until the worker is ready."""
        return self._last_starts[is_async]

    @property
    def is_debugged(self) -> bool:
        return bool(self._memory[_DEBUGGED])

    @is_debugged.setter
    def is_debugged(self, value: bool) -> None:
        self._memory[_DEBUGGED] = value

    def clear(self, slot: int) -> None:
        self._memory[_FIRST_SLOT + 2 * slot] = self._memory[_FIRST_SLOT + 2 * slot + 1] = 0

    def claim(self, slot: int, is_async: bool) -> bool:
        """Mark the request as started, and say whether it may run."""
        self._memory[_FIRST_SLOT + 2 * slot] = 1
        self.note_progress(is_async)
        return not self._memory[_FIRST_SLOT + 2 * slot + 1]

    def has_started(self, slot: int) -> bool:
        return bool(self._memory[_FIRST_SLOT + 2 * slot])

    def withdraw(self, slot: int) -> None:
        """Keep the request from starting."""
        self._memory[_FIRST_SLOT + 2 * slot + 1] = _WITHDRAWN

    def cancel(self, slot: int) -> None:
        """Keep the request from starting, and end it if it is a query."""
        self._memory[_FIRST_SLOT + 2 * slot + 1] = _CANCELLED

    def is_cancelled(self, slot: int) -> bool:
        return self._memory[_FIRST_SLOT + 2 * slot + 1] == _CANCELLED
