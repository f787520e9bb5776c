"""Where a trace's time and tokens went, by agent and by tool."""

import math
import time
from typing import Literal

from msgspec import Struct

from studio.journal.reading.finding import ERRORS
from studio.journal.records import Span
from studio.journal.tree import SpanTree
from studio.journal.usage import NO_USAGE, Usage

QUESTIONS = ("ask_user", "approval")
PAUSING = frozenset((*QUESTIONS, "run_subtask", "delegate_task", "answer_subagent"))  # these wait, and do no work
_IDLE = frozenset({"waiting", "paused"})
_CUT_OFF = frozenset({"stopped", "interrupted"})  # at a breakpoint, such a step's time is that of the pause


def is_work(span: Span) -> bool:
    """Whether the time of a step with none under it was spent working."""
    return span.name not in PAUSING and span.status not in _IDLE and not (span.held and span.status in _CUT_OFF)


def time_at_work(tree: SpanTree, *, added_up: bool) -> dict[str, float]:
    """By span: for how long some model call, hook or tool was at work in it, or, `added_up`, the sum of their times."""
    seconds: dict[str, float] = {}

    def stretches(span: Span) -> list[tuple[float, float]]:
        if not (children := tree.children(span)):
            found = [(span.started, span.ended)] if span.ended and span.kind != "agent" and is_work(span) else []
            seconds[span.id] = max(found[0][1] - span.started, 0.0) if found else 0.0
            return found
        found = [stretch for child in children for stretch in stretches(child)]
        if span.name == "delegate_task" and span.kind == "tool":  # nothing waits for its task
            found = []
        total, reached = 0.0, -math.inf
        for start, end in sorted(found):
            if not added_up and start < reached:
                start = reached
            if end > start:
                total, reached = total + (end - start), end
        seconds[span.id] = total
        return found

    for root in tree.roots:
        stretches(root)
    return seconds


class Summary(Struct):
    kind: Literal["agent", "tool"]
    name: str
    calls: int = 0
    failures: int = 0
    seconds: float = 0.0
    usage: Usage = NO_USAGE


class Tally:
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
            elif is_work(span):
                seconds = (span.ended or self._now or span.started) - span.started
                run.seconds += seconds
                own.seconds += seconds
            if span.usage:
                run.usage += span.usage
                own.usage += span.usage
