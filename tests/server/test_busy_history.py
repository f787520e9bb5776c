"""A server whose history another program is working on."""

import asyncio
import sqlite3
from contextlib import closing

from tests.support.harness import echo, until
from tests.support.provider import call
from tests.support.synthetic import write_many_chats


async def test_the_server_answers_while_turns_wait_for_a_locked_history(harness, caller):
    chat_id = (await caller.turn())[-1]["chat_id"]
    with closing(sqlite3.connect(harness.journal.path)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        turns = [asyncio.create_task(caller.turn()) for _ in range(4)]
        for _ in range(20):
            async with caller.http.get("/health") as response:
                assert response.status == 200
            assert (await caller.get(f"chats/{chat_id}"))["id"] == chat_id
        assert not any(turn.done() for turn in turns)
    assert [events[-1]["status"] for events in await asyncio.gather(*turns)] == ["done"] * 4


async def test_a_flow_does_not_start_while_its_record_waits_for_the_lock(harness, caller):
    harness.flows("def pay():\n    _log('paid')")
    harness.agents(main="tools: [pay]")
    await caller.turn()

    def lock_and_pay(request):
        other_program.execute("BEGIN IMMEDIATE")
        return call("pay")

    with closing(sqlite3.connect(harness.journal.path, check_same_thread=False)) as other_program:
        harness.respond(main=[lock_and_pay, echo])
        turn, chat_id = await harness.start()
        await until(harness.runtime.services.active_calls.all)
        harness.runtime.ask_to_stop(chat_id)
        await until(lambda: harness.seen("tool", "pay", "stopped"))
    assert (await turn).status == "stopped"
    assert harness.log == []


async def test_no_turn_fails_while_another_process_deletes_chats(harness, caller):
    write_many_chats(harness.journal, 1500)
    clearing = asyncio.create_task(asyncio.to_thread(harness.cli, "chats", "--clear-before", "2024-01-01", "--yes"))
    statuses = []
    while not clearing.done():
        statuses.append((await caller.turn())[-1]["status"])
    assert clearing.result().returncode == 0
    assert set(statuses) == {"done"}
    assert len(harness.journal.chats(10_000)) == len(statuses)
