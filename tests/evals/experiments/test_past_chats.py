"""An experiment on the chats of the history."""

import sqlite3
from contextlib import closing

import pytest

from studio.core.records import Decision
from studio.errors import StudioError
from studio.evals.experiments.runner import run_experiment
from studio.traces.experiments.records import Plan
from studio.traces.experiments.results import read_results
from tests.support.harness import echo, task
from tests.support.provider import call

CLERK = "AI/Agents/main/Subagents/clerk.yaml"


async def chat(shop, message="Pay me", **more):
    shop.harness.runtime.origin = "cli"
    return await shop.harness.run(message, **more or {"inputs": {"customer": "C1"}})


async def try_chats(shop, count=5, **plan):
    """Gives the cells of `current`, and checks that none of the project's code ran."""
    log = shop.harness.log
    shop.harness.provider.requests.clear()
    experiment = await run_experiment(shop.root, Plan(chats=count, **plan))
    assert shop.harness.log == log
    assert [score.verdict for score in experiment.scores] == ["baseline", "unclear"]
    results = read_results(shop.root, experiment.id)
    return [results.shown_cell(row, 1) for row in range(len(results.rows))]


async def test_an_unchanged_project_changes_no_chat_and_asks_no_model(shop):
    await chat(shop, "Again", after=await chat(shop))
    (cell,) = await try_chats(shop)
    assert (cell.status, len(cell.trace_ids), shop.harness.provider.requests) == ("passed", 2, [])


async def test_live_models_get_the_recorded_results_of_tools_and_guards(shop):
    shop.edit(CLERK, "before: Guard", "before: Guard, read_only: true")
    await chat(shop)
    (cell,) = await try_chats(shop, fresh=True)
    assert (cell.status, len(shop.harness.provider.requests)) == ("passed", 4)


async def test_a_changed_answer_is_listed(shop):
    await chat(shop)
    shop.edit(CLERK, "prompt: clerk", "prompt: clerk briefly")
    shop.harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=50, note="Thank you"), "Paid"])
    (cell,) = await try_chats(shop)
    assert (cell.differences, cell.reused) == (("answer",), 1)


async def test_a_changed_route_is_listed(shop):
    await chat(shop)
    shop.harness.respond(main=[task("idle"), echo], idle="No")
    (cell,) = await try_chats(shop, fresh=True)
    assert cell.differences == ("route", "calls", "answer")
    assert cell.reason.startswith("It went to idle, and had gone to clerk.")


@pytest.mark.parametrize("options", ["", ", read_only: true"])
async def test_a_new_call_is_listed_and_does_not_run(shop, options):
    shop.edit(CLERK, "before: Guard", f"before: Guard{options}")
    await chat(shop)
    shop.harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=60), echo])
    (cell,) = await try_chats(shop, fresh=True)
    assert cell.differences == ("calls", "answer")
    assert cell.reason.startswith('It called pay {"amount"')


async def test_an_approval_is_answered_as_it_was(shop):
    shop.edit(CLERK, "before: Guard", "approve: true")
    waiting = await chat(shop)
    await shop.harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    assert [cell.status for cell in await try_chats(shop, fresh=True)] == ["passed"]


async def test_a_query_gets_the_rows_of_that_time(suite):
    suite.harness.agents(main="settings: {database: bank.db}\ntools: [query]")
    suite.harness.respond(main=[call("query", sql="SELECT amount FROM loans"), echo])
    with closing(sqlite3.connect(suite.root / "bank.db", isolation_level=None)) as database:
        database.executescript("CREATE TABLE loans (amount); INSERT INTO loans VALUES (700)")
        assert "700" in (await chat(suite, inputs={})).answer
        database.execute("UPDATE loans SET amount = 1")
    assert [cell.status for cell in await try_chats(suite, fresh=True)] == ["passed"]


async def test_only_the_most_recent_real_chats_are_taken(shop):
    await shop.harness.run("Made by a test", inputs={"customer": "C1"})
    with pytest.raises(StudioError, match="no finished chat"):
        await try_chats(shop)
    chats = [await chat(shop, f"Pay {number}") for number in range(3)]
    experiment = await run_experiment(shop.root, Plan(chats=2))
    results = read_results(shop.root, experiment.id)
    assert [row.message for row in results.rows] == ["Pay 2", "Pay 1"]
    assert results.shown_cell(0, 0).trace_id == chats[2].trace_id
