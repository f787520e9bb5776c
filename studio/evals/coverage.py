"""Which agents and tools the cases that passed have exercised."""

from collections.abc import Iterable

from studio.journal.case_results import AgentCoverage, CaseResult, Coverage
from studio.project.definitions import AgentDef, Team
from studio.project.uses import agents_reached


def coverage(team: Team, results: Iterable[CaseResult]) -> Coverage:
    """Of every agent that is not muted, and the tools that it lists. An MCP server counts as one tool."""
    passed = [result for result in results if result.status == "passed"]
    ran = {agent_id for result in passed for agent_id in result.agents}
    called: dict[str, set[str]] = {}
    for agent_id, tool in (pair for result in passed for pair in result.tools):
        called.setdefault(agent_id, set()).add(tool)
    tops = (agent for agent in team.agents.values() if agent.parent_id is None)
    reached = {agent.id for top in tops for agent in agents_reached(team, top.id)}
    return Coverage(
        [
            AgentCoverage(agent.id, agent.address, agent.id in ran, _tools(agent, called.get(agent.id, set())))
            for agent in team.agents.values()
            if agent.id in reached
        ]
    )


def _tools(agent: AgentDef, called: set[str]) -> dict[str, bool]:
    entries = agent.listed_tools
    left_out = {entry.name for entry in entries if not entry.enabled or entry.name.startswith("MCP__")}
    if not (agent.settings.database or agent.hooks or "query" in called):
        left_out.add("query")  # it is never offered without a database
    tools = {entry.name: entry.name in called for entry in entries if entry.name not in left_out}
    for prefix in (f"MCP__{server}__" for server in agent.mcp_interfaces):
        tools[f"{prefix}*"] = any(name.startswith(prefix) for name in called)
    return tools
