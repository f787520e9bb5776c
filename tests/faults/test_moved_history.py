"""A server or a script whose history is moved away or deleted under it."""

import shutil
from contextlib import closing

from studio.journal.store import Journal
from studio.runtime.orders import Order
from tests.support.damage import damage
from tests.support.lab import until
from tests.support.provider import hang


def chat_ids(folder):
    with closing(Journal(folder)) as journal:
        return [chat.id for chat in journal.chats()]


async def test_it_recovers_once_a_damaged_history_is_moved_away(lab):
    lab.agents(main="")
    await lab.run()
    await lab.close()
    damage(lab.root, "no table")
    lab.restart()
    assert "move it away" in (await lab.run()).error
    (lab.root / ".studio/history.db").rename(lab.root / "old.db")
    assert (await lab.run()).status == "done"


async def test_the_moved_file_keeps_the_old_turns_and_a_new_file_gets_the_new(lab):
    lab.agents(main="")
    old = await lab.run()
    (lab.root / "kept").mkdir()
    (lab.root / ".studio/history.db").rename(lab.root / "kept/history.db")
    new = await lab.run()
    assert (chat_ids(lab.root / "kept"), chat_ids(lab.root / ".studio")) == ([old.chat_id], [new.chat_id])


async def test_no_turn_starts_on_a_deleted_history(lab):
    lab.agents(main="", slow="")
    lab.respond(main="Hi", slow=hang())
    turn, chat_id = await lab.start(agent="slow")
    await until(lambda: lab.provider.requests)
    shutil.rmtree(lab.root / ".studio")
    assert "moved or deleted" in (await lab.runtime.turn(Order("main", "Hi"), lambda event: None)).error
    await lab.runtime.stop(chat_id)
    await turn
    done = await lab.run()
    assert chat_ids(lab.root / ".studio") == [done.chat_id]
