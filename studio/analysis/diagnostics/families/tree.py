"""The shape of the agent tree: cycles, depth, and sub-agents that a parent cannot tell apart."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from msgspec import Struct

from studio.analysis.diagnostics.cycles import find_cycles, format_cycle
from studio.analysis.diagnostics.locations import name_problem, sub_agent_problem, written_sub_agent_name
from studio.analysis.diagnostics.quick_fixes import remove_entry
from studio.analysis.diagnostics.registry import project_check, yaml_fix
from studio.project.definitions import MAX_DEPTH, SubAgentDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.problems import Problem, define_code, has_error, path_problem
from studio.project.snapshot import ProjectSnapshot

LINK_CYCLE = define_code("link-cycle", "warning", "Agents call each other in a circle. Only the depth limit ends it.")
OUT_OF_REACH = define_code(
    "out-of-reach", "warning", "A sub-agent lies below depth 3, where no agent may hand off work."
)
NO_DESCRIPTION = define_code(
    "no-description", "warning", "A sub-agent has no description, so its parent has only its name to go by."
)
SAME_DESCRIPTION = define_code("same-description", "warning", "Two sub-agents of one parent have the same description.")
NAME_COLLISION = define_code(
    "name-collision", "warning", "Two names differ by letter case alone, or two sub-agents of one parent share one."
)

yaml_fix(LINK_CYCLE)(remove_entry)


class Child(Struct, frozen=True):
    """A sub-agent: its parent's entry for it, and the agent itself."""

    entry: SubAgentDef
    node: AgentNode


def children_by_parent(project: ProjectSnapshot) -> Mapping[str, list[Child]]:
    """Map the id of each agent that has sub-agents to those that are enabled."""

    def collect() -> dict[str, list[Child]]:
        children = {}
        for agent in project.team.agents.values():
            if agent.sub_agents:
                enabled = (entry for entry in agent.sub_agents if entry.enabled)
                children[agent.id] = [Child(entry, project.nodes[entry.agent_id]) for entry in enabled]
        return children

    return project.cached(children_by_parent, collect)


def levels_below(project: ProjectSnapshot, agent_id: str) -> list[list[str]]:
    """List the ids of the agents at each depth of a run, from the agent itself at 0. Each comes at its least depth."""
    children = children_by_parent(project)
    levels = [[agent_id]]
    seen = {agent_id}
    for _ in range(MAX_DEPTH):
        level = []
        for parent_id in levels[-1]:
            for child in children.get(parent_id, ()):
                if child.entry.agent_id not in seen:
                    seen.add(child.entry.agent_id)
                    level.append(child.entry.agent_id)
        levels.append(level)
    return levels


def agents_above(project: ProjectSnapshot, agent_id: str) -> set[str]:
    """Collect the ids of the other agents that can stand above this one in a run."""
    callers = project.cached(_callers, lambda: _callers(project))
    above = {agent_id}
    for _ in range(MAX_DEPTH):
        for callee in list(above):
            above.update(callers.get(callee, ()))
    return above - {agent_id}


def _callers(project: ProjectSnapshot) -> dict[str, list[str]]:
    callers: dict[str, list[str]] = {}
    for parent_id in children_by_parent(project):
        for entry in project.team.agents[parent_id].sub_agents:
            if entry.enabled or not entry.lu:  # a folder parent's inputs count even when its child runs alone
                callers.setdefault(entry.agent_id, []).append(parent_id)
    return callers


@project_check
def check_cycles(project: ProjectSnapshot) -> Iterator[Problem]:
    children = children_by_parent(project)

    def children_that_are_parents(parent_id: str) -> list[str]:
        return [child.entry.agent_id for child in children[parent_id] if child.entry.agent_id in children]

    for cycle in find_cycles(children, children_that_are_parents):
        parent, entry = _last_link(project, cycle)
        if name := written_sub_agent_name(parent, entry):
            names = format_cycle([project.nodes[agent_id].place.name for agent_id in cycle])
            message = f"These agents can call each other until the depth limit stops them: {names}."
            yield name_problem(parent.source, name, LINK_CYCLE, message)


def _last_link(project: ProjectSnapshot, cycle: list[str]) -> tuple[AgentNode, SubAgentDef]:
    """Find the last entry in a cycle that is a link or a sibling, with the agent that has it."""
    for parent_id, child_id in reversed(list(pairwise(cycle))):
        for child in children_by_parent(project)[parent_id]:
            if child.entry.agent_id == child_id and (child.entry.lu or child.node.place.parent_id != parent_id):
                return project.nodes[parent_id], child.entry
    raise AssertionError("Folders alone form no cycle.")


@project_check
def check_depth(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report each sub-agent that lies past the depth limit, once for each parent."""
    children = children_by_parent(project)
    reported: set[tuple[str, str]] = set()  # the ids of a parent and its child
    for top_id in _top_level_ids(project):
        if top_id not in children:
            continue
        levels = levels_below(project, top_id)
        reached = set[str]().union(*levels)
        for parent_id in levels[-1]:
            parent = project.nodes[parent_id]
            for child in children.get(parent_id, ()):
                edge = parent_id, child.entry.agent_id
                if child.entry.agent_id in reached or edge in reported:
                    continue
                reported.add(edge)
                message = (
                    f"`{project.nodes[top_id].place.name}` cannot reach `{child.entry.name}`: `{parent.place.name}` "
                    f"runs at depth {MAX_DEPTH}, where it may not hand off work. Move it higher up."
                )
                yield sub_agent_problem(parent, child.entry, child.node.place.path, OUT_OF_REACH, message)


def _top_level_ids(project: ProjectSnapshot) -> Iterator[str]:
    for product in project.products:
        yield from product.agents


@project_check
def check_descriptions(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report sub-agents that have no description, or the same one as another of their parent."""
    for parent_id, children in children_by_parent(project).items():
        by_description: dict[str, Child] = {}
        for child in children:
            source = child.node.source
            description = child.node.definition.description
            if not description:
                if not has_error(source.problems):
                    name = child.entry.name
                    message = f"`{name}` has no description, which its parent needs to choose it. Add one."
                    yield source.document.key_problem(["description"], NO_DESCRIPTION, message)
                continue
            first = by_description.setdefault(description.casefold().rstrip("."), child)
            if first is not child:
                message = (
                    f"`{first.entry.name}` has the same description, so `{project.nodes[parent_id].place.name}` "
                    "cannot tell the two apart. Say what only this one covers."
                )
                yield source.document.key_problem(["description"], SAME_DESCRIPTION, message)


@project_check
def check_name_collisions(project: ProjectSnapshot) -> Iterator[Problem]:
    for parent_id in children_by_parent(project):
        parent = project.nodes[parent_id]
        entries = parent.definition.sub_agents
        for index, message in _collisions([entry.name for entry in entries]):
            child_path = project.nodes[entries[index].agent_id].place.path
            yield sub_agent_problem(parent, entries[index], child_path, NAME_COLLISION, message)
    for paths in _namespaces(project):
        names = list(paths)
        for index, message in _collisions(names):
            yield path_problem(paths[names[index]] or ".", NAME_COLLISION, message)


def _namespaces(project: ProjectSnapshot) -> Iterator[Mapping[str, str]]:
    """Give each group of top-level agents, skills or Data Products whose names must differ, as paths by name."""
    product_paths = {}
    for product in project.products:
        places = [project.nodes[agent_id].place for agent_id in product.agents]
        yield {place.name: place.path for place in places}
        product_paths[product.name] = places[0].path if places else product.path
    yield from project.layout.skills.values()
    yield product_paths


def _collisions(names: list[str]) -> Iterator[tuple[int, str]]:
    """Give the index of each name that repeats an earlier one, in any letter case, with a message."""
    if len(set(map(str.casefold, names))) == len(names):
        return
    seen: dict[str, str] = {}
    for index, name in enumerate(names):
        earlier = seen.get(name.casefold())
        if earlier is None:
            seen[name.casefold()] = name
        elif earlier == name:
            yield index, f"Two sub-agents are called `{name}`, and only `lu` tells them apart. Rename one."
        else:
            difference = "differ only by letter case, which Windows and macOS ignore"
            yield index, f"`{earlier}` and `{name}` {difference}. Rename one."
