"""A run from its start to its end, however it ends."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from studio.core.events import SubagentComplete, SubagentSpawn, SubagentStarted
from studio.core.records import Detail, Step
from studio.runtime.agent import hooks, loop
from studio.runtime.agent.databases import first_database
from studio.runtime.steps.signals import RunEnded, Suspended
from studio.runtime.turn.state import Run, RunSpec, TurnContext
from studio.runtime.turn.usage_tracker import Budget
from studio.store.finalize import skip_unstarted_calls
from studio.store.history import last_model_call
from studio.util.wording import one_line

STOPPED = "Stopped by the user."
T = TypeVar("T")


async def run_agent(context: TurnContext, parent: Run | None, key: str, spec: RunSpec) -> Step:
    """The run's finished step. Raises Suspended while it waits."""
    executor = context.executor
    if step := executor.finished(key):
        return step
    suspended = context.runs.get(key)
    run = context.runs[key] = _start(context, parent, key, spec, suspended)
    began = context.clock.now()

    async def work(step: Step) -> None:
        if step.input != run.spec.goal:
            run.spec = replace(run.spec, goal=step.input)
        step.output = await _in_time(run, loop.work(run, restore=suspended is None))

    try:
        try:
            await _stoppable(run, executor.interceptor.run(run.step, work))
        except RunEnded as ending:
            await _fail(run, ending)
        else:
            executor.close_below(key, f"{spec.agent.name} finished without waiting for it.")
            _finish(run, None)
    except Suspended:
        executor.wait(run.step)
        raise
    except asyncio.CancelledError:
        cancelled = RunEnded("stopped", _why_cancelled(run))
        _abandon(run, cancelled)
        _finish(run, cancelled)
        raise
    finally:
        run.step.detail.worked += context.clock.now() - began
    return run.step


def _start(context: TurnContext, parent: Run | None, key: str, spec: RunSpec, suspended: Run | None) -> Run:
    agent, executor = spec.agent, context.executor
    is_new = key not in executor.steps
    goal = executor.edited_input(key) or spec.goal
    detail = Detail(
        agent_id=agent.id,
        route=spec.route,
        path=agent.path or None,
        inputs=spec.inputs.values or None,
        input_sources=spec.inputs.sources or None,
    )
    step = (parent or executor).begin(key, 0, "agent", agent.name, goal, detail, one_line(goal))
    run = Run(context, parent, key, spec, step)
    run.budgets = parent.budgets if parent else spec.budgets
    if (agent.settings.max_tokens_total, agent.settings.max_cost) != (None, None):
        run.budgets += (Budget(key, agent.name, agent.settings.max_tokens_total, agent.settings.max_cost),)
    if is_new and key:
        about = (step.span.id, spec.goal, context.turn.id, step.span.parent_id or "", agent.name)
        context.emit(SubagentSpawn(*about))
        context.emit(SubagentStarted(*about))
    if spec.helper and parent:
        run.skills_read = parent.skills_read
        run.additional_context = parent.additional_context if spec.route == "task" else ""
    run.database = suspended.database if suspended else first_database(run)
    return run


async def _stoppable(run: Run, work: Awaitable[T]) -> T:
    try:
        async with asyncio.timeout(None) as run.scope:
            return await work
    except TimeoutError:
        raise run.halt or RunEnded("stopped", STOPPED) from None
    finally:
        run.scope = None


async def _in_time(run: Run, work: Awaitable[T]) -> T:
    timeout = run.agent.settings.timeout
    if timeout is None or not run.context.executor.interceptor.live:
        return await work
    try:
        async with run.context.clock.limit(timeout - run.step.detail.worked) as run.deadline:
            return await work
    except TimeoutError:
        raise RunEnded("timed_out", _out_of_time(run)) from None


async def _fail(run: Run, ending: RunEnded) -> None:
    _abandon(run, ending)
    if run.spec.streams_answer and not (ending.status == "stopped" and _is_whole_turn_stopped(run)):
        run.context.answer_stream.withdraw("failed")
    if ending.status not in ("stopped", "interrupted"):  # only the replay of a crash is interrupted
        with suppress(RunEnded):
            if message := await _stoppable(run, hooks.on_error(run, ending.cause or ending.reason)):
                run.facts["message"] = message
        run.context.executor.close_below(run.key, STOPPED)
    _finish(run, ending)


def _abandon(run: Run, ending: RunEnded) -> None:
    executor = run.context.executor
    executor.close_below(run.key, ending.reason)
    executor.take(skip_unstarted_calls(executor.subtree(run.key), run.step, time.time()))
    last = last_model_call(executor.steps, run.key)
    run.step.output = (last and last.output and last.output.get("content")) or None


def _finish(run: Run, ending: RunEnded | None) -> None:
    step, context = run.step, run.context
    del context.runs[run.key]
    if ending and run.key:
        step.detail.error, step.detail.cause = ending.reason, ending.cause
    else:  # no model reads how the top run ended
        step.detail.error = (ending.cause or ending.reason) if ending else None
    context.executor.end(step, ending.status if ending else "done")
    if run.key:
        result = ending.reason if ending else step.output
        spent = context.usage_tracker.spent(run.key)
        context.emit(SubagentComplete(step.span.id, step.span.status, result, spent.tokens, spent.cost))


def _is_whole_turn_stopped(run: Run) -> bool:
    return run.parent is None or any(above.halt for above in run.lineage() if above.parent is None)


def _why_cancelled(run: Run) -> str:
    for above in run.lineage():
        if above.halt:
            return above.halt.reason
        if above.deadline and above.deadline.expired():
            return _out_of_time(above)
    return STOPPED if run.parent is None else f"{run.parent.agent.name} ended."


def _out_of_time(run: Run) -> str:
    return f"{run.agent.name} ran out of its {run.agent.settings.timeout or 0:g} seconds (`timeout`)."
