"""What a tool takes, as far as that can be told without running anything."""

from collections.abc import Collection, Iterable
from typing import cast

from studio.agents.built_in_tools import LISTED_BUILT_INS, ToolDefinition
from studio.project.definitions import AgentDef, FlowDef
from studio.project.python.flow_files import FlowSource
from studio.project.snapshot import Project
from studio.util.spelling import did_you_mean

Taker = FlowDef | ToolDefinition  # what takes a tool's arguments


def listed_takers(agent: AgentDef) -> list[tuple[str, Taker]]:
    """By tool name, for the `tools` of the agent and of its skills. MCP tools are not among them."""
    return [(one.name, taker) for one in agent.listed_tools if (taker := one.flow or LISTED_BUILT_INS.get(one.name))]


def written_parameters(taker: Taker) -> dict[str, bool]:
    """Whether each is required."""
    if isinstance(taker, FlowDef):
        return {one.name: one.required for one in taker.parameters if one.name != "context"}
    return {field.name: field.required for field in taker.fields}


def are_as_written(project: Project, takers: Iterable[Taker]) -> bool:
    """A decorator may change a flow's parameters, and those of a broken file are guessed."""
    flows = ((taker, project.sources.get(taker.path)) for taker in takers if isinstance(taker, FlowDef))
    return all(isinstance(at, FlowSource) and not at.problems and flow.name not in at.decorated for flow, at in flows)


def flow_doubts(project: Project) -> list[object]:
    """All that `are_as_written` reads. A finding that rests on it holds while this stays equal."""
    sources = (cast(FlowSource, project.sources[path]) for one in project.products for path in one.flow_files)
    return project.cached(flow_doubts, lambda: [(one.path, bool(one.problems), one.decorated) for one in sources])


def parameter_advice(written: str, known: Collection[str]) -> str:
    return did_you_mean(written, known) or f" It takes {', '.join(f'`{name}`' for name in sorted(known)) or 'none'}."
