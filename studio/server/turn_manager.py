"""The turns that a server has in flight. Each is a task of its own, so that it outlives its connection."""

import asyncio
import logging
import traceback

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
from studio.server.errors import HttpError, http_error
from studio.traces.export.secret_inputs import chat_secrets, input_masker, secret_values
from studio.traces.outline import printable
from studio.traces.query_worker import QueryWorker
from studio.util.spelling import did_you_mean
from studio.util.wording import one_line

SHUT_DOWN = Failure("server_shut_down", "The server was shut down before this finished.")
_STOP_SECONDS = 3

log = logging.getLogger(__name__)


class TurnManager:
    """Starts the turns of all routes, passes their events on, and ends them at shutdown."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        # A large trace takes seconds to read, and streams must go on meanwhile.
        self.query_worker = QueryWorker(runtime.root)
        self.cut_off: list[ActiveCall] = []  # the calls that `close` did not let finish
        self._closing = False
        self._turns: set[asyncio.Task[None]] = set()
        self._listeners: dict[str, list[Emit]] = {}  # by chat

    def open(self) -> None:
        """Begin to run the project's background tasks."""
        self.runtime.tasks.start(self._in_background)

    def check_open(self) -> None:
        """Raise HttpError once the server is shutting down."""
        if self._closing:
            raise HttpError(503, "shutting_down", "The server is shutting down. Nothing was started; try again.")

    def top_level_agents(self) -> list[AgentDef]:
        return [agent for agent in self.runtime.team().agents.values() if agent.parent_id is None]

    def agent(self, address: str) -> AgentDef:
        """Find a top-level agent. Never a sub-agent, which would run without the hooks and inputs of those above it."""
        try:
            agent = self.runtime.source.resolve(address).agent
            if agent.parent_id is None:
                return agent
        except StudioError as error:
            if not self.top_level_agents():  # the project's files are gone, which is not the caller's business
                raise
            is_ambiguous = sum(agent.address == address for agent in self.top_level_agents()) > 1
            if is_ambiguous:
                raise HttpError(404, "agent_not_found", str(error)) from None
        advice = did_you_mean(address, [agent.address for agent in self.top_level_agents()])
        raise HttpError(404, "agent_not_found", f"There is no top-level agent `{one_line(address)}`.{advice}")

    async def chat(self, chat_id: str) -> Chat:
        try:
            return await self.runtime.store.read(lambda journal: journal.chat(chat_id))
        except StudioError as error:
            raise http_error(error) from None

    async def masker_for(self, request: TurnRequest) -> Masker | None:
        """Make a masker for the secret inputs of the request and of its chat, if they have any."""
        secrets = secret_values(dict(request.inputs))
        if chat_id := request.chat_id:
            try:
                secrets |= await self.runtime.store.read(lambda journal: chat_secrets(journal, journal.chat(chat_id)))
            except StudioError as error:  # the turn reports a chat that is unknown or cannot be read
                log.debug("The secret inputs of a chat cannot be read: %s", error.code)
        return input_masker(secrets)

    async def begin(self, request: TurnRequest, emit: Emit, *, needs_caller: bool = False) -> TurnStarted | Done:
        """Start the turn and give its first event. `emit` gets every event, and always a Done. A wrong call raises.

        With `needs_caller`, a turn is stopped if its caller leaves while the chat is being claimed.
        """
        self.check_open()
        self.agent(request.agent)
        first_event: asyncio.Future[TurnStarted | Done] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._drive(request, emit, first_event, needs_caller))
        self._turns.add(task)
        task.add_done_callback(self._turns.discard)
        try:
            return await first_event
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
        try:
            await asyncio.wait_for(idle, _STOP_SECONDS)
        except TimeoutError:
            log.debug("Some turns had not ended %d seconds after their stop.", _STOP_SECONDS)

    async def _idle(self) -> None:
        while self._turns:
            await asyncio.wait(self._turns)
        await self.runtime.tasks.idle()

    async def _drive(
        self, request: TurnRequest, emit: Emit, first_event: asyncio.Future[TurnStarted | Done], needs_caller: bool
    ) -> None:
        """Run the turn. `first_event` gets its first event, or the error that kept it from starting."""
        started: TurnStarted | None = None

        def receive(event: Event) -> None:
            nonlocal started
            if isinstance(event, TurnStarted):
                started = event
                self._listeners.setdefault(event.chat_id, []).append(emit)
                if needs_caller and first_event.cancelled():
                    self.runtime.ask_to_stop(event.chat_id)
            if isinstance(event, TurnStarted | Done) and not first_event.done():
                first_event.set_result(event)
            emit(event)

        if first_event.cancelled():  # the caller left before anything began
            return
        try:
            self._log_failure(await self.runtime.turn(request, receive))
        except Exception as error:
            if started:
                cause = traceback.format_exc()
                masker = await self.masker_for(request)
                log.error("Trace %s broke off.\n%s", started.trace_id, masker.text(cause) if masker else cause)
                emit(TextWithdrawn("failed"))
                emit(Done("failed", chat_id=started.chat_id, trace_id=started.trace_id))
            elif not first_event.done():
                first_event.set_exception(error)
        finally:
            if started:
                self._listeners[started.chat_id].remove(emit)
                if not self._listeners[started.chat_id]:
                    del self._listeners[started.chat_id]

    def _in_background(self, event: Event) -> None:
        """Pass news of a background task to the open streams of its chat."""
        if isinstance(event, Done):
            self._log_failure(event)
        elif isinstance(event, TaskChanged | Posted):
            chat_id = event.task.chat_id if isinstance(event, TaskChanged) else event.turn.chat_id
            for emit in self._listeners.get(chat_id, ()):
                emit(event)

    def _log_failure(self, done: Done) -> None:
        if done.status == "failed":
            log.error("Trace %s of chat %s failed: %s", done.trace_id, done.chat_id, printable(done.error or ""))
