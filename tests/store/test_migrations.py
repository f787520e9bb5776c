"""Upgrading a history file loses nothing, whatever happens meanwhile."""

import os
import signal
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from studio.store.errors import JournalError, UpgradeNeeded
from studio.store.opening import journal_of
from studio.store.sqlite import format_2, migrations
from studio.traces.statistics import statistics
from tests.store.processes import start
from tests.support.stored import write_format_1_history

RECORDS = 14  # in the frozen sample
KILLED_AT_A_STATEMENT = """
import itertools, signal
from studio.store.sqlite import format_2, migrations
format_2.BATCH_ROWS = 3
left, connect = itertools.count(int(input()), -1), migrations.connect
def watched(path):
    connection = connect(path)
    connection.set_trace_callback(lambda sql: next(left) or os.kill(os.getpid(), signal.SIGKILL))
    return connection
migrations.connect = watched
journal.chats()
"""


def everything_in(root):
    with closing(journal_of(root)) as journal:
        chats = journal.chats()
        turns = [turn for chat in chats for turn in journal.turns(chat.id)]
        return chats, turns, [journal.steps(turn.id) for turn in turns], journal.tasks(), statistics(journal)


@pytest.fixture
def upgraded(tmp_path_factory):
    """What the sample holds after an upgrade that nothing disturbed."""
    root = tmp_path_factory.mktemp("undisturbed")
    write_format_1_history(root)
    return everything_in(root)


def test_progress_rises_to_the_number_of_records(journal, tmp_path, monkeypatch):
    write_format_1_history(tmp_path)
    monkeypatch.setattr(format_2, "BATCH_ROWS", 4)
    reports = []
    journal.upgrade(reports.append)
    assert [report.done for report in reports] == [0, 1, 3, 4, 8, 12, RECORDS]
    assert {report.total for report in reports} == {RECORDS}
    assert not journal.needs_upgrade()


def test_an_upgraded_file_has_the_tables_of_a_new_one(journal, tmp_path):
    def schema_of(journal):
        journal.database.write("SELECT 1")
        return journal.database.rows("SELECT name, sql FROM sqlite_master ORDER BY name")

    write_format_1_history(tmp_path)
    with closing(journal_of(tmp_path / "new")) as new:
        assert schema_of(journal) == schema_of(new)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGKILL")
@pytest.mark.parametrize("kills", [[12, 30, 45], [70, 17, 21], [95, 33, 9], [140, 11]])
def test_an_upgrade_that_is_killed_again_and_again_loses_nothing(tmp_path, upgraded, kills):
    write_format_1_history(tmp_path)
    for statements in kills:
        process = start(tmp_path, KILLED_AT_A_STATEMENT)
        process.communicate(f"{statements}\n")
        assert process.returncode == -signal.SIGKILL
    assert everything_in(tmp_path) == upgraded


def test_processes_that_start_together_upgrade_once(tmp_path, upgraded):
    write_format_1_history(tmp_path)
    code = "from studio.store.sqlite import format_2\nformat_2.BATCH_ROWS = 1\nprint(flush=True); input()\n"
    processes = [start(tmp_path, code + "print(len(journal.steps(journal.latest_turn().id)))") for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[0] for process in processes] == ["6\n"] * 3
    assert everything_in(tmp_path) == upgraded


def test_a_file_that_an_earlier_studio_has_open_is_left_alone_until_it_closes(journal, tmp_path, upgraded, monkeypatch):
    monkeypatch.setattr(migrations, "ALONE_SECONDS", 0.01)
    with closing(sqlite3.connect(write_format_1_history(tmp_path))) as earlier:
        earlier.execute("SELECT * FROM chats").fetchall()
        with pytest.raises(JournalError, match="another program has it open"):
            journal.chats()
        assert earlier.execute("PRAGMA user_version").fetchone() == (1,)
        assert earlier.execute("SELECT count(worked) FROM steps").fetchone() == (10,)
    assert everything_in(tmp_path) == upgraded


def test_an_earlier_studio_finds_a_half_upgraded_file_too_new(journal, tmp_path):
    def interrupt(progress):
        raise KeyboardInterrupt

    path = write_format_1_history(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        journal.upgrade(interrupt)
    with closing(sqlite3.connect(path)) as earlier:
        assert earlier.execute("PRAGMA user_version").fetchone() == (2,)
    assert journal.needs_upgrade()


def test_a_read_only_journal_leaves_the_upgrade_to_others(journal, tmp_path):
    write_format_1_history(tmp_path)
    with closing(journal_of(tmp_path, read_only=True)) as reader:
        with pytest.raises(UpgradeNeeded):
            reader.chats()
        assert journal.chats() == reader.chats()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no read-only folders")
def test_an_old_history_in_a_read_only_folder_is_named_and_left_alone():
    code = """
import urllib.parse, filelock  # that user may not be able to read this Python's files
if os.getuid() == 0: os.setuid(65534)  # root may write anywhere
try: journal.chats()
except StudioError as error: print(error)
"""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        path = write_format_1_history(root)
        before = path.read_bytes()
        for each in [*root.rglob("*"), root]:
            each.chmod(0o555)
        printed = start(root, code).communicate()[0]
        assert "is from an earlier Subagent Studio" in printed
        assert "Make its folder writable" in printed
        assert path.read_bytes() == before


def test_a_damaged_record_does_not_lock_away_the_rest(journal, tmp_path):
    with closing(sqlite3.connect(write_format_1_history(tmp_path))) as connection, connection:
        connection.execute("UPDATE steps SET payload = 'x' WHERE key = '.m2'")
    first, second = journal.turns(journal.chats()[0].id)
    assert len(journal.steps(second.id)) == 6
    with pytest.raises(JournalError, match="It is damaged"):
        journal.steps(first.id)
