"""Deleting chats from a history in memory, which has no spacers and nothing to erase."""

from studio.core.records import Chat, Span, Turn
from studio.core.steps import AgentRun
from studio.store.journal import ChatRecords
from studio.store.sqlite.journal import SqliteJournal


def chat_numbered(number):
    turn = Turn(f"{number:012x}", f"chat{number}", 1, "done", "Hello", 1.0)
    run = AgentRun(span=Span(turn.id, 0, "agent", "main", "done", 1.0), input="Hello")
    return ChatRecords(Chat(turn.chat_id, "main", "Hello", {}, "test", 1.0, 1.0), [turn], [run])


def test_deleting_chats_leaves_only_the_rows_and_blobs_of_the_others():
    journal = SqliteJournal(None)
    journal.add_chats([chat_numbered(number) for number in range(300)])
    shared = journal.put_blob("chat0", b"shared")
    journal.put_blob("chat126", b"shared")
    journal.put_blob("chat1", b"own")
    journal.delete_chats(lambda at_work: [f"chat{number}" for number in range(300) if number != 126])
    assert [chat.id for chat in journal.chats()] == ["chat126"]
    assert journal.database.rows("SELECT trace_id FROM steps") == [(f"{126:012x}",)]
    assert journal.database.rows("SELECT digest FROM blobs") == [(shared,)]
    journal.close()
