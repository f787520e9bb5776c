"""Which key table a file follows."""

import re

from studio.project.eval_cases import CASE
from studio.project.loading.layout import REFERENCE_ENDINGS
from studio.project.schema.fields import AGENT, CONFIG, REFERENCE, SKILL
from studio.project.schema.types import ObjectType

_IN_AGENT = re.compile(r"(?:^|/)AI/Agents/[^/]+/(?:Subagents/[^/]+/)*(Evals/|References/)?")


def is_markdown(path: str) -> bool:
    return path.lower().endswith(REFERENCE_ENDINGS)


def record_of(path: str) -> ObjectType:
    """Going by its place in the project. YAML outside the agents' folders counts as a config file."""
    found = _IN_AGENT.search(path)
    if is_markdown(path):
        return REFERENCE if found and found[1] else SKILL
    return CONFIG if not found else CASE if found[1] else AGENT
