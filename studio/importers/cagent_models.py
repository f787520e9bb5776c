"""The `models` and `providers` of a cagent file."""

import re
from typing import Any, NamedTuple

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


class _ModelWithOptions(NamedTuple):
    model: DraftModel
    options: "_Options"


class CagentModels:
    """Turns the models that a file's agents name into interfaces."""

    def __init__(self, draft: Draft, document: SourceField) -> None:
        self._draft = draft
        self._models = document["models"].entries()
        self._providers = document["providers"].entries()
        self._used: set[SourceField] = set()

    def assign(self, agent: DraftAgent, spec: SourceField) -> None:
        """Give an agent its model, its fallbacks and the settings that cagent keeps with a model."""
        field = spec["model"]
        fallback = spec["fallback"]
        first, *others = (name.strip() for name in field.word.split(","))
        if others:
            field.approximated(
                f"cagent takes turns among these models. Here `{first}` runs, and the rest are fallbacks."
            )
        agent.model, options = self._model(first, field)
        agent.model.fallback = [self._model(name, field).model for name in others]
        agent.model.fallback += [self._model(item.word, item).model for item in fallback["models"].items()]
        if retries := int(fallback["retries"].number):
            agent.settings["max_retries"] = max(retries, 0)
        fallback.leave_out({"cooldown": "every model call starts with the first model."})
        agent.settings["thinking"] = thinking(options["thinking_budget"])
        threshold = options["compaction_threshold"].number or spec["compaction_threshold"].number
        compacts = not spec["session_compaction"] or spec["session_compaction"].flag  # it is on by default
        if compacts and 0 < threshold <= 1:
            agent.settings["compaction_threshold_fraction"] = threshold
        if summariser := options["compaction_model"]:
            agent.settings["compaction_interface"] = self._model(summariser.word, summariser).model

    def note_unused(self) -> None:
        """Report the models and providers that no agent runs on."""
        for field in (*self._models.values(), *self._providers.values()):
            if field not in self._used:
                field.left_out(f"No imported agent runs on `{field.name}`.")

    def _model(self, name: str, origin: SourceField) -> _ModelWithOptions:
        """Resolve a name that is a key of `models`, `provider/model`, `auto` or empty."""
        spec = self._models.get(name, SourceField(origin.excerpt))
        self._used.add(spec)
        if spec.is_mapping:
            provider = spec["provider"].word
            model = spec["model"].word
            origin = spec
        else:
            provider, _, model = (spec.word or name).partition("/")
            spec = SourceField(origin.excerpt)
        if not (provider and model):
            if name not in ("", "auto", *self._models):
                raise origin.error(f"names `{name}`, which is neither under `models` nor written `provider/model`")
            origin.approximated(f"No one model is named, so this runs on `{_AUTOMATIC}`.")
            provider, _, model = _AUTOMATIC.partition("/")
        shared = self._providers.get(provider, SourceField(origin.excerpt))
        self._used.add(shared)
        options = _Options(spec, shared)
        if shared:
            provider = shared["provider"].word or "openai"
        interface = self._interface(provider, model, options, origin)
        interface_name = name if name in self._models else model.rpartition("/")[2]
        return _ModelWithOptions(DraftModel(interface_name, interface), options)

    def _interface(self, provider: str, model: str, options: "_Options", origin: SourceField) -> dict[str, Any]:
        base = options["base_url"]
        variable = options["token_key"]
        cost = options["cost"]
        if provider not in _PROVIDERS and not base:
            origin.note("to do", f"Check that litellm knows the provider `{provider}`, or give its `api_base`.")
        prefix = _PROVIDERS.get(provider, "openai" if base else provider)
        if provider == "ollama" and base.word.rstrip("/").endswith("/v1"):
            prefix = "openai"
        route = "responses/" if options["api_type"].word == "openai_responses" else ""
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
        for holder in self.holders:
            # Only an agent's first model decides these, and usage is always tracked.
            holder.accept("thinking_budget", "compaction_threshold", "compaction_model", "track_usage")

    def __getitem__(self, key: str) -> SourceField:
        own, shared = (holder[key] for holder in self.holders)  # both count as handled
        return own or shared
