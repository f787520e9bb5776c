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
    """Of every agent that is not muted, and the tools that it lists. An MCP server counts as one tool."""
    passed = [result for result in results if result.status == "passed"]
    agents_run = {agent_id for result in passed for agent_id in result.agents}
    called = _by_agent(pair for result in passed for pair in result.tools)
    tools_run = _by_agent(pair for result in passed for pair in result.tools_run)
    tops = (agent for agent in team.agents.values() if agent.parent_id is None)
    reached = {agent.id for top in tops for agent in agents_reached(team, top.id)}
    covered = []
    for agent in team.agents.values():
        if agent.id in reached:
            ran = [name for name, has_run in _tools(agent, tools_run[agent.id]).items() if has_run]
            tools = _tools(agent, called[agent.id])
            covered.append(AgentCoverage(agent.id, agent.address, agent.id in agents_run, tools, ran))
    return Coverage(covered)


def _by_agent(calls: Iterable[tuple[str, str]]) -> defaultdict[str, set[str]]:
    tools = defaultdict(set)
    for agent_id, tool in calls:
        tools[agent_id].add(tool)
    return tools


def _tools(agent: AgentDef, called: set[str]) -> dict[str, bool]:
    entries = agent.listed_tools
    left_out = {entry.name for entry in entries if not entry.enabled or entry.name.startswith("MCP__")}
    if not (agent.settings.database or agent.hooks or "query" in called):
        left_out.add("query")  # it is never offered without a database
    tools = {entry.name: entry.name in called for entry in entries if entry.name not in left_out}
    for prefix in (f"MCP__{server}__" for server in agent.mcp_interfaces):
        tools[f"{prefix}*"] = any(name.startswith(prefix) for name in called)
    return tools
