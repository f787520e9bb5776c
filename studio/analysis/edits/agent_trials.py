"""The settings of an agent that an experiment most often varies: reading them, and changing them as one `Change`."""

from collections.abc import Mapping
from typing import NamedTuple

from studio.analysis.edits import values
from studio.analysis.edits.changes import Change, TextEdit, edited
from studio.analysis.ide.live_values import FieldPath, LiveValues
from studio.project.loading.disk import relative_path
from studio.project.snapshot import ProjectSnapshot
from studio.traces.experiments.records import Variant
from studio.util.wording import counted

_KEYS: dict[str, FieldPath] = {
    "description": ("description",),
    "prompt": ("system_prompt",),
    "model": ("settings", "llm_interface"),
}


class AgentTrial(NamedTuple):
    """What an agent is to be tried with."""

    description: str
    prompt: str
    model: str  # the name of an interface


def trial_of(project: ProjectSnapshot, agent_id: str, texts: Mapping[str, str] | None = None) -> AgentTrial:
    """Read an agent's settings. `texts`, by path, take the place of the project's files."""
    texts = texts or {}
    agent = project.team.agents[agent_id]
    file = LiveValues(agent.path, texts.get(agent.path, project.sources[agent.path].text))
    written = {name: file.written(at) for name, at in _KEYS.items()}
    if prompt_path := _prompt_path(project, agent_id):
        written["prompt"] = texts.get(prompt_path, project.sources[prompt_path].text)
    defaults = AgentTrial("", "", agent.settings.llm_interface)
    return defaults._replace(**{name: value for name, value in written.items() if isinstance(value, str)})


def trials_in(project: ProjectSnapshot, variant: Variant) -> dict[str, AgentTrial]:
    """Give, by agent id, today's settings with those that the variant changed. Its files may have changed since."""
    before = {edit.path: edit.before for edit in variant.edits if edit.before is not None}
    after = {edit.path: edit.after for edit in variant.edits if edit.after is not None}
    trials = {}
    for agent in project.team.agents.values():
        if agent.path in after or _prompt_path(project, agent.id) in after:
            old = trial_of(project, agent.id, before)._asdict()
            new = trial_of(project, agent.id, after)._asdict()
            changes = {name: value for name, value in new.items() if value != old[name]}
            trials[agent.id] = trial_of(project, agent.id)._replace(**changes)
    return trials


def change_for_trials(project: ProjectSnapshot, trials: Mapping[str, AgentTrial]) -> Change:
    """Give the change that makes the agents, by id, as the trials say. Its title sums it up."""
    texts: dict[str, str] = {}
    changed: list[tuple[str, str, str]] = []  # the agent's name, the setting, and its new value
    for agent_id, trial in trials.items():
        agent = project.team.agents[agent_id]
        for name, old, new in zip(AgentTrial._fields, trial_of(project, agent_id), trial, strict=True):
            if old == new:
                continue
            changed.append((agent.name, name, new))
            if name == "prompt" and (prompt_path := _prompt_path(project, agent_id)):
                texts[prompt_path] = new
            else:
                text = texts.get(agent.path, project.sources[agent.path].text)
                texts[agent.path] = edited(text, values.set_value(text, _KEYS[name], new, agent.path))
    edits: list[TextEdit] = []
    for path, text in texts.items():
        edits += values.edits_between(path, project.sources[path].text, text)
    return Change(_title(changed), tuple(edits))


def _prompt_path(project: ProjectSnapshot, agent_id: str) -> str | None:
    """Find the file that holds an agent's prompt, if it is not in the agent's own."""
    node = project.nodes[agent_id]
    word = node.source.values.get("system_prompt_file")
    path = word and relative_path(node.source.path.rpartition("/")[0], word.text)
    return path if path in project.sources else None


def _title(changed: list[tuple[str, str, str]]) -> str:
    if len(changed) == 1:
        agent, setting, value = changed[0]
        return f"{agent} on {value}" if setting == "model" else f"{setting} of {agent}"
    settings = {setting for _, setting, _ in changed}
    return f"{counted(len(changed), settings.pop())} edited" if len(settings) == 1 else counted(len(changed), "edit")
