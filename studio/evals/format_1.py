"""Reading a recording of format 1, which holds each request in the words of the Studio that wrote it.

Those words are frozen here and must never change. With them, the author's part of a recorded request can be told from
Studio's. A prompt is written again from today's definitions, in the old words. Tools and limits are read out of the
recorded text.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from studio.agents.tool_names import wire_names
from studio.core.step_path import StepPath
from studio.evals.authored import PLANNER, WORKER, described, paragraphs, skill_text
from studio.evals.recording import Limits, Prompt, RecordedTurn, Tools
from studio.project.definitions import ReferenceDef
from studio.runtime.turn.state import Run
from studio.util.lazy import lazy_pattern

_SUB_AGENTS = "A sub-agent sees nothing of this conversation but the goal that you give it, and the chat's inputs."
_WORKERS = (
    "When the work has three or more independent items, split them evenly among several `spawn_worker` calls"
    " in one reply, then combine the answers."
)
_SKILLS = "Call `read_skill` before you do work that one of these covers."
_PLANNING = (
    "For a request of several dependent steps, call `enter_plan_mode` first. Then work through the to-do list,"
    " and keep it current with `todo_write`."
)
_SCHEMA = "Your final reply must be one JSON value that fits this JSON Schema, with nothing before or after it:"
_WORKER_PROMPT = "You do one share of a larger job. Do exactly what you are given, and reply with the results alone."
_SPAWNED_PROMPT = "You do one task for another agent. Reply with the result alone."
_PLANNER_PROMPT = (
    "You plan work for another agent, and do none of it yourself. Reply with a numbered list of steps, one line"
    " each, that the agent can carry out with the tools and sub-agents below. Follow any procedure that applies."
)
_ALONE = "The whole assignment. It must stand alone, because this conversation is not passed on."
_SPECIALIST = "`input` must stand alone."
_SPAWNER = "Start a separate agent on a task and get its answer back."
_LISTED = {
    "query": "Run one read-only SQLite SELECT on this run's database. Returns CSV, at most 1,000 rows.",
    "current_datetime": "The date and time now, in ISO 8601 with the local offset.",
}
# How each description begins. A flow may have the same name.
_TURNED_ON = {
    "ask_user": "Ask a question that you cannot go on without",
    "answer_subagent": "Answer a question that a sub-agent sent back to you.",
    "read_skill": "Read the full text of a skill.",
    "search_references": "Search the reference documents. Returns the best passages with their sources.",
    "show_widget": "Show the user a table or a chart. A chart's first column",
    "task": "Have a sub-task done and get its answer back.",
    "delegate": "Hand the whole request to a sub-agent. Its reply is your answer",
    "delegate_task": "Run a sub-agent in the background. Its result is posted",
    WORKER: "Start a worker on one share of the job.",
    PLANNER: "Have a planner write a step-by-step plan, which becomes",
}
# These come with `delegate_task` and `enter_plan_mode`.
_IMPLIED = {
    "run_subtask": "Run a sub-agent, now or later, and wait for its answer.",
    "todo_write": "Replace the to-do list, which the user sees live.",
    "todo_read": "Read the to-do list.",
}
_CHOICES = {"read_skill": "name", "task": "agent", "delegate": "agent", "delegate_task": "target_agent"}
_LIMITS = {
    "max_sub_agents": r"This turn has started its (?P<value>[\d,]+) sub-agents",
    "tool_timeout": r"No result came in (?P<value>\S+) s\.",
    "timeout": r"(?P<agent>\S+) ran out of its (?P<value>\S+) seconds",
    "max_tokens_total": r"(?P<agent>\S+) has used its budget of (?P<value>[\d,]+) tokens",
    "max_cost": r"(?P<agent>\S+) has (?:used its budget of \$(?P<value>\S+) |a `max_cost`, but)",
}
_REQUIRED_INPUTS = lazy_pattern(r" \(required inputs: ([^()\n]*)\)")
_RUN_FIELDS = ("sessionId", "agentName", "step_id")
_UNSPACED = r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_PASSAGE_CHARS = 1200


def system_prompt(prompt: Prompt, tools: Tools, default_instructions: str = "") -> str:
    """Write the system prompt that format 1 would hold for what the author has written."""

    def text(name: str, introduction: str = "") -> str:
        return "\n".join([introduction, *prompt[name]]) if name in prompt else ""

    has_workers = tools.get(WORKER) == {}
    has_planner = tools.get(PLANNER) == {}
    sections = {
        "Available Sub-Agents": paragraphs(text("sub-agents", _SUB_AGENTS), _WORKERS if has_workers else ""),
        "Available Skills": text("skills", _SKILLS),
        "Loaded Skills": text("loaded skills"),
        "Planning": paragraphs(_PLANNING, text("planning")) if has_planner else "",
        "Additional Context": text("additional context"),
        "Response Guidelines": paragraphs(text("response prompt"), text("output schema", _SCHEMA)),
        "Constraints": text("constraints"),
    }
    return paragraphs(text("instructions") or default_instructions, *_titled(sections))


def helper_instructions(route: str, prompt: Prompt, callers_prompt: Prompt, callers_tools: Tools) -> str:
    """Write what a helper was told where its author said nothing. `route` is the tool that started it."""
    if route != PLANNER:
        return _WORKER_PROMPT if route == WORKER else _SPAWNED_PROMPT
    descriptions = {
        name: tool["description"] if tool else _LISTED[name]
        for name, tool in tools_as_stored(callers_tools).items()
        if _is_listed(name, tool)
    }
    sections = {
        "The agent's instructions": callers_prompt.get("instructions", []),
        "Its tools": [f"- {name}: {_short(description)}" for name, description in descriptions.items()],
        "Its sub-agents": callers_prompt.get("sub-agents", []),
        "Procedures": prompt.get("procedures", []),
    }
    titled = _titled({title: "\n".join(lines) for title, lines in sections.items()})
    return paragraphs(_PLANNER_PROMPT, "\n".join(callers_prompt.get("planning", [])), *titled)


def comparable(system: str) -> str:
    """Take out of a system prompt what differs through no change of the author's.

    Hooks' parameters such as `sessionId` were once required inputs. Empty lines after a planning prompt were kept.
    """

    def without_run_fields(match: re.Match[str]) -> str:
        names = [name for name in match[1].split(", ") if name not in _RUN_FIELDS]
        return f" (required inputs: {', '.join(names)})" if names else ""

    if system.startswith(_PLANNER_PROMPT):
        system = re.sub(r"\s*\n\n", "\n\n", system)
    return _REQUIRED_INPUTS.sub(without_run_fields, system)


def read_tools(recorded: list[dict[str, Any]]) -> Tools:
    """Take what the author said out of the tool definitions of a recorded request."""
    listed: Tools = {}
    turned_on: Tools = {}
    for function in (tool["function"] for tool in recorded):
        name = function["name"]
        description = function["description"]
        schema = function["parameters"]
        properties = schema["properties"]
        if description == _LISTED.get(name):
            listed[name] = {}
        elif description == _IMPLIED.get(name):
            continue
        elif name in _TURNED_ON and description.startswith(_TURNED_ON[name]):
            turned_on[name] = _read_built_in(name, description, schema)
        elif _is_assignment(properties.get("input")):
            turned_on[name] = described(description.removesuffix(_SPECIALIST))
        elif _is_assignment(properties.get("task")):
            turned_on[name] = described("" if description == _SPAWNER else description)
        else:
            listed[name] = {"description": description, "parameters": schema}
    return listed | dict(sorted(turned_on.items()))


def tools_as_stored(tools: Tools) -> Tools:
    """Put today's tools as `read_tools` would give them. A declared input hid no parameter of an MCP tool then."""
    names = wire_names(tools)
    stored = {names[name]: {key: tool[key] for key in tool if key != "declared"} for name, tool in tools.items()}
    listed = {name: tool for name, tool in stored.items() if _is_listed(name, tool)}
    return listed | dict(sorted(stored.items()))


def result_of(run: Run, tool: str, arguments: dict[str, Any]) -> str:
    """Write the result that format 1 would hold for a call of `read_skill` or `search_references`."""
    if tool == "read_skill":
        return paragraphs(
            *(skill_text(run, skill) for skill in run.agent.skills if skill.name == arguments.get("name"))
        )
    found = _search(run.agent.references, str(arguments.get("query")))
    return "\n\n---\n\n".join(found) or "No passage matches. Try other words."


def read_limits(turn: RecordedTurn) -> dict[StepPath, Limits]:
    """Find the limits that the turn met, which format 1 holds only in the errors that they caused."""
    met: dict[StepPath, Limits] = {}
    for path, step in turn.steps.items():
        if step.status not in ("limited", "timed_out"):
            continue
        for name, pattern in _LIMITS.items():
            if match := re.match(pattern, step.detail.error or ""):
                owner = _run_named(match["agent"], path, turn) if "agent" in match.groupdict() else path
                value = float(match["value"].replace(",", "")) if match["value"] else None
                if owner is not None:
                    met.setdefault(owner, {})[name] = value
    return met


def _run_named(name: str, start: StepPath, turn: RecordedTurn) -> StepPath | None:
    """Find the nearest run of that agent, at or above the step."""
    for path in start.lineage():
        step = turn.steps[path]
        if step.kind == "agent" and step.name == name:
            return path
    return None


def _read_built_in(name: str, description: str, schema: dict[str, Any]) -> dict[str, Any]:
    if name == "search_references":
        return described(description.removeprefix(_TURNED_ON[name]))
    if name not in _CHOICES:
        return {}
    parameter = schema["properties"].get(_CHOICES[name])
    tool: dict[str, Any] = {"choices": parameter.get("enum", []) if isinstance(parameter, dict) else []}
    if name == "task":
        tool["copies"] = "agent" not in schema.get("required", ())
    return tool


def _is_listed(name: str, tool: dict[str, Any]) -> bool:
    return "parameters" in tool or name in _LISTED


def _is_assignment(parameter: object) -> bool:
    return isinstance(parameter, dict) and parameter.get("description") == _ALONE


def _titled(sections: dict[str, str]) -> list[str]:
    return [f"## {title}\n{body.strip()}" for title, body in sections.items() if body.strip()]


def _short(text: str) -> str:
    line = " ".join(text[:800].split())
    return line if len(line) <= 200 and len(text) <= 800 else f"{line[:199]}…"


def _search(references: tuple[ReferenceDef, ...], query: str) -> list[str]:
    """Search the references as format 1 did. The runtime's own search is free to change."""

    def spaced(text: str) -> str:
        return re.sub(_UNSPACED, r" \g<0> ", text)

    words = " OR ".join(f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", spaced(query))))
    if not words:
        return []
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE found USING fts5(about, text, shown UNINDEXED, tokenize='porter')")
        for one in references:
            for passage in _passages(one.body):
                row = (
                    spaced(f"{one.title} {one.description}"),
                    spaced(passage),
                    f"[{one.title}] {one.path}\n{passage}",
                )
                index.execute("INSERT INTO found VALUES (?, ?, ?)", row)
        best = index.execute("SELECT shown FROM found WHERE found MATCH ? ORDER BY bm25(found, 2, 1) LIMIT 5", (words,))
        return [shown for (shown,) in best]


def _passages(body: str) -> Iterator[str]:
    """Split a document at empty lines and headings, and join the pieces up to a passage's length."""
    blocks = re.split(r"\n\s*\n|\n(?=#)", body.strip())
    pieces = []
    for block in blocks:
        pieces += [block[at : at + _PASSAGE_CHARS] for at in range(0, len(block), _PASSAGE_CHARS)]
    passage = pieces[0] if pieces else ""
    for piece in pieces[1:]:
        is_heading = passage.startswith("#") and "\n" not in passage
        if is_heading or (not piece.startswith("#") and len(passage) + len(piece) <= _PASSAGE_CHARS):
            passage += f"\n\n{piece}"
        else:
            yield passage
            passage = piece
    if passage:
        yield passage
