"""A deleted chat's text leaves the history's files, and the rest of the history is not rewritten for it."""

import re
import sqlite3
import threading
from contextlib import closing
from random import Random

import pytest

from studio.core.records import Task
from studio.core.steps import AgentRun, ModelCall, ToolCall
from studio.errors import StudioError
from studio.store.errors import JournalError
from studio.store.opening import journal_of
from studio.store.retention import delete_chat, rename_chat
from studio.store.sqlite import connections, erasure
from studio.traces.statistics import statistics
from tests.support.synthetic import write_chat, write_many_chats

SEEDS = range(4)


def marks_on_disk(journal):
    stored = b"".join(path.read_bytes() for path in journal.path.parent.glob("history.db*"))
    return {int(number) for number in set(re.findall(rb"Mark(\d+)x", stored))}


class Churn:
    """Chats whose rows grow and shrink, which makes SQLite move their neighbours from page to page."""

    def __init__(self, journal, seed):
        self.journal = journal
        self.random = Random(seed)
        self.turns = {}  # by the number in their marks
        self.contents = {}
        self._count = 0

    def text(self, number):
        needs_pages_of_its_own = self.random.random() < 0.02
        return f"Mark{number}x " * (1500 if needs_pages_of_its_own else self.random.choice([1, 3, 10, 20, 40, 80]))

    def add(self):
        number = self._count = self._count + 1
        self.turns[number] = write_chat(self.journal, self.text(number), self.text(number), calls=[("rate", "done")])
        self.journal.put_blob(self.turns[number].chat_id, self.text(number).encode())
        self.change(number)

    def change(self, number):
        turn, journal = self.turns[number], self.journal
        step = self.random.choice(list(journal.steps(turn.id).values()))
        match step:
            case ToolCall():
                step.output = self.text(number)
            case ModelCall():
                step.input.system = self.text(number)
            case AgentRun():
                step.inputs = {"note": self.text(number)}
        turn.answer = self.text(number)
        with journal.database.transaction():
            journal.put_steps([step])
            journal.put_turn(turn)
            journal.put_task(Task(f"k{number}", turn.chat_id, turn.id, "T", "a", "done", 0, False, self.text(number)))
            rename_chat(journal, turn.chat_id, self.text(number)[:200])
        self.contents[number] = self.read(number)

    def read(self, number):
        turn, journal = self.turns[number], self.journal
        return journal.chat(turn.chat_id), journal.turn(turn.id), journal.steps(turn.id), journal.tasks(turn.chat_id)

    def delete(self, count):
        numbers = self.random.sample(sorted(self.turns), count)
        delete_chat(self.journal, *(self.turns.pop(number).chat_id for number in numbers))

    def rounds(self):
        for _ in range(6):
            for _ in range(60):
                self.add()
                for number in self.random.choices(sorted(self.turns)[-40:], k=2):
                    self.change(number)
            self.delete(self.random.choice([1, 10, 40]))
            yield
        self.delete(len(self.turns))
        yield


@pytest.mark.parametrize("seed", SEEDS)
def test_no_copy_of_deleted_text_stays_however_its_rows_were_moved(journal, seed):
    churn = Churn(journal, seed)
    for _ in churn.rounds():
        assert marks_on_disk(journal) == set(churn.turns)
        assert all(churn.read(number) == churn.contents[number] for number in churn.turns)
    assert journal.database.rows("PRAGMA integrity_check") == [("ok",)]


def test_zeroing_the_deleted_rows_alone_would_leave_copies(tmp_path, monkeypatch):
    """Without this, the test above could pass for never making SQLite leave one."""

    def only_delete(connection, table, segment):
        connection.execute("DELETE FROM steps WHERE trace_id IN (SELECT id FROM deleted_traces)")

    def leaves_copies(seed):
        with closing(journal_of(tmp_path / str(seed))) as journal:
            churn = Churn(journal, seed)
            return any(marks_on_disk(journal) - set(churn.turns) for _ in churn.rounds())

    monkeypatch.setattr(erasure, "_rewrite_segment", only_delete)
    assert any(map(leaves_copies, SEEDS))


def test_deleting_a_chat_writes_no_more_rows_in_a_larger_history(tmp_path):
    def rows_written(chats):
        with closing(journal_of(tmp_path / str(chats))) as journal:
            turn = write_many_chats(journal, chats)[10]
            with journal.database.writing() as connection:
                before = connection.total_changes
                delete_chat(journal, turn.chat_id)
                return connection.total_changes - before

    assert rows_written(3000) == rows_written(300)


def test_the_room_of_deleted_chats_is_used_again(journal):
    sizes = []
    for _ in range(4):
        delete_chat(journal, *(turn.chat_id for turn in write_many_chats(journal, 400)))
        sizes.append(journal.path.stat().st_size)
    assert sizes[-1] <= 1.05 * sizes[0]


def test_a_deletion_that_was_cut_off_shows_nothing_of_the_chat_and_is_finished_later(journal):
    gone, kept = write_chat(journal, "Mark1x"), write_chat(journal, "Mark2x")
    with journal.database.transaction() as connection:
        erasure.remove_chats(connection, [gone.chat_id])
    assert [chat.id for chat in journal.chats()] == [kept.chat_id]
    assert journal.steps(gone.id) == {}
    assert journal.step(gone.id) is None
    assert statistics(journal).total.count == 1
    assert marks_on_disk(journal) == {1, 2}
    journal.finish_deletions()
    assert marks_on_disk(journal) == {2}


def test_others_can_write_while_a_deletion_waits_for_a_reader(journal, tmp_path):
    turn = write_chat(journal, "Mark1x")
    deleting = threading.Thread(target=delete_chat, args=(journal, turn.chat_id))
    with closing(sqlite3.connect(journal.path)) as reader, closing(journal_of(tmp_path)) as other:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM chats").fetchall()
        deleting.start()
        while other.chats():
            pass
        for _ in range(20):
            write_chat(other, "Mark2x")
        assert deleting.is_alive()
    deleting.join()
    assert marks_on_disk(journal) == {2}


def test_a_reader_that_keeps_the_text_in_the_log_is_named(journal, monkeypatch):
    turn = write_chat(journal)
    monkeypatch.setattr(connections, "BUSY_SECONDS", 0.01)
    with closing(sqlite3.connect(journal.path)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM chats").fetchall()
        with pytest.raises(JournalError, match="Deleted, but another program is reading"):
            delete_chat(journal, turn.chat_id)
    with pytest.raises(StudioError, match="There is no chat"):
        journal.chat(turn.chat_id)
