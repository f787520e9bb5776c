"""Renames an agent, a skill or a Data Product. Every reference follows, or a StudioError says why nothing can.

Each function gives a `Refactoring`, and is quick enough to call while the user types the name.
"""

import posixpath
from collections.abc import Iterable

from studio.agents.built_in_tools import hand_offs, own_tools
from studio.agents.roles import as_owner
from studio.analysis.edits.create import name_error, raise_if_error
from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.refactor.rename_entries import rename_entry
from studio.analysis.edits.refactor.rename_files import rename_file
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.analysis.edits.refactor.update_references import (
    agent_files,
    follow_agents,
    follow_paths,
    follow_prefix,
    follow_tool,
    note_recordings,
    prose_near,
    script_and_test_files,
    update_dynamic_name,
    yaml_files,
)
from studio.analysis.edits.structure import agent_name_taken, callers, entry_for, move_files, node_of_agent, subtree
from studio.analysis.edits.values import append_item, set_value
from studio.errors import StudioError
from studio.project.dynamic_refs import find_dynamic_refs, full_id, skill_named, tool_names
from studio.project.loading.disk import relative_path
from studio.project.loading.layout import SHARED
from studio.project.loading.resolver import Reference, SymbolKey, skill_scopes
from studio.project.loading.sources import MarkdownSource
from studio.project.snapshot import Project

_SECTIONS = {"model": "llm_interfaces", "mcp": "mcp_interfaces", "spawner": "spawners"}


def rename_agent(project: Project, agent_id: str, name: str) -> Refactoring:
    node = node_of_agent(project, agent_id)
    place, users = node.place, callers(project, node.place.id)
    raise_if_error(same_name_error(place.name, name) or agent_name_taken(project, node, name, own=True))
    work = Refactoring(project, f"Rename {place.name} to {name}")
    work.require_readable(
        [*agent_files(project, place.home if place.parent_id else ""), *script_and_test_files(project)], place.name
    )
    move_files(work, node, posixpath.join(posixpath.dirname(place.folder), name), place.parent_id is None)
    follow_paths(work, {})
    for caller, entry in users:
        agent = caller.definition
        if entry_for(caller, name, entry.lu)[0] is not None and entry_for(caller, place.name, entry.lu)[0] is not None:
            raise StudioError(f"`{agent.name}` already lists a `{name}` in `sub_agents`. Remove that entry first.")
        offers = [*own_tools(agent, as_owner(agent)), *hand_offs(agent, project.team)] if entry.as_tool else []
        if entry.as_tool and name in [*tool_names(agent), *(offer.name for offer in offers)]:
            raise StudioError(f"`{agent.name}` offers this agent as a tool, and already has a tool `{name}`.")
        for found in caller.references:
            if found.target and found.target[0] == "agent" and project.symbols[found.target].value == place.id:
                work.rewrite(found.path, found.start, name)
    old_id = full_id(node.definition)
    new_id = f"{old_id.rpartition('/')[0]}/{name}"
    below = [inner.definition for inner in subtree(project, node.definition)]
    follow_agents(work, {agent.id: new_id + full_id(agent).removeprefix(old_id) for agent in below})
    if holders := {caller.place.id for caller, entry in users if entry.as_tool}:
        follow_tool(work, place.name, name, holders)
    work.find_mentions(
        prose_near(project, [node.definition, *(user.definition for user, _ in users)]), place.name, name
    )
    note_recordings(work, {place.id})
    return work.checked()


def rename_skill(project: Project, path: str, name: str) -> Refactoring:
    """`path` is the skill's Markdown file."""
    _, folder, old = skill_key(project, path)
    raise_if_error(same_name_error(old, name))
    return relocate_skill(Refactoring(project, f"Rename {old} to {name}"), path, folder, name)


def skill_key(project: Project, path: str) -> SymbolKey:
    for folder, files in project.layout.skills.items():
        for name, file in files.items():
            if file == path:
                return "skill", folder, name
    raise StudioError(f"{path} is not a skill.")


def relocate_skill(work: Refactoring, path: str, folder: str, name: str) -> Refactoring:
    project = work.project
    old_key = _, old_folder, old = skill_key(project, path)
    others = [other for other, file in project.layout.skills.get(folder, {}).items() if file != path]
    if name != old or name.lower() in map(str.lower, others):
        raise_if_error(name_error(name, [*others, "README"]))
    work.require_readable([*agent_files(project), *script_and_test_files(project)], old)
    if posixpath.dirname(path) == old_folder:
        work.move(path, f"{folder}/{name}{posixpath.splitext(path)[1]}")
    else:
        work.move(posixpath.dirname(path), f"{folder}/{name}")
    work.open_path = work.moved(path)
    follow_paths(work, {})
    users = []
    for node in project.nodes.values():
        listed = [found for found in node.references if found.refers == "skill" and found.name in (old, name)]
        mine = [found for found in listed if found.target == old_key]
        if own := (f"{node.place.home}/Skills" == old_folder and node.place.parent_id is None and not mine):
            scopes = skill_scopes(
                project.symbols.get(("product", "", SHARED)), node.place.home, node.place.product_path
            )
            listed.append(
                Reference("skill", old, node.place.path, 0, 0, tuple(("skill", s, old) for s in scopes), old_key)
            )
        _check_skill_users(project, listed, old_key, ("skill", folder, name))
        if mine or own:
            users.append(node.definition)
        for found in mine if name != old else ():
            work.rewrite(found.path, found.start, name)
        if own and folder != old_folder:  # it had the skill without listing it
            work.edit(node.place.path, append_item, ["skills"], name)
    if name != old:
        source = project.sources[path]
        if isinstance(source, MarkdownSource) and source.values.get("name") == old:
            work.edit(path, set_value, ["name"], name)
        for found_name in find_dynamic_refs(project, old):
            if found_name.kind == "skill" and found_name.word.text == old:
                skills = (skill_named(agent, old) for agent in found_name.meant())
                update_dynamic_name(
                    work, found_name, [name if skill and skill.path == path else old for skill in skills]
                )
        work.find_mentions([path, *prose_near(project, users)], old, name)
        note_recordings(work, {agent.id for agent in users})
    return work.checked()


def _check_skill_users(project: Project, listed: Iterable[Reference], old: SymbolKey, new: SymbolKey) -> None:
    """Each of one agent's entries must mean afterwards what it means now."""
    names = set()
    for found in listed:
        name = new[2] if found.target == old else found.name
        keys: list[SymbolKey] = [("skill", scope, name) for _, scope, _ in found.searched]
        after = next((key for key in keys if key == new or (key != old and key in project.symbols)), None)
        if found.target == old and after is None:
            raise StudioError(f"Nothing was changed: {found.path} uses this skill, and would not find it there.")
        if (found.target and after != (new if found.target == old else found.target)) or name in names:
            raise StudioError(f"Nothing was changed: in {found.path}, `{name}` would stand for another skill.")
        names.add(name)


def rename_product(project: Project, product: str, name: str) -> Refactoring:
    raise_if_error(same_name_error(product, name))
    path = _movable_product(project, product)
    others = [other.name for other in project.products if other.name != product]
    raise_if_error(name_error(name, [*others, SHARED, "AI", "Flows", "node_modules"]))
    if "__" in f"{name}_" or any(other.startswith(f"{name}__") for other in others):
        raise StudioError(f"`LU__{name}__…` could be read in two ways. Choose a name without `__` or a last `_`.")
    work = Refactoring(project, f"Rename {product} to {name}")
    _relocate_product(work, product, posixpath.join(posixpath.dirname(path), name))
    prefix = f"LU__{product}__"
    for found in project.references():
        if found.refers == "product" and found.name == product:
            written = project.sources[found.path].text[found.start : found.end]
            if prefix not in written:
                work.rewrite(found.path, found.start, name)
    follow_prefix(work, "LU__", product, name)
    agents = [agent for agent in project.team.agents.values() if agent.product == product]
    follow_agents(work, {agent.id: f"{name}/{agent.address}" for agent in agents})
    work.find_mentions(project.sources.keys() - set(script_and_test_files(project)), product, name)
    return work.checked()


def move_product(project: Project, product: str, folder: str) -> Refactoring:
    """Into another folder of the project; "" is the project's own."""
    path, holder = _movable_product(project, product), relative_path("", folder)
    if holder is None or any(
        part.startswith(".") or part == "node_modules" for part in holder.split("/") if holder != "."
    ):
        raise StudioError(f"No Data Product is looked for in `{folder}`. Choose a plain folder inside the project.")
    target = posixpath.normpath(f"{holder}/{product}")
    taken = [other.path for other in project.products if other.path] + ["AI", "Flows"]
    if inside := next((other for other in taken if f"{target}/".startswith(f"{other}/")), None):
        raise StudioError(f"`{product}` is already there." if target == path else f"It cannot go inside `{inside}`.")
    work = Refactoring(project, f"Move {product}")
    _relocate_product(work, product, target)
    code = [*project.layout.config_files, *(file for other in project.products for file in other.flow_files)]
    work.find_mentions(code, f"{path}/", f"{target}/")
    return work.checked()


def _movable_product(project: Project, product: str) -> str:
    found = project.layout.products.get(product)
    if found is None:
        raise StudioError(f"There is no Data Product `{product}`.")
    if found.shared or not found.path:
        cause = "is found by its name" if found.shared else "is the project's own folder"
        raise StudioError(f"`{product}` {cause}, so it cannot be renamed or moved here.")
    return found.path


def _relocate_product(work: Refactoring, product: str, target: str) -> None:
    project = work.project
    work.require_readable(yaml_files(project), product)
    work.move(project.layout.products[product].path, target)
    agent_ids = [agent.id for agent in project.team.agents.values() if agent.product == product]
    follow_paths(work, dict.fromkeys(agent_ids, target))
    note_recordings(work, set(agent_ids))


def same_name_error(old: str, new: str) -> str | None:
    return f"It is already called {old}." if old == new else None


def rename_subject(project: Project, kind: str, key: str, old: str, name: str) -> Refactoring:
    """Rename any kind of thing, for the window and the command alike.

    `key` is an agent's id, a Data Product's name, or the path of the file that is or defines the thing.
    """
    raise_if_error(same_name_error(old, name))
    if kind == "flow":
        return rename_flow(project, key, old, name)
    if kind in _SECTIONS:
        return rename_entry(project, key, (_SECTIONS[kind], old), name)
    renamers = {"agent": rename_agent, "skill": rename_skill, "product": rename_product, "file": rename_file}
    return renamers[kind](project, key, name)
