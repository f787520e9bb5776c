"""`query` without a database, and skills that name tables which the database lacks."""

import re
from collections.abc import Iterator
from typing import NamedTuple, cast

from studio.analysis.diagnostics.locations import name_problem, written_tool_name
from studio.analysis.diagnostics.parameters import flow_sources, takes_context
from studio.analysis.diagnostics.quick_fixes import use_suggestion
from studio.analysis.diagnostics.registry import agent_check, fix, project_check
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.disk import relative_path
from studio.project.loading.sources import MarkdownSource
from studio.project.problems import Problem, UnknownName, define_code, has_error
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import flows_of

NO_DATABASE = define_code(
    "no-database", "info", "`query` is listed, but nothing gives the agent a database, so it is not offered."
)
MISSING_TABLE = define_code(
    "missing-table", "warning", "A skill's `tables` names a table that the agent's database does not have."
)

fix(MISSING_TABLE)(use_suggestion)


class _SkillUse(NamedTuple):
    """One agent's use of a skill that has `tables`."""

    skill_path: str
    database_path: str | None
    has_flow_with_context: bool  # such a flow could choose another database


@agent_check
def check_query(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a listed `query` that has no database. As a default tool, it is simply left out."""
    agent = node.definition
    name = written_tool_name(node, "query")
    if name is None or agent.settings.database:
        return
    if not any(tool.name == "query" and tool.enabled for tool in agent.tools):
        return
    if node.unresolved or has_error(node.source.problems) or _has_flow_with_context(node):
        return
    message = (
        "`query` is never offered, because this agent has no database. Set `settings.database`, or give it a "
        "`step_start` hook of its own that calls `context.use_database`."
    )
    yield name_problem(node.source, name, NO_DATABASE, message)


@project_check
def check_tables(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a skill's table that is in the database of no agent with that skill."""
    uses: set[_SkillUse] = set()
    for node in project.nodes.values():
        uses.update(node.cached(_skill_uses, project))
    if not uses:
        return
    flow_texts = [source.text for source in flow_sources(project)]
    flows_choose_databases = any("use_database" in text for text in flow_texts)
    tables: dict[str, dict[str, frozenset[str]]] = {}  # by skill, then by database
    uncertain = set()  # the skills that may meet a database which cannot be read here
    for use in uses:
        database = project.symbols.get(("database", "", use.database_path or ""))
        is_unreadable = use.database_path and (database is None or database.value is None)
        if is_unreadable or (use.has_flow_with_context and flows_choose_databases):
            uncertain.add(use.skill_path)
        elif database:
            tables.setdefault(use.skill_path, {})[database.path] = database.value
    for path in tables.keys() - uncertain:
        yield from _check_skill(cast(MarkdownSource, project.sources[path]), tables[path], flow_texts)


def _check_skill(skill: MarkdownSource, tables: dict[str, frozenset[str]], flow_texts: list[str]) -> Iterator[Problem]:
    known = frozenset[str]().union(*tables.values())
    for index, name in enumerate(skill.values["tables"]):
        if name.lower() not in known and not _is_created_by_a_flow(name, flow_texts):
            unknown = UnknownName.among(name, known)
            message = f"`{min(tables)}` has no table `{name[:80]}`, so the model gets no schema for it.{unknown.hint}"
            yield skill.document.key_problem(["tables", index], MISSING_TABLE, message).with_data(unknown)


def _skill_uses(node: AgentNode, project: ProjectSnapshot) -> list[_SkillUse]:
    agent = node.definition
    database = agent.settings.database and relative_path(agent.product_path, agent.settings.database)
    return [_SkillUse(skill.path, database, _has_flow_with_context(node)) for skill in agent.skills if skill.tables]


def _has_flow_with_context(node: AgentNode) -> bool:
    return any(map(takes_context, flows_of(node.definition)))


def _is_created_by_a_flow(table: str, flow_texts: list[str]) -> bool:
    creation = re.compile(rf"(?i)\b(?:table|view)\s+(?:if\s+not\s+exists\s+)?\W?{re.escape(table)}(?!\w)")
    return any(map(creation.search, flow_texts))
