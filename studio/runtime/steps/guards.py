"""What stands before and after a tool call: guards, approvals and hooks."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from studio.agents.arguments import ArgumentError
from studio.core import step_path
from studio.core.failures import Failure
from studio.core.json_values import Json
from studio.core.large_values import LargeValue, decoded
from studio.core.step_path import Slot
from studio.core.steps import GuardDecision, GuardVerdict, HookCall, ToolCall, flow_of
from studio.project.definitions import FlowDef
from studio.runtime.agent.hooks import call_hook, result_of
from studio.runtime.debug import rerun
from studio.runtime.flows.calling import validate
from studio.runtime.flows.values import plain
from studio.runtime.steps.approvals import approve
from studio.runtime.steps.signals import RunEnded, StepFailed, invalid_arguments
from studio.runtime.tools.tool import Call

_POINTS: dict[Slot, str] = {"pre": "pre_tool_call", "post": "post_tool_call"}
_DECISIONS: dict[str, GuardDecision] = {"ALLOW": "allowed", "BLOCK": "blocked", "ASK": "asked"}


class _Hook(NamedTuple):
    place: step_path.PathSegment
    point: str  # the name of its span
    flow: FlowDef | None  # None if its result is on record


async def pass_guards(call: Call) -> None:
    """Judge the call's latest attempt. Raises StepFailed unless it may run.

    Only the first attempt asks for approval. A person wrote the arguments of any other, which answers an ASK.
    """
    if call.tool.flow:
        await _validate_in_worker(call, call.tool.flow)
    if _is_unguarded(call):
        return
    await _run_guards(call)
    await rerun.claim_original(call)
    if call.attempt.number > 1:
        return
    tool = call.tool
    reasons = [verdict.reason for verdict in call.attempt.verdicts if verdict.decision == "asked"]
    if rerun.is_held_back(call) and tool.kind == "flow" and call.original is None and not tool.is_stubbed:
        reasons.append(rerun.NEW_CALL)
    executor = call.run.context.executor
    approval = call.path.beside("approval")
    is_on_record = approval in executor.steps or executor.interceptor.asked_approval(approval)
    if reasons or is_on_record or any(rule.approve for rule in tool.rules):
        approved = await approve(call, reasons)
        if approved != plain(call.arguments):
            call.begin_attempt(approved)
            call.arguments = tool.checked(approved)
            await pass_guards(call)


async def after_call(call: Call, step: ToolCall) -> Any:
    """Call the hooks that follow a tool call. Give the answer with which one ends the run, or None."""
    if _is_unguarded(call) or step.span.status == "blocked":
        return None
    hooks = _after_hooks(call, "after", [rule.after for rule in call.tool.rules])
    hooks += _after_hooks(call, "post", [call.run.agent.hooks.get("post_tool_call")])
    answer = None
    span = step.span
    for hook in hooks:
        result = step.output if span.status == "done" else step.result_message.text
        duration = round(((span.ended or span.started) - span.started) * 1000)
        fields = _fields(call) | {"result": result, "duration_ms": duration}
        hook_step = await call_hook(call.run, hook.place, hook.point, hook.flow, fields)
        if hook_step and isinstance(hook_step.output, LargeValue) and not await _may_say_stop(hook_step.output):
            continue  # such as the call's result handed back, which is not worth decoding
        returned = result_of(hook_step)
        if answer is None and isinstance(returned, dict) and returned.get("stop"):
            answer = _stop_answer(returned.get("result"), step)
    return answer


async def _may_say_stop(returned: LargeValue) -> bool:
    return returned.start(1) == "{" and await asyncio.to_thread(returned.contains, b'"stop":')


async def _validate_in_worker(call: Call, flow: FlowDef) -> None:
    """Have the project's own code validate the arguments. As in `Call.check_arguments`, refused ones are converted."""
    run = call.run
    tool = call.tool
    try:
        try:
            call.arguments = await validate(run, flow, call.arguments)
        except ArgumentError:
            converted = tool.converted(call.given)
            if call.edited or converted == call.given:
                raise
            call.arguments = await validate(run, flow, tool.check(converted))
            call.attempt.arguments = converted
    except ArgumentError as error:
        raise invalid_arguments(f"Nothing ran, because {error}.\n{tool.usage()}") from None


def _stop_answer(result: Any, step: ToolCall) -> Any:
    """Give the answer of a hook that ends the run: its own result, or else that of the call."""
    if result is not None:
        return result
    if step.span.status != "done":  # an error is not an answer
        prefix = f"A hook ended the run after {step.span.name} failed: "
        raise RunEnded.because_of(step, prefix, "invalid_hook_result")
    return step.result_message.text


def _is_unguarded(call: Call) -> bool:
    """Whether the call can have no guard, approval or hook, neither in the files nor on record."""
    hooks = call.run.agent.hooks
    context = call.run.context
    if context.executor.is_resumed or context.turn.rerun:
        return False
    interceptor = context.executor.interceptor
    if not interceptor.live and interceptor.asked_approval(call.path.beside("approval")):
        return False
    if "pre_tool_call" in hooks or "post_tool_call" in hooks:
        return False
    return not call.tool.is_guarded


async def _run_guards(call: Call) -> None:
    """Add each guard's verdict to the call's latest attempt. Raises StepFailed at one that blocks."""
    guards = _guards(call, "pre", [call.run.agent.hooks.get("pre_tool_call")])
    guards += _guards(call, "before", [rule.before for rule in call.tool.rules])
    for guard in guards:
        fields = _fields(call) | {"iteration": call.iteration}
        step = await call_hook(call.run, guard.place, guard.point, guard.flow, fields, judge=_record_decision)
        assert step
        if step.span.status == "done":
            verdict = _verdict(step)
        else:
            verdict = GuardVerdict(step.flow, "blocked", f"The guard {step.flow} failed: {step.error}")
        call.attempt.verdicts.append(verdict)
        if verdict.decision == "blocked":
            message = verdict.reason or "A guard does not allow this call."
            raise StepFailed("blocked", Failure("blocked_by_guard", message))


def _guards(call: Call, slot: Slot, flows: list[FlowDef | None]) -> list[_Hook]:
    """List the guards in a slot: first those whose verdict is on record, then those that have not judged yet."""
    judged = _recorded_flows(call, slot)
    recorded = [None for _ in judged]
    new = [flow for flow in flows if flow and flow.name not in judged]
    return _with_places(call, slot, [*recorded, *new])


def _after_hooks(call: Call, slot: Slot, flows: list[FlowDef | None]) -> list[_Hook]:
    """List the hooks in a slot after the call. If the files have none any more, those on record still count."""
    configured = [flow for flow in flows if flow]
    if configured:
        return _with_places(call, slot, configured)
    return _with_places(call, slot, [None for _ in _recorded_flows(call, slot)])


def _recorded_flows(call: Call, slot: Slot) -> list[str | None]:
    """Give the names of the flows that have finished in that slot, in order."""
    place = call.place(slot)
    run = call.run
    names: list[str | None] = []
    while step := run.context.executor.finished(run.path.child(place.again(len(names)))):
        names.append(flow_of(step))
    return names


def _with_places(call: Call, slot: Slot, flows: Sequence[FlowDef | None]) -> list[_Hook]:
    point = _POINTS.get(slot, slot)
    return [_Hook(call.place(slot).again(index), point, flow) for index, flow in enumerate(flows)]


def _fields(call: Call) -> dict[str, Any]:
    """Give what every hook of a tool call may take as parameters."""
    return {"tool_name": call.tool.name, "arguments": plain(call.arguments), "tool_call_id": call.id}


def _record_decision(step: HookCall) -> None:
    step.decision = _verdict(step).decision
    step.span.summary = f"{step.flow} {step.decision}"


def _verdict(step: HookCall) -> GuardVerdict:
    """Read what a guard returned."""
    returned = "ALLOW" if step.output is None else decoded(step.output)
    reason = ""
    decision: Json = returned
    if isinstance(returned, dict):
        decision = returned.get("decision")
        reason = str(returned.get("reason") or "")
    if isinstance(decision, str) and decision in _DECISIONS:
        return GuardVerdict(step.flow, _DECISIONS[decision], reason)
    reason = f"The guard {step.flow} returned {str(decision)[:200]}, which is not ALLOW, BLOCK or ASK."
    return GuardVerdict(step.flow, "blocked", reason)
