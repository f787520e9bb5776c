"""What models cost and can do, from the table that litellm ships, read without importing litellm."""

import logging
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from studio.project.definitions import LlmInterface

log = logging.getLogger(__name__)

_TIER = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


class Rates(Struct, frozen=True):
    """US dollars a token."""

    input: float
    output: float
    cache_read: float
    cache_write: float


class ModelFacts(Struct, frozen=True):
    """What litellm's table says of one model."""

    provider: str
    tools: bool
    reasoning: bool
    efforts: tuple[str, ...]  # the thinking levels above `high` that it has
    context_window: int | None
    rates: tuple[tuple[int, Rates], ...]  # each for requests above that many input tokens, highest first


@cache
def _table() -> dict[str, msgspec.Raw]:
    """Read the table from litellm's file. The public `litellm.model_cost` needs an import that takes 2 s and 220 MB."""
    spec = find_spec("litellm")
    try:
        package = Path((spec and spec.origin) or "")
        data = package.with_name("model_prices_and_context_window_backup.json").read_bytes()
    except (OSError, ValueError) as error:
        log.info("No model has a known price, because litellm's table cannot be read: %s", error)
        return {}
    return msgspec.json.decode(data, type=dict[str, msgspec.Raw])


@cache
def model_facts(model: str) -> ModelFacts | None:
    """Look a model up in the table. None for one that it does not know."""
    provider, _, name = model.replace("/responses/", "/").replace("/converse/", "/").partition("/")
    provider = provider.removesuffix("_chat")
    for key in (model, f"{provider}/{name}", name):
        raw = _table().get(key)
        if raw is not None:
            facts = _facts(msgspec.json.decode(raw))
            # A bare name belongs to one provider; another that hosts the same model has its own prices.
            if key != name or facts.provider.startswith(provider):
                return facts
    return None


def has_price(interface: LlmInterface) -> bool:
    return cost_of(interface, 1, 1) is not None


def cost_of(
    interface: LlmInterface, input_tokens: int, output_tokens: int, cached: int = 0, cache_written: int = 0
) -> float | None:
    """Give a request's cost in US dollars, or None when the price is unknown.

    `input_tokens` includes those read from and written to the cache.
    """
    if interface.model is None:
        return 0.0
    price = interface.price
    needs_table = price is None or (price.input and (cached or cache_written))
    rates = _listed_rates(interface.model, input_tokens) if needs_table else None
    if price is not None:
        rates = _own_rates(price.input / 1e6, price.output / 1e6, rates)
    if rates is None:
        return None
    uncached = max(0, input_tokens - cached - cache_written)
    return (
        uncached * rates.input
        + output_tokens * rates.output
        + cached * rates.cache_read
        + cache_written * rates.cache_write
    )


def _listed_rates(model: str, input_tokens: int) -> Rates | None:
    facts = model_facts(model)
    if facts is None:
        return None
    return next((rates for above, rates in facts.rates if input_tokens > above), None)


def _own_rates(input_rate: float, output_rate: float, listed: Rates | None) -> Rates:
    """Give the author's own price, with the provider's discount on cached tokens where that is known."""
    if listed is None or not listed.input:
        return Rates(input_rate, output_rate, cache_read=input_rate, cache_write=input_rate)
    scale = input_rate / listed.input
    return Rates(input_rate, output_rate, listed.cache_read * scale, listed.cache_write * scale)


def _facts(entry: dict[str, Any]) -> ModelFacts:
    tiers = sorted((int(match[1]) for key in entry if (match := _TIER.fullmatch(key))), reverse=True)
    rates = []
    if "input_cost_per_token" in entry and "output_cost_per_token" in entry:
        rates = [(tier * 1000, _rates(entry, f"_above_{tier}k_tokens")) for tier in tiers]
        rates.append((-1, _rates(entry, "")))
    window = entry.get("max_input_tokens")
    return ModelFacts(
        provider=str(entry.get("litellm_provider")),
        tools=bool(entry.get("supports_function_calling")),
        reasoning=bool(entry.get("supports_reasoning")),
        efforts=tuple(level for level in ("xhigh", "max") if entry.get(f"supports_{level}_reasoning_effort")),
        context_window=window if isinstance(window, int) else None,
        rates=tuple(rates),
    )


def _rates(entry: dict[str, Any], tier: str) -> Rates:
    def rate(key: str, default: float = 0.0) -> float:
        return float(entry.get(key + tier, entry.get(key, default)))

    uncached = rate("input_cost_per_token")
    return Rates(
        uncached,
        rate("output_cost_per_token"),
        rate("cache_read_input_token_cost", uncached),
        rate("cache_creation_input_token_cost") or uncached,
    )
