"""The HTTP client for MCP servers and their authorization servers."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass

import httpx2

from studio.util.network import proxy_for, tls_context

_CONNECT_SECONDS = 30


@dataclass
class HttpReply:
    """How the server answered a task's latest message. The SDK's errors leave that out."""

    status: int | None = None  # None until a response has begun


# The SDK sends each message in the context of the task that asked for it.
_reply: ContextVar[HttpReply] = ContextVar("mcp_http_reply")


def watch_replies() -> HttpReply:
    """Give an object that follows the responses to what the current task sends from now on."""
    reply = HttpReply()
    _reply.set(reply)
    return reply


def new_client(headers: Mapping[str, str] | None = None, auth: httpx2.Auth | None = None) -> httpx2.AsyncClient:
    """Make a client with cookies and connections of its own. Reads have no limit: `tool_timeout` ends them."""
    return httpx2.AsyncClient(
        headers=headers,
        auth=auth,
        timeout=httpx2.Timeout(_CONNECT_SECONDS, read=None),
        transport=_ProxyChooser(),
        event_hooks={"response": [_note_reply]},
        trust_env=False,
    )


class _ProxyChooser(httpx2.AsyncBaseTransport):
    """Sends each request through the proxy for its address. A server and its login page may need different ones."""

    def __init__(self) -> None:
        self._tls = tls_context()
        self._by_origin: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = (request.url.scheme, request.url.netloc)
        if origin not in self._by_origin:
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
            proxy = proxy_for(str(request.url))
            self._by_origin[origin] = httpx2.AsyncHTTPTransport(verify=self._tls, proxy=proxy, limits=limits)
        return await self._by_origin[origin].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_origin.values():
            await transport.aclose()


async def _note_reply(response: httpx2.Response) -> None:
    reply = _reply.get(None)
    if reply and response.request.method == "POST":
        reply.status = response.status_code
