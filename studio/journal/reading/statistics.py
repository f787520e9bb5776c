"""Spend, tokens, latency and failures by day, agent and model, read from an index that holds no payload."""

from collections import defaultdict
from datetime import date, datetime
from functools import lru_cache
from math import ceil, fsum, inf

from msgspec import Struct

from studio.journal.database import record_reader
from studio.journal.places import key_of
from studio.journal.reading.finding import ERRORS
from studio.journal.records import Span
from studio.journal.store import Journal
from studio.journal.usage import Usage

UNKNOWN = "unknown"
_QUARTER_HOUR = 900  # every time zone's midnight falls on one
_span = record_reader(Span)


class Figures(Struct, frozen=True):
    """`count`, `failures` and the latencies are of turns for a day, runs for an agent, and calls for a model."""

    count: int
    failures: int
    median_seconds: float | None  # of those that have ended, without the time spent waiting for an answer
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

    def add(self, span: Span, worked: float) -> None:
        self.count += 1
        self.failures += span.status in ERRORS
        if span.ended is not None:
            self.seconds.append(worked or span.ended - span.started)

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
    sql = "SELECT subject, worked, span FROM steps WHERE counted >= ? AND counted < ?"
    rows = journal.database.rows(sql, (-inf if since is None else since, inf if before is None else before))
    total = _Tally()
    days: defaultdict[date, _Tally] = defaultdict(_Tally)
    agents: defaultdict[str, _Tally] = defaultdict(_Tally)
    models: defaultdict[str, _Tally] = defaultdict(_Tally)
    agent_of_run: dict[str, str] = {}
    day_of = lru_cache(None)(lambda quarter: datetime.fromtimestamp(quarter * _QUARTER_HOUR).date())
    for subject, worked, record in rows:
        span, subject = _span(record), subject or UNKNOWN
        day = days[day_of(span.started // _QUARTER_HOUR)]
        if span.kind == "agent":
            agent_of_run[span.id] = subject
            for tally in (agents[subject],) if "." in span.id else (agents[subject], day, total):
                tally.add(span, worked)
            continue
        (model := models[subject]).add(span, worked)
        if span.usage:
            run_id = span.id.rpartition(".")[0]
            agent = agent_of_run.get(run_id) or agent_of_run.setdefault(run_id, _agent_of(journal, run_id))
            for tally in (model, agents[agent], day, total):
                tally.usages.append(span.usage)
    by_day = {day: days[day].figures() for day in sorted(days)}
    return Statistics(total.figures(), by_day, _ranked(agents), _ranked(models))


def _agent_of(journal: Journal, run_id: str) -> str:
    """For a run that began before the period."""
    sql = "SELECT subject FROM steps WHERE trace_id = ? AND depth = ? AND key = ?"
    rows = journal.database.rows(sql, (run_id.partition(".")[0], run_id.count("."), key_of(run_id)))
    return (rows and rows[0][0]) or UNKNOWN


def _ranked(tallies: dict[str, _Tally]) -> dict[str, Figures]:
    figures = ((name, tally.figures()) for name, tally in tallies.items())
    return dict(sorted(figures, key=lambda item: (-item[1].usage.tokens, item[0])))
