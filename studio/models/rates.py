"""Chooses a request's rates from one entry of litellm's table.

An entry spells each condition into the key of a rate. With 300,000 input tokens on the `flex` service tier, the output
rate is `output_cost_per_token_above_272k_tokens_flex`. Before that, `scheduled_pricing` replaces keys from a date on,
and `tiered_pricing` by the number of input tokens. `off_peak_pricing` replaces them at some hours of the week.
"""

from bisect import bisect_left, bisect_right
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec import Struct

from studio.util.lazy import lazy_pattern

Entry = dict[str, Any]

INPUT = "input_cost_per_token"
OUTPUT = "output_cost_per_token"
CACHE_READ = "cache_read_input_token_cost"
CACHE_WRITE = "cache_creation_input_token_cost"
CACHE_WRITE_1H = "cache_creation_input_token_cost_above_1hr"
REASONING = "output_cost_per_reasoning_token"

_LONG_PROMPT = lazy_pattern(rf"{INPUT}_above_(\d+)k_tokens")
_SERVICE_TIERS = {
    "flex": "_flex",
    "balanced": "_balanced",
    "priority": "_priority",
    "fast": "_priority",
    "ultrafast": "_ultrafast",
}
_MINUTES_A_DAY = 24 * 60


class Rates(Struct, frozen=True):
    """US dollars a token."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    reasoning: float


class Terms(Struct, frozen=True):
    """How a request was served, in the provider's words. Empty is the standard."""

    service_tier: str = ""
    speed: str = ""
    region: str = ""


class _Window(NamedTuple):
    """Some hours of some days, in UTC. It may run past midnight."""

    weekdays: tuple[int, ...]  # Monday is 1
    first_minute: int
    minutes: int

    def holds(self, moment: datetime) -> bool:
        since_start = (moment.hour * 60 + moment.minute - self.first_minute) % _MINUTES_A_DAY
        return since_start < self.minutes and moment.isoweekday() in self.weekdays


class PriceList:
    """All the rates of one model."""

    def __init__(self, entry: Entry) -> None:
        self._starts: list[float] = []
        self._periods = [_Period(entry)]
        for change in sorted(entry.get("scheduled_pricing", ()), key=_effective_at):
            entry = {key: value for key, value in (entry | change).items() if value is not None}
            self._starts.append(_effective_at(change))
            self._periods.append(_Period(entry))

    def rates(self, input_tokens: int, terms: Terms, at: float) -> Rates | None:
        """Give the rates of a request at a time in seconds since the epoch. None if the model has no price."""
        return self._periods[bisect_right(self._starts, at)].rates(input_tokens, terms, at)


class _Period:
    """The rates between two changes of price."""

    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._ranges = sorted((tier for tier in entry.get("tiered_pricing", ()) if "range" in tier), key=_range_start)
        if self._ranges:
            self._thresholds = [_range_start(tier) for tier in self._ranges[1:]]
        else:
            self._thresholds = sorted(int(found[1]) * 1000 for key in entry if (found := _LONG_PROMPT.fullmatch(key)))
        # xAI's higher rate begins at the threshold, and the others' above it.
        self._thresholds_passed = bisect_right if entry.get("litellm_provider") == "xai" else bisect_left
        self._off_peak = _windows(entry.get("off_peak_pricing", {}))
        self._chosen: dict[tuple[int, str, float, bool], Rates | None] = {}

    def rates(self, input_tokens: int, terms: Terms, at: float) -> Rates | None:
        is_off_peak = False
        if self._off_peak:
            moment = datetime.fromtimestamp(at, UTC)
            is_off_peak = any(window.holds(moment) for window in self._off_peak)
        factors = self._entry.get("provider_specific_entry", {})
        conditions = (
            self._thresholds_passed(self._thresholds, input_tokens),
            _SERVICE_TIERS.get(terms.service_tier.lower(), ""),
            factors.get(terms.speed, 1) * factors.get(terms.region.lower(), 1),
            is_off_peak,
        )
        if conditions not in self._chosen:
            self._chosen[conditions] = self._choose(*conditions)
        return self._chosen[conditions]

    def _choose(self, thresholds_passed: int, tier: str, factor: float, is_off_peak: bool) -> Rates | None:
        entry = self._entry
        length = ""
        if self._ranges:
            entry = entry | self._ranges[thresholds_passed]
        elif thresholds_passed:
            length = f"_above_{self._thresholds[thresholds_passed - 1] // 1000}k_tokens"
        off_peak = entry["off_peak_pricing"] if is_off_peak else {}

        def rate(key: str) -> float | None:
            if key in off_peak:
                return float(off_peak[key]) * factor
            for spelling in (key + length + tier, key + length, key + tier, key):
                if entry.get(spelling) is not None:
                    return float(entry[spelling]) * factor
            return None

        input_rate = rate(INPUT)
        output_rate = rate(OUTPUT)
        if input_rate is None or output_rate is None:
            return None
        cache_read = rate(CACHE_READ)
        cache_write = rate(CACHE_WRITE) or input_rate
        # Where the table only repeats the output rate for reasoning, it leaves out the other conditions.
        reasoning_differs = entry.get(REASONING) not in (None, entry.get(OUTPUT))
        return Rates(
            input=input_rate,
            output=output_rate,
            cache_read=input_rate if cache_read is None else cache_read,
            cache_write=cache_write,
            cache_write_1h=rate(CACHE_WRITE_1H) or cache_write,
            reasoning=(reasoning_differs and rate(REASONING)) or output_rate,
        )


def _effective_at(change: Entry) -> float:
    return datetime.fromisoformat(change["effective_at"]).timestamp()


def _range_start(tier: Entry) -> int:
    return int(tier["range"][0])


def _windows(off_peak: Entry) -> list[_Window]:
    """Read hours such as `16:30-00:30`. A span that ends where it starts is the whole day."""
    windows = []
    for rule in (off_peak, *off_peak.get("windows", ())):
        spans = rule.get("hours_utc", ())
        for span in [spans] if isinstance(spans, str) else spans:
            start, end = (int(clock[:2]) * 60 + int(clock[3:]) for clock in span.split("-"))
            minutes = (end - start) % _MINUTES_A_DAY or _MINUTES_A_DAY
            windows.append(_Window(tuple(rule.get("weekdays", range(1, 8))), start, minutes))
    return windows
