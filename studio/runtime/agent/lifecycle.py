"""A run from its start to its end, however it ends."""

import asyncio
import logging
import time
from collections.abc import Awaitable
from typing import TypeVar

from msgspec.structs import replace

from studio.core.events import SubagentComplete, SubagentSpawn, SubagentStarted
from studio.core.failures import STOPPED_BY_USER, Failure
from studio.core.messages import names_of
from studio.core.step_path import StepPath
from studio.core.steps import AgentRun, expect
from studio.runtime.agent import hooks, loop
from studio.runtime.agent.databases import first_database
from studio.runtime.steps.signals import HandedBack, RunEnded, Suspended
from studio.runtime.turn.state import Run, RunSpec, TurnContext
from studio.runtime.turn.usage_tracker import Budget
from studio.store.finalize import skip_unstarted_calls
from studio.store.history import last_model_call
from studio.util.wording import one_line

log = logging.getLogger(__name__)

T = TypeVar("T")


async def run_agent(context: TurnContext, parent: Run | None, path: StepPath, spec: RunSpec) -> AgentRun:
    """Run an agent, or resume its run, and give its finished step. Raises Suspended while it waits."""
    executor = context.executor
    if finished := executor.finished(path):
        return expect(finished, AgentRun)
    suspended = context.runs.get(path)
    run = context.runs[path] = _start(context, parent, path, spec, suspended)
    started_at = context.clock.now()

    async def work() -> None:
        step = run.step
        if step.input != run.spec.goal:  # it was edited in the debugger
            run.spec = replace(run.spec, goal=step.input)
        try:
            step.output = await _with_timeout(run, loop.work(run, restore=suspended is None))
        except HandedBack:
            step.handed_back = True
            step.output = _last_words(run)

    try:
        try:
            await _stoppable(run, executor.interceptor.run(run.step, work))
        except RunEnded as ending:
            await _fail(run, ending)
        else:
            executor.close_below(path, Failure("abandoned", f"{spec.agent.name} finished without waiting for it."))
            run.step.handed_back &= "output" not in run.step.replaced  # the author has answered for it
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
        run.step.worked += context.clock.now() - started_at
    return run.step


def _start(context: TurnContext, parent: Run | None, path: StepPath, spec: RunSpec, suspended: Run | None) -> Run:
    """Begin the run's step and build its state. `suspended` is the same run from earlier in this drive, if any."""
    agent = spec.agent
    settings = agent.settings
    executor = context.executor
    is_new = path not in executor.steps
    goal = executor.edited_input(path) or spec.goal
    new = AgentRun(
        span=executor.new_span(path, 0, "agent", agent.name, one_line(goal or names_of(spec.attachments))),
        input=goal,
        attachments=spec.attachments,
        agent_id=agent.id,
        route=spec.route,
        source_file=agent.path or None,
        inputs=spec.inputs.values,
        input_sources=spec.inputs.sources,
        continues=spec.continues,
    )
    step = (parent or executor).begin(path, new)
    step.keeps_history = spec.keeps_history
    step.sticky = spec.sticky
    run = Run(context, parent, path, spec, agent, step)
    if spec.attachments:
        run.attachments = {part.name: part for part in spec.attachments}
    run.budgets = parent.budgets if parent else spec.budgets
    if settings.max_tokens_total is not None or settings.max_cost is not None:
        own_budget = Budget(str(path), agent.name, settings.max_tokens_total, settings.max_cost)
        run.budgets = (*run.budgets, own_budget)
    if is_new and not path.is_root:
        for event in (SubagentSpawn, SubagentStarted):
            context.emit(event(step.span.id, spec.goal, context.turn.id, step.span.parent_id or "", agent.name))
    if spec.helper and parent:
        run.skills_read = parent.skills_read
        run.additional_context = parent.additional_context if spec.route == "task" else ""
    run.database = suspended.database if suspended else first_database(run)
    return run


async def _stoppable(run: Run, work: Awaitable[T]) -> T:
    """Await the work in a scope that `Run.stop` can end. A stop raises RunEnded."""
    try:
        async with asyncio.timeout(None) as run.scope:
            return await work
    except TimeoutError:
        raise run.halt or RunEnded("stopped", STOPPED_BY_USER) from None
    finally:
        run.scope = None


async def _with_timeout(run: Run, work: Awaitable[T]) -> T:
    """Await the work for what is left of the agent's `timeout`. Running out raises RunEnded."""
    timeout = run.agent.settings.timeout
    if timeout is None or not run.context.executor.interceptor.live:
        return await work
    try:
        async with run.context.clock.limit(timeout - run.step.worked) as run.deadline:
            return await work
    except TimeoutError:
        raise RunEnded("timed_out", _timeout_failure(run)) from None


async def _fail(run: Run, ending: RunEnded) -> None:
    """End a run that has no answer. Unless it was stopped, its `on_error` hook words the failure."""
    _abandon(run, ending)
    if run.spec.streams_answer and not (ending.status == "stopped" and _is_whole_turn_stopped(run)):
        run.context.answer_stream.withdraw("failed")
    if ending.status not in ("stopped", "interrupted"):  # only the replay of a crash is interrupted
        try:
            message = await _stoppable(run, hooks.on_error(run, ending.failure.full_text))
        except RunEnded as error:
            log.debug("The on_error hook of run %s did not finish: %s.", run.step.span.id, error.failure.code)
        else:
            if message:
                run.step.on_error_message = message
        run.context.executor.close_below(run.path, STOPPED_BY_USER)
    _finish(run, ending)


def _abandon(run: Run, ending: RunEnded) -> None:
    """Close the run's open steps, and keep its last words as its output."""
    executor = run.context.executor
    executor.close_below(run.path, ending.failure)
    executor.take(skip_unstarted_calls(executor.subtree(run.path), run.step, time.time()))
    run.step.output = _last_words(run)


def _last_words(run: Run) -> str | None:
    last = last_model_call(run.context.executor.steps, run.path)
    return (last.reply.text or None) if last else None


def _finish(run: Run, ending: RunEnded | None) -> None:
    """Record the end of the run, and announce it if it is a sub-agent's."""
    step = run.step
    context = run.context
    del context.runs[run.path]
    failure = ending.failure if ending else None
    if failure and run.path.is_root:  # no model reads how the top run ended
        failure = failure.with_text(failure.full_text)
    step.failure = failure
    context.executor.end(step, ending.status if ending else "done")
    if failure:
        log.debug("Run %s ended as %s: %s.", step.span.id, step.span.status, failure.code)
    if not run.path.is_root:
        result = failure.message if failure else (step.output or "")
        spent = context.usage_tracker.spent(run.path)
        context.emit(SubagentComplete(step.span.id, step.span.status, result, spent.tokens, spent.cost, failure))


def _is_whole_turn_stopped(run: Run) -> bool:
    return run.parent is None or any(ancestor.halt for ancestor in run.lineage() if ancestor.parent is None)


def _why_cancelled(run: Run) -> Failure:
    """Find the stop or the time-out, in this run or above it, that cancelled it."""
    for ancestor in run.lineage():
        if ancestor.halt:
            return ancestor.halt.failure
        if ancestor.deadline and ancestor.deadline.expired():
            return _timeout_failure(ancestor)
    if run.parent is None:
        return STOPPED_BY_USER
    return Failure("abandoned", f"{run.parent.agent.name} ended.")


def _timeout_failure(run: Run) -> Failure:
    seconds = run.agent.settings.timeout or 0
    message = f"{run.agent.name} ran out of its {seconds:g} seconds (`timeout`)."
    return Failure("timed_out", message, data={"limit": "timeout", "seconds": seconds})
