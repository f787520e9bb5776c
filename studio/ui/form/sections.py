"""How an agent's keys are grouped, and what a folded group says of them."""

from collections.abc import Iterator

from studio.project.definitions import AgentDef
from studio.project.schema.fields import AGENT, SETTINGS
from studio.ui.form.model import FormModel
from studio.ui.form.titles import title_of
from studio.util.wording import counted

FIRST = ("description", "system_prompt", "system_prompt_file")
TOOLS = "Tools"
_GROUPS = {
    TOOLS: ("tools", "mcp_interfaces", "search_reference"),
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


def summary(form_model: FormModel, title: str) -> str:
    """The short text beside a section's title, which says what is set in it."""
    agent = form_model.agent
    assert agent is not None
    match title:
        case "Tools":
            counts = [counted(sum(len(tool.tool_names) for tool in agent.tools if tool.enabled), "tool")]
            if agent.mcp_interfaces:
                counts.append(counted(len(agent.mcp_interfaces), "MCP server"))
            if agent.search_reference:
                counts.append("search")
            return " · ".join(counts)
        case "Inputs":
            return ", ".join(wanted.name for wanted in agent.inputs[:_MOST_NAMES] if wanted.required)
        case "Constraints":
            return counted(len(agent.constraints), "rule") if agent.constraints else ""
        case "Skills":
            skills = agent.skills[:_MOST_NAMES]
            return ", ".join(f"{skill.name} (auto-loaded)" if skill.auto_load else skill.name for skill in skills)
        case "Hooks":
            return ", ".join(flow.name for flow in agent.hooks.values())
        case "Sub-agents":
            return ", ".join(entry.name for entry in agent.sub_agents[:_MOST_NAMES])
        case "Workers and spawners":
            names = ["workers"] if agent.workers else []
            names += [spawner.name for spawner in agent.spawners]
            return ", ".join(names)
        case "Settings":
            return " · ".join(_settings(form_model, agent))
    given = (name for name in SECTIONS[title] if form_model.values.value((name,)) not in (None, False))
    return ", ".join(title_of(name) for name in given)


def _settings(form_model: FormModel, agent: AgentDef) -> Iterator[str]:
    own = form_model.values.value(("settings",)) or {}
    inherited = (form_model.inherited(("settings", name)) for name in SETTINGS.keys if name not in own)
    sources = [ancestor.name for ancestor in inherited if ancestor]
    if own:
        yield f"{len(own)} set here"
    if sources:
        yield f"{len(sources)} inherited from {', '.join(dict.fromkeys(sources))}"
    if not (own or sources):
        yield f"{agent.settings.llm_interface} model"
