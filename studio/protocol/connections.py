"""What testing the connection to an MCP server or an API has shown."""

from msgspec import Struct


class FoundTool(Struct, frozen=True):
    """A tool of an MCP server, or an operation of an API."""

    name: str  # without `MCP__<server>__` or `API__<interface>__`
    summary: str
    method: str = ""  # of an operation


class Connection(Struct, frozen=True):
    """The tools that can be chosen, and a sentence on the connection."""

    tools: list[FoundTool]
    message: str
    has_failed: bool = False  # an API's operations are known from its file, even when nobody answers
    is_signed_in: bool = False
