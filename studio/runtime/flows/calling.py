"""Calling a flow: once, off the event loop, and on record before it starts."""

import asyncio
import contextvars
import inspect
import traceback
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from studio.journal.records import Step
from studio.project.arguments import convert
from studio.project.definitions import FlowDef
from studio.runtime.flows.context import Context
from studio.runtime.flows.printing import Printed, captured
from studio.runtime.flows.signature import CONTEXT, LoadedFlow
from studio.runtime.flows.threads import Job, LoopThread
from studio.runtime.flows.values import clean_text, recordable
from studio.runtime.flows.workplace import Stay, workplace
from studio.runtime.run import Run
from studio.runtime.signals import StepFailed

# One lasting loop, so that a module's connection pool lives on, and a flow that blocks it stalls no stream.
_ASYNC_FLOWS = LoopThread("studio-async-flows")
_ANY_TIME = nullcontext()
_OWN_FOLDER = str(Path(__file__).parent)
_tasks: set[asyncio.Task[None]] = set()


class _Outcome(Struct):
    value: Any = None
    error: BaseException | None = None


def flow_turn(run: Run, is_flow: bool = True) -> AbstractAsyncContextManager[object]:
    """Without `parallel_tools`, a turn's flows run one at a time."""
    return run.execution.flow_turn if is_flow and not run.agent.settings.parallel_tools else _ANY_TIME


async def load_flow(run: Run, flow: FlowDef, step: Step | None = None) -> LoadedFlow:
    edition = run.execution.flows
    try:
        if loaded := edition.loaded(flow):
            return loaded
    except TypeError as error:
        raise StepFailed("failed", str(error)) from None
    try:
        imported: LoadedFlow = await _supervise(run, flow, step, lambda: edition.load(flow), False, _same)
    except StepFailed as failure:
        raise StepFailed(failure.status, f"{flow.path} cannot be imported. {failure.reason}") from None
    return imported


async def call_flow(
    run: Run, flow: FlowDef, step: Step, given: dict[str, Any], call_id: str | None, reserved: Collection[str]
) -> Any:
    """The flow's result as JSON values. Its parameters outside `reserved` are filled from the run's inputs."""
    execution = run.execution
    loaded = await load_flow(run, flow, step)
    values = given | _from_inputs(run, loaded, step, reserved)
    if loaded.takes_context:
        values[CONTEXT] = Context(run, step, call_id)
    if step.span.kind == "tool":
        earlier = execution.services.left_behind.get(_identity(run, flow))
        if earlier and earlier.running:
            raise StepFailed("blocked", f"An earlier call of {flow.name} is still running, so it was not called again.")
        step.detail.effect = True
    execution.gate.store(step)
    execution.gate.flush()
    secrets = execution.services.secrets
    return await _supervise(
        run, flow, step, lambda: loaded(values), loaded.is_async, lambda value: recordable(value, secrets)
    )


def _from_inputs(run: Run, loaded: LoadedFlow, step: Step, reserved: Collection[str]) -> dict[str, Any]:
    inputs, filled = run.brief.inputs, {}
    for field in loaded.fields:
        if field.name in reserved:
            continue
        if (value := inputs.values.get(field.name)) is not None:
            try:
                filled[field.name] = convert(deepcopy(value), field.type)
            except (ValueError, TypeError) as error:
                raise StepFailed("failed", f"The input “{field.name}” does not fit: {error}") from None
        elif field.required:
            raise StepFailed("failed", f"It needs the input “{field.name}”, which nobody gave.")
    if filled:
        step.detail.inputs = {name: inputs.values[name] for name in filled}
        step.detail.input_sources = {name: inputs.sources[name] for name in filled}
    return filled


async def _supervise(
    run: Run, flow: FlowDef, step: Step | None, call: Callable[[], Any], is_async: bool, finish: Callable[[Any], Any]
) -> Any:
    execution, seconds = run.execution, run.agent.settings.tool_timeout
    secrets, printed = execution.services.secrets, Printed()
    stay = None if flow.function else await workplace.enter(execution.team.root, secrets.dotenv)
    job: Job[_Outcome] | None = None
    try:
        async with asyncio.timeout(seconds):
            if not is_async:
                job = Job(lambda: _attempt(call, finish, printed)).on(execution.lanes.submit)
                outcome = await job
                if is_async := inspect.isawaitable(outcome.value):  # an async function under a plain decorator
                    call = partial(_same, outcome.value)
            if is_async:
                job = _start_async(flow, call, finish, printed)
                outcome = await job
    except TimeoutError:
        raise StepFailed("timed_out", f"No result came in {seconds:g} s. It may still be running.") from None
    finally:
        if job and job.running:
            _leave_behind(run, flow, job, stay)
        elif stay:
            workplace.leave(stay)
        if step and (text := printed.text()):
            step.detail.printed = (step.detail.printed or "") + clean_text(text, secrets)
    if outcome.error:
        raise _failure(run, step, outcome.error)
    return outcome.value


def _leave_behind(run: Run, flow: FlowDef, job: Job[_Outcome], stay: Stay | None) -> None:
    """It keeps its folder and its `.env` until it ends."""
    left_behind, identity = run.execution.services.left_behind, _identity(run, flow)
    left_behind[identity] = job

    def forget() -> None:
        left_behind.pop(identity, None)
        if stay:
            workplace.leave(stay)

    if stay:
        workplace.leave_behind(stay)
    job.when_finished(forget)


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


def _attempt(call: Callable[[], Any], finish: Callable[[Any], Any], printed: Printed) -> _Outcome:
    with captured(printed):
        try:
            value = call()
            if isinstance(value, AsyncIterator):
                value = _collected(value)
            return _Outcome(value if inspect.isawaitable(value) else finish(value))
        except BaseException as error:  # sys.exit() in a flow ends only the flow
            return _Outcome(error=error)


def _start_async(
    flow: FlowDef, call: Callable[[], Any], finish: Callable[[Any], Any], printed: Printed
) -> Job[_Outcome]:
    job: Job[_Outcome] = Job()

    async def attempt() -> None:
        with captured(printed):
            try:
                outcome = _Outcome(finish(await call()))
            except BaseException as error:
                outcome = _Outcome(error=error)
        job.finish(outcome)

    def start() -> None:
        _tasks.add(task := asyncio.get_running_loop().create_task(attempt()))
        task.add_done_callback(_tasks.discard)

    if flow.function:
        start()  # a tool defined in code may use things that belong to its caller's loop
    else:
        _ASYNC_FLOWS.loop.call_soon_threadsafe(start, context=contextvars.Context())
    return job


def _failure(run: Run, step: Step | None, error: BaseException) -> StepFailed:
    secrets = run.execution.services.secrets
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_FOLDER)]
    (step or run.step).detail.traceback = clean_text("".join(report.format()), secrets)
    return StepFailed("failed", clean_text("".join(report.format_exception_only()).strip(), secrets))


def _identity(run: Run, flow: FlowDef) -> tuple[str, str, str]:
    return run.execution.chat.id, flow.path, flow.name


def _same(value: Any) -> Any:
    return value
