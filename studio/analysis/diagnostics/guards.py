"""Guards that take a tool's argument by name, which turns it into an input that no model can set."""

from collections.abc import Iterator
from typing import NamedTuple

from studio.analysis.diagnostics.parameters import listed_takers, written_parameters
from studio.analysis.diagnostics.tree import agents_above
from studio.project.definitions import HOOK_FIELDS, RUN_FIELDS
from studio.project.loading.agent_builder import AgentNode, hook_uses
from studio.project.problems import Problem, problem_at
from studio.project.snapshot import Project

_AROUND_CALLS = ("pre_tool_call", "post_tool_call")


class TakenArgument(NamedTuple):
    guard: str
    name: str
    tool: str
    fails: bool  # a sub-agent requires it, and nobody has reason to give it


def check_arguments(project: Project) -> Iterator[Problem]:
    for node in project.nodes.values():
        if not node.cached(_suspects, project):
            continue
        for taken in taken_arguments(project, node):
            outcome = "every run of this sub-agent fails without it" if taken.fails else "the model cannot set it"
            message = (
                f"`{taken.name}` is a parameter of `{taken.tool}`. Because `{taken.guard}` takes it too, it becomes an "
                f'input, and {outcome}. Take `arguments` instead, and read `arguments["{taken.name}"]`. '
                "If an input is meant, list it under `inputs`."
            )
            use = next(one for one in node.references if one.refers == "hook" and one.name == taken.guard)
            code = "guard-takes-argument" if taken.fails else "guard-hides-argument"
            yield problem_at(use.path, project.sources[use.path].text, use.start, use.end, code, message)


def taken_arguments(project: Project, node: AgentNode) -> list[TakenArgument]:
    suspects = node.cached(_suspects, project)
    above = agents_above(project, node.place.id) if suspects else ()
    declared = {need.name for one in above for need in project.team.agents[one].inputs}
    return [taken for taken in suspects if taken.name not in declared]


def _suspects(node: AgentNode, project: Project) -> tuple[TakenArgument, ...]:
    agent = node.definition
    if not (agent.hooks.keys() & _AROUND_CALLS or any(tool.before or tool.after for tool in agent.listed_tools)):
        return ()
    meant = {*node.source.values.get("inputs", ()), *RUN_FIELDS}
    meant.update(binding.input for tool in agent.guarding_tools for binding in tool.bind)
    for hook, flow in hook_uses(agent.hooks, agent.listed_tools):
        takes = written_parameters(flow)
        # A guard that takes `arguments` knows where to find them.
        meant.update(takes if hook not in _AROUND_CALLS or "arguments" in takes else ())
    found: dict[str, TakenArgument] = {}
    takers = dict(listed_takers(agent))
    for tool in (tool for tool in agent.listed_tools if tool.enabled and tool.name in takers):
        for hook, guard in hook_uses(agent.hooks, [tool]):
            for name, required in written_parameters(guard).items():
                if name in written_parameters(takers[tool.name]) and name not in (*meant, *HOOK_FIELDS[hook]):
                    fails = required and agent.parent_id is not None and guard in (tool.before, tool.after)
                    if hook in _AROUND_CALLS and (fails or name not in found):
                        found[name] = TakenArgument(guard.name, name, tool.name, fails)
    return tuple(found.values())
