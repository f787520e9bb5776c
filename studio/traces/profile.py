"""Where a trace's time and tokens went, by agent and by tool."""

import math
import time
from typing import Literal

from msgspec import Struct

from studio.core.records import Span
from studio.core.usage import NO_USAGE, Usage
from studio.traces.search import ERRORS
from studio.traces.tree import SpanTree


class Summary(Struct):
    """The totals of one agent or tool in a trace."""

    kind: Literal["agent", "tool"]
    name: str
    calls: int = 0
    failures: int = 0
    seconds: float = 0.0
    usage: Usage = NO_USAGE


class TraceProfile:
    """Adds up a trace by agent and by tool, in slices of time so that the window stays responsive.

    The time and usage of each model call, hook and tool belong to the nearest run and the nearest call above it.
    So an agent's figures leave out its sub-agents', a hand-off's leave out those of the tools called below it, and
    no wait counts.
    """

    def __init__(self, tree: SpanTree, now: float | None = None) -> None:
        self._tree = tree
        self._now = now
        self._agents: dict[str, Summary] = {}
        self._tools: dict[str, Summary] = {}
        no_owner = Summary("tool", "")  # takes the figures that no run or call is above
        self._to_count = [(tree.roots, no_owner, no_owner)]

    def count(self, seconds: float = math.inf) -> list[Summary] | None:
        """List the agents and then the tools, the slowest first.

        Returns None if `seconds` ran out: call again to go on.
        """
        until = time.monotonic() + seconds
        while self._to_count:
            self._add(*self._to_count.pop())
            if self._to_count and time.monotonic() >= until:
                return None
        summaries = [*self._agents.values(), *self._tools.values()]
        return sorted(summaries, key=lambda each: (each.kind, -each.seconds, each.name))

    def _add(self, siblings: list[Span], run: Summary, call: Summary) -> None:
        """Count some siblings, given the summaries of the nearest run and the nearest tool call above them."""
        for span in siblings:
            kind = span.kind
            own = call
            if kind == "agent" or kind == "tool":
                known = self._agents if kind == "agent" else self._tools
                own = known.get(span.name) or known.setdefault(span.name, Summary(kind, span.name))
                if span.status != "skipped":
                    own.calls += 1
                if span.status in ERRORS:
                    own.failures += 1
            if kind == "agent":
                self._to_count.append((self._tree.children(span), own, call))
            elif children := self._tree.children(span):
                self._to_count.append((children, run, own))
            else:
                seconds = self._tree.seconds(span, self._now)
                run.seconds += seconds
                own.seconds += seconds
            if span.usage:
                run.usage += span.usage
                own.usage += span.usage
