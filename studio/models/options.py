"""What an interface and an agent's settings come to in a request."""

import re
from typing import Any, NamedTuple

from studio.models.base import ModelRequest
from studio.models.failures import RequestError
from studio.models.prices import model_facts
from studio.models.structured_output import response_format
from studio.project.definitions import LlmInterface
from studio.util.lazy import lazy_pattern

DEFAULT_IDLE_TIMEOUT = 300.0  # a reasoning model can think for minutes before its first word
# Providers that cannot be reached without a key. The others may have a login of their own, or need none.
_KEYED = (
    "anthropic",
    "cerebras",
    "deepseek",
    "gemini",
    "groq",
    "mistral",
    "moonshot",
    "openai",
    "openrouter",
    "xai",
)
# Claude caches only up to a mark. The other providers cache by themselves.
CACHE_MARKS = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
_ADDRESS = lazy_pattern(r"https?://[^\s/]", re.IGNORECASE)
_OWN_LOGIN = ("bedrock", "ollama", "sagemaker", "vertex_ai")


class KeyVariable(NamedTuple):
    """The environment variable that holds an interface's key."""

    name: str | None
    required: bool


def key_variable(interface: LlmInterface) -> KeyVariable:
    """Find the variable that holds the interface's key: the one that it names, or else its provider's."""
    if interface.api_key_env:
        return KeyVariable(interface.api_key_env, required=True)
    if interface.api_base or interface.model is None:
        return KeyVariable(None, required=False)
    provider, slash, _ = interface.model.partition("/")
    if not slash:
        facts = model_facts(interface.model)
        provider = facts.provider if facts else ""
    if not provider or provider.startswith(_OWN_LOGIN):
        return KeyVariable(None, required=False)
    return KeyVariable(f"{provider.upper()}_API_KEY", required=provider in _KEYED)


def has_own_login(interface: LlmInterface) -> bool:
    """Whether the provider signs requests with a cloud login, which a made-up key would replace."""
    return (interface.model or "").startswith(("bedrock", "sagemaker", "vertex_ai"))


def idle_timeout(interface: LlmInterface) -> float:
    """Give the seconds that a model may stay silent."""
    seconds = interface.params.get("timeout")
    return float(seconds) if isinstance(seconds, int | float) and seconds > 0 else DEFAULT_IDLE_TIMEOUT


def check_interface(interface: LlmInterface) -> None:
    """Raise RequestError if no request can be made of the interface's `api_base` and `params`."""
    if (interface.api_base or interface.transport == "direct") and not _ADDRESS.match(interface.api_base or ""):
        raise RequestError("`api_base` must be an address like http://127.0.0.1:11434/v1.", retry=False)
    for name in ("extra_headers", "extra_body"):
        if not isinstance(interface.params.get(name), dict | None):
            raise RequestError(f"`{name}` in `params` takes a mapping.", retry=False)


def parameters(interface: LlmInterface, request: ModelRequest) -> dict[str, Any]:
    """Give all that is sent beside the model, messages, tools and key. A param set to null is left out."""
    if interface.model is None:
        return {}
    check_interface(interface)
    params: dict[str, Any] = {"stream_options": {"include_usage": True}}
    if request.thinking != "off" and (effort := _effort(interface.model, request.thinking)):
        params["reasoning_effort"] = effort
    if request.use_cache and interface.transport != "direct" and "claude" in interface.model.lower():
        params["cache_control_injection_points"] = CACHE_MARKS
    if answer_format := response_format(interface, request):
        params["response_format"] = answer_format
    params |= interface.params
    params |= {"stream": True, "timeout": None}
    if not request.tools:
        params |= {"tool_choice": None, "parallel_tool_calls": None}
    elif request.must_answer:
        # Bedrock has no such choice. The prompt still asks for an answer, and a call in its place is never run.
        params["tool_choice"] = None if interface.model.startswith("bedrock/") else "none"
    elif forces_a_call(params) and _has_called(request):
        params["tool_choice"] = None  # a model that must always call a tool can never answer
    return {name: value for name, value in params.items() if value is not None}


def forces_a_call(params: dict[str, Any]) -> bool:
    return params.get("tool_choice") not in (None, "auto", "none")


def _has_called(request: ModelRequest) -> bool:
    """Whether the model has called a tool since the latest message of the user or of its parent."""
    for message in reversed(request.messages):
        if message.role == "tool":
            return True
        if message.role == "user" and message.origin == "user":
            break
    return False


def _effort(model: str, thinking: str) -> str | None:
    """Give the nearest thinking level that the model has. One that the table lacks is sent the level as it is."""
    facts = model_facts(model)
    if facts is None:
        return "high" if model.startswith("ollama") and thinking in ("xhigh", "max") else thinking
    if not facts.reasoning:
        return None
    if thinking in ("xhigh", "max") and thinking not in facts.efforts:
        return "xhigh" if "xhigh" in facts.efforts else "high"
    return thinking
