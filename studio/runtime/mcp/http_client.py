"""The HTTP client for MCP servers and their authorization servers."""

from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID

from studio.project.definitions import McpInterface
from studio.runtime.mcp.errors import McpError
from studio.runtime.tools.headers import expand_variables
from studio.secrets.keys import Secrets
from studio.util.network import proxy_for, tls_context

_CONNECT_SECONDS = 30


@dataclass
class HttpReply:
    """How the server answered a task's latest message. The SDK's errors leave that out."""

    status: int | None = None  # None until a response has begun
    had_session: bool = False  # whether the message named a session


# The SDK sends each message in the context of the task that asked for it.
_reply: ContextVar[HttpReply] = ContextVar("mcp_http_reply")


def watch_replies() -> HttpReply:
    """Give an object that follows the responses to what the current task sends from now on."""
    reply = HttpReply()
    _reply.set(reply)
    return reply


def server_url(interface: McpInterface, secrets: Secrets) -> str:
    """Give the server's address, with its variables filled in. Raises StudioError. It may block on the keyring."""
    url = expand_variables(interface.url or "", secrets)
    with suppress(ValueError):
        parsed = urlsplit(url)
        if parsed.scheme in ("http", "https") and parsed.hostname:
            return url
    raise McpError(f"The `url` of the MCP server {interface.name} is no address that starts with http:// or https://.")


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
        reply.had_session = MCP_SESSION_ID in response.request.headers
