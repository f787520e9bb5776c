"""What other processes see of a turn whose end could not be written."""

import json
from contextlib import closing

import pytest

from studio.journal.closing import UNWRITTEN
from studio.journal.reading.chats import revision
from studio.journal.store import Journal
from studio.runtime.orders import Order
from tests.support.provider import call


def execute(lab, sql):
    with lab.journal.database.transaction() as connection:
        connection.execute(sql)


@pytest.fixture
def fail_to_end(lab):
    lab.agents(main="")
    execute(lab, "CREATE TRIGGER no_room BEFORE UPDATE ON turns BEGIN SELECT RAISE(ABORT, 'full'); END")
    return lambda: lab.runtime.turn(Order("main", "Hi"), lambda event: None)


@pytest.mark.parametrize("has_exited", [False, True])
async def test_it_is_listed_as_failed(lab, fail_to_end, has_exited):
    await fail_to_end()
    if has_exited:
        await lab.close()
    for words, statuses in [([], ["failed"]), (["--status", "failed"], ["failed"]), (["--status", "running"], [])]:
        assert [chat["status"] for chat in json.loads(lab.cli("chats", "--json", *words).stdout)["chats"]] == statuses


async def test_its_chat_goes_on_elsewhere_once_there_is_room(lab, fail_to_end):
    done = await fail_to_end()
    execute(lab, "DROP TRIGGER no_room")
    assert lab.cli("run", "main", "Again", "--chat", done.chat_id).stdout == "OK\n"
    assert lab.journal.turn(done.trace_id).error == UNWRITTEN
    await lab.close()
    assert not list((lab.root / ".studio/owners").iterdir())


async def test_a_list_that_follows_the_history_notices_it(lab):
    lab.agents(main="")
    turn = lab.journal.turn((await lab.run()).trace_id)
    turn.status = "running"
    lab.journal.put_turn(turn)
    with closing(Journal.of(lab.root)) as reader:
        before = revision(reader)
        lab.journal.let_go(turn.id)
        assert revision(reader) != before


async def test_a_flow_that_a_full_disk_kept_from_starting_is_not_called_interrupted(lab):
    lab.flows("def pay():\n    _log('paid')")
    lab.agents(main="tools: [pay]")
    await lab.run()
    lab.journal.database.rows("PRAGMA max_page_count = 1")
    lab.respond(main=[["x" * 100_000, call("pay")]])
    events = []
    await lab.runtime.turn(Order("main", "Pay"), events.append)
    statuses = [event.span.status for event in events if event.type == "span" and event.span.name == "pay"]
    assert (lab.log, statuses[-1]) == ([], "stopped")
