"""What a change takes away that a chat may be waiting at."""

from collections.abc import Mapping

from msgspec import Struct

from studio.project.definitions import AgentDef


class Removed(Struct):
    """The agents and tools that a change takes away."""

    agents: set[str] = set()  # the ids that will stand for no agent
    tools: set[tuple[str, str]] = set()  # an agent's id, and a name or pattern that it can no longer call


def removed_between(before: Mapping[str, AgentDef], after: Mapping[str, AgentDef]) -> Removed:
    """What one version of a project's agents, by id, has and the next does not."""
    removed = Removed(before.keys() - after.keys())
    for agent_id, old in before.items():
        new = after.get(agent_id, old)
        if new is not old:
            removed.tools.update((agent_id, name) for name in _callable_tools(old) - _callable_tools(new))
    return removed


def _callable_tools(agent: AgentDef) -> set[str]:
    from studio.project.dynamic_refs import tool_names

    return {*tool_names(agent), *(f"MCP__{server}__*" for server in agent.mcp_interfaces)}
