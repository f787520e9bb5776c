"""Tokens, cost and time, and how they read."""

import math
from datetime import datetime

from msgspec import Struct


class Usage(Struct, frozen=True, gc=False):
    """The tokens and the cost of one or more model calls."""

    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0
    cost: float | None = 0.0  # US dollars; None when a price is unknown
    cached_tokens: int = 0
    estimated: bool = False  # the provider did not say, so some tokens were counted here

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.cached_tokens + other.cached_tokens,
            self.estimated or other.estimated,
        )


NO_USAGE = Usage()
CHARS_PER_TOKEN = 4


def estimate_tokens(characters: int) -> int:
    return math.ceil(characters / CHARS_PER_TOKEN)


def format_tokens(usage: Usage) -> str:
    """Write a count such as `950`, `1.2k` or `3.40M`. An estimate starts with `~`."""
    count = usage.tokens
    if count < 1000:
        text = str(count)
    elif count < 999_950:
        text = f"{count / 1000:.1f}k"
    else:
        text = f"{count / 1e6:.2f}M"
    return f"~{text}" if usage.estimated else text


def format_cost(cost: float | None) -> str:
    if cost is None:
        return "no price"
    if cost == 0:
        return "$0"
    if cost < 0.001:
        return "<$0.001"
    return f"${cost:.3f}" if cost < 10 else f"${cost:,.2f}"


def format_duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def iso_instant(seconds: float) -> str:
    """Write seconds since the epoch as local time in ISO 8601."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
