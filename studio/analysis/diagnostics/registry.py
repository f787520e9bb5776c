"""The decorators with which a family registers its checks and fixes.

A new Problem needs a code, a check and, if it has one, a fix. All three go in one module of `families/`:

    NO_COPIES = define_code("no-copies", "info", "The agent cannot run a copy of itself.")

    @agent_check
    def check_copies(node: AgentNode, project: Project) -> Iterator[Problem]:
        if not node.definition.copies:
            yield node.source.document.key_problem(["copies"], NO_COPIES, "This agent cannot split its work.")

    @yaml_fix(NO_COPIES)
    def allow_copies(context: FixContext) -> Iterator[Fix]:
        yield context.set_value("Allow copies", ["copies"], True)

`define_code` is in `project.problems`, and `Fix` and `FixContext` are in `quick_fixes`. A new module must also be
imported in `diagnostics/__init__.py`. `python scripts/reference.py` then adds the code to the manual. What a fix needs
to know goes in `Problem.data`, never in the message. `studio validate --fix` applies only fixes that are `unambiguous`.

Choose the narrowest kind of check. The results for a file or an agent are cached until it changes, so those checks
cost nothing while the user types elsewhere. Every program imports every family before its first turn, so large checks
of a feature that many projects lack go in a module of their own, as `families/scripts.py` shows.
"""

from collections.abc import Callable, Iterable

from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.quick_fixes import Fix, FixContext
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import Source, YamlSource
from studio.project.problems import CODES, Problem
from studio.project.snapshot import ProjectSnapshot

FileCheck = Callable[[Source], Iterable[Problem]]
AgentCheck = Callable[[AgentNode, ProjectSnapshot], Iterable[Problem]]
ProjectCheck = Callable[[ProjectSnapshot], Iterable[Problem]]
EnvironmentCheck = Callable[[ProjectSnapshot, Environment], Iterable[Problem]]
FixProvider = Callable[[ProjectSnapshot, Problem], Iterable[Fix]]
YamlFixProvider = Callable[[FixContext], Iterable[Fix]]

FILE_CHECKS: list[FileCheck] = []
AGENT_CHECKS: list[AgentCheck] = []
PROJECT_CHECKS: list[ProjectCheck] = []
ENVIRONMENT_CHECKS: list[EnvironmentCheck] = []
FIXES: dict[str, list[FixProvider]] = {}  # by code, in the order in which the fixes are offered


def file_check(check: FileCheck) -> FileCheck:
    """Register a check that reads one file and nothing else."""
    FILE_CHECKS.append(check)
    return check


def agent_check(check: AgentCheck) -> AgentCheck:
    """Register a check of one agent. Its result must not depend on other agents or on the interfaces."""
    AGENT_CHECKS.append(check)
    return check


def project_check(check: ProjectCheck) -> ProjectCheck:
    """Register a check that reads any part of the snapshot, and nothing beyond it."""
    PROJECT_CHECKS.append(check)
    return check


def environment_check(check: EnvironmentCheck) -> EnvironmentCheck:
    """Register a check that also reads the disk, environment variables or installed packages."""
    ENVIRONMENT_CHECKS.append(check)
    return check


def fix(*codes: str) -> Callable[[FixProvider], FixProvider]:
    """Register a function that offers fixes for these codes, in a file of any kind."""

    def register(provider: FixProvider) -> FixProvider:
        for code in codes:
            if code not in CODES:
                raise ValueError(f"There is no Problem code `{code}` to fix.")
            FIXES.setdefault(code, []).append(provider)
        return provider

    return register


def yaml_fix(*codes: str) -> Callable[[YamlFixProvider], YamlFixProvider]:
    """Register a function that offers fixes for these codes, in YAML or front matter that parses."""

    def register(provider: YamlFixProvider) -> YamlFixProvider:
        def provide(project: ProjectSnapshot, problem: Problem) -> Iterable[Fix]:
            source = project.sources.get(problem.path)
            if not isinstance(source, YamlSource) or source.document.error:
                return ()
            return provider(FixContext(project, problem, source))

        fix(*codes)(provide)
        return provider

    return register
