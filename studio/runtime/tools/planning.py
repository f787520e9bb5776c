"""The planner, and the to-do list that its plan becomes."""

import re
from typing import Any

from msgspec import convert, to_builtins

from studio.agents.prompt import sub_agent_lines
from studio.core.events import Todo, TodosChanged
from studio.core.records import Question, Turn
from studio.core.steps import Step
from studio.runtime.handoffs.children import run_child
from studio.runtime.handoffs.helpers import helper_spec
from studio.runtime.tools.questions import ask_approval, decision_of
from studio.runtime.tools.tool import Call
from studio.store.history import turns_before
from studio.store.journal import Journal
from studio.util.lazy import lazy_pattern
from studio.util.wording import counted, one_line

PROCEDURES = "procedures"
_PLANNER = (
    "You plan work for another agent, and do none of it yourself. Reply with a numbered list of steps, one line"
    " each, that the agent can carry out with the tools and sub-agents below. Follow any procedure that applies."
)
_NUMBERED = lazy_pattern(r"^ {0,1}\d+[.)]\s+(.+)", re.MULTILINE)
_BULLETED = lazy_pattern(r"^ {0,1}[-*]\s+(.+)", re.MULTILINE)


async def enter_plan_mode(call: Call) -> dict[str, Any]:
    """Have a planner write a plan, get it approved if the agent asks for that, and make it the to-do list."""
    run = call.run
    spec = helper_spec(call, call.arguments["goal"], name="planner", system_prompt=_planner_prompt(call), bare=True)
    plan = await run_child(call, spec)
    if run.agent.planning and run.agent.planning.approve:
        place = call.place("review")
        question_id = place.under(run.step.span.id)
        question = Question(question_id, "approval", run.agent.name, plan, tool="enter_plan_mode")
        decision_of(await ask_approval(run, place, question))
    items = _NUMBERED.findall(plan) or _BULLETED.findall(plan) or [plan]
    return {"plan": plan} | _publish(call, [Todo(item.strip()) for item in items])


async def todo_write(call: Call) -> dict[str, Any]:
    """Replace the to-do list."""
    todos = convert(call.arguments["todos"], list[Todo], from_attributes=True)
    done_count = sum(todo.status == "done" for todo in todos)
    call.step.span.summary = f"{done_count} of {counted(len(todos), 'step')} done"
    return _publish(call, todos)


async def todo_read(call: Call) -> dict[str, Any]:
    """Give the latest to-do list of this run, or else of the chat's earlier turns."""
    context = call.run.context
    todos = _latest_todos(context.executor.children(call.run.path))
    if todos is None:
        todos = await context.services.store.read(_todos_before, context.turn)
    return {"todos": todos or []}


def _todos_before(journal: Journal, turn: Turn) -> Any:
    for earlier in turns_before(journal, turn):
        todos = _latest_todos(list(journal.undecoded().steps(earlier.id, max_depth=1).values()))
        if todos is not None:
            return todos
    return None


def _latest_todos(steps: list[Step]) -> Any:
    for step in sorted(steps, key=lambda step: -step.span.sort_key):
        if step.span.name in ("todo_write", "enter_plan_mode") and isinstance(step.output, dict):
            return step.output.get("todos")
    return None


def _publish(call: Call, todos: list[Todo]) -> dict[str, Any]:
    """Show the list to the user, and give it as a tool's result."""
    call.run.context.emit(TodosChanged(todos))
    return {"todos": to_builtins(todos)}


def _planner_prompt(call: Call) -> str:
    agent = call.run.agent
    tools = [f"- {name}: {one_line(tool.description, 200)}" for name, tool in call.toolset.listed.items()]
    procedures = [
        f"### {document.title}\n{document.body.strip()}"
        for document in agent.references
        if document.pack.casefold() == PROCEDURES
    ]
    sections = {
        "The agent's instructions": agent.system_prompt.strip(),
        "Its tools": "\n".join(tools),
        "Its sub-agents": "\n".join(sub_agent_lines(agent, call.run.context.team)),
        "Procedures": "\n\n".join(procedures),
    }
    parts = [_PLANNER]
    if agent.planning and agent.planning.prompt:
        parts.append(agent.planning.prompt)
    parts += [f"## {title}\n{body}" for title, body in sections.items() if body]
    return "\n\n".join(parts)
