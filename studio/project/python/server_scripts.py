"""The project's own script that an MCP server's command starts."""

from collections.abc import Sequence
from typing import NamedTuple

from studio.project.loading.disk import relative_path
from studio.project.loading.sources import Source
from studio.project.problems import Problem
from studio.project.python.flow_files import is_too_long, parse_python, syntax_problem
from studio.project.python.imports import NOT_PYTHON
from studio.util.lazy import lazy_pattern

_RUNNER = lazy_pattern(r"python[\d.]*|py|node|bun|tsx|bash|sh|uv|deno|fastmcp|mcp")
# After any other word, a file may be an option's value, or lie in another folder or in a container.
_PLAIN_WORDS = ("run", "python", "python3", "-u", "-B", "-I", "-O", "-q", "--quiet")
_SCRIPT = lazy_pattern(r"[^-$:][^$:]*\.(?:py|[cm]?js|ts|sh)")


class ServerScript(Source, kw_only=True):
    """The Python file of an MCP server."""

    syntax_error: Problem | None  # why this Python cannot read it


class ScriptArgument(NamedTuple):
    """The word of a command that names its script."""

    position: int
    path: str  # relative to the project


def script_of(command: Sequence[str]) -> ScriptArgument | None:
    """Find the project's script that a command starts, where the command leaves no doubt."""
    if not command:
        return None
    if _RUNNER.fullmatch(command[0]):
        position = next((index for index, word in enumerate(command[1:], 1) if word not in _PLAIN_WORDS), 0)
    elif "/" in command[0]:  # a bare program is looked for on the PATH
        position = 0
    else:
        return None
    path = relative_path("", command[position]) if _SCRIPT.fullmatch(command[position]) else None
    if not path:
        return None
    is_installed = any(part.startswith(".") or part == "node_modules" for part in path.split("/"))
    return None if is_installed else ScriptArgument(position, path)


def read_server_script(path: str, text: str) -> ServerScript:
    """Check the syntax of a server's Python file, unless it is too long to parse."""
    try:
        if not is_too_long(text):
            parse_python(path, text)
    except NOT_PYTHON as error:
        return ServerScript(path, text, syntax_error=syntax_problem(path, text, error))
    return ServerScript(path, text, syntax_error=None)
