"""MCP servers whose script could not start, and mistakes in the inputs that the headers of an interface take."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from msgspec.structs import replace

from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.registry import environment_check, project_check
from studio.project.loading.sources import INTERFACE_SECTIONS, ConfigSource, interface_subject
from studio.project.problems import CODES, Problem, define_code
from studio.project.python.environment import means_project_python
from studio.project.python.server_scripts import ServerScript, script_of
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import VARIABLE, header_inputs
from studio.secrets.detection import is_credential_header
from studio.util.spelling import nearest

MISSING_MCP_SCRIPT = define_code(
    "missing-mcp-script", "error", "An MCP server's `command` starts a script that the project does not have."
)
MCP_SCRIPT_SYNTAX = define_code("mcp-script-syntax", "error", "An MCP server's script is not valid Python.")
MCP_SCRIPT_VERSION = define_code(
    "mcp-script-version", "warning", "An MCP server's script is not valid in Studio's Python, but another runs it."
)
HEADER_INPUT_NOT_SECRET = define_code(
    "header-input-not-secret", "error", "A header takes a token from an input that is not named like a secret."
)
UNKNOWN_HEADER_INPUT = define_code(
    "unknown-header-input", "warning", "A header takes an input that no agent lists, and that is close to one that is."
)


class _Header(NamedTuple):
    """A header that takes inputs, and where it is written."""

    config: ConfigSource
    section: str
    interface: str
    name: str
    value: str

    @property
    def inputs(self) -> tuple[str, ...]:
        return header_inputs({self.name: self.value})

    def problem(self, code: str, message: str) -> Problem:
        subject = interface_subject(self.config.path, self.section, self.interface)
        steps = [self.section, self.interface, "headers", self.name]
        return self.config.document.key_problem(steps, code, message, subject)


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


@project_check
def check_header_inputs(project: ProjectSnapshot) -> Iterator[Problem]:
    headers = list(_headers_with_inputs(project))
    if not headers:
        return
    from studio.traces.export.secret_inputs import is_secret_name  # it brings the history, which is slow to import

    listed = {name for node in project.nodes.values() for name in node.source.values.get("inputs", ())}
    for header in headers:
        has_secret = VARIABLE.search(header.value) or any(map(is_secret_name, header.inputs))
        if is_credential_header(header.name, header.value) and not has_secret:
            message = (
                f"The input `{header.inputs[-1]}` goes into `{header.name}`, but exports and logs would show it."
                " Give it a name that ends in `token`, such as `access_token`, and it is masked."
            )
            yield header.problem(HEADER_INPUT_NOT_SECRET, message)
        for name in header.inputs:
            if name not in listed and (close := nearest(name, listed, cutoff=0.85)):
                message = f"No agent lists the input `{name}`. Did you mean `{close[0]}`?"
                yield header.problem(UNKNOWN_HEADER_INPUT, message)


def _headers_with_inputs(project: ProjectSnapshot) -> Iterator[_Header]:
    config = project.team.config
    for section, interfaces in (("mcp_interfaces", config.mcp_interfaces), ("api_interfaces", config.api_interfaces)):
        for interface in interfaces.values():
            path = project.symbols[INTERFACE_SECTIONS[section], "", interface.name].path
            source = cast(ConfigSource, project.sources[path])
            headers = [_Header(source, section, interface.name, *header) for header in interface.headers.items()]
            yield from (header for header in headers if header.inputs and not source.document.error)
