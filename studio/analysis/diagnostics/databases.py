"""`query` without a database, and skills that name tables which theirs lacks."""

import re
from collections.abc import Iterator
from typing import cast

from studio.analysis.diagnostics.entries import word_problem
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.disk import relative_path
from studio.project.loading.sources import MarkdownSource
from studio.project.problems import Problem
from studio.project.snapshot import Project
from studio.project.uses import flows_of
from studio.util.spelling import did_you_mean


def check_query(node: AgentNode, project: Project) -> Iterator[Problem]:
    """Only where it is listed: the default tools hold `query` for those agents that have a database."""
    agent = node.definition
    word = next((one["name"] for one in node.source.values.get("tools", ()) if one["name"].text == "query"), None)
    if word is None or agent.settings.database or not any(one.name == "query" and one.enabled for one in agent.tools):
        return
    is_broken = node.unresolved or any(problem.severity == "error" for problem in node.source.problems)
    if not (is_broken or _takes_context(node)):
        message = (
            "`query` is never offered, because this agent has no database. Set `settings.database`, or give it a "
            "`step_start` hook of its own that calls `context.use_database`."
        )
        yield word_problem(node, word, "no-database", message)


def _takes_context(node: AgentNode) -> bool:
    return any(one.name == "context" for flow in flows_of(node.definition) for one in flow.parameters)


def _schemas_shown(node: AgentNode, project: Project) -> tuple[tuple[str, str | None, bool], ...]:
    """Each skill that has `tables`, the agent's database, and whether a flow could give it another."""
    agent = node.definition
    database = agent.settings.database and relative_path(agent.product_path, agent.settings.database)
    return tuple((skill.path, database, _takes_context(node)) for skill in agent.skills if skill.tables)


def check_tables(project: Project) -> Iterator[Problem]:
    """A table passes if the database of any agent with that skill may have it."""
    uses = {use for node in project.nodes.values() for use in node.cached(_schemas_shown, project)}
    flows = [project.sources[path].text for product in project.products for path in product.flow_files if uses]
    tables: dict[str, dict[str, frozenset[str]]] = {}  # by skill and database
    unknown = set()
    for skill, database, takes_context in uses:
        symbol = project.symbols.get(("database", "", database or ""))
        is_swapped = takes_context and any("use_database" in text for text in flows)
        if is_swapped or (database and (symbol is None or symbol.value is None)):
            unknown.add(skill)
        elif symbol:
            tables.setdefault(skill, {})[symbol.path] = symbol.value
    for skill in tables.keys() - unknown:
        source, known = cast(MarkdownSource, project.sources[skill]), frozenset().union(*tables[skill].values())
        for index, name in enumerate(source.values["tables"]):
            if name.lower() not in known and not _is_created(name, flows):
                message = f"`{min(tables[skill])}` has no table `{name[:80]}`, so the model gets no schema for it."
                yield source.document.key_problem(
                    ["tables", index], "missing-table", message + did_you_mean(name, known)
                )


def _is_created(table: str, flows: list[str]) -> bool:
    """A flow may make it in the first run."""
    creation = re.compile(rf"(?i)\b(?:table|view)\s+(?:if\s+not\s+exists\s+)?\W?{re.escape(table)}(?!\w)")
    return any(map(creation.search, flows))
