"""Driving a turn or a background task from its claim to its end, and writing how it ended."""

import asyncio
import time
import traceback
from contextlib import suppress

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
            _fail_root(context, spec, Failure("invalid_project", blocking_error))
        else:
            await _until_rest(context, spec)
    except asyncio.CancelledError:
        _conclude(context, claim, spec)
        raise
    except JournalError as error:
        _fail_root(context, spec, Failure("history_failed", str(error)))
    except Halted as halted:
        _fail_root(context, spec, halted.failure)
    except Exception as error:  # a fault of ours must not leave the chat stuck
        reason = context.services.secrets.mask(f"The runtime failed: {type(error).__name__}: {error}")
        run = _fail_root(context, spec, Failure("runtime_failed", reason))
        run.traceback = context.services.secrets.mask(traceback.format_exc())
    return _conclude(context, claim, spec)


async def _until_rest(context: TurnContext, spec: RunSpec) -> None:
    context.again = True
    while context.again:
        context.again = False
        with suppress(Suspended):
            await context.run_agent(context, None, context.root_path, spec)


def _fail_root(context: TurnContext, spec: RunSpec, failure: Failure) -> AgentRun:
    executor, root, agent = context.executor, context.root_path, spec.agent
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
        done.failure = Failure("history_failed", str(error))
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
    run = expect(steps[context.root_path], AgentRun)
    status = _TURN_STATUS.get(run.span.status, "failed")
    done = Done(status, chat_id=context.chat.id, trace_id=context.turn.id, usage=usage_of(list(steps.values())))
    failure = None
    if status == "done":
        done.answer = run.output or ""
        done.cut_off = cut_off_reason(steps.values(), done.answer)
        failure = unused_approvals(steps.values())
        if spec.role.output_schema is not None:
            with suppress(ValueError):  # the author may have put any text in its place
                done.output = parse_answer(done.answer, spec.role.output_schema)
    elif status == "waiting":
        done.questions = open_questions(steps, context.root_path)
        if context.refusal:
            failure = Failure("invalid_arguments", context.services.secrets.mask(context.refusal))
        times = (resume_time_of(step) for step in steps.values() if step.span.status == "waiting")
        done.resumes_at = min(filter(None, times), default=None)
    else:
        failure = run.failure
        done.answer = context.answer_stream.text if status == "stopped" else run.on_error_message or ""
    if failure:
        done.error = _without_secret_inputs(context, failure.full_text)
        done.failure = failure.with_text(done.error)
    if spec.streams_answer:
        context.answer_stream.settle(done.answer)
    return done


def _without_secret_inputs(context: TurnContext, error: str) -> str:
    """An error is printed and logged, and a library's often quotes the token that it was given."""
    secrets = secret_values([context.chat.inputs, inputs_of_runs(context.executor.steps.values())])
    with suppress(JournalError):
        secrets |= chat_secrets(context.services.journal, context.chat)
    masker = input_masker(secrets)
    return masker.text(error) if masker else error


def _store_turn(context: TurnContext, done: Done) -> None:
    journal, turn = context.services.journal, context.turn
    turn.answer, turn.failure, turn.cut_off = done.answer, done.failure, done.cut_off
    if done.status == "waiting":
        turn.status, turn.usage, turn.failure = "waiting", done.usage, None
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
    run = expect(executor.steps[context.root_path], AgentRun)
    with journal.transaction():
        executor.flush()
        if journal.task(task.id).status != "running":  # another process has cancelled it, and said so
            journal.release(task.id)
            return
        if run.span.status == "waiting":
            journal.put_task(task)
            return
        result = (
            run.output or ""
            if run.span.status == "done"
            else failure_of(run).with_text(describe_ending(run, executor.steps))
        )
        post = end_task(journal, task, _TASK_STATUS.get(run.span.status, "failed"), result)
    context.emit(TaskChanged(task))
    context.emit(Posted(post))
