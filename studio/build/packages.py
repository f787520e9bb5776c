"""Compares the lines of requirements.txt with the installed packages.

`packaging` is slow to import, so only a project that imports or lists packages loads this.
"""

import logging
import re
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from studio.project.python.environment import REQUIREMENTS, site_packages
from studio.project.snapshot import ProjectSnapshot
from studio.util.lazy import lazy_pattern

log = logging.getLogger(__name__)

_OPTIONS = lazy_pattern(r"\s--.*")  # such as --hash
_PATH_OR_URL = lazy_pattern(r"-e|--editable|[./]|[\w+]+://|\S+[/\\]|\S+\.(whl|zip|gz)$")
_EXTRA = lazy_pattern(r'extra == "([^"]+)"')  # as `packaging` prints a marker


def missing_packages(
    project: ProjectSnapshot, lines: list[str], importers: dict[str, str], in_servers: Collection[str]
) -> Iterator[str]:
    """Give a sentence for each module whose package is installed, and does not come with these requirements.

    `importers` gives a file that imports each module. `in_servers` are the modules that MCP servers import.
    """
    installed = _installed_packages(project.root)
    listed = _listed_packages(lines, installed)
    # A project that lists nothing needs no `.venv`, and its flows then run on Studio's own Python.
    for_flows = listed
    if not (lines or site_packages(project.root)):
        for_flows = _with_dependencies([Requirement("subagent-studio")], installed)
    providers: dict[str, list[str]] = {}
    for name, package in installed.items():
        for module in _modules_of(package) & importers.keys():
            providers.setdefault(module, []).append(name)

    for module, path in importers.items():
        names = providers.get(module, [])
        if not names and module in project.installed:
            names = [canonicalize_name(module)]
        available = listed if module in in_servers else for_flows
        if names and available.isdisjoint(names):
            pins = " or ".join(_pin(name, installed) for name in names)
            yield f"{path} imports `{module}`. Add {pins} to {REQUIREMENTS}."


def version_conflicts(root: Path, lines: list[str]) -> Iterator[str]:
    """Give a sentence for each requirement that rules out the installed version."""
    installed = _installed_packages(root)
    for wanted in _parse(lines):
        package = installed.get(canonicalize_name(wanted.name))
        applies = wanted.marker is None or wanted.marker.evaluate()
        if package and applies and not wanted.specifier.contains(package.version, prereleases=True):
            pin = f"{wanted.name}{wanted.specifier}"
            yield f"{REQUIREMENTS} lists `{pin}`, but without a .venv the flows would get Studio's {package.version}."


def _pin(name: str, installed: dict[str, Distribution]) -> str:
    return f"`{name}=={installed[name].version}`" if name in installed else f"`{name}`"


def _installed_packages(root: Path) -> dict[str, Distribution]:
    """Find the packages of `.venv` and of Studio's own Python, by name. The one in `.venv` wins."""
    folders = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    if site := site_packages(root):
        folders.insert(0, str(site))
    packages = reversed(list(distributions(path=folders)))
    return {canonicalize_name(package.name or ""): package for package in packages}


def _listed_packages(lines: list[str], installed: dict[str, Distribution]) -> set[str]:
    """Name the packages that installing requirements.txt brings."""
    names = _with_dependencies(_parse(lines), installed)
    if any(map(_PATH_OR_URL.match, lines)):
        # Such a line names no package, so it may stand for any that was installed that way.
        names.update(name for name, package in installed.items() if package.read_text("direct_url.json"))
    return names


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
