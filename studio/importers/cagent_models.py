"""The `models` and `providers` of a cagent file."""

import re
from typing import Any

from studio.importers.draft import Draft, DraftAgent, DraftModel, thinking
from studio.importers.fields import SourceField
from studio.project.model_suggestions import CLAUDE

_AUTOMATIC = f"anthropic/{CLAUDE['sonnet']}"
_PROVIDERS = {
    **{name: name for name in ("openai", "anthropic", "mistral", "xai", "groq", "nebius", "azure", "openrouter")},
    **{name: name for name in ("deepseek", "cerebras", "baseten", "minimax", "huggingface", "moonshot", "ovhcloud")},
    "google": "gemini",
    "amazon-bedrock": "bedrock",
    "ollama": "ollama_chat",
    "dmr": "openai",
    "fireworks": "fireworks_ai",
    "together": "together_ai",
    "github-copilot": "github_copilot",
}
_MODEL_RUNNER = "http://localhost:12434/engines/v1"
_NUMBERS = ("temperature", "max_tokens", "top_p", "frequency_penalty", "presence_penalty")


class CagentModels:
    def __init__(self, draft: Draft, document: SourceField) -> None:
        self._draft = draft
        self._models, self._providers = document["models"].entries(), document["providers"].entries()
        self._used: set[SourceField] = set()

    def assign(self, agent: DraftAgent, spec: SourceField) -> None:
        field, fallback = spec["model"], spec["fallback"]
        first, *others = (name.strip() for name in field.word.split(","))
        if others:
            field.approximated(
                f"cagent takes turns among these models. Here `{first}` runs, and the rest are fallbacks."
            )
        agent.model, options = self._model(first, field)
        spares = [(name, field) for name in others] + [(item.word, item) for item in fallback["models"].items()]
        agent.model.fallback = [self._model(*spare)[0] for spare in spares]
        if retries := int(fallback["retries"].number):
            agent.settings["max_retries"] = max(retries, 0)
        fallback.leave_out({"cooldown": "every model call starts with the first model."})
        agent.settings["thinking"] = thinking(options["thinking_budget"])
        threshold = options["compaction_threshold"].number or spec["compaction_threshold"].number
        if (not spec["session_compaction"] or spec["session_compaction"].flag) and 0 < threshold <= 1:
            agent.settings["compaction_threshold_fraction"] = threshold
        if summariser := options["compaction_model"]:
            agent.settings["compaction_interface"] = self._model(summariser.word, summariser)[0]

    def note_unused(self) -> None:
        for field in (*self._models.values(), *self._providers.values()):
            if field not in self._used:
                field.left_out(f"No imported agent runs on `{field.name}`.")

    def _model(self, name: str, origin: SourceField) -> tuple[DraftModel, "_Options"]:
        spec = self._models.get(name, SourceField(origin.passage))
        self._used.add(spec)
        if spec.is_mapping:
            provider, model, origin = spec["provider"].word, spec["model"].word, spec
        else:
            provider, _, model = (spec.word or name).partition("/")
            spec = SourceField(origin.passage)
        if not (provider and model):
            if name not in ("", "auto", *self._models):
                raise origin.error(f"names `{name}`, which is neither under `models` nor written `provider/model`")
            origin.approximated(f"No one model is named, so this runs on `{_AUTOMATIC}`.")
            provider, _, model = _AUTOMATIC.partition("/")
        shared = self._providers.get(provider, SourceField(origin.passage))
        self._used.add(shared)
        options = _Options(spec, shared)
        if shared:
            provider = shared["provider"].word or "openai"
        interface = self._interface(provider, model, options, origin)
        return DraftModel(name if name in self._models else model.rpartition("/")[2], interface), options

    def _interface(self, provider: str, model: str, options: "_Options", origin: SourceField) -> dict[str, Any]:
        base, variable, cost = options["base_url"], options["token_key"], options["cost"]
        if provider not in _PROVIDERS and not base:
            origin.note("to do", f"Check that litellm knows the provider `{provider}`, or give its `api_base`.")
        prefix = _PROVIDERS.get(provider, "openai" if base else provider)
        prefix = "openai" if provider == "ollama" and base.word.rstrip("/").endswith("/v1") else prefix
        route = "responses/" * (options["api_type"].word == "openai_responses")
        interface: dict[str, Any] = {"model": f"{prefix}/{route}{model}"}
        if base or provider == "dmr":
            interface["api_base"] = self._draft.address(base) if base else _MODEL_RUNNER
        if base and route:
            interface["transport"] = "litellm"
        if re.fullmatch(r"[A-Za-z_]\w*", variable.word, re.ASCII) and not self._draft.keys.holds_a_key(variable.word):
            interface["api_key_env"] = variable.word
        elif variable:
            interface["api_key_env"] = self._draft.keys.variable(variable.word, variable, f"{provider}_KEY")
        elif base and provider not in ("dmr", "ollama"):
            base.note("to do", "This address is sent no key. If it needs one, name its variable in `api_key_env`.")
        if params := self._params(options, provider):
            interface["params"] = params
        if cost:
            interface["price"] = {side: cost[side].number for side in ("input", "output")}
            cost.leave_out(dict.fromkeys(("cache_read", "cache_write"), "`price` has no rate for cached tokens."))
        for holder in options.holders:
            holder.leave_out({"routing": "every message goes to the model that is named beside it."})
        return interface

    def _params(self, options: "_Options", provider: str) -> dict[str, Any]:
        params: dict[str, Any] = {key: options[key].number for key in _NUMBERS if options[key]}
        if options["parallel_tool_calls"]:
            params["parallel_tool_calls"] = options["parallel_tool_calls"].flag
        for key, field in options["provider_opts"].entries().items():
            if key in ("top_k", "seed"):
                params[key] = field.number
            else:
                field.left_out(f"The provider option `{key}`: if litellm has its like, set that under `params`.")
        return params


class _Options:
    """A model's keys, over those of its provider."""

    def __init__(self, model: SourceField, provider: SourceField) -> None:
        self.holders = model, provider
        for key in ("thinking_budget", "compaction_threshold", "compaction_model", "track_usage"):
            self[key]  # only an agent's first model decides these, and usage is always tracked

    def __getitem__(self, key: str) -> SourceField:
        own, shared = (holder[key] for holder in self.holders)
        return own or shared
