"""The system prompt, as a pure function of a definition."""

import json
from collections.abc import Mapping

from studio.agents.roles import Role
from studio.project.definitions import AgentDef, SkillDef, SubAgentDef, Team

SECTIONS = (
    "Available Sub-Agents",
    "Available Skills",
    "Loaded Skills",
    "Planning",
    "Additional Context",
    "Response Guidelines",
    "Constraints",
)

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


def system_prompt(
    agent: AgentDef, team: Team, role: Role, additional_context: str = "", schemas: Mapping[str, str] | None = None
) -> str:
    """`schemas` holds, by skill, the live definitions of its `tables`."""
    schemas = schemas or {}
    on_demand = [f"- {skill.name}: {_line(skill.description)}" for skill in agent.skills if not skill.auto_load]
    bodies = (
        _sub_agents(agent, team) if role.may_hand_off else "",
        "\n".join([_SKILLS, *on_demand]) if on_demand else "",
        _paragraphs(*(skill_text(skill, schemas.get(skill.name, "")) for skill in agent.skills if skill.auto_load)),
        _paragraphs(_PLANNING, agent.planning.prompt) if agent.planning and role.depth == 0 else "",
        additional_context,
        _paragraphs(role.response_prompt, _schema(role)),
        "\n".join(rule.strip() if "\n" in rule.strip() else f"- {rule.strip()}" for rule in role.constraints),
    )
    sections = (f"## {title}\n{body.strip()}" for title, body in zip(SECTIONS, bodies, strict=True) if body.strip())
    return _paragraphs(agent.system_prompt, *sections)


def split_prompt(system: str, authored: str) -> list[tuple[str | None, str]]:
    """A prompt that was sent: the author's text, under None, then each of the runtime's sections, under its title.

    Where it starts with `authored`, a heading of the author's is not taken for one of the runtime's.
    """
    text, own = f"\n\n{system}", _paragraphs(authored)
    cuts: list[tuple[str | None, int]] = [(None, 0)]
    reached = len(own) + 2 if own and system.startswith(own) else 0
    for title in SECTIONS:
        if (at := text.find(f"\n\n## {title}\n", reached)) >= 0:
            cuts.append((title, reached := at))
    ends = [at for _, at in cuts[1:]] + [len(text)]
    return [(title, text[at + 2 : end]) for (title, at), end in zip(cuts, ends, strict=True) if end > at + 2]


def skill_text(skill: SkillDef, schema: str) -> str:
    return _paragraphs(f"### {skill.name}", skill.body, schema and f"```sql\n{schema}\n```")


def sub_agent_lines(agent: AgentDef, team: Team) -> list[str]:
    return [_sub_agent_line(entry, team.agents[entry.agent_id]) for entry in agent.sub_agents if entry.enabled]


def _sub_agents(agent: AgentDef, team: Team) -> str:
    lines = sub_agent_lines(agent, team)
    return _paragraphs("\n".join([_SUB_AGENTS, *lines]) if lines else "", _WORKERS if agent.workers else "")


def _sub_agent_line(entry: SubAgentDef, child: AgentDef) -> str:
    line = f"- {entry.name}" + ("" if entry.invoke == "both" else f" [{entry.invoke} only]")
    if child.description:
        line += f": {_line(child.description)}"
    if required := [declared.name for declared in child.inputs if declared.required]:
        line += f" (required inputs: {', '.join(required)})"
    return f"{line} (lu: {entry.lu})" if entry.lu else line


def _schema(role: Role) -> str:
    return "" if role.output_schema is None else f"{_SCHEMA}\n{json.dumps(role.output_schema, ensure_ascii=False)}"


def _line(text: str) -> str:
    return " ".join(text.split())


def _paragraphs(*texts: str | None) -> str:
    return "\n\n".join(text.strip("\n").rstrip() for text in texts if text and text.strip())
