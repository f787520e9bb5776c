"""What the next window brings back, and tells, after one that was killed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from studio.analysis.workspace.drafts import Drafts
from studio.analysis.workspace.workspace import Workspace
from studio.util import user_state
from tests.support.processes import STUDIO_PID, has_ended, linux_only
from tests.support.provider import call
from tests.support.ui import click, dialog, finish, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn

LEAD = "AI/Agents/lead/agent.yaml"
AIDE = "AI/Agents/lead/Subagents/aide.yaml"
TEAM = f'''
=== {LEAD}
description: Leads
system_prompt: You are lead.
background_tasks: true
tools: [soak]
=== {AIDE}
description: Helps
system_prompt: You are aide.
tools: [soak]
=== Flows/garden.py
import asyncio, os, pathlib

async def soak() -> None:
    """Take long."""
    pathlib.Path("pid").write_text(str({STUDIO_PID}))
    pathlib.Path("began").touch()
    await asyncio.sleep(120)
'''
# Sends a message. Once its flow runs, it types another, and dies when that is on the disk.
DIE_MID_FLOW = """
import os, sys, studio.cli
from PySide6.QtCore import QTimer
from studio.util import user_state
from studio.ui.shell.window import MainWindow
def script(window):
    root, state = window.workspace.root, user_state.data_folder() / "window.json"
    yield lambda: window.ready
    chat = window.chat
    chat.send("Water")
    yield lambda: (root / "began").exists() and chat.status == os.environ["STATUS"]
    if chat.status == "done":
        chat.new_chat()
    chat.composer.field.setPlainText("Not yet sent")
    yield lambda: state.exists() and "Not yet sent" in state.read_text()
    if os.environ["WORKER"] == "killed":
        os.kill(int((root / "pid").read_text()), 9)
    os._exit(9)
def follow(steps, holds):
    holds = next(steps) if holds() else holds
    QTimer.singleShot(10, lambda: follow(steps, holds))
show = MainWindow.show
MainWindow.show = lambda window: (show(window), follow(script(window), lambda: True))
sys.exit(studio.cli.main())
"""


@pytest.fixture
def first_view():
    return "Tree"


@pytest.fixture
def root(tmp_path, provider):
    return trusted_project(tmp_path, provider, TEAM)


def die_mid_flow(root, status, worker):
    command = [sys.executable, "-c", DIE_MID_FLOW, root]
    env = os.environ | {"STATUS": status, "WORKER": worker}
    assert subprocess.run(command, cwd=Path(__file__).parents[3], env=env, timeout=120, check=False).returncode == 9
    wait_until(lambda: has_ended((root / "pid").read_text()))


@linux_only
@pytest.mark.parametrize("worker", ["killed", "left"])
def test_the_chat_and_the_unsent_message_come_back_with_a_notice_of_the_interrupted_turn(
    open_window, root, provider, worker
):
    provider.respond = lambda request: call("soak")
    die_mid_flow(root, "running", worker)
    window = open_window(root)
    chat = window.chat
    assert chat.composer.text == "Not yet sent"
    assert chat.transcript.latest.turn.message == "Water"
    assert chat.notifications.isVisible()
    assert visible_text(chat.notifications) == "1 turn cut off as the program ended"
    assert ("Stopped as the program closed" in visible_text(chat.transcript)) == (worker == "left")
    provider.respond = lambda request: "Done"
    send_message(window, "")
    wait_for_turn(window, "done", 2)
    assert chat.notifications.isHidden()


@linux_only
@pytest.mark.parametrize("worker", ["killed", "left"])
def test_a_task_interrupted_in_another_chat_is_reported_once(open_window, root, provider, worker):
    hand_over = call("delegate_task", target_agent="aide", title="Soak", instruction="Go")
    provider.respond = lambda it: "Begun" if it.results else hand_over if "are lead" in it.system else call("soak")
    die_mid_flow(root, "done", worker)
    window = open_window(root)
    assert visible_text(window.chat.notifications) == "1 task cut off in “Water”"
    click(window, "Open That Chat")
    assert visible_text(window.chat.notifications) == "1 task cut off as the program ended"
    finish(window.shut_down())
    assert open_window(root).chat.notifications.isHidden()


def crash(root, *windows):
    """Leave the drafts of windows that lived at the same time. Each is its typing, a path and a word."""
    workspaces = {name: Workspace(root) for name, _, _ in windows}
    drafts = {name: Drafts(workspace) for name, workspace in workspaces.items()}
    for name, path, word in windows:
        buffer = workspaces[name].open_buffer(path)
        buffer.replace_text(f"# {word}\n{buffer.text}")
        drafts[name]._store(drafts[name]._unsaved())
    for one in drafts.values():
        one._lock.release()


@pytest.mark.parametrize(("turns", "expected"), [(0, "newer"), (1, "older"), (2, "newer")])
def test_the_newest_of_two_texts_comes_first_and_the_other_is_offered(open_window, root, turns, expected):
    crash(root, ("one", LEAD, "older"), ("two", LEAD, "newer"), ("one", AIDE, "latest"))
    window = open_window(root)
    banner = window.designer.form.banner
    assert window.workspace.buffers[AIDE].text.startswith("# latest")
    wait_until(lambda: window.editors.paths == [LEAD])
    assert banner.isVisible()
    assert "2 unsaved texts. This is the newest." in visible_text(banner)
    assert not window.workspace.save_all()
    click(dialog(), "OK")
    for _ in range(turns):
        click(banner, "Show the Next")
    click(banner, "Keep This One")
    assert window.workspace.save_all()
    assert (root / LEAD).read_text().startswith(f"# {expected}\ndescription")
    finish(window.shut_down())
    assert not list((user_state.data_folder() / "drafts").glob("*.json"))


def test_both_texts_outlive_another_crash_and_a_changed_file_still_gets_its_choice(open_window, root):
    crash(root, ("one", LEAD, "older"), ("two", LEAD, "newer"))
    between = Drafts(Workspace(root))
    between.recover()
    between._lock.release()
    (root / LEAD).write_text("description: Theirs\n")
    buffer = (window := open_window(root)).workspace.buffers[LEAD]
    assert [text.split()[1] for text in buffer.recovered_texts] == ["newer", "older"]
    click(window, "Keep This One")
    assert buffer.conflict == "changed"
