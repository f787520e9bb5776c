"""Hover help, go to definition and find references. `text` is the buffer's, and offsets count its code points."""

import re
from collections.abc import Iterator

from msgspec import Struct

from studio.analysis.ide.completion import key_help
from studio.analysis.ide.cursor import CursorContext, context_at, word_at
from studio.analysis.ide.inherited import inheritance_help
from studio.analysis.ide.options import agent_symbol, describe_symbol, options_for
from studio.analysis.ide.text_search import Location, location
from studio.project.definitions import TOOL_OPTIONS
from studio.project.dynamic_refs import DynamicRef, find_dynamic_refs, skill_named
from studio.project.loading.resolver import SymbolKey
from studio.project.python.flow_files import FlowSource
from studio.project.snapshot import Project
from studio.util.positions import line_and_column, line_starts


class Hover(Struct, frozen=True):
    start: int
    end: int
    title: str
    text: str  # plain; a name in it is between backticks


def hover(project: Project, path: str, text: str, offset: int) -> Hover | None:
    start, end = word_at(text, offset)
    if start == end:
        return None
    spot = context_at(project, path, text, offset)
    inheritance = _inheritance_at(project, path, spot) if spot else ""
    for key in used_at(project, path, text, offset):
        about = f"{describe_symbol(project, key)}\n{project.symbols[key].path}".strip()
        return Hover(start, end, key[2], about + inheritance)
    if spot and spot.record and spot.word in spot.record.keys:
        return Hover(start, end, spot.word, key_help(spot.record.keys[spot.word]) + inheritance)
    for option in options_for(project, path, spot.kind, spot.siblings) if spot else ():
        if spot and spot.key and option.name == spot.word:
            return Hover(start, end, spot.word, (option.help or key_help(spot.key)) + inheritance)
    return Hover(start, end, text[start:end], inheritance.strip()) if inheritance else None


def _inheritance_at(project: Project, path: str, spot: CursorContext) -> str:
    """What the `tools` entry at the cursor, or its option there, has from above."""
    if spot.steps == ("tools",) and spot.record and spot.word in TOOL_OPTIONS:
        return inheritance_help(project, path, spot.entry, only=spot.word)
    if spot.steps in (("tools",), ("tools", "name")):
        return inheritance_help(project, path, spot.word)
    return ""


def definition(project: Project, path: str, text: str, offset: int) -> Location | None:
    """Of the name at the cursor. A Data Product has no file, so it gives its first agent or flow file."""
    for key in used_at(project, path, text, offset):
        symbol = project.symbols[key]
        file = symbol.path
        if key[0] == "product":
            product = project.layout.products[key[2]]
            file = next(iter([*(project.nodes[agent].place.path for agent in product.agents), *product.flow_files]), "")
        if file in project.sources:
            target = project.sources[file].text
            start = line_starts(target)[symbol.line - 1]
            name = re.compile(rf".*?\b({re.escape(key[2])})\b").match(target, start)
            return location(
                file, target, *(name.span(1) if name and key[0] in ("flow", "model", "mcp") else (start, start))
            )
    return None


def references(project: Project, path: str, text: str, offset: int) -> list[Location]:
    """To what is named or defined at the cursor, else to the agent, skill or prompt that the file is."""
    keys = used_at(project, path, text, offset) or defined_at(project, path, text, offset)
    return sorted({found for key in keys for found in references_to(project, key)})


def references_to(project: Project, key: SymbolKey) -> list[Location]:
    """`key` is one of `Project.symbols`; `options.agent_symbol` gives an agent's."""
    spans = {
        (found.path, found.start, found.end) for found in project.references() if found.target == key and found.end
    }
    for name in find_dynamic_refs(project, key[2]):
        if key[2] in name.word.text and key in _loose_targets(project, name):
            spans.add((name.path, name.word.start, name.word.end))
    return [location(path, project.sources[path].text, start, end) for path, start, end in sorted(spans)]


def used_at(project: Project, path: str, text: str, offset: int) -> list[SymbolKey]:
    start, end = word_at(text, offset)
    source = project.sources.get(path)
    if source and source.text == text and start < end:
        here = [found for found in project.references() if found.path == path and found.start <= offset <= found.end]
        # `LU__<lu>__<flow>` refers to the Data Product too, but the flow is what one looks for.
        here = [found for found in here if found.end and found.refers != "product"] or [
            found for found in here if found.end
        ]
        if here:
            return list(dict.fromkeys(found.target for found in here if found.target))
        for name in find_dynamic_refs(project, text[start:end], only=path):
            if name.word.start <= offset <= name.word.end:
                return list(dict.fromkeys(_loose_targets(project, name)))
    spot = context_at(project, path, text, offset)
    options = options_for(project, path, spot.kind, spot.siblings) if spot else []
    return [option.symbol for option in options if option.symbol and option.name == text[start:end]]


def _loose_targets(project: Project, name: DynamicRef) -> Iterator[SymbolKey]:
    word = name.word.text
    for agent in name.meant():
        if name.kind == "product":
            yield "product", "", word
        elif name.kind == "skill":
            path = skill.path if (skill := skill_named(agent, word)) else None
            yield from (("skill", at, word) for at, files in project.layout.skills.items() if files.get(word) == path)
        elif name.kind == "tool":
            for flow in (tool.flow for tool in agent.listed_tools if tool.flow and tool.name == word):
                yield from (("flow", one.name, flow.name) for one in project.products if flow.path in one.flow_files)
            yield from (agent_symbol(project, entry.agent_id) for entry in agent.sub_agents if entry.name == word)
        else:
            yield agent_symbol(project, agent.id)


def defined_at(project: Project, path: str, text: str, offset: int) -> list[SymbolKey]:
    start, end = word_at(text, offset)
    keys = [key for key, symbol in project.symbols.items() if symbol.path == path and key[0] != "unknown"]
    if not isinstance(project.sources.get(path), FlowSource) and not any(key[0] in ("model", "mcp") for key in keys):
        return keys
    line = line_and_column(text, offset)[0]
    named = [key for key in keys if key[2] == text[start:end]]
    return named or [key for key in keys if project.symbols[key].line == line]
