"""The window beside a wild flow, and on a history that cannot be used."""

import subprocess
import sys
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from studio.journal.store import Journal
from studio.ui.trace.panel import TracePanel
from tests.support.damage import WAYS, damage
from tests.support.provider import Provider, call
from tests.support.ui import click, finish, shown_dialog, wait_until
from tests.ui.chatting import desk_of, project, say, turn_when, words_in

TEAM = '''
=== AI/Agents/lead/agent.yaml
description: Leads
system_prompt: You are lead.
tools: [spin, flood]
=== Flows/faults.py
import os, pathlib

def spin() -> None:
    """Never end."""
    pathlib.Path("began").touch()
    while True:
        print("again")

def flood() -> None:
    """Write 50 MB to each of three places."""
    for _ in range(50_000):
        print("x" * 999)
        os.write(1, b"x" * 1000)
        os.write(2, b"x" * 1000)
'''


@pytest.fixture
def root(tmp_path):
    with Provider(lambda request: call(request.last) if request.last in request.tools else "Hello") as provider:
        yield project(tmp_path, provider, TEAM)


def test_a_flood_and_an_endless_loop_leave_the_chat_usable(window, root):
    say(window, "flood")
    assert turn_when(window, "done").answer.source == "Hello"
    say(window, "spin")
    wait_until((root / "began").exists)
    click(desk_of(window).chat.composer, "Stop")
    turn_when(window, "stopped", 2)
    say(window, "hi")
    assert turn_when(window, "done", 3).answer.source == "Hello"


@pytest.mark.parametrize("way", WAYS)
def test_opening_a_chat_of_an_unusable_history_names_the_cause(open_window, root, way):
    window = open_window(root)
    say(window, "hi")
    turn_when(window, "done")
    finish(window.shut_down())
    words = damage(root, way)
    window = open_window(root)
    menu = desk_of(window).chat.history
    click(window, "Chat History")
    for latest in menu.actions()[:1]:
        QTest.mouseClick(menu, Qt.MouseButton.LeftButton, pos=menu.actionGeometry(latest).center())
    menu.close()
    if not shown_dialog():
        say(window, "hi")
    wait_until(lambda: words in words_in(shown_dialog() or window))


def test_a_trace_reads_only_the_payload_that_is_selected(window, monkeypatch):
    say(window, "flood")
    turn_when(window, "done")
    trace, read, step = desk_of(window).trace, [], Journal.step
    (tool,) = [span for span in trace.table.rows.spans if span.kind == "tool"]
    monkeypatch.setattr(Journal, "step", lambda journal, id_: read.append(id_) or step(journal, id_))
    monkeypatch.delattr(Journal, "steps")
    trace.toggle_all_turns()
    assert tool.id not in read
    trace.show_span(tool.id)
    assert tool.id in read


def test_a_live_trace_is_refreshed_less_often_than_steps_arrive(open_window, tmp_path, monkeypatch):
    refreshes, refresh = [], TracePanel._refresh
    monkeypatch.setattr(TracePanel, "_refresh", lambda panel: refreshes.append(1) or refresh(panel))
    team = TEAM.replace("[spin, flood]", "[current_datetime]")
    with Provider(lambda request: "Done" if request.results else [call("current_datetime")] * 1000) as provider:
        window = open_window(project(tmp_path, provider, team))
        say(window, "hi")
        turn_when(window, "done")
    wait_until(lambda: len(desk_of(window).trace.table.rows.spans) > 1000)
    assert 0 < len(refreshes) < 500


CLOSE_MID_RUN = """
import sys, studio.cli
from PySide6.QtCore import QTimer
from studio.ui.window import MainWindow
from tests.ui.chatting import desk_of, say
show, said = MainWindow.show, []
def act(window):
    if (window.workspace.root / "began").exists():
        return window.close()
    if window.ready and desk_of(window) and not said:
        said.append(say(window, "spin"))
    QTimer.singleShot(10, lambda: act(window))
MainWindow.show = lambda window: (show(window), act(window))
sys.exit(studio.cli.main())
"""


def test_closing_beside_an_endless_loop_exits_cleanly(root):
    command = [sys.executable, "-c", CLOSE_MID_RUN, root]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], timeout=60)
    assert (ran.returncode, "Traceback" in ran.stderr) == (0, False)
    assert not list((root / ".studio/owners").iterdir())  # a process that runs turns holds a file here


def test_a_turn_whose_end_cannot_be_written_is_not_listed_as_running(window):
    say(window, "hi")
    turn_when(window, "done")
    desk = desk_of(window)
    with desk.runs.journal.database.transaction() as connection:
        connection.execute("CREATE TRIGGER no_room BEFORE UPDATE ON turns BEGIN SELECT RAISE(ABORT, 'full'); END")
    say(window, "again")
    failed = turn_when(window, "failed", 2).state.id
    assert desk.runs.journal.turn(failed).status == "running"
    desk.chat.new_chat()
    click(window, "Chat History")
    assert "running" not in desk.chat.history.actions()[0].text()
    desk.chat.history.close()


def test_a_request_with_a_part_missing_can_still_be_selected_and_edited(window):
    say(window, "hi")
    trace_id, desk = turn_when(window, "done").state.id, desk_of(window)
    step = desk.runs.journal.step(f"{trace_id}.m1")
    step.input["tools"] = [{}]
    desk.runs.journal.put_steps([step])
    desk.trace.show_span(step.span.id)
    wait_until(lambda: "a part of the record is missing" in words_in(desk.trace.inspector))
    click(window, "Edit and rerun from here")
    wait_until(lambda: "Rerun" in words_in(shown_dialog() or window).title() and shown_dialog()).reject()
