"""Renames an entry of a map: a model interface, an MCP server, a spawner, or a variable or header of a server."""

from studio.analysis.edits.create import name_error, raise_if_error
from studio.analysis.edits.refactor.plan import Refactoring, scalars_of
from studio.analysis.edits.refactor.update_references import (
    follow_prefix,
    follow_tool,
    note_recordings,
    prose_near,
    script_and_test_files,
    update_dynamic_name,
    yaml_files,
)
from studio.analysis.edits.values import rename_key
from studio.errors import StudioError
from studio.project.dynamic_refs import find_dynamic_refs, tool_names
from studio.project.snapshot import Project
from studio.project.yaml.tree import KeyPath


def rename_entry(project: Project, path: str, key_path: KeyPath, name: str) -> Refactoring:
    """`key_path` ends with the entry's present name."""
    section, old = str(key_path[0]), str(key_path[-1])
    work = Refactoring(project, f"Rename {old} to {name}")
    if len(key_path) == 2 and section in ("llm_interfaces", "mcp_interfaces"):
        _rename_interface(work, section, old, name)
    else:
        work.edit(path, rename_key, key_path, name)
        if section == "spawners":
            _follow_spawner(work, path, old, name)
    return work.checked()


def _rename_interface(work: Refactoring, section: str, old: str, name: str) -> None:
    """In every config file, since one replaces the interface of the same name in another."""
    project, kind = work.project, "mcp" if section == "mcp_interfaces" else "model"
    taken = (key[2] for key in project.symbols if key[0] == kind and key[2] != old)
    raise_if_error(name_error(name, taken))
    work.require_readable(yaml_files(project), old)
    for source in project.config_sources:
        if source.document.entry([section, old]):
            work.edit(source.path, rename_key, [section, old], name)
    for found in (found for found in project.references() if found.target == (kind, "", old)):
        if not found.end:
            raise StudioError(f"`{old}` cannot be renamed: {found.path} names no model, and so runs on it.")
        if f"MCP__{old}__" not in project.sources[found.path].text[found.start : found.end]:
            work.rewrite(found.path, found.start, name)
    if kind == "mcp":
        if "__" in f"{name}_":
            raise StudioError(f"`MCP__{name}__…` could be read in two ways. Choose a name without `__` or a last `_`.")
        follow_prefix(work, "MCP__", old, name)
        users = (node for node in project.nodes.values() if any(it.target == (kind, "", old) for it in node.references))
        note_recordings(work, {node.place.id for node in users})
        return
    for path in script_and_test_files(project):
        for key, scalar in scalars_of(work.root_of(path)):
            if (key, scalar.value) == ("judge_model", old):
                work.rewrite(path, scalar.start, name)


def _follow_spawner(work: Refactoring, path: str, old: str, name: str) -> None:
    project = work.project
    agent = next(agent for agent in project.team.agents.values() if agent.path == path)
    raise_if_error(name_error(name, (spawner.name for spawner in agent.spawners if spawner.name != old)))
    work.require_readable(script_and_test_files(project), old)
    prose = prose_near(project, [agent])
    if any((spawner.name, spawner.tool_name) == (old, f"spawn_{old}") for spawner in agent.spawners):
        source = project.nodes[agent.id].source
        if not source.document.entry(["spawners", old, "tool_name"]):
            if f"spawn_{name}" in tool_names(agent):
                raise StudioError(f"`{agent.name}` already has a tool `spawn_{name}`.")
            follow_tool(work, f"spawn_{old}", f"spawn_{name}", {agent.id})
            work.find_mentions(prose, f"spawn_{old}", f"spawn_{name}")
    for loose in find_dynamic_refs(project, old):
        if loose.kind == "agent" and loose.word.text == old:
            owners = [other for other in loose.agents if any(spawner.name == old for spawner in other.spawners)]
            update_dynamic_name(
                work, loose, [name if other is agent else old for other in owners] + [old] * len(loose.meant())
            )
    work.find_mentions(prose, old, name)
    note_recordings(work, {agent.id})
