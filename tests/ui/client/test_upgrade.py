"""A window on a project whose history an earlier version wrote."""

import sqlite3
from contextlib import closing

from studio.ui.client.upgrade import UpgradeDialog
from studio.ui.shell.window import MainWindow
from tests.support.stored import write_format_1_history
from tests.support.ui import click, dialog, wait_until


def test_the_history_is_upgraded_with_progress_before_the_panels_read_it(open_window, root, monkeypatch):
    shown = []
    advance = UpgradeDialog.advance

    def note(self, progress):
        advance(self, progress)
        shown.append((self.progress.value(), self.progress.maximum()))

    monkeypatch.setattr(UpgradeDialog, "advance", note)
    write_format_1_history(root)
    window = open_window(root)
    assert [chat.title for chat in window.runs.journal.chats()] == ["Remind me"]
    assert shown[-1] == (14, 14)


def test_an_upgrade_that_another_program_prevents_can_be_tried_again(open_window, root):
    with closing(sqlite3.connect(write_format_1_history(root))) as earlier_studio:
        earlier_studio.execute("SELECT * FROM chats").fetchall()
        window = MainWindow(root)
        window.editors.prefers_visual = False
        window.show()
        wait_until(lambda: "another program has it open" in dialog().message.text())
    click(dialog(), "Try Again")
    wait_until(lambda: window.ready)
    assert len(window.runs.journal.chats()) == 1


def test_the_window_opens_without_waiting_and_reads_the_history_once_it_is_upgraded(open_window, root):
    with closing(sqlite3.connect(write_format_1_history(root))) as earlier_studio:
        earlier_studio.execute("SELECT * FROM chats").fetchall()
        window = MainWindow(root)
        window.editors.prefers_visual = False
        window.show()
        click(dialog(), "Don't Wait")
        wait_until(lambda: window.ready)
        assert window.runs.journal.needs_upgrade()
    wait_until(lambda: not window.runs.journal.needs_upgrade())
    assert len(window.runs.journal.chats()) == 1
