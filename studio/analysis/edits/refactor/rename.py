"""Renames an agent, a skill or a Data Product. Every reference follows, or a StudioError says why nothing can.

Each function gives a `Refactoring`, and is quick enough to call while the user types the name.
"""

import posixpath
from collections.abc import Iterable

from studio.analysis.edits.changes import is_under
from studio.analysis.edits.create import name_error, raise_if_error
from studio.analysis.edits.refactor.plan import Refactoring
from studio.analysis.edits.refactor.rename_entries import rename_entry
from studio.analysis.edits.refactor.rename_files import rename_file
from studio.analysis.edits.refactor.rename_flows import rename_flow
from studio.analysis.edits.refactor.update_references import (
    agent_files,
    all_tool_names,
    flow_files,
    follow_agents,
    follow_paths,
    follow_prefix,
    follow_subtree,
    follow_tool,
    note_recordings,
    prose_near,
    script_and_test_files,
    update_dynamic_name,
    yaml_files,
)
from studio.analysis.edits.structure import (
    agent_name_taken,
    callers,
    entry_for,
    move_files,
    node_of_agent,
    possible_caller_files,
    subtree,
)
from studio.analysis.edits.values import append_item, set_value
from studio.errors import StudioError
from studio.project.definitions import AgentDef, SubAgentDef
from studio.project.dynamic_refs import find_dynamic_refs, full_id, skill_named
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.disk import relative_path
from studio.project.loading.layout import SHARED
from studio.project.loading.resolver import Reference, SymbolKey, skill_scopes
from studio.project.loading.sources import MarkdownSource
from studio.project.snapshot import ProjectSnapshot

_SECTIONS = {"model": "llm_interfaces", "mcp": "mcp_interfaces", "api": "api_interfaces", "spawner": "spawners"}


def rename_agent(project: ProjectSnapshot, agent_id: str, name: str) -> Refactoring:
    """Rename an agent's file and folder, and update its callers, scripted models and tests."""
    node = node_of_agent(project, agent_id)
    place = node.place
    raise_if_error(same_name_error(place.name, name) or agent_name_taken(project, node, name, own=True))
    plan = Refactoring(project, f"Rename {place.name} to {name}")
    plan.require_readable([*possible_caller_files(project, node), *script_and_test_files(project)], place.name)
    move_files(plan, node, posixpath.join(posixpath.dirname(place.folder), name), top_level=place.parent_id is None)
    follow_paths(plan, {})
    its_callers = callers(project, place.id)
    for caller, entry in its_callers:
        _rename_in_caller(plan, caller, entry, place.name, name)
    old_id = full_id(node.definition)
    renamed = [inner.definition for inner in subtree(project, node.definition)]
    follow_subtree(plan, renamed, old_id, f"{posixpath.dirname(old_id)}/{name}")
    tool_users = {caller.node.place.id for caller in its_callers if caller.entry.as_tool}
    if tool_users:
        follow_tool(plan, place.name, name, tool_users)
    nearby = [node.definition, *(caller.node.definition for caller in its_callers)]
    plan.find_mentions(prose_near(project, nearby), place.name, name)
    note_recordings(plan, {place.id})
    return plan.checked()


def _rename_in_caller(plan: Refactoring, caller: AgentNode, entry: SubAgentDef, old: str, name: str) -> None:
    agent = caller.definition
    if all(entry_for(caller, listed, entry.lu).position is not None for listed in (name, old)):
        raise StudioError(f"`{agent.name}` already lists a `{name}` in `sub_agents`. Remove that entry first.")
    if entry.as_tool and name in all_tool_names(plan.project, agent):
        raise StudioError(f"`{agent.name}` offers this agent as a tool, and already has a tool `{name}`.")
    for reference in caller.references:
        if reference.target:
            kind, _, _ = reference.target
            if kind == "agent" and plan.project.symbols[reference.target].value == entry.agent_id:
                plan.rewrite(reference.path, reference.start, name)


def rename_skill(project: ProjectSnapshot, path: str, name: str) -> Refactoring:
    """Rename the skill whose Markdown file is at `path`."""
    _, folder, old = skill_key(project, path)
    raise_if_error(same_name_error(old, name))
    return relocate_skill(Refactoring(project, f"Rename {old} to {name}"), path, folder, name)


def skill_key(project: ProjectSnapshot, path: str) -> SymbolKey:
    """The symbol key of the skill whose Markdown file is at `path`."""
    for folder, files in project.layout.skills.items():
        for name, file in files.items():
            if file == path:
                return "skill", folder, name
    raise StudioError(f"{path} is not a skill.")


def relocate_skill(plan: Refactoring, path: str, folder: str, name: str) -> Refactoring:
    """Give a skill another folder, another name or both. Every agent that has it keeps it."""
    project = plan.project
    old_key = skill_key(project, path)
    _, old_folder, old = old_key
    others = [other for other, file in project.layout.skills.get(folder, {}).items() if file != path]
    if name != old or name.lower() in map(str.lower, others):
        raise_if_error(name_error(name, [*others, "README"]))
    plan.require_readable([*agent_files(project), *script_and_test_files(project)], old)
    if posixpath.dirname(path) == old_folder:
        _, ending = posixpath.splitext(path)
        plan.move(path, f"{folder}/{name}{ending}")
    else:  # the skill has a folder of its own
        plan.move(posixpath.dirname(path), f"{folder}/{name}")
    plan.open_path = plan.moved(path)
    follow_paths(plan, {})
    users = []
    for node in project.nodes.values():
        if _follow_skill_in_agent(plan, node, old_key, ("skill", folder, name)):
            users.append(node.definition)
    if name != old:
        _follow_skill_name(plan, path, old, name, users)
    return plan.checked()


def _follow_skill_in_agent(plan: Refactoring, node: AgentNode, old_key: SymbolKey, new_key: SymbolKey) -> bool:
    """Update one agent's `skills`, and return whether it has the skill."""
    project = plan.project
    place = node.place
    _, old_folder, old = old_key
    _, folder, name = new_key
    affected = [
        reference for reference in node.references if reference.refers == "skill" and reference.name in (old, name)
    ]
    uses = [reference for reference in affected if reference.target == old_key]
    # A top-level agent has the skills in its own folder without listing them.
    has_it_unlisted = not uses and place.parent_id is None and f"{place.home}/Skills" == old_folder
    if has_it_unlisted:
        scopes = skill_scopes(project.symbols.get(("product", "", SHARED)), place.home, place.product_path)
        searched: tuple[SymbolKey, ...] = tuple(("skill", scope, old) for scope in scopes)
        affected.append(Reference("skill", old, place.path, start=0, end=0, searched=searched, target=old_key))
    _check_skill_references(project, affected, old_key, new_key)
    if name != old:
        for reference in uses:
            plan.rewrite(reference.path, reference.start, name)
    if has_it_unlisted and folder != old_folder:
        plan.edit(place.path, append_item, ["skills"], name)
    return bool(uses) or has_it_unlisted


def _follow_skill_name(plan: Refactoring, path: str, old: str, name: str, users: list[AgentDef]) -> None:
    """Update a skill's name in its own front matter, in scripted models and tests, and in prose."""
    project = plan.project
    source = project.sources[path]
    if isinstance(source, MarkdownSource) and source.values.get("name") == old:
        plan.edit(path, set_value, ["name"], name)
    for use in find_dynamic_refs(project, old):
        if use.kind == "skill" and use.word.text == old:
            skills = (skill_named(agent, old) for agent in use.meant())
            update_dynamic_name(plan, use, [name if skill and skill.path == path else old for skill in skills])
    plan.find_mentions([path, *prose_near(project, users)], old, name)
    note_recordings(plan, {agent.id for agent in users})


def _check_skill_references(
    project: ProjectSnapshot, references: Iterable[Reference], old: SymbolKey, new: SymbolKey
) -> None:
    """Raise StudioError unless each of one agent's skill references means afterwards what it means now."""
    _, _, new_name = new
    names = set()
    for reference in references:
        is_moved = reference.target == old
        name = new_name if is_moved else reference.name
        expected = new if is_moved else reference.target
        searched: list[SymbolKey] = [("skill", scope, name) for _, scope, _ in reference.searched]
        resolved = next((key for key in searched if key == new or (key != old and key in project.symbols)), None)
        if is_moved and resolved is None:
            raise StudioError(f"Nothing was changed: {reference.path} uses this skill, and would not find it there.")
        if (expected and resolved != expected) or name in names:
            raise StudioError(f"Nothing was changed: in {reference.path}, `{name}` would stand for another skill.")
        names.add(name)


def rename_product(project: ProjectSnapshot, product: str, name: str) -> Refactoring:
    """Rename a Data Product's folder, and update each `lu` and `LU__name__…` that refers to it."""
    raise_if_error(same_name_error(product, name))
    path = _movable_product(project, product)
    others = [other.name for other in project.products if other.name != product]
    raise_if_error(name_error(name, [*others, SHARED, "AI", "Flows", "node_modules"]))
    if "__" in name or name.endswith("_") or any(other.startswith(f"{name}__") for other in others):
        raise StudioError(f"`LU__{name}__…` could be read in two ways. Choose a name without `__` or a last `_`.")
    plan = Refactoring(project, f"Rename {product} to {name}")
    _relocate_product(plan, product, posixpath.join(posixpath.dirname(path), name))
    prefix = f"LU__{product}__"
    for reference in project.references():
        if reference.refers == "product" and reference.name == product and prefix not in plan.written(reference):
            plan.rewrite(reference.path, reference.start, name)
    follow_prefix(plan, "LU__", product, name)
    agents = [agent for agent in project.team.agents.values() if agent.product == product]
    follow_agents(plan, {agent.id: f"{name}/{agent.address}" for agent in agents})
    plan.find_mentions(project.sources.keys() - set(script_and_test_files(project)), product, name)
    return plan.checked()


def move_product(project: ProjectSnapshot, product: str, folder: str) -> Refactoring:
    """Move a Data Product into another folder of the project; "" is the project's own."""
    path = _movable_product(project, product)
    parent = relative_path("", folder)
    if parent is None or _is_skipped_by_loader(parent):
        raise StudioError(f"No Data Product is looked for in `{folder}`. Choose a plain folder inside the project.")
    target = posixpath.normpath(f"{parent}/{product}")
    if target == path:
        raise StudioError(f"`{product}` is already there.")
    product_folders = [other.path for other in project.products if other.path]
    for taken in [*product_folders, "AI", "Flows"]:
        if is_under(target, taken):
            raise StudioError(f"It cannot go inside `{taken}`.")
    plan = Refactoring(project, f"Move {product}")
    _relocate_product(plan, product, target)
    plan.find_mentions([*project.layout.config_files, *flow_files(project)], f"{path}/", f"{target}/")
    return plan.checked()


def _is_skipped_by_loader(folder: str) -> bool:
    return folder != "." and any(part.startswith(".") or part == "node_modules" for part in folder.split("/"))


def _movable_product(project: ProjectSnapshot, name: str) -> str:
    """The folder of a Data Product. Raises StudioError if it cannot be renamed or moved."""
    product = project.layout.products.get(name)
    if product is None:
        raise StudioError(f"There is no Data Product `{name}`.")
    if product.shared or not product.path:
        cause = "is found by its name" if product.shared else "is the project's own folder"
        raise StudioError(f"`{name}` {cause}, so it cannot be renamed or moved here.")
    return product.path


def _relocate_product(plan: Refactoring, product: str, target: str) -> None:
    project = plan.project
    plan.require_readable(yaml_files(project), product)
    plan.move(project.layout.products[product].path, target)
    agent_ids = [agent.id for agent in project.team.agents.values() if agent.product == product]
    follow_paths(plan, dict.fromkeys(agent_ids, target))
    note_recordings(plan, set(agent_ids))


def same_name_error(old: str, new: str) -> str | None:
    return f"It is already called {old}." if old == new else None


def rename_subject(project: ProjectSnapshot, kind: str, key: str, old: str, name: str) -> Refactoring:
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
