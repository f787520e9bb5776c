import asyncio
import subprocess
import sys
from contextlib import closing

import pytest

from studio.core.failures import PROGRAM_CRASHED
from studio.store.errors import JournalError
from studio.store.opening import journal_of
from studio.ui.client import link
from tests.support.processes import FREEZE_STUDIO, KILL_STUDIO
from tests.support.provider import Provider, call
from tests.support.ui import click, delete_pending, dialog, finish, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn

TEAM = f'''
=== AI/Agents/lead/agent.yaml
description: Leads
system_prompt: You are lead.
tools: [die, block, dawdle]
=== Flows/faults.py
import os, pathlib, re, time

def die() -> None:
    """Die."""
    {KILL_STUDIO}

def block() -> None:
    """Keep the runtime from answering."""
    {FREEZE_STUDIO}
    pathlib.Path("began").touch()

def dawdle() -> None:
    """Block a thread."""
    pathlib.Path("began").touch()
    time.sleep(600)
'''


@pytest.fixture
def root(tmp_path):
    with Provider(lambda request: call(request.last) if request.last in request.tools else "Hello") as provider:
        yield trusted_project(tmp_path, provider, TEAM)


def test_a_crash_is_reported_and_the_chat_goes_on(window):
    send_message(window, "hi")
    wait_for_turn(window, "done")  # now it is warm, and dies before its first batch is due
    send_message(window, "die")
    assert PROGRAM_CRASHED.message in visible_text(wait_for_turn(window, "failed", 2))
    assert "The runtime crashed" in visible_text(window.run_controller.banner)
    assert "interrupted" in [span.status for span in window.trace.table.rows.spans]
    send_message(window, "hi")
    assert wait_for_turn(window, "done", 3).answer.source == "Hello"


def test_a_stuck_worker_is_reported_and_restarted(monkeypatch, open_window, root):
    monkeypatch.setattr(link, "PING_MS", 40)
    window = open_window(root)
    send_message(window, "block")
    wait_until(lambda: (root / "began").exists() and "does not respond" in visible_text(window.run_controller.banner))
    click(window.run_controller.banner, "Restart Runtime")
    wait_for_turn(window, "failed")
    send_message(window, "hi")
    assert wait_for_turn(window, "done", 2).answer.source == "Hello"


@pytest.mark.parametrize(("button", "status"), [("Cancel", "running"), ("Stop and Open", "stopped")])
def test_opening_another_project_mid_run_asks_first(window, root, tmp_path, button, status):
    send_message(window, "dawdle")
    wait_until(lambda: (root / "began").exists() and window.chat.status == "running")
    leaving = asyncio.ensure_future(window.leave(tmp_path))
    click(dialog(), button)
    wait_until(leaving.done)
    with closing(journal_of(root)) as journal:
        assert journal.latest_turn().status == status


@pytest.mark.parametrize(("flow", "status"), [("dawdle", "stopped"), ("block", "failed")])
def test_closing_mid_run_leaves_no_process_and_no_open_turn(window, root, flow, status):
    send_message(window, flow)
    wait_until((root / "began").exists)
    finish(window.shut_down())
    journal = journal_of(root)
    assert not list((root / ".studio" / "owners").iterdir())  # a process that runs turns holds a file here
    assert journal.latest_turn().status == status
    journal.close()


def test_a_project_from_elsewhere_runs_only_once_it_is_trusted(open_window, root):
    window = open_window(root.rename(root.with_name("foreign")))
    send_message(window, "hi")
    click(dialog(), "Cancel")
    wait_until(lambda: window.chat.untouched)
    delete_pending()
    assert window.chat.composer.text == "hi"
    assert not (window.workspace.root / ".studio").exists()
    send_message(window, "")
    click(dialog(), "Trust and Run")
    wait_for_turn(window, "done")


def test_a_turn_of_the_command_line_shows_up_in_the_open_chat(window, root):
    send_message(window, "hi")
    chat_id = wait_for_turn(window, "done").state.turn.chat_id
    subprocess.run([sys.executable, "-m", "studio", "run", root, "lead", "again", "--chat", chat_id], check=True)
    window.runs.look_for_changes()
    assert wait_for_turn(window, "done", 2).state.turn.message == "again"


def test_a_damaged_history_is_explained_and_the_message_is_kept(open_window, root):
    (root / ".studio").mkdir()
    (root / ".studio" / "history.db").write_bytes(b"not a database" * 100)
    window = open_window(root)
    chat = window.chat
    send_message(window, "hi")
    wait_until(lambda: "It is damaged" in visible_text(chat.transcript))
    assert chat.composer.text == "hi"


def test_the_window_cannot_write_the_history(window):
    send_message(window, "hi")
    turn = wait_for_turn(window, "done").state.turn
    journal = window.runs.journal
    with pytest.raises(JournalError, match="readonly"):
        journal.put_turn(turn)
    with pytest.raises(JournalError, match="readonly"):
        journal.database.write("DELETE FROM chats")


def test_another_process_closes_the_turn_of_a_worker_that_died(window, root):
    send_message(window, "die")
    wait_for_turn(window, "failed")
    finish(window.runs.recovery())
    with closing(journal_of(root)) as journal:
        assert journal.latest_turn().error == PROGRAM_CRASHED.message
