"""Sending server-sent events to one reader."""

import asyncio
import logging
from contextlib import suppress

from aiohttp import web
from msgspec import json

log = logging.getLogger(__name__)


MAX_BACKLOG_BYTES = 8 << 20
STALL_SECONDS = 60.0
KEEP_ALIVE_SECONDS = 15.0
BATCH_SECONDS = 0.025
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_encoder = json.Encoder()


class EventStream:
    """Events on their way to one reader. Adding one never waits, and a reader that falls too far behind is cut off."""

    def __init__(self, request: web.Request) -> None:
        self._request = request
        self._backlog = bytearray()
        self._ready = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._writing = False
        self._ended = False

    def add(self, value: object) -> None:
        if self._ended:
            return
        if self._writing and len(self._backlog) > MAX_BACKLOG_BYTES:
            log.debug("A reader of events is cut off, %d bytes behind.", len(self._backlog))
            self._cut_off()
            return
        self._backlog += b"data: %b\n\n" % _encoder.encode(value)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._ready.set)

    def end(self) -> None:
        self._ended = True
        self._ready.set()

    async def send(self, headers: dict[str, str] | None = None) -> web.StreamResponse:
        """Write the events until `end` is called and all is written, or the reader has gone."""
        response = web.StreamResponse(headers=_STREAM_HEADERS | (headers or {}))
        try:
            await response.prepare(self._request)
            while not await self._send_batch(response):
                pass
        except (ConnectionError, TimeoutError) as error:
            log.debug("A reader of events has gone: %s", type(error).__name__)
            self._cut_off()
        finally:
            self._ended = True
            self._backlog = bytearray()
        return response

    async def _send_batch(self, response: web.StreamResponse) -> bool:
        """Wait for events and write them, or a keep-alive. Returns whether that was the last batch."""
        with suppress(TimeoutError):
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                await self._ready.wait()
        self._ready.clear()
        data = bytes(self._backlog)
        is_last = self._ended
        self._backlog = bytearray()
        self._timer = None
        self._writing = True
        async with asyncio.timeout(STALL_SECONDS):
            if is_last:
                await response.write_eof(data)
            else:
                await response.write(data or b": keep-alive\n\n")
        self._writing = False
        return is_last

    def _cut_off(self) -> None:
        """Drop the backlog and the connection."""
        self._backlog = bytearray()
        self.end()
        if transport := self._request.transport:
            transport.abort()
