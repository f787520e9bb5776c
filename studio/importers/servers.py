"""MCP servers. The three formats call their parts `command`, `args`, `env`, `url` and `headers` alike."""

import posixpath
import re
from typing import Any

from studio.analysis.diagnostics.key_shapes import FLAG, names_a_key
from studio.importers.draft import Draft
from studio.importers.fields import SourceField
from studio.project.yaml.tree import Scalar
from studio.util.lazy import lazy_pattern

_LAUNCHERS = ("npx", "uvx", "uv", "bunx", "node", "python", "python3", "docker", "run", "cmd", "/c")
_LOCAL_PATH = lazy_pattern(r"\.\.?([/\\].*)?|(?![/\\@~$-]|\w:)[^:=]+\.(py|js|mjs|cjs|ts|sh|jar|json|ya?ml|db)")


def local_server(draft: Draft, spec: SourceField, name: str = "", env: SourceField | None = None) -> str | None:
    """Add a server that is started by a command, and return its name. None if it has no command."""
    if not spec["command"].word:
        spec.left_out("This MCP server has neither a command nor an address.")
        spec.unread.clear()
        return None
    parts = [spec["command"], *spec["args"].items()]
    name = name or _program_name([part.text for part in parts], draft)
    command = []
    flag = ""  # the part before, if it is one such as `--token`
    for part in parts:
        is_secret = names_a_key(flag) and not part.text.startswith("-")
        command.append(_setting(draft, part, name, flag if is_secret else ""))
        flag = part.text if FLAG.fullmatch(part.text) else ""
        if _LOCAL_PATH.fullmatch(command[-1]):
            part.note(
                "to do", f"The server starts in the new project, where `{command[-1]}` was not copied. Check the path."
            )
    moved = "the server starts in the project folder."
    spec.leave_out({"cwd": moved, "working_dir": moved})
    return add_server(draft, name, {"command": command, "env": settings(draft, env or spec["env"], name)})


def remote_server(draft: Draft, spec: SourceField, name: str = "", sse: bool = False) -> str:
    """Add a server that is reached at an address, and return its name."""
    host = re.match(r"\w+://(?:[^/]*@)?(?:(?:www|mcp|api)\.)*([A-Za-z][\w-]*)", spec["url"].word)
    name = name or (host[1] if host else "remote")
    if not spec["url"].word:
        raise spec["url"].error("is missing")
    if sse:
        spec["url"].note(
            "to do", "Servers are reached by streamable HTTP here, not SSE. This one's address may differ."
        )
    interface = {"url": _setting(draft, spec["url"], name).strip(), "headers": settings(draft, spec["headers"], name)}
    return add_server(draft, name, interface)


def add_server(draft: Draft, wanted: str, interface: dict[str, Any]) -> str:
    """Add an MCP interface, and return its name. Agents that describe the same server share one."""
    interface = {key: value for key, value in interface.items() if value}
    name = next((name for name, other in draft.servers.items() if other == interface), None)
    # `__` parts the server from the tool in a tool's name, so a rule for `a` would also catch the tools of `a__b`.
    name = name or draft.server_names.claim(re.sub(r"_{2,}", "_", wanted).rstrip("_"))
    draft.servers[name] = interface
    return name


def settings(draft: Draft, written: SourceField, owner: str) -> dict[str, str]:
    """Read environment variables or headers, from a mapping or from a list of `NAME=value`."""
    entries: dict[str, SourceField] = {}
    for item in written.items():
        entries |= item.entries() if item.is_mapping else _assignment(item)
    return {name: _setting(draft, field, owner, name) for name, field in entries.items()}


def _assignment(item: SourceField) -> dict[str, SourceField]:
    """Read `NAME=value`. A name alone passes that variable on."""
    match = re.fullmatch(r"\s*([\w.-]+)\s*(?:=(.*))?", item.text, re.DOTALL)
    if not match:
        raise item.error("must be a mapping, or a list of `NAME=value`")
    name, value = match.groups()
    if value is None:
        value = "${" + name + "}"
    return {name: SourceField(item.excerpt, Scalar(0, 0, value, '"'), name, item.start)}


def _setting(draft: Draft, field: SourceField, owner: str, name: str = "") -> str:
    """A command's part, an address, a variable or a header, with `${NAME}` for its variables and secrets."""
    text = re.sub(r"\$\{env\.(\w+)\}|(?<!\S)\$([A-Z_][A-Z0-9_]*)(?!\S)", r"${\1\2}", field.text)
    for variable in re.findall(r"\$\{(\w+):?-[^{}]*\}", text):
        field.note("to do", f"A variable has no default value here. Set `{variable}` in `.env`.")
    text = re.sub(r"\$\{(\w+):?-[^{}]*\}", r"${\1}", text)
    if re.search(r"\$\{(?!\w+\})", text):
        field.note("to do", "Only `${NAME}` is replaced here, so this expression is passed on as text.")
    return draft.keys.as_variables(text, field, owner if owner[:1].isalpha() else f"MCP_{owner}", name)


def _program_name(command: list[str], draft: Draft) -> str:
    """Name a server after its command: `npx -y @scope/notes-mcp-server@2` is `notes`."""
    for before, word in zip(["", *command], command, strict=False):
        program = posixpath.basename(word.replace("\\", "/"))
        skipped = program in _LAUNCHERS or word in _LAUNCHERS or word.startswith("-") or "=" in word
        if not (skipped or before in ("-e", "-v") or names_a_key(before) or draft.keys.holds_a_key(word)):
            stem, *_ = re.split(r"[@.:]", program)  # without a version, an ending or a tag
            words = re.split(r"[-_]", stem)
            return "-".join(word for word in words if word not in ("mcp", "server")) or "server"
    return "server"
