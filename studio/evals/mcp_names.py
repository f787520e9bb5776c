"""The MCP tools that a case names. Only a server knows its tools, and a typo under `never_called` would always pass."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from studio.evals.bench import Bench, Played
from studio.evals.recording import Recording
from studio.journal.case_results import Finding
from studio.project.cases import Case
from studio.project.problems import did_you_mean
from studio.project.uses import agents_reached
from studio.runtime.tools.mcp_tools import list_tools


async def check_mcp_names(bench: Bench, case: Case, played: Played, replayed: Recording | None) -> None:
    """Breaks `played` off at a wrong name. A live run asks any server that its agents did not start."""
    start = bench.start(case)
    agents = agents_reached(start.team, start.agent.id)
    patience = {server: agent.settings.tool_timeout for agent in agents for server in agent.mcp_interfaces}
    for name, line in _tools_named(case):
        servers = [server for server in patience if name.startswith(f"MCP__{server}__")]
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
                listing = await list_tools(bench.runtime.services, start.team, server, patience[server])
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


def _listed_in(played: Played, server: str) -> list[str] | None:
    for turn in played.turns:
        if listed := (turn.steps[""].detail.facts or {}).get(f"tools of {server}"):
            return [tool["name"] for tool in listed]
    return played.servers.get(server)
