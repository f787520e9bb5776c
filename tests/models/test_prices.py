import pytest

from studio.models import prices
from studio.models.prices import cost_of, has_price, model_facts
from studio.project.definitions import LlmInterface, Price


def test_the_table_gives_a_models_abilities_and_window():
    facts = model_facts("openai/gpt-4o")
    assert facts.tools is True
    assert facts.reasoning is False
    assert facts.context_window == 128_000
    assert model_facts("openai/responses/gpt-4o") == model_facts("gpt-4o") == facts
    assert model_facts("anthropic/claude-sonnet-4-5").reasoning


@pytest.mark.parametrize("model", ["openai/my-own", "hosted_vllm/gpt-4o"])
def test_an_unknown_price_is_none(model):
    assert cost_of(LlmInterface("x", model), 10, 10) is None
    assert not has_price(LlmInterface("x", model))


def test_a_long_request_is_priced_by_its_tier():
    gemini = LlmInterface("x", "gemini/gemini-2.5-pro")
    assert cost_of(gemini, 200_000, 0, at=0) == pytest.approx(0.25)
    assert cost_of(gemini, 400_000, 0, at=0) == pytest.approx(1.0)


def test_an_own_price_keeps_the_discount_on_cached_tokens():
    assert cost_of(LlmInterface("x", "openai/gpt-4o", price=Price(1, 0)), 10**6, 0, 10**6) == pytest.approx(0.5)


def test_the_table_is_not_read_when_the_price_is_given(monkeypatch):
    monkeypatch.delattr(prices, "_price_list")
    assert cost_of(LlmInterface("x", "openai/gpt-4o", price=Price(2, 4)), 10**6, 10**6) == pytest.approx(6)
    assert cost_of(LlmInterface("x", script="demo.yaml"), 5, 5) == 0
