"""Checks each test against the agents, tools and inputs in its reach. `cases.py` has the codes."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from studio.agents import built_in_tools
from studio.agents.roles import as_owner, declared_inputs
from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.families.data_set_checks import data_set_problems
from studio.analysis.diagnostics.locations import name_problem
from studio.analysis.diagnostics.parameters import (
    Callee,
    FlowFileState,
    flow_file_states,
    flow_sources,
    listed_callees,
    parameter_advice,
    parameters_are_known,
    parameters_of,
)
from studio.errors import StudioError
from studio.project.data_sets import MAX_PROBLEMS, DataSet, Row, row_problem
from studio.project.definitions import RUN_FIELDS, AgentDef, Team
from studio.project.eval_cases import Case, CaseSource, cases_of, is_named
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import Source
from studio.project.loading.tool_entries import bindable_parameters
from studio.project.problems import Problem, UnknownName, UnknownNameError
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached
from studio.project.yaml.tree import KeyPath
from studio.util.spelling import nearest


class _CheckedCase(NamedTuple):
    """The Problems of one test, with what they depend on beside its scope."""

    sources: tuple[CaseSource, Source | None]  # the test and its data set
    flow_files: list[FlowFileState]
    problems: list[Problem]


class _Scope:
    """The agents, tools and inputs that a test of one agent may name."""

    def __init__(self, team: Team, reached: list[AgentDef], declared_inputs: set[str]) -> None:
        self.reached = reached
        self.declared_inputs = declared_inputs  # by the tested agent and its folder parents
        self.checked_cases: dict[str, _CheckedCase] = {}  # by path
        self.agents: set[tuple[str, str]] = set()  # name and id
        self.tools: set[str] = set()
        self.callees: list[tuple[str, Callee]] = []  # each with its tool's name
        self.routes: set[str] = set()
        self.inputs = set(declared_inputs)
        self.servers: set[str] = set()
        self.has_flow_with_context = False
        for agent in reached:
            self._add_agents(agent)
            self._add_tools(team, agent)
            self._add_inputs(agent)

    def _add_agents(self, agent: AgentDef) -> None:
        self.agents.add((agent.name, agent.id))
        self.agents.update((name, "") for name in agent.helper_names)
        # Muted ones too: a test may well insist that a muted sub-agent stays out of it.
        self.agents.update((entry.name, entry.agent_id) for entry in agent.sub_agents)

    def _add_tools(self, team: Team, agent: AgentDef) -> None:
        hand_offs = list(built_in_tools.hand_offs(agent, team))
        own_tools = list(built_in_tools.own_tools(agent, as_owner(agent)))
        if any(entry.sticky for entry in agent.sub_agents):
            own_tools.append(built_in_tools.HAND_BACK)
        self.routes.update(tool.name for tool in hand_offs)
        if agent.planning:
            self.routes.add("enter_plan_mode")
        self.tools.update(self.routes)
        self.tools.update(tool.name for tool in own_tools)
        for listed in agent.listed_tools:
            if not listed.is_mcp:
                self.tools.update(listed.tool_names)
        self.callees += [(tool.name, tool) for tool in hand_offs + own_tools]
        self.callees += listed_callees(agent)
        self.servers.update(agent.mcp_interfaces)

    def _add_inputs(self, agent: AgentDef) -> None:
        self.inputs.update(one.name for one in agent.inputs)
        # A caller's input also fills a tool's parameter, or a run's field, that no agent declares.
        flows = list(agent.hooks.values())
        for tool in agent.listed_tools:
            flows += filter(None, (tool.flow, tool.before, tool.after))
            self.inputs.update(bindable_parameters(tool))
        for flow in flows:
            parameters = {parameter.name for parameter in flow.parameters}
            self.has_flow_with_context |= "context" in parameters
            self.inputs.update(parameters.intersection(RUN_FIELDS))
        self.inputs.discard("context")

    def has_agent(self, name: str) -> bool:
        return any(is_named(name, agent_name, agent_id) for agent_name, agent_id in self.agents)

    def has_tool(self, pattern: str) -> bool:
        return any(fnmatchcase(tool, pattern) for tool in self.tools) or self.may_match_mcp_tool(pattern)

    def may_match_mcp_tool(self, pattern: str) -> bool:
        """Whether the pattern can match a name under one of the servers. Only a running one can list its tools."""
        literal_start, star, _ = pattern.partition("*")
        for server in self.servers:
            prefix = f"MCP__{server}__"
            if literal_start.startswith(prefix) or (star and prefix.startswith(literal_start)):
                return True
        return False

    def reads_input(self, project: ProjectSnapshot, name: str) -> bool:
        """Whether anything may read the input. A flow can take an undeclared one from `context`, but must spell it."""
        if name in self.inputs:
            return True
        if not self.has_flow_with_context:
            return False
        return any(f'"{name}"' in source.text or f"'{name}'" in source.text for source in flow_sources(project))


@dataclass
class _ScopeCache:
    """Carries an agent's scope from one snapshot to the next."""

    scope: _Scope | None = None


def _new_scope_cache(node: AgentNode, project: ProjectSnapshot) -> _ScopeCache:
    return _ScopeCache()


def _scope_of(project: ProjectSnapshot, agent_id: str) -> _Scope:
    """Give the agent's scope, which is built again only when an agent in it has changed."""
    node = project.nodes[agent_id]
    reached = list(agents_reached(project.team, agent_id))
    declared = declared_inputs(node.definition, project.team)
    cached = node.cached(_new_scope_cache, project)
    if cached.scope is None or cached.scope.reached != reached or cached.scope.declared_inputs != declared:
        cached.scope = _Scope(project.team, reached, declared)
    return cached.scope


def inputs_in_use(
    project: ProjectSnapshot, agent_id: str, given: dict[str, Any], mcp_parameters: set[str]
) -> dict[str, Any]:
    """Keep those of the given inputs that a test of the agent may give."""
    scope = _scope_of(project, agent_id)
    return {name: value for name, value in given.items() if name in mcp_parameters or scope.reads_input(project, name)}


def check_against_agents(project: ProjectSnapshot) -> Iterator[Problem]:
    flow_files = flow_file_states(project)
    broken = {agent_id for agent_id, node in project.nodes.items() if node.source.document.error}
    scope_of = cache(partial(_scope_of, project))
    for written in cases_of(project):
        if written.source.document.error:
            continue
        case = written.for_row(None)
        try:
            agent = project.find_agent(case.agent)
        except StudioError as error:
            yield from _check_values(case)
            problem = name_problem(case.source, case.source.values["agent"], "test-unknown-agent", str(error))
            yield problem.with_data(error.unknown) if isinstance(error, UnknownNameError) else problem
            continue
        # What a file with a syntax error offers is unknown, and its own Problem says so.
        if broken and any(other.id in broken for other in agents_reached(project.team, agent.id)):
            yield from _check_values(case)
            continue
        scope = scope_of(agent.id)
        checked = scope.checked_cases.get(case.path)
        sources = (written.source, written.data_source)
        if checked is None or checked.sources != sources or checked.flow_files != flow_files:
            found = [*_check_case(project, case, agent, scope), *_check_rows(project, written, agent, scope)]
            checked = scope.checked_cases[case.path] = _CheckedCase(sources, flow_files, found)
        yield from checked.problems
        yield from _check_inputs(project, case, agent, scope)


def check_attached_files(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    keys = ("attachments", "turns", "answers", "earlier_messages")
    for written in cases_of(project):
        if written.source.document.error or "attachments" not in written.source.text:
            continue
        case = written.for_row(None)  # a path that a row fills in is checked when that row runs
        for name in case.attachments:
            path = case.path_of(name)
            if path is None or not environment.is_file(path):
                message = f"There is no file `{name[:200]}` in the project. A path starts at this test's folder."
                key = next(key for key in keys if key in case.source.values)
                yield case.source.document.key_problem([key], "test-missing-attachment", message)


def _check_case(project: ProjectSnapshot, case: Case, agent: AgentDef, scope: _Scope) -> list[Problem]:
    return [*_check_values(case), *_check_names(case, agent, scope), *_check_arguments(project, case, scope)]


def _check_rows(project: ProjectSnapshot, case: Case, agent: AgentDef, scope: _Scope) -> Iterator[Problem]:
    """Report what is wrong with the test only once a row is filled in, on the first row that has that mistake."""
    data = case.data_set
    if data is None or any(data_set_problems(project, case)):
        return

    def problems_of(row: Row | None) -> list[Problem]:
        filled = case.for_row(row)
        found = [*_check_case(project, filled, agent, scope), *_check_inputs(project, filled, agent, scope)]
        return [problem for problem in (*filled.source.problems, *found) if problem.severity == "error"]

    known = set(problems_of(None))
    reported = 0
    for row in _distinct_rows(case, data):
        for problem in problems_of(row):
            if problem not in known:
                known.add(problem)
                reported += 1
                message = f"This row does not fit line {problem.line} of {posixpath.basename(case.path)}."
                on_row = row_problem(data, row.start, "invalid-row", f"{message} {problem.message}")
                yield replace(on_row, subject=case.path)
        if reported >= MAX_PROBLEMS:
            return


def _distinct_rows(case: Case, data: DataSet) -> Iterable[Row]:
    """Give one of each kind of row. Where any text will do, rows differ only in the type of a cell, or its absence."""
    strict = {template.column for template in case.source.templates if not template.takes_any_text}
    columns = {template.column for template in case.source.templates}
    kinds: dict[tuple[object, ...], Row] = {}
    for row in data.rows:
        cells = row.cells
        kinds.setdefault(tuple(str(cells.get(key)) if key in strict else type(cells.get(key)) for key in columns), row)
    return kinds.values()


def _check_values(case: Case) -> Iterator[Problem]:
    """Report values that have the right type and still make no sense."""
    document = case.source.document
    try:
        _ = case.now
    except ValueError:
        message = "`now` takes a time in ISO 8601, such as `2030-01-31T09:00:00+01:00`."
        yield document.problem(document.find(["now"]), "invalid-value", message)
    for index, earlier in enumerate(case.earlier_messages):
        if not (earlier["content"].strip() or index in case.earlier_attachments or case.source.problems):
            message = "This message is empty, and providers refuse that. Write some text, or remove it."
            yield document.key_problem(["earlier_messages", index], "invalid-value", message)
    for turn in case.turns:
        if turn.answers and case.unattended:
            message = "Nobody is asked in an `unattended` chat. Remove `answers`, or `unattended`."
            yield document.key_problem([*turn.at, "answers"], "invalid-value", message)
        if not (turn.message.strip() or turn.attachments or case.source.problems):
            yield document.key_problem([*turn.at, "message"], "missing-key", "The message is empty. Write one.")
    for item in _expected_items(case, "contains", "not_contains", "matches", "judge"):
        if isinstance(item.value, str) and (error := _text_error(item.key, item.value)):
            yield document.key_problem(item.steps, "invalid-value", error)


def _text_error(key: str, text: str) -> str | None:
    if not text.strip():
        return f"An empty `{key}` tests nothing. Write some text, or remove it."
    if key == "matches":
        try:
            re.compile(text)
        except (re.error, RecursionError, OverflowError) as error:
            return f"This is not a regular expression: {error}."
    return None


class _ExpectedItem(NamedTuple):
    key: str
    value: Any
    steps: KeyPath


def _expected_items(case: Case, *keys: str) -> Iterator[_ExpectedItem]:
    """Give each list item under these keys, in every `expect` of the test."""
    for expectation in case.expectations:
        for key in keys:
            for index, value in enumerate(expectation.values.get(key, ())):
                yield _ExpectedItem(key, value, [*expectation.at, key, index])


def _calls(case: Case) -> list[dict[str, Any]]:
    """List the entries that describe a tool call: mocks, `called` and `never_called`."""
    return case.mocks + [item.value for item in _expected_items(case, "called", "never_called")]


def _check_arguments(project: ProjectSnapshot, case: Case, scope: _Scope) -> Iterator[Problem]:
    for call in _calls(case):
        # A call with a wrong argument does not end as `done`, and a test may expect just that.
        if not call.get("with") or call.get("status", "done") != "done":
            continue
        tool: SpannedStr = call["name"]
        known = _parameters(project, scope, tool.text)
        if known is None:
            continue
        for key in call["with"].keys() - known:
            unknown = UnknownName.among(key, known)
            advice = parameter_advice(unknown, known)
            message = f"`{tool.text}` has no parameter `{key}`, so no call can fit this.{advice}"
            found = re.compile(rf"(?<![\w-]){re.escape(key)}(?=[\"']? *:)").search(case.source.text, tool.end)
            marked = SpannedStr(key, *found.span()) if found else tool
            yield name_problem(case.source, marked, "test-unknown-argument", message).with_data(unknown)


def _parameters(project: ProjectSnapshot, scope: _Scope, pattern: str) -> set[str] | None:
    """Collect the parameters of all tools that match. Give None when they cannot be told without running."""
    callees = [callee for name, callee in scope.callees if fnmatchcase(name, pattern)]
    if not callees or scope.may_match_mcp_tool(pattern) or not parameters_are_known(project, callees):
        return None
    return set[str]().union(*map(parameters_of, callees))


def _check_names(case: Case, agent: AgentDef, scope: _Scope) -> Iterator[Problem]:
    """Report the routes, agents and tools that are not in the scope."""
    calls = _calls(case)
    agent_names: list[SpannedStr] = [call["by"] for call in calls if "by" in call]
    for item in _expected_items(case, "went_to", "never_went_to"):
        agent_names += [item.value[key] for key in ("name", "from") if key in item.value]
        route = item.value.get("route")
        if route and route not in scope.routes:
            unknown = UnknownName.among(route, scope.routes)
            message = f"No agent of this test hands off by `{route}`."
            if scope.routes:
                message += unknown.hint or f" There are: {', '.join(sorted(scope.routes))}."
            yield case.source.document.key_problem(item.steps, "test-unknown-tool", message).with_data(unknown)
    for name in agent_names:
        if not scope.has_agent(name.text):
            unknown = UnknownName.among(name.text, (known for known, _ in scope.agents))
            message = f"`{agent.name}` reaches no agent `{name.text}`.{unknown.hint}"
            yield name_problem(case.source, name, "test-unknown-agent", message).with_data(unknown)
    for name in case.real + [call["name"] for call in calls]:
        if not scope.has_tool(name.text):
            unknown = UnknownName.among(name.text, scope.tools)
            message = f"No agent that `{agent.name}` reaches has a tool `{name.text}`.{unknown.hint}"
            yield name_problem(case.source, name, "test-unknown-tool", message).with_data(unknown)


def _check_inputs(project: ProjectSnapshot, case: Case, agent: AgentDef, scope: _Scope) -> Iterator[Problem]:
    """Report the inputs that nothing reads, and the required ones that are not given."""
    document = case.source.document
    given = case.inputs
    known = scope.inputs | {name for name in given if scope.reads_input(project, name)}
    for name in given.keys() - known:
        # Only a running MCP server can tell whether its tools take an input, so then only a likely typo counts.
        if not scope.servers or nearest(name, known, cutoff=0.9):
            unknown = UnknownName.among(name, known)
            message = f"No agent that `{agent.name}` reaches has an input `{name}`.{unknown.hint}"
            yield document.key_problem(["inputs", name], "test-unknown-input", message).with_data(unknown)
    missing = [one.name for one in agent.inputs if one.required and given.get(one.name) is None]
    if not missing or case.source.problems:
        return
    if any(expectation.values.get("status") == "failed" for expectation in case.expectations):
        return
    for name in missing:
        message = f"`{agent.name}` needs the input `{name}`. Add it under `inputs`."
        yield document.key_problem(["inputs"], "test-missing-input", message)
