"""What models cost and can do, from the table that litellm ships, read without importing litellm."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from studio.project.definitions import LlmInterface

_TIER = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


class Rates(Struct, frozen=True):
    """US dollars a token."""

    input: float
    output: float
    cache_read: float
    cache_write: float


class ModelFacts(Struct, frozen=True):
    provider: str
    tools: bool
    reasoning: bool
    efforts: tuple[str, ...]  # the thinking levels above `high` that it has
    context_window: int | None
    rates: tuple[tuple[int, Rates], ...]  # each for requests above that many input tokens, highest first


@cache
def _table() -> dict[str, msgspec.Raw]:
    spec = find_spec("litellm")
    try:
        data = Path((spec and spec.origin) or "").with_name("model_prices_and_context_window_backup.json").read_bytes()
    except (OSError, ValueError):
        return {}
    return msgspec.json.decode(data, type=dict[str, msgspec.Raw])


@cache
def model_facts(model: str) -> ModelFacts | None:
    """None for a model that the table does not know."""
    provider, _, name = model.replace("/responses/", "/").replace("/converse/", "/").partition("/")
    provider = provider.removesuffix("_chat")
    for key in (model, f"{provider}/{name}", name):
        if (raw := _table().get(key)) is not None:
            facts = _facts(msgspec.json.decode(raw))
            # A bare name belongs to one provider; another that hosts the same model has its own prices.
            if key != name or facts.provider.startswith(provider):
                return facts
    return None


def has_price(interface: LlmInterface) -> bool:
    return cost_of(interface, 1, 1) is not None


def cost_of(interface: LlmInterface, sent: int, made: int, cached: int = 0, cache_written: int = 0) -> float | None:
    """US dollars, or None when the price is unknown. `sent` includes the tokens read from and written to the cache."""
    if interface.model is None:
        return 0.0
    price = interface.price
    facts = model_facts(interface.model) if price is None or (price.input and (cached or cache_written)) else None
    listed = next((rates for above, rates in facts.rates if sent > above), None) if facts else None
    if price is not None:
        # The author's own price, with the provider's discount on cached tokens where that is known.
        own = price.input / 1e6
        read, write = (listed.cache_read, listed.cache_write) if listed and listed.input else (own, own)
        scale = own / listed.input if listed and listed.input else 1.0
        listed = Rates(own, price.output / 1e6, read * scale, write * scale)
    if listed is None:
        return None
    fresh = max(0, sent - cached - cache_written)
    return fresh * listed.input + made * listed.output + cached * listed.cache_read + cache_written * listed.cache_write


def _facts(entry: dict[str, Any]) -> ModelFacts:
    tiers = sorted((int(match[1]) for key in entry if (match := _TIER.fullmatch(key))), reverse=True)
    priced = "input_cost_per_token" in entry and "output_cost_per_token" in entry
    rates = [(tier * 1000, _rates(entry, f"_above_{tier}k_tokens")) for tier in tiers] if priced else []
    window = entry.get("max_input_tokens")
    return ModelFacts(
        provider=str(entry.get("litellm_provider")),
        tools=bool(entry.get("supports_function_calling")),
        reasoning=bool(entry.get("supports_reasoning")),
        efforts=tuple(level for level in ("xhigh", "max") if entry.get(f"supports_{level}_reasoning_effort")),
        context_window=window if isinstance(window, int) else None,
        rates=(*rates, (-1, _rates(entry, ""))) if priced else (),
    )


def _rates(entry: dict[str, Any], tier: str) -> Rates:
    def rate(key: str, default: float = 0.0) -> float:
        return float(entry.get(key + tier, entry.get(key, default)))

    fresh = rate("input_cost_per_token")
    return Rates(
        fresh,
        rate("output_cost_per_token"),
        rate("cache_read_input_token_cost", fresh),
        rate("cache_creation_input_token_cost") or fresh,
    )
