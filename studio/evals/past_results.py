"""A past chat run again with live models: its hooks and tools give what they gave then, and none of them runs."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from studio.core.steps import HookCall, Step, Steps, ToolCall
from studio.evals.edited import has_effects
from studio.evals.matching import was_refused
from studio.evals.recording import Recording
from studio.evals.tool_mocks import ModelInterceptor, ToolMocks
from studio.project.eval_cases import Case
from studio.runtime.agent.databases import follow_choice
from studio.runtime.debug.replay import take_result
from studio.runtime.steps.executor import Work
from studio.runtime.turn.state import Run

_READ_THE_WORLD = ("query", "current_datetime")  # built-ins whose results may be others today


class PastResults(ToolMocks):
    """Answers the hooks and tools of one run from a chat. A new call of a flow, an MCP tool or an API ends the run."""

    def __init__(
        self,
        past: list[Steps],
        case: Case,
        recording: Recording | None,
        root: Path,
        run_of: Callable[[Step], Run],
        on_model_call: ModelInterceptor | None,
    ) -> None:
        super().__init__(case, recording, root, run_of, on_model_call)
        self._past: dict[tuple[str, ...], list[HookCall | ToolCall]] = {}
        self._taken: set[str] = set()  # span ids
        for steps in past:
            for path, step in steps.items():
                if isinstance(step, HookCall | ToolCall) and step.span.status in ("done", "failed"):
                    self._past.setdefault(_kind_of(step, steps[path.parent]), []).append(step)

    async def perform(self, step: Step, work: Work) -> None:
        if isinstance(step, HookCall):
            self._answer_hook(step)
        elif not (isinstance(step, ToolCall) and self._answer_built_in(step)):
            await super().perform(step, work)

    def _is_read_only(self, step: ToolCall) -> bool:
        return False  # today's data would be one more change

    def _answer_built_in(self, call: ToolCall) -> bool:
        if call.span.name not in _READ_THE_WORLD or has_effects(call) or was_refused(call):
            return False
        earlier = self._equal_step(call)
        if earlier is None:
            return False
        call_id, attempts = call.call_id, call.attempts
        try:
            take_result(call, earlier)
        finally:
            call.call_id, call.attempts = call_id, attempts
        return True

    def _answer_hook(self, hook: HookCall) -> None:
        """Give the hook its past result. Without one it returns nothing, which lets everything go on."""
        run = self._run_of(hook)
        similar = self._past.get(_kind_of(hook, run.step), [])
        if earlier := self._equal_step(hook):
            take_result(hook, earlier)
        elif similar and hook.span.name == "step_start":  # the goal is worded otherwise; the rest still holds
            output = similar[0].output
            if isinstance(output, dict):
                hook.output = {"additional_context": deepcopy(output.get("additional_context"))}
            hook.database = similar[0].database
        else:
            hook.span.summary = f"{hook.flow}, not run on a past chat"
        follow_choice(run, hook)

    def _equal_step(self, step: HookCall | ToolCall) -> HookCall | ToolCall | None:
        """Find the past step with this input. Equal steps get their results in order, and the last serves for more."""
        similar = self._past.get(_kind_of(step, self._run_of(step).step), [])
        equal = [earlier for earlier in similar if _lasting_input(earlier) == _lasting_input(step)]
        if not equal:
            return None
        found = next((earlier for earlier in equal if earlier.span.id not in self._taken), equal[-1])
        self._taken.add(found.span.id)
        return found


def _kind_of(step: HookCall | ToolCall, run: Step) -> tuple[str, ...]:
    flow = step.flow if isinstance(step, HookCall) else None
    return run.span.name, step.span.kind, step.span.name, flow or ""


def _lasting_input(step: HookCall | ToolCall) -> dict[str, Any]:
    """Give the step's input without what a hook is told anew in every run."""
    return {name: value for name, value in step.input.items() if name not in ("duration_ms", "tool_call_id")}
