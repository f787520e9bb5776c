"""MCP servers whose script could not start."""

import sys
from collections.abc import Iterator
from typing import cast

from msgspec.structs import replace

from studio.project.loading.sources import ConfigSource, interface_subject
from studio.project.problems import CODES, Problem
from studio.project.python.environment import site_packages
from studio.project.python.server_scripts import ServerScript, script_of
from studio.project.snapshot import Project


def check_scripts(project: Project) -> Iterator[Problem]:
    for name, server in project.team.config.mcp_interfaces.items():
        config = cast(ConfigSource, project.sources[project.symbols["mcp", "", name].path])
        if config.document.error or not (found := script_of(server.command)):
            continue
        index, path = found
        subject = interface_subject(config.path, "mcp_interfaces", name)
        if ("program", "", path) not in project.symbols:
            message = f"There is no file `{path}`, so `{name}` cannot start. Create it, or mend the path."
            steps: list[str | int] = ["mcp_interfaces", name, "command", index]
            yield config.document.key_problem(steps, "missing-mcp-script", message, subject)
        elif isinstance(script := project.sources.get(path), ServerScript) and script.syntax_error:
            code = "mcp-script-syntax" if _is_this_python(project, server.command[0]) else "mcp-script-version"
            yield replace(script.syntax_error, severity=CODES[code][0], code=code, subject=subject)


def _is_this_python(project: Project, program: str) -> bool:
    """Another version may know syntax that this one does not."""
    site = site_packages(project.root)
    own = f"python{sys.version_info.major}.{sys.version_info.minor}"
    return program in ("python", "python3") and (site is None or site.parent.name == own)
