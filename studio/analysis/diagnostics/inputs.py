"""Inputs that only a sub-agent declares. Unless the caller gives one, a model chooses it."""

from collections.abc import Iterator
from typing import NamedTuple

from studio.analysis.diagnostics.entries import entry_problem
from studio.analysis.diagnostics.guards import taken_arguments
from studio.analysis.diagnostics.tree import agents_above, families
from studio.project.definitions import InputDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.problems import Problem
from studio.project.snapshot import Project


def declared_from_above(project: Project, agent_id: str) -> set[str]:
    """The inputs of the agent, and of every agent that can stand above it in a run."""
    agents = (project.team.agents[one] for one in (agent_id, *agents_above(project, agent_id)))
    return {need.name for agent in agents for need in agent.inputs}


class UndeclaredInputs(NamedTuple):
    top: AgentNode  # the agent that should declare them
    needs: tuple[InputDef, ...]
    problem: Problem


def check_inputs(project: Project) -> Iterator[Problem]:
    return (undeclared.problem for undeclared in undeclared_inputs(project))


def undeclared_inputs(project: Project) -> Iterator[UndeclaredInputs]:
    for parent_id, family in families(project).items():
        parent = project.nodes[parent_id]
        if parent.source.document.error or any(one.refers == "hook" for one in parent.unresolved):
            continue  # what it declares is not known
        own = parent.definition.inputs
        declared, above = {need.name for need in own}, None
        for entry, child in family:
            needs = child.definition.inputs
            if needs == own or not (needs := tuple(need for need in needs if need.name not in declared)):
                continue
            above = declared_from_above(project, parent_id) if above is None else above
            mistaken = {taken.name for taken in taken_arguments(project, child)}  # declaring those would be wrong
            if needs := tuple(need for need in needs if need.name not in above and need.name not in mistaken):
                top = _top_level(project, parent)
                message = _message(entry.name, needs, top.place.name)
                if entry.lu:
                    problem = entry_problem(parent, entry, child.place.path, "undeclared-input", message)
                else:
                    key = _declaring_key(child, needs[0].name)
                    problem = child.source.document.key_problem([key], "undeclared-input", message)
                yield UndeclaredInputs(top, needs, problem)


def _top_level(project: Project, node: AgentNode) -> AgentNode:
    while node.place.parent_id:
        node = project.nodes[node.place.parent_id]
    return node


def _message(child: str, needs: tuple[InputDef, ...], top: str) -> str:
    names = ", ".join(f"`{need.name}`" for need in needs)
    them = "it" if len(needs) == 1 else "them"
    is_required = all(need.required for need in needs)
    optional_way = "" if is_required else " A hook's parameter with a default declares an optional input."
    return (
        f"`{child}` {'requires' if is_required else 'takes'} {names}, which no agent above it declares. "
        f"Unless the caller gives {them}, the model will choose {them}, in `args`. "
        f"To leave {them} to the caller alone, add {them} to the `inputs` of `{top}`.{optional_way}"
    )


def _declaring_key(node: AgentNode, name: str) -> str:
    """The key of the agent's file that brings the input."""
    values = node.source.values
    if name in values.get("inputs", ()):
        return "inputs"
    if any(parameter.name == name for flow in node.definition.hooks.values() for parameter in flow.parameters):
        return "hooks"
    return "tools" if "tools" in values else "skills"
