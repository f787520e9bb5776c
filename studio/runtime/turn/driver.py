"""Driving a turn or a background task from its claim to its end, and writing how it ended.

A *drive* lasts until the work ends or waits. A turn that asks a question has one drive before the answer and one after.
"""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from msgspec import convert

from studio.agents import roles
from studio.core.events import Done, Posted, TaskChanged, TurnStarted
from studio.core.failures import Failure
from studio.core.records import Outcome, SpanStatus, Task, TaskStatus
from studio.core.steps import AgentRun, expect, failure_of, resume_time_of
from studio.project.definitions import AgentDef, Team
from studio.runtime.agent.inputs import Inputs
from studio.runtime.agent.schemas import parse_answer
from studio.runtime.handoffs.background import Assignment
from studio.runtime.handoffs.children import describe_ending
from studio.runtime.renewal import with_renewals
from studio.runtime.steps.approvals import mark_unused_approvals, unused_approvals
from studio.runtime.steps.signals import Halted, Suspended
from studio.runtime.turn.state import RunSpec, TurnContext
from studio.runtime.turn.work_queue import DriveMoved
from studio.secrets.mask import holds_mask
from studio.store.errors import JournalError, LeaseLost
from studio.store.finalize import (
    close_steps,
    close_turn,
    cut_off_reason,
    open_questions,
    steps_with,
    usage_of,
    warnings_of,
)
from studio.store.follow_ups import follow_ups_after
from studio.store.protocol import TaskEnding, TurnLease
from studio.util.wording import one_line

T = TypeVar("T")
OnTask = Callable[[Task], None]
log = logging.getLogger(__name__)

_TURN_STATUS: dict[SpanStatus, Outcome] = {"done": "done", "stopped": "stopped", "waiting": "waiting"}


def spec_of(lease: TurnLease, agent: AgentDef, team: Team) -> RunSpec:
    """Describe the root run of the turn or task that was claimed."""
    if lease.task is None:
        inputs = Inputs.from_caller(lease.chat.inputs).entering(agent, team)
        return RunSpec(
            agent,
            lease.turn.message,
            roles.as_owner(agent),
            inputs,
            streams_answer=True,
            attachments=lease.turn.attachments,
        )
    assignment = assignment_of(lease.task)
    inputs = with_renewals(assignment.inputs, lease.chat).entering(agent, team)
    return RunSpec(
        agent,
        assignment.goal,
        assignment.role,
        inputs,
        route="delegate_task",
        budgets=assignment.budgets,
        continues=assignment.continues,
        attachments=assignment.attachments,
    )


def assignment_of(task: Task) -> Assignment:
    return convert(task.assignment, Assignment)


async def run_to_end(work: Coroutine[Any, Any, T] | asyncio.Future[T]) -> T:
    """Wait for work that must not be left half done. A cancellation is raised only when it has ended."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        if not task.cancelled() and task.exception():
            log.debug("Work that was cancelled failed with %s.", type(task.exception()).__name__)
        raise


async def drive(
    context: TurnContext, lease: TurnLease, spec: RunSpec, blocking_error: str | None, on_task: OnTask
) -> Done:
    """Run until the turn or task ends or waits. Emits TurnStarted first and Done last, also when it is cancelled.

    On a replica it may raise DriveMoved instead, and then there is no Done.
    """
    log.debug("Trace %s of chat %s is running %s.", lease.turn.id, lease.chat.id, spec.agent.id)
    is_resumed = bool(lease.steps or lease.task or lease.taken_over)
    context.emit(TurnStarted(lease.chat.id, lease.turn.id, is_resumed))
    if holds_mask(lease.chat.inputs):
        context.services.secrets.masks_imported = True
    try:
        if blocking_error:
            _fail_root(context, spec, Failure("invalid_project", blocking_error))
        else:
            await _run_root(context, spec)
    except asyncio.CancelledError:
        with suppress(DriveMoved):
            await _end(context, lease, spec, on_task)
        raise
    except LeaseLost as error:
        _fail_root(context, spec, Failure("task_cancelled", str(error)), "stopped")
    except JournalError as error:
        _fail_root(context, spec, Failure("history_failed", str(error)))
    except Halted as halted:
        _fail_root(context, spec, halted.failure)
    except Exception as error:  # a bug of ours must not leave the chat stuck
        reason = context.services.secrets.mask(f"The runtime failed: {type(error).__name__}: {error}")
        run = _fail_root(context, spec, Failure("runtime_failed", reason))
        run.traceback = context.services.secrets.mask(traceback.format_exc())
    return await _end(context, lease, spec, on_task)


async def _run_root(context: TurnContext, spec: RunSpec) -> None:
    """Run the root agent, and once more whenever a waiting branch has changed meanwhile."""
    context.must_repeat = True
    while context.must_repeat:
        context.must_repeat = False
        with suppress(Suspended):
            await context.run_agent(context, None, context.root_path, spec)


def _fail_root(context: TurnContext, spec: RunSpec, failure: Failure, status: SpanStatus = "failed") -> AgentRun:
    """End the run at the top, and all below it, for a failure that no run has handled."""
    executor = context.executor
    root = context.root_path
    agent = spec.agent
    if root not in executor.steps:
        new = AgentRun(
            span=executor.new_span(root, 0, "agent", agent.name, one_line(spec.goal)),
            input=spec.goal,
            agent_id=agent.id,
            route=spec.route,
            source_file=agent.path or None,
            inputs=spec.inputs.values,
        )
        executor.begin(root, new)
    step = expect(executor.steps[root], AgentRun)
    executor.take(close_steps(executor.steps, root, "stopped", failure, time.time()))
    step.failure = failure
    executor.end(step, status)
    context.answer_stream.withdraw("failed")
    return step


async def _end(context: TurnContext, lease: TurnLease, spec: RunSpec, on_task: OnTask) -> Done:
    context.is_ending = True
    return await run_to_end(_conclude(context, lease, spec, on_task))


async def _conclude(context: TurnContext, lease: TurnLease, spec: RunSpec, on_task: OnTask) -> Done:
    """Store how the drive ended, and then tell its listener."""
    buffer = context.executor.buffer
    try:
        if buffer.is_revoked or await _hand_over(context):
            raise DriveMoved(lease.chat.id, lease.turn.id)
        lease.record.answers = {}
        mark_unused_approvals(context)
        done = await _outcome(context, spec)
        lease.record.awaits_staff = any(question.by == "staff" for question in done.questions)
        try:
            if lease.task:
                await _store_task(context, lease)
            else:
                await _store_turn(context, lease, done, on_task)
        except JournalError as error:
            if buffer.on_lease_lost:  # there are other replicas, which go on from what was written
                raise DriveMoved(lease.chat.id, lease.turn.id) from error
            context.services.store.release(lease)
            _mark_unwritten(done, error)
            context.answer_stream.withdraw("failed")
    finally:
        buffer.close()
        context.lanes.release()
        context.ended.set()
    log.debug("Trace %s is %s.", lease.turn.id, done.status)
    context.emit(done)
    return done


async def _hand_over(context: TurnContext) -> bool:
    """Write the steps of a drive that was suspended for another replica. False if it has ended or waits by itself."""
    executor = context.executor
    if not executor.is_handed_over or executor.finished(context.root_path):
        return False
    with suppress(JournalError):  # the other replica goes on from what was written
        await executor.buffer.commit()
    return True


def abandon(context: TurnContext) -> None:
    """Let go of a drive at once. It writes, emits and starts nothing more, and then raises DriveMoved."""
    context.executor.buffer.revoke()
    if run := context.runs.get(context.root_path):
        run.stop(Failure("abandoned", "Another replica has taken this over."))


def _mark_unwritten(done: Done, error: JournalError) -> None:
    """Turn the result into a failure, because the history did not take it."""
    done.status = "failed"
    done.error = str(error)
    done.failure = Failure("history_failed", str(error))
    done.questions = []
    # The answer of a failed turn is the message of its `on_error` hook, which callers show as the error.
    done.answer = ""
    done.output = None
    done.cut_off = None
    done.resumes_at = None


async def _outcome(context: TurnContext, spec: RunSpec) -> Done:
    """Build the result from the root run, which has ended or waits."""
    steps = context.executor.steps
    run = expect(steps[context.root_path], AgentRun)
    status = _TURN_STATUS.get(run.span.status, "failed")
    done = Done(status, chat_id=context.chat.id, trace_id=context.turn.id, usage=usage_of(list(steps.values())))
    if context.root_path.is_root:
        done.specialist = follow_ups_after(context.turn, steps).specialist
    done.warnings += warnings_of(steps_with(steps, context.root_path))
    failure = None
    if status == "done":
        done.answer = run.output or ""
        done.cut_off = cut_off_reason(steps.values(), done.answer)
        failure = unused_approvals(steps.values())
        if spec.role.output_schema is not None:
            try:
                done.output = parse_answer(done.answer, spec.role.output_schema)
            except ValueError:  # the author may have put any text in its place
                log.debug("The answer of trace %s does not fit its schema.", context.turn.id)
    elif status == "waiting":
        done.questions = open_questions(steps, context.root_path)
        if context.refusal:
            failure = Failure("invalid_arguments", context.services.secrets.mask(context.refusal))
        times = (resume_time_of(step) for step in steps.values() if step.span.status == "waiting")
        done.resumes_at = min(filter(None, times), default=None)
    else:
        failure = run.failure
        if status == "stopped":
            done.answer = context.answer_stream.text
        else:
            done.answer = run.on_error_message or ""
    if failure:
        done.error = await _without_secret_inputs(context, failure.full_text)
        done.failure = failure.with_text(done.error)
    if spec.streams_answer:
        context.answer_stream.finish(done.answer)
    return done


async def _without_secret_inputs(context: TurnContext, error: str) -> str:
    """Mask the chat's secret inputs. An error is printed and logged, and a library's often quotes its token."""
    from studio.runtime.turn.input_masking import secret_input_masker

    masker = await secret_input_masker(context)
    return masker.text(error) if masker else error


async def _store_turn(context: TurnContext, lease: TurnLease, done: Done, on_task: OnTask) -> None:
    turn = lease.turn
    turn.answer = done.answer
    turn.cut_off = done.cut_off
    if done.status == "waiting":
        turn.status = "waiting"
        turn.usage = done.usage
        turn.failure = None
    else:
        turn.failure = done.failure
        close_turn(turn, context.executor.steps, done.status, time.time())
    services = context.services
    write = partial(services.store.finish_turn, lease, mask=services.secrets.mask_json)
    changes = await context.executor.buffer.finish(write)
    for task in changes.tasks:
        on_task(task)


async def _store_task(context: TurnContext, lease: TurnLease) -> None:
    services = context.services
    write = partial(services.store.finish_task, lease, ending=_task_ending(context), mask=services.secrets.mask_json)
    try:
        changes = await context.executor.buffer.finish(write)
    except LeaseLost:
        if context.executor.buffer.on_lease_lost:
            raise
        log.debug("Another process has cancelled task %s, and posted that.", lease.record.id)
        return
    for task in changes.tasks:
        context.emit(TaskChanged(task))
    if changes.post:
        context.emit(Posted(changes.post))


def _task_ending(context: TurnContext) -> TaskEnding | None:
    """Tell how the background task ended. None if it waits."""
    steps = context.executor.steps
    run = expect(steps[context.root_path], AgentRun)
    if run.span.status == "waiting":
        return None
    if run.span.status == "done":
        return TaskEnding("done", run.output or "")
    status: TaskStatus = "cancelled" if run.span.status == "stopped" else "failed"
    return TaskEnding(status, failure_of(run).with_text(describe_ending(run, steps)))
