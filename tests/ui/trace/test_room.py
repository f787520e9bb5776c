"""A trace in a tab, a maximised panel, and what a pause, a chat card and the canvas show of a turn."""

from pathlib import Path

import pytest
from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QTextEdit

from studio.traces.debugging import Breakpoint
from studio.ui.chat.cards import CallCard
from studio.ui.trace.details import REQUEST
from tests.support.provider import Provider, call
from tests.support.synthetic import write_chat, write_large_trace
from tests.support.ui import click, press, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, visible_text, wait_for_turn
from tests.ui.helpers.run_history import open_history

LEAD = "AI/Agents/lead/agent.yaml"
RULES = "".join(f"  Rule {number}: say what the customer is to do next.\n" for number in range(30))
FRAMES = "".join(f"def _level_{number}():\n    return _level_{number + 1}()\n" for number in range(15))
TEAM = f'''
=== {LEAD}
system_prompt: |
  You are lead.
{RULES}
=== AI/Agents/lead/Subagents/idle.yaml
description: Idle
system_prompt: You are idle.
=== AI/Agents/lead/Subagents/left.yaml
description: Left
system_prompt: You are left.
=== AI/Agents/lead/Subagents/left/Subagents/deep.yaml
description: Deep
system_prompt: You are deep.
tools: [score]
=== Flows/deep.py
def score() -> int:
    """Score."""
    return _level_0()
{FRAMES}
def _level_15():
    raise ValueError("no score")
'''
FIRST_CALLS = {
    "lead": call("task", agent="left", goal="Go left"),
    "left": call("task", agent="deep", goal="Go deep"),
    "deep": call("score"),
}
LEFT = Qt.MouseButton.LeftButton


@pytest.fixture
def root(tmp_path):
    def respond(request):
        return "All is fine" if request.results else FIRST_CALLS[request.system.split()[2].rstrip(".")]

    with Provider(respond) as provider:
        yield trusted_project(tmp_path, provider, TEAM)


def run_turn(window, number=1):
    send_message(window, "Go")
    return wait_for_turn(window, "done", number)


def lines_in_sight(window, name):
    """Count the lines of a box in the inspector that can be read whole, however they are wrapped."""
    count = 0
    for box in window.trace.inspector.findChildren(QTextEdit):
        if box.accessibleName() == name and box.isVisible():
            in_sight = box.viewport().visibleRegion().boundingRect()
            cursor = QTextCursor(box.document())
            for _ in range(box.document().blockCount()):
                top = box.cursorRect(cursor).top()
                cursor.movePosition(QTextCursor.MoveOperation.EndOfBlock)
                count += in_sight.contains(QRect(QPoint(0, top), box.cursorRect(cursor).bottomLeft()))
                cursor.movePosition(QTextCursor.MoveOperation.NextBlock)
    return count


@pytest.mark.parametrize(
    ("point", "name"), [(Breakpoint("model", "lead"), "System message"), (Breakpoint("error"), "Traceback")]
)
def test_a_pause_shows_twenty_lines_beside_the_tree_and_gives_the_room_back(window, point, name):
    window.debugging.breakpoints.add([point])
    send_message(window, "Go")
    wait_until(lambda: lines_in_sight(window, name) >= 20)
    assert (window.width(), window.height()) == (1280, 720)
    assert window.trace.table.visibleRegion().boundingRect().width() >= 240
    assert window.debugging.pane.isVisible()
    window.debugging.breakpoints.remove([point])
    press(window, "F5")
    wait_for_turn(window, "done")
    wait_until(window.chat.isVisible)


@pytest.mark.parametrize(("path", "name"), [(".m1", "System message"), (".t1-1.run.t1-1.run.t1-1", "Traceback")])
def test_the_tab_shows_twenty_lines_beside_the_tree(window, path, name):
    window.show_span(run_turn(window).state.id + path)
    window.trace.details.tabs.setCurrentIndex(REQUEST)
    press(window, "Ctrl+Shift+O")
    wait_until(lambda: lines_in_sight(window, name) >= 20)
    assert (window.width(), window.height()) == (1280, 720)
    assert window.trace.table.isVisible()


def test_a_traceback_names_files_from_the_root_of_the_project(window):
    window.show_span(run_turn(window).state.id + ".t1-1.run.t1-1.run.t1-1")
    assert f'File "{Path("Flows/deep.py")}", line 3, in score' in visible_text(window.trace.inspector)


def test_a_user_who_restores_the_panel_at_a_pause_is_not_overruled_by_the_next(window):
    window.actions.trigger("debug.play")
    send_message(window, "Go")
    first = wait_until(lambda: window.debugging.pane.current)
    click(window, "Restore the panel")
    press(window, "F5")
    wait_until(lambda: window.debugging.pane.current not in (None, first))
    assert window.chat.isVisible()


def test_the_trace_tab_borrows_the_room_only_while_it_is_the_current_one(window):
    window.navigator.open_location(LEAD)
    run_turn(window)
    table = window.trace.table
    QTest.mouseClick(table.viewport(), LEFT, pos=QPoint(150, 8))
    QTest.mouseDClick(table.viewport(), LEFT, pos=QPoint(150, 8))
    assert window.editors.bar.tabText(1) == "Trace: Go"
    assert window.editors.isAncestorOf(table)
    assert (window.chat.isVisible(), window.docks.bottom.isVisible(), table.hasFocus()) == (False, False, True)
    assert (window.docks.hidden(), window.editors.paths) == ([], [LEAD])
    press(window, "Ctrl+PgUp")
    wait_until(lambda: window.docks.bottom.isAncestorOf(table))
    assert window.chat.isVisible()
    assert table.isVisible()
    press(window, "Ctrl+PgDown")
    press(window, "Ctrl+W")
    wait_until(lambda: window.editors.bar.count() == 1 and table.isVisible())


def test_files_open_and_close_around_the_trace_tab(window):
    window.navigator.open_location(LEAD, 1)
    window.actions.trigger("trace.tab")
    window.navigator.open_location("Flows/deep.py")
    bar = window.editors.bar
    assert [bar.tabText(index) for index in range(3)] == ["lead", "Trace", "deep.py"]
    click(window, f"Close {LEAD}")
    wait_until(lambda: [bar.tabText(index) for index in range(bar.count())] == ["Trace", "deep.py"])
    press(window, "Ctrl+Shift+W")
    wait_until(lambda: bar.count() == 0)
    assert window.chat.isVisible()


@pytest.mark.parametrize("leave", ["Ctrl+Alt+J", "Ctrl+J", "Ctrl+L", "Ctrl+Alt+B", "Ctrl+F", "file"])
def test_a_maximised_panel_gives_way_to_whatever_needs_the_room(window, leave):
    bottom = window.docks.bottom
    height = bottom.height()
    click(window, "Maximise the panel")
    wait_until(lambda: bottom.height() == window.explorer.height())
    if leave == "file":
        window.navigator.open_location(LEAD)
    else:
        press(window, leave)
    assert window.editors.isVisible()
    assert window.chat.isVisible()
    wait_until(lambda: bottom.isHidden() if leave == "Ctrl+J" else bottom.height() == height)


def test_a_request_marks_what_is_new_since_the_last_call(window):
    def new_in(span_id):
        window.show_span(span_id)
        window.trace.details.tabs.setCurrentIndex(REQUEST)
        page = window.trace.inspector.widget()
        boxes = wait_until(lambda: page.isVisible() and page.findChildren(QTextEdit))
        marked = [box for box in boxes if box.accessibleName().endswith(", new")]
        return {box.accessibleName().removesuffix(" message, new"): box.toPlainText() for box in marked}

    first = run_turn(window).state.id
    second = run_turn(window, 2).state.id
    assert new_in(f"{first}.m1") == {}
    assert new_in(f"{first}.m2") == {"Assistant": "- task:\n    agent: left\n    goal: Go left", "Tool": "All is fine"}
    assert new_in(f"{second}.m1") == {"Assistant": "All is fine", "User": "Go"}


def test_a_long_request_is_read_in_another_process_from_its_end(open_window, root):
    with open_history(root) as journal:
        turn = write_chat(journal, calls=[("ping", "done")] * 400)
    window = open_window(root)
    window.show_span(f"{turn.id}.m2")
    window.trace.details.tabs.setCurrentIndex(REQUEST)
    inspector = window.trace.inspector
    assert "Reading the request…" in visible_text(inspector)
    wait_until(lambda: "402 messages · 401 new" in visible_text(inspector))
    click(inspector, "396 earlier messages")
    wait_until(lambda: "Result 389" in visible_text(inspector))


def test_a_large_trace_opens_at_the_wanted_step_once_it_has_been_read(open_window, root):
    with open_history(root) as journal:
        turn = write_large_trace(journal, 6000)
    window = open_window(root)
    wanted = f"{turn.id}.t1-60.run.t1-51"
    window.chat.open_chat(turn.chat_id)
    window.show_span(wanted)
    assert "Reading the trace…" in visible_text(window.trace)
    wait_until(lambda: window.trace.table.current and window.trace.table.current.id == wanted)
    assert window.trace.table.isVisible()
    assert len(window.trace.table.rows.spans) == len(window.runs.journal.spans(turn.id))
    wait_until(lambda: "tool_1 failed" in visible_text(window.chat))


def test_a_card_shows_an_error_two_levels_below_a_task_that_succeeded(window):
    view = run_turn(window)
    (card,) = view.findChildren(CallCard)
    assert view.state.turn.answer == "All is fine"
    assert "deep › score failed · ValueError: no score" in visible_text(card)
    click(card, "1 error")
    assert window.trace.table.current.name == "score"


def test_the_canvas_shows_the_path_time_cost_and_errors_of_the_chosen_turn(window):
    state = run_turn(window).state
    window.show_span(state.id)
    press(window, "Ctrl+Shift+O")
    click(window, "Show the Turn on the Canvas")
    canvas = window.designer.canvas
    wait_until(lambda: canvas.isVisible() and canvas.highlights.visits)
    visits = {card.title: canvas.highlights.visit_of(card) for card in canvas.tree.cards.values()}
    assert visits.pop("idle") is None
    assert {name: (visit.usage.tokens, visit.errors) for name, visit in visits.items()} == {
        "lead": (90, 0),
        "left": (60, 0),
        "deep": (30, 1),
    }
    assert visits["lead"].seconds == state.tree.seconds(state.root)
    canvas.show_agent("lead/left/deep")
    assert canvas.accessibleDescription().endswith("$0.003 · 1 error")
    click(window.turn_banner, "Show in Trace")
    assert window.trace.table.current.name == "score"
    second = run_turn(window, 2).state
    wait_until(
        lambda: canvas.highlights.visits and canvas.highlights.visit_of(canvas.tree.root).first_run_id == second.id
    )
    click(window, "Hide the turn")
    assert canvas.highlights.visits is None


def test_the_selected_step_stays_in_sight_when_the_tab_closes(window):
    state = run_turn(window).state
    window.show_span(state.id)
    press(window, "Ctrl+Shift+O")
    table = window.trace.table
    wait_until(lambda: table.height() > 500)
    window.show_span(table.rows.spans[-1].id)
    press(window, "Ctrl+Shift+O")
    wait_until(lambda: table.isVisible() and table.height() < 300)
    wait_until(lambda: table.viewport().rect().contains(table.visualRect(table.currentIndex()).center()))


def test_a_pause_in_the_tab_borrows_the_room_of_the_chat(window):
    window.show_span(run_turn(window).state.id + ".m1")
    press(window, "Ctrl+Shift+G")
    window.actions.trigger("debug.play")
    press(window, "Ctrl+L")
    send_message(window, "Go")
    wait_until(lambda: window.debugging.pane.current and not window.chat.isVisible())
    wait_until(lambda: window.playground.page.editor.isVisible())
    window.actions.trigger("debug.play")
    press(window, "F5")
    wait_for_turn(window, "done")
    wait_until(window.chat.isVisible)
    assert (window.width(), window.height()) == (1280, 720)
