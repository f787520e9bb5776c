"""The connections to a project's MCP servers.

A server is started when it is first needed. Its connection lives on a thread of its own, so that it outlives the
event loop of any caller. A server whose headers take inputs has one session for each set of values.
"""

import asyncio
import atexit
import logging
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec import Struct

from studio.core.json_values import as_text
from studio.project.definitions import McpInterface
from studio.runtime.flows.threads import LoopThread
from studio.runtime.mcp.errors import McpError
from studio.runtime.mcp.listing import ServerListing
from studio.runtime.mcp.results import has_images, result_value
from studio.runtime.tools.headers import mask_header_values
from studio.secrets.keys import Secrets, without_sign_ins

if TYPE_CHECKING:
    from mcp.types import CallToolResult

    from studio.runtime.mcp.connection import Connection

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_USER_SESSIONS = 100  # of all servers together
IDLE_SECONDS = 300  # after which a user's session is closed
_THREAD = LoopThread("studio-mcp")
_SCRIPTS = (".py", ".js", ".mjs", ".ts", ".sh")  # not data files, which a server may write itself
_CLOSE_SECONDS = 5


class _Key(NamedTuple):
    server: str
    header_values: tuple[tuple[str, str], ...]  # empty for the connection that all chats share


class _Entry(Struct):
    connection: "Connection"
    fingerprint: object
    idle_timer: asyncio.TimerHandle | None = None


class McpServers:
    """Starts, reuses, replaces and closes the MCP servers of one project.

    `values` are the inputs that an interface's headers take, as `header_values` gives them.
    """

    def __init__(self, root: Path, secrets: Secrets) -> None:
        self._root = root
        self._secrets = secrets
        self._current: dict[_Key, _Entry] = {}  # the least recently used comes first
        self._open: set[Connection] = set()  # also those that were retired, and still finish their requests
        self._has_room = asyncio.Event()

    async def tools(self, interface: McpInterface, values: Mapping[str, str], seconds: float) -> ServerListing:
        """List the server's tools. It is restarted first if its script or `.env` has changed. Raises McpError."""
        listing = await self._run(self._list(interface, values, seconds), values)
        return ServerListing(listing.tools, self._mask(listing.instructions, values))

    async def call(
        self,
        interface: McpInterface,
        values: Mapping[str, str],
        name: str,
        arguments: dict[str, Any],
        seconds: float,
        images: dict[str, bytes] | None = None,
    ) -> Any:
        """Call a tool, and give its result. Its images are added to `images`, by name. Raises McpError."""
        result = await self._run(self._call(interface, values, name, arguments, seconds), values)
        images = {} if images is None else images
        if has_images(result):
            value = await asyncio.to_thread(result_value, result, images)
        else:
            value = result_value(result, images)
        if result.is_error:
            raise McpError(self._mask(as_text(value), values) if value else "The tool reported an error.")
        return mask_header_values(value, values) if values else value

    def scripts(self, interface: McpInterface) -> list[Path]:
        """Give the files of code that the server's command names."""
        files = [self._root / word for word in interface.command if word.endswith(_SCRIPTS)]
        return [file for file in files if file.is_file()]

    async def aclose(self) -> None:
        if self._open:
            atexit.unregister(self._close_at_exit)
            await asyncio.shield(_THREAD.run(self._close_all()))

    def _close_at_exit(self) -> None:
        _THREAD.submit(self._close_all()).result()

    async def _close_all(self) -> None:
        for key in list(self._current):
            self._remove(key)
        for connection in self._open:
            connection.close()
        if self._open:
            await asyncio.wait([connection.task for connection in self._open], timeout=_CLOSE_SECONDS)

    async def _run(self, work: Coroutine[Any, Any, T], values: Mapping[str, str]) -> T:
        """Do the work on the servers' thread, and mask the secrets in its error."""
        try:
            return await _THREAD.run(work)
        except McpError as error:
            cause = error.cause and self._mask(error.cause, values)
            raise error.reworded(self._mask(error.reason, values), cause) from None

    def _mask(self, text: str, values: Mapping[str, str]) -> str:
        return self._secrets.mask(mask_header_values(text, values) if values else text)

    async def _list(self, interface: McpInterface, values: Mapping[str, str], seconds: float) -> ServerListing:
        deadline = asyncio.get_running_loop().time() + seconds
        may_repeat = True
        while True:
            async with self._use(interface, values, deadline, self._fingerprint(interface)) as connection:
                may_repeat &= connection.has_started
                try:
                    async with asyncio.timeout_at(deadline):
                        return await connection.list_tools()
                except TimeoutError:
                    connection.retire()
                    raise McpError(f"The MCP server {interface.name} did not list its tools in time.") from None
                except McpError:
                    if not (may_repeat and connection.is_retired):
                        raise
            log.info("The connection to the MCP server %s had ended, and is made again.", interface.name)
            may_repeat = False

    async def _call(
        self, interface: McpInterface, values: Mapping[str, str], name: str, arguments: dict[str, Any], seconds: float
    ) -> "CallToolResult":
        """Send the call. It goes to a second connection only when it is certain that the first did not run it."""
        deadline = asyncio.get_running_loop().time() + seconds
        may_repeat = True
        while True:
            async with self._use(interface, values, deadline) as connection:
                may_repeat &= connection.has_started
                try:
                    await _wait_until_ready(connection, deadline)
                    return await connection.call(name, arguments, deadline)
                except TimeoutError:
                    message = f"No result came in {seconds:g} s. It may still take effect."
                    raise McpError(message, outcome="unknown", code="timed_out") from None
                except McpError as error:
                    if not (may_repeat and error.outcome == "not_run" and connection.is_retired):
                        raise
            may_repeat = False

    @asynccontextmanager
    async def _use(
        self, interface: McpInterface, values: Mapping[str, str], deadline: float, fingerprint: object = None
    ) -> AsyncIterator["Connection"]:
        """Give the current connection, or a new one if there is none or it is out of date, and keep it open.

        A turn gives `fingerprint` only when it lists the tools, so an edit reaches the next turn and not this one.
        """
        key = _Key(interface.name, tuple(sorted(values.items())))
        if values:
            await self._make_room(key, deadline)
        entry = self._remove(key)
        if entry and (entry.connection.interface != interface or fingerprint not in (None, entry.fingerprint)):
            entry.connection.retire()
        if entry is None or entry.connection.is_retired:
            entry = self._connect(key, interface, entry.connection if entry else None)
        self._current[key] = entry
        entry.connection.acquire()
        try:
            yield entry.connection
        finally:
            entry.connection.release()

    def _connect(self, key: _Key, interface: McpInterface, replaces: "Connection | None") -> _Entry:
        from studio.runtime.mcp.connection import Connection  # the SDK is slow to import

        log.debug("Connecting to the MCP server %s.", interface.name)
        fingerprint = self._fingerprint(interface)
        connection = Connection(
            self._root,
            interface,
            dict(key.header_values),
            self._secrets,
            on_idle=lambda: self._on_idle(key),
            replaces=replaces,
        )
        if not self._open:
            atexit.unregister(self._close_at_exit)  # so that it is registered only once
            atexit.register(self._close_at_exit)
        self._open.add(connection)
        connection.task.add_done_callback(lambda _: self._open.discard(connection))
        return _Entry(connection, fingerprint)

    def _fingerprint(self, interface: McpInterface) -> object:
        """Give a value that changes with what a server reads at its start: `.env` and its scripts."""
        return without_sign_ins(self._secrets.dotenv), [file.stat().st_mtime_ns for file in self.scripts(interface)]

    async def _make_room(self, key: _Key, deadline: float) -> None:
        """Close the user's session that has been idle longest if there are too many, or wait for one to be idle."""
        while key not in self._current:
            sessions = [other for other in self._current if other.header_values]
            if len(sessions) < MAX_USER_SESSIONS:
                return
            if idle := next((other for other in sessions if not self._current[other].connection.users), None):
                self._close_session(idle)
                continue
            self._has_room.clear()
            try:
                async with asyncio.timeout_at(deadline):
                    await self._has_room.wait()
            except TimeoutError:
                message = f"Nothing was sent to the MCP server {key.server}, because too many users are waiting for it."
                raise McpError(message, outcome="not_run") from None

    def _on_idle(self, key: _Key) -> None:
        entry = self._current.get(key)
        if not key.header_values or entry is None or entry.connection.users:
            return
        if entry.connection.is_retired and not entry.connection.knows_tools:
            self._remove(key)
        elif entry.idle_timer is None:
            entry.idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._close_session, key)
        self._has_room.set()

    def _close_session(self, key: _Key) -> None:
        if entry := self._remove(key):
            entry.connection.retire()

    def _remove(self, key: _Key) -> _Entry | None:
        entry = self._current.pop(key, None)
        if entry and entry.idle_timer:
            entry.idle_timer.cancel()
            entry.idle_timer = None
        return entry


async def _wait_until_ready(connection: "Connection", deadline: float) -> None:
    try:
        async with asyncio.timeout_at(deadline):
            await connection.wait_until_ready()
    except TimeoutError:
        connection.retire()
        message = f"Nothing ran, because the MCP server {connection.interface.name} was not ready in time."
        raise McpError(message) from None
