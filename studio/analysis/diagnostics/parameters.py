"""The parameters of tools, as far as they can be told without running anything."""

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

from studio.agents.built_in_tools import LISTED_BUILT_INS, ToolDefinition
from studio.project.definitions import AgentDef, FlowDef
from studio.project.problems import UnknownName
from studio.project.python.flow_files import FlowSource
from studio.project.snapshot import ProjectSnapshot

if TYPE_CHECKING:
    from studio.project.openapi.operations import Operation

# What a tool call runs: a flow, a built-in or an API's operation.
Callee: TypeAlias = "FlowDef | ToolDefinition | Operation"


class FlowFileState(NamedTuple):
    """All that `parameters_are_known` reads of one flow file."""

    path: str
    has_problems: bool
    decorated: frozenset[str]


def listed_callees(agent: AgentDef) -> list[tuple[str, Callee]]:
    """Give the name and callee of each tool that the agent or its skills list, except MCP tools."""
    callees: list[tuple[str, Callee]] = []
    for tool in agent.listed_tools:
        callee = tool.flow or LISTED_BUILT_INS.get(tool.name)
        if callee:
            callees.append((tool.name, callee))
        callees += tool.named_operations.items()
    return callees


def parameters_of(callee: Callee) -> dict[str, bool]:
    """Map each parameter that a call can give to whether it is required."""
    if isinstance(callee, FlowDef):
        return {one.name: one.required for one in callee.parameters if one.name != "context"}
    if isinstance(callee, ToolDefinition):
        return {field.name: field.required for field in callee.fields}
    return {one.argument: one.required for one in callee.signature.parameters}


def takes_context(flow: FlowDef) -> bool:
    return any(parameter.name == "context" for parameter in flow.parameters)


def parameters_are_known(project: ProjectSnapshot, callees: Iterable[Callee]) -> bool:
    """Whether `parameters_of` can be trusted. A decorator may change them, and those in a broken file are guessed."""
    for callee in callees:
        if isinstance(callee, FlowDef):
            source = project.sources.get(callee.path)
            if not isinstance(source, FlowSource) or source.problems or callee.name in source.decorated:
                return False
        elif not isinstance(callee, ToolDefinition) and callee.signature.body and callee.signature.body.further:
            return False  # the operation takes any further name
    return True


def flow_sources(project: ProjectSnapshot) -> list[FlowSource]:
    sources: list[FlowSource] = []
    for product in project.products:
        sources += (cast(FlowSource, project.sources[path]) for path in product.flow_files)
    return sources


def flow_file_states(project: ProjectSnapshot) -> list[FlowFileState]:
    """Give a cache key for results that depend on `parameters_are_known`."""

    def states() -> list[FlowFileState]:
        return [FlowFileState(one.path, bool(one.problems), one.decorated) for one in flow_sources(project)]

    return project.cached(flow_file_states, states)


def parameter_advice(unknown: UnknownName, known: Collection[str]) -> str:
    """Give a sentence that suggests a parameter, or else lists them all."""
    listed = ", ".join(f"`{name}`" for name in sorted(known))
    return unknown.hint or f" It takes {listed or 'none'}."
