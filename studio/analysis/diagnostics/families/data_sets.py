"""Data sets that are missing, damaged or unused, and templates that name no column.

The checks are in `data_set_checks`, which only a project with tests or data files loads.
"""

from collections.abc import Iterator

from studio.analysis.diagnostics.quick_fixes import Fix
from studio.analysis.diagnostics.registry import fix, project_check
from studio.project.problems import Problem, define_code
from studio.project.snapshot import ProjectSnapshot

define_code("missing-dataset", "error", "A test's `dataset` does not exist, or has no rows.")
define_code("missing-column", "error", "A test's `{column}` is not in its data set.")
UNUSED_DATA_SET = define_code("unused-dataset", "warning", "No test uses a data file in `Evals/`.")


@project_check
def check_data_sets(project: ProjectSnapshot) -> Iterator[Problem]:
    if project.layout.has_tests or project.layout.data_files:
        from studio.analysis.diagnostics.families.data_set_checks import check_uses

        yield from check_uses(project)


@fix(UNUSED_DATA_SET)
def write_test(project: ProjectSnapshot, problem: Problem) -> Iterator[Fix]:
    from studio.analysis.edits.data_set_cases import case_for

    yield Fix("Write a test for it", lambda: case_for(project, problem.path))
