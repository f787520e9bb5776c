"""Tests that cannot run, or that name what no longer exists. None of this keeps an agent from running."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import Any

from studio.agents import built_in_tools
from studio.agents.roles import as_owner, declared_inputs
from studio.analysis.diagnostics.parameters import (
    Taker,
    are_as_written,
    flow_doubts,
    listed_takers,
    parameter_advice,
    written_parameters,
)
from studio.errors import StudioError
from studio.project.definitions import RUN_FIELDS, AgentDef, Team
from studio.project.eval_cases import Case, cases_of, is_named
from studio.project.problems import Problem, problem_at
from studio.project.schema.types import SpannedStr
from studio.project.snapshot import Project
from studio.project.uses import agents_reached
from studio.util.spelling import did_you_mean, nearest


class _Names:
    """What a turn of one agent can come upon."""

    def __init__(self, team: Team, reached: list[AgentDef], above: set[str]) -> None:
        """`above` are the inputs that the first agent and its folder parents declare."""
        self.made_from = reached, above
        self.findings: dict[str, tuple[object, list[Problem]]] = {}  # by test: what was judged, and what was found
        self.agents: set[tuple[str, str]] = set()  # name and id
        self.tools: set[str] = set()
        self.takers: list[tuple[str, Taker]] = []  # by tool name
        self.routes: set[str] = set()
        self.inputs = set(above)
        self.servers: set[str] = set()
        self.reads_any_input = False
        for agent in reached:
            self._add(team, agent)
            # A test may well insist that a muted sub-agent stays out of it.
            self.agents.update((entry.name, entry.agent_id) for entry in agent.sub_agents)

    def _add(self, team: Team, agent: AgentDef) -> None:
        self.agents.update([(agent.name, agent.id), *((name, "") for name in agent.helper_names)])
        listed = agent.listed_tools
        hand_offs, own = (
            list(built_in_tools.hand_offs(agent, team)),
            list(built_in_tools.own_tools(agent, as_owner(agent))),
        )
        self.routes.update(offer.name for offer in hand_offs)
        self.routes.update(["enter_plan_mode"] if agent.planning else ())
        self.tools.update(self.routes, (offer.name for offer in own))
        self.takers += [(offer.name, offer) for offer in (*hand_offs, *own)]
        self.takers += listed_takers(agent)
        self.tools.update(tool.name for tool in listed if not tool.name.startswith("MCP__"))
        self.servers.update(agent.mcp_interfaces)
        self.inputs.update(need.name for need in agent.inputs)
        flows = [*agent.hooks.values(), *(flow for tool in listed for flow in (tool.flow, tool.before, tool.after))]
        parameters = {parameter.name for flow in flows if flow for parameter in flow.parameters}
        self.reads_any_input |= "context" in parameters
        # A caller's input fills these, although no agent declares it.
        self.inputs.update(parameters.intersection(RUN_FIELDS))
        self.inputs.update(parameter.name for tool in listed if tool.flow for parameter in tool.flow.parameters)
        self.inputs.discard("context")

    def has_agent(self, name: str) -> bool:
        return any(is_named(name, *agent) for agent in self.agents)

    def has_tool(self, pattern: str) -> bool:
        return any(fnmatchcase(tool, pattern) for tool in self.tools) or self.may_be_served(pattern)

    def may_be_served(self, pattern: str) -> bool:
        """Only a running server can tell its tools, so any name under a server passes."""
        fixed = pattern.partition("*")[0]
        prefixes = (f"MCP__{server}__" for server in self.servers)
        return any(fixed.startswith(prefix) or ("*" in pattern and prefix.startswith(fixed)) for prefix in prefixes)


def _names_for(project: Project, agent_id: str) -> _Names:
    """Kept from one snapshot to the next while the agents in reach stay the same."""
    team, node = project.team, project.nodes[agent_id]
    made_from = list(agents_reached(team, agent_id)), declared_inputs(node.definition, team)
    names: _Names | None = node.tested
    if names is None or names.made_from != made_from:
        names = node.tested = _Names(team, *made_from)
    return names


def check_cases(project: Project) -> Iterator[Problem]:
    flows = flow_doubts(project)
    broken = {agent_id for agent_id, node in project.nodes.items() if node.source.document.error}
    names_for = cache(partial(_names_for, project))
    for case in cases_of(project):
        if case.source.document.error:
            continue
        try:
            agent = project.find_agent(case.agent)
        except StudioError as error:
            yield from _check_values(case)
            yield _at(case, case.source.values["agent"], "test-unknown-agent", str(error))
            continue
        # What a file with a syntax error offers is unknown, and its own Problem says so.
        if broken and any(other.id in broken for other in agents_reached(project.team, agent.id)):
            yield from _check_values(case)
            continue
        names = names_for(agent.id)
        judged, found = names.findings.get(case.path, (None, []))
        if judged != (case.source, flows):
            found = [*_check_values(case), *_check_names(case, agent, names), *_check_arguments(project, case, names)]
            names.findings[case.path] = (case.source, flows), found
        yield from found
        yield from _check_inputs(project, case, agent, names)


def _check_values(case: Case) -> Iterator[Problem]:
    document = case.source.document
    try:
        _ = case.now
    except ValueError:
        message = "`now` takes a time in ISO 8601, such as `2030-01-31T09:00:00+01:00`."
        yield document.problem(document.find(["now"]), "invalid-value", message)
    for index, earlier in enumerate(case.earlier_messages):
        if not earlier["content"].strip() and not case.source.problems:
            message = "This message is empty, and providers refuse that. Write some text, or remove it."
            yield document.key_problem(["earlier_messages", index], "invalid-value", message)
    for turn in case.turns:
        if turn.answers and case.unattended:
            message = "Nobody is asked in an `unattended` chat. Remove `answers`, or `unattended`."
            yield document.key_problem([*turn.at, "answers"], "invalid-value", message)
        if not turn.message.strip() and not case.source.problems:
            yield document.key_problem([*turn.at, "message"], "missing-key", "The message is empty. Write one.")
    for expectation in case.expectations:
        for key in ("contains", "not_contains", "matches", "judge"):
            for index, text in enumerate(expectation.values.get(key, ())):
                if fault := _fault_of(key, text):
                    yield document.key_problem([*expectation.at, key, index], "invalid-value", fault)


def _fault_of(key: str, text: str) -> str | None:
    if not text.strip():
        return f"An empty `{key}` tests nothing. Write some text, or remove it."
    try:
        re.compile(text if key == "matches" else "")
    except (re.error, RecursionError, OverflowError) as error:
        return f"This is not a regular expression: {error}."
    return None


def _calls(case: Case) -> list[dict[str, Any]]:
    expected = (one.values.get(key, ()) for one in case.expectations for key in ("called", "never_called"))
    return [*case.mocks, *(call for calls in expected for call in calls)]


def _check_arguments(project: Project, case: Case, names: _Names) -> Iterator[Problem]:
    for call in _calls(case):
        # A call with a wrong argument does not end as `done`, and a test may expect just that.
        if not call.get("with") or call.get("status", "done") != "done":
            continue
        tool: SpannedStr = call["name"]
        if (known := _parameters(project, names, tool.text)) is None:
            continue
        for key in call["with"].keys() - known:
            message = f"`{tool.text}` has no parameter `{key}`, so no call can fit this.{parameter_advice(key, known)}"
            found = re.compile(rf"(?<![\w-]){re.escape(key)}(?=[\"']? *:)").search(case.source.text, tool.end)
            yield _at(case, SpannedStr(key, *found.span()) if found else tool, "test-unknown-argument", message)


def _parameters(project: Project, names: _Names, pattern: str) -> set[str] | None:
    """Those of all the tools that fit. None when they cannot be told without running."""
    takers = [taker for name, taker in names.takers if fnmatchcase(name, pattern)]
    if not takers or names.may_be_served(pattern) or not are_as_written(project, takers):
        return None
    return {name for taker in takers for name in written_parameters(taker)}


def _check_names(case: Case, top: AgentDef, names: _Names) -> Iterator[Problem]:
    document = case.source.document
    calls = _calls(case)
    agents: list[SpannedStr] = []
    for expectation in case.expectations:
        for key in ("went_to", "never_went_to"):
            for index, visit in enumerate(expectation.values.get(key, ())):
                agents += [visit[field] for field in ("name", "from") if field in visit]
                if (route := visit.get("route")) and route not in names.routes:
                    advice = did_you_mean(route, names.routes) or f" There are: {', '.join(sorted(names.routes))}."
                    message = f"No agent of this test hands off by `{route}`.{advice if names.routes else ''}"
                    yield document.key_problem([*expectation.at, key, index], "test-unknown-tool", message)
    for word in [*agents, *(call["by"] for call in calls if "by" in call)]:
        if not names.has_agent(word.text):
            advice = did_you_mean(word.text, (name for name, _ in names.agents))
            yield _at(case, word, "test-unknown-agent", f"`{top.name}` reaches no agent `{word.text}`.{advice}")
    for word in [*case.real, *(call["name"] for call in calls)]:
        if not names.has_tool(word.text):
            message = f"No agent that `{top.name}` reaches has a tool `{word.text}`."
            yield _at(case, word, "test-unknown-tool", message + did_you_mean(word.text, names.tools))


def _check_inputs(project: Project, case: Case, top: AgentDef, names: _Names) -> Iterator[Problem]:
    document, given = case.source.document, case.inputs
    known = names.inputs | {name for name in given if _is_read(project, names, name)}
    for name in (name for name in given if name not in known):
        # Only a running MCP server can tell whether its tools take an input, so then only a likely slip counts.
        if not names.servers or nearest(name, known, cutoff=0.9):
            message = f"No agent that `{top.name}` reaches has an input `{name}`.{did_you_mean(name, known)}"
            yield document.key_problem(["inputs", name], "test-unknown-input", message)
    lacking = [need.name for need in top.inputs if need.required and given.get(need.name) is None]
    if not lacking or case.source.problems or any(one.values.get("status") == "failed" for one in case.expectations):
        return
    for name in lacking:
        message = f"`{top.name}` needs the input `{name}`. Add it under `inputs`."
        yield document.key_problem(["inputs"], "test-missing-input", message)


def inputs_in_use(project: Project, agent_id: str, given: dict[str, Any], served: set[str]) -> dict[str, Any]:
    """Those that a test of that agent may give. `served` are the parameters of its MCP tools."""
    names = _names_for(project, agent_id)
    return {name: value for name, value in given.items() if name in served or _is_read(project, names, name)}


def _is_read(project: Project, names: _Names, name: str) -> bool:
    # A flow can read an undeclared input from its `context`, but it must spell the name to do so.
    return name in names.inputs or (names.reads_any_input and _flows_quote(project, name))


def _flows_quote(project: Project, name: str) -> bool:
    texts = (project.sources[path].text for product in project.products for path in product.flow_files)
    return any(f'"{name}"' in text or f"'{name}'" in text for text in texts)


def _at(case: Case, word: SpannedStr, code: str, message: str) -> Problem:
    return problem_at(case.path, case.source.text, word.start, word.end, code, message)
