"""Which of an interface's `params` its model refuses.

litellm knows, but takes seconds to import. So its answers are in a file, which `scripts/refused_params.py` writes.
"""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from studio.models.options import forces_a_call
from studio.models.prices import model_facts
from studio.project.definitions import LlmInterface

REFUSALS_FILE = Path(__file__).with_name("refused_params.json")


class Refusals(Struct, frozen=True):
    """The names of the params that a model refuses, which depend on the `reasoning_effort` that it is sent."""

    by_default: tuple[str, ...]
    while_thinking: tuple[str, ...]
    with_effort_none: tuple[str, ...]
    takes_temperature_1: bool  # even where it refuses any other


class _Group(Struct):
    refusals: Refusals
    models: list[str]


@cache
def listed_refusals() -> dict[str, Refusals]:
    """Give the refusals of each model that has any, by its name with the provider."""
    groups = msgspec.json.decode(REFUSALS_FILE.read_bytes(), type=list[_Group])
    return {model: group.refusals for group in groups for model in group.models}


def refused_params(interface: LlmInterface, thinks: bool) -> list[str]:
    """Name the params that would fail each request of an agent with `thinking` on, or of one with it off."""
    params = interface.params
    model = interface.model
    if not model or not params or params.get("drop_params"):
        return []
    if interface.api_base and interface.transport == "direct" and model.startswith("openai/"):
        return []  # sent as written, to a server of which nothing is known
    facts = model_facts(model)
    if "/" not in model and facts:
        model = f"{facts.provider.removesuffix('_converse').partition('-')[0]}/{model}"
    refusals = listed_refusals().get(model.replace("/responses/", "/").replace("/converse/", "/"))
    refused = _refused_by_effort(refusals, params, thinks) if refusals else set()
    if facts and not facts.forced_tools and forces_a_call(params):
        refused.add("tool_choice")
    for exemption in ("allowed_openai_params", "additional_drop_params"):
        if isinstance(names := params.get(exemption), list):
            refused = {name for name in refused if name not in names}
    return [name for name, value in params.items() if name in refused and value is not None]


def _refused_by_effort(refusals: Refusals, params: dict[str, Any], thinks: bool) -> set[str]:
    effort = params.get("reasoning_effort", "high" if thinks else None)
    if effort is None:
        refused = set(refusals.by_default)
    elif effort == "none":
        refused = set(refusals.with_effort_none)
    else:
        refused = set(refusals.while_thinking)
    if refusals.takes_temperature_1 and params.get("temperature") == 1:
        refused.discard("temperature")
    return refused
