"""Whether litellm can route a model string, judged from its files without importing it."""

import os
import re
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from studio.project.definitions import LlmInterface
from studio.util.spelling import nearest

_COMMON = frozenset(("openai", "anthropic", "gemini", "mistral", "groq", "openrouter", "ollama", "ollama_chat"))
_KNOWN_BY_SHAPE = re.compile(r"^(?:claude-|ft:gpt-|jev-|amazon_nova)|anthropic\.claude-")  # bare names in no list
_HOST = re.compile(r"(?:\w+://)?(?:[^/]*@)?([\w.-]*)")


def provider_fault(interface: LlmInterface) -> tuple[str, str] | None:
    """A Problem's code and message."""
    provider, slash, _ = (model := interface.model or "").partition("/")
    if not model or (slash and provider in _COMMON) or interface.transport == "direct":
        return None
    if {"custom_llm_provider", "use_litellm_proxy"} & interface.params.keys() or os.environ.get("USE_LITELLM_PROXY"):
        return None
    return _fault(model, interface.api_base or "")


@lru_cache(maxsize=256)
def _fault(model: str, api_base: str) -> tuple[str, str] | None:
    (provider, slash, _), known = model.partition("/"), _providers()
    is_routed = provider in known if slash else _KNOWN_BY_SHAPE.search(model)
    if is_routed or not known >= _COMMON:  # without the common ones, the list was not understood
        return None
    # litellm also routes the models and the hosts that it lists, and a Replicate model by its version.
    host = found[1].lower() if (found := _HOST.match(api_base)) else ""
    listed = _text("constants.py")
    if f'"{model}"' in listed or (re.search(r"\.[a-z]+$", host) and host in listed) or re.search(r":\w{64}$", model):
        return None
    if f'"{model}"' in _text("model_prices_and_context_window_backup.json"):
        return None
    if not slash:
        advice = f"Did you mean `openai/{model[:80]}`?" if api_base else "Write it as `provider/model`."
        return "no-provider", f"Calls fail, because litellm cannot tell the provider of `{model[:80]}`. {advice}"
    message = f"litellm has no provider `{provider[:80]}`."
    own_server = " For a server that speaks OpenAI's protocol, put `openai/` before the model's name."
    if meant := nearest(provider, sorted(_COMMON), cutoff=0.8) or nearest(provider, known, cutoff=0.8):
        return "unknown-provider", f"{message} Did you mean `{meant[0]}`?{own_server * bool(api_base)}"
    return "unlisted-provider", f"{message} Calls fail unless your own code registers it.{own_server}"


@cache
def _providers() -> frozenset[str]:
    members = re.search(r"(?ms)^class LlmProviders\(.*?(?=^\S)", _text("types/utils.py"))
    names = re.findall(r'(?m)^    \w+ = \(?\s*"([^"]+)"', members[0] if members else "")
    return frozenset(names + re.findall(r'(?m)^  "([^"]+)": *\{', _text("llms/openai_like/providers.json")))


def _text(path: str) -> str:
    spec = find_spec("litellm")
    try:
        return (Path((spec and spec.origin) or "").parent / path).read_text("utf-8")
    except OSError:
        return ""
