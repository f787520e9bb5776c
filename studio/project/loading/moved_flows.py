"""Typing in a flow file moves every flow below the cursor. Agents follow without being built and checked again."""

from collections.abc import Mapping

from msgspec.structs import replace

from studio.project.definitions import FlowDef, InheritedTool, ToolDef
from studio.project.loading.agent_builder import AgentNode


def only_moved(old: object, new: object) -> bool:
    """Or reworded: nothing else in an agent comes from a flow's line or docstring."""
    return (
        isinstance(old, FlowDef)
        and isinstance(new, FlowDef)
        and (old.path, old.parameters) == (new.path, new.parameters)
    )


class MovedFlows:
    def __init__(self, flows: Mapping[tuple[str, str], FlowDef]) -> None:
        self.flows = flows  # by path and name
        # Equal entries become one object, so that after the first keystroke each is made once for all agents.
        self.made: dict[ToolDef, ToolDef] = {}
        self.by_old_id: dict[int, ToolDef] = {}
        self.made_inherited: dict[tuple[InheritedTool, ...], tuple[InheritedTool, ...]] = {}

    def follow(self, node: AgentNode) -> AgentNode:
        agent = node.definition
        skills = tuple([replace(one, tools=self.tools(one.tools)) if one.tools else one for one in agent.skills])
        hooks = {name: self.flow(flow) for name, flow in agent.hooks.items()}
        agent = replace(
            agent,
            tools=self.tools(agent.tools),
            skills=skills,
            hooks=hooks,
            inherited_tools=self.inherited(agent.inherited_tools),
        )
        above, below = self.inherited(node.tools_above), self.inherited(node.tools_below)
        return replace(node, definition=agent, tools_above=above, tools_below=below)

    def inherited(self, old: tuple[InheritedTool, ...]) -> tuple[InheritedTool, ...]:
        if old not in self.made_inherited:
            entries = self.tools(tuple(one.entry for one in old))
            self.made_inherited[old] = tuple(replace(one, entry=entry) for one, entry in zip(old, entries, strict=True))
        return self.made_inherited[old]

    def flow(self, flow: FlowDef) -> FlowDef:
        return self.flows.get((flow.path, flow.name), flow)

    def tools(self, tools: tuple[ToolDef, ...]) -> tuple[ToolDef, ...]:
        known = self.by_old_id.get
        return tuple([known(id(tool)) or self.tool(tool) for tool in tools])

    def tool(self, old: ToolDef) -> ToolDef:
        flow, before, after = old.flow, old.before, old.after
        flow, before, after = flow and self.flow(flow), before and self.flow(before), after and self.flow(after)
        new = replace(old, flow=flow, before=before, after=after)
        new = self.by_old_id[id(old)] = self.made.setdefault(new, new)
        return new
