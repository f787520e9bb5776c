"""Driving a turn or a background task from its claim to its end, and writing how it ended."""

import asyncio
import time
import traceback
from contextlib import suppress

from msgspec import convert

from studio.agents import roles
from studio.core.events import Done, Posted, TaskChanged, TurnStarted
from studio.core.records import Detail, Outcome, SpanStatus, Step, Task, TaskStatus
from studio.project.definitions import AgentDef, Team
from studio.runtime.agent.inputs import Inputs
from studio.runtime.agent.schemas import parse_answer
from studio.runtime.handoffs.background import Assignment
from studio.runtime.handoffs.children import describe_ending
from studio.runtime.renewal import with_renewals
from studio.runtime.steps.approvals import mark_unused_approvals, unused_approvals
from studio.runtime.steps.signals import Halted, Suspended
from studio.runtime.turn.requests import TurnLease
from studio.runtime.turn.state import RunSpec, TurnContext
from studio.secrets.mask import holds_mask
from studio.store.finalize import (
    cancel_awaited_tasks,
    close_steps,
    close_turn,
    cut_off_reason,
    end_task,
    open_questions,
    usage_of,
)
from studio.store.sqlite.database import JournalError
from studio.traces.export.secret_inputs import chat_secrets, input_masker, inputs_of_runs, secret_values
from studio.util.wording import one_line

_TURN_STATUS: dict[SpanStatus, Outcome] = {"done": "done", "stopped": "stopped", "waiting": "waiting"}
_TASK_STATUS: dict[SpanStatus, TaskStatus] = {"done": "done", "stopped": "cancelled"}


def spec_of(claim: TurnLease, agent: AgentDef, team: Team) -> RunSpec:
    if claim.task is None:
        inputs = Inputs.from_caller(claim.chat.inputs).entering(agent, team)
        return RunSpec(agent, claim.turn.message, roles.as_owner(agent), inputs, streams_answer=True)
    assignment = assignment_of(claim.task)
    inputs = with_renewals(assignment.inputs, claim.chat).entering(agent, team)
    return RunSpec(agent, assignment.goal, assignment.role, inputs, "delegate_task", budgets=assignment.budgets)


def assignment_of(task: Task) -> Assignment:
    return convert(task.assignment, Assignment)


async def drive(context: TurnContext, claim: TurnLease, spec: RunSpec, blocking_error: str | None) -> Done:
    """Emits TurnStarted first and Done last, also when it is cancelled."""
    context.emit(TurnStarted(claim.chat.id, claim.turn.id, bool(claim.steps or claim.task)))
    if holds_mask(claim.chat.inputs):
        context.services.secrets.masks_imported = True
    try:
        if blocking_error:
            _fail_top(context, spec, blocking_error)
        else:
            await _until_rest(context, spec)
    except asyncio.CancelledError:
        _conclude(context, claim, spec)
        raise
    except (JournalError, Halted) as error:
        _fail_top(context, spec, str(error))
    except Exception as error:  # a fault of ours must not leave the chat stuck
        reason = context.services.secrets.mask(f"The runtime failed: {type(error).__name__}: {error}")
        _fail_top(context, spec, reason).detail.traceback = context.services.secrets.mask(traceback.format_exc())
    return _conclude(context, claim, spec)


async def _until_rest(context: TurnContext, spec: RunSpec) -> None:
    context.again = True
    while context.again:
        context.again = False
        with suppress(Suspended):
            await context.run_agent(context, None, context.top, spec)


def _fail_top(context: TurnContext, spec: RunSpec, reason: str) -> Step:
    executor, top, agent = context.executor, context.top, spec.agent
    detail = Detail(agent_id=agent.id, route=spec.route, path=agent.path or None, inputs=spec.inputs.values or None)
    step = executor.steps.get(top) or executor.begin(
        top, 0, "agent", agent.name, spec.goal, detail, one_line(spec.goal)
    )
    executor.take(close_steps(executor.steps, top, "stopped", reason, time.time()))
    step.detail.error = reason
    executor.end(step, "failed")
    context.answer_stream.withdraw("failed")
    return step


def _conclude(context: TurnContext, claim: TurnLease, spec: RunSpec) -> Done:
    journal = context.services.journal
    mark_unused_approvals(context)
    done = _outcome(context, spec)
    try:
        if claim.task:
            _store_task(context, claim.task)
        else:
            _store_turn(context, done)
    except JournalError as error:
        journal.release(claim.task.id if claim.task else claim.turn.id)
        done.status, done.error, done.questions = "failed", str(error), []
        # The answer of a failed turn is the message of its `on_error` hook, which callers show as the error.
        done.answer, done.output, done.cut_off, done.resumes_at = "", None, None, None
        context.answer_stream.withdraw("failed")
    context.executor.close()
    context.lanes.release()
    context.ended.set()
    context.emit(done)
    return done


def _outcome(context: TurnContext, spec: RunSpec) -> Done:
    steps = context.executor.steps
    top = steps[context.top]
    status = _TURN_STATUS.get(top.span.status, "failed")
    done = Done(status, chat_id=context.chat.id, trace_id=context.turn.id, usage=usage_of(list(steps.values())))
    if status == "done":
        done.answer = top.output
        done.cut_off = cut_off_reason(steps.values(), done.answer)
        done.error = unused_approvals(steps.values())
        if spec.role.output_schema is not None:
            with suppress(ValueError):  # the author may have put any text in its place
                done.output = parse_answer(done.answer, spec.role.output_schema)
    elif status == "waiting":
        done.questions = open_questions(steps, context.top)
        done.error = context.refusal and context.services.secrets.mask(context.refusal)
        times = (step.detail.resumes_at for step in steps.values() if step.span.status == "waiting")
        done.resumes_at = min(filter(None, times), default=None)
    else:
        done.error = top.detail.cause or top.detail.error
        done.answer = context.answer_stream.text if status == "stopped" else (top.detail.facts or {}).get("message", "")
    if done.error:
        done.error = _without_secret_inputs(context, done.error)
    if spec.streams_answer:
        context.answer_stream.settle(done.answer)
    return done


def _without_secret_inputs(context: TurnContext, error: str) -> str:
    """An error is printed and logged, and a library's often quotes the token that it was given."""
    details = (step.detail for step in context.executor.steps.values())
    secrets = secret_values([context.chat.inputs, inputs_of_runs(details)])
    with suppress(JournalError):
        secrets |= chat_secrets(context.services.journal, context.chat)
    masker = input_masker(secrets)
    return masker.text(error) if masker else error


def _store_turn(context: TurnContext, done: Done) -> None:
    journal, turn = context.services.journal, context.turn
    turn.answer, turn.error, turn.cut_off = done.answer, done.error, done.cut_off
    if done.status == "waiting":
        turn.status, turn.usage, turn.error = "waiting", done.usage, None
    else:
        close_turn(turn, context.executor.steps, done.status, time.time())
    with journal.transaction():
        context.executor.flush()
        journal.put_turn(turn)
        cancelled = cancel_awaited_tasks(journal, turn.chat_id, context.executor.steps)
    for task in cancelled:
        context.services.on_task(task)


def _store_task(context: TurnContext, task: Task) -> None:
    journal, executor = context.services.journal, context.executor
    top = executor.steps[context.top]
    with journal.transaction():
        executor.flush()
        if journal.task(task.id).status != "running":  # another process has cancelled it, and said so
            journal.release(task.id)
            return
        if top.span.status == "waiting":
            journal.put_task(task)
            return
        result = top.output if top.span.status == "done" else describe_ending(top, executor.steps)
        post = end_task(journal, task, _TASK_STATUS.get(top.span.status, "failed"), result)
    context.emit(TaskChanged(task))
    context.emit(Posted(post))
