"""Moves an agent or a skill. Each name keeps its meaning, or a StudioError says why it cannot."""

import posixpath

from studio.agents.roles import declared_inputs
from studio.analysis.edits.changes import is_under
from studio.analysis.edits.create import find_product, name_error, raise_if_error, skills_folder_of
from studio.analysis.edits.refactor.plan import Refactoring, scalars_of
from studio.analysis.edits.refactor.rename import relocate_skill, skill_key
from studio.analysis.edits.refactor.update_references import (
    files_naming,
    follow_paths,
    follow_subtree,
    follow_tool,
    note_recordings,
    script_and_test_files,
)
from studio.analysis.edits.structure import (
    ROUTE_KEYS,
    callers,
    entry_for,
    move_files,
    node_of_agent,
    possible_caller_files,
    subtree,
)
from studio.analysis.edits.values import append_item, remove_value, set_value
from studio.errors import StudioError
from studio.project.dynamic_refs import full_id
from studio.project.loading.agent_builder import DEFAULT_SETTINGS, AgentNode
from studio.project.loading.layout import SHARED
from studio.project.loading.resolver import Reference, SymbolKey, agents_scope, skill_scopes
from studio.project.snapshot import Product, ProjectSnapshot
from studio.project.tool_inheritance import inherited_by


def move_agent(project: ProjectSnapshot, agent_id: str, parent_id: str) -> Refactoring:
    """Give a sub-agent another parent. Its own sub-agents, tests and route go with it."""
    node = node_of_agent(project, agent_id)
    parent = node_of_agent(project, parent_id)
    place = node.place
    if place.parent_id is None:
        raise StudioError(f"`{place.name}` is a top-level agent. Link it to `{parent.place.name}` instead.")
    if is_under(parent.place.id, place.id):
        raise StudioError(f"`{place.name}` cannot move under itself.")
    if parent.place.id == place.parent_id:
        raise StudioError(f"`{place.name}` is already a sub-agent of `{parent.place.name}`.")
    taken = [entry.name for entry in parent.definition.sub_agents] + [entry.name for entry in parent.missing]
    namesakes = [name for name in taken if name.lower() == place.name.lower()]
    is_listed_itself = any(entry.agent_id == place.id for entry in parent.definition.sub_agents)  # as a sibling
    if len(namesakes) > (1 if is_listed_itself else 0):
        raise StudioError(f"`{parent.place.name}` already has a sub-agent `{place.name}`. Rename one of them first.")
    plan = Refactoring(project, f"Move {place.name} to {parent.place.name}")
    plan.require_readable([parent.place.path], place.name)
    move_files(plan, node, f"{parent.place.folder}/Subagents/{place.name}", top_level=False)
    return _finish_move(plan, node, find_product(project, parent.place.product), parent)


def move_to_product(project: ProjectSnapshot, agent_id: str, product: str) -> Refactoring:
    """Make the agent a top-level agent of that Data Product. Whoever called it keeps it, by a link."""
    node = node_of_agent(project, agent_id)
    target = find_product(project, product)
    place = node.place
    if target.shared:
        raise StudioError(f"{SHARED} holds flows and skills. An agent belongs in a Data Product.")
    if place.id in target.agents:
        raise StudioError(f"`{place.name}` is already in `{target.name}`.")
    raise_if_error(name_error(place.name, (project.team.agents[other].name for other in target.agents)))
    plan = Refactoring(project, f"Move {place.name} to {target.name}")
    move_files(plan, node, f"{agents_scope(target.path)}/{place.name}", top_level=True)
    return _finish_move(plan, node, target, None)


def move_skill(project: ProjectSnapshot, path: str, product: str, agent_id: str | None = None) -> Refactoring:
    """Move a skill to a Data Product or SharedObjects or, with `agent_id`, to that agent's top-level agent."""
    _, old_folder, name = skill_key(project, path)
    folder = skills_folder_of(project, product, agent_id)
    if folder == old_folder:
        raise StudioError(f"`{name}` is already there.")
    return relocate_skill(Refactoring(project, f"Move {name}"), path, folder, name)


def _finish_move(plan: Refactoring, node: AgentNode, product: Product, parent: AgentNode | None) -> Refactoring:
    """Plan all that follows from moving an agent's files. Without a `parent`, it becomes a top-level agent."""
    project = plan.project
    place = node.place
    nodes = subtree(project, node.definition)
    home = parent.place.home if parent else f"{agents_scope(product.path)}/{place.name}"
    plan.require_readable([*possible_caller_files(project, node), *script_and_test_files(project)], place.name)
    for inner in nodes:
        if error := inner.source.document.error:
            raise StudioError(f"Nothing was changed. Mend {error.path}, line {error.line}, first: {error.message}")
    follow_paths(plan, {inner.place.id: product.path for inner in nodes})
    _follow_callers(plan, node, product, parent)
    _preserve_references(plan, nodes, product, home)
    new_id = f"{full_id(parent.definition) if parent else product.name}/{place.name}"
    follow_subtree(plan, [inner.definition for inner in nodes], full_id(node.definition), new_id)
    _note_inheritance(plan, node, parent)
    if parent:
        for path in files_naming(project, {place.id}):
            plan.notes.append(f"{path} names it, and may count on its old parent calling it.")
    if home != place.home and place.parent_id and any(inner.definition.search_reference for inner in nodes):
        plan.notes.append(f"`search_references` will search {home}/References, not {place.home}/References.")
    note_recordings(plan, {place.id, parent.place.id} if parent else {place.id})
    return plan.checked()


def _follow_callers(plan: Refactoring, node: AgentNode, product: Product, parent: AgentNode | None) -> None:
    """Update the `sub_agents` of each agent that calls the moved one."""
    place = node.place
    its_callers = callers(plan.project, place.id)
    for caller, entry in its_callers:
        path = caller.place.path
        index, written = entry_for(caller, entry.name, entry.lu)
        if parent is None:  # it becomes top-level, so every caller links to it
            if index is None:
                plan.edit(path, append_item, ["sub_agents"], {"name": place.name, "lu": product.name})
            else:
                plan.edit(path, set_value, ["sub_agents", index, "lu"], product.name)
                plan.edit(path, remove_value, ["sub_agents", index, "sibling"])
        elif caller is parent:  # the new parent had it as a sibling
            plan.edit(path, remove_value, ["sub_agents", index, "sibling"])
        elif caller.place.id != place.parent_id:
            raise StudioError(
                f"Nothing was changed: `{caller.place.name}` has `{place.name}` as a sibling, and would lose it."
                " Remove that entry first, or make the agent a top-level one."
            )
        elif index is not None:  # the old parent's route goes to the new one, unless that has its own
            plan.edit(path, remove_value, ["sub_agents", index])
            route = {key: written[key] for key in ROUTE_KEYS if key in written}
            if route and not any(other.node is parent for other in its_callers):
                plan.edit(parent.place.path, append_item, ["sub_agents"], {"name": place.name, **route})


def _preserve_references(plan: Refactoring, nodes: list[AgentNode], product: Product, home: str) -> None:
    """Make each name in the moved agents mean what it meant, or raise StudioError.

    An agent that moves from `shop` to `crm` and lists the flow `find` of `shop` lists `LU__shop__find` afterwards.
    A skill or a sibling has no such full name, so a move that would lose one is refused.
    """
    shared = plan.project.symbols.get(("product", "", SHARED))
    was_sub_agent = bool(nodes[0].place.parent_id)
    renamed_tools: dict[tuple[str, str], list[AgentNode]] = {}  # the agents that have each, by old and new name
    rewritten = set()
    for node in nodes:
        scopes = skill_scopes(shared, home if was_sub_agent else node.place.home, product.path)
        for reference in node.references:
            if not reference.target or _still_resolves(plan, reference, reference.target, product, scopes):
                continue
            kind, owner, name = reference.target
            if kind != "flow" or plan.moved(reference.path) == reference.path:
                noun = "sibling" if kind == "agent" else kind
                advice = "Remove that entry" if kind == "agent" else f"Move it to {SHARED}"
                raise StudioError(
                    f"Nothing was changed: `{node.place.name}` uses the {noun} `{name}`, which would be missing or"
                    f" another one there. {advice} first."
                )
            full_name = f"LU__{owner}__{name}"
            # A skill that several agents share is rewritten once.
            if reference.path == node.place.path or (reference.path, reference.start) not in rewritten:
                plan.rewrite(reference.path, reference.start, full_name)
            rewritten.add((reference.path, reference.start))
            if reference.refers == "tool":
                users = renamed_tools.setdefault((name, full_name), [])
                if not users or users[-1] is not node:
                    users.append(node)
    for (old, new), users in renamed_tools.items():
        follow_tool(plan, old, new, {node.place.id for node in users})
        for node in users:
            _rename_in_allowlists(plan, node, old, new)


def _still_resolves(
    plan: Refactoring, reference: Reference, target: SymbolKey, product: Product, scopes: list[str]
) -> bool:
    """Whether a reference finds the same target from the new Data Product, with these new skill folders."""
    symbols = plan.project.symbols
    kind, owner, name = target
    searched: list[SymbolKey] = [target]
    if kind == "flow" and len(reference.searched) > 1:  # it is named without `LU__`
        searched = [("flow", product.name, name), ("flow", SHARED, name)]
    elif kind == "skill":
        searched = [("skill", scope, name) for scope in scopes]
    elif reference.refers == "sub-agent" and owner == posixpath.dirname(reference.path):  # a sibling
        own_folder = posixpath.dirname(plan.moved(reference.path))
        return own_folder == posixpath.dirname(plan.moved(symbols[target].path))
    return next((key for key in searched if key in symbols), None) == target


def _rename_in_allowlists(plan: Refactoring, node: AgentNode, old: str, new: str) -> None:
    """Rename a tool in the lists that limit an agent's workers and spawned agents."""
    for section in ("allow_sub_agents", "spawners"):
        for key, scalar in scalars_of(node.source.document.find([section])):
            if key == "tools" and scalar.value == old:
                plan.rewrite(node.place.path, scalar.start, new)


def _tools_guarded_otherwise(project: ProjectSnapshot, node: AgentNode, parent: AgentNode | None) -> set[str]:
    """The tools of the agent and of its folder sub-agents that inherit other options under the new parent."""
    names: set[str] = set()
    for moved in project.nodes.values():
        if is_under(moved.place.id, node.place.id):
            from_within = moved.tools_above[: len(moved.tools_above) - len(node.tools_above)]
            after = inherited_by(moved.definition, from_within + (parent.tools_below if parent else ()))
            before = {inherited.entry for inherited in moved.definition.inherited_tools}
            names.update(entry.name for entry in before ^ {inherited.entry for inherited in after})
    return names


def _note_inheritance(plan: Refactoring, node: AgentNode, parent: AgentNode | None) -> None:
    """Add notes on the settings, guards and inputs that the agent inherits differently after the move."""
    new_settings = parent.inheritable_settings if parent else DEFAULT_SETTINGS
    own_settings = node.source.values.get("settings", {})
    changed = [key for key, value in new_settings.items() if key not in own_settings and node.inherited[key] != value]
    if changed:
        plan.notes.append(f"It will inherit other settings: {_listed(changed)}.")
    if tools := _tools_guarded_otherwise(plan.project, node, parent):
        plan.notes.append(f"It will inherit other guards and options for {_listed(sorted(tools))}.")
    if parent:
        team = plan.project.team
        inherited_inputs = declared_inputs(node.definition, team) - {own.name for own in node.definition.inputs}
        if lost := inherited_inputs - declared_inputs(parent.definition, team):
            names = _listed(sorted(lost))
            plan.notes.append(f"No agent above it will declare {names}, so its model would fill in such parameters.")


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
