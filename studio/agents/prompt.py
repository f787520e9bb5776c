"""The system prompt, as a pure function of a definition."""

from collections.abc import Mapping
from itertools import pairwise

from studio.agents.roles import Role, label, shared_names
from studio.core.json_values import as_text
from studio.project.definitions import AgentDef, SkillDef, Team

SECTIONS = (
    "Available Sub-Agents",
    "Available Skills",
    "Loaded Skills",
    "Tool Servers",
    "Planning",
    "Additional Context",
    "Response Guidelines",
    "Constraints",
)

_WORKERS = "Split three or more independent items evenly among `spawn_worker` calls in one reply, then combine them."
_SKILLS = "Call `read_skill` before work that one of these covers."
_PLANNING = "For several dependent steps, call `enter_plan_mode` first, then keep its list current with `todo_write`."
_SCHEMA = "Your final reply must be only JSON that fits this schema:"


def system_prompt(
    agent: AgentDef,
    team: Team,
    role: Role,
    additional_context: str = "",
    schemas: Mapping[str, str] | None = None,
    server_instructions: Mapping[str, str] | None = None,
) -> str:
    """Write the author's prompt, followed by each of `SECTIONS` that has something to say.

    `schemas` holds, by skill, the live definitions of its `tables`. `server_instructions` holds, by MCP server, what
    it says about using its tools.
    """
    bodies = (
        _sub_agents(agent, team) if role.may_hand_off else "",
        _available_skills(agent),
        _loaded_skills(agent, schemas or {}),
        _paragraphs(*(f"### {server}\n{text}" for server, text in (server_instructions or {}).items())),
        _paragraphs(_PLANNING, agent.planning.prompt) if agent.planning and role.depth == 0 else "",
        additional_context,
        _paragraphs(role.response_prompt, _schema(role)),
        "\n".join(map(_constraint, role.constraints)),
    )
    sections = (f"## {title}\n{body.strip()}" for title, body in zip(SECTIONS, bodies, strict=True) if body.strip())
    return _paragraphs(agent.system_prompt, *sections)


def split_prompt(system: str, authored: str) -> list[tuple[str | None, str]]:
    """Split a prompt that was sent into the author's text, under None, and the runtime's sections, under their titles.

    Where it starts with `authored`, a heading of the author's is not taken for one of the runtime's.
    """
    gap = "\n\n"
    text = gap + system  # so that every part starts with a gap
    own = _paragraphs(authored)
    position = len(gap + own) if own and system.startswith(own) else 0
    starts: dict[str | None, int] = {None: 0}
    for heading in SECTIONS:
        found = text.find(f"{gap}## {heading}\n", position)
        if found >= 0:
            starts[heading] = position = found
    bounds = pairwise([*starts.values(), len(text)])
    parts = [(title, text[start + len(gap) : end]) for title, (start, end) in zip(starts, bounds, strict=True)]
    return [(title, part) for title, part in parts if part]


def skill_text(skill: SkillDef, schema: str) -> str:
    """Write a skill as a model reads it. `schema` holds the definitions of its tables."""
    return _paragraphs(f"### {skill.name}", skill.body, schema and f"```sql\n{schema}\n```")


def sub_agent_lines(agent: AgentDef, team: Team) -> list[str]:
    """Write the line that tells a model of each enabled sub-agent."""
    entries = [entry for entry in agent.sub_agents if entry.enabled]
    shared = shared_names(agent)
    routes_differ = len({entry.invoke for entry in entries}) > 1
    lines = []
    for entry in entries:
        route = f" [{entry.invoke} only]" if routes_differ and entry.invoke != "both" else ""
        lines.append(f"- {label(entry, shared)}{route}{_about(team.agents[entry.agent_id])}")
    return lines


def _available_skills(agent: AgentDef) -> str:
    lines = [f"- {skill.name}: {_line(skill.description)}" for skill in agent.skills if not skill.auto_load]
    return "\n".join([_SKILLS, *lines]) if lines else ""


def _loaded_skills(agent: AgentDef, schemas: Mapping[str, str]) -> str:
    return _paragraphs(*(skill_text(skill, schemas.get(skill.name, "")) for skill in agent.skills if skill.auto_load))


def _constraint(rule: str) -> str:
    """Write a rule of one line as a list item, and a longer one as it is."""
    rule = rule.strip()
    return rule if "\n" in rule else f"- {rule}"


def _sub_agents(agent: AgentDef, team: Team) -> str:
    return _paragraphs("\n".join(sub_agent_lines(agent, team)), _WORKERS if agent.workers else "")


def _about(child: AgentDef) -> str:
    text = f": {_line(child.description)}" if child.description else ""
    if required := [declared.name for declared in child.inputs if declared.required]:
        text += f" (required inputs: {', '.join(required)})"
    return text


def _schema(role: Role) -> str:
    return "" if role.output_schema is None else f"{_SCHEMA}\n{as_text(role.output_schema)}"


def _line(text: str) -> str:
    return " ".join(text.split())


def _paragraphs(*texts: str | None) -> str:
    return "\n\n".join(text.strip("\n").rstrip() for text in texts if text and text.strip())
