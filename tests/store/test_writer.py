"""The SQLite store keeps its waiting off the event loop, and commits parallel writes together."""

import asyncio
import sqlite3
from contextlib import closing, contextmanager

import pytest

from studio.store.errors import JournalError
from studio.store.opening import journal_of, store_of
from tests.store.test_conformance import start_chat, tool_call
from tests.support.synthetic import write_chat


@pytest.fixture
async def store(tmp_path):
    store = store_of(tmp_path)
    yield store
    await store.close()


@contextmanager
def locked(journal):
    with closing(sqlite3.connect(journal.path)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        yield


async def test_reads_are_answered_while_a_write_waits_for_the_lock(store):
    lease = await start_chat(store)
    with locked(store.journal):
        write = store.append_steps(lease, [tool_call(lease)])
        for _ in range(20):
            assert await store.read(lambda journal: journal.steps(lease.turn.id)) == {}
        assert not write.done()
    await write
    assert store.journal.steps(lease.turn.id)


async def test_the_synced_writes_of_parallel_turns_share_a_commit(store):
    leases = [await start_chat(store) for _ in range(30)]
    statements = []
    with store.journal.database.writing() as connection:  # the writer waits for this, and the writes pile up
        connection.set_trace_callback(statements.append)
        writes = [store.append_steps(lease, [tool_call(lease)], synced=True) for lease in leases]
    await asyncio.gather(*writes)
    assert statements[0] == "PRAGMA synchronous = FULL"
    assert statements.count("COMMIT") in (1, 2)  # the writer may have taken the first few alone
    assert all(store.journal.steps(lease.turn.id) for lease in leases)


async def test_no_write_of_a_group_is_confirmed_unless_it_is_stored_when_the_disk_fills(store):
    leases = [await start_chat(store) for _ in range(10)]
    with store.journal.database.writing() as connection:
        connection.execute("PRAGMA max_page_count = 1")
        writes = [
            store.append_steps(lease, [tool_call(lease, output="x" * 100_000 if number == 5 else "")])
            for number, lease in enumerate(leases)
        ]
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(results[5], JournalError)
    assert [result is None for result in results] == [bool(store.journal.steps(each.turn.id)) for each in leases]


def test_a_read_only_journal_follows_the_history_and_refuses_to_write(journal, tmp_path):
    with closing(journal_of(tmp_path, read_only=True)) as reader:
        assert reader.chats() == []
        turn = write_chat(journal)
        assert reader.turn(turn.id) == turn
        with pytest.raises(JournalError, match="readonly"):
            reader.set_title(turn.chat_id, "New")
