"""What may be written as a key's value: for completion, and for a form's pickers."""

import logging
import posixpath
from collections.abc import Iterator, Mapping
from types import MappingProxyType

from msgspec import Struct

from studio.agents.built_in_tools import LISTED_BUILT_INS
from studio.agents.roles import declared_inputs
from studio.errors import StudioError
from studio.project.definitions import FlowDef
from studio.project.dynamic_refs import script_paths, tool_names
from studio.project.eval_cases import cases_of
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.layout import SHARED
from studio.project.loading.resolver import Resolver, SymbolKey, agent_key, agents_scope, skill_scopes
from studio.project.loading.tool_entries import bindable_parameters
from studio.project.schema.reader import FLAGS
from studio.project.schema.types import Choice, Either, Entry, Flag, Kind, ListOf, Name, Refers, SpannedStr
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached

log = logging.getLogger(__name__)

_PROMPT_ENDINGS = (".md", ".txt")
_OPENAPI_ENDINGS = (".yaml", ".yml", ".json")
_DATABASE_ENDINGS = (".db", ".sqlite", ".sqlite3")


class Option(Struct, frozen=True):
    """A value that may be written."""

    name: str
    help: str = ""  # plain text; a name in it is between backticks
    symbol: SymbolKey | None = None  # a key of `Project.symbols`


_NO_GUARD = Option("none", "Turns off the guard that a folder parent sets for this tool.")


def options_for(
    project: ProjectSnapshot, path: str, kind: Kind | None, siblings: Mapping[str, object] = MappingProxyType({})
) -> list[Option]:
    """The options for a value of that kind in that file, nearest first.

    `siblings` are the entry's other values, such as `lu`.
    """
    match kind:
        case Flag():
            return [Option("true"), Option("false")]
        case Choice():
            return [Option(word) for word in kind.words]
        case Either():
            return options_for(project, path, kind.scalar, siblings) or options_for(project, path, kind.other)
        case ListOf():
            return options_for(project, path, kind.item, siblings)
        case Entry():
            return options_for(project, path, kind.record.keys["name"].kind, siblings)
        case Name():
            cache_key = options_for, path, kind.refers, str(siblings.get("lu")), str(siblings.get("sibling"))
            names = project.cached(cache_key, lambda: _first_of_each(_names(project, path, kind.refers, siblings)))
            return [*names, _NO_GUARD] if kind.or_none else list(names)
    return []


def _first_of_each(options: Iterator[Option]) -> list[Option]:
    unique: dict[str, Option] = {}
    for option in options:
        unique.setdefault(option.name, option)
    return list(unique.values())


def describe_symbol(project: ProjectSnapshot, key: SymbolKey) -> str:
    """A line or two of help on a symbol."""
    kind, _, name = key
    symbol = project.symbols[key]
    match kind:
        case "flow":
            return f"`{signature(symbol.value)}`\n{symbol.value.docstring}".strip()
        case "skill":
            return str(symbol.value.values.get("description", "")).strip()
        case "agent":
            return project.team.agents[symbol.value].description
        case "model":
            interface = project.team.config.llm_interfaces[name]
            return interface.model or f"A scripted model: `{interface.script}`"
        case "mcp":  # its address or command may hold a key
            return f"An MCP server of `{symbol.path}`."
        case "api":
            return f"The API of `{symbol.value.openapi}`."
        case "operation":
            return f"`{symbol.value.route}`\n{symbol.value.summary}".strip()
        case "product":
            return f"The Data Product in `{symbol.path or '.'}`."
    return f"`{symbol.path}`"


def signature(flow: FlowDef) -> str:
    """A flow's name and parameters, such as `find(name: str, limit: int = …)`."""
    parameters = []
    for parameter in flow.parameters:
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = "" if parameter.required else " = …"
        parameters.append(parameter.name + annotation + default)
    return f"{flow.name}({', '.join(parameters)})"


def _option(project: ProjectSnapshot, key: SymbolKey, written_as: str | None = None) -> Option:
    _, _, name = key
    return Option(written_as or name, describe_symbol(project, key), key)


def _in_scopes(project: ProjectSnapshot, wanted_kind: str, *scopes: str) -> Iterator[Option]:
    """The symbols of a kind, by the order of these scopes and then by name."""

    def sort_key(key: SymbolKey) -> tuple[int, str]:
        _, scope, name = key
        return scopes.index(scope), name.lower()

    keys: list[SymbolKey] = [
        (kind, scope, name) for kind, scope, name in project.symbols if kind == wanted_kind and scope in scopes
    ]
    return (_option(project, key) for key in sorted(keys, key=sort_key))


def _names(project: ProjectSnapshot, path: str, refers: Refers, siblings: Mapping[str, object]) -> Iterator[Option]:
    """The names of the things that a value in this file may refer to. One name may come twice."""
    node = project.node_at(path)
    if refers in ("model", "role", "mcp", "product"):
        options = _in_scopes(project, "model" if refers == "role" else refers, "")
        yield from (option for option in options if refers != "product" or option.name != SHARED)
    elif "/Evals/" in path and not node:
        yield from _names_in_test(project, path, refers)
    elif refers in ("tool", "hook"):
        yield from _flows(project, path, node, refers)
    elif refers == "script":
        yield from (_option(project, ("file", "", script)) for script in script_paths(project))
    elif refers == "openapi":
        yield from (file for file in _files(project, "", _OPENAPI_ENDINGS) if file.name not in project.sources)
    elif node is None:
        return
    elif refers == "skill":
        shared = project.symbols.get(("product", "", SHARED))
        yield from _in_scopes(project, "skill", *skill_scopes(shared, node.place.home, node.place.product_path))
    elif refers == "sub-agent":
        yield from (
            option
            for option in _sub_agents(project, node, siblings)
            if option.symbol and project.symbols[option.symbol].path != path
        )
    elif refers == "prompt-file":
        yield from _files(project, posixpath.dirname(path), _PROMPT_ENDINGS)
    elif refers == "database":
        yield from _files(project, node.place.product_path, _DATABASE_ENDINGS)


def _product_of(project: ProjectSnapshot, path: str) -> str:
    """The name of the Data Product that holds a file. Empty if none does."""
    enclosing = [product for product in project.products if path.startswith(f"{product.path}/") or not product.path]
    return max(enclosing, key=lambda product: len(product.path)).name if enclosing else ""


def _flows(project: ProjectSnapshot, path: str, node: AgentNode | None, refers: Refers) -> Iterator[Option]:
    """The tools or hooks that a file can name: built-in, its own Data Product's, shared, MCP, API, then all others."""
    own = _product_of(project, path)
    if refers == "tool":
        yield from (Option(name, tool.description) for name, tool in LISTED_BUILT_INS.items())
    yield from _in_scopes(project, "flow", own, SHARED)
    if node and refers == "tool":
        for server in node.definition.mcp_interfaces:
            yield Option(f"MCP__{server}__*", f"Every tool of `{server}`.", ("mcp", "", server))
    if refers == "tool":
        yield from _operations(project)
    for key in project.symbols:
        kind, product_name, name = key
        if kind == "flow" and product_name not in (own, SHARED):
            yield _option(project, key, f"LU__{product_name}__{name}")


def _operations(project: ProjectSnapshot) -> Iterator[Option]:
    """The operations of all APIs, each API's after a pattern for all of them."""
    for name, api in project.team.config.api_interfaces.items():
        if api.description and api.description.operations and ("api", "", name) in project.symbols:
            yield Option(f"API__{name}__*", f"Every operation of `{name}`.", ("api", "", name))
            for operation in api.description.operations:
                yield _option(project, ("operation", name, operation), f"API__{name}__{operation}")


def _sub_agents(project: ProjectSnapshot, node: AgentNode, siblings: Mapping[str, object]) -> Iterator[Option]:
    """The agents that a `sub_agents` entry can name, given its `lu` and `sibling`."""
    if lu := siblings.get("lu"):
        product = project.layout.products.get(str(lu))
        scopes = [agents_scope(product.path)] if product else []
    elif FLAGS.get(str(siblings.get("sibling")).lower()):
        scopes = [posixpath.dirname(node.place.path)]
    else:
        scopes = [f"{node.place.folder}/Subagents"]
    return _in_scopes(project, "agent", *scopes)


def _files(project: ProjectSnapshot, folder: str, endings: tuple[str, ...]) -> Iterator[Option]:
    """The files with these endings in a folder, and one folder down."""
    base = project.root / folder
    for file in sorted([*base.glob("*"), *base.glob("*/*")], key=lambda file: (len(file.parts), file)):
        parts = file.relative_to(base).parts
        hidden = any(part.startswith(".") or part in ("Skills", "References") for part in parts)
        if file.suffix.lower() in endings and not hidden:
            yield Option("/".join(parts))


def agent_symbol(project: ProjectSnapshot, agent_id: str) -> SymbolKey:
    """An agent's key in `Project.symbols`."""
    return agent_key(project.nodes[agent_id].place)


def _names_in_test(project: ProjectSnapshot, path: str, refers: Refers) -> Iterator[Option]:
    """The agents, or the tools of the agents, that a test can reach."""
    if refers == "linked-agent":
        yield from (
            _option(project, agent_symbol(project, agent.id), agent.address) for agent in project.team.agents.values()
        )
        return
    for case in cases_of(project):
        if case.path != path:
            continue
        try:
            top = project.find_agent(case.agent)
        except StudioError:
            log.debug("%s names an unknown agent, so its own agent's names are offered", path)
            top = project.team.agents[case.owner_id]
        for agent in agents_reached(project.team, top.id, muted=True):
            if refers == "sub-agent":
                yield _option(project, agent_symbol(project, agent.id))
            else:
                helps = {tool.name: tool.flow.docstring for tool in agent.listed_tools if tool.flow}
                yield from (Option(name, helps.get(name, "")) for name in tool_names(agent))


def parameter_options(project: ProjectSnapshot, path: str, tool_name: str) -> list[Option]:
    """The parameters that a tool's `bind` can have as keys. Empty for an MCP tool, as only its server knows them."""
    resolver = Resolver(project.symbols, path, _product_of(project, path))
    tool = resolver.tool(SpannedStr(tool_name, 0, 0))
    if tool is None:
        return []
    help = f"A parameter of `{tool.flow.name if tool.flow else tool.name}`. Name the input that fills it."
    return [Option(name, help) for name in bindable_parameters(tool)]


def input_options(project: ProjectSnapshot, path: str) -> list[Option]:
    """The inputs that the file's agent and its folder parents declare. For a skill, those of the agents with it."""
    names: set[str] = set()
    for agent in project.team.agents.values():
        if agent.path == path or any(skill.path == path for skill in agent.skills):
            names.update(declared_inputs(agent, project.team))
    return [Option(name, "An input. The model never sees the parameter that it fills.") for name in sorted(names)]
