"""Writes the params that litellm refuses for each model. After upgrading it: python scripts/refused_params.py"""

import json
from collections import defaultdict
from typing import Any

import msgspec

from studio.analysis.diagnostics.refused_params import REFUSALS_FILE, Refusals
from studio.models.prices import table
from studio.models.transports.litellm_chat import load

_PROVIDERS = (
    "anthropic",
    "azure",
    "bedrock",
    "cerebras",
    "deepseek",
    "gemini",
    "groq",
    "mistral",
    "moonshot",
    "openai",
    "openrouter",
    "vertex_ai",
    "xai",
)
_SAMPLES = {
    "frequency_penalty": 0.5,
    "logit_bias": {"1": 1},
    "logprobs": True,
    "parallel_tool_calls": False,
    "presence_penalty": 0.5,
    "seed": 1,
    "stop": ["END"],
    "temperature": 0,
    "top_k": 5,
    "top_p": 0.5,
}


def chat_models() -> dict[str, dict[str, Any]]:
    """Give the table's entry for each chat model of the large providers, by its name with the provider."""
    models = {}
    for key, raw in table().items():
        entry = msgspec.json.decode(raw)
        provider = str(entry.get("litellm_provider")).removesuffix("_converse").partition("-")[0]
        if provider in _PROVIDERS and entry.get("mode") in ("chat", "responses"):
            models[f"{provider}/{key.removeprefix(provider + '/')}"] = entry
    return dict(sorted(models.items()))


def _mapped(model: str, **params: Any) -> dict[str, Any] | None:
    """Give the params as litellm would send them, or None if it refuses them."""
    litellm = load()
    provider, _, name = model.partition("/")
    try:
        return dict(litellm.utils.get_optional_params(model=name, custom_llm_provider=provider, **params))
    except (litellm.BadRequestError, ValueError):
        return None


def _refused(model: str, entry: dict[str, Any], **base: Any) -> tuple[str, ...]:
    mapped = _mapped(model, **base)
    if mapped is None:
        return ()  # the thinking level itself is refused
    refused = {name for name, value in _SAMPLES.items() if _mapped(model, **base, **{name: value}) is None}
    if entry.get("supports_sampling_params") is False and not model.startswith("openrouter/"):
        refused.add("top_k")  # litellm refuses it later, when it writes the body
    if "claude" in model and "thinking" in mapped:
        refused |= {"temperature", "top_k"}  # litellm sends them, and Claude refuses them while it thinks
    return tuple(sorted(refused))


def refusals_of(model: str, entry: dict[str, Any]) -> Refusals:
    """Ask the installed litellm what it refuses for one model."""
    by_default = _refused(model, entry)
    reasons = entry.get("supports_reasoning")
    return Refusals(
        by_default=by_default,
        while_thinking=_refused(model, entry, reasoning_effort="high") if reasons else by_default,
        with_effort_none=_refused(model, entry, reasoning_effort="none") if reasons else by_default,
        takes_temperature_1=_mapped(model, temperature=1) is not None,
    )


if __name__ == "__main__":
    groups = defaultdict(list)
    for model, entry in chat_models().items():
        refusals = refusals_of(model, entry)
        if refusals.by_default or refusals.while_thinking or refusals.with_effort_none:
            groups[refusals].append(model)
    written = [{"refusals": msgspec.to_builtins(refusals), "models": models} for refusals, models in groups.items()]
    REFUSALS_FILE.write_text(json.dumps(written, indent=1) + "\n", "utf-8")
