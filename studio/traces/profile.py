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
    kind: Literal["agent", "tool"]
    name: str
    calls: int = 0
    failures: int = 0
    seconds: float = 0.0
    usage: Usage = NO_USAGE


class TraceProfile:
    """The time and usage of each model call, hook and tool belong to the nearest run and the nearest call.

    So an agent's leave out its sub-agents', a hand-off's leave out those of the tools called below it, and no wait
    counts.
    """

    def __init__(self, tree: SpanTree, now: float | None = None) -> None:
        self._tree, self._now = tree, now
        self._agents: dict[str, Summary] = {}
        self._tools: dict[str, Summary] = {}
        nobody = Summary("tool", "")
        self._to_count = [(tree.roots, nobody, nobody)]

    def count(self, seconds: float = math.inf) -> list[Summary] | None:
        """The agents and then the tools, the slowest first. None if the time ran out: call again to go on."""
        until = time.monotonic() + seconds
        while self._to_count:
            self._add(*self._to_count.pop())
            if self._to_count and time.monotonic() >= until:
                return None
        summaries = [*self._agents.values(), *self._tools.values()]
        return sorted(summaries, key=lambda each: (each.kind, -each.seconds, each.name))

    def _add(self, siblings: list[Span], run: Summary, call: Summary) -> None:
        for span in siblings:
            kind, name, status, own = span.kind, span.name, span.status, call
            if kind == "agent" or kind == "tool":
                known = self._agents if kind == "agent" else self._tools
                own = known.get(name) or known.setdefault(name, Summary(kind, name))
                own.calls += status != "skipped"
                own.failures += status in ERRORS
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
