"""The analyst's chat quotes the chat that it read, and goes with it."""

from contextlib import closing

import pytest

from studio.core.records import ANALYST_ORIGIN, ANALYZED_CHAT, Chat
from studio.store.journal import ChatRecords
from studio.store.opening import journal_of, shared_store
from studio.traces.erasing import erase_chats, erase_expired
from studio.traces.experiments.retention import clear_out, delete_chat

OLD = 1_000
NEW = 3_000
WAYS = {
    "delete": lambda journal, root: delete_chat(journal, root, "old"),
    "clear out": lambda journal, root: clear_out(journal, root, NEW),
    "erase": lambda journal, root: erase_chats(journal, root, ["old"]),
    "expire": lambda journal, root: erase_expired(journal, root, ["old"], NEW),
}


def chat(chat_id, origin="cli", about=None, used=NEW):
    inputs = {ANALYZED_CHAT: about} if about else {}
    return ChatRecords(Chat(chat_id, "main", f"The words of {chat_id}", inputs, origin, used, used))


def chat_ids(journal):
    return {chat.id for chat in journal.chats()}


@pytest.fixture(params=["file", "postgres"])
def journal(request, tmp_path):
    is_shared = request.param == "postgres"
    opened = shared_store(request.getfixturevalue("postgres_url")).journal if is_shared else journal_of(tmp_path)
    with closing(opened):
        yield opened


@pytest.mark.parametrize("way", WAYS)
def test_every_way_of_deleting_takes_the_chats_analyses_and_no_others(journal, tmp_path, way):
    going = [
        chat("old", used=OLD),
        chat("analysis", ANALYST_ORIGIN, about="old"),
        chat("analysis of that", ANALYST_ORIGIN, about="analysis"),
    ]
    staying = [
        chat("new"),
        chat("other analysis", ANALYST_ORIGIN, about="new"),
        chat("about no chat", ANALYST_ORIGIN),
        chat("has an input of that name", about="old"),
    ]
    journal.add_chats(going + staying)
    WAYS[way](journal, tmp_path)
    assert chat_ids(journal) == {records.chat.id for records in staying}


def test_the_next_deletion_erases_an_analysis_that_a_cancelled_one_left(tmp_path):
    with closing(journal_of(tmp_path)) as journal:
        journal.add_chats([chat("old"), chat("analysis", ANALYST_ORIGIN, about="gone")])
        delete_chat(journal, tmp_path, "old")
        assert chat_ids(journal) == set()
    assert b"The words of" not in journal.path.read_bytes()


def test_a_deletion_does_as_much_work_in_a_large_history(tmp_path):
    def hundreds_of_instructions():
        counted = []
        journal.add_chats([chat("old"), chat("analysis", ANALYST_ORIGIN, about="old")])
        journal.database._reader.connection.set_progress_handler(lambda: counted.append(1), 100)
        delete_chat(journal, tmp_path, "old")
        return len(counted)

    with closing(journal_of(tmp_path)) as journal:
        small = hundreds_of_instructions()
        journal.add_chats([chat(f"chat {number}") for number in range(1000)])
        assert hundreds_of_instructions() < small + 10  # a scan takes three or more instructions for each row
