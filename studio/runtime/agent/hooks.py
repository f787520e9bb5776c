"""Calling a hook, as a step."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from studio.core import step_path
from studio.core.failures import DEFAULT_ERROR_MESSAGE, Failure
from studio.core.json_values import as_text
from studio.core.large_values import LargeValue, decoded
from studio.core.records import Turn
from studio.core.step_path import PathSegment
from studio.core.steps import CALLER, HookCall, expect, failure_of
from studio.project.definitions import RUN_FIELDS, FlowDef
from studio.runtime.flows.calling import call_flow, code_digest, flow_turn, load_flow
from studio.runtime.steps.signals import RunEnded, StepFailed
from studio.runtime.tools.sql import QueryDatabase
from studio.runtime.turn.state import Run
from studio.store.history import turns_before
from studio.store.journal import Journal


async def call_hook(
    run: Run,
    place: PathSegment,
    point: str,
    flow: FlowDef | None,
    fields: dict[str, Any],
    judge: Callable[[HookCall], None] | None = None,
    takes_turn: bool = True,
) -> HookCall | None:
    """Call the flow at a hook point, as a step. None if there is neither a flow nor a recorded result.

    A recorded result counts even when the hook has since left the agent's file. The flow gets those of `fields` that
    it has parameters for. `judge` is called with a new result before its step ends. Without `takes_turn`, it does not
    wait for the turn's other flows.
    """
    path = run.path.child(place)
    executor = run.context.executor
    if finished := executor.finished(path):
        return expect(finished, HookCall)
    if flow is None:
        return None

    async def work() -> None:
        result = arguments.get("result")
        if isinstance(result, LargeValue) and not result.is_whole:
            raise StepFailed("failed", Failure("invalid_result", "The trace has only the start of the call's result."))
        # A hook that changes what it is given must not change the record, or the call that it guards.
        given = deepcopy(arguments) | _run_fields(run, flow)
        loaded = await load_flow(run, flow, step)
        names = [field.name for field in loaded.fields]
        bindings = {name: name for name in names if name not in fields and name not in given}
        step.output = await call_flow(run, flow, step, given, fields.get("tool_call_id"), bindings)
        if judge:
            judge(step)

    parameters = [parameter.name for parameter in flow.parameters]
    arguments = {name: fields[name] for name in parameters if name in fields}
    async with flow_turn(run, takes_turn):
        new = HookCall(
            span=executor.new_span(path, place.sort_key, "hook", point, flow.name),
            input=arguments,
            flow=flow.name,
            source_file=flow.path or None,
            source_line=flow.line,
            code=None if flow.function else code_digest(run, flow),
        )
        step = run.begin(path, new)
        return await executor.perform(step, work)


def result_of(step: HookCall | None) -> Any:
    """Give what a hook returned. Raises RunEnded if the hook failed."""
    if step and step.span.status != "done":
        if step.span.status == "stopped":  # only a replay comes upon one
            raise RunEnded("stopped", failure_of(step))
        prefix = f"The {step.span.name} hook {step.flow} failed: "
        raise RunEnded.because_of(step, prefix, "hook_failed")
    return decoded(step.output) if step else None


async def step_start(run: Run, restore: bool) -> str:
    """Call the `step_start` hook, set the run's additional context, and give its first message.

    With `restore`, a hook that is on record runs again, to remake its database. Its first result still counts.
    """
    flow = run.agent.hooks.get("step_start")
    executor = run.context.executor
    previous_context = await _previous_context(run) if flow else ""
    fields = {"query": run.spec.goal, "previous_additional_context": previous_context}
    inherited = run.database
    first = executor.finished(run.path.child(step_path.STEP_START))
    # Nobody expects a hook to run again in the middle of a turn, so a take-over repeats it only for its database.
    if isinstance(first, HookCall) and flow and restore and (first.database or not executor.is_taken_over):
        result_of(await _repeat_step_start(run, fields | first.input))

    returned = result_of(await call_hook(run, step_path.STEP_START, "step_start", flow, fields))
    if run.database and run.database is not inherited:
        given = fields | first.input if isinstance(first, HookCall) else fields
        run.database.reopen = partial(_reopen_database, run, given)
    if returned is None:
        return run.spec.goal
    if not (isinstance(returned, dict) and returned.keys() <= {"result", "additional_context"}):
        raise _invalid_result("step_start", 'None, or a dict with "result" or "additional_context"', returned)
    run.additional_context = _stripped_text(returned.get("additional_context"))
    return _stripped_text(returned.get("result")) or run.spec.goal


async def step_end(run: Run, iteration: int, answer: str) -> str:
    """Call the `step_end` hook, and give the follow-up that sends the agent back. It is empty if the answer stands."""
    flow = run.agent.hooks.get("step_end")
    fields = {"query": run.spec.goal, "final_answer": answer}
    returned = result_of(await call_hook(run, step_path.step_end(iteration), "step_end", flow, fields))
    follow_up = _unwrapped(returned)
    if not isinstance(follow_up, str | None):
        raise _invalid_result("step_end", 'None, text, or a dict with text as its "result"', returned)
    return (follow_up or "").strip()


async def on_error(run: Run, error: str) -> str | None:
    """Call the `on_error` hook, and give its message for the user. None if the agent has no such hook."""
    fields = {"error": error, "default_error_message": DEFAULT_ERROR_MESSAGE}
    step = await call_hook(run, step_path.ON_ERROR, "on_error", run.agent.hooks.get("on_error"), fields)
    if step is None:
        return None
    return _stripped_text(_unwrapped(decoded(step.output))) or DEFAULT_ERROR_MESSAGE


async def _repeat_step_start(run: Run, fields: dict[str, Any], takes_turn: bool = True) -> HookCall | None:
    times_called = sum(step.span.name == "step_start" for step in run.context.executor.children(run.path))
    place = step_path.STEP_START.again(times_called)
    return await call_hook(run, place, "step_start", run.agent.hooks.get("step_start"), fields, takes_turn=takes_turn)


async def _reopen_database(run: Run, fields: dict[str, Any]) -> QueryDatabase | None:
    """Repeat `step_start` for a connection that ended with its worker, and give the database that it chooses."""
    current = run.database
    try:
        step = await _repeat_step_start(run, fields, takes_turn=False)  # a flow that has the turn may wait for it
        return run.database if step and step.span.status == "done" and step.database else None
    finally:
        run.database = current  # a sub-agent may be asking, after this run has narrowed its own


def _invalid_result(point: str, expected: str, returned: object) -> RunEnded:
    message = f"The {point} hook must return {expected}, not {str(returned)[:200]}."
    return RunEnded("failed", Failure("invalid_hook_result", message))


def _unwrapped(returned: object) -> object:
    """Give the value of `{"result": …}`, and anything else as it is. An empty result is none."""
    if isinstance(returned, dict) and (not returned or "result" in returned):
        return returned.get("result") or None
    return returned


def _run_fields(run: Run, flow: FlowDef) -> dict[str, str]:
    """Give the `RUN_FIELDS` that the hook takes, less those that an input fills. They are not put on record."""
    inputs = run.spec.inputs
    values = dict(zip(RUN_FIELDS, (run.context.chat.id, run.agent.name, run.step.span.id), strict=True))
    fields = {}
    for parameter in flow.parameters:
        name = parameter.name
        if name not in values:
            continue
        is_input = inputs.sources.get(name) == CALLER or any(declared.name == name for declared in run.agent.inputs)
        if not (is_input and inputs.values.get(name) is not None):
            fields[name] = values[name]
    return fields


async def _previous_context(run: Run) -> str:
    """Give the additional context that `step_start` last returned in this chat. Only the top run has one."""
    context = run.context
    if not run.path.is_root or context.turn.number == 1:
        return ""
    return await context.services.store.read(_context_before, context.turn)


def _context_before(journal: Journal, turn: Turn) -> str:
    for earlier in turns_before(journal, turn):
        step = journal.step(step_path.STEP_START.under(earlier.id))
        if step and step.span.status == "done":
            return _stripped_text(step.output.get("additional_context")) if isinstance(step.output, dict) else ""
    return ""


def _stripped_text(value: object) -> str:
    return "" if value is None else as_text(value).strip()
