"""The runtime of one project: what the window's worker, the command line, Python and the server all call."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec.structs import replace

from studio.core import step_path
from studio.core.events import Done, SpanChanged, TurnStarted
from studio.core.failures import PROGRAM_CLOSED, STOPPED_BY_USER, Failure
from studio.core.records import OPEN, Turn
from studio.core.step_path import StepPath
from studio.errors import StudioError
from studio.project.definitions import Team
from studio.runtime.agent.lifecycle import run_agent
from studio.runtime.debug.debugger import Debugger
from studio.runtime.flows.library import Library
from studio.runtime.flows.threads import LoopThread
from studio.runtime.flows.values import clean_text
from studio.runtime.mcp.servers import McpServers
from studio.runtime.scheduler import Scheduler
from studio.runtime.steps.executor import Emit, StepExecutor, StepInterceptor
from studio.runtime.turn import driver
from studio.runtime.turn.requests import TurnLease, TurnRequest, claim
from studio.runtime.turn.services import Services
from studio.runtime.turn.sources import ProjectFiles, ResolvedAgent, TeamSource
from studio.runtime.turn.spellings import check_spellings
from studio.runtime.turn.state import TurnContext
from studio.runtime.turn.usage_tracker import UsageTracker
from studio.secrets.keys import Secrets
from studio.store.finalize import close_steps, recover, stop_stored_turn
from studio.store.journal import HISTORY_FOLDER, Journal
from studio.store.sqlite.database import JournalError


class Runtime:
    """Safe to use from several threads and event loops at once."""

    def __init__(
        self,
        root: Path,
        *,
        origin: str,
        config_file: Path | None = None,
        source: TeamSource | None = None,
        journal: Journal | None = None,
        task_thread: LoopThread | None = None,
    ) -> None:
        """Background tasks run on `task_thread`, for callers whose own loop may end before they do."""
        self.root = root.resolve()
        self.source = source or ProjectFiles(self.root, config_file)
        self.config_file = config_file and config_file.resolve()
        self._sources: dict[str, TeamSource] | None = None if source or config_file else {}  # by other callers' configs
        self.journal = journal or Journal(self.root / HISTORY_FOLDER)
        self.tasks = Scheduler(self, task_thread)
        secrets = Secrets(self.root)
        self.services = Services(
            self.journal, secrets, Library(self.root), McpServers(self.root, secrets), self.tasks.notice
        )
        self.active_turns: dict[str, TurnContext] = {}  # by the span id of the run at the top
        self.debugger: Debugger | None = None  # set it to have turns stop at its breakpoints
        self.origin = origin
        self._usage_trackers: WeakValueDictionary[str, UsageTracker] = WeakValueDictionary()

    @property
    def config_path(self) -> str | None:
        """As a turn records it: relative where it can be, so that the project may move."""
        if (path := self.config_file) is None:
            return None
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def team(self) -> Team:
        return self.source.team()

    def source_for(self, turn: Turn) -> TeamSource:
        """A turn goes on, reruns and replays with the config that it began with, unless this runtime was given one."""
        if turn.config is None or self._sources is None:
            return self.source
        if turn.config not in self._sources:
            self._sources[turn.config] = ProjectFiles(self.root, self.root / turn.config)
        return self._sources[turn.config]

    async def turn(self, order: TurnRequest, emit: Emit, interceptor: StepInterceptor | None = None) -> Done:
        """Start a turn, or go on with one that waits. A wrong call raises StudioError before any event."""
        try:
            start = self.source.start(order.agent)
        except StudioError as error:
            raise (StudioError(f"{error} Nothing ran.", code=error.code) if order.answers else error) from None
        if order.chat_id is None:
            check_spellings(order.inputs, start.spellings)
        self.services.secrets.refresh()
        if order.message:
            order = replace(order, message=clean_text(order.message, self.services.secrets))

        def blocking_error(waiting: Turn) -> Failure | None:
            nonlocal start
            if (source := self.source_for(waiting)) is not self.source:
                start = source.start(start.agent.id)
            return Failure("invalid_project", start.blocking_error) if start.blocking_error else None

        try:
            self._follow_history()
            claimed = claim(self.journal, order, start.agent.id, self.origin, self.config_path, blocking_error)
        except JournalError as error:
            claimed = Failure("history_failed", str(error))
        if isinstance(claimed, Failure):
            emit(done := Done.failed(claimed, order.chat_id))
            return done
        if claimed.task:
            return await self.tasks.drive(claimed, emit)
        return await self.drive(claimed, start, emit, interceptor, order)

    async def drive(
        self,
        claimed: TurnLease,
        start: ResolvedAgent,
        emit: Emit,
        interceptor: StepInterceptor | None = None,
        order: TurnRequest | None = None,
    ) -> Done:
        turn = claimed.turn
        if order is None:
            self.services.secrets.refresh()
        try:
            context = self.active_turns[claimed.root_path.in_trace(turn.id)] = TurnContext(
                self.services,
                start.team,
                self.services.library.edition(start.flow_folders),
                claimed.chat,
                turn,
                claimed.root_path,
                StepExecutor(
                    self.journal,
                    self.services.secrets,
                    turn.id,
                    dict(claimed.steps),
                    emit,
                    interceptor or StepInterceptor(),
                ),
                emit,
                self._usage_tracker(claimed, start),
                run_agent,
                claimed.answers,
            )
            if interceptor is None and self.debugger:
                context.executor.interceptor = self.debugger.interceptor(context)
            spec = driver.spec_of(claimed, start.agent, start.team)
            return await driver.drive(context, claimed, spec, start.blocking_error)
        except Exception:
            self.journal.release(claimed.task.id if claimed.task else turn.id)
            raise
        finally:
            self.active_turns.pop(claimed.root_path.in_trace(turn.id), None)

    async def stop(self, chat_id: str, span_id: str | None = None) -> None:
        """Stop the chat's turn, whether it runs or waits, or only the sub-agent run `span_id`."""
        if await self.stop_at_work(chat_id, span_id):
            return
        self.journal.chat(chat_id)
        recover(self.journal)
        if span_id is None or StepPath.of(span_id).is_root:
            turn = next((turn for turn in self.journal.turns(chat_id) if turn.status in OPEN), None)
            if turn:
                self._stop_waiting_turn(turn)
        elif task := self.tasks.task_whose_root_is(chat_id, span_id):
            await self.tasks.cancel(task.id)
        else:
            await self._stop_waiting_child(chat_id, span_id)

    def ask_to_stop(
        self, chat_id: str, span_id: str | None = None, reason: Failure = STOPPED_BY_USER
    ) -> Future[None] | None:
        """From any thread, and without waiting. None when this runtime is not driving that run's turn or task."""
        for root_id, context in list(self.active_turns.items()):
            target = span_id or context.turn.id
            if context.chat.id == chat_id and step_path.in_same_scope(target, root_id):
                stopping = _stop_run(context, StepPath.of(target), reason)
                return asyncio.run_coroutine_threadsafe(stopping, context.loop)
        return None

    async def stop_at_work(self, chat_id: str, span_id: str | None = None, reason: Failure = STOPPED_BY_USER) -> bool:
        if stopping := self.ask_to_stop(chat_id, span_id, reason):
            await asyncio.wrap_future(stopping)
        return stopping is not None

    def flush(self) -> None:
        """Write the steps of this event loop's turns now, for a reader in another process."""
        for context in self._on_this_loop():
            context.executor.try_flush()

    async def aclose(self, reason: Failure = PROGRAM_CLOSED) -> None:
        """Stop whatever is at work. Turns that wait, and tasks that are scheduled, stay as they are."""
        await self.tasks.aclose()
        at_work = list(self.active_turns.items())
        await asyncio.gather(*(self.stop_at_work(context.chat.id, root, reason) for root, context in at_work))
        await self.services.mcp.aclose()
        self.journal.close()

    def _follow_history(self) -> None:
        if self.journal.database.has_moved():
            if self.active_turns:
                raise JournalError("The history was moved or deleted. Try again when the turns at work have ended.")
            self.journal.close()

    def _on_this_loop(self) -> Iterator[TurnContext]:
        loop = asyncio.get_running_loop()
        return (context for context in list(self.active_turns.values()) if context.loop is loop)

    def _stop_waiting_turn(self, turn: Turn) -> None:
        with self.journal.transaction():
            turn = self.journal.turn(turn.id)
            if turn.status == "running":
                raise StudioError("Another process is running this turn. Stop it there.", code="chat_busy")
            if turn.status != "waiting":
                return
            changed = stop_stored_turn(self.journal, turn, "stopped", STOPPED_BY_USER, time.time())
        emit = self.tasks.emit
        emit(TurnStarted(turn.chat_id, turn.id, True))
        for step in changed:
            emit(SpanChanged(step.span))
        for task in self.journal.tasks(turn.chat_id):
            if task.awaited and step_path.in_same_scope(task.span_id, turn.id):
                self.tasks.notice(task)
        emit(
            Done(
                "stopped",
                error=turn.error,
                failure=turn.failure,
                chat_id=turn.chat_id,
                trace_id=turn.id,
                usage=turn.usage,
            )
        )

    async def _stop_waiting_child(self, chat_id: str, span_id: str) -> None:
        path = StepPath.of(span_id)
        with self.journal.transaction():
            step = self.journal.step(span_id)
            if step is None or step.span.kind != "agent" or self.journal.turn(step.span.trace_id).chat_id != chat_id:
                raise StudioError(f"This chat has no sub-agent run “{span_id}”.")
            if step.span.status not in OPEN:
                return
            claimed = self.tasks.claim_around(chat_id, span_id)
            if claimed is None:
                raise StudioError("Another process is running this turn. Stop it there.", code="chat_busy")
            changed = close_steps(claimed.steps, path, "stopped", STOPPED_BY_USER, time.time())
            self.journal.put_steps(changed)
        self.tasks.launch(claimed, [SpanChanged(step.span) for step in changed])

    def _usage_tracker(self, claimed: TurnLease, start: ResolvedAgent) -> UsageTracker:
        usage_tracker = self._usage_trackers.get(claimed.turn.id)
        if usage_tracker is None:
            limits = driver.assignment_of(claimed.task) if claimed.task else start.agent.settings
            spans = self.journal.spans(claimed.turn.id) if claimed.steps or claimed.task else ()
            usage_tracker = self._usage_trackers[claimed.turn.id] = UsageTracker(
                limits.max_concurrency, limits.max_sub_agents, spans
            )
        return usage_tracker


async def _stop_run(context: TurnContext, path: StepPath, reason: Failure) -> None:
    run, executor = context.runs.get(path), context.executor
    if run and run.step.span.status in ("running", "paused"):
        run.stop(reason)
    elif path in executor.steps and not executor.finished(path) and not context.ended.is_set():
        # It waits while its siblings work. Its caller learns of the stop on the next drive.
        executor.take(close_steps(executor.subtree(path), path, "stopped", reason, time.time()))
        context.again = True
    if path == context.root_path:
        await context.ended.wait()
