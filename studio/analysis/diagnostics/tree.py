"""The shape of the agent tree: circles, depth, and sub-agents that a parent cannot tell apart."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from studio.analysis.diagnostics.cycles import cycles, drawn
from studio.analysis.diagnostics.entries import entry_problem, word_problem, written_name
from studio.project.definitions import MAX_DEPTH, SubAgentDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.problems import Problem, path_problem
from studio.project.snapshot import Project

Family = list[tuple[SubAgentDef, AgentNode]]


def families(project: Project) -> Mapping[str, Family]:
    """The enabled sub-agents of each agent that has entries."""
    nodes = project.nodes
    return project.cached(
        families,
        lambda: {
            agent.id: [(entry, nodes[entry.agent_id]) for entry in agent.sub_agents if entry.enabled]
            for agent in project.team.agents.values()
            if agent.sub_agents
        },
    )


def agents_above(project: Project, agent_id: str) -> set[str]:
    """The others that can stand above it in a run."""
    callers = project.cached(_callers, lambda: _callers(project))
    above = level = {agent_id}
    for _ in range(MAX_DEPTH):
        level = {caller for one in level for caller in callers.get(one, ())} - above
        above = above | level
    return above - {agent_id}


def _callers(project: Project) -> dict[str, list[str]]:
    callers: dict[str, list[str]] = {}
    for parent in families(project):
        for entry in project.team.agents[parent].sub_agents:
            if entry.enabled or not entry.lu:  # a folder parent's inputs count even when its child runs alone
                callers.setdefault(entry.agent_id, []).append(parent)
    return callers


def check_cycles(project: Project) -> Iterator[Problem]:
    below = families(project)
    parents = {
        parent: [entry.agent_id for entry, _ in family if entry.agent_id in below] for parent, family in below.items()
    }
    for circle in cycles(parents, parents.__getitem__):
        # Folders alone form no circle, so it holds a link or a sibling.
        parent, entry = next(
            (parent, entry)
            for parent, child_id in reversed(list(pairwise(circle)))
            for entry, child in below[parent]
            if entry.agent_id == child_id and (entry.lu or child.place.parent_id != parent)
        )
        node, names = project.nodes[parent], [project.nodes[one].place.name for one in circle]
        if word := written_name(node, entry):
            message = f"These agents can call each other until the depth limit stops them: {drawn(names)}."
            yield word_problem(node, word, "link-cycle", message)


def check_depth(project: Project) -> Iterator[Problem]:
    below = families(project)
    reported: set[tuple[str, str]] = set()
    for top in (top for product in project.products for top in product.agents if top in below):
        level, seen = [top], {top}
        for _ in range(MAX_DEPTH):
            found = [entry.agent_id for parent in level if parent in below for entry, _ in below[parent]]
            level = [one for one in dict.fromkeys(found) if one not in seen]
            seen.update(level)
        for parent in level:
            node = project.nodes[parent]
            for entry, child in below.get(parent, ()):
                if entry.agent_id not in seen and (parent, entry.agent_id) not in reported:
                    reported.add((parent, entry.agent_id))
                    message = (
                        f"`{project.nodes[top].place.name}` cannot reach `{entry.name}`: `{node.place.name}` runs at "
                        f"depth {MAX_DEPTH}, where it may not hand off work. Move it higher up."
                    )
                    yield entry_problem(node, entry, child.place.path, "out-of-reach", message)


def check_descriptions(project: Project) -> Iterator[Problem]:
    for parent, family in families(project).items():
        first: dict[str, SubAgentDef] = {}
        for entry, child in family:
            if not (description := child.definition.description):
                if not any(problem.severity == "error" for problem in child.source.problems):
                    message = f"`{entry.name}` has no description, which its parent needs to choose it. Add one."
                    yield child.source.document.key_problem(["description"], "no-description", message)
            elif (other := first.setdefault(description.casefold().rstrip("."), entry)) is not entry:
                message = (
                    f"`{other.name}` has the same description, so `{project.nodes[parent].place.name}` cannot tell "
                    "the two apart. Say what only this one covers."
                )
                yield child.source.document.key_problem(["description"], "same-description", message)


def check_names(project: Project) -> Iterator[Problem]:
    nodes, layout = project.nodes, project.layout
    for parent in families(project):
        entries = nodes[parent].definition.sub_agents
        for earlier, later in _alike([entry.name for entry in entries]):
            entry, message = entries[later], _collision(entries[earlier].name, entries[later].name)
            yield entry_problem(nodes[parent], entry, nodes[entry.agent_id].place.path, "name-collision", message)
    groups = [{nodes[top].place.name: nodes[top].place.path for top in one.agents} for one in project.products]
    groups += layout.skills.values()
    groups.append({one.name: nodes[one.agents[0]].place.path if one.agents else one.path for one in project.products})
    for paths in groups:
        names = list(paths)
        for earlier, later in _alike(names):
            yield path_problem(paths[names[later]] or ".", "name-collision", _collision(names[earlier], names[later]))


def _alike(names: list[str]) -> Iterator[tuple[int, int]]:
    if len(set(map(str.casefold, names))) == len(names):
        return
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if (earlier := first.setdefault(name.casefold(), index)) != index:
            yield earlier, index


def _collision(one: str, other: str) -> str:
    if one == other:
        return f"Two sub-agents are called `{one}`, and only `lu` tells them apart. Rename one."
    return f"`{one}` and `{other}` differ only by letter case, which Windows and macOS ignore. Rename one."
