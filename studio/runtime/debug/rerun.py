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
from studio.core.json_values import Json
from studio.core.step_path import StepPath
from studio.core.steps import AgentRun, ToolCall, expect, failure_of
from studio.runtime.agent.databases import follow_choice
from studio.runtime.agent.inputs import CALLER
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import TurnContext

NEW_CALL = "This is a rerun, and the original turn did not make this call."


def is_held_back(call: Call) -> bool:
    """Whether the call is one that a rerun may not simply run."""
    rerun = call.run.context.turn.rerun
    if rerun is None or call.path == rerun.step or call.tool.read_only:
        return False
    return call.tool.kind == "flow" or call.tool.name == "delegate_task"


async def claim_original(call: Call) -> None:
    """Set `call.original` to the first equal call of the original turn that no other call stands for."""
    if not is_held_back(call):
        return
    async with call.run.context.reading_original:  # so that parallel calls claim in their order
        by_tool = await _unclaimed(call.run.context)
    unclaimed = by_tool.setdefault(call.tool.name, [])
    if call.original:  # its arguments were edited since
        unclaimed.insert(0, call.original)
    call.original = next((step for step in unclaimed if _is_same_call(call, step)), None)
    if call.original:
        unclaimed[:] = [step for step in unclaimed if step is not call.original]


def take_original(call: Call, original: ToolCall) -> Json:
    """Give the original call's result as this one's. Raises StepFailed where that call had failed."""
    step = call.step
    step.span.reused = True
    step.span.summary = original.span.summary
    step.original_id = original.span.id
    step.effect = True
    for name in ("flow", "route", "inputs", "input_sources", "printed", "traceback", "database", "callers_database"):
        setattr(step, name, getattr(original, name))
    follow_choice(call.run, original)
    if original.span.status == "interrupted":
        step.model_visible_text = original.model_visible_text
        step.edit_notice = original.edit_notice
    if original.span.status != "done":
        raise StepFailed(original.span.status, failure_of(original))
    return deepcopy(original.output)


async def _unclaimed(context: TurnContext) -> dict[str, list[ToolCall]]:
    """The original's calls by tool, in the order in which they ran, less those that the rerun has kept or reused."""
    if context.original_calls is not None:
        return context.original_calls
    rerun = context.turn.rerun
    assert rerun
    own = context.other_steps | context.executor.steps
    claimed = {StepPath(rerun.step)}
    for path, step in own.items():
        if isinstance(step, ToolCall) and step.span.reused and step.effect:
            reused = step.original_id or ""
            claimed.add(StepPath.of(reused) if reused.startswith(rerun.trace_id) else path)
    context.original_steps = await context.services.store.read(lambda journal: journal.steps(rerun.trace_id))
    calls: dict[str, list[ToolCall]] = {}
    for path, step in sorted(context.original_steps.items(), key=lambda item: item[1].span.started):
        if isinstance(step, ToolCall) and step.effect and step.span.ended and path not in claimed:
            calls.setdefault(step.span.name, []).append(step)
    context.original_calls = calls
    return calls


def _is_same_call(call: Call, original: ToolCall) -> bool:
    if call.tool.flow and original.source_file != call.tool.path:  # two Data Products may each have such a flow
        return False
    its_run = expect(call.run.context.original_steps[original.path.parent], AgentRun)
    inputs = call.run.spec.inputs
    if _from_args(its_run.inputs, its_run.input_sources) != _from_args(inputs.values, inputs.sources):
        return False
    try:
        return call.tool.check(original.input) == call.arguments
    except ArgumentError:
        return False


def _from_args(values: Mapping[str, Any], sources: Mapping[str, str]) -> dict[str, Any]:
    """The caller's inputs are the same in both turns, so only those that a model chose can differ."""
    return {name: value for name, value in values.items() if sources.get(name) != CALLER}
