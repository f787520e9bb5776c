"""From the values of an agent file to its definition."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from studio.project.definitions import (
    BUILT_IN_TOOLS,
    HOOK_FIELDS,
    RUN_FIELDS,
    AgentDef,
    FlowDef,
    HookName,
    InheritedTool,
    InputDef,
    PlanningDef,
    SearchDef,
    Settings,
    SkillDef,
    SpawnerDef,
    SubAgentDef,
    ToolDef,
    WorkersDef,
)
from studio.project.loading.disk import relative_path
from studio.project.loading.layout import AgentPlace
from studio.project.loading.resolver import Reference, Resolver, Symbol, SymbolKey
from studio.project.loading.sources import AgentSource, MarkdownSource
from studio.project.loading.tool_entries import BrokenEntry, build_tools
from studio.project.problems import Problem, problem_at
from studio.project.schema import fields
from studio.project.schema.types import ObjectType, SpannedStr
from studio.project.tool_inheritance import handed_down, inherited_by
from studio.util.positions import line_and_column

Kept = TypeVar("Kept")
Given = TypeVar("Given")
DEFAULT_SETTINGS = fields.SETTINGS.with_defaults({})
_NOT_INHERITED = {name: key.default for name, key in fields.SETTINGS.keys.items() if not key.inherited}
_AGENT_DEFAULTS = fields.AGENT.with_defaults({})
_SUB_AGENT_DEFAULTS = fields.SUB_AGENT.with_defaults({})
_DEFAULT_TOOLS = tuple(ToolDef(name) for name in BUILT_IN_TOOLS)


class MissingSubAgent(Struct, frozen=True):
    """A `sub_agents` entry that does not resolve."""

    name: str
    lu: str | None
    line: int


class AgentNode(Struct, eq=False):
    """An agent, with what the tools for authors need beside its definition."""

    definition: AgentDef
    place: AgentPlace
    source: AgentSource
    inherited: Mapping[str, Any]  # the settings that it starts from
    inheritable_settings: Mapping[str, Any]  # those that its folder sub-agents start from
    references: list[Reference]
    unresolved: list[Reference]
    uses: tuple[SymbolKey, ...]
    missing: tuple[MissingSubAgent, ...]
    problems: list[Problem]
    tools_above: tuple[InheritedTool, ...]  # the entries with options of all its folder parents, nearest first
    tools_below: tuple[InheritedTool, ...]  # the same for its folder sub-agents
    broken_entries: tuple[BrokenEntry, ...]
    checked: list[Problem] | None = None  # where `studio.analysis.diagnostics` keeps its findings
    tested: Any = None  # and what it knows about the tests of this agent
    _memo: dict[object, Any] = {}

    def cached(self, make: Callable[["AgentNode", Given], Kept], given: Given) -> Kept:
        """Made once, and kept until the agent is built again. So it must rest on this agent alone."""
        if make not in self._memo:
            self._memo[make] = make(self, given)
        return cast(Kept, self._memo[make])


def build_agent(
    place: AgentPlace,
    source: AgentSource,
    inherited: Mapping[str, Any],
    symbols: Mapping[SymbolKey, Symbol],
    tools_above: tuple[InheritedTool, ...] = (),
) -> AgentNode:
    return _Builder(place, source, Resolver(symbols, place.path, place.product)).build(inherited, tools_above)


def hook_uses(hooks: Mapping[HookName, FlowDef], tools: Iterable[ToolDef]) -> list[tuple[HookName, FlowDef]]:
    """Each flow that is called as a hook. A tool's `before` and `after` count as the hooks whose fields they get."""
    uses = list(hooks.items())
    for tool in tools:
        if tool.enabled and tool.before:
            uses.append(("pre_tool_call", tool.before))
        if tool.enabled and tool.after:
            uses.append(("post_tool_call", tool.after))
    return uses


@lru_cache(maxsize=256)
def _in_force(settings: tuple[tuple[str, Any], ...]) -> tuple[Settings, Mapping[str, Any]]:
    """An agent's own, and those that its folder sub-agents start from. Agents with equal settings share them."""
    values = dict(settings)
    overridable: Any = () if values["overridable_inputs"] == "none" else values["overridable_inputs"]
    return Settings(**values | {"overridable_inputs": overridable}), values | _NOT_INHERITED


def _options(value: bool | dict[str, Any], record: ObjectType) -> dict[str, Any] | None:
    """The options of a key that takes `true` or a mapping; None when it is off."""
    if value is False:
        return None
    options = record.with_defaults({} if value is True else value)
    return options if options.get("enabled", True) else None


def _optional_tuple(names: list[str] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(names)


class _Builder:
    def __init__(self, place: AgentPlace, source: AgentSource, resolver: Resolver) -> None:
        self.place = place
        self.source = source
        self.resolver = resolver
        self.values = _AGENT_DEFAULTS | source.values
        self.missing: list[MissingSubAgent] = []
        self.problems: list[Problem] = []
        self.broken: list[BrokenEntry] = []

    def build(self, inherited: Mapping[str, Any], tools_above: tuple[InheritedTool, ...]) -> AgentNode:
        place, values, resolver = self.place, self.values, self.resolver
        settings, inheritable_settings = _in_force(tuple(self.settings(inherited).items()))
        tools = _DEFAULT_TOOLS
        if values["tools"] is not None:
            tools = build_tools(self.distinct(values["tools"]), resolver, self.broken)
        skills = self.skills()
        hooks = {name: flow for name, word in (values["hooks"] or {}).items() if (flow := resolver.flow(word))}
        rules = [values["constraints"]] if isinstance(values["constraints"], str) else values["constraints"] or ()
        servers = (word.text for word in values["mcp_interfaces"] or () if resolver.interface(word, "mcp"))
        references = resolver.get(("references", place.home, ""))
        workers = _options(values["allow_sub_agents"], fields.WORKERS)
        search = _options(values["search_reference"], fields.SEARCH)
        definition = AgentDef(
            id=place.id,
            name=place.name,
            address=place.address,
            parent_id=place.parent_id,
            product=place.product,
            product_path=place.product_path,
            path=place.path,
            description=(values["description"] or "").strip(),
            system_prompt=self.prompt(values) or "",
            response_prompt=values["response_prompt"] or "",
            constraints=tuple(rule.strip() for rule in rules if rule.strip()),
            inputs=self.inputs(hooks, [*tools, *(tool for skill in skills for tool in skill.tools)]),
            output_schema=values["output_schema"],
            tools=tools,
            mcp_interfaces=tuple(dict.fromkeys(servers)),
            skills=skills,
            references=references.value if references else (),
            hooks=hooks,
            sub_agents=self.sub_agents(),
            delegate=values["delegate"],
            copies=values["copies"],
            subagent_questions=values["subagent_questions"],
            background_tasks=values["background_tasks"],
            workers=WorkersDef(workers["prompt"], _optional_tuple(workers["tools"])) if workers else None,
            spawners=self.spawners(),
            planning=self.planning(),
            search_reference=SearchDef(search["prompt"]) if search else None,
            widget=values["widget"],
            settings=settings,
            inherits_database=settings.database is not None and "database" not in (values["settings"] or {}),
        )
        if tools_above and (inherited_tools := inherited_by(definition, tools_above)):
            definition = replace(definition, inherited_tools=inherited_tools)
            definition = replace(definition, inputs=self.inputs(hooks, list(definition.guarding_tools)))
        unresolved = [reference for reference in resolver.references if reference.target is None]
        return AgentNode(
            definition=definition,
            place=place,
            source=self.source,
            inherited=inherited,
            inheritable_settings=inheritable_settings,
            references=resolver.references,
            unresolved=unresolved,
            uses=tuple(resolver.uses),
            missing=tuple(self.missing),
            problems=self.problems,
            tools_above=tools_above,
            tools_below=handed_down(definition, tools_above),
            broken_entries=tuple(self.broken),
        )

    def report(self, word: SpannedStr, code: str, message: str) -> None:
        self.problems.append(problem_at(self.place.path, self.source.text, word.start, word.end, code, message))

    def distinct(self, entries: list[dict[str, Any]] | None) -> Iterable[dict[str, Any]]:
        kept: dict[tuple[str, str | None], dict[str, Any]] = {}
        for entry in entries or ():
            word = entry["name"]
            if kept.setdefault((word.text, entry["lu"].text if "lu" in entry else None), entry) is not entry:
                self.report(word, "duplicate-name", f"`{word.text}` is listed twice. Join the entries.")
        return kept.values()

    def settings(self, inherited: Mapping[str, Any]) -> dict[str, Any]:
        own = self.values["settings"] or {}
        settings = {**inherited, **own}
        for name, word in own.items():
            if name == "database":
                self.resolver.file(word, "database", self.place.product_path)
                inside = relative_path(self.place.product_path, word.text) is not None
                settings[name] = word.text.replace("\\", "/") if inside else None
            elif isinstance(word, SpannedStr):
                self.resolver.interface(word, "model")
                settings[name] = word.text
            elif isinstance(word, list):
                settings[name] = tuple(word)
            elif name == "compaction_context_window_tokens":
                settings[name] = word or None
        # The default is a name too, though written nowhere. Sub-agents inherit the outcome.
        if self.place.parent_id is None and "llm_interface" not in own:
            self.resolver.interface(SpannedStr(settings["llm_interface"], 0, 0), "model")
        return settings

    def prompt(self, values: Mapping[str, Any]) -> str | None:
        if word := values["system_prompt_file"]:
            file = self.resolver.file(word, "prompt-file", posixpath.dirname(self.place.path))
            return file.value if file else None
        prompt: str | None = values["system_prompt"]
        return prompt

    def skills(self) -> tuple[SkillDef, ...]:
        found: dict[str, tuple[Symbol | None, bool]] = {}
        for entry in self.distinct(self.values["skills"]):
            word = entry["name"]
            found[word.text] = self.resolver.skill(word, self.place), entry.get("auto_load", False)
        for name in self.place.own_skills:
            found.setdefault(name, (self.resolver.get(("skill", f"{self.place.home}/Skills", name)), False))
        return tuple(self.skill(name, symbol.value, auto) for name, (symbol, auto) in found.items() if symbol)

    def skill(self, name: str, source: MarkdownSource, auto_load: bool) -> SkillDef:
        values = source.values
        # A shared skill's flow may exist for one Data Product and not for another.
        resolver = self.resolver.within(source.path, skill_subject(source.path, self.place.product))
        tools = build_tools(values.get("tools", ()), resolver, self.broken)
        description = values.get("description", "").strip()
        return SkillDef(name, source.path, description, source.body, auto_load, tools, tuple(values.get("tables", ())))

    def inputs(self, hooks: Mapping[HookName, FlowDef], tools: list[ToolDef]) -> tuple[InputDef, ...]:
        inputs = {name: InputDef(name, True, "") for name in self.values["inputs"] or () if name}
        for hook, flow in hook_uses(hooks, tools):
            for parameter in flow.parameters:
                name = parameter.name
                is_passed = name in HOOK_FIELDS[hook] or (name in RUN_FIELDS and name not in inputs)
                if name != "context" and not is_passed:
                    old = inputs.get(name) or InputDef(name, False, "")
                    inputs[name] = InputDef(
                        name, old.required or parameter.required, old.annotation or parameter.annotation
                    )
        for tool in tools:
            # A disabled entry counts too: its sub-agents inherit the binding, and no model may choose that input.
            for binding in tool.bind:
                inputs.setdefault(binding.input, InputDef(binding.input, False, ""))
        return tuple(inputs.values())

    def sub_agents(self) -> tuple[SubAgentDef, ...]:
        place = self.place
        found: dict[tuple[bool, str, str], SubAgentDef] = {}  # by their order
        for entry in self.distinct(self.values["sub_agents"]):
            options = _SUB_AGENT_DEFAULTS | entry
            word, lu = options["name"], options["lu"].text if options["lu"] else None
            if options["sibling"] and lu:
                self.report(word, "conflicting-keys", "`sibling` and `lu` exclude each other. Remove one.")
            elif options["sibling"] and word.text in place.children:
                self.report(word, "duplicate-name", f"`Subagents/` also holds a `{word.text}`. Rename one of the two.")
            elif symbol := self.resolver.sub_agent(word, place, options["lu"], options["sibling"]):
                route = options["enabled"], options["invoke"], options["as_tool"]
                found[lu is not None, word.text, lu or ""] = SubAgentDef(word.text, symbol.value, lu, *route)
            else:
                self.missing.append(MissingSubAgent(word.text, lu, line_and_column(self.source.text, word.start)[0]))
        for name in place.children:
            if (False, name, "") not in found:
                found[False, name, ""] = SubAgentDef(name, f"{place.id}/{name}")
        return tuple([found[order] for order in sorted(found)])

    def spawners(self) -> tuple[SpawnerDef, ...]:
        written = self.values["spawners"]
        spawners = []
        for name, given in ({"subagent": {}} if written is True else written or {}).items():
            options = fields.SPAWNER.with_defaults(given)
            role = options["model_role"]
            spawners.append(
                SpawnerDef(
                    name=name,
                    tool_name=options["tool_name"] or f"spawn_{name}",
                    tool_description=options["tool_description"],
                    system_prompt=self.prompt(options),
                    model_role=role.text if role and self.resolver.interface(role, "role") else None,
                    max_iterations=options["max_iterations"],
                    tools=_optional_tuple(options["tools"]),
                )
            )
        return tuple(spawners)

    def planning(self) -> PlanningDef | None:
        options = _options(self.values["planning"], fields.PLANNING)
        if options and self.place.parent_id is not None:
            message = "`planning` has no effect in a sub-agent. Move it to the top-level `agent.yaml`, or remove it."
            self.problems.append(self.source.document.key_problem(["planning"], "planning-in-sub-agent", message))
            return None
        return PlanningDef(options["approve"], options["prompt"]) if options else None


def skill_subject(path: str, product: str) -> str:
    return f"{path} in {product}"
