"""Checks each script against the agents that its rules are for. `scripts.py` has the codes."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from studio.agents import built_in_tools
from studio.agents.built_in_tools import HAND_BACK, ToolDefinition
from studio.agents.roles import as_owner, ids_that_hand_back
from studio.analysis.diagnostics.locations import name_problem
from studio.analysis.diagnostics.parameters import (
    Callee,
    flow_file_states,
    listed_callees,
    parameter_advice,
    parameters_are_known,
    parameters_of,
)
from studio.project.definitions import OFFERED_BY
from studio.project.dynamic_refs import WrittenCall, script_agent_names, script_paths, script_rules
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import ScriptSource
from studio.project.model_script import PLACEHOLDER, parse_script
from studio.project.problems import Problem, UnknownName, has_error
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import ProjectSnapshot
from studio.util.spelling import nearest

_AGENTS_WITHOUT_FILE = ("worker", "planner", "judge", "compaction")
_SUB_AGENT_PARAMETERS = ("agent", "target_agent")  # of built-in tools
_REFERENCES_THAT_BRING_TOOLS = ("tool", "skill", "sub-agent", "linked-agent", "product", "mcp", "api", "operation")


class _Caller(NamedTuple):
    """All that a script's calls depend on in one agent, so that typing in its prompt changes nothing here."""

    names: tuple[str, ...]  # its own and its helpers', as rules choose them
    callees: dict[str, Callee]  # by tool name
    servers: tuple[str, ...]
    inputs: tuple[str, ...]
    bound: frozenset[tuple[str, str]]  # each tool and parameter that `bind` fills
    is_broken: bool


def _valid_scripts(project: ProjectSnapshot) -> list[ScriptSource]:
    sources = (project.sources[path] for path in script_paths(project))
    return [source for source in sources if isinstance(source, ScriptSource) and not source.problems]


def check_agent_names(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a starter or rule whose `agent` names none."""
    scripts = [source for source in _valid_scripts(project) if script_agent_names(source.text)]
    if not scripts:
        return
    known: dict[str, set[str]] = {"starters": set(), "rules": set(_AGENTS_WITHOUT_FILE)}
    for agent in project.team.agents.values():
        known["starters"].update((agent.name, agent.address))
        known["rules"].add(agent.name)
        known["rules"].update(spawner.name for spawner in agent.spawners)
    for source in scripts:
        for section, name in script_agent_names(source.text):
            if name.text not in known[section]:
                outcome = "this rule is never used for it" if section == "rules" else "its starter is never shown"
                last_part = name.text.rpartition("/")[2]
                unknown = UnknownName(name.text, tuple(nearest(last_part, known[section])))
                message = f"No agent is named `{name.text[:80]}`, so {outcome}.{unknown.hint}"
                yield name_problem(source, name, "script-unknown-agent", message).with_data(unknown)


def check_calls(project: ProjectSnapshot) -> Iterator[Problem]:
    scripts = _valid_scripts(project)
    if not scripts:
        return
    handing_back = ids_that_hand_back(project.team)  # their parents decide that, so it is not cached with them
    callers = []
    for agent_id, node in project.nodes.items():
        caller = node.cached(_caller, project)
        if agent_id in handing_back:
            caller = caller._replace(callees={HAND_BACK.name: HAND_BACK, **caller.callees})
        callers.append(caller)
    cache_key = callers, flow_file_states(project), _project_choices(project)
    for source in scripts:
        if source.calls_judged != cache_key:
            source.call_problems = list(_check_script(project, source, callers))
            source.calls_judged = cache_key
        yield from source.call_problems


def _project_choices(project: ProjectSnapshot) -> dict[str, list[str]]:
    """List the valid values of the parameters whose choices come from the whole project."""
    return {"lu": [one.name for one in project.products], "model_role": list(project.team.config.llm_interfaces)}


def _caller(node: AgentNode, project: ProjectSnapshot) -> _Caller:
    # Muting a sub-agent or a tool for a while does not make the script wrong.
    entries = tuple(one if one.enabled else replace(one, enabled=True) for one in node.definition.sub_agents)
    agent = replace(node.definition, sub_agents=entries)
    built_ins = [*built_in_tools.hand_offs(agent, project.team), *built_in_tools.own_tools(agent, as_owner(agent))]
    bound: set[tuple[str, str]] = set()
    for tool in agent.guarding_tools:
        for name in tool.tool_names:
            bound.update((name, binding.parameter) for binding in tool.bind)
    sources = [node.source, *(project.sources[skill.path] for skill in agent.skills)]
    lacks_tools = any(one.refers in _REFERENCES_THAT_BRING_TOOLS for one in node.unresolved)
    lacks_tools |= any(tool.api and not tool.operations for tool in agent.listed_tools)  # its file is broken
    return _Caller(
        names=(agent.name, *agent.helper_names),
        callees={tool.name: tool for tool in built_ins} | dict(listed_callees(agent)),
        servers=agent.mcp_interfaces,
        inputs=tuple(one.name for one in agent.inputs),
        bound=frozenset(bound),
        is_broken=lacks_tools or any(has_error(source.problems) for source in sources),
    )


def _check_script(project: ProjectSnapshot, source: ScriptSource, callers: list[_Caller]) -> Iterator[Problem]:
    by_name: dict[str, list[_Caller]] = defaultdict(list)
    inputs: set[str] = set()
    for caller in callers:
        inputs.update(caller.inputs)
        for name in caller.names:
            by_name[name].append(caller)
    # An input that a starter gives fills the parameters of its name, declared or not.
    script, _ = parse_script(source.path, source.text)
    for starter in script.starters:
        inputs.update(starter.inputs)

    def checker_for(names: tuple[str, ...]) -> _CallChecker | None:
        chosen = [] if names else callers
        for name in names:
            chosen += by_name[name]
        # An unknown or broken agent has a Problem of its own.
        if not chosen or not all(by_name[name] for name in names) or any(caller.is_broken for caller in chosen):
            return None
        return _CallChecker(project, source, names, chosen, inputs)

    checkers: dict[tuple[str, ...], _CallChecker | None] = {}
    for rule in script_rules(source.document):
        if rule.agents not in checkers:
            checkers[rule.agents] = checker_for(rule.agents)
        checker = checkers[rule.agents]
        if checker is None:
            continue
        for tool in rule.after:
            yield from checker.check_tool(tool, "no result of it ever comes back")
        for call in rule.calls:
            yield from checker.check_tool(call.tool, "this rule is always passed over")
            yield from checker.check_arguments(call)


class _CallChecker:
    """Checks calls against the tools of the agents that a rule is for. A call passes if any of them could make it."""

    def __init__(
        self,
        project: ProjectSnapshot,
        source: ScriptSource,
        names: tuple[str, ...],
        callers: list[_Caller],
        inputs: set[str],
    ) -> None:
        self._project = project
        self._source = source
        self._callers = callers
        self._inputs = inputs
        self._tools = set[str]().union(*(caller.callees for caller in callers))
        servers = set[str]().union(*(caller.servers for caller in callers))
        self._mcp_prefixes = tuple(f"MCP__{server}__" for server in servers)
        self._callees: dict[str, set[Callee]] = {}  # by the tools that have been called so far
        if len(names) == 1:
            self._nobody_has = f"`{names[0]}` has no"
        elif names:
            self._nobody_has = "No agent of this rule has a"
        else:
            self._nobody_has = "No agent has a"

    def check_tool(self, tool: SpannedStr, outcome: str) -> Iterator[Problem]:
        name = tool.text
        if name in self._tools or name.startswith(self._mcp_prefixes):  # only a running server knows its tools
            return
        unknown = UnknownName(name)
        if name in OFFERED_BY:
            advice = f" It comes with {OFFERED_BY[name]}."
        elif any(("flow", product.name, name) in self._project.symbols for product in self._project.products):
            advice = " List that flow under the agent's `tools`."
        else:
            unknown = UnknownName.among(name, self._tools)
            advice = unknown.hint
        message = f"{self._nobody_has} tool `{name[:80]}`, so {outcome}.{advice}"
        yield name_problem(self._source, tool, "script-unknown-tool", message).with_data(unknown)

    def check_arguments(self, call: WrittenCall) -> Iterator[Problem]:
        tool = call.tool.text
        if tool not in self._callees:
            self._callees[tool] = {caller.callees[tool] for caller in self._callers if tool in caller.callees}
        callees = self._callees[tool]
        if not callees or not parameters_are_known(self._project, callees):
            return
        is_built_in = all(isinstance(callee, ToolDefinition) for callee in callees)
        wrong = list(self._check_given(call, callees, is_built_in))
        # A misspelt argument would also count as missing.
        yield from wrong or self._check_missing(call, callees, is_built_in)

    def _check_given(self, call: WrittenCall, callees: Collection[Callee], is_built_in: bool) -> Iterator[Problem]:
        known = set[str]().union(*map(parameters_of, callees))
        accepted = set(known)
        if is_built_in and call.tool.text == "task":
            # With no sub-agent left, `task` has no `agent` either. The lost name says more.
            accepted.update(("agent", "lu"))
        for name, value in call.arguments:
            if name.text not in accepted:
                unknown = UnknownName.among(name.text, known)
                advice = parameter_advice(unknown, known)
                message = f"`{call.tool.text}` has no parameter `{name.text[:80]}`, so this call fails.{advice}"
                yield name_problem(self._source, name, "script-wrong-argument", message).with_data(unknown)
            elif is_built_in and value and value.text and not PLACEHOLDER.search(value.text):
                yield from self._check_value(name.text, value, callees)

    def _check_missing(self, call: WrittenCall, callees: Collection[Callee], is_built_in: bool) -> Iterator[Problem]:
        given = {argument.name.text for argument in call.arguments}
        if not is_built_in:
            given.update(self._inputs)
        for caller in self._callers:
            given.update(parameter for tool, parameter in caller.bound if tool == call.tool.text)

        def missing_for(callee: Callee) -> list[str]:
            return [name for name, required in parameters_of(callee).items() if required and name not in given]

        missing = min(map(missing_for, callees), key=lambda names: (len(names), names))
        if missing:
            listed = ", ".join(f"`{name}`" for name in missing)
            message = f"`{call.tool.text}` also needs {listed}, so this call fails."
            yield name_problem(self._source, call.tool, "script-wrong-argument", message)

    def _check_value(self, parameter: str, value: SpannedStr, callees: Collection[Callee]) -> Iterator[Problem]:
        """Check an argument of a built-in that names a sub-agent, a skill, a Data Product or a model."""
        name = value.text[:80]
        code = "script-wrong-argument"
        if parameter in _SUB_AGENT_PARAMETERS:
            code = "script-unknown-agent"
            choices = _built_in_choices(callees, parameter)
            cause = f"{self._nobody_has} sub-agent `{name}` for this route"
        elif parameter == "name":
            choices = _built_in_choices(callees, parameter)
            cause = f"{self._nobody_has} skill `{name}`"
        else:
            choices = set(_project_choices(self._project).get(parameter, ()))
            if not choices:
                return
            kind = "Data Product" if parameter == "lu" else "model interface"
            cause = f"There is no {kind} `{name}`"
        if value.text not in choices:
            unknown = UnknownName.among(name, choices)
            message = f"{cause}, so this call fails.{unknown.hint}"
            yield name_problem(self._source, value, code, message).with_data(unknown)


def _built_in_choices(callees: Collection[Callee], parameter: str) -> set[str]:
    choices: set[str] = set()
    for callee in callees:
        if isinstance(callee, ToolDefinition):
            choices.update(*(field.choices for field in callee.fields if field.name == parameter))
    return choices
