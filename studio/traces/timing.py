"""Defines the time of a step or a turn, wherever it is shown.

A model call, hook or tool takes the time from its start to its end. Any step above them takes the time in which at
least one of them was at work. So a pause, a wait and the start of an MCP server belong to no step.

    model call   0 s - 1 s
    tool A       1 s - 4 s
    tool B       2 s - 3 s     beside A, so it adds nothing
    ask_user     4 s - 60 s    a wait
    model call  60 s - 62 s

This run worked from 0 to 4 and from 60 to 62, so its time is 6 s.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import compress, count, islice, repeat
from math import inf
from operator import gt, sub

from studio.core.records import Span

Interval = tuple[float, float]  # a start and an end, in seconds

QUESTIONS = ("ask_user", "approval")
_WAITING = frozenset((*QUESTIONS, "run_subtask", "delegate_task", "answer_subagent"))
_CUT_OFF = ("stopped", "interrupted")


def is_work(span: Span) -> bool:
    """Whether a step with none under it spends its time working."""
    if span.kind == "agent" or span.name in _WAITING or span.status == "skipped":
        return False
    return not (span.paused and span.status in _CUT_OFF)


class IntervalSet:
    """Intervals of time, sorted and merged where they overlap.

    (0, 2), (1, 3) and (5, 6) become (0, 3) and (5, 6). Then `seconds` is 4, `before(5.5)` is 3.5, and
    `gaps(0, 6, longer_than=1)` is [(3, 5)].
    """

    def __init__(self, intervals: Iterable[Interval] = ()) -> None:
        starts: list[float] = []
        ends: list[float] = []
        reached = -inf
        for start, end in sorted(intervals):
            if start > reached:
                starts.append(start)
                ends.append(end)
                reached = end
            elif end > reached:
                ends[-1] = end
                reached = end
        self._starts = starts
        self._ends = ends
        self.seconds: float = sum(map(sub, ends, starts), 0.0)

    def __iter__(self) -> Iterator[Interval]:
        return zip(self._starts, self._ends, strict=True)

    def add(self, start: float, end: float) -> None:
        """Add an interval, merged with those that it touches."""
        first = bisect_left(self._ends, start)
        last = bisect_right(self._starts, end)
        if first < last:  # it touches the intervals in [first:last]
            start = min(start, self._starts[first])
            end = max(end, self._ends[last - 1])
        self.seconds += end - start - self._total_length(first, last)
        self._starts[first:last] = [start]
        self._ends[first:last] = [end]

    def before(self, moment: float) -> float:
        """Count the covered seconds that lie before a moment."""
        first = bisect_right(self._ends, moment)
        begun = max(moment - self._starts[first], 0.0) if first < len(self._starts) else 0.0
        return self.seconds - self._total_length(first, None) + begun

    def gaps(self, start: float, end: float, longer_than: float) -> list[Interval]:
        """List the long intervals between `start` and `end` that the set does not cover."""
        inside = bisect_left(self._starts, end)
        gap_starts = [start, *self._ends[:inside]]
        gap_ends = [*islice(self._starts, inside), end]
        # No loop in Python: a live timeline asks this of up to 100,000 intervals at each redraw.
        lengths = map(sub, gap_ends, gap_starts)
        is_long = map(gt, lengths, repeat(longer_than))
        return [(gap_starts[index], gap_ends[index]) for index in compress(count(), is_long)]

    def _total_length(self, first: int, last: int | None) -> float:
        return sum(map(sub, self._ends[first:last], self._starts[first:last]), 0.0)


class CompressedClock:
    """A clock that runs evenly from `start`, except that each gap takes `width` seconds on it.

    With a start of 0, a gap from 4 to 60 and a width of 1, it reads 4 at 4, 4.5 at 32, 5 at 60 and 7 at 62.
    """

    def __init__(self, start: float, gaps: list[Interval], width: float) -> None:
        self._start = start
        self._gaps = gaps
        self._width = width
        self._saved = [0.0]  # by index: the seconds that were cut out of all earlier gaps
        for since, until in gaps:
            self._saved.append(self._saved[-1] + until - since - width)

    def read(self, moment: float) -> float:
        """Convert a real time to seconds on this clock."""
        gaps_begun = bisect_left(self._gaps, (moment,))
        if gaps_begun:
            since, until = self._gaps[gaps_begun - 1]
            if moment < until:
                at_gap_start = since - self._start - self._saved[gaps_begun - 1]
                return at_gap_start + self._width * (moment - since) / (until - since)
        return moment - self._start - self._saved[gaps_begun]
