"""Which database a run's `query` reads. It is never a wider one than the run, or its caller, had."""

from pathlib import Path

from studio.core.steps import DatabaseChoice, FlowStep, Step, ToolCall, expect
from studio.runtime.tools.sql import QueryDatabase
from studio.runtime.turn.state import Run


def first_database(run: Run) -> QueryDatabase | None:
    """Give the database that the run has before any of its own flows chooses one."""
    agent = run.agent
    if run.parent and (run.spec.helper or agent.inherits_database):
        return run.parent.database
    if agent.settings.database is None:
        return None
    configured = QueryDatabase(run.context.team.root / agent.product_path / agent.settings.database)
    if agent.inherits_database and run.spec.route == "delegate_task":
        return _handed_to_task(run) or configured
    return configured


def restore_database(run: Run, recorded: list[Step], has_new_one: bool) -> None:
    """Give a resumed run the database that it last chose. A connection that `step_start` did not remake is lost."""
    choices = [step for step in recorded if isinstance(step, FlowStep) and step.database]
    if has_new_one:
        choices = [step for step in choices if step.span.name != "step_start"]
    if choices:
        follow_choice(run, max(choices, key=lambda step: (step.span.name != "step_start", step.span.started)))


def follow_choice(run: Run, step: FlowStep) -> None:
    """Give the run the database that a step on record chose, if it chose one."""
    if step.database:
        run.database = _at(run.context.team.root, step.database.path)


def hand_to_task(run: Run, call: ToolCall) -> None:
    """Put the run's database on record with a `delegate_task` call. A connection cannot be stored, and is lost."""
    root = run.context.team.root
    path = run.database.path if run.database else None
    if path and path.is_relative_to(root):
        path = path.relative_to(root)  # so that the project may move
    call.callers_database = DatabaseChoice(path.as_posix() if path else None)


def _handed_to_task(run: Run) -> QueryDatabase | None:
    steps = run.context.other_steps | run.context.executor.steps
    call = expect(steps.get(run.path.parent), ToolCall)
    if call.callers_database:
        return _at(run.context.team.root, call.callers_database.path)
    # A task that was stored without it may read the configured file only if no flow of its turn chose another.
    if any(isinstance(step, FlowStep) and step.database for step in steps.values()):
        return QueryDatabase(None)
    return None


def _at(root: Path, path: str | None) -> QueryDatabase:
    return QueryDatabase(root / path if path else None)
