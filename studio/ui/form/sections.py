"""How an agent's keys are grouped, and what a folded group says of them."""

from collections.abc import Iterator

from studio.project.definitions import AgentDef
from studio.project.schema.fields import AGENT, SETTINGS
from studio.ui.form.model import FormModel
from studio.ui.form.titles import title_of
from studio.ui.widgets.rows import counted

FIRST = ("description", "system_prompt", "system_prompt_file", "tools")
_GROUPS = {
    "Inputs": ("inputs",),
    "Constraints": ("constraints",),
    "Skills": ("skills",),
    "Hooks": ("hooks",),
    "Sub-agents": ("sub_agents", "delegate", "copies", "subagent_questions", "background_tasks"),
    "Workers and spawners": ("allow_sub_agents", "spawners"),
    "Reply": ("response_prompt", "output_schema", "widget"),
    "Settings": ("settings",),
}
_PLACED = set(FIRST).union(*_GROUPS.values())
SECTIONS = _GROUPS | {"More": tuple(name for name in AGENT.keys if name not in _PLACED)}
_MOST_NAMES = 8


def summary(sheet: FormModel, title: str) -> str:
    agent = sheet.agent
    assert agent is not None
    match title:
        case "Inputs":
            return ", ".join(wanted.name for wanted in agent.inputs[:_MOST_NAMES] if wanted.required)
        case "Constraints":
            return counted(len(agent.constraints), "rule") if agent.constraints else ""
        case "Skills":
            return ", ".join(skill.name + " (auto-loaded)" * skill.auto_load for skill in agent.skills[:_MOST_NAMES])
        case "Hooks":
            return ", ".join(flow.name for flow in agent.hooks.values())
        case "Sub-agents":
            return ", ".join(entry.name for entry in agent.sub_agents[:_MOST_NAMES])
        case "Workers and spawners":
            return ", ".join(["workers"] * bool(agent.workers) + [spawner.name for spawner in agent.spawners])
        case "Settings":
            return " · ".join(_settings(sheet, agent))
    given = (name for name in SECTIONS[title] if sheet.now.value((name,)) not in (None, False))
    return ", ".join(title_of(name) for name in given)


def _settings(sheet: FormModel, agent: AgentDef) -> Iterator[str]:
    own = sheet.now.value(("settings",)) or {}
    inherited = (sheet.inherited(("settings", name)) for name in SETTINGS.keys if name not in own)
    sources = [above.name for above in inherited if above]
    if own:
        yield f"{len(own)} set here"
    if sources:
        yield f"{len(sources)} inherited from {', '.join(dict.fromkeys(sources))}"
    if not (own or sources):
        yield f"{agent.settings.llm_interface} model"
