"""The executor that every step passes: it returns a recorded result, does the work, or suspends."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, cast

from msgspec.structs import replace

from studio.core.events import Event, SpanChanged
from studio.core.failures import Failure
from studio.core.records import OPEN, Span, SpanKind, SpanStatus, Task
from studio.core.step_path import StepPath
from studio.core.steps import (
    AgentRun,
    FlowStep,
    HookCall,
    RecordedContext,
    Step,
    Steps,
    StepT,
    ToolCall,
    expect,
    route_of,
)
from studio.runtime.steps.buffer import StepBuffer
from studio.runtime.steps.signals import StepFailed, Suspended
from studio.store.errors import JournalError
from studio.store.finalize import close_steps
from studio.traces.timing import is_work
from studio.util.wording import one_line

Emit = Callable[[Event], None]
Work = Callable[[], Awaitable[None]]


class StepInterceptor:
    """Decides how a step that has no result yet gets one.

    This base class does the work. A subclass may pause around it (the debugger) or look the result up (a replay).
    """

    live = True  # whether budgets are judged and tasks are scheduled
    schedules = True  # a live test turns this off: its budgets hold, yet no task outlives it
    keeps_steps = True  # `studio replay` turns this off, since nobody reads its history afterwards

    def admit(self, path: StepPath) -> None:
        """Called before the step exists. It may raise, and then the step never starts."""

    async def edits_arguments(self, call: ToolCall) -> bool:
        """Called when a tool call has begun. True if its arguments were changed, and must be checked again."""
        return False

    def perform(self, step: Step, work: Work) -> Awaitable[None]:
        """Give the step its result, or raise StepFailed or Suspended."""
        return work()

    def run(self, step: AgentRun, work: Work) -> Awaitable[None]:
        """Give an agent's run its answer, or raise RunEnded or Suspended."""
        return work()

    def edited_input(self, path: StepPath) -> Any:
        """Give the arguments or the goal that the author put in place of the model's, if any."""
        return None

    def asked_approval(self, path: StepPath) -> bool:
        """Whether the approval at that path is asked for although no entry and no guard wants one."""
        return False

    def recorded_context(self, run_path: StepPath) -> RecordedContext | None:
        """Give what the run is to find in place of its database and MCP servers. None means the real ones."""
        return None


class StepExecutor:
    """Holds the steps of one drive, and tells the listener and the store of each change.

    A drive is one stretch of work on a turn, from its start or its resume until it ends or waits. All code that makes
    a step follows one pattern, so a resume runs the same code and does nothing twice:

        if finished := executor.finished(path):
            return finished
        step = executor.begin(path, new)
        return await executor.perform(step, work)
    """

    def __init__(
        self, buffer: StepBuffer, trace_id: str, steps: Steps, emit: Emit, interceptor: StepInterceptor
    ) -> None:
        self.buffer = buffer
        self.steps = steps
        self.is_resumed = bool(steps)
        self.is_taken_over = False  # another replica began this drive
        self.is_handed_over = False  # a step was suspended so that another replica does it
        self.interceptor = interceptor
        self.on_change: Callable[[Step], None] | None = None  # for the runtime's monitor
        self._trace_id = trace_id
        self._emit = emit
        self._children: defaultdict[StepPath, list[StepPath]] = defaultdict(list)
        for path in steps:
            self._link_to_parent(path)

    def finished(self, path: StepPath) -> Step | None:
        """Give the step at that path, if there is one and it has ended."""
        step = self.steps.get(path)
        return step if step and step.span.status not in OPEN else None

    def children(self, path: StepPath) -> list[Step]:
        return [self.steps[child] for child in self._children.get(path, ())]

    def subtree(self, path: StepPath) -> Steps:
        """Give the step at that path and all steps below it."""
        paths = [path]
        for parent in paths:  # the list grows as it is read
            paths += self._children.get(parent, ())
        return {path: self.steps[path] for path in paths}

    def begin(self, path: StepPath, new: StepT) -> StepT:
        """Start the new step. If one was waiting at that path, take that up with the new one's input."""
        self.interceptor.admit(path)
        if path not in self.steps:
            self.steps[path] = new
            self._link_to_parent(path)
            self.changed(new)
            return new
        step: Any = expect(self.steps[path], type(new))
        step.span.status = "running"
        step.input = new.input
        if step.span.edited and isinstance(step, ToolCall) and not step.route and is_work(step.span):
            step.span.started = time.time()  # it is on record from its edit, but begins only after its guards
        self.changed(step)
        return cast(StepT, step)

    def new_span(self, path: StepPath, sort_key: int, kind: SpanKind, name: str, summary: str) -> Span:
        """Make the span of a step that starts now."""
        return Span(path.in_trace(self._trace_id), sort_key, kind, name, "running", time.time(), None, summary)

    def edited_input(self, path: StepPath) -> Any:
        """Give the arguments or the goal that the author wrote for the step, if any."""
        step = self.steps.get(path)
        if step and "input" in step.replaced:
            return step.input
        return self.interceptor.edited_input(path)

    async def perform(self, step: StepT, work: Work) -> StepT:
        """Take a step that has begun to its end. If it is cancelled, its run closes it."""
        try:
            await self.interceptor.perform(step, work)
        except Suspended:
            self.wait(step)
            raise
        except StepFailed as error:
            step.failure = error.failure
            if not route_of(step):
                step.span.summary = one_line(error.failure.full_text)
            self.close_below(step.path, error.failure)
            self.end(step, error.status)
        else:
            self.end(step, "done")
        return step

    def wait(self, step: Step) -> None:
        """Mark the step as waiting for an answer or a time."""
        step.span.status = "waiting"
        self.changed(step)

    def end(self, step: Step, status: SpanStatus) -> None:
        step.span.status = status
        step.span.ended = step.span.ended or time.time()
        self.changed(step)

    def close_below(self, path: StepPath, reason: Failure) -> None:
        """Stop whatever is still open under the step."""
        if path not in self._children:
            return
        steps = self.subtree(path)
        del steps[path]
        if any(step.span.status in OPEN for step in steps.values()):
            self.take(close_steps(steps, path, "stopped", reason, time.time()))

    def take(self, steps: list[Step]) -> None:
        """Record steps that were changed or made outside the executor."""
        for step in steps:
            path = step.path
            if path not in self.steps:
                self.steps[path] = step
                self._link_to_parent(path)
            self.changed(step)

    def changed(self, step: Step) -> None:
        """Store the step, and tell the listener that its span has changed."""
        self.store(step)
        self._emit(SpanChanged(replace(step.span)))
        if self.on_change and not self.buffer.is_revoked:
            self.on_change(step)

    def store(self, step: Step) -> None:
        """Queue the step to be written, without telling the listener."""
        self.buffer.add(step)

    async def commit_before_effect(self, step: FlowStep, task: Task | None = None) -> None:
        """Put the step on record, so that after a crash it either did nothing or never runs again.

        The record of a call that may change something also has to outlast a power failure. A `task` that the call
        makes is stored with it.
        """
        self.store(step)
        if isinstance(step, HookCall):
            await self.buffer.commit()
            return
        step.effect = True
        try:
            await self.buffer.commit(task=task, synced=not step.read_only)
        except JournalError:
            step.effect = False
            raise
        except asyncio.CancelledError:
            step.effect = task is not None  # no flow will start now, but the task is stored all the same
            raise

    def _link_to_parent(self, path: StepPath) -> None:
        if not path.is_root:
            self._children[path.parent].append(path)
