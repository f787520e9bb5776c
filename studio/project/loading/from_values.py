"""Agents defined in code: the same keys, rules and builder as for a file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from studio.project.definitions import AgentDef, FlowDef
from studio.project.loading.agent_builder import DEFAULT_SETTINGS, build_agent
from studio.project.loading.disk import Disk, relative_path
from studio.project.loading.layout import AgentPlace
from studio.project.loading.resolver import INTERFACES_UNKNOWN, Symbol, SymbolKey
from studio.project.loading.sources import AgentSource, named_in
from studio.project.loading.tool_entries import invalid_bindings
from studio.project.loading.unresolved import explain_unresolved
from studio.project.problems import CODES, Problem
from studio.project.schema.fields import AGENT
from studio.project.schema.output_schema import find_schema_error
from studio.project.schema.reader import read_document
from studio.project.yaml.tree import Document, node_of


def agent_from_values(name: str, values: Mapping[str, Any], flows: Mapping[str, FlowDef], root: Path) -> AgentDef:
    """Raises ValueError for what would be an error in a file. Interface names are left to the caller's `Config`."""
    document = Document("", "", node_of(values))
    read, problems = read_document(document, AGENT)
    symbols: dict[SymbolKey, Symbol] = {
        ("flow", "", key): Symbol(flow.path, flow.line, flow) for key, flow in flows.items()
    }
    symbols[INTERFACES_UNKNOWN] = Symbol("")
    source = AgentSource("", "", document=document, values=read, named=named_in(read))
    for written in source.named.prompt_files:
        if (path := relative_path("", written)) and (text := Disk(root).text(path)) is not None:
            if isinstance(text, Problem):
                raise ValueError(f"{path}: {text.message}")
            symbols["file", "", path] = Symbol(path, 1, text)
    place = AgentPlace(name, name, name, None, "", "", "", "", "")
    node = build_agent(place, source, DEFAULT_SETTINGS, symbols)
    faults = [(problem.code, problem.message) for problem in problems + node.problems]
    faults += [explain_unresolved(reference, symbols) for reference in node.unresolved]
    faults += [(fault.code, fault.message) for tool in node.definition.tools for fault in invalid_bindings(tool)]
    errors = [message for code, message in faults if CODES[code][0] == "error"]
    if fault := find_schema_error(node.definition.output_schema):
        errors.append(fault[1])
    if errors:
        raise ValueError(" ".join(errors))
    return node.definition
