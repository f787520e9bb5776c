"""Tokens, cost and time, and how they read."""

from datetime import datetime

from msgspec import Struct


class Usage(Struct, frozen=True, gc=False):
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
    return -(-characters // CHARS_PER_TOKEN)


def format_tokens(usage: Usage) -> str:
    count = usage.tokens
    text = str(count) if count < 1000 else f"{count / 1000:.1f}k" if count < 999_950 else f"{count / 1e6:.2f}M"
    return f"~{text}" if usage.estimated else text


def format_cost(cost: float | None) -> str:
    if cost is None:
        return "no price"
    if cost == 0:
        return "$0"
    return "<$0.001" if cost < 0.001 else f"${cost:.3f}" if cost < 10 else f"${cost:,.2f}"


def format_duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def iso_instant(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")
