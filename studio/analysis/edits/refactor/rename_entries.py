"""Renames an entry of a map: a model interface, an MCP server, an API, a spawner, a variable or a header."""

from studio.analysis.edits.create import name_error, raise_if_error
from studio.analysis.edits.refactor.plan import Refactoring, scalars_of
from studio.analysis.edits.refactor.update_references import (
    follow_prefix,
    follow_tool,
    note_recordings,
    prose_near,
    script_and_test_files,
    update_dynamic_name,
    users_of,
    yaml_files,
)
from studio.analysis.edits.values import rename_key
from studio.errors import StudioError
from studio.project.dynamic_refs import find_dynamic_refs, tool_names
from studio.project.loading.sources import INTERFACE_SECTIONS
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.tree import KeyPath

_TOOL_PREFIXES = {"mcp": "MCP__", "api": "API__"}


def rename_entry(project: ProjectSnapshot, path: str, key_path: KeyPath, name: str) -> Refactoring:
    """Rename the entry at `key_path`, which ends with its present name, and all that refers to it."""
    section = str(key_path[0])
    old = str(key_path[-1])
    plan = Refactoring(project, f"Rename {old} to {name}")
    if len(key_path) == 2 and section in INTERFACE_SECTIONS:
        _rename_interface(plan, section, old, name)
    else:
        plan.edit(path, rename_key, key_path, name)
        if section == "spawners":
            _follow_spawner(plan, path, old, name)
    return plan.checked()


def _rename_interface(plan: Refactoring, section: str, old: str, name: str) -> None:
    """Rename an interface in every config file, since one file's replaces another's of the same name."""
    project = plan.project
    kind = INTERFACE_SECTIONS[section]
    prefix = _TOOL_PREFIXES.get(kind)
    old_key = (kind, "", old)
    taken = (other for other_kind, _, other in project.symbols if other_kind == kind and other != old)
    raise_if_error(name_error(name, taken))
    plan.require_readable(yaml_files(project), old)
    for source in project.config_sources:
        if source.document.entry([section, old]):
            plan.edit(source.path, rename_key, [section, old], name)
    for reference in project.references():
        if reference.target != old_key:
            continue
        if not reference.end:  # the reference is implied, not written
            raise StudioError(f"`{old}` cannot be renamed: {reference.path} names no model, and so runs on it.")
        if not prefix or f"{prefix}{old}__" not in plan.written(reference):
            plan.rewrite(reference.path, reference.start, name)
    if prefix:
        _follow_tools(plan, prefix, old, name)
        note_recordings(plan, {node.place.id for node in users_of(project, old_key)})
    else:
        _follow_judge_model(plan, old, name)


def _follow_tools(plan: Refactoring, prefix: str, old: str, name: str) -> None:
    if "__" in name or name.endswith("_"):
        raise StudioError(f"`{prefix}{name}__…` could be read in two ways. Choose a name without `__` or a last `_`.")
    follow_prefix(plan, prefix, old, name)


def _follow_judge_model(plan: Refactoring, old: str, name: str) -> None:
    for path in script_and_test_files(plan.project):
        for key, scalar in scalars_of(plan.root_of(path)):
            if key == "judge_model" and scalar.value == old:
                plan.rewrite(path, scalar.start, name)


def _follow_spawner(plan: Refactoring, path: str, old: str, name: str) -> None:
    """Update what names a spawner, and its tool too if that is named after it."""
    project = plan.project
    agent = next(agent for agent in project.team.agents.values() if agent.path == path)
    raise_if_error(name_error(name, (spawner.name for spawner in agent.spawners if spawner.name != old)))
    plan.require_readable(script_and_test_files(project), old)
    prose = prose_near(project, [agent])
    old_tool, new_tool = f"spawn_{old}", f"spawn_{name}"
    has_default_tool = any(spawner.name == old and spawner.tool_name == old_tool for spawner in agent.spawners)
    if has_default_tool and not project.nodes[agent.id].source.document.entry(["spawners", old, "tool_name"]):
        if new_tool in tool_names(agent):
            raise StudioError(f"`{agent.name}` already has a tool `{new_tool}`.")
        follow_tool(plan, old_tool, new_tool, {agent.id})
        plan.find_mentions(prose, old_tool, new_tool)
    for use in find_dynamic_refs(project, old):
        if use.kind == "agent" and use.word.text == old:
            owners = [other for other in use.agents if any(spawner.name == old for spawner in other.spawners)]
            wanted = [name if owner is agent else old for owner in owners]
            if use.meant():  # an agent has that name too, and keeps it
                wanted.append(old)
            update_dynamic_name(plan, use, wanted)
    plan.find_mentions(prose, old, name)
    note_recordings(plan, {agent.id})
