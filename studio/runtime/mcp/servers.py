"""MCP servers: started when first needed, each owned by one task, on a thread that no caller's loop can end."""

import asyncio
import atexit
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
    from mcp import Client

T = TypeVar("T")
_THREAD = LoopThread("studio-mcp")
_STDERR_BYTES = 2000
_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".sh")  # not data files, which a server may write itself
_MAX_PAGES = 1000
_CLOSE_SECONDS = 5


class McpError(Exception):
    def __init__(self, reason: str, cause: str | None = None, cut_off: bool = False) -> None:
        """A model may be told `reason`. `cause` adds what the server's process said, which can quote any data."""
        super().__init__(cause or reason)
        self.reason = reason
        self.cause = cause
        self.cut_off = cut_off


class _Server:
    def __init__(
        self, interface: McpInterface, connect: Callable[[AsyncExitStack, TextIO], Awaitable["Client"]]
    ) -> None:
        self.interface = interface
        self.failure: BaseException | None = None
        self.client: Client | None = None
        self.settled = asyncio.Event()
        self.closing = asyncio.Event()
        self.stderr = ""
        self.users = 0
        self.made_of: object = None
        self.task = asyncio.create_task(self._own(connect))

    async def _own(self, connect: Callable[[AsyncExitStack, TextIO], Awaitable["Client"]]) -> None:
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as stderr:
            try:
                async with AsyncExitStack() as stack:
                    self.client = await connect(stack, stderr)
                    self.settled.set()
                    await self.closing.wait()
            except Exception as error:
                self.failure = error
            finally:
                stderr.seek(max(os.fstat(stderr.fileno()).st_size - _STDERR_BYTES, 0))
                self.stderr = stderr.read().strip()
                self.client = None
                self.settled.set()

    async def close(self) -> None:
        self.closing.set()
        if not self.settled.is_set():
            self.task.cancel()
        await asyncio.wait([self.task])


class McpServers:
    def __init__(self, root: Path, secrets: Secrets) -> None:
        self._root = root
        self._secrets = secrets
        self._servers: dict[str, _Server] = {}
        self._all: set[_Server] = set()

    async def tools(self, interface: McpInterface) -> list[dict[str, Any]]:
        async def list_all(client: "Client") -> list[dict[str, Any]]:
            tools: list[dict[str, Any]] = []
            cursor = None
            for _ in range(_MAX_PAGES):
                page = await client.list_tools(cursor=cursor)
                tools += [
                    {"name": t.name, "description": t.description or "", "schema": t.input_schema} for t in page.tools
                ]
                if not (cursor := page.next_cursor):
                    return tools
            raise McpError(f"The tool list of the MCP server {interface.name} does not end.")

        try:
            return await _THREAD.run(self._use(interface, list_all, self._surroundings(interface)))
        except McpError as error:
            if not error.cut_off:
                raise
        return await _THREAD.run(self._use(interface, list_all))  # it had died while idle; listing is safe to repeat

    async def call(self, interface: McpInterface, name: str, arguments: dict[str, Any]) -> Any:
        result = await _THREAD.run(self._use(interface, lambda client: client.call_tool(name, arguments)))
        parts = [getattr(getattr(part, "resource", part), "text", None) or f"[{part.type}]" for part in result.content]
        if result.is_error:
            raise McpError(self._secrets.mask("\n".join(parts)) or "The tool reported an error.")
        return "\n".join(parts) if parts else result.structured_content

    def scripts(self, interface: McpInterface) -> list[Path]:
        """Give the files of code that the server's command names."""
        files = [self._root / word for word in interface.command if word.endswith(_SCRIPTS)]
        return [file for file in files if file.is_file()]

    async def aclose(self) -> None:
        if self._all:
            atexit.unregister(self._close_at_exit)
            await _THREAD.run(self._close_all())

    def _close_at_exit(self) -> None:
        _THREAD.submit(self._close_all()).result()

    async def _close_all(self) -> None:
        servers, self._all, self._servers = self._all, set(), {}
        if servers:
            await asyncio.wait([asyncio.create_task(server.close()) for server in servers], timeout=_CLOSE_SECONDS)

    async def _use(
        self, interface: McpInterface, action: Callable[["Client"], Awaitable[T]], made_of: object = None
    ) -> T:
        server = self._server(interface, made_of)
        server.users += 1
        try:
            return await self._ask(server, action)
        finally:
            server.users -= 1
            self._close_if_unused(server)

    def _close_if_unused(self, server: _Server) -> None:
        if not server.users and self._servers.get(server.interface.name) is not server:
            server.closing.set()

    def _surroundings(self, interface: McpInterface) -> object:
        """What a server read when it started: `.env`, and the project's files in its command."""
        return dict(self._secrets.dotenv), [file.stat().st_mtime_ns for file in self.scripts(interface)]

    async def _ask(self, server: _Server, action: Callable[["Client"], Awaitable[T]]) -> T:
        from mcp.shared.exceptions import MCPError
        from mcp.types import CONNECTION_CLOSED

        await server.settled.wait()
        if server.client is None:
            raise self._failure(server, "could not be started", server.failure)
        try:
            return await action(server.client)
        except McpError:
            raise
        except Exception as error:
            if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                raise McpError(self._secrets.mask(str(error))) from None
            await server.close()
            what = "went away, so a call to it may have taken effect"
            raise self._failure(server, what, server.failure or error, cut_off=True) from None

    def _server(self, interface: McpInterface, made_of: object) -> _Server:
        """A turn gives `made_of` when it first lists the tools, so an edit reaches the next turn and not this one."""
        old = server = self._servers.get(interface.name)
        is_stale = server and (server.interface != interface or made_of not in (None, server.made_of))
        if server is None or is_stale or server.closing.is_set() or server.task.done():
            if not self._all:
                atexit.register(self._close_at_exit)
            server = _Server(interface, lambda stack, stderr: self._connect(interface, stack, stderr))
            self._servers[interface.name], server.made_of = server, self._surroundings(interface)
            if old:
                self._close_if_unused(old)
            self._all = {other for other in self._all if not other.task.done()} | {server}
        return server

    async def _connect(self, interface: McpInterface, stack: AsyncExitStack, stderr: TextIO) -> "Client":
        from mcp import Client, StdioServerParameters
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client
        from mcp.shared._httpx_utils import create_mcp_http_client

        if interface.url:
            headers = {
                name: self._expand(value, name.lower() == "authorization") for name, value in interface.headers.items()
            }
            http = await stack.enter_async_context(create_mcp_http_client(headers))
            transport = streamable_http_client(self._expand(interface.url), http_client=http)
        else:
            program, *arguments = map(self._expand, interface.command)
            if means_project_python(program):  # as flows do, it finds the project's packages on any machine
                program = str(own) if (own := project_python(self._root)).exists() else sys.executable
            seen = {name: os.environ.get(name, value) for name, value in self._secrets.dotenv.items()}
            env = seen | {name: self._expand(value) for name, value in interface.env.items()}
            transport = stdio_client(
                StdioServerParameters(command=program, args=arguments, env=env, cwd=self._root), stderr
            )
        return await stack.enter_async_context(Client(transport, cache=None))

    def _expand(self, text: str, is_key: bool = False) -> str:
        def value(match: re.Match[str]) -> str:
            if (found := self._secrets.get(match[1], is_key=is_key or names_a_secret(match[1]))) is None:
                raise McpError(f"{match[1]} is not set. Put it in the environment or in the project's .env")
            return found

        return VARIABLE.sub(value, text)

    def _failure(self, server: _Server, what: str, error: BaseException | None, cut_off: bool = False) -> McpError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = f": {str(error) or type(error).__name__}" if error else ""
        printed = f"\nIts standard error:\n{server.stderr}" if server.stderr else ""
        opening = f"The MCP server {server.interface.name} {what}"
        return McpError(f"{opening}.", self._secrets.mask(f"{opening}{cause}.{printed}"), cut_off)
