"""What other processes see of a turn whose end could not be written."""

import json
from contextlib import closing

import pytest

from studio.core.failures import END_NOT_WRITTEN
from studio.runtime.turn.requests import TurnRequest
from studio.store.opening import journal_of
from studio.traces.chat_list import revision
from tests.support.provider import call


def execute(harness, sql):
    with harness.journal.database.transaction() as connection:
        connection.execute(sql)


@pytest.fixture
def fail_to_end(harness):
    harness.agents(main="")
    execute(harness, "CREATE TRIGGER no_room BEFORE UPDATE ON turns BEGIN SELECT RAISE(ABORT, 'full'); END")
    return lambda: harness.runtime.turn(TurnRequest("main", "Hi"), lambda event: None)


@pytest.mark.parametrize("has_exited", [False, True])
async def test_it_is_listed_as_failed(harness, fail_to_end, has_exited):
    await fail_to_end()
    if has_exited:
        await harness.close()
    for words, statuses in [([], ["failed"]), (["--status", "failed"], ["failed"]), (["--status", "running"], [])]:
        assert [
            chat["status"] for chat in json.loads(harness.cli("chats", "--json", *words).stdout)["chats"]
        ] == statuses


async def test_its_chat_goes_on_elsewhere_once_there_is_room(harness, fail_to_end):
    done = await fail_to_end()
    execute(harness, "DROP TRIGGER no_room")
    assert harness.cli("run", "main", "Again", "--chat", done.chat_id).stdout == "OK\n"
    assert harness.journal.turn(done.trace_id).error == END_NOT_WRITTEN.message
    await harness.close()
    assert not list((harness.root / ".studio/owners").iterdir())


async def test_a_list_that_follows_the_history_notices_it(harness):
    harness.agents(main="")
    turn = harness.journal.turn((await harness.run()).trace_id)
    turn.status = "running"
    harness.journal.put_turn(turn)
    with closing(journal_of(harness.root)) as reader:
        before = revision(reader)
        harness.journal.release(turn.id)
        assert revision(reader) != before


async def test_a_flow_that_a_full_disk_kept_from_starting_is_not_called_interrupted(harness):
    harness.flows("def pay():\n    _log('paid')")
    harness.agents(main="tools: [pay]")
    await harness.run()
    harness.journal.database.write("PRAGMA max_page_count = 1")
    harness.respond(main=[["x" * 100_000, call("pay")]])
    events = []
    await harness.runtime.turn(TurnRequest("main", "Pay"), events.append)
    statuses = [event.span.status for event in events if event.type == "span" and event.span.name == "pay"]
    assert (harness.log, statuses[-1]) == ([], "stopped")
