import pytest

from studio.core.records import Span
from studio.traces.profile import TraceProfile
from studio.traces.search import SpanFilter, agents_only, critical_path, filter_spans, next_error
from studio.traces.tree import SpanTree
from tests.support.synthetic import run_steps

CALLS = [("Größe", "failed"), ("loans", [("rate", "done"), ("risk", [("rate", "timed_out")])]), ("cards", [])]


@pytest.fixture
def tree():
    return SpanTree(step.span for step in run_steps("t", "main", "Go", "Gone", 100, CALLS))


def shown(found, above="", depth=0):
    spans = found.below.get(above, [])
    return [row for span in spans for row in (" " * depth + span.name, *shown(found, span.id, depth + 1))]


@pytest.mark.parametrize(
    ("wanted", "rows", "matches"),
    [
        (SpanFilter("GRÖSSE item"), ["main", " Größe"], 1),
        (SpanFilter("t.t1-3"), ["main", " task"], 1),
        (
            SpanFilter(statuses=frozenset({"timed_out"})),
            ["main", " task", "  loans", "   task", "    risk", "     rate"],
            1,
        ),
        (SpanFilter("rate", agents=frozenset({"loans"})), ["main", " task", "  loans", "   rate"], 1),
        (SpanFilter(kinds=frozenset({"model"}), agents=frozenset({"main"})), ["main", " model", " model"], 2),
        (SpanFilter(".*"), [], 0),
    ],
)
def test_a_filter_keeps_ancestors(tree, wanted, rows, matches):
    found = filter_spans(tree, wanted)
    assert shown(found) == rows
    assert sum(map(len, found.below.values())) - len(found.unmatched) == matches


def test_next_error_wraps_around_in_both_directions(tree):
    first = "t.t1-1"
    second = "t.t1-2.run.t1-2.run.t1-1"
    assert [next_error(tree, after).id for after in (None, first, "t.t1-2", second)] == [first, second, second, first]
    assert [next_error(tree, after, backwards=True).id for after in (None, second, first)] == [second, first, second]
    assert next_error(SpanTree()) is None


def test_agents_only_puts_each_run_under_its_caller(tree):
    assert shown(agents_only(tree)) == ["main", " loans", "  risk", " cards"]
    assert shown(agents_only(tree, filter_spans(tree, SpanFilter("rate")))) == ["main", " loans", "  risk"]


def test_the_critical_path_takes_the_slowest_of_parallel_calls_and_no_background_task(tree):
    tree.put(Span("t.t1-2.bg", 0, "agent", "desk", "done", 101, 900))
    assert set(tree.spans) - critical_path(tree) == {
        *("t.t1-1", "t.t1-2.run.t1-1", "t.t1-2.bg"),
        *("t.t1-3", "t.t1-3.run", "t.t1-3.run.m1"),
    }


def summary(tree, kind):
    rows = (row for row in TraceProfile(tree).count() if row.kind == kind)
    return {row.name: (row.calls, row.failures, row.seconds, row.usage.tokens) for row in rows}


def test_summaries_count_nothing_twice(tree):
    assert summary(tree, "agent") == {
        "main": (1, 0, 3, 30),
        "loans": (1, 0, 3, 30),
        "risk": (1, 0, 3, 30),
        "cards": (1, 0, 1, 15),
    }
    assert summary(tree, "tool") == {"task": (3, 0, 5, 75), "rate": (2, 1, 2, 0), "Größe": (1, 1, 1, 0)}
    assert tree.usage(tree.roots[0]).tokens == 105


def test_no_wait_counts_as_an_agents_time():
    tree = SpanTree(
        [
            Span("t", 0, "agent", "main", "stopped", 0, 900),
            Span("t.a", 1, "tool", "ask_user", "done", 0, 300),
            Span("t.b", 2, "tool", "pay", "done", 500, 502, paused=True),
            Span("t.c", 3, "tool", "pay", "interrupted", 502, 900, paused=True),
        ]
    )
    assert summary(tree, "agent") == {"main": (1, 0, 2, 0)}


def test_a_profile_counted_in_slices_equals_one_counted_at_once(tree):
    profile = TraceProfile(tree)
    *before, last = (profile.count(0) for _ in range(8))
    assert before[0] is None
    assert last == TraceProfile(tree).count()
