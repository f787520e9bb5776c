"""The runtime of one project: what the window's worker, the command line, Python and the server all call."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from msgspec import json
from msgspec.structs import replace

from studio.core import step_path
from studio.core.events import Done, Event, Moved, SpanChanged, TurnStarted
from studio.core.failures import PROGRAM_CLOSED, STOPPED_BY_USER, Failure
from studio.core.records import Answer, Turn
from studio.core.step_path import StepPath
from studio.errors import StudioError
from studio.flows.executor import FlowExecutor
from studio.project.definitions import Team
from studio.runtime.agent.lifecycle import run_agent
from studio.runtime.flows.threads import Job, LoopThread, any_lane
from studio.runtime.flows.values import clean_text
from studio.runtime.mcp.servers import McpServers
from studio.runtime.scheduler import MAX_TASKS, Scheduler
from studio.runtime.steps.buffer import StepBuffer
from studio.runtime.steps.executor import Emit, StepExecutor, StepInterceptor
from studio.runtime.turn import driver
from studio.runtime.turn.attachments import add_files, check_files
from studio.runtime.turn.monitor import Monitor
from studio.runtime.turn.requests import TurnRequest, plan_claim
from studio.runtime.turn.services import Services
from studio.runtime.turn.sources import ProjectFiles, ResolvedAgent, TeamSource
from studio.runtime.turn.spellings import check_spellings
from studio.runtime.turn.state import TurnContext
from studio.runtime.turn.stop_watcher import StopWatcher
from studio.runtime.turn.usage_tracker import UsageTracker
from studio.runtime.turn.work_queue import DriveMoved, WorkQueue
from studio.secrets.keys import Secrets
from studio.secrets.logs import mask_in_logs
from studio.store.errors import JournalError
from studio.store.finalize import close_steps
from studio.store.journal import Journal, StopRequest
from studio.store.opening import store_of
from studio.store.protocol import Changes, Claim, Store, TurnLease

if TYPE_CHECKING:
    from studio.runtime.debug.debugger import Debugger

log = logging.getLogger(__name__)

STOP_SECONDS = 5.0  # how long Stop waits for the other process that drives a turn
_STOP_POLL_SECONDS = 0.05

# Sees the events of a drive: it is given the drive's listener, and gives the one to use in its place.
DriveObserver = Callable[[TurnLease, Emit], Emit]


class Runtime:
    """Runs the turns and tasks of one project. Safe to use from several threads and event loops at once."""

    def __init__(
        self,
        root: Path,
        *,
        origin: str,
        config_file: Path | None = None,
        source: TeamSource | None = None,
        store: Store | None = None,
        task_thread: LoopThread | None = None,
        build: str | None = None,
        max_tasks: int = MAX_TASKS,
    ) -> None:
        """Make a runtime. Background tasks run on `task_thread`, for callers whose own loop may end before they do."""
        self.root = root.resolve()
        self.source = source or ProjectFiles(self.root, config_file)
        self.config_file = config_file.resolve() if config_file else None
        # By the config that another caller's turn began with. None when this runtime's own source serves all.
        self._sources: dict[str, TeamSource] | None = None if source or config_file else {}
        self.store = store or store_of(self.root)
        self.tasks = Scheduler(self, task_thread, max_tasks)
        secrets = Secrets(self.root)
        mask_in_logs(secrets)
        self.services = Services(self.store, secrets, FlowExecutor(self.root, secrets), McpServers(self.root, secrets))
        self.active_turns: dict[str, TurnContext] = {}  # by the span id of the run at the top
        self.debugger: Debugger | None = None  # set it to have turns stop at its breakpoints
        self.origin = origin
        self.build = build  # the id of the archive that the project came from
        self.queue: WorkQueue | None = None  # set on a replica
        self.monitor: Monitor | None = None  # a server sets it
        self.observers: list[DriveObserver] = []
        self._usage_trackers: WeakValueDictionary[str, UsageTracker] = WeakValueDictionary()
        self._stop_watcher = StopWatcher(self.store, self._on_stop_request)

    @property
    def journal(self) -> Journal:
        """The history, for a caller that is on no event loop."""
        return self.store.journal

    @property
    def config_path(self) -> str | None:
        """The config file as a turn records it: relative where it can be, so that the project may move."""
        path = self.config_file
        if path is None:
            return None
        if path.is_relative_to(self.root):
            path = path.relative_to(self.root)
        return path.as_posix()

    def team(self) -> Team:
        return self.source.team()

    def source_for(self, turn: Turn) -> TeamSource:
        """Give the source with the config that the turn began with, unless this runtime was given one of its own."""
        if turn.config is None or self._sources is None:
            return self.source
        if turn.config not in self._sources:
            self._sources[turn.config] = ProjectFiles(self.root, self.root / turn.config)
        return self._sources[turn.config]

    async def turn(
        self,
        request: TurnRequest,
        emit: Emit,
        interceptor: StepInterceptor | None = None,
        *,
        on_claim: Callable[[TurnLease], None] | None = None,
        resolved: ResolvedAgent | None = None,
    ) -> Done:
        """Start a turn, or go on with one that waits. A wrong call raises StudioError before any event.

        `on_claim` is called once the turn is stored. A replica raises DriveMoved if another goes on with it.
        A caller that has just `resolved` the request's agent saves a second look at the project's files.
        """
        try:
            resolved = resolved or self.source.resolve(request.agent)
        except StudioError as error:
            if request.answers:
                raise StudioError(f"{error} Nothing ran.", code=error.code) from None
            raise
        if request.chat_id is None:
            check_spellings(request.inputs, resolved.spellings)
        self.services.secrets.refresh()
        if resolved.flow_folders and not resolved.blocking_error:
            self.services.flows.start_early()
        if request.message:
            request = replace(request, message=clean_text(request.message, self.services.secrets))
        files = None
        if request.attachments or request.earlier_attachments:
            files = await check_files(request.attachments, request.earlier_attachments, self.services.secrets)
            if request.message is None and not request.answers:
                request = replace(request, message="")

        lease = None
        try:
            await self._follow_history()
            while lease is None:  # another caller may change the chat between the plan and the claim
                claim = await plan_claim(self.store, request, resolved.agent.id, self.origin, self.config_path)
                if claim.seen_epoch is not None:
                    resolved = self._with_original_config(claim.turn, resolved)
                    if resolved.blocking_error:  # the turn goes on waiting
                        return _fail_before_start(Failure("invalid_project", resolved.blocking_error), request, emit)
                if files:
                    await add_files(self.store, claim, files)
                self._complete(claim)
                lease = await self.await_claim(self.store.claim_turn(claim))
        except JournalError as error:
            return _fail_before_start(Failure("history_failed", str(error)), request, emit)
        if on_claim:
            on_claim(lease)
        if lease.task:
            return await self.tasks.drive(lease, emit)
        return await self.drive(lease, resolved, emit, interceptor, request)

    async def await_claim(self, claim: Awaitable[TurnLease | None]) -> TurnLease | None:
        """Wait for a claim. If the wait is cancelled, stop what was claimed, since nobody would drive it."""
        claiming = asyncio.ensure_future(claim)
        try:
            return await asyncio.shield(claiming)
        except asyncio.CancelledError:
            await driver.run_to_end(self._abort_claim(claiming))
            raise

    async def drive(
        self,
        lease: TurnLease,
        resolved: ResolvedAgent,
        emit: Emit,
        interceptor: StepInterceptor | None = None,
        request: TurnRequest | None = None,
    ) -> Done:
        """Drive what was claimed until it ends or waits."""
        root_id = lease.root_path.in_trace(lease.turn.id)
        if request is None:
            self.services.secrets.refresh()
        context = None
        try:
            emit = self.observed(lease, emit)
            context = self._new_context(lease, resolved, emit, interceptor)
            self.active_turns[root_id] = context
            if interceptor is None and self.debugger:
                context.executor.interceptor = self.debugger.interceptor(context)
            holding = self.queue.holding(lease, context) if self.queue else nullcontext()
            with holding, self._stop_watcher.watching():
                return await self._drive_monitored(context, lease, resolved)
        except DriveMoved:
            emit(Moved(lease.chat.id, lease.turn.id))
            raise
        except Exception:
            if self.queue is None:  # a replica leaves it to a successor
                self.store.release(lease)
            raise
        finally:
            if context and self.active_turns.get(root_id) is context:  # a later drive may have begun already
                del self.active_turns[root_id]

    def observed(self, lease: TurnLease, emit: Emit) -> Emit:
        """Give the listener for a drive's events, through which the observers see them."""
        for observer in self.observers:
            emit = observer(lease, emit)
        return emit

    async def stop(self, chat_id: str, span_id: str | None = None) -> None:
        """Stop the chat's turn, or only the sub-agent run `span_id`, whether it waits or runs in any process."""
        # A replica may still drive what another has taken over, so it always puts the stop on record.
        if self.queue is None and await self.stop_at_work(chat_id, span_id):
            return
        await self.store.read(lambda journal: journal.chat(chat_id))  # a mistyped id must not create a history
        task = await self.tasks.task_whose_root_is(chat_id, span_id) if span_id else None
        if task:
            await self.tasks.cancel(task.id)
            return
        deadline = time.monotonic() + STOP_SECONDS
        while span_id := await self._stop_stored(chat_id, span_id):
            if time.monotonic() > deadline:
                if self.queue:  # its replica is down, and the one that takes over finds the stop on record
                    return
                raise StudioError("Another process is running this turn. Stop it there.", code="chat_busy")
            await self.stop_at_work(chat_id, span_id)  # it may be this runtime's own, and only just claimed
            await asyncio.sleep(_STOP_POLL_SECONDS)

    def ask_to_stop(
        self, chat_id: str, span_id: str | None = None, reason: Failure = STOPPED_BY_USER
    ) -> Future[None] | None:
        """Begin to stop a run, from any thread. None when this runtime is not driving that run's turn or task."""
        for root_id, context in list(self.active_turns.items()):
            target = span_id or context.turn.id
            if context.chat.id == chat_id and step_path.in_same_scope(target, root_id):
                stopping = self._stop_run(context, StepPath.of(target), reason)
                return asyncio.run_coroutine_threadsafe(stopping, context.loop)
        return None

    async def stop_at_work(self, chat_id: str, span_id: str | None = None, reason: Failure = STOPPED_BY_USER) -> bool:
        """Stop a run that this runtime drives. Returns False if it does not drive it."""
        stopping = self.ask_to_stop(chat_id, span_id, reason)
        if stopping:
            await asyncio.wrap_future(stopping)
        return stopping is not None

    def flush(self) -> Awaitable[object] | None:
        """Write the steps of this event loop's turns now, for a reader. Gives what to wait for, if there is a write.

        A write that fails is tried again before the turn's next flow or at its end, and reported there.
        """
        loop = asyncio.get_running_loop()
        buffers = [context.executor.buffer for context in list(self.active_turns.values()) if context.loop is loop]
        writes = [buffer.commit() for buffer in buffers if not buffer.is_written]
        return asyncio.gather(*writes, return_exceptions=True) if writes else None

    async def aclose(self, reason: Failure = PROGRAM_CLOSED) -> None:
        """Stop whatever is at work. Turns that wait, and tasks that are scheduled, stay as they are."""
        await self.tasks.aclose()
        at_work = list(self.active_turns.items())
        await asyncio.gather(*(self.stop_at_work(context.chat.id, root_id, reason) for root_id, context in at_work))
        await asyncio.gather(self.services.mcp.aclose(), Job(self.services.flows.close).on(any_lane))
        await asyncio.gather(*map(asyncio.wrap_future, list(self.services.late_results)))
        await self.store.close()

    def _complete(self, claim: Claim) -> None:
        """Add to the claim's records what only the runtime knows."""
        claim.turn.build = self.build
        if self.queue and claim.answers:
            masked = self.services.secrets.mask_json(json.encode(claim.answers))
            (claim.task or claim.turn).answers = json.decode(masked, type=dict[str, Answer])

    async def _drive_monitored(self, context: TurnContext, lease: TurnLease, resolved: ResolvedAgent) -> Done:
        lease.turn.build = self.build  # a task or a take-over may wake the turn under a later build
        spec = driver.spec_of(lease, resolved.agent, resolved.team)
        watch = self.monitor.drive_began(context, lease) if self.monitor else None
        if watch:
            context.executor.on_change = watch.step_changed
        done = None
        try:
            done = await driver.drive(context, lease, spec, resolved.blocking_error, self.tasks.notice)
            return done
        finally:
            if watch:
                watch.drive_ended(done)

    async def _follow_history(self) -> None:
        """Close a history that was moved or deleted, so that the next use opens the project's own."""
        if self.store.has_moved():
            if self.active_turns:
                raise JournalError("The history was moved or deleted. Try again when the turns at work have ended.")
            await self.store.close(only_if_moved=True)

    def _with_original_config(self, turn: Turn, resolved: ResolvedAgent) -> ResolvedAgent:
        """Resolve the agent with the config file that the waiting turn began with."""
        source = self.source_for(turn)
        return resolved if source is self.source else source.resolve(resolved.agent.id)

    async def _abort_claim(self, claiming: Awaitable[TurnLease | None]) -> None:
        lease = None
        try:
            lease = await claiming
            if lease:
                await self.store.abort(lease, "stopped", STOPPED_BY_USER)
        except StudioError as error:
            log.debug("A claim that was cancelled failed too: %s", error.code)
            if lease:
                self.store.release(lease)

    def _new_context(
        self, lease: TurnLease, resolved: ResolvedAgent, emit: Emit, interceptor: StepInterceptor | None
    ) -> TurnContext:
        buffer = StepBuffer(self.store, lease, self.services.secrets.mask_json, self.tasks.notice)
        interceptor = interceptor or StepInterceptor()
        buffer.keeps_steps = interceptor.keeps_steps
        if self.queue:
            emit = _until_revoked(buffer, emit)
        executor = StepExecutor(buffer, lease.turn.id, dict(lease.steps), emit, interceptor)
        executor.is_taken_over = lease.taken_over
        return TurnContext(
            services=self.services,
            team=resolved.team,
            flows=self.services.flows.edition(resolved.flow_folders),
            chat=lease.chat,
            turn=lease.turn,
            root_path=lease.root_path,
            executor=executor,
            emit=emit,
            usage_tracker=self._usage_tracker(lease, resolved),
            run_agent=run_agent,
            answers=lease.answers,
            other_steps=lease.other_steps,
        )

    def _usage_tracker(self, lease: TurnLease, resolved: ResolvedAgent) -> UsageTracker:
        """Give the tracker that a turn shares with its background tasks."""
        tracker = self._usage_trackers.get(lease.turn.id)
        if tracker is None:
            limits = driver.assignment_of(lease.task) if lease.task else resolved.agent.settings
            spans = [step.span for step in (lease.other_steps | lease.steps).values()]
            tracker = UsageTracker(limits.max_concurrency, limits.max_sub_agents, spans)
            self._usage_trackers[lease.turn.id] = tracker
        return tracker

    def _on_stop_request(self, request: StopRequest) -> None:
        self.ask_to_stop(request.chat_id, request.span_id)

    async def _stop_run(self, context: TurnContext, path: StepPath, reason: Failure) -> None:
        """Stop a run of the drive, on the drive's own loop."""
        if context.is_ending:  # its steps can no longer change, but it may be about to wait
            await context.ended.wait()
            if reason == STOPPED_BY_USER:
                await self._stop_stored(context.chat.id, path.in_trace(context.turn.id))
            return
        run = context.runs.get(path)
        executor = context.executor
        if run and run.step.span.status in ("running", "paused"):
            run.stop(reason)
        elif path in executor.steps and not executor.finished(path):
            # It waits while its siblings work. Its caller learns of the stop on the next drive.
            executor.take(close_steps(executor.subtree(path), path, "stopped", reason, time.time()))
            context.must_repeat = True
        if path == context.root_path:
            await context.ended.wait()

    async def _stop_stored(self, chat_id: str, span_id: str | None) -> str | None:
        """Stop through the store. Returns the id of the run if a process drives it and has only been asked."""
        await self.store.recover()
        changes = await driver.run_to_end(self._request_stop(chat_id, span_id))
        return changes.pending_stop

    async def _request_stop(self, chat_id: str, span_id: str | None) -> Changes:
        """Store the stop, and tell the background listener what it changed."""
        changes = await self.store.request_stop(chat_id, span_id, STOPPED_BY_USER)
        events = [SpanChanged(step.span) for step in changes.steps]
        if changes.lease:
            self.tasks.launch(changes.lease, events)
        elif turn := changes.ended_turn:
            self.tasks.emit(TurnStarted(turn.chat_id, turn.id, True))
            for event in events:
                self.tasks.emit(event)
            for task in changes.tasks:
                self.tasks.notice(task)
            done = Done("stopped", error=turn.error, failure=turn.failure, chat_id=turn.chat_id, trace_id=turn.id)
            done.usage = turn.usage
            done.specialist = turn.follow_ups.specialist
            self.tasks.emit(done)
        return changes


def _until_revoked(buffer: StepBuffer, emit: Emit) -> Emit:
    """Give a listener that drops the events of a drive which has been let go of."""

    def emit_while_held(event: Event) -> None:
        if not buffer.is_revoked:
            emit(event)

    return emit_while_held


def _fail_before_start(failure: Failure, request: TurnRequest, emit: Emit) -> Done:
    """End a turn that never began."""
    done = Done.failed(failure, request.chat_id)
    emit(done)
    return done
