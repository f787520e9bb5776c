"""Which agents and tools the cases that passed have exercised."""

from collections import defaultdict
from collections.abc import Iterable

from studio.project.definitions import AgentDef, Team
from studio.project.uses import agents_reached
from studio.protocol.eval_results import AgentCoverage, CaseResult, Coverage
from studio.runtime.steps.executor import Work


def noting_runs(work: Work, span_id: str, ran: set[str]) -> Work:
    """Wrap a step's work, so that `ran` gets the step's span id if the work is done."""

    async def noted() -> None:
        ran.add(span_id)
        await work()

    return noted


def coverage(team: Team, results: Iterable[CaseResult]) -> Coverage:
    """Work out the coverage of every agent that is not muted, and of the tools that it lists."""
    agents_run: set[str] = set()
    called: defaultdict[str, set[str]] = defaultdict(set)  # tools, by agent id
    really_run: defaultdict[str, set[str]] = defaultdict(set)
    for result in results:
        if result.status != "passed":
            continue
        agents_run.update(result.agents)
        for agent_id, tool in result.tools:
            called[agent_id].add(tool)
        for agent_id, tool in result.tools_run:
            really_run[agent_id].add(tool)
    reachable = _reachable_ids(team)
    covered = []
    for agent in team.agents.values():
        if agent.id in reachable:
            tools_run = [name for name, has_run in _tools(agent, really_run[agent.id]).items() if has_run]
            tools = _tools(agent, called[agent.id])
            covered.append(AgentCoverage(agent.id, agent.address, agent.id in agents_run, tools, tools_run))
    return Coverage(covered)


def _reachable_ids(team: Team) -> set[str]:
    reachable: set[str] = set()
    for top in team.agents.values():
        if top.parent_id is None:
            reachable.update(agent.id for agent in agents_reached(team, top.id))
    return reachable


def _tools(agent: AgentDef, called: set[str]) -> dict[str, bool]:
    """Map each tool that the agent lists to whether it was called. An MCP server counts as one tool."""
    entries = agent.listed_tools
    left_out = {name for entry in entries if not entry.enabled or entry.is_mcp for name in entry.tool_names}
    if not (agent.settings.database or agent.hooks or "query" in called):
        left_out.add("query")  # it is never offered without a database
    tools = {name: name in called for entry in entries for name in entry.tool_names if name not in left_out}
    for server in agent.mcp_interfaces:
        prefix = f"MCP__{server}__"
        tools[f"{prefix}*"] = any(name.startswith(prefix) for name in called)
    return tools
