"""Starts stored tasks when they fall due: once, never early, in whichever process claims them first."""

import asyncio
import time
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from copy import copy
from typing import Any, Protocol

from studio.core import step_path
from studio.core.events import Done, Event, Posted, TaskChanged, TurnStarted
from studio.core.failures import Failure
from studio.core.records import Task, Turn
from studio.core.step_path import trace_id_of
from studio.errors import StudioError
from studio.runtime.flows.threads import LoopThread
from studio.runtime.steps.executor import Emit
from studio.runtime.turn.driver import assignment_of
from studio.runtime.turn.requests import TurnLease, root_path_of, steps_of
from studio.runtime.turn.sources import ResolvedAgent, TeamSource
from studio.runtime.turn.state import TurnContext
from studio.store.finalize import end_task, recover, stop_stored_turn
from studio.store.journal import Journal

POLL_SECONDS = 0.5
CANCELLED = Failure("task_cancelled", "The task was cancelled.")


class TurnRunner(Protocol):
    """What the scheduler needs of its runtime."""

    journal: Journal
    source: TeamSource
    active_turns: dict[str, TurnContext]

    @property
    def config_path(self) -> str | None: ...

    def source_for(self, turn: Turn) -> TeamSource: ...

    async def drive(self, claimed: TurnLease, start: ResolvedAgent, emit: Emit) -> Done: ...

    async def stop(self, chat_id: str, span_id: str | None = None) -> None: ...

    async def stop_at_work(self, chat_id: str, span_id: str | None = None) -> bool: ...


class Scheduler:
    def __init__(self, runtime: TurnRunner, thread: LoopThread | None) -> None:
        self.emit: Emit = lambda event: None  # gets the events that belong to no caller's turn
        self._runtime = runtime
        self._journal = runtime.journal
        self._thread = thread
        self._at_work: set[Future[Any]] = set()
        self._polling: Future[None] | None = None
        self._looked = False
        self._closed = False

    def start(self, emit: Emit) -> None:
        """From now on, start every task of the project that falls due."""
        self.emit = emit
        self._polling = self._polling or self._submit(self._poll())

    def take_up_stored(self) -> None:
        """For a program that embeds the runtime: the tasks that an earlier process left are now its to start."""
        if not self._looked:
            self._looked = True
            with suppress(StudioError):  # the turn reports a history that fails
                if self._journal.scheduled_tasks():
                    self.start(self.emit)

    def start_due(self, only_with_own_config: bool = False) -> None:
        for turn in recover(self._journal):
            if turn.task_id:
                self.emit(TaskChanged(self._journal.task(turn.task_id)))
                self.emit(Posted(turn))
        own = self._runtime.config_path if only_with_own_config else None
        for task in self._journal.scheduled_tasks(due_by=time.time()):
            if own and own != self._journal.turn(task.trace_id).config:
                continue
            if self._runtime.source.owns(assignment_of(task).agent_id):
                self._start(task)

    def notice(self, task: Task) -> None:
        """A turn of this runtime has stored or changed the task."""
        self.emit(TaskChanged(copy(task)))
        if task.status == "scheduled" and task.run_at <= time.time():
            self._start(task)
        elif task.status == "scheduled" and self._thread:
            self.start(self.emit)

    @property
    def at_work(self) -> list[Future[Any]]:
        return [future for future in list(self._at_work) if not future.done()]

    async def idle(self) -> None:
        """Wait until no task that this runtime started is at work."""
        while futures := self.at_work:
            await asyncio.wait([asyncio.wrap_future(future) for future in futures])

    async def cancel(self, task_id: str) -> None:
        recover(self._journal)
        task = self._journal.task(task_id)
        child = step_path.CHILD if task.awaited else step_path.BACKGROUND_CHILD
        if task.status == "running" and task.awaited:
            await self._runtime.stop(task.chat_id, child.under(task.span_id))
        elif not (
            task.status == "running" and await self._runtime.stop_at_work(task.chat_id, child.under(task.span_id))
        ):
            self._cancel_stored(task_id)

    def task_whose_root_is(self, chat_id: str, span_id: str) -> Task | None:
        tasks = self._journal.tasks(chat_id)
        return next((task for task in tasks if step_path.BACKGROUND_CHILD.under(task.span_id) == span_id), None)

    def claim_around(self, chat_id: str, span_id: str) -> TurnLease | None:
        """Claim the waiting turn or task that the span runs with, unless some process is driving it."""
        journal = self._journal
        with journal.transaction():
            turn = journal.turn(trace_id_of(span_id))
            tasks = (task for task in journal.tasks(chat_id) if not task.awaited)
            task = next(
                (task for task in tasks if step_path.in_same_scope(span_id, root_path_of(task).in_trace(turn.id))), None
            )
            if task and task.status == "running" and not journal.is_working_on(task):
                journal.put_task(task, working=True)
            elif task is None and turn.status == "waiting":
                turn.status = "running"
                journal.put_turn(turn)
            else:
                return None
            return TurnLease(journal.chat(chat_id), turn, steps_of(journal, turn.id, root_path_of(task)), {}, task)

    def launch(self, claimed: TurnLease, news: Sequence[Event] = ()) -> None:
        """Drive it with no caller waiting. `news` follows its TurnStarted."""

        def emit(event: Event) -> None:
            self.emit(event)
            for item in news if isinstance(event, TurnStarted) else ():
                self.emit(item)

        self._at_work.add(future := self._submit(self.drive(claimed, emit)))
        future.add_done_callback(self._at_work.discard)

    async def drive(self, claimed: TurnLease, emit: Emit) -> Done:
        task, turn = claimed.task, claimed.turn
        try:
            agent_id = assignment_of(task).agent_id if task else claimed.chat.agent_id
            start = self._runtime.source_for(turn).start(agent_id)
        except StudioError as error:
            failure = Failure("invalid_project", str(error))
            emit(TurnStarted(turn.chat_id, turn.id, True))
            if task:
                emit(Posted(end_task(self._journal, task, "failed", failure)))
                emit(TaskChanged(task))
            else:
                stop_stored_turn(self._journal, turn, "failed", failure, time.time())
            emit(done := Done.failed(failure, turn.chat_id, turn.id))
            return done
        watch = asyncio.create_task(self._watch(task)) if task else None
        try:
            return await self._runtime.drive(claimed, start, emit)
        finally:
            if watch:
                watch.cancel()

    async def aclose(self) -> None:
        self._closed = True
        if self._polling:
            self._polling.cancel()
        await asyncio.sleep(0)  # so that a task that was just launched has begun, and can be stopped

    def _start(self, task: Task) -> None:
        journal = self._journal
        with journal.transaction():
            task = journal.task(task.id)
            if task.status != "scheduled" or self._closed:
                return
            if task.awaited:
                claimed = self.claim_around(task.chat_id, task.span_id)
                if claimed is None:
                    return
            else:
                claimed = TurnLease(journal.chat(task.chat_id), journal.turn(task.trace_id), task=task)
            task.status = "running"
            journal.put_task(task, working=not task.awaited)
        self.emit(TaskChanged(copy(task)))
        self.launch(claimed)

    def _cancel_stored(self, task_id: str) -> None:
        with self._journal.transaction():
            task = self._journal.task(task_id)
            if task.status not in ("scheduled", "running"):
                raise StudioError(f"The task “{task.title}” is already {task.status}.")
            if task.awaited:
                task.status = "cancelled"
                self._journal.put_task(task)
                claimed, post = self.claim_around(task.chat_id, task.span_id), None
            else:
                claimed, post = None, end_task(self._journal, task, "cancelled", CANCELLED)
        self.emit(TaskChanged(task))
        if post:
            self.emit(Posted(post))
        if claimed:
            self.launch(claimed)
        elif task.awaited:
            for root_id, context in list(self._runtime.active_turns.items()):
                context.again |= step_path.in_same_scope(task.span_id, root_id)

    async def _watch(self, task: Task) -> None:
        """Another process may cancel the task."""
        while self._journal.task(task.id).status == "running":
            await asyncio.sleep(POLL_SECONDS)
        await self._runtime.stop_at_work(task.chat_id, step_path.BACKGROUND_CHILD.under(task.span_id))

    async def _poll(self) -> None:
        while True:
            with suppress(StudioError):  # a chat was just deleted, or the history fails, which every turn reports
                # A program that embeds the runtime was not asked to run others' tasks on its own models.
                self.start_due(only_with_own_config=self._thread is not None)
            await asyncio.sleep(POLL_SECONDS)

    def _submit(self, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
        loop = self._thread.loop if self._thread else asyncio.get_running_loop()
        return asyncio.run_coroutine_threadsafe(coroutine, loop)
