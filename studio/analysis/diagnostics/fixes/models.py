"""Fixes for models that cannot do what is asked of them."""

from collections.abc import Iterator

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.fixes.context import FixContext
from studio.analysis.diagnostics.fixes.spelling import respelling
from studio.project.yaml.tree import Scalar, follow


def mend_ollama(spot: FixContext) -> Iterator[Fix]:
    found = spot.document.find(spot.steps)
    if found and isinstance(word := follow(found), Scalar):
        model = word.value.strip()
        yield respelling(spot, word, model, model.replace("ollama/", "ollama_chat/", 1), True)


def turn_off_thinking(spot: FixContext) -> Iterator[Fix]:
    key = "secondary_model_reasoning_effort" if str(spot.steps[-1]).startswith("secondary") else "thinking"
    yield spot.setting("Turn thinking off", ["settings", key], "off")
