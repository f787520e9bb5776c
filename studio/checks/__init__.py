"""The Problems of a project: pure functions of a snapshot, one module for each family.

To add a family, write a function that yields Problems and list it here, under the least that it needs to see.
Findings on a file or an agent are kept until that changes, so those cost nothing while the user types elsewhere.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from studio.checks import agents, cases, flows, models, references, written_keys
from studio.checks.reach import reach
from studio.project.builder import AgentNode
from studio.project.problems import Problem
from studio.project.snapshot import Project
from studio.project.sources import Source

FILE_CHECKS: tuple[Callable[[Source], Iterable[Problem]], ...] = (
    written_keys.check_file,
    models.check_interfaces,
)
AGENT_CHECKS: tuple[Callable[[AgentNode], Iterable[Problem]], ...] = (
    agents.check_output_schema,
    agents.check_workers,
)
PROJECT_CHECKS: tuple[Callable[[Project], Iterable[Problem]], ...] = (
    references.check_names,
    flows.check_duplicates,
    flows.check_imports,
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
    key = blocking, agent_id
    if key not in project.memo:
        errors = [problem for problem in _findings(project) if problem.severity == "error"]
        project.memo[key] = list(filter(reach(project, agent_id), errors)) if errors else []
    return list(project.memo[key])


def _findings(project: Project) -> list[Problem]:
    if _findings not in project.memo:
        found = list(project.problems)
        for source in project.sources.values():
            if source.checked is None:
                source.checked = [*source.problems, *(problem for run in FILE_CHECKS for problem in run(source))]
            found += source.checked
        for node in project.nodes.values():
            if node.checked is None:
                # What is read of a file with a syntax error is too uncertain to judge.
                checked = node.problems + [problem for run in AGENT_CHECKS for problem in run(node)]
                node.checked = [] if node.source.document.error else checked
            found += node.checked
        for run in PROJECT_CHECKS:
            found += run(project)
        project.memo[_findings] = sorted(set(map(written_keys.masked, found)))
    findings: list[Problem] = project.memo[_findings]
    return findings
