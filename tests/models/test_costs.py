"""A reply's cost, from what its provider reports."""

import subprocess
import sys

import pytest

from studio.models.metering import usage_of
from studio.models.token_counts import anthropic_counts, responses_counts
from studio.project.definitions import LlmInterface, Price
from tests.support.provider import DONE, chunks, delta, ending

TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
LISTED = 1000 * 2.5e-6 + 100 * 15e-6  # of TOKENS on gpt-5.4


@pytest.fixture
def used(ask_directly, provider):
    async def used(usage, model="openai/gpt-5.4", **interface):
        ask_directly.define(model=model, **interface)
        provider.respond = lambda request: chunks(delta(content="Hi"), *ending(usage=usage))
        await ask_directly()
        return ask_directly.seen.usages[0]

    return used


def metered(model, counts):
    return usage_of(LlmInterface("x", model), counts, received=2, finished=True, estimate_input=lambda: 0)


@pytest.mark.parametrize(
    "reported",
    [
        {"cost": 0.25},
        {"cost": {"request_cost": 0.005, "total_cost": 0.25}},
        {"cost": 0.05, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}},
        {"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.2}},
        {"cost_in_usd_ticks": 2_500_000_000},
        {"estimated_cost": 0.25},
    ],
)
async def test_the_cost_that_a_provider_reports_is_taken(used, reported):
    assert (await used(TOKENS | reported)).cost == pytest.approx(0.25)


@pytest.mark.parametrize("cost", [-1, "free", True, [], {"total_cost": None}, 1e300])
async def test_a_reported_cost_that_is_no_amount_is_ignored(used, cost):
    assert (await used(TOKENS | {"cost": cost})).cost == pytest.approx(LISTED)


async def test_an_own_price_comes_before_a_reported_cost(used):
    assert (await used(TOKENS | {"cost": 9}, price=Price(1, 10))).cost == pytest.approx(0.002)


async def test_each_transport_passes_on_a_reported_cost(ask, provider):
    provider.respond = lambda request: chunks(delta(content="Hi"), *ending(usage=TOKENS | {"cost": 0.25}))
    await ask()
    assert ask.seen.usages[0].cost == pytest.approx(0.25)


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 2, "total_tokens": 2002, "completion_tokens_details": {"reasoning_tokens": 1000}},
        {"completion_tokens": 2, "total_tokens": 2002},
        {"completion_tokens": 2, "completion_tokens_details": {"reasoning_tokens": 1000}},
        {"completion_tokens": 1002, "total_tokens": 2002, "completion_tokens_details": {"reasoning_tokens": 1000}},
    ],
)
async def test_reasoning_tokens_count_once_wherever_they_are_reported(used, usage):
    spent = await used({"prompt_tokens": 1000} | usage)
    assert spent.output_tokens == 1002
    assert spent.cost == pytest.approx(1000 * 2.5e-6 + 1002 * 15e-6)


async def test_cached_tokens_left_out_of_the_input_are_not_taken_for_reasoning(used):
    spent = await used(TOKENS | {"total_tokens": 6100, "prompt_tokens_details": {"cached_tokens": 5000}})
    assert (spent.input_tokens, spent.output_tokens) == (6000, 100)


@pytest.mark.parametrize(("served", "factor"), [("flex", 0.5), ("default", 1), ("priority", 2)])
async def test_the_service_tier_that_was_served_sets_the_price(ask, provider, served, factor):
    ask.define(model="openai/gpt-5.4", params={"service_tier": "priority"})
    events = [delta(content="Hi"), delta("stop"), {"choices": [], "usage": TOKENS}]
    provider.respond = lambda request: chunks(*(event | {"service_tier": served} for event in events), DONE)
    await ask(tools=())
    assert ask.seen.usages[0].cost == pytest.approx(LISTED * factor)


async def test_the_service_tier_that_was_asked_for_counts_when_the_reply_names_none(used):
    assert (await used(TOKENS, params={"service_tier": "flex"})).cost == pytest.approx(LISTED / 2)


def test_claudes_cache_writes_cost_more_for_an_hour_than_for_five_minutes():
    usage = {
        "input_tokens": 10,
        "output_tokens": 20,
        "cache_read_input_tokens": 4000,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
    }
    spent = metered("anthropic/claude-sonnet-4-6", anthropic_counts(usage))
    assert (spent.input_tokens, spent.cached_tokens) == (7010, 4000)
    assert spent.cost == pytest.approx((10 * 3 + 20 * 15 + 4000 * 0.3 + 1000 * 3.75 + 2000 * 6) / 1e6)


def test_claudes_fast_mode_and_us_region_multiply_the_price():
    usage = {"input_tokens": 1000, "output_tokens": 100}
    standard = metered("anthropic/claude-opus-5-5", anthropic_counts(usage)).cost
    dearer = metered("anthropic/claude-opus-5-5", anthropic_counts(usage | {"speed": "fast", "inference_geo": "us"}))
    assert dearer.cost == pytest.approx(standard * 2 * 1.1)


def test_the_responses_api_is_priced_with_its_cache_and_tier():
    usage = {"input_tokens": 1000, "output_tokens": 100, "input_tokens_details": {"cached_tokens": 400}}
    spent = metered("openai/gpt-5.4", responses_counts(usage, "priority"))
    assert spent.cost == pytest.approx(2 * (600 * 2.5 + 400 * 0.25 + 100 * 15) / 1e6)


@pytest.mark.parametrize("reported", [{"total_tokens": 101_100}, {"cost": 1.5}])
async def test_max_cost_counts_hidden_reasoning_and_a_reported_cost(harness, reported):
    interface = f"{{model: openai/gpt-5.4, api_base: '{harness.provider.url}'}}"
    (harness.root / "studio.yaml").write_text(f"llm_interfaces:\n  default: {interface}")
    harness.agents(main="settings: {max_cost: 1}")
    call = {"index": 0, "id": "a", "function": {"name": "current_datetime", "arguments": "{}"}}
    harness.provider.respond = lambda request: chunks(
        delta(tool_calls=[call]), *ending("tool_calls", TOKENS | reported)
    )
    done = await harness.run()
    assert done.failure.data["limit"] == "max_cost"
    assert done.usage.cost == pytest.approx(1.5, abs=0.01)
    assert len(harness.provider.requests) == 1


def test_pricing_imports_no_price_library():
    code = """
import sys
from studio.models.prices import cost_of
from studio.project.definitions import LlmInterface
assert cost_of(LlmInterface("x", "openai/qwen3"), 1, 1) is None
assert cost_of(LlmInterface("x", "gemini/gemini-flash-latest"), 1, 1)
assert not {"litellm", "genai_prices", "pydantic"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
