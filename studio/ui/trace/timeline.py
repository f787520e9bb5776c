"""Where a moment falls on a trace's timeline."""

import time
from bisect import bisect_right

from studio.journal.records import Span
from studio.journal.tree import SpanTree
from studio.ui.running.turns import TurnState

_LONG_PAUSE = 2.0  # seconds
_PAUSE_SHARE = 0.06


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
        # Finding pauses reads every span, and a new one can only have ended where the latest moment leapt.
        if state.tree is not self._tree or state.latest - self._latest > _LONG_PAUSE:
            self.pauses = _pauses(state, self.end) if state.has_paused else []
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


def _pauses(state: TurnState, end: float) -> list[tuple[float, float]]:
    """The stretches in which no model, hook or tool was at work."""
    working = sorted(
        (span.started, span.ended or end)
        for span in state.tree.spans.values()
        if span.kind != "agent" and span.status != "waiting" and not state.may_pause(span)
        if not state.tree.children(span)
    )
    pauses, reached = [], working[0][0] if working else end
    for started, ended in [*working, (end, end)]:
        if started - reached > _LONG_PAUSE:
            pauses.append((reached, started))
        reached = max(reached, ended)
    return pauses
