"""Claude Code sub-agents, with the MCP servers, permissions and skills of their project."""

import posixpath
import re
from fnmatch import fnmatchcase

from studio.errors import StudioError
from studio.importers.draft import Draft, DraftAgent, DraftModel, NameAllocator, ServerAccess, thinking
from studio.importers.fields import Excerpt, SourceField
from studio.importers.front_matter import read_markdown
from studio.importers.servers import limited_to, local_server, remote_server
from studio.importers.source import UnusableFile
from studio.project.model_suggestions import CLAUDE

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
_TOOL = re.compile(r"[^\s,()\[\]\"']+(?:\([^()]*\))?")
_Rule = tuple[str, SourceField]


def read(draft: Draft) -> bool:
    """Whether the source holds any."""
    source = draft.source
    paths = source.files(".md")
    homes = [f"/{source.root.name}/{path}".lower() for path in paths]
    at_home = [path for path, home in zip(paths, homes, strict=True) if "/.claude/agents/" in home]
    expected = bool(at_home) or not source.is_folder or source.root.name == "agents"
    files = []
    for path in at_home or paths:
        with source.passing_over(path):
            if expected or _looks_like_an_agent(path, source.text(path)):
                files.append(read_markdown(source, path))
    if files:
        _Reader(draft).read(files)
    return bool(files)


def _looks_like_an_agent(path: str, text: str) -> bool:
    if posixpath.basename(path) == "SKILL.md" or not text.lstrip().startswith("---"):
        return False
    matter = text.lstrip()[3:].partition("\n---")[0].lower()
    return "\nname:" in matter and "\ndescription:" in matter


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.source = draft, draft.source
        self.home = "" if self.source.root.name == ".claude" else ".claude/"
        self.settings = [self.beside(f"{self.home}{name}.json") for name in ("settings", "settings.local")]
        self.permissions = {
            verdict: [rule for file in self.settings for rule in _rules(file["permissions"][verdict])]
            for verdict in ("allow", "ask", "deny")
        }
        turned_off = {name for file in self.settings for name in file["disabledMcpjsonServers"].words}
        self.servers: dict[str, str] = {}  # ours, by the source's name
        for name, spec in self.beside(".mcp.json")["mcpServers"].entries().items():
            if name in turned_off:
                spec.left_out(f"The settings turn the MCP server `{name}` off.")
            else:
                self.servers |= self.server(spec)
        self.skills: dict[str, str] = {}
        self.skill_names = NameAllocator("skill", "readme")
        self.default = DraftModel("sonnet", {"model": f"anthropic/{CLAUDE['sonnet']}"})
        for file in self.settings:
            self.default = self.model(file["model"])
            file["$schema"]
            file.leave_out({"hooks": _LEFT_OUT["hooks"]})

    def beside(self, path: str) -> SourceField:
        """A file of the project. One that cannot be read stops the import, as it may hold restrictions."""
        if self.source.is_folder and self.source.exists(path):
            try:
                return self.source.yaml(path)
            except UnusableFile as error:
                raise StudioError(f"{error} Mend this file, or import the `agents` folder without it.") from None
        return SourceField(Excerpt(self.source, path, ""))

    def read(self, files: list[tuple[SourceField, str]]) -> None:
        lead = self.lead(files[0][0]) if len(files) > 1 or self.memory_file() else None
        agents = [(self.agent(matter, prompt), matter) for matter, prompt in files]
        by_name = {matter["name"].word: agent for agent, matter in reversed(agents)}
        denied = self.permissions["deny"]
        for agent, matter in agents:
            if _denies(denied, matter["name"].word):
                matter["name"].left_out("The settings deny this agent, so no other agent can call it.")
            elif lead:
                lead.link(agent, agent.origin, "task")
            for rule, field in _rules(matter["tools"]):
                for name in _agents_in(rule):
                    if name in by_name and not _denies([*denied, *_rules(matter["disallowedTools"])], name):
                        agent.link(by_name[name], field, "task")
                    else:
                        field.left_out(f"The agent `{name}` is not in the source, or is denied.")
        for verdict, rules in self.permissions.items():
            for rule, field in rules:
                tool = rule.partition("(")[0]
                if tool in _HAND_OFFS and verdict == "ask":
                    field.note("to do", "Asking before a hand-off needs a `pre_tool_call` hook here.")
                elif not (tool.startswith("mcp__") or tool in _HAND_OFFS):
                    field.left_out(f"This rule is for `{tool}`, which is built into Claude Code.")
        for folder in ("commands", "rules", "output-styles"):
            if self.source.is_folder and self.source.exists(self.home + folder):
                self.source.note(self.home + folder, 1, "left out", "This folder has no counterpart here.")
        for path in self.source.files("/skill.md"):
            if path not in self.source.texts:
                self.source.note(path, 1, "left out", "No agent lists this skill under `skills`.")

    def memory_file(self) -> str | None:
        paths = ("CLAUDE.md", f"{self.home}CLAUDE.md") if self.source.is_folder else ()
        return next(filter(self.source.exists, paths), None)

    def lead(self, first: SourceField) -> DraftAgent:
        """Stands for the main conversation, which has no file."""
        lead = self.draft.agent("main", first)
        lead.description, lead.prompt, lead.model = "Passes each request to a specialist", _LEAD_PROMPT, self.default
        if path := self.memory_file():
            with self.source.passing_over(path):
                lead.prompt = self.source.text(path)
                message = f"This is the prompt of `{lead.name}` alone. Files that it names with `@` were not read."
                self.source.note(path, 1, "approximated", message)
        first.approximated(f"`{lead.name}` was added to call the agents, as Claude Code's main conversation does.")
        self.grant(lead, SourceField(first.passage), self.servers)
        return lead

    def agent(self, matter: SourceField, prompt: str) -> DraftAgent:
        stem = posixpath.basename(matter.passage.path).rpartition(".")[0]
        agent = self.draft.agent(matter["name"].word or stem, matter["name"])
        agent.prompt = prompt
        if (description := matter["description"]).is_text:
            agent.description = description.text.replace("\\n", "\n")
        elif description:
            description.left_out("`description` is not text.")
        agent.model = self.model(matter["model"])
        agent.settings["thinking"] = thinking(matter["effort"])
        if (most := int(matter["maxTurns"].number)) > 0:
            agent.settings["max_iterations"] = most
        servers = dict(self.servers)
        for entry in matter["mcpServers"].items():
            if entry.is_mapping:
                for spec in entry.entries().values():
                    servers |= self.server(spec)
            elif entry.word not in servers:
                entry.left_out(f"The MCP server `{entry.word}` is not defined in the source.")
        self.grant(agent, matter, servers)
        if skills := [name for rule in _rules(matter["skills"]) if (name := self.skill(*rule))]:
            agent.options["skills"] = [{"name": name, "auto_load": True} for name in dict.fromkeys(skills)]
        matter.leave_out(_LEFT_OUT)
        return agent

    def model(self, field: SourceField) -> DraftModel:
        name = field.word.lower()
        if name in ("", "inherit", "default"):
            return self.default
        if name in CLAUDE:
            field.approximated(f"The alias `{name}` became `anthropic/{CLAUDE[name]}`.")
        elif not re.fullmatch(r"claude-[\w.-]+", name):
            field.left_out(f"The model `{field.word}` is not known, so `{self.default.interface['model']}` is used.")
            return self.default
        return DraftModel(name, {"model": f"anthropic/{CLAUDE.get(name, name)}"})

    def server(self, spec: SourceField) -> dict[str, str]:
        kind = spec["type"].word
        if spec["url"]:
            return {spec.name: remote_server(self.draft, spec, spec.name, kind == "sse")}
        name = local_server(self.draft, spec, spec.name)
        return {spec.name: name} if name else {}

    def grant(self, agent: DraftAgent, matter: SourceField, servers: dict[str, str]) -> None:
        listed = matter["tools"] or matter["allowedTools"]
        allowed, denied = _rules(listed), [*_rules(matter["disallowedTools"]), *self.permissions["deny"]]
        mode = matter["permissionMode"]
        for file in reversed(self.settings):
            default_mode = file["permissions"]["defaultMode"]
            mode = mode or default_mode
        for theirs, server in servers.items():
            only = _of_server(allowed, theirs) if listed else ["*"]
            unasked = _of_server([rule for rule in self.permissions["allow"] if "(" not in rule[0]], theirs)
            if not only or "*" in _of_server(denied, theirs):
                continue
            access = ServerAccess() if "*" in only else limited_to(only, listed)
            access.denied, access.always_asked = _of_server(denied, theirs), _of_server(self.permissions["ask"], theirs)
            access.ask, access.unasked = "*" not in unasked, unasked
            if mode.word.lower() == "plan":
                access.denied = ["*"]
                mode.note(
                    "to do", f"Read-only tools cannot be told apart here, so all of `{server}` is off in plan mode."
                )
            agent.give(server, access)
        if mode.word.lower() not in ("", "default"):
            mode.approximated(
                f"There is no `{mode.word}` mode. An MCP call needs approval unless the settings allow it."
            )
        for hooks in (matter["hooks"], *(file["hooks"] for file in self.settings)):
            agent.ask_instead_of(hooks)
        for rule, field in _rules(matter["disallowedTools"]):
            if rule == "AskUserQuestion":
                field.note(
                    "to do", "This agent can ask here. Set `subagent_questions: none` in its parent to stop that."
                )
        if matter:
            _note_missing_tools(listed or matter, allowed if listed else [("*", matter)], servers)

    def skill(self, name: str, field: SourceField) -> str | None:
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
            self.draft.skills[self.skills[name]] = matter["description"].word or matter["name"].word or name, text
            matter["name"]
            if any(file.name != "SKILL.md" for file in (self.source.root / path).parent.iterdir()):
                matter.left_out("The other files in this skill's folder were not copied.")
        return self.skills[name]


def _rules(field: SourceField) -> list[_Rule]:
    """A list, or names with commas or spaces between them. What is neither grants nothing."""
    rules = []
    for item in field.items():
        if item.is_text:
            rules += [(rule, item) for rule in _TOOL.findall(item.text) if rule != "-"]
        else:
            item.left_out(f"`{field.name}` must be a list of names.")
    return rules


def _agents_in(rule: str) -> list[str]:
    found = re.fullmatch(r"(?:Agent|Task)\((.*)\)", rule)
    return [name.strip() for name in found[1].split(",")] if found else []


def _denies(rules: list[_Rule], agent: str) -> bool:
    return any(rule in _HAND_OFFS or {agent, "*"} & set(_agents_in(rule)) for rule, _ in rules)


def _of_server(rules: list[_Rule], server: str) -> list[str]:
    """The patterns of that server's own tool names."""
    patterns = []
    prefix = "mcp__" + re.sub(r"[^\w-]", "_", server).lower()
    for rule, _ in rules:
        name = rule.partition("(")[0]
        if name.lower().startswith(f"{prefix}__"):
            patterns.append(name[len(prefix) + 2 :])
        elif fnmatchcase(prefix, name.lower()):
            patterns.append("*")
        elif name.lower().startswith("mcp__*__"):
            patterns.append(name[len("mcp__*__") :])
    return patterns


def _note_missing_tools(field: SourceField, rules: list[_Rule], servers: dict[str, str]) -> None:
    missing = [
        f"`{rule}`"
        for rule, place in rules
        if not (_agents_in(rule) or rule == "AskUserQuestion" or any(_of_server([(rule, place)], s) for s in servers))
    ]
    if any(rule == "*" for rule, _ in rules):
        field.left_out("This agent has all of Claude Code's own tools, such as `Read` and `Bash`. Here it has none.")
    elif missing:
        field.left_out(f"Neither built in here nor on an MCP server of the source: {', '.join(missing)}.")
