"""Moves an agent or a skill. Each name keeps its meaning, or a StudioError says why it cannot."""

import posixpath

from studio.agents.roles import declared_inputs
from studio.analysis.edits.changes import is_under
from studio.analysis.edits.create import find_product, name_error, raise_if_error, skills_folder_of
from studio.analysis.edits.refactor.plan import Refactoring, scalars_of
from studio.analysis.edits.refactor.rename import relocate_skill, skill_key
from studio.analysis.edits.refactor.update_references import (
    agent_files,
    files_naming,
    follow_agents,
    follow_paths,
    follow_tool,
    note_recordings,
    script_and_test_files,
)
from studio.analysis.edits.structure import ROUTE_KEYS, callers, entry_for, move_files, node_of_agent, subtree
from studio.analysis.edits.values import append_item, remove_value, set_value
from studio.errors import StudioError
from studio.project.dynamic_refs import full_id
from studio.project.loading.agent_builder import DEFAULT_SETTINGS, AgentNode
from studio.project.loading.layout import SHARED
from studio.project.loading.resolver import SymbolKey, agents_scope, skill_scopes
from studio.project.snapshot import Product, Project
from studio.project.tool_inheritance import inherited_by


def move_agent(project: Project, agent_id: str, parent_id: str) -> Refactoring:
    """Gives a sub-agent another parent. Its own sub-agents, tests and route go with it."""
    node, parent = node_of_agent(project, agent_id), node_of_agent(project, parent_id)
    place = node.place
    if place.parent_id is None:
        raise StudioError(f"`{place.name}` is a top-level agent. Link it to `{parent.place.name}` instead.")
    if is_under(parent.place.id, place.id):
        raise StudioError(f"`{place.name}` cannot move under itself.")
    if parent.place.id == place.parent_id:
        raise StudioError(f"`{place.name}` is already a sub-agent of `{parent.place.name}`.")
    taken = [entry.name for entry in parent.definition.sub_agents] + [entry.name for entry in parent.missing]
    if sum(name.lower() == place.name.lower() for name in taken) > any(
        entry.agent_id == place.id for entry in parent.definition.sub_agents
    ):
        raise StudioError(f"`{parent.place.name}` already has a sub-agent `{place.name}`. Rename one of them first.")
    work = Refactoring(project, f"Move {place.name} to {parent.place.name}")
    work.require_readable([parent.place.path], place.name)
    move_files(work, node, f"{parent.place.folder}/Subagents/{place.name}", top_level=False)
    return _settle(work, node, find_product(project, parent.place.product), parent)


def move_to_product(project: Project, agent_id: str, product: str) -> Refactoring:
    """Makes the agent a top-level agent of that Data Product. Whoever called it keeps it, by a link."""
    node, target = node_of_agent(project, agent_id), find_product(project, product)
    place = node.place
    if target.shared:
        raise StudioError(f"{SHARED} holds flows and skills. An agent belongs in a Data Product.")
    if place.id in target.agents:
        raise StudioError(f"`{place.name}` is already in `{target.name}`.")
    raise_if_error(name_error(place.name, (project.team.agents[other].name for other in target.agents)))
    work = Refactoring(project, f"Move {place.name} to {target.name}")
    move_files(work, node, f"{agents_scope(target.path)}/{place.name}", top_level=True)
    return _settle(work, node, target, None)


def move_skill(project: Project, path: str, product: str, agent_id: str | None = None) -> Refactoring:
    """To a Data Product or SharedObjects or, with `agent_id`, to the folder of that agent's top-level agent."""
    _, old_folder, name = skill_key(project, path)
    folder = skills_folder_of(project, product, agent_id)
    if folder == old_folder:
        raise StudioError(f"`{name}` is already there.")
    return relocate_skill(Refactoring(project, f"Move {name}"), path, folder, name)


def _settle(work: Refactoring, node: AgentNode, product: Product, parent: AgentNode | None) -> Refactoring:
    project, place = work.project, node.place
    nodes = subtree(project, node.definition)
    home = parent.place.home if parent else f"{agents_scope(product.path)}/{place.name}"
    work.require_readable(
        [*agent_files(project, place.home if place.parent_id else ""), *script_and_test_files(project)], place.name
    )
    for inner in nodes:
        if error := inner.source.document.error:
            raise StudioError(f"Nothing was changed. Mend {error.path}, line {error.line}, first: {error.message}")
    follow_paths(work, {inner.place.id: product.path for inner in nodes})
    _follow_callers(work, node, product, parent)
    _keep_meanings(work, nodes, product, home)
    old_id = full_id(node.definition)
    new_id = f"{full_id(parent.definition) if parent else product.name}/{place.name}"
    follow_agents(work, {one.place.id: new_id + full_id(one.definition).removeprefix(old_id) for one in nodes})
    _note_inheritance(work, node, parent)
    for path in files_naming(project, {place.id}) if parent else ():
        work.notes.append(f"{path} names it, and may count on its old parent calling it.")
    if home != place.home and place.parent_id and any(inner.definition.search_reference for inner in nodes):
        work.notes.append(f"`search_references` will search {home}/References, not {place.home}/References.")
    note_recordings(work, {place.id, parent.place.id} if parent else {place.id})
    return work.checked()


def _follow_callers(work: Refactoring, node: AgentNode, product: Product, parent: AgentNode | None) -> None:
    place, users = node.place, callers(work.project, node.place.id)
    for caller, entry in users:
        path = caller.place.path
        index, written = entry_for(caller, entry.name, entry.lu)
        if parent is None and index is None:
            work.edit(path, append_item, ["sub_agents"], {"name": place.name, "lu": product.name})
        elif parent is None or caller is parent:
            if parent is None:
                work.edit(path, set_value, ["sub_agents", index, "lu"], product.name)
            work.edit(path, remove_value, ["sub_agents", index, "sibling"])
        elif caller.place.id != place.parent_id:
            raise StudioError(
                f"Nothing was changed: `{caller.place.name}` has `{place.name}` as a sibling, and would lose it."
                " Remove that entry first, or make the agent a top-level one."
            )
        elif index is not None:
            work.edit(path, remove_value, ["sub_agents", index])
            route = {key: written[key] for key in ROUTE_KEYS if key in written}
            if route and not any(user is parent for user, _ in users):
                work.edit(parent.place.path, append_item, ["sub_agents"], {"name": place.name, **route})


def _keep_meanings(work: Refactoring, nodes: list[AgentNode], product: Product, home: str) -> None:
    """A flow that would not be found any more gets its `LU__` name. A skill or sibling has no such name."""
    symbols = work.project.symbols
    renamed: dict[tuple[str, str], set[str]] = {}
    done = set()
    for node in nodes:
        scopes = skill_scopes(
            symbols.get(("product", "", SHARED)), home if nodes[0].place.parent_id else node.place.home, product.path
        )
        for found in node.references:
            if not found.target:
                continue
            kind, owner, name = found.target
            keys: list[SymbolKey] = [found.target]
            if kind == "flow" and len(found.searched) > 1:
                keys = [("flow", product.name, name), ("flow", SHARED, name)]
            elif kind == "skill":
                keys = [("skill", scope, name) for scope in scopes]
            elif found.refers == "sub-agent" and owner == posixpath.dirname(found.path):
                beside = (posixpath.dirname(work.moved(path)) for path in (found.path, symbols[found.target].path))
                keys *= len(set(beside)) == 1
            if next((key for key in keys if key in symbols), None) == found.target:
                continue
            if kind != "flow" or work.moved(found.path) == found.path:
                noun = "sibling" if kind == "agent" else kind
                advice = "Remove that entry" if kind == "agent" else f"Move it to {SHARED}"
                raise StudioError(
                    f"Nothing was changed: `{node.place.name}` uses the {noun} `{name}`, which would be missing or"
                    f" another one there. {advice} first."
                )
            if found.path == node.place.path or (found.path, found.start) not in done:
                work.rewrite(found.path, found.start, f"LU__{owner}__{name}")
            done.add((found.path, found.start))
            if found.refers == "tool":
                renamed.setdefault((name, f"LU__{owner}__{name}"), set()).add(node.place.id)
    for (old, new), holders in renamed.items():
        follow_tool(work, old, new, holders)
        for node in (node for node in nodes if node.place.id in holders):
            for key in ("allow_sub_agents", "spawners"):
                for holder, scalar in scalars_of(node.source.document.find([key])):
                    if holder == "tools" and scalar.value == old:
                        work.rewrite(node.place.path, scalar.start, new)


def _tools_guarded_otherwise(project: Project, node: AgentNode, parent: AgentNode | None) -> set[str]:
    """The tools of the agent and of its folder sub-agents that inherit other options under the new parent."""
    names: set[str] = set()
    for moved in project.nodes.values():
        if is_under(moved.place.id, node.place.id):
            from_within = moved.tools_above[: len(moved.tools_above) - len(node.tools_above)]
            after = inherited_by(moved.definition, from_within + (parent.tools_below if parent else ()))
            before = {inherited.entry for inherited in moved.definition.inherited_tools}
            names.update(entry.name for entry in before ^ {inherited.entry for inherited in after})
    return names


def _note_inheritance(work: Refactoring, node: AgentNode, parent: AgentNode | None) -> None:
    after, own = parent.inheritable_settings if parent else DEFAULT_SETTINGS, node.source.values.get("settings", {})
    if changed := [f"`{key}`" for key, value in after.items() if key not in own and node.inherited[key] != value]:
        work.notes.append(f"It will inherit other settings: {', '.join(changed)}.")
    if differing := _tools_guarded_otherwise(work.project, node, parent):
        tools = ", ".join(f"`{name}`" for name in sorted(differing))
        work.notes.append(f"It will inherit other guards and options for {tools}.")
    team = work.project.team
    lost = declared_inputs(node.definition, team) - {need.name for need in node.definition.inputs}
    if parent and (lost := lost - declared_inputs(parent.definition, team)):
        names = ", ".join(f"`{name}`" for name in sorted(lost))
        work.notes.append(f"No agent above it will declare {names}, so its model would fill in such parameters.")
