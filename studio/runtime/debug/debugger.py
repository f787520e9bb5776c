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
from studio.core.steps import AgentRun, DatabaseChoice, Step, ToolCall, expect
from studio.errors import StudioError
from studio.runtime.agent.database_flows import DatabaseFlows
from studio.runtime.agent.databases import follow_choice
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
    """Holds the breakpoints and the paused steps.

    Use it from the event loop that its turns run on. Breakpoints may change at any time.
    """

    def __init__(self, breakpoints: Iterable[Breakpoint] = ()) -> None:
        self.breakpoints = list(breakpoints)
        self._pauses: dict[str, _Pause] = {}
        # Where stepping stops next: after the span, or, if true, also at any step directly under it.
        self._step_targets: dict[str, bool] = {}

    def interceptor(self, context: TurnContext) -> StepInterceptor:
        return _PausingInterceptor(self, context)

    def resume(self, span_id: str, action: Action = "continue", edit: Edit | None = None) -> None:
        """Let a paused step go on, with the author's edit. An invalid edit raises StudioError, and it stays paused."""
        pause = self._pauses.get(span_id)
        if pause is None or pause.resumed.done():
            raise StudioError("That step is not paused.")
        edit = edit or Edit()
        if edit.input is not None and pause.when == "after":
            raise StudioError("The step has already run. To run it with other input, use Edit and rerun from here.")
        if edit.input is not None and edit.output is None and pause.step.failure:
            raise StudioError("The call has been refused. To try other arguments, let it fail and rerun from it.")
        edit = Edit(edit.input and pause.mask(edit.input), edit.output and pause.mask(edit.output))
        apply_edit(pause.step, edit)
        # A breakpoint that interrupts a step over or out ends it. Steps in other branches go on.
        for target in list(self._step_targets):
            if step_path.is_within(span_id, target):
                del self._step_targets[target]
        if action != "continue":
            self._plan_next_stop(pause, action)
        pause.resumed.set_result(edit)

    def _plan_next_stop(self, pause: _Pause, action: Action) -> None:
        """Note where a step into, over or out stops.

        From a pause before the `task` call in `main > task > loan`:

            into   before loan
            over   after the `task` call
            out    after main

        From a pause after a step, into and over both stop at the next step beside it.
        """
        span = pause.step.span
        if action != "out":
            if pause.when == "before":
                self._step_to(span.id, inside=action == "into")
            else:
                self._step_to(span.parent_id, inside=True)
        elif span.kind != "agent":
            self._step_to(span.parent_id, inside=False)
        elif pause.when == "before":
            self._step_to(span.id, inside=False)
        elif span.parent_id:
            self._step_to(parent_id_of(span.parent_id), inside=False)  # past the call, to the run that made it

    def _step_to(self, span_id: str | None, inside: bool) -> None:
        if span_id:
            self._step_targets[span_id] = inside

    def reason_to_pause(self, step: Step, when: When, agent_id: str | None, is_error: bool) -> Reason | None:
        """Say why the step pauses at this moment, or None if it does not."""
        span = step.span
        reason: Reason | None = None
        if span.kind != "hook" and self._take_step_targets(step, when):
            reason = "step"
        for point in self.breakpoints:
            if point.agent_id not in (None, agent_id):
                continue
            if point.on == "error" and is_error:
                return "error"
            if point.when == when and point.aims_at(span):
                reason = reason or "breakpoint"
        return reason

    def _take_step_targets(self, step: Step, when: When) -> bool:
        """Remove the targets that this moment reaches, and say whether there were any."""
        reached = set()
        parent_id = step.span.parent_id or ""
        if self._step_targets.get(parent_id):
            reached.add(parent_id)
        if when == "after":
            reached.update(target for target in self._step_targets if step_path.is_within(target, step.span.id))
        for target in reached:
            del self._step_targets[target]
        return bool(reached)

    async def hold(self, step: Step, when: When, announce: Callable[[], None], mask: Callable[[str], str]) -> Edit:
        """Call `announce` once the step can be resumed, wait until it is, and give the author's edit."""
        pause = _Pause(step, when, asyncio.get_running_loop().create_future(), mask)
        self._pauses[step.span.id] = pause
        try:
            announce()
            return await pause.resumed
        finally:
            del self._pauses[step.span.id]


class _PausingInterceptor(StepInterceptor):
    """Pauses the steps of one drive where its debugger says so."""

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

    def _lose_database_choice(self, call: ToolCall) -> None:
        """Take the run's database away if the skipped flow might have narrowed it."""
        run = self._context.runs[call.path.parent]
        if DatabaseFlows(self._context.team.root).may_choose(run.agent, call.span.name):
            call.database = DatabaseChoice(None)
            follow_choice(run, call)

    async def run(self, step: AgentRun, work: Work) -> None:
        await self._work_between_pauses(step, work, RunEnded)

    async def perform(self, step: Step, work: Work) -> None:
        await self._work_between_pauses(step, work, StepFailed)

    async def _work_between_pauses(self, step: Step, work: Work, error_type: type[RunEnded | StepFailed]) -> None:
        """Do the work. An output that the author writes before it skips it, and one after it clears an error."""
        before = await self._enter(step)
        ending = None
        if before.output is None and step.path not in self._answered:
            try:
                await work()
            except error_type as error:
                ending = error
                step.failure = error.failure
        elif isinstance(step, ToolCall):
            self._lose_database_choice(step)
        if ending and ending.status == "stopped":
            raise ending
        is_error = ending is not None and self._is_first_error(step)
        after = await self._pause_if_due(step, "after", is_error)
        if ending and after.output is None:
            raise ending

    async def _enter(self, step: Step) -> Edit:
        """Pause before the step if that is due, and only the first time that it comes."""
        if step.path in self._entered:
            return Edit()
        self._entered.add(step.path)
        return await self._pause_if_due(step, "before", is_error=False)

    def _is_first_error(self, step: Step) -> bool:
        """Whether the failure began in this step. It is not shown again at each level that it passes."""
        children = self._context.executor.children(step.path)
        last = max(children, key=lambda child: child.span.sort_key, default=None)
        return last is None or last.span.kind == "tool" or last.span.status == "done"

    async def _pause_if_due(self, step: Step, when: When, is_error: bool) -> Edit:
        context = self._context
        span = step.span
        run = step if isinstance(step, AgentRun) else expect(context.executor.steps[step.path.parent], AgentRun)
        reason = self._debugger.reason_to_pause(step, when, run.agent_id, is_error)
        if reason is None:
            return Edit()
        span.status = "paused"
        span.paused = True
        if when == "after":  # a step's times are those of its work, not of its pauses
            span.ended = time.time()
        context.executor.changed(step)
        await context.executor.buffer.commit()
        with context.clock.paused():
            edit = await self._debugger.hold(
                step, when, lambda: context.emit(Paused(span.id, when, reason)), context.services.secrets.mask
            )
        span.status = "running"
        span.paused = False
        if when == "before":
            span.started = time.time()
        context.executor.changed(step)
        return edit
