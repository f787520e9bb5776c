"""Calling a flow: once, with its inputs, and on record before it starts."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from copy import deepcopy
from functools import partial
from typing import Any

from msgspec import json

from studio.agents.arguments import convert
from studio.core.failures import Failure
from studio.core.steps import FlowStep
from studio.project.definitions import FlowDef
from studio.runtime.flows.context import Context
from studio.runtime.flows.failures import place_of
from studio.runtime.flows.signature import CONTEXT, LoadedFlow
from studio.runtime.flows.supervising import Attempt, is_left_behind, supervise
from studio.runtime.flows.values import recordable
from studio.runtime.steps.signals import StepFailed
from studio.runtime.turn.state import Run

_ANY_TIME = nullcontext()


def flow_turn(run: Run, is_flow: bool = True) -> AbstractAsyncContextManager[object]:
    """Without `parallel_tools`, a turn's flows run one at a time."""
    return run.context.flow_turn if is_flow and not run.agent.settings.parallel_tools else _ANY_TIME


async def load_flow(run: Run, flow: FlowDef, step: FlowStep | None = None) -> LoadedFlow:
    edition = run.context.flows
    try:
        if loaded := edition.loaded(flow):
            return loaded
    except TypeError as error:
        raise StepFailed("failed", Failure("flow_unavailable", str(error))) from None
    attempt = Attempt(partial(edition.load, flow))
    try:
        imported: LoadedFlow = await supervise(run, flow, step, attempt)
    except StepFailed as error:
        place = place_of(attempt.error, run.context.team.root) if attempt.error is not None else ""
        raise StepFailed(
            error.status, error.failure.prefixed(f"{flow.path} cannot be imported. {place}", "flow_unavailable")
        ) from None
    return imported


async def call_flow(
    run: Run, flow: FlowDef, step: FlowStep, given: dict[str, Any], call_id: str | None, bindings: Mapping[str, str]
) -> Any:
    """Call the flow, and give its result as JSON values. `bindings` names the input that fills each other parameter."""
    context = run.context
    loaded = await load_flow(run, flow, step)
    values = (given | _from_inputs(run, loaded, step, bindings)) if bindings else dict(given)
    if loaded.takes_context:
        values[CONTEXT] = Context(run, step, call_id)
    if step.span.kind == "tool" and is_left_behind(run, flow):
        raise StepFailed(
            "blocked",
            Failure(
                "flow_still_running", f"An earlier call of {flow.name} is still running, so it was not called again."
            ),
        )
    as_json = partial(recordable, secrets=context.services.secrets)
    attempt = Attempt(partial(loaded, values), as_json, loaded.is_async, loaded.was_quick, is_call=True)
    try:
        return await supervise(run, flow, step, attempt)
    finally:
        loaded.was_quick = attempt.is_quick


def _from_inputs(run: Run, loaded: LoadedFlow, step: FlowStep, bindings: Mapping[str, str]) -> dict[str, Any]:
    fields = {field.name: field for field in loaded.fields if field.name in bindings}
    required = [name for name, field in fields.items() if field.required]
    filled = run.spec.inputs.fill({name: bindings[name] for name in fields}, required, step)
    for name, value in filled.items():
        try:
            filled[name] = _as_type(value, fields[name].type)
        except (ValueError, TypeError) as error:  # it may quote the value, which no model may see
            reason = f"The input “{bindings[name]}” does not fit"
            raise StepFailed(
                "failed",
                Failure("invalid_input", f"{reason} its type.", f"{reason}: {error}", {"input": bindings[name]}),
            ) from None
    return filled


def _as_type(value: Any, annotation: Any) -> Any:
    """The window and the command line give only text, so a list or a mapping may come as JSON."""
    try:
        return convert(deepcopy(value), annotation)
    except ValueError:
        if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
            raise
    return convert(json.decode(value), annotation)
