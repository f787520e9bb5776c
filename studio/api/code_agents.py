"""Agents that are defined in Python: the same definition as a YAML file gives, on the same runtime."""

import inspect
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary
from zlib import crc32

from msgspec.structs import replace

from studio.api.runnable import Runnable, new_runtime
from studio.core.records import CODE_PREFIX
from studio.errors import StudioError
from studio.flows.worker.signature import named_parameters
from studio.project.definitions import AgentDef, Config, FlowDef, LlmInterface, Parameter, SubAgentDef, Team
from studio.project.loading.config import build_interface
from studio.project.loading.from_values import agent_from_values
from studio.project.loading.layout import CONFIG_FILE
from studio.project.loading.loader import ProjectLoader
from studio.project.loading.resolver import Resolver
from studio.project.schema.fields import LLM_INTERFACE, SETTINGS
from studio.project.schema.reader import read_document
from studio.project.uses import models_of
from studio.project.yaml.tree import Document, node_of
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.sources import ResolvedAgent, TeamSource
from studio.runtime.turn.spellings import spellings_of
from studio.store.opening import store_of
from studio.store.protocol import Store

Function = Callable[..., Any]
ToolEntry = Function | str | Mapping[Function | str, Mapping[str, Any]]
Model = str | Mapping[str, Any]  # a litellm string, a name in studio.yaml, or the keys of an interface

_MODEL_SETTINGS = ("llm_interface", "secondary_model", "compaction_interface")
_lock = threading.Lock()
_stores: WeakValueDictionary[Path, Store] = WeakValueDictionary()


class Agent(Runnable):
    """An agent defined in Python. It takes the keys and settings of an agent file, with functions for flows."""

    def __init__(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        model: Model | None = None,
        system_prompt: str | None = None,
        tools: Sequence[ToolEntry] | None = None,
        hooks: Mapping[str, Function] | None = None,
        sub_agents: Sequence["Agent"] = (),
        **keys: Any,
    ) -> None:
        self.name = name
        self.description = description
        self.sub_agents = tuple(sub_agents)
        _check_sub_agents(self.sub_agents)
        settings = dict(keys.pop("settings", {}))
        for key in list(keys):
            if key in SETTINGS.keys:
                settings[key] = keys.pop(key)
        if model is not None and settings.setdefault("llm_interface", model) != model:
            raise ValueError("Give `model` or `llm_interface`, not both.")
        self._interfaces: dict[str, LlmInterface] = {}
        for key in _MODEL_SETTINGS:
            if isinstance(settings.get(key), Mapping):
                interface = _interface(settings[key])
                settings[key] = interface.name
                self._interfaces[interface.name] = interface
        flows: dict[str, FlowDef] = {}
        given = {"description": description, "system_prompt": system_prompt, "tools": tools, "hooks": hooks}
        values = _as_file_value({**given, **keys, "settings": settings}, flows)
        self._definition = agent_from_values(name or "agent", values, flows, Path.cwd())
        self._runtimes: dict[Path, Runtime] = {}

    def __repr__(self) -> str:
        return f"<Agent {self._definition.name}>"

    def _target(self) -> tuple[Runtime, str]:
        root = Path.cwd()
        agent_id = CODE_PREFIX + self._definition.name
        with _lock:
            if root not in self._runtimes:
                store = _stores.setdefault(root, store_of(root))
                config = ProjectLoader(root).load().team.config if (root / CONFIG_FILE).is_file() else Config()
                self._runtimes[root] = new_runtime(root, source=source_of(self, root, config), store=store)
            return self._runtimes[root], agent_id

    def _team(self, root: Path, config: Config) -> Team:
        """Gather this agent and all below it. One that has several callers gets its id from the first."""
        ids = {self: CODE_PREFIX + self._definition.name}
        members = [self]  # grows during the loop
        agents: dict[str, AgentDef] = {}
        for member in members:
            for child in member.sub_agents:
                if child not in ids:
                    ids[child] = f"{ids[member]}/{child.name}"
                    members.append(child)
            entries = tuple(SubAgentDef(child.name or "", ids[child], as_tool=True) for child in member.sub_agents)
            agents[ids[member]] = replace(member._definition, id=ids[member], sub_agents=entries)
            config = replace(config, llm_interfaces={**config.llm_interfaces, **member._interfaces})
        return Team(root, config, agents)


def source_of(agent: Agent, root: Path, config: Config) -> TeamSource:
    """Give what a runtime needs to run the agent with these interfaces."""
    return _CodeTeam(agent._team(root, config))


class _CodeTeam:
    """The `TeamSource` of an agent that is defined in Python."""

    def __init__(self, team: Team) -> None:
        self._team = team
        errors = []
        for agent in team.agents.values():
            errors += _config_errors(agent, team.config)
        self._blocking_error = "\n".join(errors) or None
        self._spellings = spellings_of(team.agents.values())

    def team(self) -> Team:
        return self._team

    def resolve(self, agent: str) -> ResolvedAgent:
        if not self.owns(agent):
            raise StudioError(f"{agent} is not part of this agent's team.")
        return ResolvedAgent(
            self._team, self._team.agents[agent], blocking_error=self._blocking_error, spellings=self._spellings
        )

    def owns(self, agent_id: str) -> bool:
        return agent_id in self._team.agents


def _interface(values: Mapping[str, Any]) -> LlmInterface:
    """Build a model interface from its keys. Raises ValueError if they are wrong."""
    read, problems = read_document(Document("", "", node_of(values)), LLM_INTERFACE)
    if problems:
        raise ValueError(" ".join(problem.message for problem in problems))
    if "model" not in read:
        raise ValueError("A model given as a dict needs `model`.")
    # Two agents may use one model at different addresses.
    name = f"{read['model']}#{crc32(repr(dict(values)).encode()):08x}"
    return build_interface(name, read, Resolver({}, ""))


def _config_errors(agent: AgentDef, config: Config) -> list[str]:
    """Name the models and MCP servers that the agent uses and the config lacks."""
    advice = f'Give `model` as a litellm string such as "openai/gpt-6.2-sol", or name it in {CONFIG_FILE}.'
    errors = []
    for name in models_of(agent):
        if not config.interface(name):
            errors.append(f"{agent.name} has no model “{name}”. {advice}")
    for name in agent.mcp_interfaces:
        if name not in config.mcp_interfaces:
            errors.append(f"{agent.name} uses the MCP server “{name}”, which {CONFIG_FILE} lacks.")
    return errors


def _check_sub_agents(sub_agents: tuple[Agent, ...]) -> None:
    names = set()
    for child in sub_agents:
        if not isinstance(child, Agent):
            raise ValueError(f"`sub_agents` takes studio.Agent objects, not {child!r}.")
        if not ((child.name or "").strip() and (child.description or "").strip()):
            raise ValueError("A sub-agent needs a `name` and a `description`: they are how its caller chooses it.")
        if child.name in names:
            raise ValueError(f"Two sub-agents are named “{child.name}”.")
        names.add(child.name)


def _as_file_value(value: Any, flows: dict[str, FlowDef]) -> Any:
    """Give the value as a file would hold it. Each function is replaced by its name, and added to `flows`."""
    if isinstance(value, Mapping):
        return {_as_file_value(key, flows): _as_file_value(item, flows) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_file_value(item, flows) for item in value]
    if isinstance(value, Runnable):
        raise ValueError(f"Put {value!r} in `sub_agents`.")
    if hasattr(value, "model_json_schema"):  # a pydantic model as `output_schema`
        return value.model_json_schema()
    return _add_flow(value, flows) if callable(value) else value


def _add_flow(function: Function, flows: dict[str, FlowDef]) -> str:
    """Add the function to `flows`, and give its name there."""
    named = getattr(function, "func", function)  # a partial
    name = re.sub(r"\W", "", getattr(named, "__name__", type(named).__name__))
    if name == "lambda":
        name = f"lambda_{len(flows) + 1}"
    if name in flows and flows[name].function != function:
        raise ValueError(f"Two different functions are named “{name}”.")
    parameters = tuple(Parameter(each.name, "", each.default is each.empty) for each in named_parameters(function))
    flows[name] = FlowDef(
        name=name,
        path="",
        line=0,
        folder="",
        docstring=inspect.getdoc(named) or "",
        parameters=parameters,
        function=function,
    )
    return name
