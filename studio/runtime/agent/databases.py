"""Which database a run's `query` reads. It is never a wider one than the run, or its caller, had."""

from studio.core.step_path import StepPath
from studio.core.steps import AgentRun, DatabaseChoice, FlowStep, Step, Steps, ToolCall, expect
from studio.project.definitions import Team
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
    """Give a resumed run the database that it last chose. A connection that `step_start` did not remake is lost.

    `has_new_one` says that the repeated `step_start` has just chosen one, which only another flow's choice replaces.
    """
    if has_new_one:
        recorded = [step for step in recorded if step.span.name != "step_start"]
    if choice := _latest_choice(recorded):
        run.database = _database_of(choice, run.context.team)


def follow_choice(run: Run, step: FlowStep) -> None:
    """Give the run the database that a step on record chose, if it chose one."""
    if step.database:
        run.database = _database_of(step.database, run.context.team)


def hand_to_task(run: Run, call: ToolCall) -> None:
    """Put the run's database on record with a `delegate_task` call. A connection cannot be stored, and is lost."""
    root = run.context.team.root
    path = run.database.path if run.database else None
    if path and path.is_relative_to(root):
        path = path.relative_to(root)  # so that the project may move
    call.callers_database = DatabaseChoice(path.as_posix() if path else None)


def _handed_to_task(run: Run) -> QueryDatabase | None:
    """Give the database that a background task's caller had. None if that was the one in the settings."""
    steps = run.context.other_steps | run.context.executor.steps
    call = expect(steps.get(run.path.parent), ToolCall)
    choice = _callers_choice(call, steps, run.context.team)
    return _database_of(choice, run.context.team) if choice else None


def _callers_choice(call: ToolCall, steps: Steps, team: Team) -> DatabaseChoice | None:
    """Find the database that a flow had chosen for the run that made the call.

    A call in a format 1 history does not say, so the answer comes from the steps before it:

        main    step_start chooses alice.db, then `task` starts desk
        desk    chooses none, and calls `delegate_task`

    Desk inherits its database, so the search goes on at main's `task` call, and finds alice.db.
    """
    if call.callers_database:
        return call.callers_database
    run_path = call.path.parent
    earlier = [
        step for path, step in steps.items() if path.parent == run_path and step.span.started <= call.span.started
    ]
    if choice := _latest_choice(earlier):
        return choice
    if run_path.is_root or not _has_inherited(run_path, steps, team):
        return None
    return _callers_choice(expect(steps.get(run_path.parent), ToolCall), steps, team)


def _has_inherited(run_path: StepPath, steps: Steps, team: Team) -> bool:
    """Whether a stored run began with its caller's database. One whose agent is gone may have, so it counts."""
    run = expect(steps.get(run_path), AgentRun)
    caller = expect(steps.get(run_path.parent.parent), AgentRun)
    is_helper = run.agent_id == caller.agent_id
    agent = team.agents.get(run.agent_id)
    return is_helper or agent is None or agent.inherits_database


def _latest_choice(steps: list[Step]) -> DatabaseChoice | None:
    """Give the last choice among one run's steps. A `step_start` counts as first, even when a resume repeated it."""
    choosers = [step for step in steps if isinstance(step, FlowStep) and step.database]
    if not choosers:
        return None
    return max(choosers, key=lambda step: (step.span.name != "step_start", step.span.started)).database


def _database_of(choice: DatabaseChoice, team: Team) -> QueryDatabase:
    return QueryDatabase(team.root / choice.path if choice.path else None)
