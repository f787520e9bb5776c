"""What one runtime can do to the work of another, with nothing between them but the history."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from studio.errors import StudioError
from studio.runtime.turn import engine, stop_watcher
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from tests.support.harness import echo, task, until
from tests.support.provider import call, hang


@pytest.fixture
async def other(harness):
    runtime = Runtime(harness.root, origin="test")
    yield runtime
    await runtime.aclose()


async def test_a_running_turn_is_stopped_from_elsewhere(harness, other):
    harness.agents(main="")
    harness.respond(main=hang())
    turn, chat_id = await harness.start()
    await other.stop(chat_id)
    assert [stored.status for stored in other.journal.turns(chat_id)] == ["stopped"]
    assert (await turn).status == "stopped"


async def test_a_running_sub_agent_is_stopped_from_elsewhere_and_its_turn_goes_on(harness, other):
    harness.agents(main="", main__desk="")
    harness.respond(main=[task("desk"), "Carried on"], desk=hang())
    turn, chat_id = await harness.start()
    (child,) = await until(lambda: harness.seen("agent", "desk"))
    await until(lambda: other.journal.step(child.id))
    await other.stop(chat_id, child.id)
    assert (await turn).answer == "Carried on"
    assert other.journal.step(child.id).span.status == "stopped"


async def test_a_stop_that_its_driver_does_not_obey_is_reported(harness, other, monkeypatch):
    monkeypatch.setattr(stop_watcher, "POLL_SECONDS", 3600)
    monkeypatch.setattr(engine, "STOP_SECONDS", 0)
    harness.agents(main="")
    harness.respond(main=hang())
    turn, chat_id = await harness.start()
    with pytest.raises(StudioError, match="Another process is running this turn"):
        await other.stop(chat_id)
    await harness.runtime.stop(chat_id)
    await turn


async def test_a_task_that_was_cancelled_elsewhere_starts_no_further_flow(harness, other):
    harness.flows("def pay():\n    _log('paid')")
    harness.agents(main="background_tasks: true", main__desk="tools: [pay]")
    loop = asyncio.get_running_loop()

    def cancel_and_pay(request):
        (stored,) = other.journal.tasks()
        asyncio.run_coroutine_threadsafe(other.tasks.cancel(stored.id), loop).result()
        return call("pay")

    later = call("delegate_task", target_agent="desk", title="T", instruction="I")
    harness.respond(main=[later, "Started"], desk=[cancel_and_pay, echo])
    done = await harness.run()
    await harness.runtime.tasks.idle()
    assert harness.log == []
    assert [turn.status for turn in other.journal.turns(done.chat_id)] == ["done", "stopped"]


async def test_of_two_turns_sent_at_once_one_runs_and_the_other_is_refused(harness, other):
    harness.agents(main="")
    chat_id = (await harness.run()).chat_id
    harness.respond(main=hang())
    request = TurnRequest("main", "Again", chat_id=chat_id)
    turns = [asyncio.create_task(runtime.turn(request, lambda event: None)) for runtime in (harness.runtime, other)]
    (refused,), (running,) = await asyncio.wait(turns, return_when=asyncio.FIRST_COMPLETED)
    assert refused.exception().code == "chat_busy"
    await other.stop(chat_id)
    assert (await running).status == "stopped"


async def test_a_turn_that_is_cancelled_while_its_claim_waits_leaves_the_chat_free(harness):
    harness.agents(main="")
    await harness.run()
    with closing(sqlite3.connect(harness.journal.path)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        turn = asyncio.create_task(harness.runtime.turn(TurnRequest("main", "Late"), lambda event: None))
        await asyncio.sleep(0)
        turn.cancel()
    await asyncio.wait([turn])
    assert turn.cancelled()
    assert [stored.status for stored in harness.journal.turns(harness.journal.chats()[0].id)] == ["stopped"]
