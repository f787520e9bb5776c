import os
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from studio.store.errors import JournalError
from studio.store.opening import journal_of
from studio.traces.chat_list import find_chats
from studio.traces.statistics import statistics
from tests.store.processes import start
from tests.support.synthetic import write_chat


def test_two_processes_create_and_write_one_history(journal, tmp_path):
    writers = [start(tmp_path, "print(flush=True); input()\nfor _ in range(100): write_chat(journal)") for _ in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert [(writer.communicate(), writer.returncode)[1] for writer in writers] == [0, 0]
    assert (len(journal.chats(1000)), statistics(journal).total.usage.tokens) == (200, 3000)


def test_a_reader_and_a_writer_never_wait_for_each_other(journal, tmp_path):
    write_chat(journal)
    with closing(journal_of(tmp_path)) as reader:
        with journal.database.transaction():
            write_chat(journal)
            assert len(reader.chats()) == 1
        with reader.snapshot():
            assert len(reader.chats()) == 2
            write_chat(journal)
            assert len(reader.chats()) == 2
        assert len(reader.chats()) == 3


def test_a_transaction_that_fails_leaves_nothing(journal):
    with pytest.raises(KeyError), journal.database.transaction():
        write_chat(journal)
        raise KeyError
    assert journal.chats() == []


def test_reading_creates_nothing(journal, tmp_path):
    assert (find_chats(journal).chats, statistics(journal).total.count, list(tmp_path.iterdir())) == ([], 0, [])


@pytest.mark.skipif(os.name == "nt", reason="Windows has no read-only folders")
@pytest.mark.parametrize("has_history", [False, True])
def test_a_read_only_folder_is_named(has_history):
    code = """
import urllib.parse, filelock  # that user may not be able to read this Python's files
if os.getuid() == 0: os.setuid(65534)  # root may write anywhere
try: write_chat(journal)
except StudioError as error: print(error)
"""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        if has_history:
            with closing(journal_of(root)) as journal:
                write_chat(journal)
        for path in [*root.rglob("*"), root]:
            path.chmod(0o555)
        assert "Make its folder writable" in start(root, code).communicate()[0]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no read-only folders")
def test_a_history_in_a_read_only_folder_can_be_read_and_is_never_stale():
    code = """
import urllib.parse, filelock  # that user may not be able to read this Python's files
if os.getuid() == 0: os.setuid(65534)
for _ in sys.stdin:
    with journal.snapshot():
        print(len(journal.chats()), bool(journal.steps(journal.latest_turn().id)), flush=True)
"""
    with tempfile.TemporaryDirectory(prefix="100% é?#") as folder, start(root := Path(folder), code) as reader:
        root.chmod(0o755)
        for count in (1, 2):
            with closing(journal_of(root)) as journal:
                write_chat(journal)
            (root / ".studio").chmod(0o555)
            print(file=reader.stdin, flush=True)
            assert reader.stdout.readline() == f"{count} True\n"
            (root / ".studio").chmod(0o755)


def test_a_newer_history_is_refused_and_left_alone(journal):
    write_chat(journal)
    journal.database.write("PRAGMA user_version = 3")
    journal.close()
    before = journal.database.path.read_bytes()
    for use in (find_chats, write_chat):
        with pytest.raises(JournalError, match=r"newer Subagent Studio \(format 3"):
            use(journal)
    assert journal.database.path.read_bytes() == before
