"""Which tools a run is offered. A call of any other tool is refused."""

from functools import partial
from typing import Any, NamedTuple

from studio.agents import built_in_tools
from studio.agents.built_in_tools import ToolDefinition
from studio.agents.listed_tools import ListedTools
from studio.agents.roles import accepting
from studio.project.definitions import AgentDef, SpawnerDef, SubAgentDef, Team, ToolDef
from studio.runtime.handoffs import background, children, helpers, named
from studio.runtime.tools import built_in, planning, questions, references, skills
from studio.runtime.tools.flow_tools import flow_tool
from studio.runtime.tools.tool import Tool, ToolKind, Toolset, ToolWork
from studio.runtime.turn.state import Run
from studio.util.wording import one_line

_CACHED_IMPLIED_TOOLS = 256
_WORK: dict[str, ToolWork] = {
    "query": built_in.query,
    "current_datetime": built_in.current_datetime,
    "search_references": references.search_references,
    "show_widget": built_in.show_widget,
    "read_skill": skills.read_skill,
    "ask_user": questions.ask_user,
    "enter_plan_mode": planning.enter_plan_mode,
    "todo_write": planning.todo_write,
    "todo_read": planning.todo_read,
    "task": named.task,
    "delegate": named.delegate,
    "hand_back": named.hand_back,
    "run_subtask": background.run_subtask,
    "delegate_task": background.delegate_task,
    "spawn_worker": helpers.spawn_worker,
    "answer_subagent": children.answer_subagent,
}


class _CachedToolset(NamedTuple):
    toolset: Toolset
    agent: AgentDef  # referred to, so that its id in the cache's key is not reused


class _ImpliedTools(NamedTuple):
    tools: list[Tool]
    withheld: dict[str, str]
    toolsets: dict[object, Toolset]  # those that add only built-ins, and so follow from definitions too
    # Referred to, so that their ids in the cache's key are not reused.
    agent: AgentDef
    team: Team


async def toolset_of(run: Run, iteration: int) -> Toolset:
    """Give the tools for the run's next model call. Runs that would get the same tools share one toolset."""
    spec = run.spec
    has_someone_to_ask = spec.addressee is not None or not run.context.chat.unattended
    may_ask = spec.role.may_ask and has_someone_to_ask
    has_database = run.has_database(iteration)
    key = (
        id(spec.agent),
        spec.role.depth,
        may_ask,
        spec.role.may_hand_back,
        has_database,
        bool(run.attachments),
        run.skills_read,
        spec.allowlists,
        spec.inputs.declared,
    )
    cache: dict[object, _CachedToolset] = run.context.toolsets
    if key not in cache:
        implied = _cached_implied_tools(run, may_ask)
        toolset = implied.toolsets.get(key)
        if toolset is None:
            listed = await _listed_tools(run, has_database)
            toolset = Toolset(listed, implied.tools, implied.withheld)
            if not (spec.agent.mcp_interfaces or spec.allowlists) and all(tool.kind == "plain" for tool in listed):
                implied.toolsets[key] = toolset
        cache[key] = _CachedToolset(toolset, spec.agent)
    return cache[key].toolset


async def _listed_tools(run: Run, has_database: bool) -> list[Tool]:
    """Make the tools that the agent and the skills that it has read list: flows, built-ins, API and MCP tools."""
    if not (run.agent.tools or run.agent.skills or run.agent.mcp_interfaces):
        return []
    listed = ListedTools(run.agent, run.skills_read, run.spec.allowlists)
    tools = []
    for entry, rules in listed.offered():
        if entry.flow:
            tools.append(await flow_tool(run, entry.name, entry.flow, rules))
        elif entry.api:
            from studio.runtime.apis.tools import api_tool

            tools.append(api_tool(run, entry, rules))
        elif entry.name in built_in_tools.LISTED_BUILT_INS and (has_database or entry.name != "query"):
            tools.append(_built_in_tool(run, built_in_tools.LISTED_BUILT_INS[entry.name], "plain", rules))
    if run.agent.mcp_interfaces:
        from studio.runtime.mcp.tools import mcp_tools

        tools += await mcp_tools(run, listed.rules)
    return tools


def _cached_implied_tools(run: Run, may_ask: bool) -> _ImpliedTools:
    """Give the implied tools. They follow from definitions alone, so all turns of one team share them."""
    team = run.context.team
    role = run.spec.role
    key = (
        id(team),
        id(run.agent),
        role.depth,
        may_ask,
        role.may_hand_back,
        run.spec.inputs.callers,
        bool(run.attachments),
    )
    cache: dict[object, _ImpliedTools] = run.context.services.implied_tools
    implied = cache.get(key)
    if implied is None:
        if len(cache) >= _CACHED_IMPLIED_TOOLS or any(other.team is not team for other in list(cache.values())):
            cache.clear()  # an edit makes a new team, and the old one must not stay in memory
        implied = cache[key] = _ImpliedTools(_implied_tools(run, may_ask), _withheld_tools(run), {}, run.agent, team)
    return implied


def _implied_tools(run: Run, may_ask: bool) -> list[Tool]:
    """Make the tools that follow from the agent's other keys and its role, such as `ask_user` and the hand-offs."""
    role = run.spec.role
    tools = []
    for definition in built_in_tools.own_tools(run.agent, role):
        if definition is built_in_tools.HAND_BACK:
            tools.append(_built_in_tool(run, definition, "hand_back"))
        elif may_ask or definition.name != "ask_user":
            tools.append(_built_in_tool(run, definition, "plain"))
    if role.may_hand_off:
        for definition in built_in_tools.hand_offs(run.agent, run.context.team, run.spec.inputs.callers):
            kind: ToolKind = "delegate" if definition.name == "delegate" else "hand_off"
            offered = built_in_tools.passing_attachments(definition) if run.attachments else definition
            tools.append(_built_in_tool(run, offered, kind))
    return tools


def _withheld_tools(run: Run) -> dict[str, str]:
    """Say, by tool name, why the run lacks a hand-off that its model may expect."""
    agent = run.agent
    reasons = {"hand_back": "This message cannot be handed back. Answer it yourself, or say what is missing."}
    if not run.spec.role.may_hand_off:
        reason = f"A run at depth {run.spec.role.depth} cannot hand off work. Do it yourself, or say what is missing."
        names = [definition.name for definition in built_in_tools.hand_offs(agent, run.context.team)]
        return reasons | dict.fromkeys(["task", "delegate", *names], reason)
    if accepting(agent, "task"):
        reasons["delegate"] = "`delegate` is not offered. Your sub-agents accept only `task`."
    if agent.delegate and accepting(agent, "delegate"):
        reasons["task"] = "`task` is not offered. Your sub-agents accept only `delegate`."
    return reasons


def _built_in_tool(run: Run, definition: ToolDefinition, kind: ToolKind, rules: tuple[ToolDef, ...] = ()) -> Tool:
    """Join a built-in tool's definition to the function that does its work."""
    work: ToolWork
    if isinstance(definition.target, SubAgentDef):
        work = partial(named.specialist, definition.target)
    elif isinstance(definition.target, SpawnerDef):
        work = partial(helpers.spawn, definition.target)
    else:
        work = _WORK[definition.name]
    return Tool(
        name=definition.name,
        description=definition.description,
        schema=definition.schema,
        unlisted=definition.unlisted,
        check=definition.check,
        work=work,
        kind=kind,
        rules=rules,
        path=run.agent.path or None,
        summary=None if kind == "plain" else partial(_child_name, run.agent.name, definition),
    )


def _child_name(caller: str, definition: ToolDefinition, given: dict[str, Any]) -> str:
    """Give the name of the sub-agent that a hand-off starts, for the call's summary."""
    if definition.target:
        return definition.target.name
    default_names = {"task": caller, "spawn_worker": "worker"}
    name = given.get("agent") or given.get("target_agent") or default_names.get(definition.name, "")
    return one_line(str(name))
