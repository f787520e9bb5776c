"""Which key table a file follows."""

from studio.project.loading.layout import REFERENCE_ENDINGS
from studio.project.schema.case_fields import CASE
from studio.project.schema.fields import AGENT, CONFIG, REFERENCE, SKILL
from studio.project.schema.types import ObjectType
from studio.util.lazy import lazy_pattern

_IN_AGENT = lazy_pattern(r"(?:^|/)AI/Agents/[^/]+/(?:Subagents/[^/]+/)*(Evals/|References/)?")


def is_markdown(path: str) -> bool:
    return path.lower().endswith(REFERENCE_ENDINGS)


def record_of(path: str) -> ObjectType:
    """Choose a file's key table by its path. YAML outside the agents' folders counts as a config file."""
    in_agent = _IN_AGENT.search(path)
    in_evals_or_references = bool(in_agent and in_agent[1])
    if is_markdown(path):
        return REFERENCE if in_evals_or_references else SKILL
    if in_evals_or_references:
        return CASE
    return AGENT if in_agent else CONFIG
