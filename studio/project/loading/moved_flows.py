"""Typing in a flow file moves every flow below the cursor. Agents follow without being built and checked again."""

from collections.abc import Iterable

from msgspec.structs import replace

from studio.project.definitions import FlowDef, InheritedTool, SkillDef, ToolDef
from studio.project.loading.agent_builder import AgentNode


def only_moved(old: object, new: object) -> bool:
    """Whether both are flows that differ at most in line and docstring, which nothing else in an agent rests on."""
    if not (isinstance(old, FlowDef) and isinstance(new, FlowDef)):
        return False
    return old.path == new.path and old.parameters == new.parameters


class MovedFlows:
    """Puts the new definitions of moved flows into agents."""

    def __init__(self, flows: Iterable[FlowDef]) -> None:
        self._flows = {(flow.path, flow.name): flow for flow in flows}
        # Equal entries become one object, so that after the first keystroke each is made once for all agents.
        self._shared_tools: dict[ToolDef, ToolDef] = {}
        self._tools_by_old_id: dict[int, ToolDef] = {}
        self._inherited_by_old: dict[tuple[InheritedTool, ...], tuple[InheritedTool, ...]] = {}

    def update(self, node: AgentNode) -> AgentNode:
        """Give a copy of the agent in which each moved flow is the new one."""
        old = node.definition
        definition = replace(
            old,
            tools=self._tools(old.tools),
            skills=tuple([self._skill(skill) if skill.tools else skill for skill in old.skills]),
            hooks={name: self._flow(flow) for name, flow in old.hooks.items()},
            inherited_tools=self._inherited(old.inherited_tools),
        )
        return replace(
            node,
            definition=definition,
            tools_above=self._inherited(node.tools_above),
            tools_below=self._inherited(node.tools_below),
        )

    def _skill(self, old: SkillDef) -> SkillDef:
        return replace(old, tools=self._tools(old.tools))

    def _inherited(self, old: tuple[InheritedTool, ...]) -> tuple[InheritedTool, ...]:
        if not old:
            return old
        if old not in self._inherited_by_old:
            self._inherited_by_old[old] = tuple(replace(tool, entry=self._tool(tool.entry)) for tool in old)
        return self._inherited_by_old[old]

    def _flow(self, old: FlowDef) -> FlowDef:
        return self._flows.get((old.path, old.name), old)

    def _tools(self, tools: tuple[ToolDef, ...]) -> tuple[ToolDef, ...]:
        already_made = self._tools_by_old_id.get
        return tuple([already_made(id(tool)) or self._tool(tool) for tool in tools])

    def _tool(self, old: ToolDef) -> ToolDef:
        new = replace(
            old,
            flow=self._flow(old.flow) if old.flow else None,
            before=self._flow(old.before) if old.before else None,
            after=self._flow(old.after) if old.after else None,
        )
        new = self._shared_tools.setdefault(new, new)
        self._tools_by_old_id[id(old)] = new
        return new
