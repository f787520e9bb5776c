"""A `bind` that would leave a parameter to the model, although the author meant an input to fill it."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from studio.analysis.diagnostics.entries import option_steps
from studio.analysis.diagnostics.parameters import are_as_written
from studio.project.definitions import FlowDef, ToolDef
from studio.project.loading.agent_builder import AgentNode, skill_subject
from studio.project.loading.sources import YamlSource
from studio.project.loading.tool_entries import InvalidBinding, invalid_bindings
from studio.project.problems import Problem
from studio.project.snapshot import Project
from studio.project.tool_inheritance import in_force, naming


class WrongBinding(NamedTuple):
    problem: Problem
    flow: FlowDef | None  # whose parameters it was held against


def check_bindings(project: Project) -> Iterator[Problem]:
    return (wrong.problem for wrong in wrong_bindings(project))


def wrong_bindings(project: Project) -> Iterator[WrongBinding]:
    for node in project.nodes.values():
        for wrong in node.cached(_suspects, project):
            if wrong.flow is None or are_as_written(project, [wrong.flow]):
                yield wrong


def _suspects(node: AgentNode, project: Project) -> tuple[WrongBinding, ...]:
    agent = node.definition
    lists = [(agent.path, "", agent.tools)]
    lists += [(skill.path, skill_subject(skill.path, agent.product), skill.tools) for skill in agent.skills]
    found = []
    for path, subject, tools in lists:
        source = cast(YamlSource, project.sources[path])
        for tool in tools if not source.document.error else ():
            for fault in (*invalid_bindings(tool), *_dropped(node, tool, project)) if tool.bind else ():
                steps = option_steps(source, "tools", tool.name, "bind")
                if fault.parameter is not None:
                    steps = (*steps, fault.parameter)
                problem = source.document.key_problem(steps, fault.code, fault.message, subject)
                found.append(WrongBinding(problem, tool.flow if fault.parameter is not None else None))
    return tuple(found)


def _dropped(node: AgentNode, tool: ToolDef, project: Project) -> Iterator[InvalidBinding]:
    """A sub-agent's `bind` replaces the whole of the one above. Unlike `bind: {}`, that is easy to overlook."""
    entries = [entry for entry in node.definition.listed_tools if entry.name == tool.name]
    bound = {binding.parameter for entry in entries for binding in entry.bind}
    for inherited in in_force([], naming(tool, node.tools_above)):
        for binding in inherited.entry.bind:
            if binding.parameter not in bound:
                message = (
                    f"This replaces the `bind` of `{inherited.agent_id.rpartition('/')[2]}`, so the model may choose "
                    f"`{binding.parameter}`. Add `{binding.parameter}: {binding.input}` to keep it bound."
                )
                yield InvalidBinding("bind-drops-inherited", message)
