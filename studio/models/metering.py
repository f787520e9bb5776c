"""Turns what a provider reports about a request into its tokens and its cost."""

from collections.abc import Callable

from studio.core.usage import Usage, estimate_tokens
from studio.models.prices import cost_of
from studio.models.rates import Terms
from studio.models.token_counts import InputDetails, TokenCounts
from studio.project.definitions import LlmInterface

_TICKS_PER_DOLLAR = 1e10


def usage_of(
    interface: LlmInterface,
    counts: TokenCounts | None,
    *,
    received: int,
    finished: bool,
    estimate_input: Callable[[], int],
    service_tier: str | None = None,
) -> Usage:
    """Give a request's tokens and cost so far: the provider's figures, or an estimate where those are missing.

    `received` is the number of characters that have come, and `finished` says whether the reply has ended.
    """
    counts = counts or TokenCounts()
    details = counts.prompt_tokens_details or InputDetails()
    cached = _count(details.cached_tokens or counts.prompt_cache_hit_tokens)
    written = _count(counts.cache_creation_input_tokens or details.cache_write_tokens)
    writes = details.cache_creation_token_details
    reasoning = _count(counts.completion_tokens_details.reasoning_tokens) if counts.completion_tokens_details else 0
    input_tokens = _count(counts.prompt_tokens)
    output_tokens = _count(counts.completion_tokens)

    # Some servers leave the cache out of the input, and xAI and Gemini leave reasoning out of the output.
    left_out = _count(counts.total_tokens) - input_tokens - output_tokens
    if left_out > 0 and input_tokens:
        if left_out != reasoning and left_out in (cached, cached + written):
            input_tokens += left_out
        else:
            output_tokens += left_out
    elif reasoning > output_tokens and not counts.total_tokens:
        output_tokens += reasoning

    # Counts that came before the end of a reply say too little.
    are_early = not finished and output_tokens < received / 10
    estimated = not input_tokens or counts.completion_tokens is None or are_early
    if estimated:
        input_tokens = input_tokens or estimate_input()
        output_tokens = max(output_tokens, estimate_tokens(received))

    cost = None if estimated or interface.price else _reported_cost(counts)
    if cost is None:
        cost = cost_of(
            interface,
            input_tokens,
            output_tokens,
            cached,
            written,
            written_for_an_hour=_count(writes.ephemeral_1h_input_tokens) if writes else 0,
            reasoning=reasoning,
            terms=_terms(interface, counts, service_tier),
        )
    return Usage(input_tokens, output_tokens, cost, cached, estimated)


def _count(reported: int | None) -> int:
    return reported if reported and 0 < reported < 1e12 else 0


def _terms(interface: LlmInterface, counts: TokenCounts, service_tier: str | None) -> Terms:
    """Give the terms that the provider says it served, or else those that the interface asks for."""
    asked = interface.params
    return Terms(
        service_tier=str(service_tier or counts.service_tier or asked.get("service_tier") or ""),
        speed=str(counts.speed or asked.get("speed") or ""),
        region=str(counts.inference_geo or asked.get("inference_geo") or ""),
    )


def _reported_cost(counts: TokenCounts) -> float | None:
    """Give the US dollars that the provider says it has charged, if it says."""
    if (ticks := _amount(counts.cost_in_usd_ticks)) is not None:
        return ticks / _TICKS_PER_DOLLAR
    cost = _amount(counts.cost.get("total_cost") if isinstance(counts.cost, dict) else counts.cost)
    if cost is None:
        return _amount(counts.estimated_cost)
    if counts.is_byok is True:
        details = counts.cost_details if isinstance(counts.cost_details, dict) else {}
        upstream = _amount(details.get("upstream_inference_cost"))
        return None if upstream is None else cost + upstream
    return cost


def _amount(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < 1e18 else None
