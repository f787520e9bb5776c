"""The turns that a server has in flight. Each is a task of its own, so that it outlives its connection."""

import asyncio
import logging
import traceback
from contextlib import suppress

from studio.core.events import Done, Event, Posted, TaskChanged, TextWithdrawn, TurnStarted
from studio.core.failures import Failure
from studio.core.records import Chat
from studio.errors import StudioError
from studio.project.definitions import AgentDef
from studio.runtime.steps.executor import Emit
from studio.runtime.turn.active_calls import ActiveCall
from studio.runtime.turn.draining import drain
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from studio.secrets.redaction import Masker
from studio.server.sse import HttpError, bad_request
from studio.store.errors import JournalError
from studio.traces.export.secret_inputs import chat_secrets, input_masker, secret_values
from studio.traces.outline import printable
from studio.traces.query_worker import QueryWorker
from studio.util.spelling import did_you_mean
from studio.util.wording import one_line

SHUT_DOWN = Failure("server_shut_down", "The server was shut down before this finished.")
_STOP_SECONDS = 3

log = logging.getLogger("studio.serve")


def http_error(error: StudioError) -> Exception:
    """Give what to raise for an error of the runtime. One of the history is not the caller's, and stays as it is."""
    if isinstance(error, JournalError) or error.code == "damaged_record":
        return error
    if error.code == "chat_not_found":
        return HttpError(404, error.code, "There is no such chat.")
    if error.code == "chat_busy":
        return HttpError(409, error.code, str(error))
    return bad_request(str(error))


class TurnManager:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.query_worker = QueryWorker(
            runtime.root
        )  # a large trace takes seconds to read, and streams must go on meanwhile
        self.cut_off: list[ActiveCall] = []  # by `close`
        self._closing = False
        self._turns: set[asyncio.Task[None]] = set()
        self._listeners: dict[str, list[Emit]] = {}  # by chat

    def open(self) -> None:
        self.runtime.tasks.start(self._in_background)

    def check_open(self) -> None:
        if self._closing:
            raise HttpError(503, "shutting_down", "The server is shutting down. Nothing was started; try again.")

    def top_agents(self) -> list[AgentDef]:
        return [agent for agent in self.runtime.team().agents.values() if agent.parent_id is None]

    def agent(self, address: str) -> AgentDef:
        """Never a sub-agent, which would run without the hooks and inputs of the agents above it."""
        try:
            if (agent := self.runtime.source.resolve(address).agent).parent_id is None:
                return agent
        except StudioError as error:
            if not self.top_agents():  # the project's files are gone, which is not the caller's business
                raise
            if sum(agent.address == address for agent in self.top_agents()) > 1:
                raise HttpError(404, "agent_not_found", str(error)) from None
        advice = did_you_mean(address, [agent.address for agent in self.top_agents()])
        raise HttpError(404, "agent_not_found", f"There is no top-level agent `{one_line(address)}`.{advice}")

    async def chat(self, chat_id: str) -> Chat:
        try:
            return await self.runtime.store.read(lambda journal: journal.chat(chat_id))
        except StudioError as error:
            raise http_error(error) from None

    async def masker_for(self, order: TurnRequest) -> Masker | None:
        """What masks the secret inputs of the order and of its chat, if they have any."""
        secrets = secret_values(dict(order.inputs))
        if chat_id := order.chat_id:
            with suppress(StudioError):  # the turn reports a chat that is unknown or cannot be read
                secrets |= await self.runtime.store.read(lambda journal: chat_secrets(journal, journal.chat(chat_id)))
        return input_masker(secrets)

    async def begin(self, order: TurnRequest, emit: Emit, *, needs_caller: bool = False) -> TurnStarted | Done:
        """Start the turn and give its first event. `emit` gets every event, and always a Done. A wrong call raises.

        With `needs_caller`, a turn is stopped if its caller leaves while the chat is being claimed.
        """
        self.check_open()
        self.agent(order.agent)
        first: asyncio.Future[TurnStarted | Done] = asyncio.get_running_loop().create_future()
        self._turns.add(task := asyncio.create_task(self._drive(order, emit, first, needs_caller)))
        task.add_done_callback(self._turns.discard)
        try:
            return await first
        except StudioError as error:
            raise http_error(error) from None

    async def close(self, grace: float, hurry: asyncio.Event) -> None:
        """Start nothing more, and give turns `grace` seconds. Then stop them, as their flows end or `hurry` is set."""
        self._closing = True
        await self.runtime.tasks.aclose()
        idle, hurried = asyncio.create_task(self._idle()), asyncio.create_task(hurry.wait())
        await asyncio.wait([idle, hurried], timeout=grace, return_when=asyncio.FIRST_COMPLETED)
        hurried.cancel()
        for context in list(self.runtime.active_turns.values()):
            log.warning("Stopping trace %s of chat %s.", context.turn.id, context.chat.id)
        self.cut_off = await drain(self.runtime, SHUT_DOWN, hurry)
        for call in self.cut_off:
            log.error(
                "Cut off %s, step %s of chat %s. It may be half done.", call.name, call.step.span.id, call.chat_id
            )
        with suppress(TimeoutError):
            await asyncio.wait_for(idle, _STOP_SECONDS)

    async def _idle(self) -> None:
        while self._turns:
            await asyncio.wait(self._turns)
        await self.runtime.tasks.idle()

    async def _drive(
        self, order: TurnRequest, emit: Emit, first: asyncio.Future[TurnStarted | Done], needs_caller: bool
    ) -> None:
        started: TurnStarted | None = None

        def receive(event: Event) -> None:
            nonlocal started
            if isinstance(event, TurnStarted):
                started = event
                self._listeners.setdefault(event.chat_id, []).append(emit)
                if needs_caller and first.cancelled():
                    self.runtime.ask_to_stop(event.chat_id)
            if isinstance(event, TurnStarted | Done) and not first.done():
                first.set_result(event)
            emit(event)

        if first.cancelled():  # the caller left before anything began
            return
        try:
            self._report(await self.runtime.turn(order, receive))
        except Exception as error:
            if started:
                cause = traceback.format_exc()
                masker = await self.masker_for(order)
                log.error("Trace %s broke off.\n%s", started.trace_id, masker.text(cause) if masker else cause)
                emit(TextWithdrawn("failed"))
                emit(Done("failed", chat_id=started.chat_id, trace_id=started.trace_id))
            elif not first.done():
                first.set_exception(error)
        finally:
            if started:
                self._listeners[started.chat_id].remove(emit)
                if not self._listeners[started.chat_id]:
                    del self._listeners[started.chat_id]

    def _in_background(self, event: Event) -> None:
        if isinstance(event, Done):
            self._report(event)
        elif isinstance(event, TaskChanged | Posted):
            chat_id = event.task.chat_id if isinstance(event, TaskChanged) else event.turn.chat_id
            for emit in self._listeners.get(chat_id, ()):
                emit(event)

    def _report(self, done: Done) -> None:
        if done.status == "failed":
            log.error("Trace %s of chat %s failed: %s", done.trace_id, done.chat_id, printable(done.error or ""))
