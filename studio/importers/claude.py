"""Claude Code sub-agents, with the MCP servers, permissions and skills of their project."""

import posixpath
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from studio.errors import StudioError
from studio.importers.draft import Draft, DraftAgent, DraftModel, DraftSkill, NameAllocator, ServerAccess, thinking
from studio.importers.fields import Excerpt, SourceField
from studio.importers.front_matter import read_markdown
from studio.importers.servers import local_server, remote_server
from studio.importers.source import UnusableFile
from studio.project.model_suggestions import CLAUDE
from studio.util.lazy import lazy_pattern

_LEAD_PROMPT = "Give each request to the sub-agent whose description fits it, and report its answer.\n"
_LEFT_OUT = {
    "color": "agents have no colour here.",
    "memory": "an agent keeps nothing between chats.",
    "isolation": "there are no worktrees here.",
    "background": "the caller waits for the answer. See `background_tasks`.",
    "initialPrompt": "a chat starts empty.",
    "hooks": "shell hooks are not carried over. Write them as flows under `hooks`.",
}
_HAND_OFFS = ("Agent", "Task")
_TOOL = lazy_pattern(r"[^\s,()\[\]\"']+(?:\([^()]*\))?")


class _Rule(NamedTuple):
    """One name in a list of tools or permissions, such as `Read`, `Agent(reviewer)` or `mcp__github__*`."""

    text: str
    field: SourceField

    @property
    def tool(self) -> str:
        """The name without any arguments in brackets."""
        return self.text.partition("(")[0]


def read(draft: Draft) -> bool:
    """Add the source's Claude Code agents to the draft, and return whether it holds any."""
    source = draft.source
    paths = source.files(".md")
    in_agents_folder = [path for path in paths if "/.claude/agents/" in f"/{source.root.name}/{path}".lower()]
    all_are_agents = bool(in_agents_folder) or not source.is_folder or source.root.name == "agents"
    files = []
    for path in in_agents_folder or paths:
        with source.skip_if_unusable(path):
            if all_are_agents or _looks_like_an_agent(path, source.text(path)):
                files.append(read_markdown(source, path))
    if files:
        _ClaudeReader(draft).read(files)
    return bool(files)


def _looks_like_an_agent(path: str, text: str) -> bool:
    if posixpath.basename(path) == "SKILL.md" or not text.lstrip().startswith("---"):
        return False
    matter = text.lstrip()[3:].partition("\n---")[0].lower()
    return "\nname:" in matter and "\ndescription:" in matter


class _ClaudeReader:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.source = draft.source
        self.home = "" if self.source.root.name == ".claude" else ".claude/"
        self.settings = [self.project_file(f"{self.home}{name}.json") for name in ("settings", "settings.local")]
        self.permissions: dict[str, list[_Rule]] = {"allow": [], "ask": [], "deny": []}
        turned_off: set[str] = set()
        for file in self.settings:
            for verdict, rules in self.permissions.items():
                rules.extend(_rules(file["permissions"][verdict]))
            turned_off.update(file["disabledMcpjsonServers"].words)
        self.servers: dict[str, str] = {}  # ours, by the source's name
        for name, spec in self.project_file(".mcp.json")["mcpServers"].entries().items():
            if name in turned_off:
                spec.left_out(f"The settings turn the MCP server `{name}` off.")
            else:
                self.servers |= self.read_server(spec)
        self.skills: dict[str, str] = {}
        self.skill_names = NameAllocator("skill", "readme")
        self.default = DraftModel("sonnet", {"model": f"anthropic/{CLAUDE['sonnet']}"})
        for file in self.settings:
            self.default = self.read_model(file["model"])
            file.accept("$schema")
            file.leave_out({"hooks": _LEFT_OUT["hooks"]})

    def project_file(self, path: str) -> SourceField:
        """Read a JSON file of the project, if it exists.

        One that cannot be read stops the import, as it may hold restrictions.
        """
        if self.source.is_folder and self.source.exists(path):
            try:
                return self.source.yaml(path)
            except UnusableFile as error:
                raise StudioError(f"{error} Mend this file, or import the `agents` folder without it.") from None
        return SourceField(Excerpt(self.source, path, ""))

    def read(self, files: list[tuple[SourceField, str]]) -> None:
        """Read the agents, given each file's front matter and prompt."""
        lead = None
        if len(files) > 1 or self.memory_file():
            first_matter, _ = files[0]
            lead = self.add_lead(first_matter)
        agents = [(self.read_agent(matter, prompt), matter) for matter, prompt in files]
        by_name = {matter["name"].word: agent for agent, matter in reversed(agents)}  # the first of a name counts
        for agent, matter in agents:
            if _denies(self.permissions["deny"], matter["name"].word):
                matter["name"].left_out("The settings deny this agent, so no other agent can call it.")
            elif lead:
                lead.link(agent, agent.origin, "task")
            self.read_links(agent, matter, by_name)
        self.note_unused_permissions()
        self.note_unused_files()

    def read_links(self, agent: DraftAgent, matter: SourceField, by_name: dict[str, DraftAgent]) -> None:
        """Link the agents that `tools` names as `Agent(a, b)`."""
        for rule in _rules(matter["tools"]):
            for name in _agents_in(rule.text):
                if name in by_name and not _denies(self.denied_to(matter), name):
                    agent.link(by_name[name], rule.field, "task")
                else:
                    rule.field.left_out(f"The agent `{name}` is not in the source, or is denied.")

    def denied_to(self, matter: SourceField) -> list[_Rule]:
        """The rules that deny an agent something: its own and the project's."""
        return [*_rules(matter["disallowedTools"]), *self.permissions["deny"]]

    def note_unused_permissions(self) -> None:
        for verdict, rules in self.permissions.items():
            for rule in rules:
                if rule.tool in _HAND_OFFS and verdict == "ask":
                    rule.field.note("to do", "Asking before a hand-off needs a `pre_tool_call` hook here.")
                elif not (rule.tool.startswith("mcp__") or rule.tool in _HAND_OFFS):
                    rule.field.left_out(f"This rule is for `{rule.tool}`, which is built into Claude Code.")

    def note_unused_files(self) -> None:
        for folder in ("commands", "rules", "output-styles"):
            if self.source.is_folder and self.source.exists(self.home + folder):
                self.source.note(self.home + folder, 1, "left out", "This folder has no counterpart here.")
        for path in self.source.files("/skill.md"):
            if path not in self.source.texts:
                self.source.note(path, 1, "left out", "No agent lists this skill under `skills`.")

    def memory_file(self) -> str | None:
        """The path of the project's CLAUDE.md, if it has one."""
        paths = ("CLAUDE.md", f"{self.home}CLAUDE.md") if self.source.is_folder else ()
        return next(filter(self.source.exists, paths), None)

    def add_lead(self, first: SourceField) -> DraftAgent:
        """Add an agent that stands for the main conversation, which has no file."""
        lead = self.draft.agent("main", first)
        lead.description = "Passes each request to a specialist"
        lead.prompt = _LEAD_PROMPT
        lead.model = self.default
        if path := self.memory_file():
            with self.source.skip_if_unusable(path):
                lead.prompt = self.source.text(path)
                message = f"This is the prompt of `{lead.name}` alone. Files that it names with `@` were not read."
                self.source.note(path, 1, "approximated", message)
        first.approximated(f"`{lead.name}` was added to call the agents, as Claude Code's main conversation does.")
        self.grant_servers(lead, SourceField(first.excerpt), self.servers)
        return lead

    def read_agent(self, matter: SourceField, prompt: str) -> DraftAgent:
        stem = posixpath.basename(matter.excerpt.path).rpartition(".")[0]
        agent = self.draft.agent(matter["name"].word or stem, matter["name"])
        agent.prompt = prompt
        description = matter["description"]
        if description.is_text:
            agent.description = description.text.replace("\\n", "\n")
        elif description:
            description.left_out("`description` is not text.")
        agent.model = self.read_model(matter["model"])
        agent.settings["thinking"] = thinking(matter["effort"])
        max_turns = int(matter["maxTurns"].number)
        if max_turns > 0:
            agent.settings["max_iterations"] = max_turns
        servers = dict(self.servers)
        for entry in matter["mcpServers"].items():
            if entry.is_mapping:
                for spec in entry.entries().values():
                    servers |= self.read_server(spec)
            elif entry.word not in servers:
                entry.left_out(f"The MCP server `{entry.word}` is not defined in the source.")
        self.grant_servers(agent, matter, servers)
        names = [self.read_skill(rule.text, rule.field) for rule in _rules(matter["skills"])]
        skills = [{"name": name, "auto_load": True} for name in dict.fromkeys(names) if name]
        if skills:
            agent.options["skills"] = skills
        matter.leave_out(_LEFT_OUT)
        return agent

    def read_model(self, field: SourceField) -> DraftModel:
        name = field.word.lower()
        if name in ("", "inherit", "default"):
            return self.default
        if name in CLAUDE:
            field.approximated(f"The alias `{name}` became `anthropic/{CLAUDE[name]}`.")
        elif not re.fullmatch(r"claude-[\w.-]+", name):
            field.left_out(f"The model `{field.word}` is not known, so `{self.default.interface['model']}` is used.")
            return self.default
        return DraftModel(name, {"model": f"anthropic/{CLAUDE.get(name, name)}"})

    def read_server(self, spec: SourceField) -> dict[str, str]:
        """Add an MCP server, and return its new name by its name in the source. Empty if it cannot be used."""
        kind = spec["type"].word
        if spec["url"]:
            return {spec.name: remote_server(self.draft, spec, spec.name, sse=kind == "sse")}
        name = local_server(self.draft, spec, spec.name)
        return {spec.name: name} if name else {}

    def grant_servers(self, agent: DraftAgent, matter: SourceField, servers: dict[str, str]) -> None:
        """Give an agent the MCP servers that its `tools` allow, under the project's permissions."""
        listed = matter["tools"] or matter["allowedTools"]
        allowed = _rules(listed) if listed else [_Rule("*", matter)]
        denied = self.denied_to(matter)
        mode = matter["permissionMode"]
        for file in reversed(self.settings):
            default_mode = file["permissions"]["defaultMode"]  # read in any case, so that it counts as handled
            mode = mode or default_mode
        for source_name, server in servers.items():
            only = _server_patterns(allowed, source_name)
            denied_patterns = _server_patterns(denied, source_name)
            if not only or "*" in denied_patterns:
                continue
            access = ServerAccess(only=None if "*" in only else only)
            access.denied = denied_patterns
            access.always_asked = _server_patterns(self.permissions["ask"], source_name)
            unconditional = [rule for rule in self.permissions["allow"] if "(" not in rule.text]
            access.unasked = _server_patterns(unconditional, source_name)
            access.ask = "*" not in access.unasked
            if mode.word.lower() == "plan":
                access.denied = ["*"]
                mode.note(
                    "to do", f"Read-only tools cannot be told apart here, so all of `{server}` is off in plan mode."
                )
            agent.grant(server, access)
        if mode.word.lower() not in ("", "default"):
            mode.approximated(
                f"There is no `{mode.word}` mode. An MCP call needs approval unless the settings allow it."
            )
        for holder in (matter, *self.settings):
            agent.ask_instead_of(holder["hooks"])
        for rule in _rules(matter["disallowedTools"]):
            if rule.text == "AskUserQuestion":
                rule.field.note(
                    "to do", "This agent can ask here. Set `subagent_questions: none` in its parent to stop that."
                )
        if matter:
            _note_missing_tools(listed or matter, allowed, servers)

    def read_skill(self, name: str, field: SourceField) -> str | None:
        """Add a skill if it is new, and return its name here. None, with a note, if it cannot be read."""
        if name not in self.skills:
            path = f"{self.home}skills/{name}/SKILL.md"
            try:
                if not (self.source.is_folder and re.fullmatch(r"\w[\w.-]*", name)):
                    raise UnusableFile(path, "It is not in the source.")
                matter, text = read_markdown(self.source, path)
            except UnusableFile as error:
                field.left_out(f"The skill `{name}` was not read. {error.cause}")
                return None
            self.skills[name] = self.skill_names.claim(name)
            description = matter["description"].word or matter["name"].word or name
            self.draft.skills[self.skills[name]] = DraftSkill(description, text)
            matter.accept("name")
            if any(file.name != "SKILL.md" for file in (self.source.root / path).parent.iterdir()):
                matter.left_out("The other files in this skill's folder were not copied.")
        return self.skills[name]


def _rules(field: SourceField) -> list[_Rule]:
    """Read a list, or names with commas or spaces between them. What is neither grants nothing."""
    rules = []
    for item in field.items():
        if item.is_text:
            rules += [_Rule(text, item) for text in _TOOL.findall(item.text) if text != "-"]
        else:
            item.left_out(f"`{field.name}` must be a list of names.")
    return rules


def _agents_in(rule: str) -> list[str]:
    """The names in a rule such as `Agent(a, b)`. Any other rule has none."""
    found = re.fullmatch(r"(?:Agent|Task)\((.*)\)", rule)
    return [name.strip() for name in found[1].split(",")] if found else []


def _denies(rules: list[_Rule], agent: str) -> bool:
    """Whether one of these denying rules covers calling the agent."""
    for rule in rules:
        names = _agents_in(rule.text)
        if rule.text in _HAND_OFFS or agent in names or "*" in names:
            return True
    return False


def _server_patterns(rules: list[_Rule], server: str) -> list[str]:
    """The rules as patterns of one server's own tool names.

    For `git`, `mcp__git__log` is `log`, and `mcp__git` is `*`.
    """
    patterns = []
    prefix = "mcp__" + re.sub(r"[^\w-]", "_", server).lower()
    for rule in rules:
        name = rule.tool
        if name.lower().startswith(f"{prefix}__"):
            patterns.append(name[len(prefix) + 2 :])
        elif fnmatchcase(prefix, name.lower()):
            patterns.append("*")
        elif name.lower().startswith("mcp__*__"):
            patterns.append(name[len("mcp__*__") :])
    return patterns


def _note_missing_tools(field: SourceField, rules: list[_Rule], servers: dict[str, str]) -> None:
    """Report the tools of an agent that have no counterpart here."""
    if any(rule.text == "*" for rule in rules):
        field.left_out("This agent has all of Claude Code's own tools, such as `Read` and `Bash`. Here it has none.")
        return
    missing = []
    for rule in rules:
        is_built_in = bool(_agents_in(rule.text)) or rule.text == "AskUserQuestion"
        if not is_built_in and not any(_server_patterns([rule], server) for server in servers):
            missing.append(f"`{rule.text}`")
    if missing:
        field.left_out(f"Neither built in here nor on an MCP server of the source: {', '.join(missing)}.")
