from hypothesis import given
from hypothesis import strategies as st

from studio.journal.outline import time_text, trace_lines
from studio.journal.records import Span
from studio.journal.tree import SpanTree


def span(id, name, started, ended, kind="tool", **fields):
    return Span(id, 0, kind, name, fields.pop("status", "done" if ended else "running"), started, ended, **fields)


def test_only_work_that_a_step_waited_for_is_its_time():
    spans = [
        span("t", "lead", 1, 900, "agent"),
        span("t.m1", "model", 4, 6, "model"),
        span("t.a", "left", 6, 9),
        span("t.b", "right", 7, 10),
        span("t.c-approval", "approval", 10, 500, "hook"),
        span("t.c", "pay", 10, 501, edited=True),
        span("t.d", "delegate_task", 501, 502),
        span("t.d.bg", "later", 600, 700, "agent"),
        span("t.d.bg.m1", "model", 600, 650, "model"),
        span("t.e", "stopped_at_its_pause", 502, 900, status="stopped", held=True),
    ]
    tree = SpanTree(spans)
    times = ["7.0 s", "2.0 s", "3.0 s", "3.0 s", "", "1.0 s", "", "50.0 s", "50.0 s", ""]
    assert [time_text(tree, each) for each in spans] == times
    assert "7.0 s" in trace_lines(spans)[1]


@given(st.lists(st.tuples(st.sampled_from(["t", "t.a.run"]), st.integers(0, 4), st.integers(1, 20), st.integers(0, 6))))
def test_the_time_of_a_live_turn_is_the_seconds_in_which_some_step_was_at_work(changes):
    runs = [span("t", "lead", 1, None, "agent"), span("t.a", "task", 1, None), span("t.a.run", "x", 1, None, "agent")]
    tree, now, latest = SpanTree(runs), 30, {}
    for run, number, started, took in changes:
        id = f"{run}.m{number}"
        latest[id] = range(started, started + took if took else now)
        tree.put(span(id, "model", started, started + took if took else None, "model"))
        for above in runs:
            at_work = {second for id, seconds in latest.items() if id.startswith(f"{above.id}.") for second in seconds}
            assert tree.seconds(above, now) == len(at_work)
