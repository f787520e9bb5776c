"""Parameters of hooks and guards that become inputs by mistake."""

from collections.abc import Iterator
from typing import NamedTuple

from studio.analysis.diagnostics.families.tree import agents_above
from studio.analysis.diagnostics.parameters import listed_callees, parameters_of
from studio.analysis.diagnostics.registry import agent_check, project_check
from studio.project.definitions import HOOK_FIELDS, RUN_FIELDS
from studio.project.loading.agent_builder import AgentNode, hook_uses
from studio.project.problems import Problem, define_code, problem_at
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import ProjectSnapshot

FOREIGN_HOOK_FIELD = define_code(
    "foreign-hook-field", "warning", "A hook takes another hook's field, which thereby becomes a required input."
)
GUARD_TAKES_ARGUMENT = define_code(
    "guard-takes-argument", "warning", "A sub-agent's guard takes its tool's parameter, as an input that nobody gives."
)
GUARD_HIDES_ARGUMENT = define_code(
    "guard-hides-argument", "info", "A guard takes a tool's parameter, which makes it an input, hidden from the model."
)

_ALL_HOOK_FIELDS = frozenset[str]().union(*HOOK_FIELDS.values())
_GUARD_HOOKS = ("pre_tool_call", "post_tool_call")


class TakenArgument(NamedTuple):
    """A tool's parameter that its guard takes by name, which turns it into an input that no model can set."""

    guard: str
    name: str
    tool: str
    fails_the_run: bool  # a sub-agent requires it, and nobody has reason to give it


@agent_check
def check_hook_fields(node: AgentNode, project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a hook that takes a field which only another hook is passed."""
    agent = node.definition
    suspects = {one.name for one in agent.inputs if one.required and one.name in _ALL_HOOK_FIELDS}
    suspects.difference_update(node.source.values.get("inputs", ()))
    if not suspects:
        return
    for hook, flow in hook_uses(agent.hooks, agent.listed_tools):
        foreign = suspects.difference(HOOK_FIELDS[hook])
        for parameter in flow.parameters:
            if parameter.required and parameter.name in foreign:
                fields = ", ".join(f"`{field}`" for field in HOOK_FIELDS[hook])
                message = (
                    f"`{flow.name}` takes `{parameter.name}`, which `{hook}` does not pass, so it becomes a required "
                    f"input. This hook's fields are {fields}."
                )
                written = node.source.values.get("hooks", {}).get(hook) if agent.hooks.get(hook) is flow else None
                yield _hook_problem(project, node, flow.name, FOREIGN_HOOK_FIELD, message, written)


@project_check
def check_guard_arguments(project: ProjectSnapshot) -> Iterator[Problem]:
    for node in project.nodes.values():
        for taken in taken_arguments(project, node):
            if taken.fails_the_run:
                code = GUARD_TAKES_ARGUMENT
                outcome = "every run of this sub-agent fails without it"
            else:
                code = GUARD_HIDES_ARGUMENT
                outcome = "the model cannot set it"
            message = (
                f"`{taken.name}` is a parameter of `{taken.tool}`. Because `{taken.guard}` takes it too, it becomes an "
                f'input, and {outcome}. Take `arguments` instead, and read `arguments["{taken.name}"]`. '
                "If an input is meant, list it under `inputs`."
            )
            yield _hook_problem(project, node, taken.guard, code, message)


def taken_arguments(project: ProjectSnapshot, node: AgentNode) -> list[TakenArgument]:
    """List the arguments that the agent's guards take, unless an agent above declares them as inputs."""
    suspects = node.cached(_possibly_taken_arguments, project)
    if not suspects:
        return suspects
    declared: set[str] = set()
    for agent_id in agents_above(project, node.place.id):
        declared.update(one.name for one in project.team.agents[agent_id].inputs)
    return [taken for taken in suspects if taken.name not in declared]


def _possibly_taken_arguments(node: AgentNode, project: ProjectSnapshot) -> list[TakenArgument]:
    agent = node.definition
    if not (agent.hooks.keys() & _GUARD_HOOKS or any(tool.before or tool.after for tool in agent.listed_tools)):
        return []
    intended = _intended_inputs(node)
    callees = dict(listed_callees(agent))
    found: dict[str, TakenArgument] = {}
    for tool in agent.listed_tools:
        if not tool.enabled:
            continue
        arguments = [parameters_of(callees[name]) for name in tool.tool_names if name in callees]
        suspects = set[str]().union(*arguments) - intended
        for hook, guard in hook_uses(agent.hooks, [tool]):
            if hook not in _GUARD_HOOKS:
                continue
            for name, required in parameters_of(guard).items():
                if name not in suspects or name in HOOK_FIELDS[hook]:
                    continue
                fails_the_run = required and agent.parent_id is not None and guard in (tool.before, tool.after)
                if fails_the_run or name not in found:
                    found[name] = TakenArgument(guard.name, name, tool.name, fails_the_run)
    return list(found.values())


def _intended_inputs(node: AgentNode) -> set[str]:
    """Collect the names that the author plainly means as inputs."""
    agent = node.definition
    intended = {*node.source.values.get("inputs", ()), *RUN_FIELDS}
    for tool in agent.guarding_tools:
        intended.update(binding.input for binding in tool.bind)
    for hook, flow in hook_uses(agent.hooks, agent.listed_tools):
        parameters = parameters_of(flow)
        # A guard that takes `arguments` knows where to find them.
        if hook not in _GUARD_HOOKS or "arguments" in parameters:
            intended.update(parameters)
    return intended


def _hook_problem(
    project: ProjectSnapshot, node: AgentNode, flow: str, code: str, message: str, written: SpannedStr | None = None
) -> Problem:
    """Make a Problem where the agent names the flow as a hook: at `written`, or else at the first such place."""
    uses = (one for one in node.references if one.refers == "hook" and one.name == flow)
    use = next(one for one in uses if written is None or one.start == written.start)
    return problem_at(use.path, project.sources[use.path].text, use.start, use.end, code, message)
