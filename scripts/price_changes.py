"""Writes the dated prices that litellm's table lacks. After upgrading either library: python scripts/price_changes.py

genai-prices records when each price starts. Where litellm's table has one of a model's earlier prices, the later ones
are written in the table's own `scheduled_pricing` form.
"""

import json
import re
from datetime import UTC, datetime, time
from typing import Any

import msgspec
from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices

from studio.models import rates
from studio.models.prices import PRICE_CHANGES_FILE, table
from studio.models.rates import Entry

_UNITS = {
    rates.INPUT: "input_mtok",
    rates.OUTPUT: "output_mtok",
    rates.REASONING: "output_mtok",
    rates.CACHE_READ: "cache_read_mtok",
    rates.CACHE_WRITE_1H: "cache_write_1h_mtok",
    rates.CACHE_WRITE: "cache_write_mtok",
}
_RATE_KEY = re.compile(rf"({'|'.join(_UNITS)})(?:_above_(\d+)k_tokens)?(?:_(?:flex|balanced|priority|ultrafast))?")
# litellm's names for providers, where genai-prices does not recognise them.
_PROVIDERS = {"bedrock_converse": "aws", "moonshot": "moonshotai"}


def counterpart(key: str, entry: Entry) -> ModelInfo | None:
    """Find the model of genai-prices that an entry of litellm's table describes."""
    name = str(entry.get("litellm_provider"))
    providers = get_snapshot().providers
    provider = find_provider_by_id(providers, _PROVIDERS.get(name, name))
    return provider.find_model(key.removeprefix(name.partition("-")[0] + "/")) if provider else None


def _rate(prices: ModelPrice, unit: str, input_tokens: int = 0) -> float:
    """Give US dollars a token, or 0 for a unit that has no price."""
    price = getattr(prices, unit, None)
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)
    return _rounded(float(price or 0) / 1e6)


def _rounded(rate: float) -> float:
    return float(f"{rate:.9g}")


def _changed_rates(entry: Entry, old: ModelPrice, new: ModelPrice) -> Entry:
    """Give the entry's rates after a change. Each service tier keeps its proportion to the standard rate."""
    changed = {}
    for key, listed in entry.items():
        if found := _RATE_KEY.fullmatch(key):
            unit = _UNITS[found[1]]
            input_tokens = int(found[2] or 0) * 1000 + 1
            if (before := _rate(old, unit, input_tokens)) and (after := _rate(new, unit, input_tokens)):
                changed[key] = _rounded(listed * after / before)
    return changed


def _later_prices(entry: Entry, model: ModelInfo) -> list[Entry]:
    if not isinstance(model.prices, list):
        return []
    listed = (_rounded(entry[rates.INPUT]), _rounded(entry[rates.OUTPUT]))
    listed_prices = None
    changes: list[Entry] = []
    for period in model.prices:
        if not isinstance(period.constraint, StartDateConstraint | None):
            return []  # litellm's table is better at times of day, because it also has the days of the week
        if (_rate(period.prices, "input_mtok"), _rate(period.prices, "output_mtok")) == listed:
            listed_prices = period.prices
            changes = []
        elif listed_prices and period.constraint:
            start = datetime.combine(period.constraint.start_date, time(), UTC)
            changes.append({"effective_at": start.isoformat(), **_changed_rates(entry, listed_prices, period.prices)})
    return changes


def current() -> dict[str, Any]:
    """Compare the two installed libraries."""
    found = {}
    for key, raw in sorted(table().items()):
        entry = msgspec.json.decode(raw)
        if entry.get("mode") not in ("chat", "responses") or rates.INPUT not in entry or rates.OUTPUT not in entry:
            continue
        # OpenRouter's prices move back and forth by the day, and it reports each request's cost.
        if "scheduled_pricing" in entry or key.startswith("openrouter/"):
            continue
        if (model := counterpart(key, entry)) and (changes := _later_prices(entry, model)):
            found[key] = {"listed": [entry[rates.INPUT], entry[rates.OUTPUT]], "scheduled_pricing": changes}
    return found


if __name__ == "__main__":
    PRICE_CHANGES_FILE.write_text(json.dumps(current(), indent=1) + "\n", "utf-8")
