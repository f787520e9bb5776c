"""What an MCP server offers."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct

from studio.runtime.mcp.errors import McpError

if TYPE_CHECKING:
    from mcp import Client

_MAX_PAGES = 1000


class ServerListing(Struct, frozen=True):
    """A server's tools, and what it tells a model about using them."""

    tools: list[dict[str, Any]]  # each has a `name`, a `description` and a `schema`, as the history stores it
    instructions: str = ""


async def read_listing(client: "Client", server: str) -> ServerListing:
    """Read every page of the server's list of tools."""
    tools: list[dict[str, Any]] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            tools.append({"name": tool.name, "description": tool.description or "", "schema": tool.input_schema})
        cursor = page.next_cursor
        if not cursor:
            return ServerListing(tools, (client.instructions or "").strip())
    raise McpError(f"The tool list of the MCP server {server} does not end.")
