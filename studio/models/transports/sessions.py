"""The HTTP connections of each event loop, which all transports share."""

import asyncio
import socket
import time
from collections.abc import AsyncGenerator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from studio.errors import StudioError
from studio.models.base import StreamObserver, current_observer
from studio.models.failures import RequestError
from studio.util.network import proxy_for, tls_context

_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=20)
_SETTINGS_SECONDS = 10
_ROUND_TRIP_SECONDS = 1.0  # a connection that lasts longer was not closed before the request came
# The sockets that were made for the current request. aiohttp may make them in tasks of its own, hence the list.
_new_sockets: ContextVar[list[socket.socket]] = ContextVar("new_sockets")


class _Sessions(NamedTuple):
    pooled: aiohttp.ClientSession
    unpooled: aiohttp.ClientSession
    closer: AsyncGenerator[None, None]  # the loop itself has only a weak reference to it


_sessions: dict[asyncio.AbstractEventLoop, _Sessions] = {}


async def send(method: str, url: URL, **options: Any) -> aiohttp.ClientResponse:
    """Send a request to a model's server, and once more on a new connection if a reused one closes with no reply.

    A server may close an idle connection just as a request sets out on it; llama.cpp does after each stream. That is no
    failure of the model, so it costs no retry. Raises RequestError, or what aiohttp does.
    """
    sessions = await _sessions_of_loop()
    options |= _connection_options(url)
    new_sockets: list[socket.socket] = []
    token = _new_sockets.set(new_sockets)
    began = time.monotonic()
    try:
        return await sessions.pooled.request(method, url, **options)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionError) as error:
        was_reused = not (new_sockets or isinstance(error, aiohttp.ClientConnectorError))
        if not was_reused or time.monotonic() - began > _ROUND_TRIP_SECONDS:
            raise
    finally:
        _new_sockets.reset(token)
    current_observer.get(StreamObserver()).resending()
    return await sessions.unpooled.request(method, url, **options)


async def unpooled_session() -> aiohttp.ClientSession:
    """Give a session that makes a connection for each request, which no server can have closed for being idle."""
    return (await _sessions_of_loop()).unpooled


def _make_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Make a socket for the pool, and note that the current request did not reuse one."""
    family, kind, protocol, _, _ = address
    made = socket.socket(family, kind, protocol)
    _new_sockets.get().append(made)
    return made


async def _refuse_redirect_elsewhere(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Send the request. Refuse a redirect to another server, which would get the conversation and every key."""
    response = await handler(request)
    if 300 <= response.status < 400 and (location := response.headers.get("Location") or response.headers.get("URI")):
        there = request.url.join(URL(location))
        if not is_same_server(request.url, there):
            response.close()
            address = there.with_user(None).with_query(None)
            advice = "Nothing was sent there. If you trust that server, set `api_base` to it."
            raise RequestError(f"The server redirects to {address}. {advice}", retry=False)
    return response


def is_same_server(here: URL, there: URL) -> bool:
    """Whether a redirect stays with its server, or only moves to HTTPS there, so that keys may follow it."""
    before = here.scheme, here.port
    after = there.scheme, there.port
    is_upgrade = before == ("http", 80) and after == ("https", 443)
    return there.raw_host == here.raw_host and (before == after or is_upgrade)


def _connection_options(url: URL) -> dict[str, Any]:
    """Give the proxy and the certificates for an address, as arguments of a request. Raises RequestError.

    aiohttp's `trust_env` would find a proxy too, but would also send passwords from .netrc.
    """
    try:
        return _settings_for(url.scheme, url.host_port_subcomponent, int(time.monotonic() / _SETTINGS_SECONDS))
    except StudioError as error:
        raise RequestError(str(error), retry=False) from None


@lru_cache(maxsize=64)
def _settings_for(scheme: str, host: str | None, period: int) -> dict[str, Any]:
    """Look the settings up. That takes as long as a whole request, so they are kept for one `period`."""
    proxy = proxy_for(f"{scheme}://{host}")
    is_secure = scheme == "https" or (proxy or "").startswith("https:")
    return {"proxy": proxy, "ssl": tls_context()} if is_secure else {"proxy": proxy}


async def _sessions_of_loop() -> _Sessions:
    """Give the running loop's sessions, which close when the loop shuts down."""
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        pooled = _new_session(aiohttp.TCPConnector(limit=0, socket_factory=_make_socket))
        unpooled = _new_session(aiohttp.TCPConnector(limit=0, force_close=True))
        closer = _close_with_loop(loop)
        _sessions[loop] = _Sessions(pooled, unpooled, closer)
        await anext(closer)
    return _sessions[loop]


def _new_session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=_TIMEOUT,
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=(_refuse_redirect_elsewhere,),
    )


async def _close_with_loop(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
    """Close the loop's sessions when it runs `shutdown_asyncgens`.

    The loop may belong to a program that uses the Python API and never says that it is done. asyncio has no other
    hook for a loop's end, and a waiting task would show among that program's own.
    """
    try:
        yield
    finally:
        sessions = _sessions.pop(loop)
        await sessions.pooled.close()
        await sessions.unpooled.close()
