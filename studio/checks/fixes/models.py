"""Fixes for models that cannot do what is asked of them."""

from collections.abc import Iterator

from studio.checks.fix import Fix
from studio.checks.fixes.spelling import respelling
from studio.checks.fixes.spot import Spot
from studio.project.yaml_tree import Scalar, follow


def mend_ollama(spot: Spot) -> Iterator[Fix]:
    found = spot.document.find(spot.steps)
    if found and isinstance(word := follow(found), Scalar):
        model = word.value.strip()
        yield respelling(spot, word, model, model.replace("ollama/", "ollama_chat/", 1), True)


def turn_off_thinking(spot: Spot) -> Iterator[Fix]:
    key = "secondary_model_reasoning_effort" if str(spot.steps[-1]).startswith("secondary") else "thinking"
    yield spot.setting("Turn thinking off", ["settings", key], "off")
