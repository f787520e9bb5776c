"""The connections to a project's MCP servers.

A server is started when it is first needed. One task owns its connection from start to end, on a thread of its own,
so that it outlives the event loop of any caller.
"""

import asyncio
import atexit
import logging
import os
import re
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from studio.project.definitions import McpInterface
from studio.project.python.environment import means_project_python, project_python
from studio.project.uses import VARIABLE
from studio.runtime.flows.threads import LoopThread
from studio.secrets.detection import names_a_secret
from studio.secrets.keys import Secrets

if TYPE_CHECKING:
    from mcp import Client, StdioServerParameters
    from mcp.types import ContentBlock

T = TypeVar("T")
log = logging.getLogger(__name__)
_THREAD = LoopThread("studio-mcp")
_STDERR_BYTES = 2000
_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".sh")  # not data files, which a server may write itself
_MAX_PAGES = 1000
_CLOSE_SECONDS = 5
# The MCP SDK's own defaults. A read may take long, because a server can hold its response stream open.
_HTTP_SECONDS = 30
_HTTP_READ_SECONDS = 300


class McpError(Exception):
    """A server could not be used, or its tool reported an error."""

    def __init__(self, reason: str, cause: str | None = None, is_disconnected: bool = False) -> None:
        """A model may be told `reason`. `cause` adds what the server's process said, which can quote any data."""
        super().__init__(cause or reason)
        self.reason = reason
        self.cause = cause
        self.is_disconnected = is_disconnected  # the server went away during a request


class _Server:
    """One connection to a server, and the task that owns it."""

    def __init__(
        self, interface: McpInterface, connect: Callable[[AsyncExitStack, TextIO], Awaitable["Client"]]
    ) -> None:
        self.interface = interface
        self.failure: BaseException | None = None
        self.client: Client | None = None
        self.start_ended = asyncio.Event()  # it is ready, or has failed
        self.closing = asyncio.Event()
        self.stderr = ""
        self.users = 0  # requests in flight
        self.fingerprint: object = None
        self.task = asyncio.create_task(self._own_connection(connect))

    async def _own_connection(self, connect: Callable[[AsyncExitStack, TextIO], Awaitable["Client"]]) -> None:
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as stderr:
            try:
                async with AsyncExitStack() as stack:
                    self.client = await connect(stack, stderr)
                    self.start_ended.set()
                    await self.closing.wait()
            except Exception as error:
                log.info("The connection to the MCP server %s failed: %s.", self.interface.name, type(error).__name__)
                self.failure = error
            finally:
                stderr.seek(max(os.fstat(stderr.fileno()).st_size - _STDERR_BYTES, 0))
                self.stderr = stderr.read().strip()
                self.client = None
                self.start_ended.set()

    async def close(self) -> None:
        self.closing.set()
        if not self.start_ended.is_set():
            self.task.cancel()
        await asyncio.wait([self.task])


class McpServers:
    """Starts, reuses and closes the MCP servers of one project."""

    def __init__(self, root: Path, secrets: Secrets) -> None:
        self._root = root
        self._secrets = secrets
        self._servers: dict[str, _Server] = {}  # the current one for each name
        self._running: set[_Server] = set()  # also those that were replaced, and still finish their requests

    async def tools(self, interface: McpInterface) -> list[dict[str, Any]]:
        """List the server's tools. It is restarted first if its script or `.env` has changed."""

        async def list_all(client: "Client") -> list[dict[str, Any]]:
            tools: list[dict[str, Any]] = []
            cursor = None
            for _ in range(_MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                for tool in page.tools:
                    description = tool.description or ""
                    tools.append({"name": tool.name, "description": description, "schema": tool.input_schema})
                cursor = page.next_cursor
                if not cursor:
                    return tools
            raise McpError(f"The tool list of the MCP server {interface.name} does not end.")

        try:
            return await _THREAD.run(self._use(interface, list_all, self._fingerprint(interface)))
        except McpError as error:
            if not error.is_disconnected:
                raise
        # Unlike a call, listing is safe to repeat.
        log.info("The MCP server %s had ended while idle, and is started again.", interface.name)
        return await _THREAD.run(self._use(interface, list_all))

    async def call(self, interface: McpInterface, name: str, arguments: dict[str, Any]) -> Any:
        """Call a tool, and give its text or else its structured result. Raises McpError."""
        result = await _THREAD.run(self._use(interface, lambda client: client.call_tool(name, arguments)))
        parts = [_text_of(part) for part in result.content]
        if result.is_error:
            raise McpError(self._secrets.mask("\n".join(parts)) or "The tool reported an error.")
        return "\n".join(parts) if parts else result.structured_content

    def scripts(self, interface: McpInterface) -> list[Path]:
        """Give the files of code that the server's command names."""
        files = [self._root / word for word in interface.command if word.endswith(_SCRIPTS)]
        return [file for file in files if file.is_file()]

    async def aclose(self) -> None:
        if self._running:
            atexit.unregister(self._close_at_exit)
            await _THREAD.run(self._close_all())

    def _close_at_exit(self) -> None:
        _THREAD.submit(self._close_all()).result()

    async def _close_all(self) -> None:
        servers = self._running
        self._running = set()
        self._servers = {}
        if servers:
            await asyncio.wait([asyncio.create_task(server.close()) for server in servers], timeout=_CLOSE_SECONDS)

    async def _use(
        self, interface: McpInterface, action: Callable[["Client"], Awaitable[T]], fingerprint: object = None
    ) -> T:
        """Do the action on the current server, which stays open until the action has ended."""
        server = self._current_server(interface, fingerprint)
        server.users += 1
        try:
            return await self._request(server, action)
        finally:
            server.users -= 1
            self._close_if_unused(server)

    def _close_if_unused(self, server: _Server) -> None:
        """Close a server that has been replaced, once its last request has ended."""
        if not server.users and self._servers.get(server.interface.name) is not server:
            server.closing.set()

    def _fingerprint(self, interface: McpInterface) -> object:
        """Give a value that changes with what a server reads at its start: `.env` and its scripts."""
        return dict(self._secrets.dotenv), [file.stat().st_mtime_ns for file in self.scripts(interface)]

    async def _request(self, server: _Server, action: Callable[["Client"], Awaitable[T]]) -> T:
        """Wait for the server to start, and do the action. Any error becomes McpError."""
        from mcp.shared.exceptions import MCPError
        from mcp.types import CONNECTION_CLOSED

        await server.start_ended.wait()
        if server.client is None:
            raise self._error(server, "could not be started", server.failure)
        try:
            return await action(server.client)
        except McpError:
            raise
        except Exception as error:
            if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                raise McpError(self._secrets.mask(str(error))) from None
            await server.close()
            what = "went away, so a call to it may have taken effect"
            raise self._error(server, what, server.failure or error, is_disconnected=True) from None

    def _current_server(self, interface: McpInterface, fingerprint: object) -> _Server:
        """Give the running server, or start one if there is none or it is out of date.

        A turn gives `fingerprint` only when it lists the tools, so an edit reaches the next turn and not this one.
        """
        old = self._servers.get(interface.name)
        if old:
            is_up_to_date = old.interface == interface and fingerprint in (None, old.fingerprint)
            has_ended = old.closing.is_set() or old.task.done()
            if is_up_to_date and not has_ended:
                return old

        log.debug("Starting the MCP server %s.", interface.name)
        if not self._running:
            atexit.register(self._close_at_exit)
        server = _Server(interface, lambda stack, stderr: self._connect(interface, stack, stderr))
        server.fingerprint = self._fingerprint(interface)
        self._servers[interface.name] = server
        if old:
            self._close_if_unused(old)
        self._running = {other for other in self._running if not other.task.done()}
        self._running.add(server)
        return server

    async def _connect(self, interface: McpInterface, stack: AsyncExitStack, stderr: TextIO) -> "Client":
        """Connect over HTTP, or start the server's process. Closing `stack` undoes it."""
        import httpx2
        from mcp import Client
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        if interface.url:
            headers = {
                name: self._expand(value, is_key=name.lower() == "authorization")
                for name, value in interface.headers.items()
            }
            timeout = httpx2.Timeout(_HTTP_SECONDS, read=_HTTP_READ_SECONDS)
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=timeout))
            transport = streamable_http_client(self._expand(interface.url), http_client=http)
        else:
            transport = stdio_client(self._process_parameters(interface), stderr)
        return await stack.enter_async_context(Client(transport, cache=None))

    def _process_parameters(self, interface: McpInterface) -> "StdioServerParameters":
        from mcp import StdioServerParameters

        program, *arguments = map(self._expand, interface.command)
        if means_project_python(program):  # as flows do, it finds the project's packages on any machine
            python = project_python(self._root)
            program = str(python) if python.exists() else sys.executable
        env = {name: os.environ.get(name, value) for name, value in self._secrets.dotenv.items()}
        env |= {name: self._expand(value) for name, value in interface.env.items()}
        return StdioServerParameters(command=program, args=arguments, env=env, cwd=self._root)

    def _expand(self, text: str, is_key: bool = False) -> str:
        """Replace each `${NAME}` with its value. With `is_key`, the values are masked from then on."""

        def value(match: re.Match[str]) -> str:
            found = self._secrets.get(match[1], is_key=is_key or names_a_secret(match[1]))
            if found is None:
                raise McpError(f"{match[1]} is not set. Put it in the environment or in the project's .env")
            return found

        return VARIABLE.sub(value, text)

    def _error(
        self, server: _Server, what: str, error: BaseException | None, is_disconnected: bool = False
    ) -> McpError:
        """Make the error for what happened to a server, with the end of its standard error as the cause."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = f": {str(error) or type(error).__name__}" if error else ""
        printed = f"\nIts standard error:\n{server.stderr}" if server.stderr else ""
        opening = f"The MCP server {server.interface.name} {what}"
        return McpError(f"{opening}.", self._secrets.mask(f"{opening}{cause}.{printed}"), is_disconnected)


def _text_of(part: "ContentBlock") -> str:
    """Give the text of one part of a result, or a placeholder such as `[image]`."""
    content = getattr(part, "resource", part)
    return getattr(content, "text", None) or f"[{part.type}]"
