"""Hover help, go to definition and find references. `text` is the buffer's, and offsets count its code points."""

import re
from collections.abc import Iterator

from msgspec import Struct

from studio.analysis.ide.completion import key_help
from studio.analysis.ide.cursor import CursorContext, context_at, word_at
from studio.analysis.ide.inherited import inheritance_help
from studio.analysis.ide.options import agent_symbol, describe_symbol, options_for
from studio.analysis.ide.text_search import Location, location
from studio.errors import StudioError
from studio.project.definitions import TOOL_OPTIONS, AgentDef
from studio.project.dynamic_refs import DynamicRef, find_dynamic_refs, skill_named
from studio.project.loading.resolver import Symbol, SymbolKey
from studio.project.openapi.operations import Operation
from studio.project.python.flow_files import FlowSource
from studio.project.snapshot import ProjectSnapshot
from studio.util.positions import line_and_column, line_starts
from studio.util.text_files import read_text


class Hover(Struct, frozen=True):
    """Help on the word in this range."""

    start: int
    end: int
    title: str
    text: str  # plain; a name in it is between backticks


def hover(project: ProjectSnapshot, path: str, text: str, offset: int) -> Hover | None:
    """Help on the name, key or value at the cursor."""
    start, end = word_at(text, offset)
    if start == end:
        return None
    cursor = context_at(project, path, text, offset)
    inheritance = _inheritance_at(project, path, cursor) if cursor else ""
    if keys := used_at(project, path, text, offset):
        key = keys[0]
        _, _, name = key
        about = f"{describe_symbol(project, key)}\n{project.symbols[key].path}".strip()
        return Hover(start, end, name, about + inheritance)
    if cursor is None:
        return None
    if cursor.record and cursor.word in cursor.record.keys:
        return Hover(start, end, cursor.word, key_help(cursor.record.keys[cursor.word]) + inheritance)
    if cursor.key:
        for option in options_for(project, path, cursor.kind, cursor.siblings):
            if option.name == cursor.word:
                return Hover(start, end, cursor.word, (option.help or key_help(cursor.key)) + inheritance)
    return Hover(start, end, text[start:end], inheritance.strip()) if inheritance else None


def _inheritance_at(project: ProjectSnapshot, path: str, cursor: CursorContext) -> str:
    """What the `tools` entry at the cursor, or its option there, has from above."""
    if cursor.steps == ("tools",) and cursor.record and cursor.word in TOOL_OPTIONS:
        return inheritance_help(project, path, cursor.entry, only=cursor.word)
    if cursor.steps in (("tools",), ("tools", "name")):
        return inheritance_help(project, path, cursor.word)
    return ""


def definition(project: ProjectSnapshot, path: str, text: str, offset: int) -> Location | None:
    """Where the name at the cursor is defined."""
    for key in used_at(project, path, text, offset):
        kind, scope, name = key
        symbol = project.symbols[key]
        if kind in ("operation", "openapi"):
            if found := _in_openapi_file(project, symbol):
                return found
            if kind == "openapi":
                continue
            kind, name = "api", scope  # its file is too large for the editor
            symbol = project.symbols[kind, "", name]
        file = _first_file_of(project, name) if kind == "product" else symbol.path
        if file not in project.sources:
            continue
        file_text = project.sources[file].text
        start = end = line_starts(file_text)[symbol.line - 1]
        if kind in ("flow", "model", "mcp", "api"):  # these have their name on that line
            match = re.compile(rf".*?\b({re.escape(name)})\b").match(file_text, start)
            if match:
                start, end = match.span(1)
        return location(file, file_text, start, end)
    return None


def _in_openapi_file(project: ProjectSnapshot, symbol: Symbol) -> Location | None:
    """Where an OpenAPI file has an operation's id, or else its path. None if the editor cannot open the file."""
    try:
        text = read_text(project.root / symbol.path).text
    except (OSError, StudioError):
        return None
    operation = symbol.value
    if isinstance(operation, Operation):
        by_id = rf"""operationId["']?\s*:\s*["']?({re.escape(operation.operation_id)})["']?\s*(?:[,}}#]|$)"""
        by_path = rf"""({re.escape(operation.path)})["']?\s*:"""
        if match := re.search(by_id if operation.operation_id else by_path, text, re.MULTILINE):
            return location(symbol.path, text, *match.span(1))
    return location(symbol.path, text, 0, 0)


def _first_file_of(project: ProjectSnapshot, product_name: str) -> str:
    """A Data Product's first agent or flow file, which stands in for the file that it does not have."""
    product = project.layout.products[product_name]
    files = [project.nodes[agent_id].place.path for agent_id in product.agents]
    files += product.flow_files
    return files[0] if files else ""


def references(project: ProjectSnapshot, path: str, text: str, offset: int) -> list[Location]:
    """The uses of what is named or defined at the cursor, else of the agent, skill or prompt that the file is."""
    locations = set()
    for key in used_at(project, path, text, offset) or defined_at(project, path, text, offset):
        locations.update(references_to(project, key))
    return sorted(locations)


def references_to(project: ProjectSnapshot, key: SymbolKey) -> list[Location]:
    """The uses of a symbol. `key` is one of `Project.symbols`; `options.agent_symbol` gives an agent's."""
    _, _, name = key
    ranges = set()
    for reference in project.references():
        if reference.target == key and reference.end:
            ranges.add((reference.path, reference.start, reference.end))
    for use in find_dynamic_refs(project, name):
        if name in use.word.text and key in _dynamic_targets(project, use):
            ranges.add((use.path, use.word.start, use.word.end))
    return [location(path, project.sources[path].text, start, end) for path, start, end in sorted(ranges)]


def used_at(project: ProjectSnapshot, path: str, text: str, offset: int) -> list[SymbolKey]:
    """The symbols that the name at the cursor refers to.

    The snapshot knows them if it has this very text. Otherwise the name is looked up among the completions there.
    """
    start, end = word_at(text, offset)
    word = text[start:end]
    source = project.sources.get(path)
    if source and source.text == text and word:
        here = [
            reference
            for reference in project.references()
            if reference.path == path and reference.end and reference.start <= offset <= reference.end
        ]
        # `LU__<lu>__<flow>` refers to the Data Product too, but the flow is what one looks for.
        here = [reference for reference in here if reference.refers != "product"] or here
        here.sort(key=lambda reference: reference.refers == "api")  # and so is an operation, before its API
        if here:
            return list(dict.fromkeys(reference.target for reference in here if reference.target))
        for use in find_dynamic_refs(project, word, only=path):
            if use.word.start <= offset <= use.word.end:
                return list(dict.fromkeys(_dynamic_targets(project, use)))
    cursor = context_at(project, path, text, offset)
    options = options_for(project, path, cursor.kind, cursor.siblings) if cursor else []
    return [option.symbol for option in options if option.symbol and option.name == word]


def _dynamic_targets(project: ProjectSnapshot, name: DynamicRef) -> Iterator[SymbolKey]:
    """The symbols that a name in a scripted model or a test may stand for."""
    word = name.word.text
    for agent in name.meant():
        if name.kind == "product":
            yield "product", "", word
        elif name.kind == "skill":
            skill = skill_named(agent, word)
            path = skill.path if skill else None
            for folder, files in project.layout.skills.items():
                if files.get(word) == path:
                    yield "skill", folder, word
        elif name.kind == "tool":
            yield from _tool_symbols(project, agent, word)
        else:
            yield agent_symbol(project, agent.id)


def _tool_symbols(project: ProjectSnapshot, agent: AgentDef, tool_name: str) -> Iterator[SymbolKey]:
    """The flow, operation or sub-agent that an agent calls by this name."""
    flows = [tool.flow for tool in agent.listed_tools if tool.flow and tool.name == tool_name]
    for flow in flows:
        for product in project.products:
            if flow.path in product.flow_files:
                yield "flow", product.name, flow.name
    for tool in agent.listed_tools:
        if tool.api and (operation := tool.named_operations.get(tool_name)):
            yield "operation", tool.api, operation.name
    for entry in agent.sub_agents:
        if entry.name == tool_name:
            yield agent_symbol(project, entry.agent_id)


def defined_at(project: ProjectSnapshot, path: str, text: str, offset: int) -> list[SymbolKey]:
    """The symbols that a file defines. In a file of flows or interfaces, only those at the cursor."""
    keys: list[SymbolKey] = [
        (kind, scope, name)
        for (kind, scope, name), symbol in project.symbols.items()
        if symbol.path == path and kind != "unknown"
    ]
    defines_interfaces = any(kind in ("model", "mcp", "api") for kind, _, _ in keys)
    if not defines_interfaces and not isinstance(project.sources.get(path), FlowSource):
        return keys
    start, end = word_at(text, offset)
    line, _ = line_and_column(text, offset)
    named: list[SymbolKey] = [(kind, scope, name) for kind, scope, name in keys if name == text[start:end]]
    return named or [key for key in keys if project.symbols[key].line == line]
