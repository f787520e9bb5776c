"""What a turn of an agent may come to use: other agents, flows and models."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from studio.project.definitions import AgentDef, ApiInterface, Config, FlowDef, LlmInterface, McpInterface, Team
from studio.util.lazy import lazy_pattern

VARIABLE = lazy_pattern(r"\$\{(\w+)\}")  # in an MCP or API interface
INPUT = lazy_pattern(r"\$\{input\.([^{}\s]+)\}")  # in the `headers` of one


def agents_reached(team: Team, agent_id: str, *, muted: bool = False) -> Iterator[AgentDef]:
    """Give the agent, then every enabled sub-agent below it. With `muted`, the disabled ones too."""
    queue = deque([agent_id])
    seen = {agent_id}
    while queue:
        agent = team.agents[queue.popleft()]
        yield agent
        for entry in agent.sub_agents:
            if (muted or entry.enabled) and entry.agent_id not in seen:
                seen.add(entry.agent_id)
                queue.append(entry.agent_id)


def flows_of(agent: AgentDef) -> list[FlowDef]:
    """List an agent's hooks, and the flows and guards of its tools and its skills' tools, inherited guards too."""
    flows = list(agent.hooks.values())
    for tool in agent.guarding_tools:
        if tool.enabled:
            flows += [flow for flow in (tool.flow, tool.before, tool.after) if flow]
    return flows


def models_of(agent: AgentDef) -> list[str]:
    """Name the models that an agent asks for. A spawner's call may also choose any other interface."""
    settings = agent.settings
    names = [
        settings.llm_interface,
        settings.secondary_model if agent.workers else None,
        settings.compaction_interface,
        *(spawner.model_role for spawner in agent.spawners),
        agent.embeddings,
    ]
    return [name for name in names if name]


def with_fallbacks(config: Config, names: Iterable[str]) -> Iterator[LlmInterface]:
    """Give each interface once, followed by its fallbacks in the order in which they are tried."""
    stack = list(names)[::-1]
    seen = set()
    while stack:
        name = stack.pop()
        interface = config.interface(name)
        if interface and name not in seen:
            seen.add(name)
            yield interface
            stack += reversed(interface.fallback)


def interfaces_of(config: Config, agents: Iterable[AgentDef]) -> Iterator[LlmInterface]:
    """Give each model that the agents ask for, and their fallbacks."""
    return with_fallbacks(config, chain.from_iterable(map(models_of, agents)))


def variables_of(interface: McpInterface | ApiInterface) -> list[str]:
    """Name the variables that must be set before an MCP server or an API can be used."""
    if isinstance(interface, ApiInterface):
        texts = [interface.base_url or ""]
    else:
        texts = [*interface.command, *interface.env.values(), interface.url or ""]
    text = " ".join([*texts, *interface.headers.values()])
    return list(dict.fromkeys(VARIABLE.findall(text)))


def header_inputs(headers: Mapping[str, str]) -> tuple[str, ...]:
    """Name the inputs that an interface's headers take, as `${input.NAME}`."""
    return tuple(dict.fromkeys(INPUT.findall(" ".join(headers.values()))))
