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
    """`count`, `failures` and the latencies are of turns for a day, runs for an agent, and calls for a model."""

    count: int
    failures: int
    median_seconds: float | None  # of those that have ended, each with the time that its trace shows
    p95_seconds: float | None
    usage: Usage  # its cost is None when any price is unknown
    known_cost: float  # of the calls that have a price: a lower bound
    unpriced_calls: int


class Statistics(Struct, frozen=True):
    total: Figures
    by_day: dict[date, Figures]  # local days on which something ran, in order
    by_agent: dict[str, Figures]  # by id, each without its sub-agents' usage; the most tokens first
    by_model: dict[str, Figures]


class _Tally:
    def __init__(self) -> None:
        self.count = self.failures = 0
        self.seconds: list[float] = []
        self.usages: list[Usage] = []

    def add(self, has_failed: bool, seconds: float | None, usage: Usage | None = None) -> None:
        self.count += 1
        self.failures += has_failed
        if seconds is not None:
            self.seconds.append(seconds)
        if usage:
            self.usages.append(usage)

    def figures(self) -> Figures:
        seconds, usages = sorted(self.seconds), self.usages
        median, p95 = (seconds[ceil(share * len(seconds)) - 1] if seconds else None for share in (0.5, 0.95))
        costs = [usage.cost for usage in usages if usage.cost is not None]
        known, unpriced = fsum(costs), len(usages) - len(costs)
        total = Usage(
            sum(usage.input_tokens for usage in usages),
            sum(usage.output_tokens for usage in usages),
            None if unpriced else known,
            sum(usage.cached_tokens for usage in usages),
            any(usage.estimated for usage in usages),
        )
        return Figures(self.count, self.failures, median, p95, total, known, unpriced)


def statistics(journal: Journal, since: float | None = None, before: float | None = None) -> Statistics:
    """Of the steps that began in that time. Imported steps, and those that a fork kept, were not spent here."""
    total = _Tally()
    days: defaultdict[date, _Tally] = defaultdict(_Tally)
    agents: defaultdict[str, _Tally] = defaultdict(_Tally)
    models: defaultdict[str, _Tally] = defaultdict(_Tally)
    day_of = lru_cache(None)(lambda quarter: datetime.fromtimestamp(quarter * _QUARTER_HOUR).date())
    for batch in journal.counted_spans(-inf if since is None else since, inf if before is None else before):
        tree = SpanTree(batch.spans)  # a run's time is that of its steps
        subjects = batch.subjects
        for span in batch.counted:
            day, subject = days[day_of(span.started // _QUARTER_HOUR)], subjects.get(span.id, UNKNOWN)
            seconds = tree.seconds(span) if span.ended and tree.is_timed(span) else None
            has_failed = span.status in ERRORS
            if span.kind == "agent":
                for tally in (agents[subject],) if span.parent_id else (agents[subject], day, total):
                    tally.add(has_failed, seconds)
                continue
            if segments := span.fell_back and expect(journal.named_step(span.id), ModelCall).fallback_segments:
                for segment in segments:
                    models[segment.model].add(has_failed or segment is not segments[-1], segment.seconds, segment.usage)
            else:
                models[subject].add(has_failed, seconds, span.usage)
            if span.usage:
                for tally in (agents[subjects.get(span.parent_id or "", UNKNOWN)], day, total):
                    tally.usages.append(span.usage)
    by_day = {day: days[day].figures() for day in sorted(days)}
    return Statistics(total.figures(), by_day, _ranked(agents), _ranked(models))


def _ranked(tallies: dict[str, _Tally]) -> dict[str, Figures]:
    figures = ((name, tally.figures()) for name, tally in tallies.items())
    return dict(sorted(figures, key=lambda item: (-item[1].usage.tokens, item[0])))
