import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from studio.ui.trace.rows import TIMELINE
from tests.support.provider import Provider, call
from tests.support.synthetic import write_chat
from tests.support.ui import click, press, type_text, wait_until
from tests.ui.helpers.chat import send_message, trusted_project, wait_for_turn
from tests.ui.helpers.run_history import open_history

CALLS = [("look", "done"), ("cards", [("pay", "failed"), ("fraud", [("score", "done")])]), ("mail", "timed_out")]


@pytest.fixture
def trace(window):
    with open_history(window.workspace.root) as journal:
        turn = write_chat(journal, calls=CALLS)
    window.show_span(turn.id)
    return window.trace


def listed(trace):
    rows = trace.table.rows
    return ["." * rows.depth(span) + span.name for span in rows.spans]


def choose(menu, text):
    menu.aboutToShow.emit()
    next(item for item in menu.actions() if item.text() == text).trigger()


def test_a_filter_keeps_the_ancestors_of_what_it_finds(window, trace):
    press(window, "Alt+T")
    type_text(window, "SCORE\n")
    assert listed(trace) == ["main", ".task", "..cards", "...task", "....fraud", ".....score"]
    assert trace.table.current.name == "score"
    assert trace.table.hasFocus() is True
    press(window, "Left")
    press(window, "Left")
    assert listed(trace)[-1] == "....fraud"
    choose(trace.bar.choices, "Clear the Filter")
    click(window, "Errors only")
    assert listed(trace) == ["main", ".task", "..cards", "...pay", ".mail"]
    choose(trace.bar.choices, "Agent: cards")
    assert listed(trace) == ["main", ".task", "..cards", "...pay"]
    choose(trace.bar.choices, "Kind: model")
    assert listed(trace) == []
    assert trace.table.current is None


def test_next_error_wraps_around_and_reveals_its_step(window, trace):
    window.actions.trigger("trace.agents")
    assert listed(trace) == ["main", ".cards", "..fraud"]
    press(window, "Right")
    assert trace.table.current.name == "cards"
    seen = []
    for keys in ("F4", "F4", "F4", "Shift+F4"):
        press(window, keys)
        seen.append(trace.table.current.name)
    assert seen == ["pay", "mail", "pay", "mail"]


def test_the_summary_leads_to_the_steps(window, trace):
    window.actions.trigger("trace.summary")
    table = trace.summary
    rows = [[table.item(row, column).text() for column in range(3)] for row in range(table.rowCount())]
    assert ["task", "2", ""] in rows
    table.setCurrentCell(rows.index(["pay", "1", "1"]), 0)
    QTest.keyClick(table, Qt.Key.Key_Return)
    assert trace.table.isVisible() is True
    assert listed(trace)[-1] == "...pay"


def test_the_timeline_marks_the_critical_path_and_zooms(window, trace):
    table = trace.table
    window.actions.trigger("trace.critical")
    marked = {span.name for span in table.rows.spans if span.id in table.critical}
    assert marked == {"main", "model", "task", "cards", "fraud", "score"}
    at = QPointF(table.columnViewportPosition(TIMELINE) + table.columnWidth(TIMELINE), 30)
    keys = (Qt.MouseButton.NoButton, Qt.KeyboardModifier.ControlModifier, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(table.viewport(), QWheelEvent(at, at, QPoint(), QPoint(0, 240), *keys))
    assert (table.zoom.width, table.zoom.across(1)) == pytest.approx((1 / 2.25, 1))
    press(window, "F4")
    window.actions.trigger("trace.zoom_to")
    assert tuple(map(table.zoom.across, table.timelines[trace.state.id].extent(table.current))) == pytest.approx((0, 1))
    assert table.rows.headerData(TIMELINE, Qt.Orientation.Horizontal) == "TIMELINE ×7.0"
    press(window, "Alt+0")
    assert table.zoom.width == 1


def test_all_turns_of_a_chat_stay_in_order_and_follow_a_filter_live(open_window, tmp_path):
    with Provider(lambda request: "Done" if request.last != "Time" else call("current_datetime")) as provider:
        window = open_window(trusted_project(tmp_path, provider, "=== AI/Agents/lead/agent.yaml\nsystem_prompt: Lead."))
        trace = window.trace
        for number in range(1, 5):
            send_message(window, f"Turn {number}")
            wait_for_turn(window, "done", number)
            if number == 2:
                window.actions.trigger("trace.turns")
        assert [span.summary for span in trace.table.rows.spans[::2]] == [f"Turn {n}" for n in range(1, 5)]
        assert trace.table.current.summary == "Turn 4"
        choose(trace.bar.choices, "Kind: tool")
        send_message(window, "Time")
        wait_for_turn(window, "done", 5)
        wait_until(lambda: listed(trace) == ["lead", ".current_datetime"])
