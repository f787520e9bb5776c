"""Agents defined in code: the same keys, rules and builder as for a file."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from studio.project.definitions import AgentDef, FlowDef
from studio.project.loading.agent_builder import DEFAULT_SETTINGS, build_agent
from studio.project.loading.disk import Disk, relative_path
from studio.project.loading.layout import CONFIG_FILE, AgentPlace
from studio.project.loading.loader import ProjectLoader
from studio.project.loading.resolver import INTERFACES_UNKNOWN, Symbol, SymbolKey
from studio.project.loading.sources import AgentSource, named_in
from studio.project.loading.tool_entries import InvalidBinding, invalid_bindings
from studio.project.loading.unresolved import Explanation, explain_unresolved
from studio.project.problems import CODES, Problem
from studio.project.schema.fields import AGENT
from studio.project.schema.output_schema import find_schema_error
from studio.project.schema.reader import read_document
from studio.project.yaml.tree import Document, node_of


def agent_from_values(name: str, values: Mapping[str, Any], flows: Mapping[str, FlowDef], root: Path) -> AgentDef:
    """Build an agent from what its file would hold. Raises ValueError for what would be an error there.

    The names of models and MCP servers are not checked, since they are in the caller's `Config`.
    """
    document = Document("", "", node_of(values))
    valid_values, problems = read_document(document, AGENT)
    source = AgentSource("", "", document=document, values=valid_values, named=named_in(valid_values))
    symbols = _prompt_file_symbols(root, source.named.prompt_files)
    symbols[INTERFACES_UNKNOWN] = Symbol("")
    if any(entry["name"].text.startswith("API__") for entry in valid_values.get("tools", ())):
        symbols |= _api_symbols(root)
    for flow_name, flow in flows.items():
        symbols["flow", "", flow_name] = Symbol(flow.path, flow.line, flow)
    place = AgentPlace(
        id=name, name=name, address=name, parent_id=None, product="", product_path="", path="", home="", folder=""
    )
    node = build_agent(place, source, DEFAULT_SETTINGS, symbols)

    findings: list[Problem | Explanation | InvalidBinding] = [*problems, *node.problems]
    findings += [explain_unresolved(reference, symbols) for reference in node.unresolved]
    for tool in node.definition.tools:
        findings += invalid_bindings(tool)
        if tool.api and not tool.operations:
            message = f"`{tool.name}` needs an API `{tool.api}` in {CONFIG_FILE}, with a valid OpenAPI file."
            findings.append(Explanation("missing-api-interface", message))
    errors = [finding.message for finding in findings if CODES[finding.code].severity == "error"]
    if schema_error := find_schema_error(node.definition.output_schema):
        errors.append(schema_error.message)
    if errors:
        raise ValueError(" ".join(errors))
    return node.definition


def _api_symbols(root: Path) -> dict[SymbolKey, Symbol]:
    """Give the symbols of the APIs in the folder's studio.yaml, whose operations must be known to build an agent."""
    symbols = ProjectLoader(root).load().symbols if (root / CONFIG_FILE).is_file() else {}
    return {key: symbol for key, symbol in symbols.items() if key[0] in ("api", "operation")}


def _prompt_file_symbols(root: Path, written_paths: Iterable[str]) -> dict[SymbolKey, Symbol]:
    symbols: dict[SymbolKey, Symbol] = {}
    for written in written_paths:
        path = relative_path("", written)
        if not path:
            continue
        text = Disk(root).text(path)
        if isinstance(text, Problem):
            raise ValueError(f"{path}: {text.message}")
        if text is not None:
            symbols["file", "", path] = Symbol(path, 1, text)
    return symbols
