"""MCP servers whose script could not start."""

from collections.abc import Iterator
from typing import cast

from msgspec.structs import replace

from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.registry import environment_check
from studio.project.loading.sources import ConfigSource, interface_subject
from studio.project.problems import CODES, Problem, define_code
from studio.project.python.environment import means_project_python
from studio.project.python.server_scripts import ServerScript, script_of
from studio.project.snapshot import ProjectSnapshot

MISSING_MCP_SCRIPT = define_code(
    "missing-mcp-script", "error", "An MCP server's `command` starts a script that the project does not have."
)
MCP_SCRIPT_SYNTAX = define_code("mcp-script-syntax", "error", "An MCP server's script is not valid Python.")
MCP_SCRIPT_VERSION = define_code(
    "mcp-script-version", "warning", "An MCP server's script is not valid in Studio's Python, but another runs it."
)


@environment_check
def check_server_scripts(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    for name, server in project.team.config.mcp_interfaces.items():
        config = cast(ConfigSource, project.sources[project.symbols["mcp", "", name].path])
        found = script_of(server.command)
        if config.document.error or not found:
            continue
        index, path = found
        script = project.sources.get(path)
        subject = interface_subject(config.path, "mcp_interfaces", name)
        if ("program", "", path) not in project.symbols:
            message = f"There is no file `{path}`, so `{name}` cannot start. Create it, or mend the path."
            steps: list[str | int] = ["mcp_interfaces", name, "command", index]
            yield config.document.key_problem(steps, MISSING_MCP_SCRIPT, message, subject)
        elif isinstance(script, ServerScript) and script.syntax_error:
            # Another version of Python may know syntax that this one does not.
            is_this_python = means_project_python(server.command[0]) and not environment.venv_has_other_python()
            code = MCP_SCRIPT_SYNTAX if is_this_python else MCP_SCRIPT_VERSION
            yield replace(script.syntax_error, severity=CODES[code].severity, code=code, subject=subject)
