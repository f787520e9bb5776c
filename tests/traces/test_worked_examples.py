"""The examples in the docstrings of `timing` and `compare` give what they say."""

from studio.core.records import Span
from studio.traces.compare.alignment import align
from studio.traces.compare.texts import text_difference
from studio.traces.timing import CompressedClock, IntervalSet
from studio.traces.tree import SpanTree


def test_overlapping_intervals_are_merged():
    intervals = IntervalSet([(0, 2), (1, 3), (5, 6)])
    assert list(intervals) == [(0, 3), (5, 6)]
    assert intervals.seconds == 4
    assert intervals.before(5.5) == 3.5
    assert intervals.gaps(0, 6, longer_than=1) == [(3, 5)]


def test_a_gap_takes_a_fixed_width_on_a_compressed_clock():
    clock = CompressedClock(0, [(4, 60)], 1)
    assert [clock.read(moment) for moment in (4, 32, 60, 62)] == [4, 4.5, 5, 7]


def test_a_run_counts_parallel_work_once_and_no_wait():
    run = Span("t", 0, "agent", "desk", "done", 0, 62)
    steps = [
        Span("t.m1", 1, "model", "model", "done", 0, 1),
        Span("t.t1-1", 2, "tool", "a", "done", 1, 4),
        Span("t.t1-2", 3, "tool", "b", "done", 2, 3),
        Span("t.t1-3", 4, "tool", "ask_user", "done", 4, 60),
        Span("t.m2", 5, "model", "model", "done", 60, 62),
    ]
    assert SpanTree([run, *steps]).seconds(run) == 6


def test_a_step_with_other_arguments_is_paired_on_its_name():
    left = [("search(a)", "search"), ("fetch(1)", "fetch"), ("log()", "log"), ("save()", "save")]
    right = [("search(a)", "search"), ("fetch(2)", "fetch"), ("save()", "save")]
    assert align(left, right) == [(0, 0, False), (1, 1, False), (2, None, False), (3, 2, False)]


def test_only_the_pair_that_crosses_the_others_has_moved():
    left = [("a", "a"), ("b", "b"), ("c", "c")]
    right = [("c", "c"), ("a", "a"), ("b", "b")]
    assert align(left, right) == [(2, 0, True), (0, 1, False), (1, 2, False)]


def test_unchanged_lines_between_two_changes_keep_context_on_both_sides():
    middle = [str(number) for number in range(10)]
    difference = text_difference(["a", *middle, "b"], ["x", *middle, "y"])
    assert "".join(line.mark for line in difference) == "-+  …  -+"
