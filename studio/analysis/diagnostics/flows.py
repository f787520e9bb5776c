"""Flow files that would not import, or whose names are ambiguous."""

import os
import re
import symtable
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import cast

from msgspec.structs import replace

from studio.agents.listed_tools import bound_parameters
from studio.analysis.diagnostics.inputs import declared_from_above
from studio.project.definitions import FlowDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.disk import join
from studio.project.loading.layout import ProductPlace
from studio.project.loading.resolver import SymbolKey
from studio.project.problems import Problem, problem_at
from studio.project.python.environment import site_packages, typed_commands
from studio.project.python.flow_files import FlowSource
from studio.project.snapshot import Project
from studio.util.spelling import did_you_mean

_DOTTED = re.compile(r"[\w.]+")
# With any of these, only running a file would tell which names it has.
_DYNAMIC = re.compile(r"import[\s\\]*\*|\b(?:globals|locals|vars|exec|setattr|__getattr__|global_enum|sys\.modules)\b")


def flow_subject(flow: FlowDef) -> str:
    return f"{flow.folder} {flow.name}"


def check_duplicates(project: Project) -> Iterator[Problem]:
    """Two files may each have a `main`, as long as nothing names it."""
    repeated: dict[SymbolKey, list[FlowDef]] = {}
    for product in project.products:
        for flow in product.flows:
            key: SymbolKey = "flow", product.name, flow.name
            if project.symbols[key].value is not flow:
                repeated.setdefault(key, []).append(flow)
    if not repeated:
        return
    used = {reference.target for reference in project.non_agent_references}
    used.update(*{node.cached(_flows_named, project) for node in project.nodes.values()})
    for key, flows in repeated.items():
        first = project.symbols[key]
        for flow in flows if key in used else ():
            message = (
                f"`{flow.name}` is also defined in {first.path}, line {first.line}. "
                "Rename one, or start a helper's name with `_`."
            )
            source = cast(FlowSource, project.sources[flow.path])
            yield source.problem(flow, "duplicate-flow", message, flow_subject(flow))


def _flows_named(node: AgentNode, project: Project) -> frozenset[SymbolKey]:
    return frozenset(one.target for one in node.references if one.target and one.target[0] == "flow")


def check_imports(project: Project) -> Iterator[Problem]:
    for product in project.layout.products.values():
        for path in product.flow_files:
            source = cast(FlowSource, project.sources[path])
            for imported in source.imports:
                name = imported.module
                package, _, pinned = project.installed.get(name, "").partition("==")
                if pinned and name not in product.modules and (own := _own_version(package)) not in (None, pinned):
                    message = (
                        f"`.venv` has {package} {pinned}, but flows get Studio's own {own}, because one process holds"
                        f" one version. Write the flow for {own}, or move it to an MCP server."
                    )
                    yield problem_at(path, source.text, imported.start, imported.end, "hidden-package", message)
                if name in product.modules or name in project.installed or _comes_with_studio(name):
                    continue
                if "sys.path" in source.text:  # only running the file would tell where it looks
                    break
                dotted = _DOTTED.match(source.text, imported.start)
                fault = _own_code(project, product, dotted[0] if dotted else name) or _lacking_package(project, name)
                yield problem_at(path, source.text, imported.start, imported.end, *fault)


def _own_code(project: Project, product: ProductPlace, dotted: str) -> tuple[str, str] | None:
    """A Problem's code and message, if the import means a file of the project."""
    steps, home = dotted.split("."), join(product.path, "Flows")
    name, others = steps[0], (join(one.path, "Flows") for one in project.layout.products.values())
    beside = dotted.removeprefix(f"{home.replace('/', '.')}.").removeprefix("Flows.")
    if steps[-1] == "Flows" or beside != dotted:
        written = f"`{beside}` for `{dotted}`" if beside != dotted else f"`import name` for `from {dotted} import name`"
        return "unreachable-import", f"Files in `Flows/` import each other by their own names. Write {written}."
    for folder in product.sub_folders:
        if found := _module_file(project, f"{home}/{folder}", name):
            return "unreachable-import", f"`{found}` is in a sub-folder. Import it as `{folder}.{name}`."
    places = [(folder, name) for folder in (*others, product.path, "")]
    if "Flows" in steps[1:-1]:
        places.insert(0, ("/".join(steps[:-1]), steps[-1]))
    for folder, module in places:
        if found := _module_file(project, folder, module):
            return "unreachable-import", (
                f"`{found}` cannot be imported from here: a flow sees only its own `Flows/` and installed packages. "
                f"Move it into `{home}/`, or share it as a package that requirements.txt lists."
            )
    return None


def _module_file(project: Project, folder: str, name: str) -> str | None:
    paths = (join(folder, name + ending) for ending in (".py", "/__init__.py"))
    return next((path for path in paths if os.path.isfile(project.root / path)), None)  # noqa: PTH113 (never raises)


def _lacking_package(project: Project, name: str) -> tuple[str, str]:
    create, install = typed_commands()
    if site_packages(project.root):
        cause, commands = "nor in the project's `.venv`", f"`{install}`"
    else:
        cause, commands = "nor installed, and the project has no `.venv`", f"`{create}` and `{install}`"
    return "missing-import", (
        f"`{name}` is neither beside this file {cause}. "
        f"Once requirements.txt lists its package, run {commands} in the project's folder."
    )


def check_imported_names(project: Project) -> Iterator[Problem]:
    for product in project.layout.products.values():
        sources = [cast(FlowSource, project.sources[path]) for path in product.flow_files]
        for source, taken in ((one, taken) for one in sources for taken in one.from_imports):
            stem, name = f"{source.path.rpartition('/')[0]}/{taken.module}", taken.name
            other = project.sources.get(f"{stem}.py")
            if other is None or other is source or name == "*" or name.startswith("__"):
                continue
            if any(problem.severity == "error" for problem in other.problems):
                continue
            if (names := _global_names(other.text)) is None or name in names or (project.root / stem).is_dir():
                continue
            set_from_outside = re.compile(rf"\.{name}\s*=|setattr\(\s*{taken.module}\b")
            if not any(set_from_outside.search(one.text) for one in sources):
                advice = did_you_mean(name, names) or " Define it there, or remove it here."
                message = f"{taken.module}.py defines no `{name}`, so this file cannot be imported.{advice}"
                end = taken.start + len(name)
                yield problem_at(source.path, source.text, taken.start, end, "missing-name", message)


@lru_cache(maxsize=256)
def _global_names(text: str) -> frozenset[str] | None:
    if _DYNAMIC.search(text):
        return None
    with warnings.catch_warnings(action="ignore"):
        symbols = symtable.symtable(text, "", "exec").get_symbols()
    bound = (one for one in symbols if one.is_assigned() or one.is_imported() or one.is_declared_global())
    return frozenset(one.get_name() for one in bound)


@cache
def _own_version(package: str) -> str | None:
    from importlib.metadata import distributions

    places = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    return next((found.version for found in distributions(name=package, path=places)), None)


@cache
def _comes_with_studio(module: str) -> bool:
    return module in sys.stdlib_module_names or module in sys.modules or find_spec(module) is not None


def check_tools(project: Project) -> Iterator[Problem]:
    """A flow needs a docstring and typed parameters only where it is offered to a model."""
    sources = [cast(FlowSource, project.sources[path]) for one in project.products for path in one.flow_files]
    unreported = {(source.path, name): faults for source in sources for name, faults in source.tool_problems.items()}
    for agent in project.team.agents.values() if unreported else ():
        for tool in agent.listed_tools:
            if (flow := tool.flow) and tool.enabled and (faults := unreported.get((flow.path, flow.name))):
                # An input fills such a parameter, and the model never sees it.
                filled = declared_from_above(project, agent.id) | bound_parameters(agent, tool.name)
                later = unreported[flow.path, flow.name] = []
                for name, problem in faults:
                    stops_agent = problem.severity == "error"
                    if name not in filled:
                        yield replace(problem, subject=agent.path) if stops_agent else problem
                    if name in filled or stops_agent:
                        later.append((name, problem))
