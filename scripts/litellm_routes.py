"""Writes the list of litellm's providers that checks read. After upgrading it: python scripts/litellm_routes.py"""

import json

from studio.analysis.diagnostics.families.providers import ROUTES_FILE, host_of
from studio.models.transports.litellm_chat import load


def current() -> dict[str, list[str]]:
    """Ask the installed litellm for the providers, hosts and models that it can route."""
    litellm = load()
    from litellm.llms.openai_like.json_loader import JSONProviderRegistry

    providers = {provider.value for provider in litellm.provider_list}
    providers.update(JSONProviderRegistry.list_providers())
    hosts = {host_of(endpoint) for endpoint in litellm.openai_compatible_endpoints}
    models = {model for model in litellm.model_cost if "/" in model}
    for name, listed in vars(litellm.constants).items():
        if name.lower().endswith("_models") and isinstance(listed, list | set | frozenset | tuple):
            models.update(listed)
    without_provider = [model for model in models if "/" not in model or model.partition("/")[0] not in providers]
    return {"providers": sorted(providers), "hosts": sorted(hosts - {""}), "models": sorted(without_provider)}


if __name__ == "__main__":
    ROUTES_FILE.write_text(json.dumps(current(), indent=1) + "\n", "utf-8")
