"""Google ADK agent configs: one YAML file for each agent."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from studio.importers.draft import Draft, DraftAgent, DraftModel, ServerAccess, called_agents, thinking
from studio.importers.fields import SourceField
from studio.importers.servers import local_server, remote_server
from studio.project.definitions import Invoke
from studio.project.loading.agent_builder import DEFAULT_SETTINGS
from studio.project.model_suggestions import GEMINI
from studio.util.lazy import lazy_pattern

_DEFAULT_MODEL = GEMINI[0]
_PARAMS = {name: name for name in ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")}
_PARAMS["max_output_tokens"] = "max_tokens"
_WORKFLOW_PROMPTS = {
    "SequentialAgent": "Call these sub-agents with `task`, one at a time and in this order:",
    "ParallelAgent": "Call all of these sub-agents with `task`, in one reply:",
    "LoopAgent": "Call these sub-agents with `task`, one at a time and in this order, round after round:",
}
_CALLBACKS = {
    "before_agent_callbacks": "Write it as a `step_start` hook.",
    "after_agent_callbacks": "Write it as a `step_end` hook.",
    "before_tool_callbacks": "Write it as a `pre_tool_call` hook.",
    "after_tool_callbacks": "Write it as a `post_tool_call` hook.",
    "before_model_callbacks": "No hook runs before a model call.",
    "after_model_callbacks": "No hook runs after a model call.",
}
_STATE = lazy_pattern(r"\{((?:\w+[:.])?[A-Za-z_]\w*)\??\}")


class _Call(NamedTuple):
    """One config's reference to another. It becomes a link once both are agents."""

    parent: SourceField
    child: SourceField
    origin: SourceField
    invoke: Invoke
    as_tool: bool = False


def recognises(document: SourceField) -> bool:
    """Whether a YAML file is an ADK agent config."""
    return document.has("name") and document.has("instruction", "static_instruction", "agent_class", "sub_agents")


def read(draft: Draft, configs: list[SourceField]) -> None:
    """Add the agents of these configs, and of those that they name, to the draft."""
    _AdkReader(draft).read(configs)


class _AdkReader:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.configs: dict[str, SourceField] = {}
        self.queue: list[SourceField] = []
        self.steps: dict[SourceField, list[SourceField]] = {}  # of each workflow agent
        self.calls: list[_Call] = []

    def read(self, configs: list[SourceField]) -> None:
        self.queue = sorted(configs, key=lambda config: not config.name.startswith("root_agent."))
        self.configs = {config.excerpt.path: config for config in configs}
        agents: dict[SourceField, DraftAgent] = {}
        for config in self.queue:  # it grows as configs name other files
            if agent := self.read_agent(config):
                agents[config] = agent
        parents: dict[SourceField, SourceField] = {}
        for call in self.calls:
            if call.parent in agents and call.child in agents:
                agents[call.parent].link(agents[call.child], call.origin, call.invoke, call.as_tool)
                if not call.as_tool:
                    parents.setdefault(call.child, call.parent)
        for config, agent in agents.items():
            self.read_model(agent, config, self.model_owner(config, parents))
            if _class_of(config) in _WORKFLOW_PROMPTS:
                steps = [step for step in self.steps.get(config, ()) if step in agents]
                _coordinate(agent, config, [(agents[step].name, step["output_key"].word) for step in steps])
        # The agents that a chat can start with come first.
        called = called_agents(agents.values())
        self.draft.agents.sort(
            key=lambda agent: agent in called and not agent.origin.excerpt.path.endswith("root_agent.yaml")
        )

    def read_agent(self, config: SourceField) -> DraftAgent | None:
        kind = _class_of(config)
        for reference in config["sub_agents"].items():
            if child := self.follow(reference):
                returns = kind in _WORKFLOW_PROMPTS or child["mode"].word in ("task", "single_turn")
                self.calls.append(_Call(config, child, reference, "task" if returns else "delegate"))
                if kind in _WORKFLOW_PROMPTS:
                    self.steps.setdefault(config, []).append(child)
                if not returns:
                    _note_transfer(reference, child)
        if kind not in ("LlmAgent", "DraftAgent", *_WORKFLOW_PROMPTS):
            if not config["instruction"]:
                self.skip(config)
                return None
            config["agent_class"].approximated(f"The Python class `{kind}` is not carried over. This is a plain agent.")
        agent = self.draft.agent(config["name"].word or config.name.rpartition(".")[0], config["name"])
        agent.description = config["description"].text
        agent.prompt = _prompt(config)
        for tool in config["tools"].items():
            self.read_tool(agent, config, tool)
        for key, advice in _CALLBACKS.items():
            for callback in config[key].items():
                callback.left_out(f"The callback `{_code_name(callback)}` is Python for ADK. {advice}")
        agent.ask_instead_of(config["before_tool_callbacks"])
        self.read_schema(agent, config["output_schema"])
        config.leave_out(
            {
                "input_schema": "a sub-agent is given its goal as text. `inputs` names required values.",
                "output_schema_code": "it names a Python class. Write its JSON Schema under `output_schema`.",
                "output_key": "there is no session state here. The answer goes to the caller.",
            }
        )
        if config["include_contents"].word.lower() == "none":
            config["include_contents"].approximated(
                "A sub-agent sees only its goal, but a top-level agent sees the chat."
            )
        # These count where the agent is named as a sub-agent.
        config.accept("mode", "disallow_transfer_to_parent", "disallow_transfer_to_peers")
        return agent

    def skip(self, config: SourceField) -> None:
        """Leave out an agent whose behaviour is code. The agents that it names are still imported."""
        config["agent_class"].left_out(
            f"`{config['name'].word}` is a `{_class_of(config)}`, whose steps are code or a graph, so it was not"
            " imported. Any agents that it names are top-level agents here."
        )
        for node in _leaves(config["edges"]):
            if node.word.endswith((".yaml", ".yml")):
                self.load(node)
        config.unread.clear()

    def follow(self, reference: SourceField) -> SourceField | None:
        """The config that a reference to an agent names. None, with a note, if that is Python or cannot be read."""
        if reference.is_text:
            return self.load(reference)
        if reference["config_path"]:
            return self.load(reference["config_path"])
        reference.left_out(f"The agent `{reference['code'].word}` is defined in Python. Write it as an agent file.")
        return None

    def load(self, reference: SourceField) -> SourceField | None:
        """The config at the path that a field holds, queued for reading if it is new."""
        path = self.draft.source.named_file(reference)
        if path is not None and path not in self.configs:
            self.configs[path] = self.draft.source.yaml(path)
            self.queue.append(self.configs[path])
            if not self.configs[path].has("name"):
                raise reference.error(f"names {path}, which is not an agent config: it has no `name`")
        return None if path is None else self.configs[path]

    def read_tool(self, agent: DraftAgent, config: SourceField, tool: SourceField) -> None:
        name = _code_name(tool)
        kind = name.rpartition(".")[2].lower()
        if kind == "agenttool" and not tool.is_text:
            arguments = tool["args"]
            arguments.leave_out({"skip_summarization": "the caller reads the answer and words its own reply."})
            if child := self.follow(arguments["agent"]):
                self.calls.append(_Call(config, child, tool, "task", as_tool=True))
        elif kind == "mcptoolset" and not tool.is_text:
            self.read_server(agent, tool["args"])
        elif name == "exit_loop":
            tool.left_out("There is no `exit_loop`. Change the prompt so that the agent says when the work is done.")
        elif name == "get_user_choice":
            tool.approximated("`get_user_choice` is `ask_user` here, which every agent has.")
        else:
            what = "is Python for ADK" if "." in name else "is built into ADK"
            wrapped = ""
            if not tool.is_text and tool["args"].has("func"):
                wrapped = f" of `{tool['args'].data['func']}`"
            tool.left_out(f"The tool `{name}`{wrapped} {what}. Write it as a flow, or add an MCP server that has it.")

    def read_server(self, agent: DraftAgent, arguments: SourceField) -> None:
        sse = arguments["sse_connection_params"]
        local = arguments["stdio_connection_params"]
        name = arguments["tool_name_prefix"].word
        if remote := sse or arguments["streamable_http_connection_params"]:
            server: str | None = remote_server(self.draft, remote, name, sse=bool(sse))
        else:
            server = local_server(self.draft, local["server_params"] or arguments["stdio_server_params"], name)
        (remote or local).leave_out({"timeout": "`tool_timeout` limits each call, to 120 seconds unless you set it."})
        login = "put the server's key in its `headers`, as `${NAME}`."
        arguments.leave_out({"auth_scheme": login, "auth_credential": login})
        only = arguments["tool_filter"]
        confirm = arguments["require_confirmation"]
        if server:
            access = ServerAccess(only=only.words or None)
            access.ask = bool(confirm) and confirm.data is not False
            agent.grant(server, access)

    def read_schema(self, agent: DraftAgent, field: SourceField) -> None:
        if field.has("type", "properties", "anyOf", "$ref"):
            agent.set_schema(field, _json_schema(field.data))
        elif field:
            field.left_out(f"`{field.name}` names a Python class. Write its JSON Schema under `output_schema`.")

    def model_owner(self, config: SourceField, parents: dict[SourceField, SourceField]) -> SourceField:
        """The config whose model an agent runs on: its own, else the nearest above, else the nearest of its steps."""
        owner = config
        seen = {config}
        while not _model_field(owner) and owner in parents and parents[owner] not in seen:
            owner = parents[owner]
            seen.add(owner)
        # A workflow agent has no model in ADK, but needs one here.
        queue = [config]
        seen = {config}
        while queue and not _model_field(owner):
            owner = queue.pop(0)
            unseen = [step for step in self.steps.get(owner, ()) if step not in seen]
            queue += unseen
            seen.update(unseen)
        return owner

    def read_model(self, agent: DraftAgent, config: SourceField, owner: SourceField) -> None:
        """Give an agent the model that `owner` names, with the generation settings of its own config."""
        field = _model_field(owner)
        if not field:
            agent.origin.approximated(f"No model is named, so `{agent.name}` runs on `gemini/{_DEFAULT_MODEL}`.")
        name = field.word if field else _DEFAULT_MODEL
        interface: dict[str, Any] = {"model": _litellm_name(name)}
        if field and name.startswith("projects/"):
            field.note("to do", "This model is on Vertex AI. Check its interface in `studio.yaml`.")
        if base := _model_arguments(owner).get("api_base"):
            interface["api_base"] = self.draft.address(base)
        generation = config["generate_content_config"]
        params: dict[str, Any] = {ours: generation[key].number for key, ours in _PARAMS.items() if generation[key]}
        if generation["stop_sequences"]:
            params["stop"] = [item.text for item in generation["stop_sequences"].items()]
        if generation["safety_settings"]:
            params["safety_settings"] = generation["safety_settings"].data
        if params:
            interface["params"] = params
        thoughts = generation["thinking_config"]
        agent.settings["thinking"] = thinking(thoughts["thinking_level"] or thoughts["thinking_budget"])
        thoughts.accept("include_thoughts")  # the trace shows whatever reasoning comes back
        self.read_schema(agent, generation["response_json_schema"] or generation["response_schema"])
        if "output_schema" in agent.options:
            generation.accept("response_mime_type")
        agent.model = DraftModel(posixpath.basename(name), interface)


def _class_of(config: SourceField) -> str:
    name = config["agent_class"].word or "LlmAgent"
    return name.rpartition(".")[2] if name.startswith("google.adk.") else name


def _code_name(field: SourceField) -> str:
    return field.word if field.is_text else field["name"].word


def _model_arguments(config: SourceField) -> dict[str, SourceField]:
    """The arguments of a model that is built in code, such as `LiteLlm`."""
    code = config["model_code"] or config["model"]
    if not code.is_mapping:
        return {}
    name = code["name"]
    written = code["args"]
    given = written.entries() if written.is_mapping else {item["name"].word: item["value"] for item in written.items()}
    if "model" not in given:
        name.left_out(f"The model `{name.word}` is defined in Python. Set its interface in `studio.yaml`.")
    for key in given.keys() - {"model", "api_base"}:
        given[key].left_out(f"The model's argument `{key}`: set it in `studio.yaml`, and a key through `api_key_env`.")
    return given


def _model_field(config: SourceField) -> SourceField | None:
    """The field that holds the name of a config's model, if it has one."""
    model = config["model"]
    if model.is_text and model.word:
        return model
    return _model_arguments(config).get("model")


def _litellm_name(name: str) -> str:
    if name.startswith("projects/"):
        return f"vertex_ai/{posixpath.basename(name)}"
    name = re.sub(r"^ollama/", "ollama_chat/", name.removeprefix("models/"))
    if "/" in name:
        return name
    if name.startswith("claude"):
        return f"vertex_ai/{name}" if "@" in name else f"anthropic/{name}"
    if re.match("gpt-|o[1-9]", name):
        return f"openai/{name}"
    return f"gemini/{name}"


def _prompt(config: SourceField) -> str:
    instruction = config["instruction"]
    static = config["static_instruction"]
    if names := dict.fromkeys(_STATE.findall(instruction.text)):
        listed = ", ".join(f"`{{{name}}}`" for name in names)
        instruction.approximated(
            f"ADK fills {listed} from session state. Here that stays text, so the goal must say it."
        )
    if static and not static.is_text:
        static.left_out("`static_instruction` is carried over only when it is plain text.")
    return "\n\n".join(field.text for field in (static, instruction) if field.is_text)


def _note_transfer(reference: SourceField, child: SourceField) -> None:
    may_transfer = not (child["disallow_transfer_to_parent"].flag and child["disallow_transfer_to_peers"].flag)
    more = ", and it cannot transfer to its parent or peers. The next turn starts at the top" if may_transfer else ""
    reference.approximated(f"The transfer to `{child['name'].word}` is `delegate`: it gets a goal, not the chat{more}.")


def _coordinate(agent: DraftAgent, config: SourceField, steps: list[tuple[str, str]]) -> None:
    """Give a workflow agent a prompt that says what ADK does in code. `steps` are agents' names and output keys."""
    kind = _class_of(config)
    lines = [_WORKFLOW_PROMPTS[kind], ""]
    for number, (name, output_key) in enumerate(steps, 1):
        known_as = f", whose answer the others know as {{{output_key}}}" if output_key else ""
        lines.append(f"{number}. `{name}`{known_as}")
    if kind == "ParallelAgent":
        lines += ["", "Give each the whole request. Then reply with all of their answers."]
    else:
        lines += ["", "Give each the whole request and all earlier answers. Reply with the last result, word for word."]
    if kind == "LoopAgent":
        rounds = int(config["max_iterations"].number)
        limit = f", or after {rounds} rounds" if rounds > 0 else ""
        lines.append(f"Stop when a sub-agent says that the work is done{limit}.")
        if rounds > 0 and steps:
            agent.settings["max_iterations"] = rounds * len(steps) + 1
    elif len(steps) + 1 > DEFAULT_SETTINGS["max_iterations"]:
        agent.settings["max_iterations"] = len(steps) + 1
    agent.prompt = "\n".join(lines) + "\n"
    config["agent_class"].approximated(f"ADK runs a `{kind}` in code. Here a model is told the order, and may stray.")


def _leaves(field: SourceField) -> Iterator[SourceField]:
    """The texts in a field, at any depth."""
    if field.is_text:
        yield field
        return
    parts = field.entries().values() if field.is_mapping else field.items()
    for part in parts:
        yield from _leaves(part)


def _json_schema(schema: Any) -> Any:
    """Convert Gemini's dialect, which writes types in capitals and `nullable` beside them, to JSON Schema."""
    if isinstance(schema, list):
        return [_json_schema(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {
        key: value if key in ("enum", "const", "default") else _json_schema(value) for key, value in schema.items()
    }
    if isinstance(schema.get("properties"), dict):
        converted["properties"] = {name: _json_schema(part) for name, part in schema["properties"].items()}
    kind = schema.get("type")
    if isinstance(kind, str):
        converted["type"] = [kind.lower(), "null"] if converted.pop("nullable", False) else kind.lower()
    return converted
