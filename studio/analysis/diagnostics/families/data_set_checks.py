"""Checks that tests and data sets fit each other. `data_sets.py` has the codes."""

import posixpath
from collections.abc import Iterator

from studio.project.data_sets import DataSet
from studio.project.eval_cases import Case, cases_of
from studio.project.problems import Problem, path_problem
from studio.project.snapshot import ProjectSnapshot
from studio.util.spelling import did_you_mean, one_of
from studio.util.text_files import DATA_ENDINGS
from studio.util.wording import one_line


def check_uses(project: ProjectSnapshot) -> Iterator[Problem]:
    cases = cases_of(project)
    for case in cases:
        if case.has_data_set and not case.source.document.error:
            yield from data_set_problems(project, case)
    used = {case.data_path for case in cases}
    unreadable = [case.source.text for case in cases if case.source.document.error]
    for path in project.layout.data_files:
        name = posixpath.basename(path)
        if path not in used and not any(name in text for text in unreadable):
            yield path_problem(path, "unused-dataset", f"No test uses this file. Give one `dataset: {name}`.")


def data_set_problems(project: ProjectSnapshot, case: Case) -> Iterator[Problem]:
    """Find what keeps a test's templates from being filled."""
    document = case.source.document
    written = document.find(["dataset"])
    data = case.data_set
    if case.data_path is None:
        yield document.problem(written, "outside-project", "This path leads out of the project. Copy the file into it.")
    elif not case.data_path.lower().endswith(DATA_ENDINGS):
        message = f"A data set ends in {one_of(DATA_ENDINGS)}. A spreadsheet can save it as CSV."
        yield document.problem(written, "invalid-value", message)
    elif data is None:
        folder = posixpath.dirname(case.path)
        beside = [posixpath.relpath(path, folder) for path in project.layout.data_files if path.startswith(folder)]
        hint = did_you_mean(case.source.values["dataset"], beside)
        yield document.problem(written, "missing-dataset", f"There is no file {case.data_path}.{hint}")
    elif case.data_source and case.data_source.problems:
        return  # it cannot be read, and says so itself
    elif data.problems:
        yield from data.problems
    elif not data.rows:
        yield document.problem(written, "missing-dataset", "The data set has no rows. Add some below its header.")
    elif not (case.source.templates or case.flow_names):
        message = f'No column is used, so all rows would be the same. Write `"{{{next(filter(None, data.columns))}}}"`.'
        yield document.problem(written, "missing-column", message)
    else:
        yield from _missing_columns(case, data)


def _missing_columns(case: Case, data: DataSet) -> Iterator[Problem]:
    keys = set(data.keys)
    names = [one_line(name, 40) for name in data.columns if name]
    for template in case.source.templates:
        if template.column not in keys:
            hint = did_you_mean(template.name, names) or f" It has: {one_line(', '.join(names), 200)}."
            message = f"{posixpath.basename(data.path)} has no column `{template.name}`.{hint}"
            yield case.source.document.problem(template.scalar, "missing-column", message)
