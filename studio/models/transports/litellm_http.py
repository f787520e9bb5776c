"""Carries the HTTP requests that litellm makes for us.

litellm has no one setting for its connections: some providers take a session, some a client, and some neither. All of
them end in one httpx transport, so that is where we step in, and only during our own requests. This gives every
provider our proxy and certificates, and shows what the provider really said before litellm rewords it.
"""

import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import aiohttp
import httpx
from yarl import URL

from studio.models.chunks import Chunk, ChunkChoice
from studio.models.endings import is_whole
from studio.models.failures import RequestError, refused
from studio.models.transports.http import connection_failure, error_body
from studio.models.transports.sessions import connection_options, shared_session
from studio.project.definitions import LlmInterface

# What providers call the reason for a reply's end. The first counts: vLLM also has a `stop_reason`, of another meaning.
_REASON_FIELDS = (b"finish_reason", b"finishReason", b"stopReason", b"stop_reason", b"done_reason")
_MESSAGE_FIELDS = (b"finishMessage", b"blockReasonMessage", b"explanation")
_FIELDS = (*_REASON_FIELDS, *_MESSAGE_FIELDS, b"blockReason", b"refusal")
_ENDING_FIELD = re.compile(rb'"(%b)":\s*("(?:[^"\\]|\\.){1,2000}")' % b"|".join(_FIELDS))
_OVERLAP = 2100  # bytes that are searched again, for a field that arrives in two parts
_BODY_HEADERS = (b"content-encoding", b"content-length", b"transfer-encoding")  # aiohttp has decoded the body


class RequestBuilt(BaseException):
    """Stops litellm just before it sends a request. It is no Exception, which litellm would handle as a failure."""

    def __init__(self, request: httpx.Request) -> None:
        self.request = request


class Traffic:
    """What passed between litellm and the provider for one model request."""

    def __init__(self, interface: LlmInterface, only_build: bool) -> None:
        self._interface = interface
        self._only_build = only_build
        self._fields: dict[bytes, str] = {}
        self._responses: list[aiohttp.ClientResponse] = []
        self.is_open = True
        self.failure: RequestError | None = None  # of the latest HTTP request

    def unusual_ending(self) -> Chunk | None:
        """Give the provider's own reason, if the model did not simply finish. litellm calls most of these `stop`."""
        reason = self._first_of(_REASON_FIELDS)
        message = self._first_of(_MESSAGE_FIELDS)
        if blocked := self._fields.get(b"blockReason"):  # Gemini, of a prompt
            reason = "refusal"
            message = f"{blocked}. {message}" if message else blocked
        elif b"refusal" in self._fields:
            reason = "refusal"
            message = self._fields[b"refusal"]
        if reason is None or is_whole(reason):
            return None
        return Chunk([ChunkChoice(finish_reason=reason, finish_message=message)])

    async def send(self, request: httpx.Request) -> httpx.Response:
        body = await request.aread()
        if self._only_build:
            raise RequestBuilt(request)
        self.failure = None
        self._fields.clear()
        url = URL(str(request.url), encoded=True)
        session = await shared_session()
        with self._noting_failure():
            options = {"headers": own_headers(request), "allow_redirects": False, **connection_options(url)}
            response = await session.request(request.method, url, data=body or None, **options)
            self._responses.append(response)
            headers = [(name, value) for name, value in response.raw_headers if name.lower() not in _BODY_HEADERS]
            if response.status < 400:
                return httpx.Response(response.status, headers=headers, content=self._body(response))
            error = await error_body(response)
        self.failure = refused(response.status, error, response.headers)
        return httpx.Response(response.status, headers=headers, content=error)

    def close(self) -> None:
        self.is_open = False
        for response in self._responses:
            response.release()

    async def _body(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        recent = b""
        with self._noting_failure():
            async for data in response.content.iter_any():
                recent = recent[-_OVERLAP:] + data
                self._note_fields(recent, len(recent) - len(data))
                yield data

    def _note_fields(self, recent: bytes, already_seen: int) -> None:
        for match in _ENDING_FIELD.finditer(recent):
            if match.end() > already_seen:
                name = match[1]
                earlier = self._fields.get(name, "") if name == b"refusal" else ""  # that one comes in pieces
                self._fields[name] = earlier + json.loads(match[2].decode(errors="replace"), strict=False)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except RequestError as failure:
            self.failure = failure
            raise
        except (aiohttp.ClientError, OSError, ValueError) as error:
            self.failure = connection_failure(error, self._interface)
            raise self.failure from None

    def _first_of(self, names: tuple[bytes, ...]) -> str | None:
        return next((self._fields[name] for name in names if name in self._fields), None)


_current: ContextVar[Traffic | None] = ContextVar("traffic", default=None)


@contextmanager
def carrying(interface: LlmInterface, only_build: bool = False) -> Iterator[Traffic]:
    """Carry the requests that litellm makes inside the block. With `only_build`, the first raises RequestBuilt."""
    traffic = Traffic(interface, only_build)
    token = _current.set(traffic)
    try:
        yield traffic
    finally:
        traffic.close()  # a task that litellm started meanwhile still sees it
        _current.reset(token)


def own_headers(request: httpx.Request) -> dict[str, str]:
    """Give a request's headers, without those that aiohttp sets to suit itself."""
    automatic = ("content-length", "transfer-encoding", "accept-encoding", "connection")
    return {name: value for name, value in request.headers.items() if name not in automatic}


def can_carry() -> bool:
    """Whether litellm uses the transport that we step into. A setting of its own turns that off."""
    import litellm

    return not litellm.disable_aiohttp_transport and os.environ.get("DISABLE_AIOHTTP_TRANSPORT", "").lower() != "true"


def install() -> None:
    """Step into litellm's transport. Call it once."""
    from litellm.llms.custom_httpx.aiohttp_transport import LiteLLMAiohttpTransport

    original: Callable[..., Awaitable[httpx.Response]] = LiteLLMAiohttpTransport.handle_async_request

    async def handle_async_request(self: Any, request: httpx.Request) -> httpx.Response:
        traffic = _current.get()
        if traffic and traffic.is_open:
            return await traffic.send(request)
        return await original(self, request)

    LiteLLMAiohttpTransport.handle_async_request = handle_async_request
