"""One pool of HTTP connections for each event loop, shared by both transports."""

import asyncio
from collections.abc import AsyncGenerator

import aiohttp

_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=20)
_sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, AsyncGenerator[None, None]]] = {}

# asyncio allocates 256 kB for each read of a socket. glibc maps and unmaps a block of that size every time, until the
# process has once freed a larger one.
bytes(1024 * 1024)


async def shared_session() -> aiohttp.ClientSession:
    loop = asyncio.get_running_loop()
    if loop not in _sessions or _sessions[loop][0].closed:
        connector = aiohttp.TCPConnector(limit=0)
        session = aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar())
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
