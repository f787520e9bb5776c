"""Our figures equal those of two independent calculators: genai-prices, with its own data, and litellm's."""

import json
from datetime import UTC, datetime

import genai_prices
import msgspec
import pytest

from scripts import price_changes
from studio.models.prices import PRICE_CHANGES_FILE, cost_of, table
from studio.models.rates import Terms
from studio.models.transports.litellm_chat import load
from studio.project.definitions import LlmInterface

MONDAY = datetime(2027, 1, 4, 2, tzinfo=UTC)
ORACLE_PROVIDERS = {"anthropic": "anthropic", "openai": "openai", "gemini": "google", "deepseek": "deepseek"}
# Where the two sets of data differ, and not the arithmetic.
DISPUTED = ("deepseek-v3.2", "ft:", "-search-")


def cost(model, *tokens, at=MONDAY, **more):
    return cost_of(LlmInterface("x", model), *tokens, at=at.timestamp(), **more)


def chat_models(providers):
    for key, raw in table().items():
        entry = msgspec.json.decode(raw)
        provider = entry.get("litellm_provider")
        is_current = entry.get("deprecation_date", "9") > MONDAY.date().isoformat()
        if provider in providers and entry.get("mode") in ("chat", "responses") and is_current:
            name = key.removeprefix(f"{provider}/")
            if cost(f"{provider}/{name}", 1, 1):
                yield provider, name, entry


@pytest.mark.parametrize("at", [datetime(2026, 12, 30, 12, tzinfo=UTC), MONDAY, MONDAY.replace(hour=12)])
@pytest.mark.parametrize("input_tokens", [10_000, 150_000, 300_000])
def test_costs_equal_those_of_genai_prices(at, input_tokens):
    compared = 0
    different = {}
    for provider, name, entry in chat_models(ORACLE_PROVIDERS):
        if any(part in name for part in DISPUTED) or input_tokens > entry.get("max_input_tokens", 0):
            continue
        written, for_an_hour = (3000, 1000) if provider == "anthropic" else (0, 0)
        usage = genai_prices.Usage(
            input_tokens=input_tokens,
            output_tokens=700,
            cache_read_tokens=2000,
            cache_write_tokens=written,
            cache_write_1h_tokens=for_an_hour,
        )
        try:
            theirs = genai_prices.calc_price(
                usage, name, provider_id=ORACLE_PROVIDERS[provider], genai_request_timestamp=at
            )
        except LookupError:
            continue
        compared += 1
        ours = cost(f"{provider}/{name}", input_tokens, 700, 2000, written, written_for_an_hour=for_an_hour, at=at)
        if ours != pytest.approx(float(theirs.total_price)):
            different[name] = (ours, float(theirs.total_price))
    assert not different
    assert compared > 60


@pytest.mark.parametrize("tier", ["", "flex", "priority"])
@pytest.mark.parametrize("input_tokens", [10_000, 200_000, 300_000])
def test_costs_equal_those_of_litellms_calculator(tier, input_tokens):
    litellm = load()
    corrected = json.loads(PRICE_CHANGES_FILE.read_bytes())
    providers = ("anthropic", "openai", "gemini", "azure", "xai", "mistral", "groq", "dashscope", "together_ai")
    compared = 0
    different = {}
    for provider, name, entry in chat_models(providers):
        model = f"{provider}/{name}"
        if model in corrected or "off_peak_pricing" in entry or "scheduled_pricing" in entry:
            continue  # litellm's calculator goes by the clock
        usage = litellm.Usage(
            prompt_tokens=input_tokens,
            completion_tokens=700,
            total_tokens=input_tokens + 700,
            prompt_tokens_details={"cached_tokens": 2000 if "cache_read_input_token_cost" in entry else 0},
            completion_tokens_details={"reasoning_tokens": 300},
        )
        theirs = sum(
            litellm.cost_per_token(model, custom_llm_provider=provider, usage_object=usage, service_tier=tier or None)
        )
        cached = usage.prompt_tokens_details.cached_tokens
        ours = cost(model, input_tokens, 700, cached, reasoning=300, terms=Terms(tier))
        compared += 1
        if ours != pytest.approx(theirs):
            different[model] = (ours, theirs)
    assert not different
    assert compared > 400


def test_the_price_changes_are_those_of_the_installed_libraries():
    assert json.loads(PRICE_CHANGES_FILE.read_bytes()) == price_changes.current(), "Run scripts/price_changes.py"


def test_a_scheduled_price_begins_at_its_instant():
    model = "databricks/databricks-grok-4-6"
    assert cost(model, 10**6, 0, at=datetime(2027, 2, 1, 7, 59, tzinfo=UTC)) == pytest.approx(2, rel=1e-4)
    assert cost(model, 10**6, 0, at=datetime(2027, 2, 1, 8, tzinfo=UTC)) == pytest.approx(2.5, rel=1e-4)


@pytest.mark.parametrize(
    ("day", "hour", "dollars"), [(4, 0, 0.15), (4, 1, 0.3), (4, 4, 0.15), (4, 23, 0.15), (9, 2, 0.15)]
)
def test_deepseek_is_cheaper_off_peak_and_at_weekends(day, hour, dollars):
    assert cost("deepseek/deepseek-flash", 10**6, 0, at=MONDAY.replace(day=day, hour=hour)) == pytest.approx(dollars)


def test_every_entry_of_the_table_can_be_read(caplog):
    costs = [cost(key, 300_000, 10, terms=Terms("flex", "fast", "us")) for key in table() if key != "sample_spec"]
    assert not caplog.records
    assert sum(found is not None and found >= 0 for found in costs) > 4000
