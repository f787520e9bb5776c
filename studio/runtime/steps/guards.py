"""What stands before and after a tool call: guards, approvals and hooks."""

from collections.abc import Sequence
from typing import Any

from studio.core import step_path
from studio.core.records import Step
from studio.core.step_path import Slot
from studio.project.definitions import FlowDef
from studio.runtime.agent.hooks import call_hook, result_of
from studio.runtime.debug import rerun
from studio.runtime.flows.values import plain
from studio.runtime.steps.approvals import approve
from studio.runtime.steps.signals import RunEnded, StepFailed
from studio.runtime.tools.tool import Call
from studio.store.history import message_of

_DECISIONS = {"ALLOW": "allowed", "BLOCK": "blocked", "ASK": "asked"}
_Hook = tuple[step_path.PathSegment, str, FlowDef | None]  # without a flow, it has its result on record


async def pass_guards(call: Call) -> None:
    """Raises StepFailed unless the call may run. The user may have edited its arguments."""
    tool, run = call.tool, call.run
    if _is_bare(call):
        return
    reasons = await _consult(call, "pre", "before")
    rerun.claim_original(call)
    if rerun.is_held_back(call) and tool.kind == "flow" and call.original is None:
        reasons.append(rerun.NEW_CALL)
    executor, key = run.context.executor, call.place("approval").under(run.key)
    is_on_record = key in executor.steps or executor.interceptor.asked_approval(key)
    if reasons or is_on_record or any(rule.approve for rule in tool.rules):
        approved = await approve(call, reasons)
        if approved != plain(call.arguments):
            await pass_guards_again(call, approved, "pre2", "before2")


async def pass_guards_again(call: Call, arguments: dict[str, Any], general: Slot, own: Slot) -> None:
    """For arguments that a person has just edited, which also answers any ASK."""
    call.given, call.edited = arguments, True
    call.arguments = call.tool.checked(arguments)
    await _consult(call, general, own)
    rerun.claim_original(call)


async def after_call(call: Call, step: Step) -> Any:
    """The answer with which a hook ends the run, or None."""
    if _is_bare(call) or step.span.status == "blocked":
        return None
    hooks = _hooks(call, "after", [rule.after for rule in call.tool.rules])
    hooks += _hooks(call, "post", [call.run.agent.hooks.get("post_tool_call")])
    answer = None
    for place, point, flow in hooks:
        span = step.span
        result = step.output if span.status == "done" else message_of(step)["content"]
        duration = round(((span.ended or span.started) - span.started) * 1000)
        fields = _fields(call) | {"result": result, "duration_ms": duration}
        returned = result_of(await call_hook(call.run, place, point, flow, fields))
        if answer is None and isinstance(returned, dict) and returned.get("stop"):
            answer = returned.get("result")
            if answer is None and span.status != "done":  # an error is not an answer
                opening = f"A hook ended the run after {span.name} failed: "
                raise RunEnded.failed(opening, step.detail.error, step.detail.cause)
            answer = message_of(step)["content"] if answer is None else answer
    return answer


def _is_bare(call: Call) -> bool:
    """Nothing stands around the call, neither in the files nor on record."""
    hooks, context = call.run.agent.hooks, call.run.context
    if context.executor.is_resumed or context.turn.rerun or not context.executor.interceptor.live:
        return False
    if "pre_tool_call" in hooks or "post_tool_call" in hooks:
        return False
    return not any(rule.before or rule.after or rule.approve for rule in call.tool.rules)


async def _consult(call: Call, general: Slot, own: Slot) -> list[str]:
    """The reason of each guard that asks for approval."""
    guards = _guards(call, general, [call.run.agent.hooks.get("pre_tool_call")])
    guards += _guards(call, own, [rule.before for rule in call.tool.rules])
    reasons = []
    for place, point, flow in guards:
        step = await call_hook(call.run, place, point, flow, _fields(call) | {"iteration": call.iteration}, _judge)
        assert step
        decision, reason = _decision(step)
        if decision == "blocked":
            raise StepFailed("blocked", reason or "A guard does not allow this call.")
        if decision == "asked":
            reasons.append(reason)
    return reasons


def _guards(call: Call, slot: Slot, flows: list[FlowDef | None]) -> list[_Hook]:
    """Each verdict on record stands, and a guard that the files have gained since has its say after them."""
    judged = _recorded_flows(call, slot)
    return _placed(call, slot, [*(None for _ in judged), *(flow for flow in flows if flow and flow.name not in judged)])


def _hooks(call: Call, slot: Slot, flows: list[FlowDef | None]) -> list[_Hook]:
    return _placed(call, slot, [flow for flow in flows if flow] or [None for _ in _recorded_flows(call, slot)])


def _recorded_flows(call: Call, slot: Slot) -> list[str | None]:
    place, run, names = call.place(slot), call.run, list[str | None]()
    while step := run.context.executor.finished(place.again(len(names)).under(run.key)):
        names.append(step.detail.flow)
    return names


def _placed(call: Call, slot: Slot, flows: Sequence[FlowDef | None]) -> list[_Hook]:
    point = {"pre": "pre_tool_call", "post": "post_tool_call"}.get(name := slot.rstrip("23"), name)
    return [(call.place(slot).again(index), point, flow) for index, flow in enumerate(flows)]


def _fields(call: Call) -> dict[str, Any]:
    return {"tool_name": call.tool.name, "arguments": plain(call.arguments), "tool_call_id": call.id}


def _judge(step: Step) -> None:
    step.detail.decision = _decision(step, "done")[0]
    step.span.summary = f"{step.detail.flow} {step.detail.decision}"


def _decision(step: Step, status: str | None = None) -> tuple[str, str]:
    if (status or step.span.status) != "done":
        return "blocked", f"The guard {step.detail.flow} failed: {step.detail.error}"
    returned: Any = "ALLOW" if step.output is None else step.output
    reason = ""
    if isinstance(returned, dict):
        returned, reason = returned.get("decision"), str(returned.get("reason") or "")
    if isinstance(returned, str) and returned in _DECISIONS:
        return _DECISIONS[returned], reason
    return "blocked", f"The guard {step.detail.flow} returned {str(returned)[:200]}, which is not ALLOW, BLOCK or ASK."
