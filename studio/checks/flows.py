"""Flow files that would not import, or whose names are ambiguous."""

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

from studio.checks.inputs import declared_from_above
from studio.project.definitions import FlowDef
from studio.project.flows import FlowSource
from studio.project.problems import Problem, did_you_mean, problem_at
from studio.project.snapshot import Project

# With any of these, only running a file would tell which names it has.
_DYNAMIC = re.compile(r"import[\s\\]*\*|\b(?:globals|locals|vars|exec|setattr|__getattr__|global_enum|sys\.modules)\b")


def flow_subject(flow: FlowDef) -> str:
    return f"{flow.folder} {flow.name}"


def check_duplicates(project: Project) -> Iterator[Problem]:
    for product in project.products:
        first: dict[str, FlowDef] = {}
        for flow in product.flows:
            if (other := first.setdefault(flow.name, flow)) is not flow:
                message = (
                    f"`{flow.name}` is also defined in {other.path}, line {other.line}. "
                    "Rename one, or start a helper's name with `_`."
                )
                source = cast(FlowSource, project.sources[flow.path])
                yield source.problem(flow, "duplicate-flow", message, flow_subject(flow))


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
                message = (
                    f"`{name}` is neither beside this file nor installed. List its package in requirements.txt, "
                    "then make the project's `.venv` from that file."
                )
                yield problem_at(path, source.text, imported.start, imported.end, "missing-import", message)


def check_imported_names(project: Project) -> Iterator[Problem]:
    for product in project.layout.products.values():
        sources = [cast(FlowSource, project.sources[path]) for path in product.flow_files]
        for source, taken in ((one, taken) for one in sources for taken in one.taken):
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
    unreported = {(source.path, name): faults for source in sources for name, faults in source.unfit.items()}
    for agent in project.team.agents.values() if unreported else ():
        for tool in agent.listed_tools:
            if (flow := tool.flow) and tool.enabled and (faults := unreported.get((flow.path, flow.name))):
                # An input fills such a parameter, and the model never sees it.
                filled = declared_from_above(project, agent.id)
                later = unreported[flow.path, flow.name] = []
                for name, problem in faults:
                    stops_agent = problem.severity == "error"
                    if name not in filled:
                        yield replace(problem, subject=agent.path) if stops_agent else problem
                    if name in filled or stops_agent:
                        later.append((name, problem))
