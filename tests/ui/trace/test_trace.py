import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from studio.core.records import Span, Turn
from studio.core.usage import Usage
from studio.traces.tree import SpanTree
from studio.ui.client.runs import Runs
from studio.ui.trace.panel import TracePanel
from studio.ui.trace.rows import TIME, TIMELINE, TraceRows
from studio.ui.widgets.values import PAGE_CHARS, SHOWN_CHARS, preview
from tests.support.synthetic import step_of
from tests.support.ui import click, delete_pending, dialog, finish, wait_until
from tests.ui.helpers.chat import visible_text
from tests.ui.helpers.run_history import open_history

HUGE = "x" * 5_000_000 + "the end"


def span(path, kind="tool", name="tool", started=0.0, ended=1.0, **fields):
    return Span(".".join(["t", *map(str, path)]), path[-1] if path else 0, kind, name, "done", started, ended, **fields)


@pytest.fixture
def panel(qt_loop, tmp_path):
    runs = Runs(tmp_path)
    steps = [
        step_of(span((), "agent", "lead", ended=603.0), "Go", "Gone"),
        step_of(span((1,), name="task"), {}, ""),
        step_of(span((1, 0), "agent", "child"), "Do", "Did", inputs={"id": "7"}, input_sources={"id": "caller"}),
        step_of(span((1, 0, 2), name="big"), {"n": 1}, HUGE, inputs={"id": "7"}, printed="<b>said</b>"),
        step_of(span((2,), name="ask_user", started=1.0, ended=602.0), {}, "Yes"),
        *(step_of(span((n,), started=602.0, ended=603.0), {}, "") for n in range(10, 110)),
    ]
    with open_history(tmp_path) as journal:
        journal.put_turn(Turn("t", "chat", 1, "done", "Go", 0.0))
        journal.put_steps(steps)
    panel = TracePanel(runs)
    panel.resize(1100, 300)
    panel.show()
    panel.show_span("t")
    yield panel
    finish(runs.close())
    panel.deleteLater()
    delete_pending()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.lists(st.integers(0, 3), max_size=4), st.booleans()), max_size=25))
def test_rows_equal_a_fresh_listing_whatever_the_order_of_arrival_and_folding(qapp, moves):
    rows = TraceRows()
    tree = SpanTree()
    rows.show(tree, set())
    for number, (path, fold) in enumerate(moves):
        chain = [span(path[:length], usage=Usage(1)) for length in range(len(path) + 1)]
        repeated_hook = Span(f"{chain[-1].id}.start{number}", -1, "hook", "step_start", "done", 0.0)
        rows.add([one for one in [*chain, repeated_hook] if tree.put(one)])
        rows.set_folded(tree.spans[chain[len(path) // 2].id], fold)
        hidden = {one.id for one in tree.spans.values() if any(up.id in rows.folded for up in tree.ancestors(one))}
        assert [one.id for one in rows.spans] == [one.id for _, one in tree.walk() if one.id not in hidden]
        assert [rows.row_of(one) for one in rows.spans] == list(range(len(rows.spans)))


def test_arrow_keys_move_and_fold_as_in_a_tree(panel):
    def after(key):
        QTest.keyClick(panel.table, key)
        return panel.table.currentIndex().data(Qt.ItemDataRole.AccessibleTextRole)

    assert after(Qt.Key.Key_Down) == "tool, task, done, level 2, expanded"
    assert after(Qt.Key.Key_Right) == "agent, child, done, level 3, expanded"
    assert after(Qt.Key.Key_Left) == "agent, child, done, level 3, collapsed"
    assert after(Qt.Key.Key_Left) == "tool, task, done, level 2, expanded"
    after(Qt.Key.Key_Asterisk)
    assert not panel.table.rows.folded
    after(Qt.Key.Key_End)
    assert panel.table.current.id == "t.109"


@pytest.mark.parametrize("count", [1, 300])
def test_new_rows_leave_selection_and_scroll_alone(panel, count):
    table = panel.table
    panel.show_span("t.60")
    top = table.rows.spans[table.rowAt(0)]
    page = panel.inspector.widget()
    added = [span((1, 0, 10 + n)) for n in range(count)]
    assert all(map(panel.state.put, added))
    table.add(added)
    assert table.current.id == "t.60"
    assert table.rows.spans[table.rowAt(0)] == top
    assert panel.inspector.widget() == page


def test_a_huge_payload_is_cut_and_can_be_read_to_its_end(panel):
    panel.show_span("t.1.0.2")
    words = visible_text(panel.inspector)
    assert len(words) < 2 * SHOWN_CHARS
    assert all(part in words for part in ("lead › child", "id: '7'  # set by the caller", "<b>said</b>"))
    wait_until(panel.inspector.widget().isVisible)
    click(panel.inspector.widget(), "Show all")
    whole = dialog()
    whole._turn_to(len(HUGE) // PAGE_CHARS - 1)
    click(whole, "Next page")
    assert whole.view.toPlainText() == "the end"


@pytest.mark.parametrize(
    "value", [list(range(10**6)), {"a": {"b": HUGE}}, "line\n" * 100], ids=["list", "nested", "lines"]
)
def test_a_preview_says_when_it_is_cut(value):
    text, cut = preview(value)
    assert cut
    assert len(text) < 2 * SHOWN_CHARS
    assert preview({"a": [1, "2"]}) == ("a:\n- 1\n- '2'", False)


def test_a_long_wait_does_not_squash_the_timeline(panel):
    timeline = panel.table.timelines["t"]
    assert timeline.pauses == [(1.0, 602.0)]
    start, end = timeline.extent(panel.state.tree.spans["t.1"])
    assert start == 0
    assert round(end, 2) == 0.47


def test_the_timeline_shrinks_every_pause_and_refits_when_the_turn_ends(panel):
    began = time.time() - 60
    root = replace(span((), "agent", "lead", began, None), status="running")
    steps = [span((n,), started=began + at, ended=began + at + 0.01) for n, at in enumerate((0, 8, 9.5), 1)]
    panel.state.load([root, *steps])
    timeline = panel.table.timelines["t"]
    timeline.follow(panel.state)
    assert len(timeline.pauses) == 3
    panel.state.put(replace(root, status="done", ended=began + 9.51))
    timeline.follow(panel.state)
    assert len(timeline.pauses) == 2
    assert [round(end - start, 1) for start, end in map(timeline.extent, steps)] == [0.3] * 3


def test_a_row_and_the_inspector_give_the_same_time_without_the_wait(panel):
    rows = panel.table.rows
    assert [rows.text(panel.state.tree.spans[id], TIME) for id in ("t", "t.1", "t.2")] == ["2.0 s", "1.0 s", ""]
    assert "2.0 s · not counted: 10 min of pauses" in visible_text(panel.inspector)


def test_the_timeline_is_hidden_or_as_wide_as_its_title(panel):
    table = panel.table
    widths = set()
    for width in range(340, 560, 10):
        table.resize(width, 200)
        widths.add(table.columnWidth(TIMELINE))
    assert min(widths - {0}) > table.fontMetrics().horizontalAdvance("TIMELINE")
