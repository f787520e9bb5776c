"""The gate that every step passes: it returns a recorded result, does the work, or suspends."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from studio.core import step_path
from studio.core.events import Event, SpanChanged
from studio.core.records import OPEN, Detail, Span, SpanKind, SpanStatus, Step
from studio.runtime.steps.signals import StepFailed, Suspended
from studio.secrets.keys import Secrets
from studio.store.finalize import close_steps
from studio.store.journal import Journal
from studio.store.sqlite.database import JournalError
from studio.traces.timing import is_work
from studio.util.wording import one_line

Emit = Callable[[Event], None]
Work = Callable[[Step], Awaitable[None]]

FLUSH_SECONDS = 0.1


class StepInterceptor:
    """Decides how a step that has no result yet gets one. This one does the work; a replay looks it up."""

    live = True  # whether budgets are judged and tasks are scheduled
    schedules = True  # a live test turns this off: its budgets hold, yet no task outlives it

    def admit(self, key: str) -> None:
        """Called before the step exists. It may raise, and then the step never starts."""

    def perform(self, step: Step, work: Work) -> Awaitable[None]:
        return work(step)

    def run(self, step: Step, work: Work) -> Awaitable[None]:
        """The same for an agent's run, whose work raises RunEnded when it has no answer."""
        return work(step)

    def edited_input(self, key: str) -> Any:
        """The arguments or the goal that the author put in place of the model's, if any."""
        return None

    def asked_approval(self, key: str) -> bool:
        """Whether the approval at that key is asked for although no entry and no guard wants one."""
        return False

    def facts(self, run_key: str) -> dict[str, Any] | None:
        """What the run is to find in place of its database and MCP servers; None to look at the real ones."""
        return None


class StepExecutor:
    def __init__(
        self,
        journal: Journal,
        secrets: Secrets,
        trace_id: str,
        steps: dict[str, Step],
        emit: Emit,
        interceptor: StepInterceptor,
    ) -> None:
        self._secrets = secrets
        self.steps = steps
        self.is_resumed = bool(steps)
        self.interceptor = interceptor
        self._journal = journal
        self._trace_id = trace_id
        self._emit = emit
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._unwritten: dict[str, Step] = {}
        self._timer: asyncio.TimerHandle | None = None
        for key in steps:
            self._adopt(key)

    def finished(self, key: str) -> Step | None:
        step = self.steps.get(key)
        return step if step and step.span.status not in OPEN else None

    def children(self, key: str) -> list[Step]:
        return [self.steps[child] for child in self._children.get(key, ())]

    def subtree(self, key: str) -> dict[str, Step]:
        keys = [key]
        for parent in keys:
            keys += self._children.get(parent, ())
        return {key: self.steps[key] for key in keys}

    def begin(self, key: str, rank: int, kind: SpanKind, name: str, given: Any, detail: Detail, summary: str) -> Step:
        """Start a step, or take up one that was waiting."""
        self.interceptor.admit(key)
        step = self.steps.get(key)
        if step is None:
            span = Span(self._trace_id + key, rank, kind, name, "running", time.time(), None, summary)
            step = self.steps[key] = Step(span, given, None, detail)
            self._adopt(key)
        else:
            span = step.span
            span.status, step.input = "running", given
            if span.edited and kind == "tool" and not step.detail.route and is_work(span):
                span.started = time.time()  # it is on record from its edit, but begins only after its guards
        self.changed(step)
        return step

    def edited_input(self, key: str) -> Any:
        step = self.steps.get(key)
        if step and step.detail.replaced and "input" in step.detail.replaced:
            return step.input
        return self.interceptor.edited_input(key)

    async def perform(self, step: Step, work: Work) -> Step:
        """Take a step that has begun to its end. If it is cancelled, its run closes it."""
        try:
            await self.interceptor.perform(step, work)
        except Suspended:
            self.wait(step)
            raise
        except StepFailed as failure:
            step.detail.error = failure.reason
            step.detail.cause = failure.cause or step.detail.cause
            if not step.detail.route:
                step.span.summary = one_line(step.detail.cause or failure.reason)
            self.close_below(step_path.key_of(step.span.id), failure.reason)
            self.end(step, failure.status)
        else:
            self.end(step, "done")
        return step

    def wait(self, step: Step) -> None:
        step.span.status = "waiting"
        self.changed(step)

    def end(self, step: Step, status: SpanStatus) -> None:
        step.span.status, step.span.ended = status, step.span.ended or time.time()
        self.changed(step)

    def close_below(self, key: str, reason: str) -> None:
        """Stop whatever is still open under the step."""
        if key in self._children:
            steps = self.subtree(key)
            del steps[key]
            self.take(close_steps(steps, key, "stopped", reason, time.time()))

    def take(self, steps: list[Step]) -> None:
        """Record steps that were changed or made outside the gate."""
        for step in steps:
            key = step_path.key_of(step.span.id)
            if key not in self.steps:
                self.steps[key] = step
                self._adopt(key)
            self.changed(step)

    def changed(self, step: Step) -> None:
        self.store(step)
        self._emit(SpanChanged(replace(step.span)))

    def store(self, step: Step) -> None:
        self._unwritten[step.span.id] = step
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush_in_time)

    def flush(self, *, synced: bool = False) -> None:
        if self._unwritten:
            self._journal.put_steps(self._unwritten.values(), mask=self._secrets.mask_json, synced=synced)
            self._unwritten.clear()

    def commit_before_effect(self, step: Step) -> None:
        """Put the step on record, so that after a crash it either did nothing or never runs again.

        The record of a call that may change something also has to outlast a power failure.
        """
        step.detail.effect = step.span.kind == "tool"
        self.store(step)
        try:
            self.flush(synced=step.detail.effect and not step.detail.read_only)
        except JournalError:
            step.detail.effect = False
            raise

    def try_flush(self) -> None:
        # The steps stay queued, so the flush before the next flow, or at the end, reports the fault.
        with suppress(JournalError):
            self.flush()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _flush_in_time(self) -> None:
        self._timer = None
        self.try_flush()

    def _adopt(self, key: str) -> None:
        if key:
            self._children[key.rpartition(".")[0]].append(key)
