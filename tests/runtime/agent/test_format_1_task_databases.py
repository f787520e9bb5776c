"""A task from a format 1 history, whose call does not say which database its caller had, gets that database."""

import asyncio
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.harness import echo, task
from tests.support.provider import call

FLOWS = """
    import sqlite3

    def ByPath(context):
        context.use_database("alice.db")

    def ByConnection(context):
        context.use_database(sqlite3.connect("alice.db"))

    def switch(context, name: str) -> str:
        "Use that customer's database."
        context.use_database(f"{name}.db")
"""
SETTINGS = "background_tasks: true\ntools: [switch]\nsettings: {database: all.db}\n"
SCHEDULE = call("delegate_task", target_agent="reader", title="Who", instruction="Go", run_at="2999-01-01")
READER = [call("query", sql="SELECT name FROM people"), echo]


@pytest.fixture
def bank(harness, monkeypatch):
    monkeypatch.setattr("studio.runtime.handoffs.background.hand_to_task", lambda run, call: None)
    for file, names in {"all.db": ["alice", "bob"], "alice.db": ["alice"], "bob.db": ["bob"]}.items():
        with closing(sqlite3.connect(harness.root / file)) as database, database:
            database.execute("CREATE TABLE people (name)")
            database.executemany("INSERT INTO people VALUES (?)", [[name] for name in names])
    harness.flows(FLOWS)
    return harness


async def result_of_task(bank):
    """Run the turn that schedules the task, and then the task in another process."""
    done = await bank.run()
    [step] = bank.steps(done, "delegate_task")
    assert step.callers_database is None
    [scheduled] = bank.journal.scheduled_tasks()
    scheduled.run_at = time.time()
    bank.journal.put_task(scheduled)
    await asyncio.to_thread(bank.cli, "tasks", "--run-due")
    return bank.journal.task(scheduled.id).result


async def test_it_gets_the_path_that_its_caller_chose(bank):
    bank.agents(main=SETTINGS + "hooks: {step_start: ByPath}", main__reader="")
    bank.respond(main=[SCHEDULE, "Queued"], reader=READER)
    assert await result_of_task(bank) == "name\nalice"


async def test_it_gets_the_last_choice_before_its_call(bank):
    bank.agents(main=SETTINGS + "hooks: {step_start: ByPath}", main__reader="")
    bank.respond(main=[call("switch", name="bob"), SCHEDULE, call("switch", name="all"), "Queued"], reader=READER)
    assert await result_of_task(bank) == "name\nbob"


async def test_it_gets_the_path_that_its_caller_inherited(bank):
    bank.agents(
        main=SETTINGS + "hooks: {step_start: ByPath}", main__desk="background_tasks: true", main__desk__reader=""
    )
    bank.respond(main=[task("desk"), call("switch", name="bob"), "Done"], desk=[SCHEDULE, "Queued"], reader=READER)
    assert await result_of_task(bank) == "name\nalice"


async def test_a_caller_with_its_own_database_inherited_no_choice(bank):
    bank.agents(main=SETTINGS + "hooks: {step_start: ByPath}", main__desk=SETTINGS, main__desk__reader="")
    bank.respond(main=[task("desk"), "Done"], desk=[SCHEDULE, "Queued"], reader=READER)
    assert await result_of_task(bank) == "name\nalice\nbob"


async def test_the_choice_of_another_sub_agent_does_not_count(bank):
    bank.agents(main=SETTINGS, main__desk="hooks: {step_start: ByPath}", main__reader="")
    bank.respond(main=[task("desk"), SCHEDULE, "Queued"], desk="Done", reader=READER)
    assert await result_of_task(bank) == "name\nalice\nbob"


async def test_a_connection_is_lost_and_the_error_fits_a_task(bank):
    bank.agents(main=SETTINGS + "hooks: {step_start: ByConnection}", main__reader="")
    bank.respond(main=[SCHEDULE, "Queued"], reader=READER)
    result = await result_of_task(bank)
    assert result.startswith("Error: The database that a flow had opened was lost")
    assert "background task" in result
