"""Statistics as the bars of charts."""

from datetime import date, timedelta

from msgspec import Struct

from studio.core.usage import NO_USAGE, format_cost, format_duration, format_tokens
from studio.store.journal import Journal
from studio.traces.statistics import Figures, statistics
from studio.util.wording import counted

MEASURES = ("Spend", "Tokens", "Median latency", "Failures")
CHARTED_DAYS = 366
_IDLE = Figures(0, 0, None, None, NO_USAGE, 0.0, 0)


class Bar(Struct, frozen=True):
    """One measure of one group."""

    value: float  # as much as is known
    text: str
    unknown: bool = False  # there is more, of unknown size


class Group(Struct, frozen=True):
    """A day, an agent or a model."""

    name: str
    bars: tuple[Bar, ...]  # one for each of MEASURES


class Charts(Struct, frozen=True):
    """All that the Runs panel draws for one period."""

    total: Group
    tables: dict[str, list[Group]]  # by `day`, `agent` and `model`
    calendar: list[Group]  # the latest days, with the idle ones between them


def charts(journal: Journal, since: float | None, before: float | None, origin: str | None = None) -> Charts:
    """Read the statistics of a period, and format them as bars."""
    found = statistics(journal, since, before, origin)
    days = found.by_day
    last = max(days, default=date.min)
    length = min((last - min(days)).days + 1, CHARTED_DAYS) if days else 0
    calendar = [last - timedelta(back) for back in reversed(range(length))]
    tables = {
        "day": [_group(str(day), days[day], "turn") for day in reversed(days)],
        "agent": [_group(name, figures, "run") for name, figures in found.by_agent.items()],
        "model": [_group(name, figures, "call") for name, figures in found.by_model.items()],
    }
    total = _group("Total", found.total, "turn")
    calendar_groups = [_group(str(day), days.get(day, _IDLE), "turn") for day in calendar]
    return Charts(total, tables, calendar_groups)


def _group(name: str, figures: Figures, noun: str) -> Group:
    cost = format_cost(figures.usage.cost)
    median = figures.median_seconds
    if figures.unpriced_calls and figures.known_cost:
        cost = f"{format_cost(figures.known_cost)} + {figures.unpriced_calls:,} unpriced"
    latency = "" if median is None else f"{format_duration(median)} · p95 {format_duration(figures.p95_seconds or 0)}"
    bars = (
        Bar(figures.known_cost, cost, unknown=bool(figures.unpriced_calls)),
        Bar(figures.usage.tokens, format_tokens(figures.usage)),
        Bar(median or 0, latency or "none timed"),
        Bar(figures.failures, f"{figures.failures:,} of {counted(figures.count, noun)}"),
    )
    return Group(name, bars)
