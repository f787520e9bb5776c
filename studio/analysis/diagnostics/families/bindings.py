"""A `bind` that would leave a parameter to the model, although the author meant an input to fill it."""

from collections.abc import Iterable, Iterator
from typing import cast

from studio.analysis.diagnostics.locations import tool_option_steps
from studio.analysis.diagnostics.parameters import parameters_are_known
from studio.analysis.diagnostics.quick_fixes import Fix, FixContext, remove_key
from studio.analysis.diagnostics.registry import project_check, yaml_fix
from studio.project.definitions import ToolDef
from studio.project.loading.agent_builder import AgentNode, skill_subject
from studio.project.loading.sources import YamlSource
from studio.project.loading.tool_entries import bindable_parameters, invalid_bindings
from studio.project.problems import Problem, ProblemData, define_code
from studio.project.snapshot import ProjectSnapshot
from studio.project.tool_inheritance import in_force, naming

BIND_DROPS_INHERITED = define_code(
    "bind-drops-inherited", "warning", "A sub-agent's `bind` leaves out a parameter that the one it replaces binds."
)

yaml_fix("bind-on-built-in")(remove_key)


class UnknownBinding(ProblemData, frozen=True):
    """`bind` names a parameter that the entry's flow or operations lack."""

    tool: ToolDef


@project_check
def check_bindings(project: ProjectSnapshot) -> Iterator[Problem]:
    for node in project.nodes.values():
        for problem in node.cached(_possible_problems, project):
            flow = problem.data.tool.flow if isinstance(problem.data, UnknownBinding) else None
            if flow is None or parameters_are_known(project, [flow]):
                yield problem


@yaml_fix("bind-unknown-parameter")
def fix_parameter(context: FixContext) -> Iterator[Fix]:
    data = context.problem.data
    key = context.marked_key
    if isinstance(data, UnknownBinding) and key:
        already_bound = context.keys_at(context.steps[:-1])
        yield from context.respellings(key, key.value, bindable_parameters(data.tool), already_bound)
    yield from remove_key(context)


def _possible_problems(node: AgentNode, project: ProjectSnapshot) -> list[Problem]:
    """Check each `bind` of the agent and of its skills, taking the flows' parameters as they are written."""
    agent = node.definition
    problems = list(_check_tools(node, node.source, agent.tools, subject=""))
    for skill in agent.skills:
        source = cast(YamlSource, project.sources[skill.path])
        problems += _check_tools(node, source, skill.tools, skill_subject(skill.path, agent.product))
    return problems


def _check_tools(node: AgentNode, source: YamlSource, tools: Iterable[ToolDef], subject: str) -> Iterator[Problem]:
    document = source.document
    if document.error:
        return
    for tool in tools:
        if not tool.bind:
            continue
        steps = tool_option_steps(source, tool.name, "bind")
        for error in invalid_bindings(tool):
            if error.parameter is None:
                yield document.key_problem(steps, error.code, error.message, subject)
            else:
                problem = document.key_problem([*steps, error.parameter], error.code, error.message, subject)
                yield problem.with_data(UnknownBinding(tool))
        for message in _dropped_binding_messages(node, tool):
            yield document.key_problem(steps, BIND_DROPS_INHERITED, message, subject)


def _dropped_binding_messages(node: AgentNode, tool: ToolDef) -> Iterator[str]:
    """Describe each inherited binding that the tool's own `bind` leaves out.

    A sub-agent's `bind` replaces the whole of the one above. Unlike `bind: {}`, that is easy to overlook.
    """
    bound: set[str] = set()
    for entry in node.definition.listed_tools:
        if entry.name == tool.name:
            bound.update(binding.parameter for binding in entry.bind)
    for inherited in in_force([], naming(tool, node.tools_above)):
        parent_name = inherited.agent_id.rpartition("/")[2]
        for binding in inherited.entry.bind:
            if binding.parameter not in bound:
                yield (
                    f"This replaces the `bind` of `{parent_name}`, so the model may choose `{binding.parameter}`. "
                    f"Add `{binding.parameter}: {binding.input}` to keep it bound."
                )
