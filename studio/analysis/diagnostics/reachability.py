"""Which Problems concern an agent: those in all that a turn of it could touch."""

from collections.abc import Callable, Iterable

from studio.analysis.diagnostics.flows import flow_subject
from studio.project.definitions import FlowDef, ToolDef
from studio.project.loading.agent_builder import AgentNode, skill_subject
from studio.project.loading.disk import relative_path
from studio.project.loading.layout import CONFIG_FILE
from studio.project.loading.resolver import SymbolKey
from studio.project.loading.sources import interface_subject
from studio.project.problems import Problem
from studio.project.python.flow_files import FlowSource
from studio.project.snapshot import Project
from studio.project.tool_inheritance import may_have
from studio.project.uses import agents_reached
from studio.util.positions import line_and_column

# A sub-agent that is run by itself takes settings and tools' options from above. These cannot spoil them, unless they
# stand in a broken entry.
_NOT_INHERITED = (
    "missing-flow", "missing-hook", "missing-sub-agent", "missing-linked-agent",
    "missing-data-product", "missing-prompt-file", "missing-mcp-interface", "invalid-output-schema",
    "near-miss", "no-schema", "tool-collision",
)  # fmt: skip


def reach(project: Project, agent_id: str) -> Callable[[Problem], bool]:
    walk = _Walk(project)
    ancestors: set[str] = set()
    broken: set[tuple[str, int, int]] = set()  # where an inherited entry has a name that does not resolve
    for agent in agents_reached(project.team, agent_id):
        walk.agent(node := project.nodes[agent.id])
        while node.place.parent_id:
            node = project.nodes[node.place.parent_id]
            ancestors.add(node.place.path)
            for skill in node.definition.skills:
                ancestors |= {skill.path, skill_subject(skill.path, agent.product)}
            for entry in node.broken_entries:
                if entry.tool is None or may_have(agent, entry.tool):
                    path = entry.reference.path
                    broken.add((path, *line_and_column(project.sources[path].text, entry.reference.start)))

    def concerns(problem: Problem) -> bool:
        subject = problem.subject or problem.path
        if subject in walk.subjects:
            return True
        is_inherited = problem.code not in _NOT_INHERITED or (problem.path, problem.line, problem.column) in broken
        return subject in ancestors and is_inherited

    return concerns


class _Walk:
    """Gathers the paths, and the subjects within files, that are in use."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.subjects = {source.path for source in project.config_sources}
        self.subjects.add(CONFIG_FILE)

    def agent(self, node: AgentNode) -> None:
        agent, settings = node.definition, node.definition.settings
        self.subjects.add(agent.path)
        self.tools(agent.guarding_tools)
        for flow in agent.hooks.values():
            self.flow(flow)
        for skill in agent.skills:
            self.subjects |= {skill.path, skill_subject(skill.path, agent.product)}
        if agent.search_reference or agent.planning:
            self.subjects.update(document.path for document in agent.references)
        self.subjects.update(used.target[2] for used in node.references if used.target and used.target[0] == "file")
        if settings.database and (database := relative_path(agent.product_path, settings.database)):
            self.subjects.add(database)
        # A spawner's call may choose any role.
        roles = self.project.team.config.llm_interfaces if agent.spawners else ()
        for name in (settings.llm_interface, settings.secondary_model, settings.compaction_interface, *roles):
            self.model(name or "")
        for name in agent.mcp_interfaces:
            self.interface(("mcp", "", name), "mcp_interfaces")

    def tools(self, tools: Iterable[ToolDef]) -> None:
        for tool in tools:
            for flow in (tool.flow, tool.before, tool.after) if tool.enabled else ():
                if flow:
                    self.flow(flow)

    def flow(self, flow: FlowDef) -> None:
        self.subjects.add(flow_subject(flow))
        waiting = [flow.path]
        for path in waiting:
            source = self.project.sources.get(path)
            if path not in self.subjects and isinstance(source, FlowSource):
                self.subjects.add(path)
                waiting += [f"{flow.folder}/{imported.module}.py" for imported in source.imports]

    def model(self, name: str) -> None:
        waiting = [name]
        for name in waiting:
            if self.interface(("model", "", name), "llm_interfaces"):
                interface = self.project.team.config.llm_interfaces[name]
                waiting += interface.fallback
                if interface.script:
                    self.subjects.add(interface.script)

    def interface(self, key: SymbolKey, section: str) -> bool:
        """Whether it exists and had not been reached yet."""
        symbol = self.project.symbols.get(key)
        if symbol is None or (subject := interface_subject(symbol.path, section, key[2])) in self.subjects:
            return False
        self.subjects.add(subject)
        return True
