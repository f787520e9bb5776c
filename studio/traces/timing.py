"""The one meaning of time, wherever a step's or a turn's is shown.

A model call, hook or tool takes the time from its start to its end. Any step above them takes the time in which at
least one of them was at work. So a pause, a wait and the start of an MCP server belong to no step.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import compress, count, islice
from math import inf
from operator import sub

from studio.core.records import Span

Stretch = tuple[float, float]

QUESTIONS = ("ask_user", "approval")
_WAITING = frozenset((*QUESTIONS, "run_subtask", "delegate_task", "answer_subagent"))
_CUT_OFF = ("stopped", "interrupted")


def is_work(span: Span) -> bool:
    """Whether a step with none under it spends its time working."""
    if span.kind == "agent" or span.name in _WAITING or span.status == "skipped":
        return False
    return not (span.paused and span.status in _CUT_OFF)


class IntervalSet:
    """Stretches of time, merged where they overlap."""

    def __init__(self, stretches: Iterable[Stretch] = ()) -> None:
        starts: list[float] = []
        ends: list[float] = []
        reached = -inf
        for start, end in sorted(stretches):
            if start > reached:
                starts.append(start)
                ends.append(reached := end)
            elif end > reached:
                ends[-1] = reached = end
        self._starts, self._ends = starts, ends
        self.seconds: float = sum(map(sub, ends, starts), 0.0)

    def __iter__(self) -> Iterator[Stretch]:
        return zip(self._starts, self._ends, strict=True)

    def add(self, start: float, end: float) -> None:
        first, last = bisect_left(self._ends, start), bisect_right(self._starts, end)
        if first < last:
            start, end = min(start, self._starts[first]), max(end, self._ends[last - 1])
        self.seconds += end - start - self._within(first, last)
        self._starts[first:last], self._ends[first:last] = [start], [end]

    def before(self, moment: float) -> float:
        """The seconds that lie before it."""
        first = bisect_right(self._ends, moment)
        begun = max(moment - self._starts[first], 0.0) if first < len(self._starts) else 0.0
        return self.seconds - self._within(first, None) + begun

    def gaps(self, start: float, end: float, longer_than: float) -> list[Stretch]:
        """What they leave free between the two moments."""
        inside = bisect_left(self._starts, end)
        sinces, untils = [start, *self._ends[:inside]], [*islice(self._starts, inside), end]
        is_long = map(float(longer_than).__lt__, map(sub, untils, sinces))
        return [(sinces[at], untils[at]) for at in compress(count(), is_long)]

    def _within(self, first: int, last: int | None) -> float:
        return sum(map(sub, self._ends[first:last], self._starts[first:last]), 0.0)


class CompressedClock:
    """A clock that runs evenly from `start`, except that each gap takes `width` seconds on it."""

    def __init__(self, start: float, gaps: list[Stretch], width: float) -> None:
        self._start, self._gaps, self._width = start, gaps, width
        self._lost = [0.0]  # before each gap
        for since, until in gaps:
            self._lost.append(self._lost[-1] + until - since - width)

    def read(self, moment: float) -> float:
        begun = bisect_left(self._gaps, (moment,))
        if begun and moment < self._gaps[begun - 1][1]:
            since, until = self._gaps[begun - 1]
            return since - self._start - self._lost[begun - 1] + self._width * (moment - since) / (until - since)
        return moment - self._start - self._lost[begun]
