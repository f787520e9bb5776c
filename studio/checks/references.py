"""Names that refer to nothing."""

from collections.abc import Iterator

from studio.project.layout import CONFIG_FILE
from studio.project.problems import Problem, problem_at
from studio.project.snapshot import Project
from studio.project.sources import YamlSource
from studio.project.unresolved import explain_unresolved


def check_names(project: Project) -> Iterator[Problem]:
    config_is_misnamed = any(problem.subject == CONFIG_FILE for problem in project.problems)
    explained: dict[object, tuple[str, str]] = {}  # a renamed flow is missed by many agents in the same way
    for reference in project.unresolved():
        source = project.sources[reference.path]
        if isinstance(source, YamlSource) and source.document.error:
            continue
        if config_is_misnamed and reference.refers in ("model", "role", "mcp"):
            continue
        if reference.start == reference.end and any(problem.severity == "error" for problem in source.problems):
            continue  # a default, which the broken key may have been meant to replace
        key = reference.refers, reference.name, reference.searched
        if key not in explained:
            explained[key] = explain_unresolved(reference, project.symbols)
        yield problem_at(source.path, source.text, reference.start, reference.end, *explained[key], reference.subject)
