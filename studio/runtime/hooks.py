"""Calling a hook, as a step."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from studio.journal import places
from studio.journal.history import as_text
from studio.journal.places import Place
from studio.journal.records import Detail, Step
from studio.project.definitions import FlowDef
from studio.runtime.flows.calling import call_flow, flow_turn
from studio.runtime.run import Run
from studio.runtime.signals import RunEnded

DEFAULT_ERROR_MESSAGE = "Something went wrong, and I could not finish this. Please try again."


async def call_hook(
    run: Run,
    place: Place,
    point: str,
    flow: FlowDef | None,
    fields: dict[str, Any],
    judge: Callable[[Step], None] | None = None,
) -> Step | None:
    """A recorded result counts even when the hook has since left the file. `judge` sees a fresh one."""
    key = place.under(run.key)
    step = run.execution.gate.finished(key)
    if step or flow is None:
        return step

    async def work(step: Step) -> None:
        # A hook that changes what it is given must not change the record, or the call that it guards.
        step.output = await call_flow(run, flow, step, deepcopy(taken), fields.get("tool_call_id"), fields.keys())
        if judge:
            judge(step)

    taken = {parameter.name: fields[parameter.name] for parameter in flow.parameters if parameter.name in fields}
    async with flow_turn(run):
        detail = Detail(flow=flow.name, path=flow.path or None, line=flow.line)
        detail.code = None if flow.function else run.execution.flows.digest(flow)
        return await run.execution.gate.perform(
            run.begin(key, place.rank, "hook", point, taken, detail, flow.name), work
        )


def result_of(step: Step | None) -> Any:
    """What a hook returned. One that failed fails its run."""
    if step and step.span.status != "done":
        if step.span.status == "stopped":  # only a replay comes upon one
            raise RunEnded("stopped", step.detail.error or "")
        raise RunEnded("failed", f"The {step.span.name} hook {step.detail.flow} failed: {step.detail.error}")
    return step.output if step else None


async def step_start(run: Run, restore: bool) -> str:
    """Sets the run's additional context, and returns its message. `restore` repeats a recorded call."""
    flow, gate = run.agent.hooks.get("step_start"), run.execution.gate
    fields = {"query": run.brief.goal, "previous_additional_context": _previous_context(run) if flow else ""}
    first = gate.finished(places.STEP_START.under(run.key))
    if first and flow and restore:
        repeats = sum(step.span.name == "step_start" for step in gate.children(run.key))
        again = await call_hook(run, places.STEP_START.again(repeats), "step_start", flow, fields | first.input)
        result_of(again)
    returned = result_of(await call_hook(run, places.STEP_START, "step_start", flow, fields))
    if returned is None:
        return run.brief.goal
    if not (isinstance(returned, dict) and returned.keys() <= {"result", "additional_context"}):
        wanted = 'None, or a dict with "result" or "additional_context"'
        raise RunEnded("failed", f"The step_start hook must return {wanted}, not {str(returned)[:200]}.")
    run.additional_context = _text(returned.get("additional_context"))
    return _text(returned.get("result")) or run.brief.goal


async def step_end(run: Run, iteration: int, answer: str) -> str:
    """The follow-up that sends the agent back, or nothing."""
    fields = {"query": run.brief.goal, "final_answer": answer}
    returned = result_of(
        await call_hook(run, places.step_end(iteration), "step_end", run.agent.hooks.get("step_end"), fields)
    )
    if not isinstance(returned, str | None):
        raise RunEnded("failed", f"The step_end hook must return None or text, not {str(returned)[:200]}.")
    return (returned or "").strip()


async def on_error(run: Run, error: str) -> str | None:
    """The message for the user; None when the agent has no such hook."""
    fields = {"error": error, "default_error_message": DEFAULT_ERROR_MESSAGE}
    step = await call_hook(run, places.ON_ERROR, "on_error", run.agent.hooks.get("on_error"), fields)
    return None if step is None else _text(step.output) or DEFAULT_ERROR_MESSAGE


def _previous_context(run: Run) -> str:
    execution = run.execution
    if run.key or execution.turn.number == 1:
        return ""
    journal = execution.services.journal
    for turn in reversed(journal.turns(execution.chat.id)[: execution.turn.number - 1]):
        step = journal.step(places.STEP_START.under(turn.id))
        if step and step.span.status == "done":
            return _text(step.output.get("additional_context")) if isinstance(step.output, dict) else ""
    return ""


def _text(value: object) -> str:
    return "" if value is None else as_text(value).strip()
