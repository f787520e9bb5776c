"""Trying out an MCP server, and signing in to it. The interface need not be in studio.yaml yet."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studio.project.definitions import McpInterface
from studio.runtime.mcp.errors import McpError
from studio.runtime.mcp.listing import ServerListing
from studio.runtime.mcp.servers import McpServers
from studio.runtime.mcp.tools import list_server
from studio.secrets.keys import Secrets

if TYPE_CHECKING:
    from mcp.client.oauth import UserAuth


async def check_server(
    root: Path, interface: McpInterface, inputs: Mapping[str, Any] | None = None, seconds: float = 60
) -> ServerListing:
    """Connect to the server, list its tools, and close the connection. Raises StudioError."""
    servers = McpServers(root, Secrets(root))
    try:
        return await list_server(servers, root, interface, inputs or {}, seconds)
    finally:
        await servers.aclose()


async def sign_in(root: Path, interface: McpInterface, open_url: Callable[[str], Awaitable[object]]) -> None:
    """Sign in by OAuth, and store the tokens. `open_url` must open an address in a browser on this machine.

    Raises StudioError if the user declines, or has not finished in five minutes.
    """
    from mcp.client.oauth import authorize_in_browser

    from studio.runtime.mcp.oauth import missing_scopes

    async with _auth_of(root, interface) as auth:
        await authorize_in_browser(auth, missing_scopes(auth), open_url=open_url)


async def sign_out(root: Path, interface: McpInterface) -> None:
    """Delete the stored tokens, and ask the server to revoke them."""
    async with _auth_of(root, interface) as auth:
        await auth.delete_tokens()


async def is_signed_in(root: Path, interface: McpInterface) -> bool:
    """Whether runs would use stored tokens that are valid or can be refreshed. No server is asked."""
    if _why_no_sign_in(interface):
        return False
    async with _auth_of(root, interface) as auth:
        return (await auth.status()).state == "authorized"


def _why_no_sign_in(interface: McpInterface) -> str | None:
    from studio.runtime.mcp.oauth import credential_headers

    if not interface.url:
        return f"The MCP server {interface.name} has a `command`. Only one with a `url` has a sign-in."
    if headers := credential_headers(interface):
        return f"The MCP server {interface.name} is sent the header {min(headers)}. Remove that to sign in instead."
    return None


@asynccontextmanager
async def _auth_of(root: Path, interface: McpInterface) -> AsyncIterator["UserAuth"]:
    """Give the SDK's object for the server's tokens, and turn its errors into ours."""
    from mcp.client.oauth import OAuthError

    from studio.runtime.mcp.failures import oauth_error
    from studio.runtime.mcp.http_client import server_url
    from studio.runtime.mcp.oauth import user_auth

    if reason := _why_no_sign_in(interface):
        raise McpError(reason)
    secrets = Secrets(root)
    url = await asyncio.to_thread(server_url, interface, secrets)
    try:
        yield user_auth(root, url, secrets)
    except OAuthError as error:
        explained = oauth_error(interface, error)
        raise explained.reworded(explained.reason, secrets.mask(str(explained))) from None
