"""Tests that cannot run, or that name what no longer exists. None of this keeps an agent from running.

The checks are in `case_checks`, which only a project with tests loads.
"""

from collections.abc import Iterator

from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.quick_fixes import use_suggestion
from studio.analysis.diagnostics.registry import environment_check, fix, project_check
from studio.project.problems import Problem, define_code
from studio.project.snapshot import ProjectSnapshot

define_code("test-missing-attachment", "warning", "A file that a test attaches is not there.")
define_code("test-unknown-agent", "error", "A test names an agent that its own agent does not reach.")
define_code("test-unknown-tool", "error", "A test names a tool or a route that no agent in its reach has.")
define_code("test-unknown-argument", "error", "A test's `with` names a parameter that the tool does not have.")
define_code("test-unknown-input", "error", "A test gives an input that no agent in its reach takes.")
define_code("test-missing-input", "error", "A test lacks an input that its agent requires.")
define_code("invalid-row", "error", "A cell does not fit the place that its test puts it in.")

fix("test-unknown-agent", "test-unknown-tool", "test-unknown-argument", "test-unknown-input")(use_suggestion)


@project_check
def check_cases(project: ProjectSnapshot) -> Iterator[Problem]:
    if project.layout.has_tests:
        from studio.analysis.diagnostics.families.case_checks import check_against_agents

        yield from check_against_agents(project)


@environment_check
def check_attachments(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    if project.layout.has_tests:
        from studio.analysis.diagnostics.families.case_checks import check_attached_files

        yield from check_attached_files(project, environment)
