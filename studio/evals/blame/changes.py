"""The lines of today's project that have changed since the passing run, and that reach one step."""

import ast
from collections.abc import Iterator
from typing import Any

from studio.core.json_values import as_text
from studio.core.steps import AgentRun, Approval, HookCall, ModelCall, Step, ToolCall, expect
from studio.evals.blame.passing_runs import PassingRun, ReadText, reader_of
from studio.evals.blame.regions import Region, lines_of_change
from studio.evals.blame.request_changes import RequestChanges
from studio.evals.blame.reruns import Rerun
from studio.evals.blame.swapping import Place
from studio.evals.harness import EvalHarness
from studio.evals.matching import is_call
from studio.project.definitions import AgentDef
from studio.project.eval_cases import Case
from studio.project.python.flow_code import ReachedStatement
from studio.protocol.blame import ChangedLine

_TELLING_CHARS = 4  # a shorter text may be part of a result by chance


class Changes:
    """Compares today's project with what is known of the one that passed."""

    def __init__(self, harness: EvalHarness, case: Case, passing: PassingRun, today: Rerun, read: ReadText) -> None:
        """`today` is the passing run as today's project plays it. `read` gives the earlier files."""
        self.is_guess = False  # the lines are where a result came from, and may not have changed
        self._project = harness.project
        self._code = harness.hook_code
        self._case = case
        self._passing = passing
        self._today = today
        self._read = read

    def reaching(self, place: Place, failed: Step) -> set[ChangedLine]:
        """Find the lines for the step that the passing run has at `place`. `failed` is that step in the failing run."""
        earlier = self._passing.steps.get(place)
        if isinstance(failed, ModelCall):
            then = self._passing.requests.get(place)
            now = self._today.requests[place]
            return RequestChanges(self._project, then, now, self._read).lines() if then else set()
        if isinstance(failed, HookCall):
            return self._of_hook(place, failed, earlier)
        if isinstance(failed, Approval):
            return self._mentions(place, failed.input.tool)
        return self._of_call(place, expect(failed, ToolCall), expect(earlier, ToolCall)) if earlier else set()

    def _of_hook(self, place: Place, hook: HookCall, earlier: Step | None) -> set[ChangedLine]:
        flow = f"{hook.source_file}:{hook.flow}"
        lines = self._in_code(flow)
        if not isinstance(earlier, HookCall) or earlier.flow != hook.flow:
            return lines | self._mentions(place, hook.flow or "")
        then, now = self._passing.hooks.get(flow), self._code.digests(flow)
        if lines or not then:
            return lines
        changed = [one for one in self._code.statements(flow) if then.get(one.definition) != now[one.definition]]
        return {ChangedLine(one.path, one.statement.lineno) for one in changed}

    def _of_call(self, place: Place, call: ToolCall, earlier: ToolCall) -> set[ChangedLine]:
        if call.mocked:
            return self._of_mock(place, call)
        if call.refused or earlier.refused:
            return self._mentions(place, call.span.name) or {ChangedLine(self._agent_at(place).path, 1)}
        if call.flow and call.source_file:
            return self._in_code(f"{call.source_file}:{call.flow}") or self._origin_of_result(call, earlier)
        agent = self._agent_at(place)
        paths = []
        if call.span.name == "read_skill":
            paths = [skill.path for skill in agent.skills if skill.name == call.input.get("name")]
        elif call.span.name == "search_references":
            paths = [reference.path for reference in agent.references]
        files = [Region.whole(self._project.sources[path]) for path in paths if path in self._project.sources]
        texts = ("\n".join(map(as_text, _leaves(step.output))) for step in (earlier, call))
        return lines_of_change(files, *texts)

    def _of_mock(self, place: Place, call: ToolCall) -> set[ChangedLine]:
        run = expect(self._today.steps[place.parent], AgentRun)
        source = self._case.source
        for index, mock in enumerate(self._case.mocks):
            if is_call(call, run, mock):
                return {ChangedLine(source.path, source.line_of(["mocks", index]))}
        return set()

    def _in_code(self, flow: str) -> set[ChangedLine]:
        """Compare the code that a flow can reach with the earlier files, where those are known."""
        regions = map(self._region_of, self._code.statements(flow))
        return {line for region in regions for line in region.lines_changed_from(self._read(region.path))}

    def _origin_of_result(self, call: ToolCall, earlier: ToolCall) -> set[ChangedLine]:
        """Without a flow's earlier code, give the lines that spell out a new value of its result, or else its first."""
        path = call.source_file or ""
        if self._read(path) is not None:
            return set()
        self.is_guess = True
        lines = {
            ChangedLine(one.path, node.lineno)
            for one in self._code.statements(f"{path}:{call.flow}")
            for node in ast.walk(one.statement)
            if isinstance(node, ast.Constant) and _shows(call, node.value) and not _shows(earlier, node.value)
        }
        return lines or {ChangedLine(path, call.source_line or 1)}

    def _mentions(self, place: Place, name: str) -> set[ChangedLine]:
        """Find where the step's agent, or else the nearest one above it, names a tool or a hook."""
        agent: AgentDef | None = self._agent_at(place)
        while agent:
            source = self._project.nodes[agent.id].source
            regions = filter(None, (Region.of_key(source, [key]) for key in ("tools", "hooks")))
            if lines := {line for region in regions for word, line in region.words() if word == name}:
                return lines
            agent = self._project.team.agents.get(agent.parent_id or "")
        return set()

    def _agent_at(self, place: Place) -> AgentDef:
        for at, request in self._today.requests.items():
            if at.parent == place.parent:
                return request.agent
        return self._project.find_agent(self._case.agent)

    def _region_of(self, reached: ReachedStatement) -> Region:
        text = reader_of(self._project)(reached.path) or ""
        statement = reached.statement
        return Region(reached.path, text, statement.lineno, statement.end_lineno or statement.lineno)


def _shows(call: ToolCall, literal: object) -> bool:
    """Whether a number or a text from the code is in the call's result or error."""
    values = [*_leaves(call.output), call.failure.full_text if call.failure else None]
    if isinstance(literal, str) and len(literal.strip()) >= _TELLING_CHARS:
        return any(isinstance(value, str) and literal in value for value in values)
    return literal is not None and repr(literal) in map(repr, values)


def _leaves(value: Any) -> Iterator[Any]:
    """Give the plain values in a result."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value
