"""Which key table a file follows."""

import re

from studio.project.cases import CASE
from studio.project.keys import AGENT, CONFIG, REFERENCE, SKILL
from studio.project.kinds import Record
from studio.project.layout import REFERENCE_ENDINGS

_IN_AGENT = re.compile(r"(?:^|/)AI/Agents/[^/]+/(?:Subagents/[^/]+/)*(Evals/|References/)?")


def is_markdown(path: str) -> bool:
    return path.lower().endswith(REFERENCE_ENDINGS)


def record_of(path: str) -> Record:
    """Going by its place in the project. YAML outside the agents' folders counts as a config file."""
    found = _IN_AGENT.search(path)
    if is_markdown(path):
        return REFERENCE if found and found[1] else SKILL
    return CONFIG if not found else CASE if found[1] else AGENT
