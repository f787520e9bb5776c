"""Whether a server that installs requirements.txt has every package that the project's code imports."""

import posixpath
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from studio.build.preflight import local_servers
from studio.errors import StudioError
from studio.project.python.environment import REQUIREMENTS, site_packages
from studio.project.python.imports import ImportGraph
from studio.project.snapshot import ProjectSnapshot
from studio.util.lazy import lazy_pattern
from studio.util.text_files import read_text

# What pip adds to the standard form of a requirement.
_COMMENT = lazy_pattern(r"(^|\s)#.*")
_INCLUDE = lazy_pattern(r"(?:-r|--requirement)[\s=]*(\S+)")


def unlisted_packages(project: ProjectSnapshot) -> Iterator[str]:
    """Give a sentence for each installed package that the code imports and a server would not get."""
    flow_files = [path for product in project.layout.products.values() for path in product.flow_files]
    flow_imports = _outside_modules(project.root, flow_files)
    server_imports = _outside_modules(project.root, _server_scripts(project))
    importers = flow_imports | server_imports
    if not importers:
        return
    from studio.build.packages import missing_packages

    lines = list(_requirement_lines(project.root / REQUIREMENTS, set()))
    yield from missing_packages(project, lines, importers, server_imports.keys())


def lists_packages(root: Path) -> bool:
    """Whether requirements.txt has anything to install."""
    return any(_requirement_lines(root / REQUIREMENTS, set()))


def conflicting_pins(root: Path) -> Iterator[str]:
    """Give a sentence for each package that flows would get from Studio's Python, in a version that is ruled out."""
    if site_packages(root) or not lists_packages(root):
        return
    from studio.build.packages import version_conflicts

    yield from version_conflicts(root, list(_requirement_lines(root / REQUIREMENTS, set())))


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
