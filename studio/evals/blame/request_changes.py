"""The changed lines that reach a model call: through its prompt, its tools or its model."""

import posixpath
from collections.abc import Iterator

from studio.core.json_values import as_text
from studio.evals.blame.passing_runs import EarlierRequest, ReadText
from studio.evals.blame.regions import Region, lines_of_change
from studio.evals.blame.swapping import SeenRequest
from studio.project.definitions import AgentDef, FlowDef
from studio.project.python.flow_code import FlowCode
from studio.project.snapshot import ProjectSnapshot
from studio.protocol.blame import ChangedLine

# The keys of an agent that can give each part of `authored.prompt_of`.
_KEYS = {
    "instructions": ("system_prompt", "spawners", "allow_sub_agents"),
    "planning": ("planning",),
    "response prompt": ("response_prompt",),
    "output schema": ("output_schema",),
    "constraints": ("constraints",),
    "skills": ("skills",),
    "loaded skills": ("skills",),
    "tables": ("skills",),
    "additional context": ("hooks",),
}
_MODEL_SETTINGS = ("llm_interface", "thinking", "secondary_model", "compaction_interface", "max_iterations")


class RequestChanges:
    """Compares one model call of today with the same call of the passing run."""

    def __init__(self, project: ProjectSnapshot, then: EarlierRequest, now: SeenRequest, read: ReadText) -> None:
        """`read` gives the files as they were for the passing run."""
        self._project = project
        self._then = then
        self._now = now
        self._read = read
        self._agent = now.agent

    def lines(self) -> set[ChangedLine]:
        return {*self._in_prompt(), *self._in_sub_agents(), *self._in_tools(), *self._in_model()}

    def _in_prompt(self) -> Iterator[ChangedLine]:
        for part in (self._then.prompt.keys() | self._now.prompt.keys()) - {"sub-agents"}:
            before = "\n".join(self._earlier_lines(part))
            now = "\n".join(self._now.prompt.get(part, ()))
            if before == now:
                continue
            files = [Region.whole(self._project.sources[path]) for path in self._files_of(part)]
            keys = [region for key in _KEYS.get(part, ()) if (region := self._key(self._agent, key))]
            yield from lines_of_change([*files, *keys], before, now) or [self._start_of(keys)]

    def _earlier_lines(self, part: str) -> list[str]:
        whole = self._then.system_text
        if whole is None:
            return self._then.prompt.get(part, [])
        return [line for line in self._now.prompt.get(part, ()) if line in whole or part == "tables"]

    def _files_of(self, part: str) -> list[str]:
        """List the files, other than the agent's own, that can give the part."""
        agent = self._agent
        paths = []
        if part == "instructions":
            named = self._project.nodes[agent.id].source.named.prompt_files
            paths = [posixpath.normpath(posixpath.join(posixpath.dirname(agent.path), name)) for name in named]
        elif part == "procedures":
            paths = [reference.path for reference in agent.references]
        elif part in ("skills", "loaded skills", "tables"):
            paths = [skill.path for skill in agent.skills if skill.auto_load != (part == "skills")]
        return [path for path in paths if path in self._project.sources]

    def _in_sub_agents(self) -> Iterator[ChangedLine]:
        """The prompt has one line for each sub-agent, which begins with its name."""
        before = {_name_in(line): line for line in self._earlier_lines("sub-agents")}
        now = {_name_in(line): line for line in self._now.prompt.get("sub-agents", ())}
        listing = [region for region in [self._key(self._agent, "sub_agents")] if region]
        if before.keys() - now.keys():
            yield self._start_of(listing)
        for name, line in now.items():
            if before.get(name) != line:
                description = self._description_of(name)
                yield from lines_of_change(description + listing, before.get(name, ""), line) or [
                    self._start_of(description)
                ]

    def _in_tools(self) -> Iterator[ChangedLine]:
        before, now = self._then.tools, self._now.tools
        listing = [region for region in [self._key(self._agent, "tools")] if region]
        for name in before.keys() | now.keys():
            then, today = before.get(name), now.get(name)
            if then is None or today is None:
                names = " ".join(before), " ".join(now)
                yield from lines_of_change(listing, *names) or [self._start_of(listing)]
                continue
            tool = self._now.toolset.named(name)
            flow = tool.flow if tool else None
            regions = [self._definition(flow)] if flow else self._description_of(name) + listing
            if then.get("description") != today.get("description"):
                texts = then.get("description", ""), today.get("description", "")
                yield from lines_of_change(regions, *texts) or [self._start_of(regions)]
            is_comparable = self._then.system_text is None  # format 1 has Studio's own schema
            if is_comparable and as_text(then.get("parameters")) != as_text(today.get("parameters")):
                yield self._start_of(regions)

    def _in_model(self) -> set[ChangedLine]:
        config = self._project.team.config
        name = self._now.interface
        settings = [region for key in _MODEL_SETTINGS if (region := self._setting(key))]
        entries = [Region.of_key(source, ["llm_interfaces", name]) for source in self._project.config_sources]
        regions = [*settings, *filter(None, entries)]
        interface = config.interface(name)
        if interface and interface.script and interface.script in self._project.sources:
            regions.append(Region.whole(self._project.sources[interface.script]))
        lines = {line for region in regions for line in region.lines_changed_from(self._read(region.path))}
        if lines or not (self._then.model and interface and interface.model) or interface.model == self._then.model:
            return lines
        # Without the earlier files: if the earlier model is still on offer, the agent has chosen another.
        models = [Region.of_key(source, ["llm_interfaces", name, "model"]) for source in self._project.config_sources]
        defined = [region for region in models if region][-1:]
        chosen = [region for region in [self._setting("llm_interface")] if region]
        is_on_offer = any(other.model == self._then.model for other in config.llm_interfaces.values())
        return {self._start_of(chosen + defined if is_on_offer else defined + chosen)}

    def _setting(self, key: str) -> Region | None:
        """Find where a setting is made: in the agent's file, or in that of the nearest agent above it."""
        agent: AgentDef | None = self._agent
        while agent:
            if region := self._key(agent, "settings", key):
                return region
            agent = self._project.team.agents.get(agent.parent_id or "")
        return None

    def _description_of(self, sub_agent: str) -> list[Region]:
        agents = self._project.team.agents
        children = [agents[entry.agent_id] for entry in self._agent.sub_agents if entry.name == sub_agent]
        return [region for child in children if (region := self._key(child, "description"))]

    def _definition(self, flow: FlowDef) -> Region:
        text = self._project.sources[flow.path].text
        reached = FlowCode(lambda path: text.encode() if path == flow.path else None)
        ends = [one.statement.end_lineno or 0 for one in reached.statements(f"{flow.path}:{flow.name}")]
        return Region(flow.path, text, flow.line, min((end for end in ends if end >= flow.line), default=flow.line))

    def _key(self, agent: AgentDef, *key_path: str) -> Region | None:
        return Region.of_key(self._project.nodes[agent.id].source, key_path)

    def _start_of(self, regions: list[Region]) -> ChangedLine:
        """Give a line for a change that left no words behind, such as a removal."""
        return regions[0].start if regions else ChangedLine(self._agent.path, 1)


def _name_in(sub_agent_line: str) -> str:
    return sub_agent_line.removeprefix("- ").partition(":")[0].partition(" ")[0]
