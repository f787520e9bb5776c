"""Where a moment falls on a trace's timeline."""

import time
from bisect import bisect_right

from studio.journal.reading.tally import PAUSING
from studio.journal.records import Span
from studio.journal.tree import SpanTree
from studio.ui.running.turns import TurnState

_LONG_PAUSE = 2.0  # seconds
_PAUSE_SHARE = 0.06
_NARROWEST = 1e-5


class Timeline:
    """Time runs evenly, except that a long pause, such as the wait for an answer, shrinks to a sliver."""

    def __init__(self) -> None:
        self.pauses: list[tuple[float, float]] = []
        self.end = 0.0
        self._moments, self._shares = [0.0, 1.0], [0.0, 1.0]
        self._tree: SpanTree | None = None
        self._latest = 0.0

    def follow(self, state: TurnState | None) -> None:
        if state is None or state.root is None:
            self._tree = None
            return
        start = state.root.started
        self.end = max(time.time() if state.active else state.latest, start + 0.001)
        # A new pause is either still going on, or has ended where the latest moment leapt.
        if state.tree is not self._tree or state.latest - self._latest > _LONG_PAUSE or state.paused():
            self.pauses = _pauses(state, self.end)
        self._tree, self._latest = state.tree, state.latest
        busy = max(self.end - start - sum(until - since for since, until in self.pauses), 0.001)
        self._moments, self._shares = [start], [0.0]
        for since, until in self.pauses:
            reached = self._shares[-1] + since - self._moments[-1]
            self._moments += [since, until]
            self._shares += [reached, reached + busy * _PAUSE_SHARE]
        self._shares.append(self._shares[-1] + self.end - self._moments[-1])
        self._moments.append(self.end)

    def share(self, moment: float) -> float:
        """From 0 at the start to 1 at the end."""
        after = min(max(bisect_right(self._moments, moment), 1), len(self._moments) - 1)
        (since, until), (low, high) = self._moments[after - 1 : after + 1], self._shares[after - 1 : after + 1]
        part = min(max((moment - since) / (until - since), 0.0), 1.0) if until > since else 1.0
        return (low + (high - low) * part) / self._shares[-1]

    def extent(self, span: Span) -> tuple[float, float]:
        return self.share(span.started), self.share(span.ended or self.end)


class Zoom:
    """The part of the timeline that is in sight, in shares of the whole."""

    def __init__(self) -> None:
        self.start, self.width = 0.0, 1.0

    def show(self, start: float, width: float) -> None:
        self.width = min(max(width, _NARROWEST), 1.0)
        self.start = min(max(start, 0.0), 1 - self.width)

    def scale(self, factor: float, around: float) -> None:
        """What is at `around`, from 0 to 1 across the column, stays there."""
        width = min(max(self.width / factor, _NARROWEST), 1.0)
        self.show(self.start + around * (self.width - width), width)

    def across(self, share: float) -> float:
        return (share - self.start) / self.width


def _pauses(state: TurnState, end: float) -> list[tuple[float, float]]:
    """The stretches in which no model, hook or tool was at work."""
    tree, pausing = state.tree, state.pausing()
    # Only the branches that hold a pausing step are opened; any other was at work from its start to its end.
    opened = {step.id: step for span in pausing for step in (span, *tree.ancestors(span))}
    steps = [child for span in opened.values() for child in tree.children(span) if child.id not in opened]
    # The debugger leaves its wait out of a step's own times.
    steps += [span for span in pausing if span.held and span.status != "paused" and _is_work(state, span)]
    working = sorted((span.started, span.ended or end) for span in steps if span.status != "waiting")
    pauses, reached = [], tree.roots[0].started if pausing else end
    for started, ended in [*working, (end, end)]:
        if started - reached > _LONG_PAUSE:
            pauses.append((reached, started))
        reached = max(reached, ended)
    return pauses


def _is_work(state: TurnState, span: Span) -> bool:
    return span.kind != "agent" and span.name not in PAUSING and not state.tree.children(span)
