"""Pausing a live turn at any step, so that the author can look, edit and step on.

A pause holds its place in memory rather than suspending, so no `step_start` is repeated and no database is lost.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from studio.core import step_path
from studio.core.events import Paused
from studio.core.step_path import StepPath, parent_id_of
from studio.core.steps import AgentRun, Step, ToolCall, expect
from studio.errors import StudioError
from studio.runtime.steps.executor import StepInterceptor, Work
from studio.runtime.steps.signals import RunEnded, StepFailed
from studio.runtime.turn.state import TurnContext
from studio.traces.debugging import Action, Breakpoint, Edit, When, apply_edit

Reason = Literal["breakpoint", "error", "step"]


@dataclass
class _Pause:
    step: Step
    when: When
    resumed: asyncio.Future[Edit]
    mask: Callable[[str], str]


class Debugger:
    """Used from the event loop that its turns run on. Breakpoints may change at any time."""

    def __init__(self, breakpoints: Iterable[Breakpoint] = ()) -> None:
        self.breakpoints = list(breakpoints)
        self._pauses: dict[str, _Pause] = {}
        # Where stepping stops next: after the span, or, if true, also at any step directly under it.
        self._steppings: dict[str, bool] = {}

    def interceptor(self, context: TurnContext) -> StepInterceptor:
        return _Stepper(self, context)

    def resume(self, span_id: str, action: Action = "continue", edit: Edit | None = None) -> None:
        """A wrong edit raises StudioError, and the step stays paused."""
        pause, edit = self._pauses.get(span_id), edit or Edit()
        if pause is None or pause.resumed.done():
            raise StudioError("That step is not paused.")
        if edit.input is not None and pause.when == "after":
            raise StudioError("The step has already run. To run it with other input, use Edit and rerun from here.")
        if edit.input is not None and edit.output is None and pause.step.failure:
            raise StudioError("The call has been refused. To try other arguments, let it fail and rerun from it.")
        edit = Edit(edit.input and pause.mask(edit.input), edit.output and pause.mask(edit.output))
        apply_edit(pause.step, edit)
        span = pause.step.span
        # A breakpoint that interrupts a step over or out ends it. Steps in other branches go on.
        self._steppings = {at: inside for at, inside in self._steppings.items() if not step_path.is_within(span_id, at)}
        if action == "out":
            is_entering = span.kind == "agent" and pause.when == "before"
            above = span.id if is_entering else span.parent_id
            if above and span.kind == "agent" and not is_entering:
                above = parent_id_of(above)  # past the call, to the run that made it
            self._step_to(above, inside=False)
        elif action != "continue" and pause.when == "before":
            self._step_to(span.id, inside=action == "into")
        elif action != "continue":
            self._step_to(span.parent_id, inside=True)
        pause.resumed.set_result(edit)

    def _step_to(self, span_id: str | None, inside: bool) -> None:
        if span_id:
            self._steppings[span_id] = inside

    def reason_to_pause(self, step: Step, when: When, agent_id: str | None, is_error: bool) -> Reason | None:
        span = step.span
        reason: Reason | None = None
        if span.kind != "hook" and self._steppings:
            if self._steppings.get(span.parent_id or ""):
                del self._steppings[span.parent_id or ""]
                reason = "step"
            for target in [
                target for target in self._steppings if when == "after" and step_path.is_within(target, span.id)
            ]:
                del self._steppings[target]
                reason = "step"
        for point in self.breakpoints:
            if point.agent_id not in (None, agent_id):
                continue
            if point.on == "error" and is_error:
                return "error"
            if point.when == when and point.aims_at(span):
                reason = reason or "breakpoint"
        return reason

    async def hold(self, step: Step, when: When, announce: Callable[[], None], mask: Callable[[str], str]) -> Edit:
        pause = self._pauses[step.span.id] = _Pause(step, when, asyncio.get_running_loop().create_future(), mask)
        try:
            announce()
            return await pause.resumed
        finally:
            del self._pauses[step.span.id]


class _Stepper(StepInterceptor):
    def __init__(self, debugger: Debugger, context: TurnContext) -> None:
        self._debugger = debugger
        self._context = context
        self._entered = set(context.executor.steps)  # a step that was waiting has had its pause
        self._answered: set[StepPath] = set()  # the calls whose result the author wrote before their work

    async def edits_arguments(self, call: ToolCall) -> bool:
        edit = await self._enter(call)
        if edit.output is None:
            return edit.input is not None
        self._answered.add(call.path)
        return False

    async def run(self, step: AgentRun, work: Work) -> None:
        await self._direct(step, work, RunEnded)

    async def perform(self, step: Step, work: Work) -> None:
        await self._direct(step, work, StepFailed)

    async def _direct(self, step: Step, work: Work, failing: type[RunEnded | StepFailed]) -> None:
        before = await self._enter(step)
        ending = None
        if before.output is None and step.path not in self._answered:
            try:
                await work()
            except failing as error:
                ending = error
                step.failure = error.failure
        if ending and ending.status == "stopped":
            raise ending
        after = await self._pause_if_due(step, "after", ending is not None and self._is_first_error(step))
        if ending and after.output is None:
            raise ending

    async def _enter(self, step: Step) -> Edit:
        """Pause before the step if that is due, and only the first time that it comes."""
        if step.path in self._entered:
            return Edit()
        self._entered.add(step.path)
        return await self._pause_if_due(step, "before", False)

    def _is_first_error(self, step: Step) -> bool:
        """A failure is shown where it began, and not again at each level that it passes."""
        children = self._context.executor.children(step.path)
        last = max(children, key=lambda child: child.span.sort_key, default=None)
        return last is None or last.span.kind == "tool" or last.span.status == "done"

    async def _pause_if_due(self, step: Step, when: When, is_error: bool) -> Edit:
        context, span = self._context, step.span
        run = step if isinstance(step, AgentRun) else expect(context.executor.steps[step.path.parent], AgentRun)
        reason = self._debugger.reason_to_pause(step, when, run.agent_id, is_error)
        if reason is None:
            return Edit()
        span.status, span.paused = "paused", True
        if when == "after":  # a step's times are those of its work, not of its pauses
            span.ended = time.time()
        context.executor.changed(step)
        await context.executor.buffer.commit()
        with context.clock.paused():
            edit = await self._debugger.hold(
                step, when, lambda: context.emit(Paused(span.id, when, reason)), context.services.secrets.mask
            )
        span.status, span.paused = "running", False
        if when == "before":
            span.started = time.time()
        context.executor.changed(step)
        return edit
