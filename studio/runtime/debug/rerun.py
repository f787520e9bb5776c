"""What a rerun does with flows and MCP calls, so that nothing happens twice.

Say the original turn called `balance()`, which is read-only, and then `pay(100)`. In a rerun from its first model call:

    balance()   runs
    pay(100)    gets the recorded result
    pay(100)    waits for approval, because the original paid only once
    pay(250)    waits for approval

The step that the user chose to run again does run.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from studio.agents.arguments import ArgumentError
from studio.core import step_path
from studio.core.records import Step
from studio.runtime.agent.databases import follow_choice
from studio.runtime.agent.inputs import CALLER
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import TurnContext

NEW_CALL = "This is a rerun, and the original turn did not make this call."


def is_held_back(call: Call) -> bool:
    """Whether the call is one that a rerun may not simply run."""
    rerun = call.run.context.turn.rerun
    if rerun is None or call.key == rerun.step or call.tool.read_only:
        return False
    return call.tool.kind == "flow" or call.tool.name == "delegate_task"


def claim_original(call: Call) -> None:
    """Set `call.original` to the first equal call of the original turn that no other call stands for."""
    if not is_held_back(call):
        return
    unclaimed = _unclaimed(call.run.context).setdefault(call.tool.name, [])
    if call.original:  # its arguments were edited since
        unclaimed.insert(0, call.original)
    call.original = next((step for step in unclaimed if _is_same_call(call, step)), None)
    if call.original:
        unclaimed[:] = [step for step in unclaimed if step is not call.original]


def take_original(call: Call, original: Step) -> Any:
    """Give the original call's result as this one's. Raises StepFailed where that call had failed."""
    step, recorded = call.step, original.detail
    step.span.kept, step.span.summary = True, original.span.summary
    detail = step.detail
    detail.original = original.span.id
    detail.effect, detail.flow, detail.route = True, recorded.flow, recorded.route
    detail.inputs, detail.input_sources = recorded.inputs, recorded.input_sources
    detail.printed, detail.traceback, detail.facts = recorded.printed, recorded.traceback, recorded.facts
    follow_choice(call.run, original)
    if original.span.status == "interrupted":
        detail.seen = recorded.seen
    if original.span.status != "done":
        raise StepFailed(original.span.status, recorded.error or "", recorded.cause)
    return deepcopy(original.output)


def _unclaimed(context: TurnContext) -> dict[str, list[Step]]:
    """The original's calls by tool, in the order in which they ran, less those that the rerun has kept or reused."""
    if context.original_calls is not None:
        return context.original_calls
    journal, rerun = context.services.journal, context.turn.rerun
    assert rerun
    own = journal.steps(context.turn.id) | context.executor.steps
    claimed = {rerun.step}
    for key, step in own.items():
        if step.span.kept and step.detail.effect:
            reused = step.detail.original or ""
            claimed.add(step_path.key_of(reused) if reused.startswith(rerun.trace_id) else key)
    context.original_steps = journal.steps(rerun.trace_id)
    calls: dict[str, list[Step]] = {}
    for key, step in sorted(context.original_steps.items(), key=lambda item: item[1].span.started):
        if step.span.kind == "tool" and step.detail.effect and step.span.ended and key not in claimed:
            calls.setdefault(step.span.name, []).append(step)
    context.original_calls = calls
    return calls


def _is_same_call(call: Call, original: Step) -> bool:
    if call.tool.flow and original.detail.path != call.tool.path:  # two Data Products may each have such a flow
        return False
    its_run = call.run.context.original_steps[step_path.key_of(original.span.parent_id or "")].detail
    inputs = call.run.spec.inputs
    if _from_args(its_run.inputs or {}, its_run.input_sources or {}) != _from_args(inputs.values, inputs.sources):
        return False
    try:
        return call.tool.check(original.input) == call.arguments
    except ArgumentError:
        return False


def _from_args(values: Mapping[str, Any], sources: Mapping[str, str]) -> dict[str, Any]:
    """The caller's inputs are the same in both turns, so only those that a model chose can differ."""
    return {name: value for name, value in values.items() if sources.get(name) != CALLER}
