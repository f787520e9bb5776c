"""The runtime's own tools, and when each is offered: a pure function of a definition."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from studio.agents.arguments import Field
from studio.agents.roles import Role, accepting
from studio.project.definitions import AgentDef, SpawnerDef, SubAgentDef, Team

MAX_ROWS = 1000


class ToolDefinition(Struct, frozen=True):
    """One of the runtime's tools, as a model is told of it."""

    name: str
    description: str
    fields: tuple[Field, ...] = ()
    target: SubAgentDef | SpawnerDef | None = None  # for the tools that are named by the author


# A to-do as a model writes it. A docstring would go into the tool's schema, and so into every request.
class TodoItem(Struct, forbid_unknown_fields=True):
    content: str
    status: Literal["pending", "in_progress", "done"] = "pending"


_GOAL = Field("goal", str, "What it must achieve, with every fact that it needs.")
_LU = Field("lu", str, "The Data Product of a linked sub-agent.", required=False)
_ARGS = Field("args", dict[str, Any], "Further inputs. The chat's own are passed on for you.", required=False)
_WHOLE_ASSIGNMENT = "The whole assignment. It must stand alone, because this conversation is not passed on."
_Cell = str | int | float | None

LISTED_BUILT_INS = {
    "query": ToolDefinition(
        "query",
        f"Run one read-only SQLite SELECT on this run's database. Returns CSV, at most {MAX_ROWS:,} rows.",
        (Field("sql", str), Field("params", list[_Cell] | dict[str, _Cell], "For ? or :name.", required=False)),
    ),
    "current_datetime": ToolDefinition("current_datetime", "The date and time now, in ISO 8601 with the local offset."),
}
_ASK_USER = ToolDefinition(
    "ask_user",
    "Ask a question that you cannot go on without, and wait for the answer.",
    (
        Field("question", str),
        Field("options", list[str], "Answers to choose from.", required=False),
        Field("multi_select", bool, "Whether several options may be chosen.", required=False),
    ),
)
_ANSWER_SUBAGENT = ToolDefinition(
    "answer_subagent",
    "Answer a question that a sub-agent sent back to you. Returns the sub-agent's answer, or its next question.",
    (Field("id", str, "The id that came with the question."), Field("answer", str)),
)
_PLANNING = (
    ToolDefinition(
        "enter_plan_mode",
        "Have a planner write a step-by-step plan, which becomes your to-do list.",
        (Field("goal", str, "What the plan must achieve, with every fact that it needs."),),
    ),
    ToolDefinition(
        "todo_write", "Replace the to-do list, which the user sees live.", (Field("todos", list[TodoItem]),)
    ),
    ToolDefinition("todo_read", "Read the to-do list."),
)
_SHOW_WIDGET = ToolDefinition(
    "show_widget",
    "Show the user a table or a chart. A chart's first column holds its labels and each other column one series.",
    (
        Field("kind", Literal["table", "bar", "line", "pie"]),
        Field("title", str),
        Field("columns", list[str]),
        Field("rows", list[list[_Cell]]),
    ),
)
_SEARCH = "Search the reference documents. Returns the best passages with their sources."


def own_tools(agent: AgentDef, role: Role) -> Iterator[ToolDefinition]:
    """Give the tools that neither hand off work nor come from the `tools` list."""
    if skills := tuple(skill.name for skill in agent.skills if not skill.auto_load):
        yield ToolDefinition("read_skill", "Read the full text of a skill.", (Field("name", str, choices=skills),))
    if agent.search_reference:
        description = f"{_SEARCH} {agent.search_reference.prompt or ''}".strip()
        yield ToolDefinition("search_references", description, (Field("query", str, "A few key words."),))
    if agent.planning and role.depth == 0:
        yield from _PLANNING
    if agent.widget:
        yield _SHOW_WIDGET
    if role.may_ask:
        yield _ASK_USER


def hand_offs(agent: AgentDef, team: Team) -> Iterator[ToolDefinition]:
    """Give the tools that hand off work. They are offered while the role `may_hand_off`."""
    task_agents = accepting(agent, "task")
    if task_agents or agent.copies:
        yield _task(agent, task_agents)
    delegates = accepting(agent, "delegate")
    if agent.delegate and delegates:
        description = "Hand the whole request to a sub-agent. Its reply is your answer, word for word."
        yield ToolDefinition(
            "delegate", description, (Field("agent", str, choices=_names(delegates)), _GOAL, _LU, _ARGS)
        )
    for entry in task_agents:
        if entry.as_tool:
            description = f"{team.agents[entry.agent_id].description.strip()}\n`input` must stand alone."
            yield ToolDefinition(entry.name, description.strip(), (Field("input", str, _WHOLE_ASSIGNMENT),), entry)
    if agent.background_tasks and task_agents:
        fields = (
            Field("target_agent", str, choices=_names(task_agents)),
            Field("title", str, "A few words."),
            Field("instruction", str, _WHOLE_ASSIGNMENT),
            Field("run_at", str, "When to start, in ISO 8601; local time without an offset.", required=False),
        )
        yield ToolDefinition("run_subtask", "Run a sub-agent, now or later, and wait for its answer.", fields)
        yield ToolDefinition(
            "delegate_task", "Run a sub-agent in the background. Its result is posted to the chat.", fields
        )
    if agent.workers:
        tool_list = Field("tool_list", list[str], "Give it only these of your tools.", required=False)
        description = "Start a worker on one share of the job. Calls in one reply run at the same time."
        yield ToolDefinition("spawn_worker", description, (Field("input", str, _WHOLE_ASSIGNMENT), tool_list))
    for spawner in agent.spawners:
        yield _spawner(spawner, team)
    if agent.subagent_questions == "answer" and task_agents:
        yield _ANSWER_SUBAGENT


def _task(agent: AgentDef, task_agents: list[SubAgentDef]) -> ToolDefinition:
    description = "Have a sub-task done and get its answer back. Calls in one reply run at the same time."
    task_id = Field("task_id", str, "A short label of your choice.")
    if not task_agents:
        return ToolDefinition("task", f"{description} A fresh copy of you does it.", (task_id, _GOAL, _ARGS))
    without = "Leave it out to run a fresh copy of yourself." if agent.copies else ""
    named = Field("agent", str, without, required=not agent.copies, choices=_names(task_agents))
    return ToolDefinition("task", description, (task_id, _GOAL, named, _LU, _ARGS))


def _spawner(spawner: SpawnerDef, team: Team) -> ToolDefinition:
    fields = (
        Field("task", str, _WHOLE_ASSIGNMENT),
        Field("system_prompt", str, "Replaces its usual instructions.", required=False),
        Field(
            "model_role", str, "Replaces its usual model.", required=False, choices=tuple(team.config.llm_interfaces)
        ),
    )
    description = spawner.tool_description or "Start a separate agent on a task and get its answer back."
    return ToolDefinition(spawner.tool_name, description, fields, spawner)


def _names(entries: list[SubAgentDef]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(entry.name for entry in entries))
