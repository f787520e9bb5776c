"""Carries the HTTP requests that litellm makes for us.

litellm has no one setting for its connections: some providers take a session, some a client, and some neither. All of
them end in one httpx transport, so that is where we step in, and only during our own requests. This gives every
provider our proxy and certificates, and shows what the provider really said before litellm rewords it.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import aiohttp
import httpx
from yarl import URL

from studio.models.chunks import Chunk
from studio.models.failures import RequestError, refused
from studio.models.transports import sessions
from studio.models.transports.http import connection_failure, error_body
from studio.models.transports.raw_reply import RawReply
from studio.project.definitions import LlmInterface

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
        self._responses: list[aiohttp.ClientResponse] = []
        self.is_open = True
        self.failure: RequestError | None = None  # of the latest HTTP request
        self.reply: RawReply | None = None  # to that request, once the provider has accepted it

    def unusual_ending(self) -> Chunk | None:
        return self.reply.unusual_ending() if self.reply else None

    async def send(self, request: httpx.Request) -> httpx.Response:
        body = await request.aread()
        if self._only_build:
            raise RequestBuilt(request)
        self.failure = None
        self.reply = None
        url = URL(str(request.url), encoded=True)
        with self._noting_failure():
            response = await sessions.send(
                request.method, url, data=body or None, headers=own_headers(request), allow_redirects=False
            )
            self._responses.append(response)
            headers = [(name, value) for name, value in response.raw_headers if name.lower() not in _BODY_HEADERS]
            if response.status < 400:
                self.reply = RawReply()
                return httpx.Response(response.status, headers=headers, content=self._body(response, self.reply))
            error = await error_body(response)
        self.failure = refused(response.status, error, response.headers)
        return httpx.Response(response.status, headers=headers, content=error)

    def close(self) -> None:
        self.is_open = False
        for response in self._responses:
            response.release()

    async def _body(self, response: aiohttp.ClientResponse, reply: RawReply) -> AsyncIterator[bytes]:
        with self._noting_failure():
            async for data in response.content.iter_any():
                reply.add(data)
                yield data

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
