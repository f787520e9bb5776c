"""Docker cagent YAML: a whole team in one file."""

import re
from fnmatch import fnmatchcase

from studio.importers.cagent_models import CagentModels
from studio.importers.draft import Draft, DraftAgent, ServerAccess, called_agents
from studio.importers.fields import SourceField
from studio.importers.servers import add_server, local_server, remote_server, settings

_BUDGETS = {"max_cost": "max_cost", "max_tokens": "max_tokens_total", "max_time": "timeout"}
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_NO_SEARCH = "put the documents in the agent's `References/` as Markdown, and set `search_reference`."
_LEFT_OUT = {
    "welcome_message": "a chat starts empty.",
    "commands": "there are no named prompts here.",
    "add_environment_info": "the prompt says nothing of the machine. A `step_start` hook can add context.",
    "num_history_items": "the whole history is sent. See `lean_history` and compaction.",
    "code_mode_tools": "tools are called one by one.",
    "add_description_parameter": "tools keep their own parameters.",
    "skills": "copy the skills to `team/AI/Skills/`, and list them under `skills`.",
    "hooks": "shell hooks are not carried over. Write them as flows under `hooks`.",
    "rag": _NO_SEARCH,
}


def recognises(document: SourceField) -> bool:
    """Whether a YAML file is a cagent team."""
    agents = document.entries().get("agents") if document.is_mapping else None
    if not agents or not agents.is_mapping:
        return False
    return any(spec.has("model", "instruction", "instruction_file") for spec in agents.entries().values())


def read(draft: Draft, document: SourceField) -> None:
    """Add a cagent file's team to the draft."""
    _CagentReader(draft, document).read()


class _CagentReader:
    def __init__(self, draft: Draft, document: SourceField) -> None:
        self.draft = draft
        self.document = document
        self.models = CagentModels(draft, document)
        self.definitions = document["mcps"].entries()
        self.unused = dict(self.definitions)
        self.budgets = document["budgets"].entries()

    def read(self) -> None:
        document = self.document
        specs = sorted(document["agents"].entries().values(), key=lambda spec: spec.name != "root")
        agents = {spec.name: self.read_agent(spec) for spec in specs}
        for spec in specs:
            self.read_links(agents[spec.name], spec, agents)
        called = called_agents(agents.values())
        for agent in agents.values():
            if agent not in called or agent.origin is specs[0]:
                _apply_budget(agent, document["budget"])
            self.apply_permissions(agent)
        self.models.note_unused()
        for definition in self.unused.values():
            definition.left_out(f"No agent uses the MCP server `{definition.name}`.")
        document.accept("version")
        document.leave_out({"metadata": "a project has no such fields. A README can hold them.", "rag": _NO_SEARCH})

    def read_agent(self, spec: SourceField) -> DraftAgent:
        agent = self.draft.agent(spec.name, spec)
        agent.description = spec["description"].text
        agent.prompt = "\n\n".join(part.text for part in spec["instruction"].items())
        if "${" in agent.prompt:
            spec["instruction"].approximated("`${…}` stays text in a prompt. A `step_start` hook can add context.")
        for field in (*spec["instruction_file"].items(), *spec["add_prompt_files"].items()):
            if path := self.draft.source.named_file(field):
                _append_to_prompt(agent, self.draft.source.text(path))
                field.approximated(f"The text of `{field.word}` was copied into the prompt.")
        self.models.assign(agent, spec)
        max_iterations = int(spec["max_iterations"].number)
        if max_iterations > 0:
            agent.settings["max_iterations"] = max_iterations
        if spec["add_date"].flag:
            agent.tools.append("current_datetime")
            spec["add_date"].approximated("The date is not in the prompt. The agent can call `current_datetime`.")
        if output := spec["structured_output"]:
            agent.set_schema(output, output["schema"].data)
            output.accept("strict")  # every answer is checked against the schema
            output.leave_out(dict.fromkeys(("name", "description"), "only the schema is sent."))
        for toolset in spec["toolsets"].items():
            self.read_toolset(agent, toolset, spec["readonly"])
        for name in spec["budgets"].items():
            if name.word not in self.budgets:
                raise name.error(f"names `{name.word}`, which is not under `budgets`")
            _apply_budget(agent, self.budgets[name.word])
        spec.leave_out(_LEFT_OUT)
        return agent

    def read_links(self, agent: DraftAgent, spec: SourceField, agents: dict[str, DraftAgent]) -> None:
        for key, tool in (("sub_agents", "transfer_task"), ("handoffs", "handoff")):
            if spec[key] and self.has_rule(spec, "deny", tool):
                spec[key].left_out(f"`permissions` denies `{tool}`, so these agents cannot be called from here.")
                continue
            if spec[key] and self.has_rule(spec, "ask", tool):
                spec[key].note("to do", f"`permissions` asks before `{tool}`. Here that needs a `pre_tool_call` hook.")
            for name in spec[key].items():
                if name.word not in agents:
                    name.left_out(f"`{name.word}` is not an agent of this file, and nothing is fetched.")
                    continue
                agent.link(agents[name.word], name, "task" if key == "sub_agents" else "delegate")
        if spec["handoffs"].items():
            spec["handoffs"].approximated(
                "A handoff is `delegate`: the agent gets a goal, not the chat, and the next turn starts at the top."
            )

    def has_rule(self, spec: SourceField, verdict: str, tool: str) -> bool:
        """Whether the file's or the agent's `permissions` give this verdict on a tool."""
        rules = [*self.document["permissions"][verdict].words, *spec["permissions"][verdict].words]
        return any(fnmatchcase(tool, rule.partition(":")[0].lower()) for rule in rules)

    def read_toolset(self, agent: DraftAgent, toolset: SourceField, readonly: SourceField) -> None:
        kind = toolset["type"].word.lower()
        if kind == "mcp":
            self.read_server(agent, toolset, readonly)
            return
        if kind == "user_prompt":
            toolset.approximated("The `user_prompt` toolset is `ask_user` here, which every agent has.")
        elif kind == "background_agents":
            agent.options["background_tasks"] = True
            toolset.approximated("`background_agents` became `background_tasks`, whose tools have other names.")
        else:
            advice = {
                "think": "`thinking` lets the model reason.",
                "todo": "`planning` gives a top-level agent a list.",
            }
            default = "Write its tools as flows, or add an MCP server that has them."
            toolset.left_out(f"The `{kind}` toolset is built into cagent. {advice.get(kind, default)}")
            toolset.unread.clear()

    def read_server(self, agent: DraftAgent, toolset: SourceField, readonly: SourceField) -> None:
        spec = toolset
        name = toolset["name"].word
        reference = toolset["ref"].word
        if reference in self.definitions:
            spec = self.definitions[reference]
            name = reference
            self.unused.pop(reference, None)
        env = toolset["env"] or spec["env"]
        if spec is not toolset and toolset["env"] and spec["env"]:
            spec["env"].left_out(f"`{agent.name}` has its own `env` for this server, which replaces this one.")
        server = self.connection(spec, name, env)
        only = toolset["tools"] or spec["tools"]
        instruction = toolset["instruction"] or spec["instruction"]
        own_readonly = toolset["readonly"] or spec["readonly"]
        spec.accept("tools", "instruction", "readonly")  # also where the toolset overrides them
        if server is None:
            return
        access = ServerAccess(only=only.words or None)
        for field in (readonly, own_readonly):
            if field.flag:
                access.denied = ["*"]
                field.note(
                    "to do", f"Read-only tools cannot be told apart here, so all of `{server}` is off for this agent."
                )
        agent.grant(server, access)
        if instruction:
            _append_to_prompt(agent, instruction.text.replace("{ORIGINAL_INSTRUCTIONS}", "").lstrip("\n"))
            instruction.approximated("The toolset's instruction was added to the end of the prompt.")
        toolset.approximated(
            f"cagent asks before a tool that is not marked read-only. Here every call to `{server}` needs approval,"
            " unless `permissions` allows it."
        )

    def connection(self, spec: SourceField, name: str, env: SourceField) -> str | None:
        """Add a server that is remote, local or run by Docker's gateway, and return its name."""
        if remote := spec["remote"]:
            return remote_server(self.draft, remote, name, sse=remote["transport_type"].word == "sse")
        reference = spec["ref"]
        if not reference:
            return local_server(self.draft, spec, name, env)
        if not re.fullmatch(r"docker:\w[\w.-]*", reference.word):
            raise reference.error(f"names `{reference.word}`, which is neither under `mcps` nor written `docker:name`")
        server = reference.word.removeprefix("docker:")
        reference.note(
            "to do", f"Docker's MCP gateway runs `{server}`. Set its secrets and options in the MCP Toolkit."
        )
        spec.leave_out({"config": "set the server's options in Docker's MCP Toolkit."})
        command = ["docker", "mcp", "gateway", "run", "--servers", server]
        return add_server(self.draft, name or server, {"command": command, "env": settings(self.draft, env, server)})

    def apply_permissions(self, agent: DraftAgent) -> None:
        """Make every MCP call need approval, then apply the file's and the agent's `permissions`."""
        for access in agent.servers.values():
            access.ask = True
        for permissions in (self.document["permissions"], agent.origin["permissions"]):
            for verdict in ("allow", "ask", "deny"):
                for rule in permissions[verdict].items():
                    _apply_rule(agent, verdict, rule)
        agent.ask_instead_of(agent.origin["hooks"])


def _apply_rule(agent: DraftAgent, verdict: str, rule: SourceField) -> None:
    """Apply one rule to each of an agent's servers. One on arguments cannot be stated here, so it is made stricter."""
    tool, *conditions = re.split(r":(?=[^:=]+=)", rule.word)
    if conditions and verdict == "allow":
        rule.left_out("This rule depends on arguments, so such calls still need approval.")
        return
    if conditions:
        rule.approximated(f"This rule depends on arguments. Here it covers any MCP call to `{tool}`.")
    for server, access in agent.servers.items():
        # cagent ignores letter case, and knows a named toolset's tools with that name before them.
        unprefixed = re.sub(rf"(?i)^(mcp:[^:]+:|{server}_)", "", tool)
        spellings = [tool, unprefixed, unprefixed.lower()]
        if verdict == "allow":
            access.unasked.append(tool)
        elif verdict == "ask":
            access.always_asked += spellings
        else:
            access.denied += spellings


def _append_to_prompt(agent: DraftAgent, text: str) -> None:
    """Add a paragraph to the prompt."""
    if agent.prompt:
        agent.prompt += "\n" if agent.prompt.endswith("\n") else "\n\n"
    agent.prompt += text


def _apply_budget(agent: DraftAgent, budget: SourceField) -> None:
    """Lower an agent's limits to those of a budget."""
    for key, setting in _BUDGETS.items():
        field = budget[key]
        if not field:
            continue
        value = _seconds(field) if key == "max_time" else field.number
        if value > 0:
            agent.settings[setting] = min(value, agent.settings.get(setting, value))
    if budget:
        budget.approximated(
            "This budget is not shared over a chat. It holds for each run of an agent and all below it."
        )


def _seconds(field: SourceField) -> float:
    """Read a duration such as `1h30m`, or a plain number of seconds."""
    parts = re.findall(r"(\d{1,9}(?:\.\d+)?)(ms|[hms])", field.word)
    if "".join(amount + unit for amount, unit in parts) != field.word:
        return field.number
    total = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    return int(total) if total == int(total) else total
