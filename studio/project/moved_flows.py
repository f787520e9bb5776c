"""Typing in a flow file moves every flow below the cursor. Agents follow the new lines without being built again."""

from collections.abc import Mapping

from msgspec.structs import replace

from studio.project.builder import AgentNode
from studio.project.definitions import FlowDef, ToolDef


def only_moved(old: object, new: object) -> bool:
    return isinstance(old, FlowDef) and isinstance(new, FlowDef) and replace(old, line=new.line) == new


class MovedFlows:
    def __init__(self, flows: Mapping[tuple[str, str], FlowDef]) -> None:
        self.flows = flows  # by path and name

    def follow(self, node: AgentNode) -> AgentNode:
        agent = node.definition
        skills = [replace(one, tools=self.tools(one.tools)) if one.tools else one for one in agent.skills]
        hooks = {name: self.flow(flow) for name, flow in agent.hooks.items()}
        return replace(
            node, definition=replace(agent, tools=self.tools(agent.tools), skills=tuple(skills), hooks=hooks)
        )

    def flow(self, flow: FlowDef) -> FlowDef:
        return self.flows.get((flow.path, flow.name), flow)

    def tools(self, tools: tuple[ToolDef, ...]) -> tuple[ToolDef, ...]:
        return tuple([self.tool(tool) for tool in tools])

    def tool(self, tool: ToolDef) -> ToolDef:
        flow, before, after = tool.flow, tool.before, tool.after
        flow = flow and self.flows.get((flow.path, flow.name), flow)
        before, after = before and self.flow(before), after and self.flow(after)
        return ToolDef(tool.name, flow, tool.enabled, before, after, tool.approve)
