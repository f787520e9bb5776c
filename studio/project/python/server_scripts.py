"""The project's own script that an MCP server's command starts."""

import re
from collections.abc import Sequence

from studio.project.loading.disk import relative_path
from studio.project.loading.sources import Source
from studio.project.problems import Problem
from studio.project.python.flow_files import is_too_long, parse_python, syntax_problem
from studio.project.python.imports import NOT_PYTHON

_RUNNER = re.compile(r"python[\d.]*|py|node|bun|tsx|bash|sh|uv|deno|fastmcp|mcp")
# After any other word, a file may be an option's value, or lie in another folder or in a container.
_PLAIN_WORDS = ("run", "python", "python3", "-u", "-B", "-I", "-O", "-q", "--quiet")
_SCRIPT = re.compile(r"[^-$:][^$:]*\.(?:py|[cm]?js|ts|sh)")


class ServerScript(Source, kw_only=True):
    syntax_error: Problem | None  # why this Python cannot read it


def script_of(command: Sequence[str]) -> tuple[int, str] | None:
    """Its place in the command and its path, where the command leaves no doubt."""
    if command and _RUNNER.fullmatch(command[0]):
        index = next((at for at, word in enumerate(command) if at and word not in _PLAIN_WORDS), 0)
    elif command and "/" in command[0]:  # a bare program is looked for on the PATH
        index = 0
    else:
        return None
    path = relative_path("", command[index]) if _SCRIPT.fullmatch(command[index]) else None
    installed = path and any(part.startswith(".") or part == "node_modules" for part in path.split("/"))
    return (index, path) if path and not installed else None


def read_server_script(path: str, text: str) -> ServerScript:
    try:
        if not is_too_long(text):
            parse_python(path, text)
    except NOT_PYTHON as error:
        return ServerScript(path, text, syntax_error=syntax_problem(path, text, error))
    return ServerScript(path, text, syntax_error=None)
