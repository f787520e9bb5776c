"""Calls of a scripted model that no agent could make."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from studio.agents import built_in_tools
from studio.agents.roles import as_owner
from studio.analysis.diagnostics.parameters import (
    Taker,
    are_as_written,
    flow_doubts,
    listed_takers,
    parameter_advice,
    written_parameters,
)
from studio.project.definitions import OFFERED_BY, FlowDef
from studio.project.dynamic_refs import Arguments, script_paths, script_rules
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import ScriptSource
from studio.project.model_script import PLACEHOLDER, parse_script
from studio.project.problems import Problem, problem_at
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import Project
from studio.util.spelling import did_you_mean

_Finding = tuple[SpannedStr, str, str]  # with its code and message
_CHOSEN = {"agent": "sub-agent", "target_agent": "sub-agent", "name": "skill"}  # by a built-in's parameter


class _Caller(NamedTuple):
    """All that a script's calls depend on in one agent, so that typing in its prompt changes nothing here."""

    names: tuple[str, ...]  # its own and its helpers', as rules choose them
    takers: dict[str, Taker]
    servers: tuple[str, ...]
    inputs: tuple[str, ...]
    bound: frozenset[tuple[str, str]]  # each tool and parameter that `bind` fills
    is_broken: bool


def check_calls(project: Project) -> Iterator[Problem]:
    scripts = (project.sources[path] for path in script_paths(project))
    if not (sound := [one for one in scripts if isinstance(one, ScriptSource) and not one.problems]):
        return
    callers = [node.cached(_caller, project) for node in project.nodes.values()]
    grounds = callers, flow_doubts(project), _choices(project)
    for source in sound:
        if source.calls_judged != grounds:
            source.calls_judged = grounds
            source.call_problems = [
                problem_at(source.path, source.text, word.start, word.end, code, message)
                for word, code, message in _judge(project, source, callers)
            ]
        yield from source.call_problems


def _choices(project: Project) -> dict[str, list[str]]:
    """For the parameters whose values come from the whole project."""
    return {"lu": [one.name for one in project.products], "model_role": list(project.team.config.llm_interfaces)}


def _caller(node: AgentNode, project: Project) -> _Caller:
    # Muting a sub-agent or a tool for a while does not make the script wrong.
    entries = tuple(one if one.enabled else replace(one, enabled=True) for one in node.definition.sub_agents)
    agent = replace(node.definition, sub_agents=entries)
    own = [*built_in_tools.hand_offs(agent, project.team), *built_in_tools.own_tools(agent, as_owner(agent))]
    sources = [node.source, *(project.sources[skill.path] for skill in agent.skills)]
    return _Caller(
        (agent.name, *agent.helper_names),
        {offer.name: offer for offer in own} | dict(listed_takers(agent)),
        agent.mcp_interfaces,
        tuple(need.name for need in agent.inputs),
        frozenset((tool.name, binding.parameter) for tool in agent.guarding_tools for binding in tool.bind),
        any(one.refers in ("tool", "skill", "sub-agent", "linked-agent", "product", "mcp") for one in node.unresolved)
        or any(problem.severity == "error" for source in sources for problem in source.problems),
    )


def _judge(project: Project, source: ScriptSource, callers: list[_Caller]) -> Iterator[_Finding]:
    by_name = defaultdict(list)
    for caller in callers:
        for name in caller.names:
            by_name[name].append(caller)
    inputs = {name for caller in callers for name in caller.inputs}
    # An input that a starter gives fills the parameters of its name, declared or not.
    inputs.update(name for starter in parse_script(source.path, source.text)[0].starters for name in starter.inputs)
    offered: dict[tuple[str, ...], _Offered | None] = {}
    for agents, after, calls in script_rules(source.document):
        if agents not in offered:
            chosen = [caller for name in agents for caller in by_name[name]] if agents else callers
            # An unknown or broken agent has a Problem of its own.
            is_known = chosen and all(map(by_name.get, agents)) and not any(one.is_broken for one in chosen)
            offered[agents] = _Offered(project, agents, chosen, inputs) if is_known else None
        if tools := offered[agents]:
            for word in after:
                yield from tools.check_name(word, "no result of it ever comes back")
            for word, arguments in calls:
                yield from tools.check_name(word, "this rule is always passed over")
                yield from tools.check_arguments(word, arguments)


class _Offered:
    """The tools of the agents that a rule is for. A call passes if any of them could make it."""

    def __init__(self, project: Project, names: tuple[str, ...], callers: list[_Caller], inputs: set[str]) -> None:
        self.project, self.inputs = project, inputs
        self.lacks = f"`{names[0]}` has no" if len(names) == 1 else f"No agent{' of this rule' * bool(names)} has a"
        self.servers = tuple({f"MCP__{server}__" for caller in callers for server in caller.servers})
        self.callers = callers
        self.tools = set[str]().union(*(caller.takers for caller in callers))
        self.takers: dict[str, set[Taker]] = {}  # of the tools that have been called

    def check_name(self, tool: SpannedStr, outcome: str) -> Iterator[_Finding]:
        if tool.text in self.tools or tool.text.startswith(self.servers):  # only a running server knows its tools
            return
        source = OFFERED_BY.get(tool.text)
        if source:
            advice = f" It comes with {source}."
        elif any(flow.name == tool.text for product in self.project.products for flow in product.flows):
            advice = " List that flow under the agent's `tools`."
        else:
            advice = did_you_mean(tool.text, self.tools)
        yield tool, "script-unknown-tool", f"{self.lacks} tool `{tool.text[:80]}`, so {outcome}.{advice}"

    def check_arguments(self, tool: SpannedStr, arguments: Arguments) -> Iterator[_Finding]:
        if (takers := self.takers.get(called := tool.text)) is None:
            takers = self.takers[called] = {one.takers[called] for one in self.callers if called in one.takers}
        if not takers or not are_as_written(self.project, takers):
            return
        forms = [written_parameters(taker) for taker in takers]
        known = {name for form in forms for name in form}
        are_built_in = not any(isinstance(taker, FlowDef) for taker in takers)
        faults: list[_Finding] = []
        for key, value in arguments:
            # With no sub-agent left, `task` has no `agent` either. The lost name says more.
            if key.text in known or (are_built_in and tool.text == "task" and key.text in ("agent", "lu")):
                if are_built_in and value and value.text and not PLACEHOLDER.search(value.text):
                    faults += self.check_value(key.text, value, takers)
            else:
                message = f"`{tool.text}` has no parameter `{key.text[:80]}`, so this call fails."
                faults.append((key, "script-wrong-argument", message + parameter_advice(key.text, known)))
        yield from faults
        given = {key.text for key, _ in arguments}.union(() if are_built_in else self.inputs)
        given.update(parameter for one in self.callers for name, parameter in one.bound if name == called)
        lacking = min(
            ([name for name in form if form[name] and name not in given] for form in forms),
            key=lambda names: (len(names), names),
        )
        if lacking and not faults:  # a misspelt name is lacking too
            message = f"`{tool.text}` also needs {', '.join(f'`{name}`' for name in lacking)}, so this call fails."
            yield tool, "script-wrong-argument", message

    def check_value(self, parameter: str, value: SpannedStr, takers: Collection[Taker]) -> Iterator[_Finding]:
        name = value.text[:80]
        if kind := _CHOSEN.get(parameter):
            fields = (
                field for taker in takers if isinstance(taker, built_in_tools.ToolDefinition) for field in taker.fields
            )
            choices = {choice for field in fields if field.name == parameter for choice in field.choices}
            fault = f"{self.lacks} {kind} `{name}`{' for this route' * (kind == 'sub-agent')}"
        elif listed := _choices(self.project).get(parameter):
            choices = set(listed)
            fault = f"There is no {'Data Product' if parameter == 'lu' else 'model interface'} `{name}`"
        else:
            return
        if value.text not in choices:
            code = "script-unknown-agent" if kind == "sub-agent" else "script-wrong-argument"
            yield value, code, f"{fault}, so this call fails.{did_you_mean(name, choices)}"
