"""What an agent works with, as its card shows it: its model, its tools, and what it must ask before it does."""

from typing import NamedTuple

from studio.agents.listed_tools import ListedTools
from studio.project.loading.agent_builder import AgentNode
from studio.project.snapshot import ProjectSnapshot
from studio.util.wording import counted, first_few


class Equipment(NamedTuple):
    """The model and the tools of one agent, with those of its skills and the options that it inherits."""

    interface: str
    model: str  # empty if the interface is not defined
    tools: list[str]
    servers: tuple[str, ...]  # only a running MCP server knows its tools
    approvals: list[str]

    @property
    def short_model(self) -> str:
        """The model's name without its provider."""
        return self.model.rpartition("/")[2] or self.interface

    @property
    def short_tools(self) -> str:
        if not self.servers:
            return counted(len(self.tools), "tool") if self.tools else ""
        return f"{len(self.tools)} + MCP" if self.tools else "MCP"

    def lines(self) -> list[str]:
        """Describe it in full, for a tooltip or a screen reader."""
        model = self.model or "not defined"
        lines = [f"Model: {model}" if model == self.interface else f"Model: {model} ({self.interface})"]
        lines.append(f"Tools: {first_few(self.tools) or 'none'}")
        if self.servers:
            lines.append(f"MCP servers: {first_few(list(self.servers))}")
        if self.approvals:
            lines.append(f"Needs approval: {first_few(self.approvals)}")
        return lines


class _Tools(NamedTuple):
    names: list[str]
    approvals: list[str]


def equipment_of(project: ProjectSnapshot, agent_id: str) -> Equipment:
    node = project.nodes[agent_id]
    name = node.definition.settings.llm_interface
    interface = project.team.config.interface(name)
    model = (interface.model or "scripted") if interface else ""
    tools = node.cached(_tools_of, project)
    return Equipment(name, model, tools.names, node.definition.mcp_interfaces, tools.approvals)


def _tools_of(node: AgentNode, project: ProjectSnapshot) -> _Tools:
    agent = node.definition
    tools = _Tools([], [])
    for entry, rules in ListedTools(agent, [skill.name for skill in agent.skills]).offered():
        if not entry.is_mcp:
            tools.names.append(entry.name)
        if any(rule.approve for rule in rules):
            tools.approvals.append(entry.name)
    for inherited in agent.inherited_tools:  # a parent may guard a server's tools that this agent does not list
        entry = inherited.entry
        is_listed = any(own.name == entry.name for own in agent.listed_tools)
        if entry.is_mcp and entry.approve and not is_listed and entry.name not in tools.approvals:
            tools.approvals.append(entry.name)
    if agent.search_reference:
        tools.names.append("search_references")
    if agent.planning and agent.planning.approve:
        tools.approvals.append("its plan")
    return tools
