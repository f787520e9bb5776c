"""Driving a turn or a background task from its claim to its end, and writing how it ended."""

import asyncio
import time
import traceback
from contextlib import suppress

from msgspec import convert

from studio.journal.closing import (
    cancel_awaited_tasks,
    close_steps,
    close_turn,
    cut_off_reason,
    end_task,
    open_questions,
    usage_of,
)
from studio.journal.database import JournalError
from studio.journal.events import Done, Posted, TaskChanged, TurnStarted
from studio.journal.records import Detail, Outcome, SpanStatus, Step, Task, TaskStatus
from studio.journal.sharing.secret_inputs import chat_secrets, input_masker, inputs_of_runs, secret_values
from studio.journal.summaries import one_line
from studio.project import roles
from studio.project.definitions import AgentDef, Team
from studio.project.secrets import holds_mask
from studio.runtime.approvals import mark_unused_approvals, unused_approvals
from studio.runtime.execution import Execution
from studio.runtime.handoffs.background import Assignment
from studio.runtime.handoffs.children import describe_ending
from studio.runtime.inputs import Inputs
from studio.runtime.orders import Claim
from studio.runtime.renewal import with_renewals
from studio.runtime.run import Brief
from studio.runtime.schemas import parse_answer
from studio.runtime.signals import Halted, Suspended

_TURN_STATUS: dict[SpanStatus, Outcome] = {"done": "done", "stopped": "stopped", "waiting": "waiting"}
_TASK_STATUS: dict[SpanStatus, TaskStatus] = {"done": "done", "stopped": "cancelled"}


def brief_of(claim: Claim, agent: AgentDef, team: Team) -> Brief:
    if claim.task is None:
        inputs = Inputs.from_caller(claim.chat.inputs).entering(agent, team)
        return Brief(agent, claim.turn.message, roles.as_owner(agent), inputs, speaks=True)
    assignment = assignment_of(claim.task)
    inputs = with_renewals(assignment.inputs, claim.chat).entering(agent, team)
    return Brief(agent, assignment.goal, assignment.role, inputs, "delegate_task", budgets=assignment.budgets)


def assignment_of(task: Task) -> Assignment:
    return convert(task.assignment, Assignment)


async def drive(execution: Execution, claim: Claim, brief: Brief, obstacle: str | None) -> Done:
    """Emits TurnStarted first and Done last, also when it is cancelled."""
    execution.emit(TurnStarted(claim.chat.id, claim.turn.id, bool(claim.steps or claim.task)))
    if holds_mask(claim.chat.inputs):
        execution.services.secrets.masks_imported = True
    try:
        if obstacle:
            _fail_top(execution, brief, obstacle)
        else:
            await _until_rest(execution, brief)
    except asyncio.CancelledError:
        _conclude(execution, claim, brief)
        raise
    except (JournalError, Halted) as error:
        _fail_top(execution, brief, str(error))
    except Exception as error:  # a fault of ours must not leave the chat stuck
        reason = execution.services.secrets.mask(f"The runtime failed: {type(error).__name__}: {error}")
        _fail_top(execution, brief, reason).detail.traceback = execution.services.secrets.mask(traceback.format_exc())
    return _conclude(execution, claim, brief)


async def _until_rest(execution: Execution, brief: Brief) -> None:
    execution.again = True
    while execution.again:
        execution.again = False
        with suppress(Suspended):
            await execution.run_agent(execution, None, execution.top, brief)


def _fail_top(execution: Execution, brief: Brief, reason: str) -> Step:
    gate, top, agent = execution.gate, execution.top, brief.agent
    detail = Detail(agent_id=agent.id, route=brief.route, path=agent.path or None, inputs=brief.inputs.values or None)
    step = gate.steps.get(top) or gate.begin(top, 0, "agent", agent.name, brief.goal, detail, one_line(brief.goal))
    gate.take(close_steps(gate.steps, top, "stopped", reason, time.time()))
    step.detail.error = reason
    gate.end(step, "failed")
    execution.speech.withdraw("failed")
    return step


def _conclude(execution: Execution, claim: Claim, brief: Brief) -> Done:
    journal = execution.services.journal
    mark_unused_approvals(execution)
    done = _outcome(execution, brief)
    try:
        if claim.task:
            _store_task(execution, claim.task)
        else:
            _store_turn(execution, done)
    except JournalError as error:
        journal.let_go(claim.task.id if claim.task else claim.turn.id)
        done.status, done.error, done.questions = "failed", str(error), []
        # The answer of a failed turn is the message of its `on_error` hook, which callers show as the error.
        done.answer, done.output, done.cut_off, done.resumes_at = "", None, None, None
        execution.speech.withdraw("failed")
    execution.gate.close()
    execution.lanes.release()
    execution.ended.set()
    execution.emit(done)
    return done


def _outcome(execution: Execution, brief: Brief) -> Done:
    steps = execution.gate.steps
    top = steps[execution.top]
    status = _TURN_STATUS.get(top.span.status, "failed")
    done = Done(status, chat_id=execution.chat.id, trace_id=execution.turn.id, usage=usage_of(list(steps.values())))
    if status == "done":
        done.answer = top.output
        done.cut_off = cut_off_reason(steps.values(), done.answer)
        done.error = unused_approvals(steps.values())
        if brief.role.output_schema is not None:
            with suppress(ValueError):  # the author may have put any text in its place
                done.output = parse_answer(done.answer, brief.role.output_schema)
    elif status == "waiting":
        done.questions = open_questions(steps, execution.top)
        done.error = execution.refusal and execution.services.secrets.mask(execution.refusal)
        times = (step.detail.resumes_at for step in steps.values() if step.span.status == "waiting")
        done.resumes_at = min(filter(None, times), default=None)
    else:
        done.error = top.detail.cause or top.detail.error
        done.answer = execution.speech.text if status == "stopped" else (top.detail.facts or {}).get("message", "")
    if done.error:
        done.error = _without_secret_inputs(execution, done.error)
    if brief.speaks:
        execution.speech.settle(done.answer)
    return done


def _without_secret_inputs(execution: Execution, error: str) -> str:
    """An error is printed and logged, and a library's often quotes the token that it was given."""
    details = (step.detail for step in execution.gate.steps.values())
    secrets = secret_values([execution.chat.inputs, inputs_of_runs(details)])
    with suppress(JournalError):
        secrets |= chat_secrets(execution.services.journal, execution.chat)
    masker = input_masker(secrets)
    return masker.text(error) if masker else error


def _store_turn(execution: Execution, done: Done) -> None:
    journal, turn = execution.services.journal, execution.turn
    turn.answer, turn.error, turn.cut_off = done.answer, done.error, done.cut_off
    if done.status == "waiting":
        turn.status, turn.usage, turn.error = "waiting", done.usage, None
    else:
        close_turn(turn, execution.gate.steps, done.status, time.time())
    with journal.transaction():
        execution.gate.flush()
        journal.put_turn(turn)
        cancelled = cancel_awaited_tasks(journal, turn.chat_id, execution.gate.steps)
    for task in cancelled:
        execution.services.on_task(task)


def _store_task(execution: Execution, task: Task) -> None:
    journal, gate = execution.services.journal, execution.gate
    top = gate.steps[execution.top]
    with journal.transaction():
        gate.flush()
        if journal.task(task.id).status != "running":  # another process has cancelled it, and said so
            journal.let_go(task.id)
            return
        if top.span.status == "waiting":
            journal.put_task(task)
            return
        result = top.output if top.span.status == "done" else describe_ending(top, gate.steps)
        post = end_task(journal, task, _TASK_STATUS.get(top.span.status, "failed"), result)
    execution.emit(TaskChanged(task))
    execution.emit(Posted(post))
