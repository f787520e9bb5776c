"""Model interfaces that cannot work, and models that cannot do what their agents ask for."""

from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple, cast

from studio.analysis.diagnostics.cycles import find_cycles, format_cycle
from studio.analysis.diagnostics.environment import Environment
from studio.analysis.diagnostics.families.tree import levels_below
from studio.analysis.diagnostics.quick_fixes import Fix, FixContext, remove_entry
from studio.analysis.diagnostics.registry import environment_check, file_check, project_check, yaml_fix
from studio.errors import StudioError
from studio.models.prices import has_price, model_facts
from studio.project.definitions import LlmInterface
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import ConfigSource, Source, interface_subject
from studio.project.problems import Problem, define_code
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import models_of, variables_of, with_fallbacks
from studio.project.yaml.tree import Document, KeyPath

FALLBACK_CYCLE = define_code(
    "fallback-cycle", "warning", "Model interfaces fall back on each other in a circle. Each is tried only once."
)
MODEL_LACKS_TOOLS = define_code(
    "model-lacks-tools", "warning", "litellm's table says that the model cannot call tools."
)
MODEL_LACKS_REASONING = define_code(
    "model-lacks-reasoning", "warning", "litellm's table says that the model cannot reason, so `thinking` is not sent."
)
OLLAMA_TOOLS = define_code(
    "ollama-tools", "warning", "`ollama/` only imitates tool calls. `ollama_chat/` makes real ones."
)
UNKNOWN_PRICE = define_code(
    "unknown-price", "warning", "`max_cost` covers a model with no known price. The run ends once that has answered."
)
UNSET_KEY = define_code(
    "unset-key", "info", "A variable that an interface needs is in neither the environment nor `.env`."
)

yaml_fix(FALLBACK_CYCLE)(remove_entry)

_MODEL_KEYS = ("llm_interface", "secondary_model", "compaction_interface")
# `params` is free-form, but providers refuse these as text.
_NUMERIC_PARAMS = ("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed", "timeout")


class WrittenModel(NamedTuple):
    """A model string and where it is written: in an interface, in a `fallback` or in an agent's settings."""

    interface: LlmInterface
    document: Document
    steps: KeyPath
    subject: str = ""
    is_used: bool = True
    gets_tools: bool = False
    is_inline: bool = True  # it stands where the name of an interface could


@file_check
def check_interfaces(source: Source) -> Iterator[Problem]:
    if not isinstance(source, ConfigSource) or source.document.error:
        return
    for name, values in source.values.get("llm_interfaces", {}).items():
        steps = ["llm_interfaces", name]
        subject = interface_subject(source.path, *steps)
        for param in _NUMERIC_PARAMS:
            if not isinstance(values.get("params", {}).get(param), int | float | None):
                message = f"`{param}` takes a number, without quotes and with a point for decimals."
                yield source.document.key_problem([*steps, "params", param], "wrong-type", message, subject)
        if values.get("transport") == "direct" and "model" in values and not source.document.find([*steps, "api_base"]):
            message = "The direct transport needs an `api_base`. Add the server's address, or remove `transport`."
            yield source.document.key_problem([*steps, "transport"], "missing-key", message, subject)


@project_check
def check_fallbacks(project: ProjectSnapshot) -> Iterator[Problem]:
    interfaces = project.team.config.llm_interfaces
    for cycle in find_cycles(interfaces, lambda name: interfaces[name].fallback if name in interfaces else ()):
        *_, last, first = cycle
        steps: KeyPath = ["llm_interfaces", last, "fallback", _written_fallbacks(project, last).index(first)]
        message = f"These fall back on each other in a circle: {format_cycle(cycle)}. Each is tried only once."
        yield _config_with(project, "model", last).document.key_problem(steps, FALLBACK_CYCLE, message)


def written_models(project: ProjectSnapshot) -> list[WrittenModel]:
    """List each place where a model string is written, in the files that parse."""

    def collect() -> list[WrittenModel]:
        return [one for one in _find_written_models(project) if one.interface.model and not one.document.error]

    return project.cached(written_models, collect)


def _find_written_models(project: ProjectSnapshot) -> Iterator[WrittenModel]:
    config = project.team.config
    for node in project.nodes.values():
        embeddings = node.definition.embeddings
        if embeddings and (inline := _inline_interface(project, embeddings)):
            yield WrittenModel(inline, node.source.document, ["search_reference", "embeddings"])
        settings = node.source.values.get("settings")
        if not settings:
            continue
        for key in _MODEL_KEYS:
            if key in settings and (inline := _inline_interface(project, settings[key].text)):
                gets_tools = key != "compaction_interface"
                yield WrittenModel(inline, node.source.document, ["settings", key], gets_tools=gets_tools)
    used = _models_in_use(project)
    for name in sorted(config.llm_interfaces):
        document = _config_with(project, "model", name).document
        steps = ["llm_interfaces", name]
        subject = interface_subject(document.path, *steps)
        yield WrittenModel(
            config.llm_interfaces[name],
            document,
            [*steps, "model"],
            subject,
            is_used=name in used,
            gets_tools=used.get(name, False),
            is_inline=False,
        )
        if name in used:
            for index, fallback in enumerate(_written_fallbacks(project, name)):
                if inline := _inline_interface(project, fallback):
                    yield WrittenModel(inline, document, [*steps, "fallback", index], subject, gets_tools=used[name])


def _inline_interface(project: ProjectSnapshot, name: str) -> LlmInterface | None:
    config = project.team.config
    return None if name in config.llm_interfaces else config.interface(name)


def _models_in_use(project: ProjectSnapshot) -> dict[str, bool]:
    """Map each model that an agent uses, also as a fallback, to whether it is offered tools."""
    used: dict[str, bool] = {}
    for agent in project.team.agents.values():
        settings = agent.settings
        used[settings.llm_interface] = True
        if agent.workers or agent.spawners or settings.compaction_interface or agent.embeddings:
            for name in models_of(agent):
                used[name] = used.get(name, False) or name not in (settings.compaction_interface, agent.embeddings)
    for name, gets_tools in list(used.items()):
        for interface in with_fallbacks(project.team.config, [name]):
            used[interface.name] = used.get(interface.name, False) or gets_tools
    return used


@project_check
def check_tool_support(project: ProjectSnapshot) -> Iterator[Problem]:
    for written in written_models(project):
        if not written.gets_tools:
            continue
        model = written.interface.model or ""
        document = written.document
        if model.startswith("ollama/") and written.interface.transport != "direct":
            name = model.removeprefix("ollama/")
            message = f"`ollama/` only imitates tool calls, and they often fail. Write `ollama_chat/{name}`."
            yield document.problem(document.find(written.steps), OLLAMA_TOOLS, message)
        elif (facts := model_facts(model)) and not facts.tools:
            message = f"litellm's table says that `{model}` cannot call tools, which agents need. Choose another model."
            yield document.problem(document.find(written.steps), MODEL_LACKS_TOOLS, message)


@yaml_fix(OLLAMA_TOOLS)
def use_ollama_chat(context: FixContext) -> Iterator[Fix]:
    if scalar := context.marked_scalar:
        model = scalar.value.strip()
        yield context.respell(scalar, model, model.replace("ollama/", "ollama_chat/", 1), unambiguous=True)


@environment_check
def check_model_keys(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    """Report the unset key of each interface in use. Inline models share one Problem for each variable."""
    inline_variables = set()
    for written in written_models(project):
        variable = _required_variable(written.interface) if written.is_used else None
        if variable is None:
            continue
        if written.is_inline:
            if variable in inline_variables:
                continue
            inline_variables.add(variable)
        steps = [*written.steps[:-1], "api_key_env"] if written.interface.api_key_env else written.steps
        yield from _check_variable(environment, variable, written.document, steps)


def _required_variable(interface: LlmInterface) -> str | None:
    if interface.api_key_env:
        return interface.api_key_env
    if interface.api_base:
        return None
    from studio.models.options import key_variable

    variable, required = key_variable(interface)
    return variable if variable and required else None


@environment_check
def check_server_variables(project: ProjectSnapshot, environment: Environment) -> Iterator[Problem]:
    for name, server in project.team.config.mcp_interfaces.items():
        document = _config_with(project, "mcp", name).document
        for variable in variables_of(server):
            yield from _check_variable(environment, variable, document, ["mcp_interfaces", name])
    for name, api in project.team.config.api_interfaces.items():
        document = _config_with(project, "api", name).document
        for variable in variables_of(api):
            yield from _check_variable(environment, variable, document, ["api_interfaces", name])


def _check_variable(environment: Environment, variable: str, document: Document, steps: KeyPath) -> Iterator[Problem]:
    try:
        if environment.has_key(variable):
            return
        message = f"`{variable}` is in neither the environment nor `.env`. Runs need it there, or in the keyring."
    except StudioError as error:
        message = f"`{variable}` cannot be looked up. {error}"
    yield document.key_problem(steps, UNSET_KEY, message)


@project_check
def check_reasoning(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a thinking level for a model that cannot reason."""

    @cache
    def model_without_reasoning(name: str) -> str | None:
        interface = project.team.config.interface(name)
        if interface is None or not interface.model:
            return None
        facts = model_facts(interface.model)
        return interface.model if facts and not facts.reasoning else None

    for node in project.nodes.values():
        settings = node.definition.settings
        if settings.thinking != "off" and (model := model_without_reasoning(settings.llm_interface)):
            yield from _cannot_reason(node, model, "thinking", "llm_interface")
        # Workers that merely inherit `thinking` are often meant to run on a model without it.
        workers_think = node.definition.workers and settings.secondary_model_reasoning_effort not in (None, "off")
        if workers_think and (model := model_without_reasoning(settings.secondary_model or settings.llm_interface)):
            yield from _cannot_reason(node, model, "secondary_model_reasoning_effort", "secondary_model")


def _cannot_reason(node: AgentNode, model: str, level_key: str, model_key: str) -> Iterator[Problem]:
    """Make the Problem where the model or the level is set, and not in each sub-agent that inherits both."""
    own = node.source.values.get("settings", ())
    if (level_key in own or model_key in own) and not node.source.document.error:
        message = f"`{model}` cannot reason, so `{level_key}` has no effect."
        steps = ["settings", level_key if level_key in own else model_key]
        yield node.source.document.key_problem(steps, MODEL_LACKS_REASONING, message)


@yaml_fix(MODEL_LACKS_REASONING)
def turn_off_thinking(context: FixContext) -> Iterator[Fix]:
    is_for_workers = str(context.steps[-1]).startswith("secondary")
    key = "secondary_model_reasoning_effort" if is_for_workers else "thinking"
    yield context.set_value("Turn thinking off", ["settings", key], "off")


@project_check
def check_budgets(project: ProjectSnapshot) -> Iterator[Problem]:
    """Report a `max_cost` that covers a model with no known price."""

    @cache
    def unpriced(name: str) -> list[str]:
        interfaces = with_fallbacks(project.team.config, [name])
        return [interface.name for interface in interfaces if not has_price(interface)]

    @cache
    def unpriced_in(agent_id: str) -> set[str]:
        return set[str]().union(*map(unpriced, models_of(project.team.agents[agent_id])))

    for node in project.nodes.values():
        if node.definition.settings.max_cost is None or "max_cost" not in node.source.values.get("settings", ()):
            continue
        names: set[str] = set()
        for level in levels_below(project, node.place.id):
            names.update(*map(unpriced_in, level))
        if names:
            message = (
                f"The price of `{min(names)}` is unknown, so a run under `max_cost` ends once that model has "
                "answered. Give it a `price` in studio.yaml."
            )
            yield node.source.document.key_problem(["settings", "max_cost"], UNKNOWN_PRICE, message)


def _config_with(project: ProjectSnapshot, kind: Literal["model", "mcp", "api"], name: str) -> ConfigSource:
    """Find the file that defines an interface."""
    return cast(ConfigSource, project.sources[project.symbols[kind, "", name].path])


def _written_fallbacks(project: ProjectSnapshot, name: str) -> list[str]:
    values = _config_with(project, "model", name).values["llm_interfaces"][name]
    return [fallback.text for fallback in values.get("fallback", ())]
