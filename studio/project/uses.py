"""What a turn of an agent may come to use: other agents, flows and models."""

import re
from collections.abc import Iterable, Iterator

from studio.project.definitions import AgentDef, Config, FlowDef, LlmInterface, McpInterface, Team

VARIABLE = re.compile(r"\$\{(\w+)\}")  # in an MCP interface


def agents_reached(team: Team, agent_id: str, *, muted: bool = False) -> Iterator[AgentDef]:
    """The agent, then every enabled sub-agent below it; with `muted`, the others too."""
    waiting, seen = [agent_id], {agent_id}
    for agent in (team.agents[one] for one in waiting):
        yield agent
        for entry in agent.sub_agents:
            if (muted or entry.enabled) and entry.agent_id not in seen:
                seen.add(entry.agent_id)
                waiting.append(entry.agent_id)


def flows_of(agent: AgentDef) -> list[FlowDef]:
    """Its hooks, and the flows and guards of its tools and of its skills' tools, inherited guards too."""
    tools = [tool for tool in agent.guarding_tools if tool.enabled]
    return [*agent.hooks.values(), *(flow for tool in tools for flow in (tool.flow, tool.before, tool.after) if flow)]


def models_of(agent: AgentDef) -> list[str]:
    """The names that it asks for. A spawner's call may also choose any other interface."""
    settings = agent.settings
    names = [
        settings.llm_interface,
        settings.secondary_model if agent.workers else None,
        settings.compaction_interface if settings.compaction_threshold_fraction else None,
        *(spawner.model_role for spawner in agent.spawners),
    ]
    return [name for name in names if name]


def with_fallbacks(config: Config, names: Iterable[str]) -> Iterator[LlmInterface]:
    """Each interface once, followed by its fallbacks in the order in which they are tried."""
    waiting, seen = list(names)[::-1], set()
    while waiting:
        if (name := waiting.pop()) not in seen and (interface := config.interface(name)):
            seen.add(name)
            yield interface
            waiting += reversed(interface.fallback)


def interfaces_of(config: Config, agents: Iterable[AgentDef]) -> Iterator[LlmInterface]:
    return with_fallbacks(config, (name for agent in agents for name in models_of(agent)))


def variables_of(server: McpInterface) -> list[str]:
    """Those that must be set before it can start."""
    text = " ".join([*server.command, *server.env.values(), server.url or "", *server.headers.values()])
    return list(dict.fromkeys(VARIABLE.findall(text)))
