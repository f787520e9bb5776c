"""Model strings that litellm cannot route to a provider.

Importing litellm takes seconds, so its lists are in `litellm_routes.json`, which `scripts/litellm_routes.py` writes.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.families.models import WrittenModel, written_models
from studio.analysis.diagnostics.quick_fixes import use_suggestion
from studio.analysis.diagnostics.registry import environment_check, fix
from studio.models.prices import model_facts
from studio.project.definitions import LlmInterface
from studio.project.problems import Problem, UnknownName, define_code
from studio.project.snapshot import ProjectSnapshot
from studio.util.lazy import lazy_pattern
from studio.util.spelling import nearest

NO_PROVIDER = define_code(
    "no-provider", "warning", "A model's name has no provider, such as `openai/`, and litellm does not know it."
)
UNKNOWN_PROVIDER = define_code(
    "unknown-provider", "error", "litellm has no such provider, but has one with nearly that name."
)
UNLISTED_PROVIDER = define_code(
    "unlisted-provider", "warning", "litellm has no such provider, so calls fail unless your code registers it."
)

fix(NO_PROVIDER, UNKNOWN_PROVIDER)(use_suggestion)

ROUTES_FILE = Path(__file__).with_name("litellm_routes.json")
_COMMON_PROVIDERS = ("anthropic", "gemini", "groq", "mistral", "ollama", "ollama_chat", "openai", "openrouter")
_ROUTED_BY_SHAPE = lazy_pattern(r"^(?:claude-|ft:gpt-|jev-|amazon_nova)|anthropic\.claude-")  # bare names in no list
_REPLICATE_VERSION = lazy_pattern(r":\w{64}$")
_HOST = lazy_pattern(r"(?:\w+://)?(?:[^/]*@)?([\w.-]*)")


class Routes(msgspec.Struct, frozen=True):
    """What litellm knows a provider by."""

    providers: frozenset[str]  # the `openai` of `openai/gpt-6-luna`
    hosts: frozenset[str]  # of an `api_base`
    models: frozenset[str]  # those that need no provider, beside the bare names in its price table


@cache
def routes() -> Routes:
    return msgspec.json.decode(ROUTES_FILE.read_bytes(), type=Routes)


def host_of(address: str) -> str:
    found = _HOST.match(address)
    return found[1].lower() if found else ""


@environment_check
def check_providers(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    if environment.uses_litellm_proxy():
        return
    for written in written_models(project):
        if not _is_routed(written.interface):
            yield _problem(written)


def _is_routed(interface: LlmInterface) -> bool:
    model = interface.model or ""
    provider, slash, _ = model.partition("/")
    if (slash and provider in _COMMON_PROVIDERS) or interface.transport == "direct":
        return True
    if "custom_llm_provider" in interface.params or "use_litellm_proxy" in interface.params:
        return True
    known = routes()
    if model in known.models or host_of(interface.api_base or "") in known.hosts or _REPLICATE_VERSION.search(model):
        return True
    if not slash:
        return bool(_ROUTED_BY_SHAPE.search(model) or model_facts(model))
    if provider in known.providers:
        return True
    # The installed litellm may be newer than the list, and then its price table shows the providers that it added.
    facts = model_facts(model)
    return facts is not None and facts.provider == provider


def _problem(written: WrittenModel) -> Problem:
    def problem(code: str, message: str) -> Problem:
        return written.document.problem(written.document.find(written.steps), code, message, written.subject)

    model = written.interface.model or ""
    has_own_server = bool(written.interface.api_base)
    provider, slash, _ = model.partition("/")
    if not slash:
        name = model[:80]
        unknown = UnknownName(name, (f"openai/{name}",) if has_own_server else ())
        advice = unknown.hint or " Write it as `provider/model`."
        message = f"Calls fail, because litellm cannot tell the provider of `{name}`.{advice}"
        return problem(NO_PROVIDER, message).with_data(unknown)
    message = f"litellm has no provider `{provider[:80]}`."
    server_advice = " For a server that speaks OpenAI's protocol, put `openai/` before the model's name."
    meant = nearest(provider, _COMMON_PROVIDERS, cutoff=0.8) or nearest(provider, routes().providers, cutoff=0.8)
    if not meant:
        return problem(UNLISTED_PROVIDER, f"{message} Calls fail unless your own code registers it.{server_advice}")
    unknown = UnknownName(provider, tuple(meant))
    message += unknown.hint
    if has_own_server:
        message += server_advice
    return problem(UNKNOWN_PROVIDER, message).with_data(unknown)
