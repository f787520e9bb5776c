"""Where each stretch of a text that a model was sent came from.

A prompt is cut into passages, which together are the whole text:

    "You look after loans."                  loan.yaml, `system_prompt`
    "\\n\\n## Available Sub-Agents\\n"          Studio's, an anchor
    "- rates: "                              Studio's, an anchor
    "Quotes today's rates"                   rates.yaml, `description`

The history does not say where a text came from, so today's files are looked for in it. A file that has changed since
is therefore never edited by mistake.
"""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from studio.agents.prompt import skill_text, split_prompt, sub_agent_lines
from studio.agents.tool_names import wire_names
from studio.project.definitions import AgentDef, SkillDef
from studio.project.loading.disk import relative_path
from studio.project.loading.sources import AgentSource
from studio.project.snapshot import ProjectSnapshot
from studio.traces.requests import Speaker

Form = Literal[
    "value",  # of a YAML key
    "line",  # likewise, sent on one line
    "rules",  # the value of `constraints`, sent as a list
    "file",  # a whole file
    "body",  # what follows a skill's front matter
    "docstring",  # of the flow that `keys` names
]
_BY_STUDIO = "Studio writes that text, and no file holds it."


class Origin(Struct, frozen=True):
    """The place in a file that holds a text."""

    path: str
    form: Form
    keys: tuple[str, ...] = ()


class Passage(Struct, frozen=True):
    """A stretch of text with one origin or, without one, the reason why an edit of it cannot go into a file."""

    text: str
    origin: Origin | None = None
    refusal: str = _BY_STUDIO
    is_anchor: bool = False  # it parts other passages, which can be found in an edited text only while it is unchanged
    changed_path: str | None = None  # the file that it came from, if that no longer holds it


class _Expected(Struct, frozen=True):
    """A text that today's files would put into a section, with what Studio writes around it."""

    text: str
    origin: Origin
    lead: str = ""
    followers: tuple[str, ...] = ("\n",)  # unless it ends the section


class Origins:
    """Cuts the texts of one model call into passages."""

    def __init__(self, project: ProjectSnapshot, speakers: Sequence[Speaker]) -> None:
        """`speakers` are the run that made the call, and then its callers."""
        self._project = project
        self._speakers = speakers
        self._agents = project.team.agents
        self._agent = self._agents.get(speakers[0].agent_id) if speakers else None

    def of_prompt(self, system: str) -> list[Passage]:
        agent = self._agent
        if agent is None:
            return self._without_agent(system)
        own = self._own_prompt(agent)
        sections = dict(split_prompt(system, own.text if own else ""))
        authored = sections.pop(None, "")
        passages = [_whole(authored, own)]
        for number, (title, text) in enumerate(sections.items()):
            heading = f"## {title}\n"
            gap = "\n\n" if authored or number else ""
            passages.append(Passage(gap + heading, is_anchor=True))
            passages += _located(text.removeprefix(heading), list(self._in_section(agent, title or "")))
        return passages

    def of_tool(self, name: str, description: str) -> list[Passage]:
        agent = self._agent
        if agent is None:
            return self._without_agent(description)
        if name.startswith("MCP__"):
            return [Passage(description, refusal="That text comes from the MCP server.")]
        if name.startswith("API__"):
            return [Passage(description, refusal="That text comes from the API's OpenAPI file. Edit it there.")]
        if name == "search_references" and agent.search_reference and agent.search_reference.prompt:
            origin = Origin(agent.path, "value", ("search_reference", "prompt"))
            return _located(description, [_Expected(agent.search_reference.prompt.strip(), origin, " ")])
        described = self._described_tools(agent)
        by_wire_name = {wire: described[own] for own, wire in wire_names(described).items()}
        return [_whole(description, by_wire_name.get(name))]

    def of_message(self, text: str, answers_tool: str | None) -> list[Passage]:
        """Cut up a message. Only the result of `read_skill` comes from a file."""
        if self._agent and answers_tool == "read_skill":
            for skill in self._agent.skills:
                if text.startswith(f"### {skill.name}\n"):
                    return _located(text, [_skill_body(skill)])
            return [Passage(text, refusal="Edit the other files of a skill in its folder.")]
        return [Passage(text, refusal="A message is part of the conversation, and no file holds it.")]

    def _without_agent(self, text: str) -> list[Passage]:
        if not self._speakers:
            return [Passage(text)]
        return [Passage(text, refusal=f"The project has no file for {self._speakers[0].name} today.")]

    def _own_prompt(self, agent: AgentDef) -> _Expected | None:
        """Find the prompt that the run starts from. None where Studio supplies it."""
        speaker = self._speakers[0]
        if not speaker.is_helper or speaker.route == "task":
            return self._prompt_under(agent, (), agent.system_prompt)
        if speaker.route == "spawn_worker" and agent.workers and agent.workers.prompt:
            return _Expected(
                _trimmed(agent.workers.prompt), Origin(agent.path, "value", ("allow_sub_agents", "prompt"))
            )
        for spawner in agent.spawners:
            if spawner.tool_name == speaker.route and spawner.system_prompt:
                return self._prompt_under(agent, ("spawners", spawner.name), spawner.system_prompt)
        return None

    def _prompt_under(self, agent: AgentDef, keys: tuple[str, ...], text: str) -> _Expected:
        source = self._project.sources[agent.path]
        values = source.values if isinstance(source, AgentSource) else {}
        for key in keys:
            values = values[key]
        written = values.get("system_prompt_file")
        path = relative_path(posixpath.dirname(agent.path), written.text) if written else None
        origin = Origin(path, "file") if path else Origin(agent.path, "value", (*keys, "system_prompt"))
        return _Expected(_trimmed(text), origin)

    def _in_section(self, agent: AgentDef, title: str) -> Iterator[_Expected]:
        """Give what today's files would put into one of the runtime's sections, in order."""
        if title == "Available Sub-Agents":
            children = [self._agents[entry.agent_id] for entry in agent.sub_agents if entry.enabled]
            for child, line in zip(children, sub_agent_lines(agent, self._project.team), strict=True):
                if child.description:
                    lead, _, _ = line.partition(f": {' '.join(child.description.split())}")
                    yield _description(child.description, child.path, f"{lead}: ")
        elif title == "Available Skills":
            for skill in agent.skills:
                if not skill.auto_load:
                    yield _description(skill.description, skill.path, f"- {skill.name}: ")
        elif title == "Loaded Skills":
            yield from (_skill_body(skill) for skill in agent.skills if skill.auto_load)
        elif title == "Planning" and agent.planning and agent.planning.prompt:
            origin = Origin(agent.path, "value", ("planning", "prompt"))
            yield _Expected(_trimmed(agent.planning.prompt), origin, "\n\n")
        elif title == "Response Guidelines":
            owner = self._agents.get(self._speakers[-1].agent_id)  # a delegate answers in the top agent's style
            if owner and owner.response_prompt.strip():
                yield _Expected(owner.response_prompt.strip(), Origin(owner.path, "value", ("response_prompt",)))
        elif title == "Constraints":
            for holder in self._rule_holders():
                yield _Expected(listed_rules(holder.constraints), Origin(holder.path, "rules", ("constraints",)))

    def _rule_holders(self) -> list[AgentDef]:
        """List the agents whose constraints bind the run: its own, and those that delegates and helpers inherit."""
        agent_ids = []
        for speaker in self._speakers:
            agent_ids.append(speaker.agent_id)
            if not speaker.is_helper and speaker.route != "delegate":
                break
        agents = (self._agents.get(agent_id) for agent_id in dict.fromkeys(agent_ids))
        return [agent for agent in agents if agent and agent.constraints]

    def _described_tools(self, agent: AgentDef) -> dict[str, _Expected]:
        tools = {}
        for spawner in agent.spawners:
            if spawner.tool_description:
                origin = Origin(agent.path, "value", ("spawners", spawner.name, "tool_description"))
                tools[spawner.tool_name] = _Expected(spawner.tool_description, origin)
        for entry in agent.sub_agents:
            if entry.as_tool:
                child = self._agents[entry.agent_id]
                tools[entry.name] = _Expected(child.description, Origin(child.path, "value", ("description",)))
        for tool in agent.listed_tools:
            if flow := tool.flow:
                tools[tool.name] = _Expected(flow.docstring, Origin(flow.path, "docstring", (flow.name,)))
        return tools


def listed_rules(rules: Sequence[str]) -> str:
    """Write constraints as the prompt has them."""
    return "\n".join(rule if "\n" in rule else f"- {rule}" for rule in rules)


def _trimmed(text: str) -> str:
    return text.strip("\n").rstrip()


def _description(text: str, path: str, lead: str) -> _Expected:
    return _Expected(" ".join(text.split()), Origin(path, "line", ("description",)), lead, ("\n", " (required inputs"))


def _skill_body(skill: SkillDef) -> _Expected:
    lead = f"### {skill.name}\n\n"
    ending = skill_text(skill, "")[len(lead + skill.body) :]
    return _Expected(skill.body, Origin(skill.path, "body"), lead, (ending or "\n\n### ", "\n\n```sql\n"))


def _changed(text: str, path: str, *, is_anchor: bool = False) -> Passage:
    refusal = f"{path} has changed since this call. Edit the file, or run the turn again."
    return Passage(text, refusal=refusal, is_anchor=is_anchor, changed_path=path)


def _whole(text: str, expected: _Expected | None) -> Passage:
    """Make the passage of a text that comes from one place, or from Studio."""
    if expected is None:
        return Passage(text)
    return Passage(text, expected.origin) if text == expected.text else _changed(text, expected.origin.path)


def _located(text: str, expected: list[_Expected]) -> list[Passage]:
    """Cut a text into the expected passages that it holds, and what lies between them."""
    passages = []
    position = 0
    missing: list[str] = []  # the files whose text should have come since `position`
    for item in expected:
        start = _find(text, item, position)
        if start is None:
            missing.append(item.origin.path)
            continue
        if start > position:
            between = text[position:start]
            passages.append(
                _changed(between, missing[0], is_anchor=True) if missing else Passage(between, is_anchor=True)
            )
        passages.append(Passage(item.text, item.origin))
        position = start + len(item.text)
        missing = []
    if rest := text[position:]:
        is_anchor = bool(passages)
        passages.append(
            _changed(rest, missing[0], is_anchor=is_anchor) if missing else Passage(rest, is_anchor=is_anchor)
        )
    return passages


def _find(text: str, item: _Expected, position: int) -> int | None:
    """Find where the item's own text starts. One that is only a part of what was sent does not count."""
    whole = item.lead + item.text
    while item.text and (found := text.find(whole, position)) >= 0:
        end = found + len(whole)
        starts_well = bool(item.lead) or found == 0 or text[found - 1] == "\n"
        if starts_well and (end == len(text) or text.startswith(item.followers, end)):
            return found + len(item.lead)
        position = found + 1
    return None
