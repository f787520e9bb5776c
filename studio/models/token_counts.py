"""What a provider says that a request has used, in the shape of the OpenAI chat format."""

from typing import Any

import msgspec
from msgspec import Struct


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: int | None = None


class InputDetails(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None  # OpenAI, OpenRouter
    cache_creation_token_details: CacheWrites | None = None  # Anthropic, as litellm passes it on


class OutputDetails(Struct, gc=False):
    reasoning_tokens: int | None = None


class TokenCounts(Struct, gc=False):
    """The tokens that the provider says a request has used, and what else it says of the bill."""

    prompt_tokens: int | None = None  # with those read from and written to the cache
    completion_tokens: int | None = None
    prompt_tokens_details: InputDetails | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek
    cache_creation_input_tokens: int | None = None  # Anthropic
    total_tokens: int | None = None
    completion_tokens_details: OutputDetails | None = None
    # No standard covers the rest, so a value of an unexpected type must not fail the reply.
    cost: Any = None  # US dollars: a number from OpenRouter, `{total_cost: …}` from Perplexity
    is_byok: Any = None  # OpenRouter: the user's own key paid the provider, and `cost` is only the fee
    cost_details: Any = None
    cost_in_usd_ticks: Any = None  # xAI
    estimated_cost: Any = None  # DeepInfra
    service_tier: Any = None
    speed: Any = None  # Anthropic's fast mode
    inference_geo: Any = None  # where Anthropic ran the model

    @property
    def are_reported(self) -> bool:
        """Whether the counts are real. A server that does not count sends zeros, or -1."""
        input_tokens = self.prompt_tokens or 0
        output_tokens = self.completion_tokens or 0
        return input_tokens >= 0 and output_tokens >= 0 and 0 < input_tokens + output_tokens < 1e12


def anthropic_counts(usage: dict[str, Any]) -> TokenCounts:
    """Read the `usage` of Anthropic's Messages API, whose `input_tokens` leaves out the cache."""
    cached = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    counts = {
        **usage,
        "prompt_tokens": (usage.get("input_tokens") or 0) + cached + written,
        "completion_tokens": usage.get("output_tokens"),
        "prompt_tokens_details": {"cached_tokens": cached, "cache_creation_token_details": usage.get("cache_creation")},
    }
    return msgspec.convert(counts, TokenCounts)


def responses_counts(usage: dict[str, Any], service_tier: str | None) -> TokenCounts:
    """Read the `usage` of OpenAI's Responses API."""
    counts = {
        **usage,
        "prompt_tokens": usage.get("input_tokens"),
        "completion_tokens": usage.get("output_tokens"),
        "prompt_tokens_details": usage.get("input_tokens_details"),
        "completion_tokens_details": usage.get("output_tokens_details"),
        "service_tier": service_tier,
    }
    return msgspec.convert(counts, TokenCounts)
