"""Inputs that a sub-agent requires and that nobody above it asks the caller for."""

from collections.abc import Iterator

from studio.checks.entries import entry_problem
from studio.checks.guards import taken_arguments
from studio.checks.tree import agents_above, families
from studio.project.builder import AgentNode
from studio.project.problems import Problem
from studio.project.snapshot import Project


def declared_from_above(project: Project, agent_id: str) -> set[str]:
    """The inputs of the agent, and of every agent that can stand above it in a run."""
    agents = (project.team.agents[one] for one in (agent_id, *agents_above(project, agent_id)))
    return {need.name for agent in agents for need in agent.inputs}


def check_inputs(project: Project) -> Iterator[Problem]:
    return (problem for _, _, problem in undeclared_inputs(project))


def undeclared_inputs(project: Project) -> Iterator[tuple[AgentNode, list[str], Problem]]:
    """The parent, the inputs that it lacks, and the Problem."""
    for parent_id, family in families(project).items():
        parent = project.nodes[parent_id]
        if parent.source.document.error or any(one.refers == "hook" for one in parent.unresolved):
            continue  # what it declares is not known
        own = parent.definition.inputs
        declared, above = {need.name for need in own}, None
        for entry, child in family:
            needs = child.definition.inputs
            if needs == own or not (names := [n.name for n in needs if n.required and n.name not in declared]):
                continue
            above = declared_from_above(project, parent_id) if above is None else above
            mistaken = {taken.name for taken in taken_arguments(project, child)}  # declaring those would be wrong
            if names := [name for name in names if name not in above and name not in mistaken]:
                message = (
                    f"`{entry.name}` requires {', '.join(f'`{name}`' for name in names)}, which no agent above it "
                    f"declares. It fails unless the caller or the model supplies that. "
                    f"Add it to the `inputs` of `{parent.place.name}`."
                )
                if entry.lu:
                    yield parent, names, entry_problem(parent, entry, child.place.path, "undeclared-input", message)
                else:
                    key = "inputs" if names[0] in child.source.values.get("inputs", ()) else "hooks"
                    yield parent, names, child.source.document.key_problem([key], "undeclared-input", message)
