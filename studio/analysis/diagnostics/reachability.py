"""Decides which Problems concern an agent: those in anything that a turn of it could touch."""

from collections.abc import Iterable
from functools import cached_property

from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.families.flows import flow_subject, imported_files
from studio.project.definitions import AgentDef, FlowDef, ToolDef
from studio.project.loading.agent_builder import AgentNode, skill_subject
from studio.project.loading.disk import relative_path
from studio.project.loading.layout import CONFIG_FILE
from studio.project.loading.resolver import SymbolKey
from studio.project.loading.sources import interface_subject
from studio.project.problems import Problem
from studio.project.snapshot import ProjectSnapshot
from studio.project.tool_inheritance import may_have
from studio.project.uses import agents_reached
from studio.util.positions import line_and_column

# A sub-agent that is run by itself inherits settings and tools' options from its folder parents. These errors in a
# parent do not affect what it inherits, unless they are in an inherited `tools` entry.
_NOT_INHERITED = (
    "missing-flow", "missing-hook", "missing-sub-agent", "missing-linked-agent",
    "missing-data-product", "missing-prompt-file", "missing-mcp-interface", "invalid-output-schema",
    "near-miss", "no-schema", "tool-collision", "missing-api-interface", "missing-operation", "unusable-operation",
)  # fmt: skip


class Reach:
    """The files, and the definitions within files, that a turn of one agent can use.

    Say `desk` has the tool `refund` from `orders.py`, which imports `rules.py`, and runs on the model `default`. Its
    reach is its own file, those two Python files, and `default` in studio.yaml. An error in another flow file or in
    another model does not stop it.
    """

    def __init__(self, project: ProjectSnapshot, environment: Environment, agent_id: str) -> None:
        self._project = project
        self._environment = environment
        self._flow_files: dict[str, set[str]] = {}  # by folder
        self._subjects = {CONFIG_FILE, *(source.path for source in project.config_sources)}
        self._ancestor_subjects: set[str] = set()
        self._broken_inherited: set[tuple[str, int, int]] = set()  # the path, line and column of each unresolved name
        for agent in agents_reached(project.team, agent_id):
            node = project.nodes[agent.id]
            self._add_agent(node)
            while node.place.parent_id:
                node = project.nodes[node.place.parent_id]
                self._add_ancestor(node, agent)

    def includes(self, problem: Problem) -> bool:
        subject = problem.subject or problem.path
        if subject in self._subjects:
            return True
        if subject.endswith(".py") and subject in self._python_files:
            return True
        if subject not in self._ancestor_subjects:
            return False
        position = problem.path, problem.line, problem.column
        return problem.code not in _NOT_INHERITED or position in self._broken_inherited

    @cached_property
    def _python_files(self) -> set[str]:
        """The flows' files and all that they import. Finding them parses files, so it waits for an error in one."""
        files: set[str] = set()
        for folder, paths in self._flow_files.items():
            files.update(imported_files(self._project, self._environment, folder, paths))
        return files

    def _add_ancestor(self, ancestor: AgentNode, heir: AgentDef) -> None:
        self._ancestor_subjects.add(ancestor.place.path)
        for skill in ancestor.definition.skills:
            self._ancestor_subjects |= {skill.path, skill_subject(skill.path, heir.product)}
        for entry in ancestor.broken_entries:
            if entry.tool is None or may_have(heir, entry.tool):
                path = entry.reference.path
                line, column = line_and_column(self._project.sources[path].text, entry.reference.start)
                self._broken_inherited.add((path, line, column))

    def _add_agent(self, node: AgentNode) -> None:
        agent = node.definition
        settings = agent.settings
        self._subjects.add(agent.path)
        self._add_tools(agent.guarding_tools)
        for flow in agent.hooks.values():
            self._add_flow(flow)
        for skill in agent.skills:
            self._subjects |= {skill.path, skill_subject(skill.path, agent.product)}
        if agent.search_reference or agent.planning:
            self._subjects.update(document.path for document in agent.references)
        for reference in node.references:
            match reference.target:
                case ("file", _, path):
                    self._subjects.add(path)
        if settings.database and (database := relative_path(agent.product_path, settings.database)):
            self._subjects.add(database)
        models = [settings.llm_interface, settings.secondary_model, settings.compaction_interface, agent.embeddings]
        if agent.spawners:  # a spawner's call may choose any model
            models += self._project.team.config.llm_interfaces
        for name in filter(None, models):
            self._add_model(name)
        for name in agent.mcp_interfaces:
            self._add_interface(("mcp", "", name), "mcp_interfaces", name)
        for name in agent.api_interfaces:
            self._add_interface(("api", "", name), "api_interfaces", name)

    def _add_tools(self, tools: Iterable[ToolDef]) -> None:
        for tool in tools:
            if tool.enabled:
                for flow in filter(None, (tool.flow, tool.before, tool.after)):
                    self._add_flow(flow)

    def _add_flow(self, flow: FlowDef) -> None:
        self._subjects.add(flow_subject(flow))
        self._flow_files.setdefault(flow.folder, set()).add(flow.path)

    def _add_model(self, first: str) -> None:
        """Add a model interface and its fallbacks."""
        pending = [first]
        while pending:
            name = pending.pop()
            if self._add_interface(("model", "", name), "llm_interfaces", name):
                interface = self._project.team.config.llm_interfaces[name]
                pending += interface.fallback
                if interface.script:
                    self._subjects.add(interface.script)

    def _add_interface(self, key: SymbolKey, section: str, name: str) -> bool:
        """Add an interface, and say whether it exists and is new here."""
        symbol = self._project.symbols.get(key)
        if symbol is None:
            return False
        subject = interface_subject(symbol.path, section, name)
        is_new = subject not in self._subjects
        self._subjects.add(subject)
        return is_new
