"""Whether a server that installs Studio and requirements.txt has every package that the project's code imports."""

import ast
import posixpath
import re
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.metadata import Distribution, distributions
from pathlib import Path

from studio.build.preflight import local_servers
from studio.errors import StudioError
from studio.project.python.environment import REQUIREMENTS, site_packages
from studio.project.snapshot import Project
from studio.util.text_files import read_text

_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[([^\]]*)\])?\s*(?:$|[<>=!~;@(\\]|--)")
_INCLUDE = re.compile(r"(?:-r|--requirement)[\s=]*(\S+)")
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")
_OPTIONAL = re.compile(r"\b(ImportError|ModuleNotFoundError)\b")


def unlisted_packages(project: Project) -> Iterator[str]:
    of_flows, of_servers = _imported(project, _flow_files(project)), _imported(project, _server_files(project))
    if not (of_flows or of_servers):
        return
    site = site_packages(project.root)
    places = [*([str(site)] if site else []), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    packages = {_normal(package.name): package for package in reversed(list(distributions(path=places)))}
    lines = list(_lines(project.root / REQUIREMENTS, set()))
    listed = _with_dependencies(list(lines), packages)
    has_addresses = any(re.match(r"-e|--editable|[./]|[\w+]+://|\S+[/\\]|\S+\.(whl|zip|gz)$", line) for line in lines)
    owners: dict[str, list[str]] = {}
    for name, package in packages.items():
        if has_addresses and package.read_text("direct_url.json"):  # a line that is a path or a URL names no package
            listed.add(name)
        for module in _modules_of(package) & {*of_flows, *of_servers}:
            owners.setdefault(module, []).append(name)
    # Flows run in Studio's process. An MCP server runs in `.venv` once there is one, and Studio is not in that.
    with_studio = listed | _with_dependencies(["subagent-studio"], packages)
    for module, path in (of_flows | of_servers).items():
        names = owners.get(module) or ([_normal(module)] if module in project.installed else [])
        if names and (listed if module in of_servers else with_studio).isdisjoint(names):
            pins = " or ".join(
                f"`{name}=={packages[name].version}`" if name in packages else f"`{name}`" for name in names
            )
            yield f"{path} imports `{module}`. Add {pins} to {REQUIREMENTS}."


def _flow_files(project: Project) -> dict[str, Collection[str]]:
    return {path: product.modules for product in project.layout.products.values() for path in product.flow_files}


def _server_files(project: Project) -> dict[str, Collection[str]]:
    commands = (project.team.config.mcp_interfaces[name].command for name in local_servers(project.team))
    words = (word for command in commands if "python" in command[0] for word in command)
    return {word: () for word in words if word.endswith(".py") and not Path(word).is_absolute()}


def _imported(project: Project, own: dict[str, Collection[str]]) -> dict[str, str]:
    """Each outside module, with a file that imports it. `own` has the files, each with the project's modules for it."""
    paths = list(own)
    found: dict[str, str] = {}
    for path in paths:
        for module in _imports_of(project.root / path):
            if module in own.get(path, ()) or module in sys.stdlib_module_names or module == "studio":
                continue
            beside = project.root / posixpath.dirname(path) / module
            files = [file for file in (beside.with_suffix(".py"), *beside.glob("**/*.py")) if file.is_file()]
            paths += [name for file in files if (name := file.relative_to(project.root).as_posix()) not in paths]
            if not files:
                found.setdefault(module, path)
    return found


def _imports_of(file: Path) -> Iterator[str]:
    """Also those inside functions, but none that the code can do without."""
    nodes: list[ast.AST] = []
    with suppress(OSError, SyntaxError, ValueError, RecursionError):  # other checks report these
        nodes.append(ast.parse(file.read_bytes()))
    for node in nodes:
        match node:
            case ast.Import():
                yield from (alias.name.partition(".")[0] for alias in node.names)
            case ast.ImportFrom(module=str(module), level=0):
                yield module.partition(".")[0]
            case ast.If() if ast.unparse(node.test).endswith("TYPE_CHECKING"):
                nodes += node.orelse
            case ast.Try() if any(one.type and _OPTIONAL.search(ast.unparse(one.type)) for one in node.handlers):
                nodes += node.finalbody
            case _:
                nodes += ast.iter_child_nodes(node)


def _lines(file: Path, seen: set[Path]) -> Iterator[str]:
    if not file.is_file() or file.resolve() in seen:
        return
    seen.add(file.resolve())
    try:
        text = read_text(file).text
    except StudioError as error:
        raise StudioError(f"{file.name} cannot be read: {error}") from None
    for written in text.split("\n"):
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        if included := _INCLUDE.match(line):
            yield from _lines(file.parent / included[1], seen)
        elif line:
            yield line


def _with_dependencies(requirements: list[str], packages: dict[str, Distribution]) -> set[str]:
    seen: set[tuple[str, str]] = set()  # a package, and one of its extras or none
    for line in requirements:
        if not (found := _REQUIREMENT.match(line)):
            continue
        name = _normal(found[1])
        for extra in {"", *map(_normal, (found[2] or "").split(","))}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needs = (packages[name].requires or []) if name in packages else []
                requirements += [need for need in needs if extra in map(_normal, _EXTRA.findall(need) or [""])]
    return {name for name, _ in seen}


def _modules_of(package: Distribution) -> set[str]:
    installed = re.findall(r"(?m)^(\w+)[/.]", package.read_text("RECORD") or "")
    return {*installed, *(package.read_text("top_level.txt") or "").split()}


def _normal(name: str | None) -> str:
    return re.sub(r"[-_.]+", "-", (name or "").strip()).lower()
