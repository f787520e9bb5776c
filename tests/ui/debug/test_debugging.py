"""The debugger, with clicks and keys, through the real worker."""

import json

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QPlainTextEdit

from studio.analysis.edits.refactor.rename import rename_agent
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.traces.debugging import Breakpoint
from studio.ui.debug.breakpoints import Breakpoints
from studio.ui.trace.details import REQUEST
from studio.ui.trace.rows import TIME
from studio.util import user_state
from tests.support.provider import Provider, call
from tests.support.ui import click, click_row, dialog, finish, press, shown_dialog, type_text, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.run_history import dialog_titled

DEEP = "AI/Agents/lead/Subagents/left/Subagents/deep.yaml"
TEAM = f'''
=== AI/Agents/lead/agent.yaml
description: Leads
system_prompt: |
  You are lead.

  ## Constraints
  Be brief.
=== AI/Agents/lead/Subagents/left.yaml
description: Left
system_prompt: You are left.
=== {DEEP}
description: Deep
system_prompt: You are deep.
tools:
  - pay
=== AI/Agents/lead/Subagents/right.yaml
description: Right
system_prompt: You are right.
settings: {{parallel_tools: true}}
tools: [pay]
=== Flows/money.py
def pay(amount: int) -> str:
    """Pay."""
    with open("paid.txt", "a") as file:
        file.write(f"{{amount}} ")
    return f"paid {{100 // amount and amount}}"
'''
FIRST_CALLS = {
    "lead": [call("task", task_id=name, agent=name, goal=f"Go {name}") for name in ("left", "right")],
    "left": call("task", task_id="deep", agent="deep", goal="Go deep"),
    "deep": call("pay", amount=5),
    "right": call("pay", amount=7),
}


@pytest.fixture
def provider():
    def respond(request):
        return " and ".join(request.results) or FIRST_CALLS[request.system.split()[2].rstrip(".")]

    with Provider(respond) as provider:
        yield provider


@pytest.fixture
def root(tmp_path, provider):
    return trusted_project(tmp_path, provider, TEAM)


def paid(root):
    return sorted((root / "paid.txt").read_text().split()) if (root / "paid.txt").exists() else []


def paused(window, title, count=1):
    pane = window.debugging.pane
    wait_until(lambda: pane.title.text() == title and len(pane.pauses) == count and not pane._resuming)
    return pane


def field(parent, name):
    def found():
        return [box for box in parent.findChildren(QPlainTextEdit) if box.isVisible() and box.accessibleName() == name]

    (box,) = wait_until(found)
    return box


def retype(parent, name, text):
    box = field(parent, name)
    box.selectAll()
    QTest.keyClicks(box, text)


def click_step(window, agent, name, x=150):
    trace = window.trace
    rows = trace.table.rows
    state = trace.state
    row = next(at for at, s in enumerate(rows.spans) if (state.agents_above(s)[-1:], s.name) == ([agent], name))
    trace.table.scrollTo(rows.index(row, 0))
    point = QPoint(x, trace.table.rowViewportPosition(row) + 5)
    QTest.mouseClick(trace.table.viewport(), Qt.MouseButton.LeftButton, pos=point)


def offered(window):
    buttons = window.debugging._footer.findChildren(QAbstractButton)
    return [button.text() for button in buttons if button.isVisible()]


def run_turn(window):
    send_message(window, "Go")
    view = wait_for_turn(window, "done")
    assert view.state.turn.answer == "paid 5 and paid 7"
    wait_until(lambda: not window.trace._repaint.isActive())
    return view


def test_break_at_depth_two_edit_the_result_and_see_the_answer_change(window, root):
    run_turn(window)
    click_step(window, "deep", "pay", x=8)
    click(window, "New Chat")
    send_message(window, "Go")
    pane = paused(window, "Before pay")
    assert pane.where.text() == "deep · breakpoint"
    assert window.trace.table.current.status == "paused"
    wait_until(lambda: "Paused at pay" in visible_text(window.chat) and "paused" in visible_text(window.chat))
    assert not window.trace.inspector.isVisible()  # it would show the arguments a second time
    click(pane, "Details")
    assert offered(window) == ["Remove breakpoint"]
    assert "ARGUMENTS" in visible_text(window.trace.inspector)
    click(pane, "Details")
    assert "in deep" in visible_text(window.chat)
    assert not window.debugging._stepping["into"].isEnabled()

    retype(pane, "Arguments", '{"amount": 6')
    press(window, "F5")
    wait_until(pane.error.isVisible)
    assert "must be a JSON object. The text ends too early" in pane.error.text()
    QTest.keyClicks(field(pane, "Arguments"), "}")
    press(window, "F10")
    paused(window, "After pay")
    assert field(pane, "Result").toPlainText() == "paid 6"
    assert "amount: 6" in visible_text(pane)
    retype(pane, "Result", "paid nothing")
    press(window, "F5")
    wait_until(window.trace.inspector.isVisible)
    view = wait_for_turn(window, "done")
    assert view.answer.toPlainText().startswith("paid nothing")
    assert view.edited.isVisible()
    assert not pane.isVisible()
    click_step(window, "deep", "pay")
    wait_until(lambda: "OUTPUT BEFORE THE EDIT" in visible_text(window.trace.inspector))
    assert paid(root) == ["5", "6", "7", "7"]


def test_parallel_pauses_keep_what_was_typed_for_each(window):
    window.debugging.breakpoints.add([Breakpoint("tool", tool="pay")])
    window.runs.restart()
    send_message(window, "Go")
    pane = paused(window, "Before pay", count=2)
    for agent in ("deep", "right"):
        click_step(window, agent, "pay")
        assert pane.where.text().startswith(agent)
        retype(pane, "Result", f"{agent} by hand")
    click_step(window, "deep", "pay")
    assert field(pane, "Result").toPlainText() == "deep by hand"
    window.actions.trigger("debug.continue_all")
    assert wait_for_turn(window, "done").state.turn.answer == "deep by hand and right by hand"


def test_shortcuts_act_on_the_pause_of_the_open_chat(window):
    window.debugging.breakpoints.add([Breakpoint("agent", agent_id=window.chat.agent_id)])
    window.runs.restart()
    send_message(window, "First")
    pane = paused(window, "Before lead")
    press(window, "Ctrl+L")
    wait_until(lambda: not pane.isVisible())
    press(window, "F5")
    wait_until(lambda: "In another chat, at “First”" in visible_text(window))
    assert not pane._resuming
    send_message(window, "Second")
    wait_until(lambda: len(pane.pauses) == 2 and "another chat" not in visible_text(pane))
    assert pane.others.currentText() == "2 of 2: “Second” · Before lead"
    press(window, "F5")
    assert wait_for_turn(window, "done").state.turn.message == "Second"
    assert len(pane.pauses) == 1
    assert "“First”" in visible_text(pane)


def test_f9_in_the_explorer_sets_a_breakpoint_only_where_one_can_go(window):
    points = window.findChild(Breakpoints)
    window.explorer.reveal("Flows/money.py")
    click_row(window.explorer.tree, "pay")
    press(window, "F9")
    assert points.all == [Breakpoint("tool", tool="pay")]
    click_row(window.explorer.tree, "studio.yaml")
    press(window, "F9")
    assert "No breakpoint can go here" in visible_text(dialog())
    dialog().accept()
    assert points.all == [Breakpoint("tool", tool="pay")]


def test_a_paused_run_is_stepped_with_shortcuts_and_then_stopped(window):
    window.explorer.tree.setFocus()
    press(window, "F9")
    send_message(window, "Go")
    paused(window, "Before lead")
    for keys, title in [("F11", "Before the model call"), ("F10", "After the model call"), ("Shift+F11", "After lead")]:
        press(window, keys)
        pane = paused(window, title)
    assert not window.actions["debug.over"].available
    click(pane, "Stop the Paused Run")
    wait_for_turn(window, "stopped")
    assert window.actions["run.agent"].text == "Run lead"


def test_a_restart_ends_a_pause(window):
    window.actions.trigger("debug.play")
    send_message(window, "Go")
    pane = paused(window, "Before the model call")
    window.actions.trigger("run.restart")
    wait_for_turn(window, "stopped")
    assert pane.isVisible() is False
    assert window.actions["run.agent"].text == "Run lead"


def test_no_two_actions_share_a_shortcut(window):
    keys = [key.toString() for action in window.actions for key in action.keys]
    assert len(keys) == len(set(keys))


def test_playing_the_model_asks_no_provider(window, provider):
    window.actions.trigger("debug.play")
    send_message(window, "Go")
    pane = paused(window, "Before the model call")
    click(pane, "Call a tool…")
    type_text(window, "task\n")
    arguments = field(pane, "Arguments of task")
    assert QApplication.focusWidget() is arguments
    type_text(window, "one")
    assert json.loads(arguments.toPlainText()) == {"agent": "one", "goal": ""}
    arguments.setPlainText('{"task_id": "one", "agent": "left", "goal": Count}')
    press(window, "Ctrl+Return")
    assert "The arguments of task must be" in pane.error.text()
    arguments.setPlainText(arguments.toPlainText().replace("Count", '"Count"'))
    press(window, "Ctrl+Return")
    for agent, message, reply in [("left", "Count", "Three"), ("lead", "Three", "It is three")]:
        wait_until(lambda agent=agent: pane.where.text() == f"{agent} · breakpoint" and not pane._resuming)
        assert message in visible_text(pane)
        type_text(window, reply)
        press(window, "Ctrl+Return")
    assert wait_for_turn(window, "done").answer.toPlainText() == "It is three"
    assert not provider.requests


def test_an_error_pauses_and_can_be_replaced_with_a_result(window, monkeypatch):
    monkeypatch.setitem(FIRST_CALLS, "right", call("pay", amount=0))
    window.actions.trigger("debug.errors")
    send_message(window, "Go")
    pane = paused(window, "After pay")
    wait_until(lambda: "ZeroDivisionError" in visible_text(window.trace.inspector))
    retype(pane, "Result", "mended")
    click(pane, "Continue")
    assert wait_for_turn(window, "done").state.turn.answer == "paid 5 and mended"


def test_breakpoints_are_set_in_the_gutter_kept_listed_and_removed(window, open_window, root):
    def click_gutter(path, line):
        editor = window.editors.source(path).editor
        editor.go_to(line)
        QTest.mouseClick(editor.gutter, Qt.MouseButton.LeftButton, pos=QPoint(8, editor.cursorRect().center().y()))
        return editor

    for line in (1, 2, 3, 4):
        editor = click_gutter(DEEP, line)
    assert list(editor.gutter.marks("breakpoints")) == [4, 2, 1]
    assert window.designer.canvas.highlights.marked == {"lead/left/deep"}
    assert "debug.toggle" in window.designer.canvas.menu_actions
    editor = window.editors.source("Flows/money.py").editor
    editor.setFocus()
    assert editor.gutter.marks("breakpoints")[1].tip == "Before pay in lead/left/deep"
    press(window, "F9")
    press(window, "F9")

    finish(window.shut_down())
    window = open_window(root)
    press(window, "Ctrl+Shift+F9")
    listing = dialog()
    titles = ["Before a run of lead/left/deep", "Before a model call of lead/left/deep", "Before pay in any agent"]
    assert [row.title for row in listing.list.rows] == titles
    click(listing, "Remove")
    click(listing, "Remove")
    listing.kind.setCurrentText("On an error")
    click(listing, "Add")
    assert [row.title for row in listing.list.rows] == [titles[2], "On an error in any agent"]
    click(listing, "Close")
    send_message(window, "Go")
    paused(window, "Before pay", count=2)


def test_edit_and_rerun_keeps_the_sibling_and_the_original(window, root):
    original = run_turn(window).state
    click_step(window, "deep", "pay")
    assert offered(window) == ["Edit and rerun from here", "Break here"]
    click(window, "Edit and rerun from here")
    form = dialog()
    wait_until(form.accept_button.isEnabled)
    assert [(row.title, row.detail) for row in form.again.rows] == [("pay", '{"amount":5}')]
    retype(form, "Arguments", "[9]")
    click(form, "Rerun")
    assert "must be a JSON object" in form.error.text()
    retype(form, "Arguments", '{"amount": 9}')

    sound_text = (root / DEEP).read_text()
    (root / DEEP).write_text(f"{sound_text}  - absent\n")
    click(form, "Rerun")
    wait_until(form.error.isVisible)
    assert "cannot run until" in form.error.text()
    (root / DEEP).write_text(sound_text)
    click(form, "Rerun")
    wait_until(lambda: window.chat.transcript.chat_id != original.turn.chat_id)
    view = wait_for_turn(window, "done")
    assert view.state.turn.answer.startswith("paid 9")
    assert paid(root) == ["5", "7", "9"]
    assert "of them kept" in view.footer.text()
    click_step(window, "right", "pay")
    assert "not run or paid for again" in visible_text(window.trace.inspector)
    click(window, "Open the original")
    assert wait_for_turn(window, "done").answer.toPlainText() == "paid 5 and paid 7"


def test_replay_names_the_request_that_an_unsaved_edit_changes(window, root, provider):
    def replayed():
        window.actions.trigger("debug.replay")
        form = dialog()
        wait_until(lambda: form.accept_button.text() == "Close")
        return form

    run_turn(window)
    asked = len(provider.requests)
    form = replayed()
    assert form.verdict.text() == "Today's project sends the same requests."
    click(form, "Close")
    editor = window.editors.source(DEEP).editor
    editor.find("You are deep.")
    QTest.keyClicks(editor, "You are deeper.")
    form = replayed()
    assert (
        form.verdict.text()
        == "The first difference is in lead › left › deep: the request differs in its system prompt."
    )
    assert "-You are deep.\n+You are deeper." in field(form, "Differences").toPlainText()
    click(form, "Show in Trace")
    assert window.trace.table.current.id.endswith(".t1-1.run.t1-1.run.m1")
    assert len(provider.requests) == asked
    assert paid(root) == ["5", "7"]


@pytest.mark.parametrize("action", ["debug.replay", "debug.rerun"])
def test_nothing_is_run_again_without_trust(window, action):
    run_turn(window)
    (user_state.data_folder() / "trusted.json").unlink()
    before = set(window.actions._tasks)
    window.actions.trigger(action)
    assert dialog().windowTitle() == "Trust this project?"
    click(dialog(), "Cancel")
    wait_until(lambda: window.actions._tasks <= before)
    assert shown_dialog() is None


def test_a_sub_agent_runs_alone_with_the_goal_and_inputs_of_its_span(window, provider):
    window.chat.start("lead", "Go", {"limit": 3})
    wait_for_turn(window, "done")
    window.trace.show_span(f"{window.trace.state.id}.t1-1.run")
    click(window, "Run alone…")
    form = dialog()
    assert form.goal == "Go left"
    assert form.values == {"limit": 3}
    retype(form, "Goal", "Go alone")
    press(form, "Ctrl+Return")
    wait_until(lambda: window.chat.agent_id == "lead/left")
    view = wait_for_turn(window, "done")
    assert view.state.root.name == "left"
    assert view.state.turn.message == "Go alone"
    assert view.state.turn.answer == "paid 5"
    assert window.runs.journal.chat(view.state.turn.chat_id).inputs == {"limit": 3}


def test_the_inspector_marks_the_runtime_s_sections_and_copies_the_exact_request(window, provider):
    run_turn(window)
    inspector = window.trace.inspector
    wait_until(lambda: "Own: " in visible_text(inspector))
    assert "With sub-agents: " in visible_text(inspector)
    click_step(window, "lead", "model")
    wait_until(inspector.widget().isVisible)
    click(inspector.widget(), "Copy as JSON")
    window.trace.details.tabs.setCurrentIndex(REQUEST)
    assert visible_text(inspector).count("added by the runtime") == 1
    copied = json.loads(QGuiApplication.clipboard().text())["input"]
    assert copied["messages"] == provider.requests[0].messages
    assert copied["tools"] == provider.requests[0].body["tools"]


def test_breakpoints_follow_a_rename_and_its_undo(window):
    points = window.debugging.breakpoints
    workspace = window.workspace

    def targets():
        return [(workspace.project.team.agents[point.agent_id].address, point.tool) for point in points.all]

    lead, left, deep = (workspace.project.find_agent(name).id for name in ("lead", "lead/left", "lead/left/deep"))
    points.add([Breakpoint("agent", left), Breakpoint("tool", deep, "pay"), Breakpoint("tool", lead, "left")])
    before = targets()
    workspace.apply(rename_agent(workspace.fresh(), left, "west").change())
    assert targets() == [("lead/west", None), ("lead/west/deep", "pay"), ("lead", "west")]
    workspace.undo()
    assert targets() == before
    flow = next(flow for product in workspace.project.products for flow in product.flows if flow.name == "pay")
    workspace.apply(rename_flow(workspace.fresh(), flow.path, "pay", "settle").change())
    assert targets()[1] == ("lead/left/deep", "settle")


def test_a_rerun_has_one_name_and_one_time_in_the_chat_the_trace_and_compare(window):
    view = run_turn(window)
    click_step(window, "deep", "pay")
    press(window, "Ctrl+R")
    form = dialog()
    retype(form, "Arguments", '{"amount": 6}')
    wait_until(form.accept_button.isEnabled)
    click(form, "Rerun")
    wait_until(lambda: window.chat.transcript.latest is not view.state)
    rerun = wait_for_turn(window, "done")
    took = window.trace.table.rows.text(rerun.state.root, TIME)
    assert rerun.footer.text().startswith(f"{took}, ")
    click(window, "Compare…")
    compare = dialog_titled("Compare two turns")
    wait_until(lambda: compare.outline)
    assert compare.totals[0][0].text().endswith(f"→ {took}")
    assert compare.sides[1].currentText().startswith("Rerun · ")
    assert compare.table.columnWidth(2) > compare.fontMetrics().horizontalAdvance("input, output   first divergence")


def test_a_background_task_is_paused_stopped_and_rerun(window, provider, root):
    lead = root / "AI/Agents/lead/agent.yaml"
    lead.write_text(f"{lead.read_text()}background_tasks: true\n")
    hand_over = call("delegate_task", target_agent="right", title="Pay", instruction="Pay")
    respond = provider.respond
    provider.respond = lambda request: hand_over if request.last == "Go" else respond(request)
    window.debugging.breakpoints.add([point := Breakpoint("tool", tool="pay")])
    send_message(window, "Go")
    paused(window, "Before pay")
    wait_for_turn(window, "done")
    wait_until(lambda: window.tasks.rows.index(0, 0).data() == "paused")
    click(window.debugging.pane, "Details")
    assert offered(window) == ["Remove breakpoint"]
    press(window, "Shift+F5")
    wait_for_turn(window, "stopped", 2)
    assert paid(root) == []
    window.debugging.breakpoints.remove([point])
    click_step(window, "right", "pay")
    press(window, "Ctrl+R")
    wait_until(dialog().accept_button.isEnabled)
    click(dialog(), "Rerun")
    assert wait_for_turn(window, "done", 2).answer.source == "paid 7"
    (card,) = wait_for_turn(window, "done").calls.items.values()
    assert "kept" not in card.detail.text()
