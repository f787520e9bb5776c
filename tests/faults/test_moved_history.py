"""A server or a script whose history is moved away or deleted under it."""

import shutil
from contextlib import closing

from studio.runtime.turn.requests import TurnRequest
from studio.store.sqlite.journal import SqliteJournal
from tests.support.damage import damage
from tests.support.harness import until
from tests.support.provider import hang


def chat_ids(folder):
    with closing(SqliteJournal(folder)) as journal:
        return [chat.id for chat in journal.chats()]


async def test_it_recovers_once_a_damaged_history_is_moved_away(harness):
    harness.agents(main="")
    await harness.run()
    await harness.close()
    damage(harness.root, "no table")
    harness.restart()
    assert "move it away" in (await harness.run()).error
    (harness.root / ".studio/history.db").rename(harness.root / "old.db")
    assert (await harness.run()).status == "done"


async def test_the_moved_file_keeps_the_old_turns_and_a_new_file_gets_the_new(harness):
    harness.agents(main="")
    old = await harness.run()
    (harness.root / "kept").mkdir()
    (harness.root / ".studio/history.db").rename(harness.root / "kept/history.db")
    new = await harness.run()
    assert (chat_ids(harness.root / "kept"), chat_ids(harness.root / ".studio")) == ([old.chat_id], [new.chat_id])


async def test_no_turn_starts_on_a_deleted_history(harness):
    harness.agents(main="", slow="")
    harness.respond(main="Hi", slow=hang())
    turn, chat_id = await harness.start(agent="slow")
    await until(lambda: harness.provider.requests)
    shutil.rmtree(harness.root / ".studio")
    assert "moved or deleted" in (await harness.runtime.turn(TurnRequest("main", "Hi"), lambda event: None)).error
    await harness.runtime.stop(chat_id)
    await turn
    done = await harness.run()
    assert chat_ids(harness.root / ".studio") == [done.chat_id]
