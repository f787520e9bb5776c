"""Flow files that would not import, whose names are ambiguous, or that make poor tools."""

import ast
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator
from typing import cast

from msgspec.structs import replace

from studio.agents.listed_tools import bound_parameters
from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.families.inputs import declared_from_above
from studio.analysis.diagnostics.parameters import flow_sources
from studio.analysis.diagnostics.quick_fixes import use_suggestion
from studio.analysis.diagnostics.registry import environment_check, fix, project_check
from studio.project.definitions import AgentDef, FlowDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.disk import join
from studio.project.loading.layout import ProductPlace
from studio.project.loading.resolver import SymbolKey
from studio.project.problems import Problem, UnknownName, define_code, has_error, problem_at
from studio.project.python.environment import has_own_packages_only, typed_commands
from studio.project.python.flow_files import FlowSource, FromImport, TopLevelImport
from studio.project.python.global_names import importable_names
from studio.project.python.imports import ImportedName, ImportGraph
from studio.project.snapshot import ProjectSnapshot
from studio.util.lazy import lazy_pattern

DUPLICATE_FLOW = define_code(
    "duplicate-flow", "error", "Two flows in one `Flows/` folder have the same name, and something uses it."
)
MISSING_IMPORT = define_code(
    "missing-import", "error", "A flow file imports a module that is neither beside it nor installed."
)
UNREACHABLE_IMPORT = define_code(
    "unreachable-import", "error", "A flow file imports the project's own code from where flows cannot reach it."
)
MISSING_NAME = define_code(
    "missing-name", "error", "A flow file imports a name that the file beside it does not define."
)

fix(MISSING_NAME, "undefined-name")(use_suggestion)

_DOTTED_NAME = lazy_pattern(r"[\w.]+")


def flow_subject(flow: FlowDef) -> str:
    """Give the `Problem.subject` that stands for one flow, wherever in its folder it is defined."""
    return f"{flow.folder} {flow.name}"


@project_check
def check_duplicates(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a repeated flow name that is in use. Two files may each have a `main`, as long as nothing names it."""
    duplicates: list[tuple[SymbolKey, FlowDef]] = []
    for product in project.products:
        for flow in product.flows:
            key: SymbolKey = "flow", product.name, flow.name
            if project.symbols[key].value is not flow:
                duplicates.append((key, flow))
    if not duplicates:
        return
    used = {reference.target for reference in project.non_agent_references}
    for node in project.nodes.values():
        used.update(node.cached(_flows_named, project))
    for key, flow in duplicates:
        if key in used:
            first = project.symbols[key]
            message = (
                f"`{flow.name}` is also defined in {first.path}, line {first.line}. "
                "Rename one, or start a helper's name with `_`."
            )
            source = cast(FlowSource, project.sources[flow.path])
            yield source.problem(flow, DUPLICATE_FLOW, message, flow_subject(flow))


def _flows_named(node: AgentNode, project: ProjectSnapshot) -> set[SymbolKey]:
    return {one.target for one in node.references if one.target and one.refers in ("tool", "hook")}


@environment_check
def check_imports(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    """Report the imports that would fail."""
    for product in project.layout.products.values():
        for path in product.flow_files:
            source = cast(FlowSource, project.sources[path])
            for imported in source.imports:
                if imported.module not in product.modules:
                    yield from _check_outside_import(project, environment, product, source, imported)


def _check_outside_import(
    project: ProjectSnapshot,
    environment: Environment,
    product: ProductPlace,
    source: FlowSource,
    imported: TopLevelImport,
) -> Iterator[Problem]:
    def problem(code: str, message: str) -> Problem:
        return problem_at(source.path, source.text, imported.start, imported.end, code, message)

    name = imported.module
    if name in project.installed:
        return
    if name in sys.stdlib_module_names or name == "studio":
        return
    if environment.studio_has_module(name) and not has_own_packages_only(project.root):
        return
    if "sys.path" in source.text:
        return  # only running the file would tell where it looks
    written = _DOTTED_NAME.match(source.text, imported.start)
    if explanation := _explain_unreachable(project, environment, product, written[0] if written else name):
        yield problem(UNREACHABLE_IMPORT, explanation)
    else:
        yield problem(MISSING_IMPORT, _explain_missing(environment, name))


def _explain_unreachable(
    project: ProjectSnapshot, environment: Environment, product: ProductPlace, dotted: str
) -> str | None:
    """Give a message if the import means a file of the project that flows cannot import in that way."""
    parts = dotted.split(".")
    name = parts[0]
    home = _flows_folder(product)
    own_name = dotted.removeprefix(f"{home.replace('/', '.')}.").removeprefix("Flows.")
    rule = "Files in `Flows/` import each other by their own names."
    if own_name != dotted:
        return f"{rule} Write `{own_name}` for `{dotted}`."
    if parts[-1] == "Flows":
        return f"{rule} Write `import name` for `from {dotted} import name`."
    for folder in product.sub_folders:
        if found := _module_file(environment, f"{home}/{folder}/{name}"):
            return f"`{found}` is in a sub-folder. Import it as `{folder}.{name}`."
    folders = [*map(_flows_folder, project.layout.products.values()), product.path, ""]
    stems = [join(folder, name) for folder in folders]
    if "Flows" in parts[1:-1]:
        stems.insert(0, "/".join(parts))
    for stem in stems:
        if found := _module_file(environment, stem):
            return (
                f"`{found}` cannot be imported from here: a flow sees only its own `Flows/` and installed packages. "
                f"Move it into `{home}/`, or share it as a package that requirements.txt lists."
            )
    return None


def _flows_folder(product: ProductPlace) -> str:
    return join(product.path, "Flows")


def _module_file(environment: Environment, stem: str) -> str | None:
    return next(filter(environment.is_file, (f"{stem}.py", f"{stem}/__init__.py")), None)


def _explain_missing(environment: Environment, name: str) -> str:
    create, install = typed_commands()
    if environment.has_venv():
        cause = "nor in the project's `.venv`, whose packages are all that flows see"
        commands = f"`{install}`"
    else:
        cause = "nor installed, and the project has no `.venv`"
        commands = f"`{create}` and `{install}`"
    return (
        f"`{name}` is neither beside this file {cause}. "
        f"Once requirements.txt lists its package, run {commands} in the project's folder."
    )


@environment_check
def check_imported_names(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    """Report `from module import name` where the file beside it defines no such name."""
    for product in project.layout.products.values():
        sources = [cast(FlowSource, project.sources[path]) for path in product.flow_files]
        if not any(source.from_imports for source in sources):
            continue
        # Of the sub-folders, it only matters here which are packages that hide a file of the same name.
        folder = _flows_folder(product)
        packages = filter(environment.is_file, (f"{folder}/{name}/__init__.py" for name in product.sub_folders))
        graph = _import_graph(project, environment, folder, [*product.flow_files, *packages])
        for source in sources:
            for imported in source.from_imports:
                yield from _check_imported_name(project, graph, sources, source, imported)


def _check_imported_name(
    project: ProjectSnapshot, graph: ImportGraph, neighbours: list[FlowSource], source: FlowSource, imported: FromImport
) -> Iterator[Problem]:
    name = imported.name
    if name == "*" or name.startswith("__"):
        return
    alias = ast.alias(name)
    target = graph.resolve(source.path, ImportedName(ast.ImportFrom(imported.module, [alias], 0), alias))
    other = project.sources.get(target.module_file or "") if target else None
    if other is None or has_error(other.problems):
        return
    defined = importable_names(other.text)
    if defined is None or name in defined:
        return
    set_from_outside = re.compile(rf"\.{name}\s*=|setattr\(\s*{imported.module}\b")
    if any(set_from_outside.search(neighbour.text) for neighbour in neighbours):
        return
    unknown = UnknownName.among(name, defined)
    advice = unknown.hint or " Define it there, or remove it here."
    message = f"{imported.module}.py defines no `{name}`, so this file cannot be imported.{advice}"
    end = imported.start + len(name)
    yield problem_at(source.path, source.text, imported.start, end, MISSING_NAME, message).with_data(unknown)


def imported_files(project: ProjectSnapshot, environment: Environment, folder: str, paths: Iterable[str]) -> list[str]:
    """List these files of one `Flows/` folder and all that they need, also through packages."""

    def make_graph() -> ImportGraph:
        in_snapshot = (path for path in project.sources if path.endswith(".py") and posixpath.dirname(path) == folder)
        return _import_graph(project, environment, folder, {*in_snapshot, *environment.python_files(folder)})

    return project.cached((imported_files, folder), make_graph).reachable(paths, optional=False)


def _import_graph(project: ProjectSnapshot, environment: Environment, folder: str, paths: Iterable[str]) -> ImportGraph:
    def read(path: str) -> str | None:
        source = project.sources.get(path)
        if source is None:  # the snapshot holds no file of a sub-folder
            return environment.read_text(path)
        return None if has_error(source.problems) else source.text

    return ImportGraph(folder, paths, read)


@project_check
def check_tools(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a missing docstring or type, but only for the flows that are offered to a model.

    A warning is reported once. An error is reported for each agent that it stops.
    """
    pending: dict[tuple[str, str], list[tuple[str, Problem]]] = {}  # by path and flow; each with its parameter
    for source in flow_sources(project):
        for name, problems in source.tool_problems.items():
            pending[source.path, name] = problems
    if not pending:
        return
    for agent in project.team.agents.values():
        for tool in agent.listed_tools:
            if tool.flow and tool.enabled:
                key = tool.flow.path, tool.flow.name
                if pending.get(key):
                    found, pending[key] = _tool_problems(project, agent, tool.name, pending[key])
                    yield from found


def _tool_problems(
    project: ProjectSnapshot, agent: AgentDef, tool: str, candidates: list[tuple[str, Problem]]
) -> tuple[list[Problem], list[tuple[str, Problem]]]:
    """Give the Problems of one agent's tool, and the candidates that are left for other agents."""
    # An input fills such a parameter, and the model never sees it.
    filled = declared_from_above(project, agent.id) | bound_parameters(agent, tool)
    found = []
    left = []
    for parameter, problem in candidates:
        if parameter in filled:
            left.append((parameter, problem))
        elif problem.severity == "error":
            found.append(replace(problem, subject=agent.path))
            left.append((parameter, problem))
        else:
            found.append(problem)
    return found, left
