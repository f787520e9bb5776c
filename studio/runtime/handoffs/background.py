"""`run_subtask` and `delegate_task`: hand-offs that may be stored for later."""

import time
from datetime import datetime
from typing import Any

from msgspec import Struct, to_builtins

from studio.agents.roles import Role
from studio.core import step_path
from studio.core.failures import Failure
from studio.core.records import Task, TaskStatus
from studio.core.usage import iso_instant
from studio.runtime.agent.databases import hand_to_task
from studio.runtime.agent.inputs import Inputs
from studio.runtime.handoffs.children import count_sub_agent, run_child
from studio.runtime.handoffs.named import find_sub_agent, task_spec
from studio.runtime.steps.signals import StepFailed, Suspended
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import Run, RunSpec
from studio.runtime.turn.usage_tracker import Budget
from studio.store.journal import new_id
from studio.util.wording import one_line


class Assignment(Struct, frozen=True):
    """What a stored task needs to start, in any process."""

    agent_id: str
    goal: str
    role: Role
    inputs: Inputs
    max_concurrency: int
    max_sub_agents: int
    budgets: tuple[Budget, ...]  # going into the background dodges none of them


async def delegate_task(call: Call) -> dict[str, Any]:
    run, context = call.run, call.run.context
    spec, run_at = _spec(call), _instant(call)
    count_sub_agent(run)
    task = _new_task(call, spec, run_at, awaited=False)
    call.step.route = "delegate_task"
    if spec.agent.inherits_database:
        hand_to_task(run, call.step)
    await context.executor.commit_before_effect(call.step, task if _schedules(run) else None)
    return {"task_id": task.id, "run_at": iso_instant(run_at), "note": "Its result will be posted to this chat."}


async def run_subtask(call: Call) -> str:
    run, context, step = call.run, call.run.context, call.step
    spec = _spec(call)
    task_id = step.task_id
    may_wait = _schedules(run) and call.path.child(step_path.CHILD) not in context.executor.steps
    if task_id is None and may_wait and (run_at := _instant(call)) > time.time():
        task = _new_task(call, spec, run_at, awaited=True)
        step.task_id = task.id
        step.resumes_at = iso_instant(run_at)
        step.route = "run_subtask"
        await _store(call, task, "scheduled")
        raise Suspended
    if task_id is None:
        return await run_child(call, spec)
    task = await context.services.store.read(lambda journal: journal.task(task_id))
    if task.status == "cancelled":
        raise StepFailed(
            "stopped", Failure("task_cancelled", f"The task “{task.title}” was cancelled before it started.")
        )
    if task.run_at > time.time():
        raise Suspended
    await _store(call, task, "running")
    try:
        task.result = await run_child(call, spec)
    except StepFailed as error:
        task.result = error.failure.message
        task.failure = error.failure
        await _store(call, task, "cancelled" if error.status == "stopped" else "failed")
        raise
    if context.executor.finished(call.path.child(step_path.CHILD)):
        await _store(call, task, "done")
    return f"{task.result}\n[It was scheduled for {iso_instant(task.run_at)}.]"


def _schedules(run: Run) -> bool:
    interceptor = run.context.executor.interceptor
    return interceptor.live and interceptor.schedules


def _spec(call: Call) -> RunSpec:
    entry = find_sub_agent(call, call.arguments["target_agent"], None, "task")
    return task_spec(call, entry, call.arguments["instruction"])


def _instant(call: Call) -> float:
    text = call.arguments.get("run_at", "").strip()
    try:
        instant = max(datetime.fromisoformat(text.upper()).timestamp() if text else 0, time.time())
        iso_instant(instant)
    except (ValueError, OverflowError, OSError):
        example = iso_instant(time.time())
        raise StepFailed(
            "failed",
            Failure("invalid_arguments", f"`run_at` must be ISO 8601, such as {example}, not “{one_line(text)}”."),
        ) from None
    return instant


def _new_task(call: Call, spec: RunSpec, run_at: float, awaited: bool) -> Task:
    run, usage_tracker = call.run, call.run.context.usage_tracker
    assignment = Assignment(
        spec.agent.id,
        spec.goal,
        spec.role,
        spec.inputs,
        usage_tracker.max_concurrency,
        usage_tracker.max_sub_agents,
        run.budgets,
    )
    title = one_line(call.arguments["title"])
    task = Task(new_id(), run.context.chat.id, call.id, title, spec.agent.name, "scheduled", run_at, awaited)
    task.assignment = to_builtins(assignment)
    return task


async def _store(call: Call, task: Task, status: TaskStatus) -> None:
    """Store an awaited task in one transaction with its call."""
    task.status = status
    executor = call.run.context.executor
    executor.store(call.step)
    await executor.buffer.commit(task=task)
