"""One pool of HTTP connections for each event loop, shared by both transports."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextvars import ContextVar
from typing import Any, Literal
from weakref import WeakSet

import aiohttp

from studio.models.base import StreamObserver, current_progress

_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=20)
_ROUND_TRIP_SECONDS = 1.0  # a connection that lasts longer was not closed before the request came
_connection: ContextVar[Literal["any", "is old", "must be new"]] = ContextVar("connection", default="any")
_sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]] = {}

# asyncio allocates 256 kB for each read of a socket. glibc maps and unmaps a block of that size every time, until the
# process has once freed a larger one.
bytes(1024 * 1024)


class _Pool(aiohttp.TCPConnector):
    def __init__(self) -> None:
        super().__init__(limit=0)
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, req: aiohttp.ClientRequest, traces: Any, timeout: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(req, traces, timeout)
        while _connection.get() == "must be new" and connection.protocol in self._used:
            connection.close()
            connection = await super().connect(req, traces, timeout)
        if connection.protocol in self._used:
            _connection.set("is old")
        else:
            self._used.add(connection.protocol)
        return connection


async def _past_old_connections(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A server may close an idle connection just as a request sets out on it; llama.cpp does after each stream.

    That is no failure of the model, so the request goes out once more, on a new connection, and costs no retry.
    """
    _connection.set("any")
    began = time.monotonic()
    try:
        return await send(request)
    except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionError):
        if _connection.get() != "is old" or time.monotonic() - began > _ROUND_TRIP_SECONDS:
            raise
    current_progress.get(StreamObserver()).resending()
    _connection.set("must be new")
    return await send(request)


async def shared_session() -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if loop not in _sessions or _sessions[loop][0].closed:
        session = aiohttp.ClientSession(
            connector=_Pool(),
            timeout=_TIMEOUT,
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_past_old_connections,),
        )
        closer = _close_with_loop(loop, session)
        _sessions[loop] = (session, closer)
        await anext(closer)
    return _sessions[loop][0]


async def _close_with_loop(
    loop: asyncio.AbstractEventLoop, session: aiohttp.ClientSession
) -> AsyncGenerator[None, None]:
    """A loop that shuts down finishes its open generators, and has no other hook."""
    try:
        yield
    finally:
        if loop in _sessions and _sessions[loop][0] is session:
            del _sessions[loop]
        await session.close()
