"""A run from its start to its end, however it ends."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from studio.journal.closing import skip_unstarted_calls
from studio.journal.events import SubagentComplete, SubagentSpawn, SubagentStarted
from studio.journal.history import last_model_call
from studio.journal.records import Detail, Step
from studio.journal.summaries import one_line
from studio.runtime import hooks, loop
from studio.runtime.databases import first_database
from studio.runtime.execution import Execution
from studio.runtime.run import Brief, Run
from studio.runtime.signals import RunEnded, Suspended
from studio.runtime.tally import Budget

STOPPED = "Stopped by the user."
T = TypeVar("T")


async def run_agent(execution: Execution, parent: Run | None, key: str, brief: Brief) -> Step:
    """The run's finished step. Raises Suspended while it waits."""
    gate = execution.gate
    if step := gate.finished(key):
        return step
    suspended = execution.runs.get(key)
    run = execution.runs[key] = _start(execution, parent, key, brief, suspended)
    began = execution.clock.now()

    async def work(step: Step) -> None:
        if step.input != run.brief.goal:
            run.brief = replace(run.brief, goal=step.input)
        step.output = await _in_time(run, loop.work(run, restore=suspended is None))

    try:
        try:
            await _stoppable(run, gate.director.run(run.step, work))
        except RunEnded as ending:
            await _fail(run, ending)
        else:
            gate.close_below(key, f"{brief.agent.name} finished without waiting for it.")
            _finish(run, None)
    except Suspended:
        gate.wait(run.step)
        raise
    except asyncio.CancelledError:
        cancelled = RunEnded("stopped", _why_cancelled(run))
        _abandon(run, cancelled)
        _finish(run, cancelled)
        raise
    finally:
        run.step.detail.worked += execution.clock.now() - began
    return run.step


def _start(execution: Execution, parent: Run | None, key: str, brief: Brief, suspended: Run | None) -> Run:
    agent, gate = brief.agent, execution.gate
    is_new = key not in gate.steps
    goal = gate.edited_input(key) or brief.goal
    detail = Detail(
        agent_id=agent.id,
        route=brief.route,
        path=agent.path or None,
        inputs=brief.inputs.values or None,
        input_sources=brief.inputs.sources or None,
    )
    step = (parent or gate).begin(key, 0, "agent", agent.name, goal, detail, one_line(goal))
    run = Run(execution, parent, key, brief, step)
    run.budgets = parent.budgets if parent else brief.budgets
    if (agent.settings.max_tokens_total, agent.settings.max_cost) != (None, None):
        run.budgets += (Budget(key, agent.name, agent.settings.max_tokens_total, agent.settings.max_cost),)
    if is_new and key:
        about = (step.span.id, brief.goal, execution.turn.id, step.span.parent_id or "", agent.name)
        execution.emit(SubagentSpawn(*about))
        execution.emit(SubagentStarted(*about))
    if brief.helper and parent:
        run.skills_read = parent.skills_read
        run.additional_context = parent.additional_context if brief.route == "task" else ""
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
    if timeout is None or not run.execution.gate.director.live:
        return await work
    try:
        async with run.execution.clock.limit(timeout - run.step.detail.worked) as run.deadline:
            return await work
    except TimeoutError:
        raise RunEnded("timed_out", _out_of_time(run)) from None


async def _fail(run: Run, ending: RunEnded) -> None:
    _abandon(run, ending)
    if run.brief.speaks and not (ending.status == "stopped" and _is_whole_turn_stopped(run)):
        run.execution.speech.withdraw("failed")
    if ending.status not in ("stopped", "interrupted"):  # only the replay of a crash is interrupted
        with suppress(RunEnded):
            if message := await _stoppable(run, hooks.on_error(run, ending.cause or ending.reason)):
                run.facts["message"] = message
        run.execution.gate.close_below(run.key, STOPPED)
    _finish(run, ending)


def _abandon(run: Run, ending: RunEnded) -> None:
    gate = run.execution.gate
    gate.close_below(run.key, ending.reason)
    gate.take(skip_unstarted_calls(gate.subtree(run.key), run.step, time.time()))
    last = last_model_call(gate.steps, run.key)
    run.step.output = (last and last.output and last.output.get("content")) or None


def _finish(run: Run, ending: RunEnded | None) -> None:
    step, execution = run.step, run.execution
    del execution.runs[run.key]
    if ending and run.key:
        step.detail.error, step.detail.cause = ending.reason, ending.cause
    else:  # no model reads how the top run ended
        step.detail.error = (ending.cause or ending.reason) if ending else None
    execution.gate.end(step, ending.status if ending else "done")
    if run.key:
        result = ending.reason if ending else step.output
        spent = execution.tally.spent(run.key)
        execution.emit(SubagentComplete(step.span.id, step.span.status, result, spent.tokens, spent.cost))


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
