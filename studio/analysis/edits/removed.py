"""What a change takes away that a chat may be waiting at."""

from collections.abc import Mapping

from msgspec import Struct

from studio.project.definitions import AgentDef
from studio.project.dynamic_refs import tool_names


class Removed(Struct):
    agents: set[str] = set()  # the ids that will stand for no agent
    tools: set[tuple[str, str]] = set()  # an agent's id, and a name or pattern that it can no longer call


def removed_between(before: Mapping[str, AgentDef], after: Mapping[str, AgentDef]) -> Removed:
    lost = Removed(before.keys() - after.keys())
    for id, old in before.items():
        if (new := after.get(id, old)) is not old:
            lost.tools.update((id, name) for name in _callable(old) - _callable(new))
    return lost


def _callable(agent: AgentDef) -> set[str]:
    return {*tool_names(agent), *(f"MCP__{server}__*" for server in agent.mcp_interfaces)}
