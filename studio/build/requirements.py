"""Whether a server that installs requirements.txt has every package that the project's code imports."""

import logging
import posixpath
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from studio.build.preflight import local_servers
from studio.errors import StudioError
from studio.project.python.environment import REQUIREMENTS, site_packages
from studio.project.python.imports import ImportGraph
from studio.project.snapshot import ProjectSnapshot
from studio.util.lazy import lazy_pattern
from studio.util.text_files import read_text

log = logging.getLogger(__name__)

# What pip adds to the standard form of a requirement.
_COMMENT = lazy_pattern(r"(^|\s)#.*")
_INCLUDE = lazy_pattern(r"(?:-r|--requirement)[\s=]*(\S+)")
_OPTIONS = lazy_pattern(r"\s--.*")  # such as --hash
_PATH_OR_URL = lazy_pattern(r"-e|--editable|[./]|[\w+]+://|\S+[/\\]|\S+\.(whl|zip|gz)$")
_EXTRA = lazy_pattern(r'extra == "([^"]+)"')  # as `packaging` prints a marker


def unlisted_packages(project: ProjectSnapshot) -> Iterator[str]:
    """Give a sentence for each installed package that the code imports and a server would not get."""
    flow_files = [path for product in project.layout.products.values() for path in product.flow_files]
    flow_imports = _outside_modules(project.root, flow_files)
    server_imports = _outside_modules(project.root, _server_scripts(project))
    importers = flow_imports | server_imports
    if not importers:
        return

    installed = _installed_packages(project.root)
    listed = _listed_packages(project.root, installed)
    # A project that lists nothing needs no `.venv`, and its flows then run on Studio's own Python.
    for_flows = listed
    if not (lists_packages(project.root) or site_packages(project.root)):
        for_flows = _with_dependencies([Requirement("subagent-studio")], installed)
    providers: dict[str, list[str]] = {}
    for name, package in installed.items():
        for module in _modules_of(package) & importers.keys():
            providers.setdefault(module, []).append(name)

    for module, path in importers.items():
        names = providers.get(module, [])
        if not names and module in project.installed:
            names = [canonicalize_name(module)]
        available = listed if module in server_imports else for_flows
        if names and available.isdisjoint(names):
            pins = " or ".join(_pin(name, installed) for name in names)
            yield f"{path} imports `{module}`. Add {pins} to {REQUIREMENTS}."


def lists_packages(root: Path) -> bool:
    """Whether requirements.txt has anything to install."""
    return any(_requirement_lines(root / REQUIREMENTS, set()))


def conflicting_pins(root: Path) -> Iterator[str]:
    """Give a sentence for each package that flows would get from Studio's Python, in a version that is ruled out."""
    if site_packages(root) or not lists_packages(root):
        return
    installed = _installed_packages(root)
    for wanted in _parse(_requirement_lines(root / REQUIREMENTS, set())):
        package = installed.get(canonicalize_name(wanted.name))
        applies = wanted.marker is None or wanted.marker.evaluate()
        if package and applies and not wanted.specifier.contains(package.version, prereleases=True):
            pin = f"{wanted.name}{wanted.specifier}"
            yield f"{REQUIREMENTS} lists `{pin}`, but without a .venv the flows would get Studio's {package.version}."


def _pin(name: str, installed: dict[str, Distribution]) -> str:
    return f"`{name}=={installed[name].version}`" if name in installed else f"`{name}`"


def _server_scripts(project: ProjectSnapshot) -> Iterator[str]:
    """Find the project's Python files that the commands of its MCP servers name."""
    for name in local_servers(project.team):
        command = project.team.config.mcp_interfaces[name].command
        if "python" in command[0]:  # any interpreter, also one given by its path or version
            scripts = [word for word in command if word.endswith(".py") and not Path(word).is_absolute()]
            yield from map(posixpath.normpath, scripts)


def _outside_modules(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """Map each third-party module that these files need, directly or not, to a file that imports it."""
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        if not path.startswith("../"):
            by_folder.setdefault(posixpath.dirname(path), []).append(path)
    importers: dict[str, str] = {}
    for folder, files in by_folder.items():
        graph = ImportGraph.on_disk(root, folder)
        for path in graph.reachable(files, optional=False):
            for imported in graph.outside_imports(path):
                module = imported.top_level_name
                if not imported.optional and module not in sys.stdlib_module_names and module != "studio":
                    importers.setdefault(module, path)
    return importers


def _installed_packages(root: Path) -> dict[str, Distribution]:
    """Find the packages of `.venv` and of Studio's own Python, by name. The one in `.venv` wins."""
    folders = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    if site := site_packages(root):
        folders.insert(0, str(site))
    packages = reversed(list(distributions(path=folders)))
    return {canonicalize_name(package.name or ""): package for package in packages}


def _listed_packages(root: Path, installed: dict[str, Distribution]) -> set[str]:
    """Name the packages that installing requirements.txt brings."""
    lines = list(_requirement_lines(root / REQUIREMENTS, set()))
    names = _with_dependencies(_parse(lines), installed)
    if any(map(_PATH_OR_URL.match, lines)):
        # Such a line names no package, so it may stand for any that was installed that way.
        names.update(name for name, package in installed.items() if package.read_text("direct_url.json"))
    return names


def _requirement_lines(file: Path, visited: set[Path]) -> Iterator[str]:
    """Read a requirements file and those that it includes, without comments."""
    if not file.is_file() or file.resolve() in visited:
        return
    visited.add(file.resolve())
    try:
        text = read_text(file).text
    except StudioError as error:
        raise StudioError(f"{file.name} cannot be read: {error}") from None
    for written in text.replace("\\\n", "").split("\n"):
        line = _COMMENT.sub("", written).strip()
        if included := _INCLUDE.match(line):
            yield from _requirement_lines(file.parent / included[1], visited)
        elif line:
            yield line


def _parse(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        try:
            yield Requirement(_OPTIONS.sub("", line))
        except InvalidRequirement:
            log.debug("Skipped a requirement that names no package")  # the line may hold a password


def _with_dependencies(requirements: Iterable[Requirement], installed: dict[str, Distribution]) -> set[str]:
    """Name the required packages and all that they need, with the extras that are asked for."""
    extras_done: dict[str, set[str]] = {}  # by package; the empty extra is the package itself
    dependencies: dict[str, list[Requirement]] = {}
    pending = list(requirements)
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        if name not in dependencies:
            lines = installed[name].requires if name in installed else None
            dependencies[name] = list(_parse(lines or []))
        done = extras_done.setdefault(name, set())
        extras = {"", *map(canonicalize_name, requirement.extras)} - done
        done |= extras
        pending += [needed for needed in dependencies[name] if extras & _extras_that_need(needed)]
    return set(extras_done)


def _extras_that_need(dependency: Requirement) -> set[str]:
    """Name the extras that bring a dependency. The rest of its marker is about the server, which is not known here."""
    return set(map(canonicalize_name, _EXTRA.findall(str(dependency.marker)))) or {""}


def _modules_of(package: Distribution) -> set[str]:
    """Name the top-level modules that a package installs."""
    recorded = re.findall(r"(?m)^(\w+)[/.]", package.read_text("RECORD") or "")
    declared = (package.read_text("top_level.txt") or "").split()
    return {*recorded, *declared}
