"""JSON in, and JSON or server-sent events out."""

import asyncio
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any, TypeVar

from aiohttp import web
from msgspec import DecodeError, ValidationError, json

T = TypeVar("T")

MAX_BACKLOG_BYTES = 8 << 20
STALL_SECONDS = 60.0
KEEP_ALIVE_SECONDS = 15.0
BATCH_SECONDS = 0.025
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_encoder = json.Encoder()


class HttpError(Exception):
    """The one kind of error whose text reaches a caller."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    @property
    def body(self) -> dict[str, Any]:
        """In the shape that OpenAI's clients read."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "code": self.code}}


def bad_request(message: str) -> HttpError:
    return HttpError(400, "bad_request", message)


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=_encoder.encode(value), status=status, content_type="application/json")


async def read_body(request: web.Request, shape: type[T]) -> T:
    limit = request.client_max_size
    too_large = HttpError(413, "too_large", f"A request may hold at most {limit:,} bytes.")
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        async with asyncio.timeout(STALL_SECONDS):
            data = await request.read()
        return json.decode(data.removeprefix(BOM_UTF8) or b"{}", type=shape)
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise HttpError(408, "too_slow", f"The request did not arrive within {STALL_SECONDS:g} seconds.") from None
    except ValidationError as error:
        raise bad_request(f"The request does not fit this route: {error}.") from None
    except (DecodeError, UnicodeDecodeError, RecursionError, web.RequestPayloadError):
        raise bad_request("The request's body is not valid JSON in UTF-8, or is nested too deeply.") from None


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
            self._cut_off()
            return
        self._backlog += b"data: %b\n\n" % _encoder.encode(value)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._ready.set)

    def end(self) -> None:
        self._ended = True
        self._ready.set()

    async def send(self, headers: dict[str, str] | None = None) -> web.StreamResponse:
        """Until `end` is called and all is written, or the reader has gone."""
        response = web.StreamResponse(headers=_STREAM_HEADERS | (headers or {}))
        try:
            await response.prepare(self._request)
            while not await self._send_batch(response):
                pass
        except (ConnectionError, TimeoutError):
            self._cut_off()
        finally:
            self._ended, self._backlog = True, bytearray()
        return response

    async def _send_batch(self, response: web.StreamResponse) -> bool:
        """Whether it was the last."""
        with suppress(TimeoutError):
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                await self._ready.wait()
        self._ready.clear()
        data, is_last = bytes(self._backlog), self._ended
        self._backlog, self._timer, self._writing = bytearray(), None, True
        async with asyncio.timeout(STALL_SECONDS):
            await (response.write_eof(data) if is_last else response.write(data or b": keep-alive\n\n"))
        self._writing = False
        return is_last

    def _cut_off(self) -> None:
        self._backlog = bytearray()
        self.end()
        if transport := self._request.transport:
            transport.abort()
