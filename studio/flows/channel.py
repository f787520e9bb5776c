"""Studio's end of a socket to a worker. Nothing here holds up its caller for more than a moment."""

import socket
import threading
from collections import deque
from contextlib import suppress

from studio.flows.worker.protocol import READ_BYTES, Decoder, Message

MOMENT_SECONDS = 0.001
TICK_SECONDS = 0.25


class Channel:
    def __init__(self, connected: socket.socket) -> None:
        # Two handles of one socket, because each has one time-out.
        self._hasty = connected
        self._patient = connected.dup()
        self._hasty.settimeout(MOMENT_SECONDS)
        self._patient.settimeout(TICK_SECONDS)
        self._decoder = Decoder()
        self._lock = threading.Lock()
        self._unsent: deque[memoryview] = deque()

    def send(self, parts: list[bytes]) -> None:
        """Send now what the socket takes, and the rest from a thread. A worker that has gone is noticed by reading."""
        with self._lock:
            if self._unsent:
                self._unsent += map(memoryview, parts)
                return
            data = parts[0]
            try:
                sent = self._hasty.send(data)
            except TimeoutError:
                sent = 0
            except OSError:
                return
            if sent < len(data):
                self._unsent.append(memoryview(data)[sent:])
            if self._unsent or len(parts) > 1:
                self._unsent += map(memoryview, parts[1:])
                threading.Thread(target=self._send_rest, name="studio-flows-writer", daemon=True).start()

    def receive(self, *, hasty: bool = False) -> list[Message] | None:
        """Wait for a tick, or only for a moment, and give the messages that are complete. None at the end."""
        try:
            chunk = (self._hasty if hasty else self._patient).recv(READ_BYTES)
            return self._decoder.feed(chunk) if chunk else None
        except TimeoutError:
            return []
        except (OSError, ValueError, EOFError):  # also bytes that are no message
            return None

    def finish_sending(self) -> None:
        """Let the worker read the end of the stream."""
        with suppress(OSError):
            self._hasty.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        with self._lock:
            self._hasty.close()
            self._patient.close()

    def _send_rest(self) -> None:
        while True:
            data = self._unsent[0]
            try:
                sent = self._patient.send(data)
            except TimeoutError:
                continue
            except OSError:
                return
            with self._lock:
                if sent < len(data):
                    self._unsent[0] = data[sent:]
                    continue
                self._unsent.popleft()
                if not self._unsent:
                    return
