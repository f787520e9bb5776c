"""Inputs that only a sub-agent declares. Unless the caller gives one, a model chooses it."""

from collections.abc import Iterator

from studio.analysis.diagnostics.families.hooks import taken_arguments
from studio.analysis.diagnostics.families.tree import Child, agents_above, children_by_parent
from studio.analysis.diagnostics.locations import sub_agent_problem
from studio.analysis.diagnostics.quick_fixes import Fix, FixContext
from studio.analysis.diagnostics.registry import project_check, yaml_fix
from studio.project.definitions import InputDef
from studio.project.loading.agent_builder import AgentNode
from studio.project.problems import Problem, ProblemData, define_code
from studio.project.snapshot import ProjectSnapshot

UNDECLARED_INPUT = define_code(
    "undeclared-input", "info", "Only a sub-agent declares an input, so a model chooses it unless the caller does."
)


class UndeclaredInputs(ProblemData, frozen=True):
    """A sub-agent's inputs, and the top-level agent that should declare them."""

    top_agent_id: str
    inputs: tuple[InputDef, ...]


def declared_from_above(project: ProjectSnapshot, agent_id: str) -> set[str]:
    """Collect the inputs of the agent, and of every agent that can stand above it in a run."""
    names: set[str] = set()
    for other_id in (agent_id, *agents_above(project, agent_id)):
        names.update(one.name for one in project.team.agents[other_id].inputs)
    return names


@project_check
def check_inputs(project: ProjectSnapshot) -> Iterator[Problem]:
    for parent_id, children in children_by_parent(project).items():
        parent = project.nodes[parent_id]
        if parent.source.document.error or any(one.refers == "hook" for one in parent.unresolved):
            continue  # what it declares is not known
        parent_inputs = parent.definition.inputs
        declared: set[str] | None = None  # most parents never need it
        for child in children:
            inputs = child.node.definition.inputs
            if not inputs or inputs == parent_inputs:
                continue
            if declared is None:
                declared = declared_from_above(project, parent_id)
            # An argument that a guard takes by mistake has its own Problem, and declaring it would be wrong.
            mistaken = {taken.name for taken in taken_arguments(project, child.node)}
            undeclared = tuple(one for one in inputs if one.name not in declared and one.name not in mistaken)
            if undeclared:
                yield _problem(project, parent, child, undeclared)


@yaml_fix(UNDECLARED_INPUT)
def declare_inputs(context: FixContext) -> Iterator[Fix]:
    """Offer to add the inputs to the top-level agent's `inputs`.

    What that lists is required. So optional inputs are added only when none is required, under a title that says so.
    """
    data = context.problem.data
    if not isinstance(data, UndeclaredInputs):
        return
    top = context.project.nodes[data.top_agent_id]
    required = [one.name for one in data.inputs if one.required]
    verb = "Declare" if required else "Require"
    added = required or [one.name for one in data.inputs]
    inputs = [*top.source.values.get("inputs", ()), *added]
    top_context = FixContext(context.project, context.problem, top.source)
    yield top_context.set_value(f"{verb} it in {top.place.name}", ["inputs"], inputs)


def _problem(project: ProjectSnapshot, parent: AgentNode, child: Child, inputs: tuple[InputDef, ...]) -> Problem:
    top = parent
    while top.place.parent_id:
        top = project.nodes[top.place.parent_id]
    message = _message(child.entry.name, inputs, top.place.name)
    if child.entry.lu:
        problem = sub_agent_problem(parent, child.entry, child.node.place.path, UNDECLARED_INPUT, message)
    else:
        key = _declaring_key(child.node, inputs[0].name)
        problem = child.node.source.document.key_problem([key], UNDECLARED_INPUT, message)
    return problem.with_data(UndeclaredInputs(top.place.id, inputs))


def _message(child: str, inputs: tuple[InputDef, ...], top: str) -> str:
    names = ", ".join(f"`{one.name}`" for one in inputs)
    them = "it" if len(inputs) == 1 else "them"
    all_required = all(one.required for one in inputs)
    verb = "requires" if all_required else "takes"
    message = (
        f"`{child}` {verb} {names}, which no agent above it declares. "
        f"Unless the caller gives {them}, the model will choose {them}, in `args`. "
        f"To leave {them} to the caller alone, add {them} to the `inputs` of `{top}`."
    )
    if not all_required:
        message += " A hook's parameter with a default declares an optional input."
    return message


def _declaring_key(node: AgentNode, name: str) -> str:
    """Find the key of the agent's file that brings the input."""
    values = node.source.values
    if name in values.get("inputs", ()):
        return "inputs"
    for flow in node.definition.hooks.values():
        if any(parameter.name == name for parameter in flow.parameters):
            return "hooks"
    return "tools" if "tools" in values else "skills"
