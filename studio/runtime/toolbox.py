"""The tools that a run is offered, and only those run."""

from functools import lru_cache, partial
from typing import Any

from studio.journal.summaries import one_line
from studio.project import offers
from studio.project.arguments import Field, check, schema_of
from studio.project.definitions import SpawnerDef, SubAgentDef, ToolDef
from studio.project.listed_tools import ListedTools
from studio.project.offers import Offer
from studio.project.roles import accepting
from studio.project.wire import inline_refs, wire_names
from studio.runtime.handoffs import background, children, helpers, named
from studio.runtime.run import Run
from studio.runtime.tools import built_in, planning, questions, skills
from studio.runtime.tools.flow_tools import flow_tool
from studio.runtime.tools.mcp_tools import mcp_tools
from studio.runtime.tools.tool import Tool, ToolKind, ToolWork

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


class Toolbox:
    def __init__(self, listed: list[Tool], others: list[Tool], withheld: dict[str, str]) -> None:
        unique: dict[str, Tool] = {}
        for tool in [*listed, *others]:
            unique.setdefault(tool.name, tool)
        self._wire_names = wire_names(unique)
        self.tools = {self._wire_names[name]: tool for name, tool in unique.items()}  # by the name that the model sees
        self.listed = {self._wire_names[tool.name]: tool for tool in listed}  # built-ins, flows and MCP tools
        self.withheld = withheld  # why a tool that the model may expect is not offered
        self.wire: list[dict[str, Any]] = [
            {
                "type": "function",
                "function": {"name": name, "description": tool.description, "parameters": tool.schema},
            }
            for name, tool in self.tools.items()
        ]

    def named(self, name: str) -> Tool | None:
        return self.tools.get(self._wire_names.get(name, ""))


async def toolbox_of(run: Run, iteration: int) -> Toolbox:
    brief, known = run.brief, run.execution.toolboxes
    may_ask = brief.role.may_ask and not (run.execution.chat.unattended and brief.asks is None)
    has_database = run.has_database(iteration)
    key = (id(brief.agent), brief.role.depth, may_ask, has_database, run.skills_read, brief.caps, brief.inputs.declared)
    if key not in known:
        listed = await _listed(run, has_database)
        # The agent is held too, so that its id is not reused.
        known[key] = (brief.agent, Toolbox(listed, _own(run, may_ask), _withheld(run)))
    toolbox: Toolbox = known[key][1]
    return toolbox


async def _listed(run: Run, has_database: bool) -> list[Tool]:
    listed, tools = ListedTools(run.agent, run.skills_read, run.brief.caps), []
    for entry, guards in listed.offered():
        if entry.flow:
            tools.append(await flow_tool(run, entry.name, entry.flow, guards))
        elif entry.name in offers.LISTED_BUILT_INS and (has_database or entry.name != "query"):
            tools.append(_offered(run, offers.LISTED_BUILT_INS[entry.name], "plain", guards))
    return tools + await mcp_tools(run, listed.rules)


def _own(run: Run, may_ask: bool) -> list[Tool]:
    agent, role = run.agent, run.brief.role
    own = [offer for offer in offers.own_tools(agent, role) if may_ask or offer.name != "ask_user"]
    hand_offs = offers.hand_offs(agent, run.execution.team) if role.may_hand_off else ()
    return [_offered(run, offer, "plain") for offer in own] + [
        _offered(run, offer, "delegate" if offer.name == "delegate" else "hand_off") for offer in hand_offs
    ]


def _withheld(run: Run) -> dict[str, str]:
    agent = run.agent
    if not run.brief.role.may_hand_off:
        reason = f"A run at depth {run.brief.role.depth} cannot hand off work. Do it yourself, or say what is missing."
        return dict.fromkeys(
            ["task", "delegate", *(offer.name for offer in offers.hand_offs(agent, run.execution.team))], reason
        )
    return {
        route: f"`{route}` is not offered. Your sub-agents accept only `{other}`."
        for route, other in (("delegate", "task"), ("task", "delegate"))
        if accepting(agent, other) and (agent.delegate or other == "task")
    }


def _offered(run: Run, offer: Offer, kind: ToolKind, rules: tuple[ToolDef, ...] = ()) -> Tool:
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


def _child_name(caller: str, offer: Offer, given: dict[str, Any]) -> str:
    if offer.target:
        return offer.target.name
    unnamed = {"task": caller, "spawn_worker": "worker"}.get(offer.name, "")
    return one_line(str(given.get("agent") or given.get("target_agent") or unnamed))
