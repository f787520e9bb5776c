"""Google ADK agent configs: one YAML file for each agent."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from studio.importers.draft import Draft, DraftAgent, DraftModel, ServerAccess, thinking
from studio.importers.fields import SourceField
from studio.importers.servers import limited_to, local_server, remote_server
from studio.project.definitions import Invoke
from studio.project.loading.agent_builder import DEFAULT_SETTINGS
from studio.project.model_suggestions import GEMINI

_DEFAULT_MODEL = GEMINI[0]
_PARAMS = {name: name for name in ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")}
_PARAMS["max_output_tokens"] = "max_tokens"
_PLANS = {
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
_STATE = re.compile(r"\{((?:\w+[:.])?[A-Za-z_]\w*)\??\}")


def recognises(document: SourceField) -> bool:
    return document.has("name") and document.has("instruction", "static_instruction", "agent_class", "sub_agents")


def read(draft: Draft, configs: list[SourceField]) -> None:
    _Reader(draft).read(configs)


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.configs: dict[str, SourceField] = {}
        self.queue: list[SourceField] = []
        self.steps: dict[SourceField, list[SourceField]] = {}  # of each workflow agent
        self.links: list[
            tuple[SourceField, SourceField, SourceField, Invoke, bool]
        ] = []  # parent, child, place, route, as a tool

    def read(self, configs: list[SourceField]) -> None:
        self.queue = sorted(configs, key=lambda config: not config.name.startswith("root_agent."))
        self.configs = {config.passage.path: config for config in configs}
        agents = {config: agent for config in self.queue if (agent := self.agent(config))}  # the queue grows meanwhile
        parents: dict[SourceField, SourceField] = {}
        for parent, child, origin, invoke, as_tool in self.links:
            if parent in agents and child in agents:
                agents[parent].link(agents[child], origin, invoke, as_tool)
                if not as_tool:
                    parents.setdefault(child, parent)
        for config, agent in agents.items():
            self.model(agent, config, parents)
            if _class_of(config) in _PLANS:
                steps = [step for step in self.steps.get(config, ()) if step in agents]
                _coordinate(agent, config, [(agents[step].name, step["output_key"].word) for step in steps])
        called = {child for agent in agents.values() for child in agent.links}
        self.draft.agents.sort(
            key=lambda agent: agent in called and not agent.origin.passage.path.endswith("root_agent.yaml")
        )

    def agent(self, config: SourceField) -> DraftAgent | None:
        kind = _class_of(config)
        for reference in config["sub_agents"].items():
            if child := self.follow(reference):
                returns = kind in _PLANS or child["mode"].word in ("task", "single_turn")
                self.links.append((config, child, reference, "task" if returns else "delegate", False))
                if kind in _PLANS:
                    self.steps.setdefault(config, []).append(child)
                if not returns:
                    _note_transfer(reference, child)
        if kind not in ("LlmAgent", "DraftAgent", *_PLANS):
            if not config["instruction"]:
                self.pass_over(config)
                return None
            config["agent_class"].approximated(f"The Python class `{kind}` is not carried over. This is a plain agent.")
        agent = self.draft.agent(config["name"].word or config.name.rpartition(".")[0], config["name"])
        agent.description = config["description"].text
        agent.prompt = _prompt(config)
        for tool in config["tools"].items():
            self.tool(agent, config, tool)
        for key, advice in _CALLBACKS.items():
            for callback in config[key].items():
                callback.left_out(f"The callback `{_code_name(callback)}` is Python for ADK. {advice}")
        agent.ask_instead_of(config["before_tool_callbacks"])
        self.schema(agent, config["output_schema"])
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
        for key in ("mode", "disallow_transfer_to_parent", "disallow_transfer_to_peers"):
            config[key]  # these count where the agent is named as a sub-agent
        return agent

    def pass_over(self, config: SourceField) -> None:
        """An agent whose behaviour is code. The agents that it names are still imported."""
        config["agent_class"].left_out(
            f"`{config['name'].word}` is a `{_class_of(config)}`, whose steps are code or a graph, so it was not"
            " imported. Any agents that it names are top-level agents here."
        )
        for node in _leaves(config["edges"]):
            if node.word.endswith((".yaml", ".yml")):
                self.load(node)
        config.unread.clear()

    def follow(self, reference: SourceField) -> SourceField | None:
        if reference.is_text:
            return self.load(reference)
        if reference["config_path"]:
            return self.load(reference["config_path"])
        reference.left_out(f"The agent `{reference['code'].word}` is defined in Python. Write it as an agent file.")
        return None

    def load(self, reference: SourceField) -> SourceField | None:
        path = self.draft.source.named_file(reference)
        if path is not None and path not in self.configs:
            self.configs[path] = self.draft.source.yaml(path)
            self.queue.append(self.configs[path])
            if not self.configs[path].has("name"):
                raise reference.error(f"names {path}, which is not an agent config: it has no `name`")
        return None if path is None else self.configs[path]

    def tool(self, agent: DraftAgent, config: SourceField, tool: SourceField) -> None:
        name = _code_name(tool)
        kind = name.rpartition(".")[2].lower()
        if kind == "agenttool" and not tool.is_text:
            arguments = tool["args"]
            arguments.leave_out({"skip_summarization": "the caller reads the answer and words its own reply."})
            if child := self.follow(arguments["agent"]):
                self.links.append((config, child, tool, "task", True))
        elif kind == "mcptoolset" and not tool.is_text:
            self.server(agent, tool["args"])
        elif name == "exit_loop":
            tool.left_out("There is no `exit_loop`. Change the prompt so that the agent says when the work is done.")
        elif name == "get_user_choice":
            tool.approximated("`get_user_choice` is `ask_user` here, which every agent has.")
        else:
            what = "is Python for ADK" if "." in name else "is built into ADK"
            wrapped = "" if tool.is_text or not tool["args"].has("func") else f" of `{tool['args'].data['func']}`"
            tool.left_out(f"The tool `{name}`{wrapped} {what}. Write it as a flow, or add an MCP server that has it.")

    def server(self, agent: DraftAgent, arguments: SourceField) -> None:
        sse, local = arguments["sse_connection_params"], arguments["stdio_connection_params"]
        name = arguments["tool_name_prefix"].word
        if remote := sse or arguments["streamable_http_connection_params"]:
            server: str | None = remote_server(self.draft, remote, name, bool(sse))
        else:
            server = local_server(self.draft, local["server_params"] or arguments["stdio_server_params"], name)
        (remote or local).leave_out({"timeout": "`tool_timeout` limits each call, to 120 seconds unless you set it."})
        login = "put the server's key in its `headers`, as `${NAME}`."
        arguments.leave_out({"auth_scheme": login, "auth_credential": login})
        only, confirm = arguments["tool_filter"], arguments["require_confirmation"]
        if server:
            access = limited_to(only.words, only) if only.words else ServerAccess()
            access.ask = bool(confirm) and confirm.data is not False
            agent.give(server, access)

    def schema(self, agent: DraftAgent, field: SourceField) -> None:
        if field.has("type", "properties", "anyOf", "$ref"):
            agent.set_schema(field, _json_schema(field.data))
        elif field:
            field.left_out(f"`{field.name}` names a Python class. Write its JSON Schema under `output_schema`.")

    def model(self, agent: DraftAgent, config: SourceField, parents: dict[SourceField, SourceField]) -> None:
        owner, seen = config, {config}
        while not _model_field(owner) and owner in parents and parents[owner] not in seen:
            seen.add(owner := parents[owner])
        # A workflow agent has no model in ADK, but needs one here.
        steps, seen = [config], {config}
        while steps and not _model_field(owner):
            owner = steps.pop(0)
            steps += (unseen := [step for step in self.steps.get(owner, ()) if step not in seen])
            seen.update(unseen)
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
        thoughts = generation["thinking_config"]
        agent.settings["thinking"] = thinking(thoughts["thinking_level"] or thoughts["thinking_budget"])
        thoughts["include_thoughts"]  # the trace shows whatever reasoning comes back
        self.schema(agent, generation["response_json_schema"] or generation["response_schema"])
        if "output_schema" in agent.options:
            generation["response_mime_type"]
        agent.model = DraftModel(posixpath.basename(name), interface | ({"params": params} if params else {}))


def _class_of(config: SourceField) -> str:
    name = config["agent_class"].word or "LlmAgent"
    return name.rpartition(".")[2] if name.startswith("google.adk.") else name


def _code_name(field: SourceField) -> str:
    return field.word if field.is_text else field["name"].word


def _model_arguments(config: SourceField) -> dict[str, SourceField]:
    """Of a model that is built in code, such as `LiteLlm`."""
    code = config["model_code"] or config["model"]
    if not code.is_mapping:
        return {}
    name, written = code["name"], code["args"]
    given = written.entries() if written.is_mapping else {item["name"].word: item["value"] for item in written.items()}
    if "model" not in given:
        name.left_out(f"The model `{name.word}` is defined in Python. Set its interface in `studio.yaml`.")
    for key in given.keys() - {"model", "api_base"}:
        given[key].left_out(f"The model's argument `{key}`: set it in `studio.yaml`, and a key through `api_key_env`.")
    return given


def _model_field(config: SourceField) -> SourceField | None:
    return (
        config["model"] if config["model"].is_text and config["model"].word else _model_arguments(config).get("model")
    )


def _litellm_name(name: str) -> str:
    if name.startswith("projects/"):
        return f"vertex_ai/{posixpath.basename(name)}"
    name = re.sub(r"^ollama/", "ollama_chat/", name.removeprefix("models/"))
    if "/" in name:
        return name
    if name.startswith("claude"):
        return f"{'vertex_ai' if '@' in name else 'anthropic'}/{name}"
    return f"{'openai' if re.match('gpt-|o[1-9]', name) else 'gemini'}/{name}"


def _prompt(config: SourceField) -> str:
    instruction, static = config["instruction"], config["static_instruction"]
    if names := dict.fromkeys(_STATE.findall(instruction.text)):
        listed = ", ".join(f"`{{{name}}}`" for name in names)
        instruction.approximated(
            f"ADK fills {listed} from session state. Here that stays text, so the goal must say it."
        )
    if static and not static.is_text:
        static.left_out("`static_instruction` is carried over only when it is plain text.")
    return "\n\n".join(field.text for field in (static, instruction) if field.is_text)


def _note_transfer(reference: SourceField, child: SourceField) -> None:
    stays = not (child["disallow_transfer_to_parent"].flag and child["disallow_transfer_to_peers"].flag)
    more = ", and it cannot transfer to its parent or peers. The next turn starts at the top" * stays
    reference.approximated(f"The transfer to `{child['name'].word}` is `delegate`: it gets a goal, not the chat{more}.")


def _coordinate(agent: DraftAgent, config: SourceField, steps: list[tuple[str, str]]) -> None:
    kind = _class_of(config)
    lines = [_PLANS[kind], ""]
    for number, (name, key) in enumerate(steps, 1):
        lines.append(f"{number}. `{name}`" + f", whose answer the others know as {{{key}}}" * bool(key))
    if kind == "ParallelAgent":
        lines += ["", "Give each the whole request. Then reply with all of their answers."]
    else:
        lines += ["", "Give each the whole request and all earlier answers. Reply with the last result, word for word."]
    rounds = max(int(config["max_iterations"].number), 0) if kind == "LoopAgent" else 1
    if kind == "LoopAgent":
        lines.append(
            "Stop when a sub-agent says that the work is done" + f", or after {rounds} rounds" * (rounds > 0) + "."
        )
    calls = rounds * len(steps) + 1
    if calls > (1 if kind == "LoopAgent" else DEFAULT_SETTINGS["max_iterations"]):
        agent.settings["max_iterations"] = calls
    agent.prompt = "\n".join(lines) + "\n"
    config["agent_class"].approximated(f"ADK runs a `{kind}` in code. Here a model is told the order, and may stray.")


def _leaves(field: SourceField) -> Iterator[SourceField]:
    if field.is_text:
        yield field
    else:
        for part in field.entries().values() if field.is_mapping else field.items():
            yield from _leaves(part)


def _json_schema(schema: Any) -> Any:
    """Gemini's dialect writes types in capitals, and `nullable` beside them."""
    if isinstance(schema, list):
        return [_json_schema(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {
        key: value if key in ("enum", "const", "default") else _json_schema(value) for key, value in schema.items()
    }
    if isinstance(schema.get("properties"), dict):
        converted["properties"] = {name: _json_schema(part) for name, part in schema["properties"].items()}
    if isinstance(kind := schema.get("type"), str):
        converted["type"] = [kind.lower(), "null"] if converted.pop("nullable", False) else kind.lower()
    return converted
