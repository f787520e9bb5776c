"""Names that refer to nothing."""

from collections.abc import Iterator

from studio.project.loading.disk import join
from studio.project.loading.layout import CONFIG_FILE
from studio.project.loading.resolver import Reference
from studio.project.loading.sources import YamlSource
from studio.project.loading.unresolved import explain_unresolved
from studio.project.problems import Problem, problem_at
from studio.project.snapshot import Project
from studio.util.spelling import one_of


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
            code, message = explain_unresolved(reference, project.symbols)
            explained[key] = code, message + _where_else(project, reference)
        yield problem_at(source.path, source.text, reference.start, reference.end, *explained[key], reference.subject)


def _where_else(project: Project, reference: Reference) -> str:
    """A sentence on where the thing may lie without being found, or nothing."""
    if reference.refers in ("model", "role", "mcp") and project.layout.inside:
        return f" {project.layout.inside}"
    products = (project.layout.products.get(key[1]) for key in reference.searched if key[0] == "flow")
    folders = [join(one.path, f"Flows/{name}/") for one in products if one for name in one.sub_folders]
    return f" Flows are not looked for in sub-folders, such as {one_of(folders[:3])}." if folders else ""
