"""One connection to an MCP server. One task owns it from start to end.

The request for the list of tools is also the check of health, because every version of the protocol has it and it
changes nothing. A server that leaves it unanswered is

    busy, while someone still waits for a call to it:   its last list is used, so other chats go on
    frozen, otherwise:                                  the connection is retired, and a new one takes its place

A remote server that is frozen leaves the new connection unanswered too, and its last list is used meanwhile.
A retired connection gets no new requests, and closes when its last one has ended.
"""

import asyncio
import logging
import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, TextIO

from mcp import Client
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult

from studio.project.definitions import McpInterface
from studio.runtime.mcp.errors import McpError
from studio.runtime.mcp.failures import explain, explain_start, innermost, lost_session
from studio.runtime.mcp.http_client import new_client, server_url, watch_replies
from studio.runtime.mcp.listing import ServerListing, read_listing
from studio.runtime.mcp.oauth import credential_headers, note_missing_scopes, user_auth
from studio.runtime.mcp.stdio import process_parameters, stdio_transport
from studio.runtime.tools.headers import fill_headers
from studio.secrets.keys import Secrets

log = logging.getLogger(__name__)
# Or the SDK's warnings, which can quote a server's answer unmasked, go to the standard error of every command.
logging.getLogger("mcp").addHandler(logging.NullHandler())

BUSY_SECONDS = 1
FROZEN_SECONDS = 5  # on top of three times as long as the server's last list took
_MAX_TIMEOUTS = 2  # in a row. A server can list its tools and yet be stuck, as on a lock.
_END_SESSION_SECONDS = 1
_STDERR_BYTES = 2000
# A server that has restarted should answer 404 for an old session, but many answer 400. After 401, a new connection
# reads the credentials again.
_STATUSES_THAT_RETIRE = (400, 401, 404)


class Connection:
    """A server's process or HTTP session. Use it from one event loop only."""

    def __init__(
        self,
        root: Path,
        interface: McpInterface,
        header_values: Mapping[str, str],
        secrets: Secrets,
        *,
        on_idle: Callable[[], None],
        replaces: "Connection | None",
    ) -> None:
        """Begin to connect. `on_idle` is called whenever the last user has let go."""
        self.interface = interface
        self.users = 0
        self.is_retired = False
        self._root = root
        self._header_values = header_values
        self._secrets = secrets
        self._on_idle = on_idle
        self._loop = asyncio.get_running_loop()
        self._client: Client | None = None
        self._start_error: McpError | None = None
        self._start_ended = asyncio.Event()
        self._closing = asyncio.Event()
        self._stderr: TextIO | None = None
        self._listing: ServerListing | None = None
        if replaces and interface.url and replaces.interface == interface:
            self._listing = replaces._listing
        self._listing_seconds = 0.0
        self._listing_task: asyncio.Task[McpError | None] | None = None
        self._silent_since = self._loop.time()  # when a list was last asked for, or a call answered
        self._calls = 0  # that someone waits for
        self._timeouts = 0
        self._is_suspect = False  # a call was given up, and the server has not listed its tools since
        self._lingering: set[asyncio.Task[Any]] = set()
        self.task = asyncio.create_task(self._own_connection(replaces))

    @property
    def has_started(self) -> bool:
        return self._client is not None

    @property
    def knows_tools(self) -> bool:
        return self._listing is not None

    def acquire(self) -> None:
        """Keep the connection open until `release`."""
        self.users += 1

    def release(self) -> None:
        self.users -= 1
        if not self.users:
            if self.is_retired:
                self.close()
            self._on_idle()

    def retire(self) -> None:
        self.is_retired = True
        if not self.users:
            self.close()

    def close(self) -> None:
        """Begin to close, whoever still uses the connection. `task` ends when that is done."""
        self.is_retired = True
        if not (self._closing.is_set() or self._start_ended.is_set()):
            self.task.cancel()
        self._closing.set()

    async def list_tools(self) -> ServerListing:
        """Give the server's tools as they are now, or as they last were if it is busy. Raises McpError."""
        if self.has_started:
            await self._renew_listing()
        else:
            patience = self._silent_since + FROZEN_SECONDS - self._loop.time()
            with suppress(TimeoutError):
                async with asyncio.timeout(patience if self.knows_tools else None):
                    await self._started()
        assert self._listing
        return self._listing

    async def wait_until_ready(self) -> None:
        """Wait until a call can be sent. Raises McpError if the server did not start, is frozen, or has ended."""
        await self._started()
        if self._is_suspect and not await self._answers(self._ask_for_listing(), unless_busy=False):
            raise self._give_up()
        if self.is_retired:
            raise McpError(f"The MCP server {self.interface.name} has ended.", outcome="not_run")

    async def call(self, name: str, arguments: dict[str, Any], deadline: float) -> CallToolResult:
        """Send one call, once. Raises McpError, or TimeoutError at the deadline."""
        assert self._client
        reply = watch_replies()
        limit = asyncio.timeout_at(deadline)
        self._calls += 1
        try:
            async with limit:
                result = await self._client.call_tool(name, arguments)
        except asyncio.CancelledError:
            self._abandon_call(deadline)
            raise
        except Exception as error:
            if not limit.expired():
                self._note_answer()
                if reply.status == HTTPStatus.BAD_REQUEST and reply.had_session:
                    await self._check_session(deadline)
                raise self._failure(error, reply.status) from None
            self._abandon_call(deadline)
            self._timeouts += 1
            if self._timeouts >= _MAX_TIMEOUTS:
                self._give_up()
            raise
        finally:
            self._calls -= 1
        self._note_answer()
        return result

    async def _own_connection(self, replaces: "Connection | None") -> None:
        reply = watch_replies()
        try:
            if replaces and replaces.interface.command and not replaces.users:
                await asyncio.wait([replaces.task])  # the old process may hold a port or a lock
            del replaces
            with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as self._stderr:
                try:
                    await self._connect_and_wait(self._stderr)
                except Exception as error:
                    log.info("The MCP server %s failed: %s.", self.interface.name, type(error).__name__)
                    note_missing_scopes(innermost(error))
                    self._start_error = self._with_stderr(explain_start(self.interface, error, reply.status))
        finally:
            self.is_retired = True
            self._start_ended.set()

    async def _connect_and_wait(self, stderr: TextIO) -> None:
        async with asyncio.timeout(None) as limit, AsyncExitStack() as stack:
            if self.interface.url:
                transport = await self._http_transport(stack)
            else:
                parameters = await asyncio.to_thread(process_parameters, self._root, self.interface, self._secrets)
                transport = stdio_transport(parameters, stderr, on_end=self._on_output_end)
            # To validate a result, the SDK may send a second request, whose failure would pass for the call's own.
            client = await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))
            await self._read_listing(client)
            self._client = client
            self._start_ended.set()
            await self._closing.wait()
            if self.interface.url:
                limit.reschedule(self._loop.time() + _END_SESSION_SECONDS)

    async def _http_transport(self, stack: AsyncExitStack) -> Transport:
        secrets = self._secrets
        url = await asyncio.to_thread(server_url, self.interface, secrets)
        headers = await asyncio.to_thread(fill_headers, self.interface.headers, self._header_values, secrets)
        auth = None if credential_headers(self.interface) else user_auth(self._root, url, secrets)
        if auth and not await auth.get_tokens():
            auth = None  # or each request would ask the keyring again
        http = await stack.enter_async_context(new_client(headers, auth))
        return streamable_http_client(url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True)

    def _on_output_end(self) -> None:
        if self.has_started:  # otherwise the start is about to fail, with the better error
            self.retire()

    async def _started(self) -> None:
        await self._start_ended.wait()
        if not self.has_started:
            raise self._start_error or McpError(f"The MCP server {self.interface.name} was closed.", outcome="not_run")

    async def _read_listing(self, client: Client) -> None:
        began = self._loop.time()
        is_alone = not (self._calls or self._is_suspect)
        self._listing = await read_listing(client, self.interface.name)
        if is_alone:  # or the time includes a wait behind a call
            self._listing_seconds = self._loop.time() - began

    async def _renew_listing(self) -> None:
        task = self._ask_for_listing()
        if await self._answers(task, unless_busy=True):
            if error := task.result():
                raise error
        elif self._is_suspect or not self._calls:
            raise self._give_up()

    def _ask_for_listing(self) -> asyncio.Task[McpError | None]:
        """Ask for the list of tools, unless that is under way. The task gives the error, if there is one."""

        async def ask() -> McpError | None:
            assert self._client
            reply = watch_replies()
            try:
                await self._read_listing(self._client)
            except Exception as error:
                return self._failure(error, reply.status)
            self._is_suspect = False
            return None

        if self._listing_task is None or self._listing_task.done():
            self._silent_since = self._loop.time()
            self._listing_task = asyncio.create_task(ask())
        return self._listing_task

    async def _answers(self, task: asyncio.Task[Any], *, unless_busy: bool) -> bool:
        """Wait for the list, for as long as a healthy server may take. With `unless_busy`, not long behind a call."""
        while not task.done():
            is_busy = unless_busy and self._calls and not self._is_suspect
            patience = BUSY_SECONDS if is_busy else FROZEN_SECONDS + 3 * self._listing_seconds
            left = self._silent_since + patience - self._loop.time()
            if left <= 0:
                return False
            await asyncio.wait([task], timeout=min(left, BUSY_SECONDS))
        return True

    async def _check_session(self, deadline: float) -> None:
        """After a call got 400, raise an error that lets it be sent again if the session itself is refused.

        A server should answer 404 for a session that it has lost. Many answer 400, which could also be about the call.
        """
        assert self._client
        reply = watch_replies()
        with suppress(Exception):  # only the status counts
            async with asyncio.timeout_at(deadline):
                await self._client.list_tools()
        if reply.status == HTTPStatus.BAD_REQUEST:
            self.retire()
            raise lost_session(self.interface)

    def _note_answer(self) -> None:
        self._timeouts = 0
        self._silent_since = self._loop.time()

    def _abandon_call(self, deadline: float) -> None:
        """Begin to check the server's health. Until the call's deadline, a process that is still at work is spared."""
        if self._closing.is_set():
            return
        self._is_suspect = True
        self.acquire()
        task = asyncio.create_task(asyncio.wait([self._ask_for_listing()], timeout=deadline - self._loop.time()))
        self._lingering.add(task)
        task.add_done_callback(self._lingering.remove)
        task.add_done_callback(lambda _: self.release())

    def _give_up(self) -> McpError:
        if not self.is_retired:
            log.warning("The MCP server %s no longer answers, and is replaced.", self.interface.name)
        self.retire()
        return McpError(f"The MCP server {self.interface.name} no longer answers.", outcome="not_run")

    def _failure(self, error: Exception, status: int | None) -> McpError:
        """Make the error for a request that failed, and retire the connection if the fault may be its own."""
        note_missing_scopes(error)
        explained = explain(self.interface, error, status)
        if explained.outcome != "answered" or status in _STATUSES_THAT_RETIRE:
            self.retire()
        return self._with_stderr(explained) if explained.outcome == "unknown" else explained

    def _with_stderr(self, error: McpError) -> McpError:
        """Add the end of the server's standard error to the cause."""
        file = self._stderr
        if file is None or file.closed:
            return error
        file.seek(max(os.fstat(file.fileno()).st_size - _STDERR_BYTES, 0))
        printed = file.read().strip()
        return error.reworded(error.reason, f"{error}\nIts standard error:\n{printed}") if printed else error
