from hypothesis import given
from hypothesis import strategies as st

from studio.core.records import Span
from studio.core.steps import ModelCall, Request
from studio.traces.chart_data import charts
from studio.traces.outline import time_text, trace_lines
from studio.traces.statistics import statistics
from studio.traces.tree import SpanTree
from tests.support.harness import task
from tests.support.synthetic import step_of


def span(id, name, started, ended, kind="tool", **fields):
    return Span(id, 0, kind, name, fields.pop("status", "done" if ended else "running"), started, ended, **fields)


def test_a_steps_time_leaves_out_waits_and_background_tasks():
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
        span("t.e", "stopped_at_its_pause", 502, 900, status="stopped", paused=True),
    ]
    tree = SpanTree(spans)
    times = ["7.0 s", "2.0 s", "3.0 s", "3.0 s", "", "1.0 s", "", "50.0 s", "50.0 s", ""]
    assert [time_text(tree, each) for each in spans] == times
    assert "7.0 s" in trace_lines(spans)[1]


@given(st.lists(st.tuples(st.sampled_from(["t", "t.a.run"]), st.integers(0, 4), st.integers(1, 20), st.integers(0, 6))))
def test_the_time_of_a_live_turn_is_the_seconds_in_which_some_step_was_at_work(changes):
    runs = [span("t", "lead", 1, None, "agent"), span("t.a", "task", 1, None), span("t.a.run", "x", 1, None, "agent")]
    tree = SpanTree(runs)
    now = 30
    latest = {}
    for run, number, started, took in changes:
        id = f"{run}.m{number}"
        latest[id] = range(started, started + took if took else now)
        tree.put(span(id, "model", started, started + took if took else None, "model"))
        for above in runs:
            at_work = {second for id, seconds in latest.items() if id.startswith(f"{above.id}.") for second in seconds}
            assert tree.seconds(above, now) == len(at_work)


async def test_statistics_give_a_turn_and_a_run_the_time_of_the_trace(harness):
    harness.agents(main="", main__helper="")
    harness.respond(main=[[task("helper")], "Done"], helper="Helped")
    done = await harness.run()
    tree = SpanTree(harness.journal.spans(done.trace_id))
    found = statistics(harness.journal)
    times = {run.name: tree.seconds(run) for run in tree.spans.values() if run.kind == "agent"}
    assert {id.rpartition("/")[2]: each.median_seconds for id, each in found.by_agent.items()} == times
    assert found.total.median_seconds == times["main"]
    assert found.total.p95_seconds == times["main"]
    assert charts(harness.journal, None, None).total.bars[2].text.startswith(f"{time_text(tree, tree.roots[0])} · ")


def test_latency_leaves_out_start_up_and_what_never_worked(journal):
    spans = [
        span("t", "lead", 1, 12, "agent"),
        span("t.m1", "model", 7, 9, "model"),
        span("t.a", "ping", 9, 12),
        span("u", "lead", 1, 2, "agent", status="failed"),
        span("v", "lead", 1, 600, "agent", status="stopped"),
        span("v.m1", "model", 2, 600, "model", status="stopped", paused=True),
    ]
    models = [ModelCall(span=each, input=Request(), model=each.name) for each in spans if each.kind == "model"]
    runs = [step_of(each, agent_id=each.name, worked=11) for each in spans if each.kind == "agent"]
    journal.put_steps([*models, *runs, *(step_of(each) for each in spans if each.kind == "tool")])
    for found in (statistics(journal), statistics(journal, before=1.5)):
        assert found.total.count == 3
        assert found.total.median_seconds == 5
        assert found.total.p95_seconds == 5
    assert statistics(journal).by_model["model"].p95_seconds == 2
