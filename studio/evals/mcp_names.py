"""The MCP tools that a case names. Only a server knows its tools, and a typo under `never_called` would always pass."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from studio.core.step_path import ROOT
from studio.core.steps import AgentRun, expect
from studio.evals.harness import CaseRun, EvalHarness
from studio.evals.recording import Recording
from studio.project.eval_cases import Case
from studio.project.uses import agents_reached
from studio.protocol.eval_results import Finding
from studio.runtime.mcp.tools import list_tools
from studio.util.spelling import did_you_mean


async def check_mcp_names(harness: EvalHarness, case: Case, played: CaseRun, replayed: Recording | None) -> None:
    """Breaks `played` off at a wrong name. A live run asks any server that its agents did not start."""
    start = harness.start(case)
    agents = agents_reached(start.team, start.agent.id)
    timeouts = {server: agent.settings.tool_timeout for agent in agents for server in agent.mcp_interfaces}
    for name, line in _tools_named(case):
        servers = [server for server in timeouts if name.startswith(f"MCP__{server}__")]
        if not servers or name.endswith("__*"):
            continue
        tools: list[str] = []
        for server in servers:
            listed = _listed_in(played, server)
            if listed is None and replayed and (listed := replayed.servers.get(server)) is None:
                text = f"The recording lacks the tools of the MCP server {server}, to check `{name}`."
                played.break_off("stale", Finding(text, line))
                return
            if listed is None:
                listing = await list_tools(harness.runtime.services, start.team, server, timeouts[server])
                listed = played.servers[server] = [tool["name"] for tool in listing]
            tools += [f"MCP__{server}__{tool}" for tool in listed]
        if not any(fnmatchcase(tool, name) for tool in tools):
            text = f"The MCP server {servers[0]} has no tool `{name}`.{did_you_mean(name, tools)}"
            played.break_off("error", Finding(text, line))
            return


def _tools_named(case: Case) -> Iterator[tuple[str, int]]:
    line_of = case.source.line_of
    yield from ((word.text, line_of(["real", index])) for index, word in enumerate(case.real))
    yield from ((mock["name"].text, line_of(["mocks", index])) for index, mock in enumerate(case.mocks))
    for expectation in case.expectations:
        for key in ("called", "never_called"):
            for index, entry in enumerate(expectation.values.get(key, ())):
                yield entry["name"].text, line_of([*expectation.at, key, index])


def _listed_in(played: CaseRun, server: str) -> list[str] | None:
    for turn in played.turns:
        if listed := expect(turn.steps[ROOT], AgentRun).recorded_context.mcp_tools.get(server):
            return [tool["name"] for tool in listed]
    return played.servers.get(server)
