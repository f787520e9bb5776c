"""The Problems of a project: pure functions of a snapshot, one module for each family.

To add a family, write a function that yields Problems and list it here, under the least that it needs to see.
Findings on a file or an agent are kept until that changes, so those cost nothing while the user types elsewhere.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from studio.analysis.diagnostics import (
    agents,
    bindings,
    cases,
    databases,
    flows,
    guards,
    hardcoded_secrets,
    inputs,
    model_use,
    models,
    overrides,
    prompts,
    references,
    script_calls,
    scripts,
    servers,
    suppressions,
    tree,
)
from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.reachability import reach
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import Source
from studio.project.problems import Problem
from studio.project.snapshot import Project

__all__ = [
    "Fix",
    "blocking",
    "cases",
    "check",
    "fixes",
    "fixes_for",
    "hardcoded_secrets",
    "key_shapes",
    "overrides",
    "reports",
]

FILE_CHECKS: tuple[Callable[[Source], Iterable[Problem]], ...] = (
    hardcoded_secrets.check_file,
    models.check_interfaces,
    prompts.check_reference,
    suppressions.check_codes,
)
# What these find must not depend on other agents or on the interfaces.
AGENT_CHECKS: tuple[Callable[[AgentNode, Project], Iterable[Problem]], ...] = (
    agents.check_output_schema,
    agents.check_workers,
    agents.check_routes,
    agents.check_response_prompt,
    agents.check_references,
    agents.check_hook_fields,
    agents.check_tool_names,
    databases.check_query,
    prompts.check_mentions,
)
PROJECT_CHECKS: tuple[Callable[[Project], Iterable[Problem]], ...] = (
    references.check_names,
    flows.check_duplicates,
    flows.check_imports,
    flows.check_imported_names,
    flows.check_tools,
    tree.check_cycles,
    tree.check_depth,
    tree.check_descriptions,
    tree.check_names,
    inputs.check_inputs,
    guards.check_arguments,
    bindings.check_bindings,
    databases.check_tables,
    overrides.check_overrides,
    model_use.check_fallbacks,
    model_use.check_models,
    model_use.check_server_variables,
    model_use.check_reasoning,
    model_use.check_budgets,
    servers.check_scripts,
    scripts.check_agents,
    script_calls.check_calls,
    cases.check_cases,
)


def check(project: Project) -> list[Problem]:
    """Every Problem, by path and position."""
    shown: dict[Problem, Problem] = {}
    for problem in _findings(project):
        shown.setdefault(replace(problem, subject=""), problem)
    return list(shown.values())


def blocking(project: Project, agent_id: str) -> list[Problem]:
    """The errors in anything that the agent can reach. While there is one, it must not run."""

    def errors_in_reach() -> list[Problem]:
        errors = [problem for problem in _findings(project) if problem.severity == "error"]
        return list(filter(reach(project, agent_id), errors)) if errors else []

    return list(project.cached((blocking, agent_id), errors_in_reach))


def fixes_for(project: Project, problem: Problem) -> list[Fix]:
    """The ways to mend a Problem of this snapshot, the likeliest first."""
    from studio.analysis.diagnostics.fixes import mend

    return list(mend(project, problem))


def _findings(project: Project) -> list[Problem]:
    return project.cached(_findings, lambda: _run_checks(project))


def _run_checks(project: Project) -> list[Problem]:
    found = list(project.problems)
    for source in project.sources.values():
        if source.checked is None:
            source.checked = [*source.problems, *(problem for run in FILE_CHECKS for problem in run(source))]
        found += source.checked
    for node in project.nodes.values():
        if node.checked is None:
            # What is read of a file with a syntax error is too uncertain to judge.
            checked = node.problems + [problem for run in AGENT_CHECKS for problem in run(node, project)]
            node.checked = [] if node.source.document.error else checked
        found += node.checked
    for run in PROJECT_CHECKS:
        found += run(project)
    return sorted(map(hardcoded_secrets.masked, suppressions.unsilenced(project, set(found))))
