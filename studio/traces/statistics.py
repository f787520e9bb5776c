"""Spend, tokens, latency and failures by day, agent and model. Only a call that fell back has its payload read."""

from collections import defaultdict
from datetime import date, datetime
from functools import lru_cache
from math import ceil, fsum, inf

from msgspec import Struct

from studio.core.steps import ModelCall, expect
from studio.core.usage import Usage
from studio.store.journal import Journal
from studio.traces.search import ERRORS
from studio.traces.tree import SpanTree

UNKNOWN = "unknown"
_QUARTER_HOUR = 900  # every time zone's midnight falls on one


class Figures(Struct, frozen=True):
    """The totals of one group.

    `count`, `failures` and the latencies are of turns for a day, runs for an agent, and calls for a model.
    """

    count: int
    failures: int
    median_seconds: float | None  # of those that have ended, each with the time that its trace shows
    p95_seconds: float | None
    usage: Usage  # its cost is None when any price is unknown
    known_cost: float  # of the calls that have a price: a lower bound
    unpriced_calls: int


class Statistics(Struct, frozen=True):
    """The figures of a period, in all and by group."""

    total: Figures
    by_day: dict[date, Figures]  # local days on which something ran, in order
    by_agent: dict[str, Figures]  # by id, each without its sub-agents' usage; the most tokens first
    by_model: dict[str, Figures]


class _Accumulator:
    def __init__(self) -> None:
        self.count = self.failures = 0
        self.seconds: list[float] = []
        self.usages: list[Usage] = []

    def add(self, has_failed: bool, seconds: float | None, usage: Usage | None = None) -> None:
        self.count += 1
        if has_failed:
            self.failures += 1
        if seconds is not None:
            self.seconds.append(seconds)
        if usage:
            self.usages.append(usage)

    def figures(self) -> Figures:
        seconds = sorted(self.seconds)
        median = _percentile(seconds, 0.5)
        p95 = _percentile(seconds, 0.95)
        usages = self.usages
        costs = [usage.cost for usage in usages if usage.cost is not None]
        known = fsum(costs)
        unpriced = len(usages) - len(costs)
        total = Usage(
            input_tokens=sum(usage.input_tokens for usage in usages),
            output_tokens=sum(usage.output_tokens for usage in usages),
            cost=None if unpriced else known,
            cached_tokens=sum(usage.cached_tokens for usage in usages),
            estimated=any(usage.estimated for usage in usages),
        )
        return Figures(self.count, self.failures, median, p95, total, known, unpriced)


def _percentile(ascending: list[float], share: float) -> float | None:
    return ascending[ceil(share * len(ascending)) - 1] if ascending else None


def statistics(
    journal: Journal, since: float | None = None, before: float | None = None, origin: str | None = None
) -> Statistics:
    """Add up the steps that began in a period, in the chats of one origin or else in all but experiments.

    Imported steps, and those that a fork kept, were not spent here.
    """
    total = _Accumulator()
    days: defaultdict[date, _Accumulator] = defaultdict(_Accumulator)
    agents: defaultdict[str, _Accumulator] = defaultdict(_Accumulator)
    models: defaultdict[str, _Accumulator] = defaultdict(_Accumulator)
    day_of = lru_cache(None)(lambda quarter: datetime.fromtimestamp(quarter * _QUARTER_HOUR).date())
    for batch in journal.counted_spans(-inf if since is None else since, inf if before is None else before, origin):
        tree = SpanTree(batch.spans)  # a run's time is that of its steps
        subjects = batch.subjects
        for span in batch.counted:
            day = days[day_of(span.started // _QUARTER_HOUR)]
            subject = subjects.get(span.id, UNKNOWN)  # the agent's id or the model's name
            seconds = tree.seconds(span) if span.ended and tree.is_timed(span) else None
            has_failed = span.status in ERRORS
            if span.kind == "agent":
                agents[subject].add(has_failed, seconds)
                if not span.parent_id:  # a turn
                    day.add(has_failed, seconds)
                    total.add(has_failed, seconds)
                continue
            segments = expect(journal.named_step(span.id), ModelCall).fallback_segments if span.fell_back else None
            if segments:
                for segment in segments:
                    was_given_up = segment is not segments[-1]
                    models[segment.model].add(has_failed or was_given_up, segment.seconds, segment.usage)
            else:
                models[subject].add(has_failed, seconds, span.usage)
            if span.usage:
                caller = subjects.get(span.parent_id or "", UNKNOWN)
                for accumulator in (agents[caller], day, total):
                    accumulator.usages.append(span.usage)
    by_day = {day: days[day].figures() for day in sorted(days)}
    return Statistics(total.figures(), by_day, _ranked(agents), _ranked(models))


def _ranked(accumulators: dict[str, _Accumulator]) -> dict[str, Figures]:
    """Order the groups by tokens, the most first, and then by name."""
    figures = {name: accumulator.figures() for name, accumulator in accumulators.items()}
    names = sorted(figures, key=lambda name: (-figures[name].usage.tokens, name))
    return {name: figures[name] for name in names}
