"""Where a moment falls on a trace's timeline."""

import time

from studio.core.records import Span
from studio.traces.timing import CompressedClock, Interval
from studio.ui.client.turns import TurnState

_SHORTEST_PAUSE = 0.25  # seconds; a shorter gap shrinks without a mark
# The width of one gap and of all together, as shares of the time outside the gaps.
_PAUSE_SHARE = 0.06
_ALL_PAUSES_SHARE = 0.5
_NARROWEST = 1e-5


class Timeline:
    """Places moments between 0 and 1. Time runs evenly, except that a gap in which no step worked is drawn narrow.

    A turn that works for 4 s, waits an hour for an answer and works 6 s more is drawn as 4 + 0.6 + 6.
    """

    def __init__(self) -> None:
        self.pauses: list[Interval] = []
        self.end = 0.0
        self._clock = CompressedClock(0.0, [], 0.0)
        self._length = 1.0

    def follow(self, state: TurnState) -> None:
        """Fit the timeline to the turn as it now stands."""
        if state.root is None:
            return
        start = state.root.started
        worked = state.tree.worked()
        self.end = max(time.time() if state.active else state.latest, start + 0.001)
        busy_since = min(state.tree.busy_since() or self.end, self.end)
        at_work = worked.before(busy_since) + self.end - busy_since
        gaps = worked.gaps(start, busy_since, max(at_work * _PAUSE_SHARE, 0.001))
        self.pauses = [(since, until) for since, until in gaps if until - since > _SHORTEST_PAUSE]
        outside_gaps = max(self.end - start - sum(until - since for since, until in gaps), 0.001)
        width = outside_gaps * min(_PAUSE_SHARE, _ALL_PAUSES_SHARE / (len(gaps) or 1))
        self._clock = CompressedClock(start, gaps, width)
        self._length = self._clock.read(self.end)

    def share(self, moment: float) -> float:
        """Place a moment, from 0 at the start of the turn to 1 at its end."""
        return min(max(self._clock.read(moment) / self._length, 0.0), 1.0)

    def extent(self, span: Span) -> tuple[float, float]:
        return self.share(span.started), self.share(span.ended or self.end)


class Zoom:
    """The part of the timeline that is in sight, in shares of the whole."""

    def __init__(self) -> None:
        self.start = 0.0
        self.width = 1.0

    def show(self, start: float, width: float) -> None:
        self.width = min(max(width, _NARROWEST), 1.0)
        self.start = min(max(start, 0.0), 1 - self.width)

    def scale(self, factor: float, around: float) -> None:
        """Zoom in by a factor. What is at `around`, from 0 to 1 across the column, stays there."""
        width = min(max(self.width / factor, _NARROWEST), 1.0)
        self.show(self.start + around * (self.width - width), width)

    def across(self, share: float) -> float:
        """Convert a share of the whole turn to a share of the column's width."""
        return (share - self.start) / self.width
