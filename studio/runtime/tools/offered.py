"""The tools that a run is offered, and only those run."""

from functools import lru_cache, partial
from typing import Any

from studio.agents import built_in_tools
from studio.agents.arguments import Field, check, schema_of
from studio.agents.built_in_tools import ToolDefinition
from studio.agents.listed_tools import ListedTools
from studio.agents.roles import accepting
from studio.project.definitions import SpawnerDef, SubAgentDef, ToolDef
from studio.runtime.handoffs import background, children, helpers, named
from studio.runtime.mcp.tools import mcp_tools
from studio.runtime.tools import built_in, planning, questions, skills
from studio.runtime.tools.flow_tools import flow_tool
from studio.runtime.tools.tool import Tool, ToolKind, Toolset, ToolWork
from studio.runtime.turn.state import Run
from studio.util.json_refs import inline_refs
from studio.util.wording import one_line

_WORK: dict[str, ToolWork] = {
    "query": built_in.query,
    "current_datetime": built_in.current_datetime,
    "search_references": built_in.search_references,
    "show_widget": built_in.show_widget,
    "read_skill": skills.read_skill,
    "ask_user": questions.ask_user,
    "enter_plan_mode": planning.enter_plan_mode,
    "todo_write": planning.todo_write,
    "todo_read": planning.todo_read,
    "task": named.task,
    "delegate": named.delegate,
    "run_subtask": background.run_subtask,
    "delegate_task": background.delegate_task,
    "spawn_worker": helpers.spawn_worker,
    "answer_subagent": children.answer_subagent,
}


async def toolset_of(run: Run, iteration: int) -> Toolset:
    spec, known = run.spec, run.context.toolsets
    may_ask = spec.role.may_ask and not (run.context.chat.unattended and spec.addressee is None)
    has_database = run.has_database(iteration)
    key = (
        id(spec.agent),
        spec.role.depth,
        may_ask,
        has_database,
        run.skills_read,
        spec.allowlists,
        spec.inputs.declared,
    )
    if key not in known:
        listed = await _listed(run, has_database)
        # The agent is held too, so that its id is not reused.
        known[key] = (spec.agent, Toolset(listed, _own(run, may_ask), _withheld(run)))
    toolset: Toolset = known[key][1]
    return toolset


async def _listed(run: Run, has_database: bool) -> list[Tool]:
    listed, tools = ListedTools(run.agent, run.skills_read, run.spec.allowlists), []
    for entry, guards in listed.offered():
        if entry.flow:
            tools.append(await flow_tool(run, entry.name, entry.flow, guards))
        elif entry.name in built_in_tools.LISTED_BUILT_INS and (has_database or entry.name != "query"):
            tools.append(_offered(run, built_in_tools.LISTED_BUILT_INS[entry.name], "plain", guards))
    return tools + await mcp_tools(run, listed.rules)


def _own(run: Run, may_ask: bool) -> list[Tool]:
    agent, role = run.agent, run.spec.role
    own = [offer for offer in built_in_tools.own_tools(agent, role) if may_ask or offer.name != "ask_user"]
    hand_offs = built_in_tools.hand_offs(agent, run.context.team) if role.may_hand_off else ()
    return [_offered(run, offer, "plain") for offer in own] + [
        _offered(run, offer, "delegate" if offer.name == "delegate" else "hand_off") for offer in hand_offs
    ]


def _withheld(run: Run) -> dict[str, str]:
    agent = run.agent
    if not run.spec.role.may_hand_off:
        reason = f"A run at depth {run.spec.role.depth} cannot hand off work. Do it yourself, or say what is missing."
        return dict.fromkeys(
            ["task", "delegate", *(offer.name for offer in built_in_tools.hand_offs(agent, run.context.team))], reason
        )
    return {
        route: f"`{route}` is not offered. Your sub-agents accept only `{other}`."
        for route, other in (("delegate", "task"), ("task", "delegate"))
        if accepting(agent, other) and (agent.delegate or other == "task")
    }


def _offered(run: Run, offer: ToolDefinition, kind: ToolKind, rules: tuple[ToolDef, ...] = ()) -> Tool:
    work: ToolWork
    if isinstance(offer.target, SubAgentDef):
        work = partial(named.specialist, offer.target)
    elif isinstance(offer.target, SpawnerDef):
        work = partial(helpers.spawn, offer.target)
    else:
        work = _WORK[offer.name]
    return Tool(
        offer.name,
        offer.description,
        _schema_of(offer.fields),
        partial(check, offer.fields),
        work,
        kind,
        rules,
        run.agent.path or None,
        summary=None if kind == "plain" else partial(_child_name, run.agent.name, offer),
    )


@lru_cache(maxsize=1024)
def _schema_of(fields: tuple[Field, ...]) -> dict[str, Any]:
    return inline_refs(schema_of(fields))


def _child_name(caller: str, offer: ToolDefinition, given: dict[str, Any]) -> str:
    if offer.target:
        return offer.target.name
    unnamed = {"task": caller, "spawn_worker": "worker"}.get(offer.name, "")
    return one_line(str(given.get("agent") or given.get("target_agent") or unnamed))
