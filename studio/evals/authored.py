"""What a project's author put into a request, taken from the definitions and never from the request's text.

A recording holds this in place of the request, so Studio may word its prompts and tools as it likes. The names and
layouts here are part of the recording's format. A new key of an agent that reaches a model needs an entry here, which
must be absent while the key is not used. tests/evals/test_agent_keys.py fails without it.
"""

import json
from collections.abc import Iterator
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from msgspec import to_builtins

from studio.agents.listed_tools import ListedTools, bound_by
from studio.agents.roles import accepting, declared_inputs
from studio.core.steps import ToolCall, expect
from studio.evals import parameter_schema
from studio.evals.recording import Prompt, Tools
from studio.knowledge.digests import search_digest
from studio.project.definitions import AgentDef, SkillDef, SubAgentDef
from studio.runtime.flows.calling import load_flow
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools import skill_files
from studio.runtime.tools.tool import Tool, Toolset
from studio.runtime.turn.state import Run

if TYPE_CHECKING:
    from studio.project.openapi.operations import Operation

WORKER = "spawn_worker"
PLANNER = "enter_plan_mode"


def prompt_of(run: Run) -> Prompt:
    """Give the author's parts of the run's system prompt."""
    agent = run.agent
    role = run.spec.role
    loaded = [skill for skill in agent.skills if skill.auto_load]
    sections = {
        "instructions": _instructions(run),
        "procedures": _procedures(agent) if helper_route(run) == PLANNER else "",
        "sub-agents": "\n".join(_sub_agent_lines(run)) if role.may_hand_off else "",
        "skills": "\n".join(f"- {skill.name}: {_one_line(skill.description)}" for skill in _on_demand(agent)),
        "loaded skills": paragraphs(*(skill_text(run, skill) for skill in loaded)),
        "tables": "\n".join(f"- {skill.name}: {', '.join(skill.tables)}" for skill in loaded if skill.tables),
        "planning": agent.planning.prompt if agent.planning and role.depth == 0 else "",
        "additional context": run.additional_context,
        "response prompt": role.response_prompt,
        "output schema": "" if role.output_schema is None else json.dumps(role.output_schema, ensure_ascii=False),
        "constraints": "\n".join(map(_constraint, role.constraints)),
    }
    return {name: paragraphs(text).split("\n") for name, text in sections.items() if paragraphs(text)}


async def tools_of(run: Run, toolset: Toolset) -> Tools:
    """Give what the author says of each tool: the listed ones in their order, then the others by name."""
    offered = {tool.name: tool for tool in toolset.listed.values()}
    declared: set[str] = set()
    for above in run.lineage():
        declared |= declared_inputs(above.agent, run.context.team)
    tools: Tools = {}
    for entry, _ in ListedTools(run.agent, run.skills_read, run.spec.allowlists).offered():
        if entry.flow and entry.name in offered:
            hidden = declared | bound_by(offered[entry.name].rules)
            fields = (await load_flow(run, entry.flow)).fields
            schema = parameter_schema.of_flow(field for field in fields if field.name not in hidden)
            tools[entry.name] = {"description": entry.flow.docstring, "parameters": schema}
        elif entry.api and entry.name in offered:
            tools[entry.name] = _api_tool(offered[entry.name], entry.operations[0])
        elif entry.name in offered and offered[entry.name].kind != "flow":
            tools[entry.name] = {}
    for server in run.agent.mcp_interfaces:
        for listed in run.context.mcp_tool_lists[server]:
            if tool := offered.get(f"MCP__{server}__{listed['name']}"):
                tools[tool.name] = _mcp_tool(tool, listed, declared)
    turned_on = dict(_own_tools(run))
    if run.spec.role.may_hand_off:
        turned_on |= _hand_offs(run)
    for name in sorted(turned_on):
        tools.setdefault(name, turned_on[name])
    as_stored: Tools = json.loads(json.dumps(to_builtins(tools)))  # a default may be a tuple
    return as_stored


def source_digest(run: Run, tool: str, arguments: dict[str, Any]) -> str:
    """Give a digest of the files that a call of `read_skill` or `search_references` reads."""
    if tool == "search_references":
        return search_digest(run.context.team.root, run.agent)
    read: list[object] = []
    for skill in run.agent.skills:
        if skill.name != arguments.get("name"):
            continue
        if skill.files and (file := skill_files.file_asked_for(skill, arguments.get("file"))):
            read.append((file, _skill_file_text(run, skill, file)))
        else:
            read.append((skill.body.strip(), skill.tables))
    return sha256(json.dumps(read).encode()).hexdigest()[:12]


def _skill_file_text(run: Run, skill: SkillDef, name: str) -> str | None:
    try:
        return skill_files.read_file(run.context.team.root, skill, name)
    except StepFailed:  # the author wrote the call's result
        return None


def helper_route(run: Run) -> str | None:
    """Give the tool that started a worker, a planner or a spawned agent. Any other run has None."""
    return run.spec.route if run.spec.helper and run.spec.route != "task" else None


def skill_text(run: Run, skill: SkillDef) -> str:
    """Write a skill as a recording holds it. The prompt's own way to write one is free to change."""
    tables = run.step.recorded_context.table_schemas.get(skill.name) if skill.tables else ""
    return paragraphs(f"### {skill.name}", skill.body, tables and f"```sql\n{tables}\n```")


def paragraphs(*texts: str | None) -> str:
    """Join the texts that are not blank, with an empty line between them."""
    written = [text for text in texts if text and not text.isspace()]
    return "\n\n".join(text.lstrip("\n").rstrip() for text in written)


def _instructions(run: Run) -> str | None:
    """Give the author's system prompt. A helper's own may be Studio's, so its caller's keys are read instead."""
    route = helper_route(run)
    if route is None or run.parent is None:
        return run.agent.system_prompt
    caller = run.parent.agent
    for spawner in caller.spawners:
        if spawner.tool_name == route:
            call = expect(run.context.executor.steps[run.path.parent], ToolCall)
            return str(call.input.get("system_prompt") or spawner.system_prompt or "")
    return caller.workers.prompt if route == WORKER and caller.workers else None


def _procedures(agent: AgentDef) -> str:
    documents = [document for document in agent.references if document.pack.casefold() == "procedures"]
    return "\n\n".join(f"### {document.title}\n{document.body.strip()}" for document in documents)


def _sub_agent_lines(run: Run) -> Iterator[str]:
    for entry in run.agent.sub_agents:
        if not entry.enabled:
            continue
        child = run.context.team.agents[entry.agent_id]
        required = ", ".join(declared.name for declared in child.inputs if declared.required)
        parts = [
            f"- {entry.name}",
            f" [{entry.invoke} only]" if entry.invoke != "both" else "",
            f": {_one_line(child.description)}" if child.description else "",
            f" (required inputs: {required})" if required else "",
            f" (lu: {entry.lu})" if entry.lu else "",
        ]
        yield "".join(parts)


def _mcp_tool(tool: Tool, listed: dict[str, Any], declared: set[str]) -> dict[str, Any]:
    """Describe an MCP tool as its server does, and name the parameters that `bind` and inputs hide."""
    schema = parameter_schema.of_mcp_tool(listed["schema"])
    entry = {"description": listed["description"], "parameters": schema}
    for key, names in {"bound": bound_by(tool.rules), "declared": declared}.items():
        if hidden := sorted(names.intersection(schema["properties"])):
            entry[key] = hidden
    return entry


def _api_tool(tool: Tool, operation: "Operation") -> dict[str, Any]:
    """Describe an operation as its file does. Its route is there because it decides what a call means."""
    return {"description": operation.description, "parameters": tool.schema, "route": operation.route}


def _own_tools(run: Run) -> Iterator[tuple[str, dict[str, Any]]]:
    agent = run.agent
    spec = run.spec
    if skills := _on_demand(agent):
        yield "read_skill", {"choices": [skill.name for skill in skills]}
    if agent.search_reference:
        by_meaning = {"embeddings": agent.embeddings} if agent.embeddings else {}
        yield "search_references", described(agent.search_reference.prompt) | by_meaning
    if agent.planning and spec.role.depth == 0:
        yield PLANNER, {}
    if agent.widget:
        yield "show_widget", {}
    has_listener = spec.addressee is not None or not run.context.chat.unattended
    if spec.role.may_ask and has_listener:
        yield "ask_user", {}
    if spec.role.may_hand_back:
        yield "hand_back", {}


def _hand_offs(run: Run) -> Tools:
    agent = run.agent
    task_agents = accepting(agent, "task")
    delegates = accepting(agent, "delegate")
    tools: Tools = {}
    if task_agents or agent.copies:
        tools["task"] = {"choices": _names(task_agents), "copies": agent.copies}
    if agent.delegate and delegates:
        tools["delegate"] = {"choices": _names(delegates)}
    if agent.background_tasks and task_agents:
        tools["delegate_task"] = {"choices": _names(task_agents)}
    if agent.workers:
        tools[WORKER] = {}
    if agent.subagent_questions == "answer" and task_agents:
        tools["answer_subagent"] = {}
    for entry in task_agents:
        if entry.as_tool:
            tools.setdefault(entry.name, described(run.context.team.agents[entry.agent_id].description))
    for spawner in agent.spawners:
        tools.setdefault(spawner.tool_name, described(spawner.tool_description))
    return tools


def described(text: str | None) -> dict[str, Any]:
    """Give the entry of one of Studio's tools, to whose description the author may add this text."""
    return {"description": text.strip()} if text and text.strip() else {}


def _on_demand(agent: AgentDef) -> list[SkillDef]:
    return [skill for skill in agent.skills if not skill.auto_load]


def _names(entries: list[SubAgentDef]) -> list[str]:
    return list(dict.fromkeys(entry.name for entry in entries))


def _constraint(rule: str) -> str:
    rule = rule.strip()
    return rule if "\n" in rule else f"- {rule}"


def _one_line(text: str) -> str:
    return " ".join(text.split())
