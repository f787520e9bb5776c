"""Models that cannot do what the agents that use them ask for."""

from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any, Literal, cast

from studio.analysis.diagnostics.cycles import cycles, drawn
from studio.analysis.diagnostics.providers import provider_fault
from studio.analysis.diagnostics.tree import families
from studio.errors import StudioError
from studio.models.prices import has_price, model_facts
from studio.project.definitions import MAX_DEPTH, LlmInterface
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.sources import ConfigSource, interface_subject
from studio.project.problems import Problem
from studio.project.snapshot import Project
from studio.project.uses import models_of, variables_of, with_fallbacks
from studio.project.yaml.tree import Document, KeyPath

_Place = tuple[Document, KeyPath]
_MODEL_KEYS = ("llm_interface", "secondary_model", "compaction_interface")


def check_fallbacks(project: Project) -> Iterator[Problem]:
    models = project.team.config.llm_interfaces
    for circle in cycles(models, lambda name: models[name].fallback if name in models else ()):
        document, steps = _definition(project, circle[-2])
        written = [word.text for word in _values(project, circle[-2])["fallback"]]
        message = f"These fall back on each other in a circle: {drawn(circle)}. Each is tried only once."
        yield document.key_problem([*steps, "fallback", written.index(circle[-1])], "fallback-cycle", message)


def check_models(project: Project) -> Iterator[Problem]:
    """Each model is judged once, where its name is written."""
    config = project.team.config
    used: dict[str, bool] = {}  # by name: whether it is offered tools
    literal: list[tuple[_Place, str, bool]] = []
    for node in project.nodes.values():
        agent, settings = node.definition, node.definition.settings
        used[settings.llm_interface] = True
        if agent.workers or agent.spawners or settings.compaction_interface:
            for name in models_of(agent):
                used[name] = used.get(name, False) or name != settings.compaction_interface
        own = node.source.values.get("settings", ())
        for key in _MODEL_KEYS:
            if key in own and own[key].text not in config.llm_interfaces:
                offered = key != "compaction_interface"
                literal.append(((node.source.document, ["settings", key]), own[key].text, offered))
    for name, tools in list(used.items()):
        for interface in with_fallbacks(config, [name]):
            used[interface.name] = used.get(interface.name, False) or tools
    for name in sorted(used.keys() & config.llm_interfaces.keys()):
        document, steps = _definition(project, name)
        yield from _check_model(project, config.llm_interfaces[name], (document, [*steps, "model"]), used[name])
        fallbacks = _values(project, name).get("fallback", ())
        literal += [((document, [*steps, "fallback", at]), word.text, used[name]) for at, word in enumerate(fallbacks)]
    for name, interface in config.llm_interfaces.items():
        document, steps = _definition(project, name)
        yield from _check_provider(interface, (document, [*steps, "model"]))
    keyed: set[str] = set()
    for at, name, tools in literal:
        if name not in config.llm_interfaces and (named := config.interface(name)):
            yield from _check_provider(named, at)
            for problem in _check_model(project, named, at, tools):
                if problem.code != "unset-key" or problem.message not in keyed:
                    keyed.add(problem.message)
                    yield problem


def check_server_variables(project: Project) -> Iterator[Problem]:
    for name, server in project.team.config.mcp_interfaces.items():
        for variable in variables_of(server):
            document = _source(project, "mcp", name).document
            yield from _check_variable(project, variable, (document, ["mcp_interfaces", name]))


def check_reasoning(project: Project) -> Iterator[Problem]:
    @cache
    def unable(name: str) -> str | None:
        interface = project.team.config.interface(name)
        facts = model_facts(interface.model) if interface and interface.model else None
        return interface.model if interface and facts and not facts.reasoning else None

    for node in project.nodes.values():
        settings = node.definition.settings
        if settings.thinking != "off" and (model := unable(settings.llm_interface)):
            yield from _cannot_reason(node, model, "thinking", "llm_interface")
        # Workers that merely inherit `thinking` are often meant to run on a model without it.
        workers_think = node.definition.workers and settings.secondary_model_reasoning_effort not in (None, "off")
        if workers_think and (model := unable(settings.secondary_model or settings.llm_interface)):
            yield from _cannot_reason(node, model, "secondary_model_reasoning_effort", "secondary_model")


def _cannot_reason(node: AgentNode, model: str, level_key: str, model_key: str) -> Iterator[Problem]:
    """Reported where the model or the level is set, not in each sub-agent that inherits both."""
    own = node.source.values.get("settings", ())
    if (level_key in own or model_key in own) and not node.source.document.error:
        message = f"`{model}` cannot reason, so `{level_key}` has no effect."
        steps = ["settings", level_key if level_key in own else model_key]
        yield node.source.document.key_problem(steps, "model-lacks-reasoning", message)


def check_budgets(project: Project) -> Iterator[Problem]:
    config, below = project.team.config, families(project)

    @cache
    def unpriced(name: str) -> list[str]:
        return [interface.name for interface in with_fallbacks(config, [name]) if not has_price(interface)]

    @cache
    def unpriced_in(agent_id: str) -> list[str]:
        return [lacking for name in models_of(project.team.agents[agent_id]) for lacking in unpriced(name)]

    for node in project.nodes.values():
        if node.definition.settings.max_cost is None or "max_cost" not in node.source.values.get("settings", ()):
            continue
        covered = level = {node.place.id}
        for _ in range(MAX_DEPTH):
            level = {entry.agent_id for one in level for entry, _ in below.get(one, ())} - covered
            covered = covered | level
        if lacking := min(chain.from_iterable(map(unpriced_in, covered)), default=None):
            message = (
                f"The price of `{lacking}` is unknown, so a run under `max_cost` ends once that model has "
                "answered. Give it a `price` in studio.yaml."
            )
            yield node.source.document.key_problem(["settings", "max_cost"], "unknown-price", message)


def _check_provider(interface: LlmInterface, place: _Place) -> Iterator[Problem]:
    document, steps = place
    if not document.error and (fault := provider_fault(interface)):
        subject = interface_subject(document.path, "llm_interfaces", str(steps[1])) if steps[0] != "settings" else ""
        yield document.problem(document.find(steps), *fault, subject)


def _check_model(project: Project, interface: LlmInterface, place: _Place, tools: bool) -> Iterator[Problem]:
    document, steps = place
    if (model := interface.model) is None or document.error:
        return
    if tools and model.startswith("ollama/") and interface.transport == "litellm":
        message = f"`ollama/` only imitates tool calls, and they often fail. Write `ollama_chat/{model[7:]}`."
        yield document.problem(document.find(steps), "ollama-tools", message)
    elif tools and (facts := model_facts(model)) and not facts.tools:
        message = f"litellm's table says that `{model}` cannot call tools, which agents need. Choose another model."
        yield document.problem(document.find(steps), "model-lacks-tools", message)
    if interface.api_key_env:
        yield from _check_variable(project, interface.api_key_env, (document, [*steps[:-1], "api_key_env"]))
    elif not interface.api_base:
        from studio.models.options import key_variable

        variable, required = key_variable(interface)
        if variable and required:
            yield from _check_variable(project, variable, place)


def _check_variable(project: Project, variable: str, place: _Place) -> Iterator[Problem]:
    from studio.secrets.keys import Secrets

    secrets = project.cached(Secrets, lambda: Secrets(project.root))
    try:
        is_set = secrets.get(variable, keyring=False)  # the keyring may open a dialog
    except StudioError as error:
        yield place[0].key_problem(place[1], "unset-key", f"`{variable}` cannot be looked up. {error}")
        return
    if not is_set:
        message = f"`{variable}` is in neither the environment nor `.env`. Runs need it there, or in the keyring."
        yield place[0].key_problem(place[1], "unset-key", message)


def _source(project: Project, kind: Literal["model", "mcp"], name: str) -> ConfigSource:
    return cast(ConfigSource, project.sources[project.symbols[kind, "", name].path])


def _definition(project: Project, name: str) -> _Place:
    return _source(project, "model", name).document, ["llm_interfaces", name]


def _values(project: Project, name: str) -> dict[str, Any]:
    values: dict[str, Any] = _source(project, "model", name).values["llm_interfaces"][name]
    return values
