"""The edits that give an agent tools of an MCP server or an API, and that add one to studio.yaml."""

import glob
import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from studio.analysis.edits.changes import CreateFile, Edit, edited
from studio.analysis.edits.values import append_item, edits_between, remove_value, set_value
from studio.analysis.ide.live_values import LiveValues
from studio.errors import StudioError
from studio.project.definitions import DEFAULT_TOOLS, AgentDef
from studio.project.loading.layout import CONFIG_FILE
from studio.project.loading.sources import read_config
from studio.project.snapshot import ProjectSnapshot

InterfaceKey = Literal["mcp_interfaces", "api_interfaces"]
_TOOLS = ("tools",)
_MOST_NAMED = 50  # more operations are written as a pattern with its exceptions, if that is shorter


def check_interface_name(name: str) -> None:
    """Raise StudioError unless the name can stand inside the names of tools, as in `MCP__<name>__read`."""
    if not re.fullmatch(r"[A-Za-z0-9]+(?:[_-][A-Za-z0-9]+)*", name):
        raise StudioError("Give it a name of letters and digits, such as `shop`. One `-` or `_` may join two words.")


def add_interface(project: ProjectSnapshot, key: InterfaceKey, name: str, settings: Mapping[str, Any]) -> list[Edit]:
    """Add an entry to studio.yaml. Raises StudioError if that file would have a Problem for it."""
    key_path = [key, name]
    for problem in read_config("", edited("", set_value("", key_path, dict(settings)))).problems:
        raise StudioError(problem.message)
    path = next((path for path in project.layout.config_files if ".local." not in path), None)
    if path is None:
        return [CreateFile(CONFIG_FILE, edited("", set_value("", key_path, dict(settings), CONFIG_FILE)))]
    return [*set_value(project.sources[path].text, key_path, dict(settings), path)]


def offered_mcp_tools(agent: AgentDef, server: str, available: Sequence[str]) -> set[str]:
    """Give those of a server's tools that the agent's `mcp_interfaces` entry lets through. All, if it has none."""
    patterns = agent.mcp_tool_filters.get(server, ("*",))
    return {name for name in available if any(fnmatchcase(name, pattern) for pattern in patterns)}


def offer_mcp_tools(project: ProjectSnapshot, agent: AgentDef, server: str, chosen: Sequence[str]) -> list[Edit]:
    """Make the agent offer just these tools of the server. They are named one by one, so that no new one joins them."""
    path = agent.path
    text = project.sources[path].text
    patterns = [glob.escape(name) for name in chosen]
    if server in agent.mcp_interfaces:
        return [*set_value(text, ["mcp_interfaces", server, "tools"], patterns, path)]
    return [*append_item(text, ["mcp_interfaces"], {"name": server, "tools": patterns}, path)]


def offered_operations(agent: AgentDef, api: str) -> set[str]:
    """Give the operations of an API that the agent's own `tools` list offers."""
    listed: set[str] = set()
    turned_off: set[str] = set()
    for entry in agent.tools:
        if entry.api == api:
            (listed if entry.enabled else turned_off).update(operation.name for operation in entry.operations)
    return listed - turned_off


def offer_operations(
    project: ProjectSnapshot, agent: AgentDef, api: str, chosen: Sequence[str], available: Collection[str]
) -> list[Edit]:
    """Make the agent offer just these operations of the API.

    An entry with options is turned off and not removed, so that its guards are still there when it is chosen again.
    With `pay` and `list` no longer chosen, and `get` newly chosen:

        - API__shop__list                           - API__shop__pay: {before: limit, enabled: false}
        - API__shop__pay: {before: limit}     →     - API__shop__get
    """
    path = agent.path
    before = project.sources[path].text
    values = LiveValues(path, before)
    prefix = f"API__{api}__"
    wanted = set(chosen)
    entries = {entry.name: entry for entry in agent.tools if entry.api == api}
    items: list[object] = []
    covered: set[str] = set()
    switches: dict[str, bool] = {}  # by entry: what its `enabled` must become
    for name, written in _tool_entries(values):
        entry = entries.get(name)
        operations = {operation.name for operation in entry.operations} if entry else set()
        if entry and isinstance(written, str) and not operations <= wanted:
            continue
        items.append(written)
        if entry is None:
            continue
        covered |= operations
        if name.removeprefix(prefix) in available:
            if entry.enabled != (operations <= wanted):
                switches[name] = not entry.enabled
        elif not entry.enabled and operations & wanted:
            raise StudioError(f"`{name}` turns off `{min(operations & wanted)}`. Change that entry in {path} first.")

    left_out = sorted(set(available) - wanted)
    if not covered and len(wanted) > max(len(left_out), _MOST_NAMED if left_out else 1):
        items.append(f"{prefix}*")
        items += [{"name": prefix + name, "enabled": False} for name in left_out]
    else:
        items += [prefix + name for name in chosen if name not in covered]
    for name in sorted((covered - wanted) & offered_operations(agent, api)):
        if prefix + name not in switches:  # a pattern with options offers it
            items.append({"name": prefix + name, "enabled": False})

    text = edited(before, set_value(before, _TOOLS, items, path))
    for name, enabled in switches.items():
        key_path = ["tools", name, "enabled"]
        text = edited(text, remove_value(text, key_path, path) if enabled else set_value(text, key_path, False, path))
    return [*edits_between(path, before, text)]


def _tool_entries(values: LiveValues) -> list[tuple[str, object]]:
    """Give each entry of `tools` with its name, as it is written."""
    written = values.written(_TOOLS)
    if written is None:
        return [(name, name) for name in DEFAULT_TOOLS]
    return list(zip(values.names(_TOOLS), written if isinstance(written, list) else [written], strict=True))
