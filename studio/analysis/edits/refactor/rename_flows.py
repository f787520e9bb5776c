"""Renames a flow: its `def`, its uses in Python, and each name that stands for it in YAML."""

import ast
import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from studio.agents.built_in_tools import hand_offs, own_tools
from studio.agents.roles import as_owner
from studio.analysis.edits.create import flow_name_error, raise_if_error
from studio.analysis.edits.refactor.plan import Refactoring, word_pattern
from studio.analysis.edits.refactor.python_uses import parsed, python_beside, taken_from
from studio.analysis.edits.refactor.rename_files import flow_file_error
from studio.analysis.edits.refactor.update_references import follow_tool, note_recordings, prose_near, yaml_files
from studio.errors import StudioError
from studio.project.dynamic_refs import find_dynamic_refs, tool_names
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.layout import SHARED
from studio.project.loading.resolver import SymbolKey
from studio.project.python.flow_files import offset_of
from studio.project.snapshot import Product, Project
from studio.project.yaml.tree import KeyPath, Scalar, follow
from studio.util.positions import line_starts


def rename_flow(project: Project, path: str, old: str, name: str) -> Refactoring:
    """`path` is its Python file, which gets the name too if it was named after this, its only flow."""
    product = next((product for product in project.products if path in product.flow_files), None)
    if product is None or not any((flow.path, flow.name) == (path, old) for flow in product.flows):
        raise StudioError(f"There is no flow `{old}` in {path}.")
    if twin := next((flow for flow in product.flows if flow.name == old and flow.path != path), None):
        raise StudioError(f"{twin.path} also defines `{old}`. Change one of the two by hand.")
    raise_if_error(flow_name_error(project, product.name, name, replacing=old) or _hiding_error(project, product, name))
    work = Refactoring(project, f"Rename {old} to {name}")
    work.require_readable(yaml_files(project), old)
    _follow_in_own_file(work, path, old, name)
    _follow_imports(work, path, old, name)
    key: SymbolKey = "flow", product.name, old
    _follow_references(work, key, name)
    code = [file for other in project.products for file in other.flow_files]
    users = [node for node in project.nodes.values() if any(found.target == key for found in node.references)]
    for prefix in ("", f"LU__{product.name}__"):
        holders = [node for node in users if _offers(node, prefix + old, path)]
        for node in holders:
            _follow_in_agent(work, node, prefix + old, prefix + name)
        if holders:
            work.find_mentions(code, prefix + old, prefix + name)
            _follow_in_tests(work, prefix + old, prefix + name, {node.place.id for node in holders})
    work.find_mentions(prose_near(project, (node.definition for node in users)), old, name)
    # A hook that looks for the old name would stop guarding the tool.
    work.advised = [it for it in work.mentions if it.path in code and "tool_name" in project.sources[it.path].text]
    folder, file = posixpath.split(path)
    alone = sum(flow.path == path for flow in product.flows) == 1
    if alone and file == f"{old}.py" and not flow_file_error(project, path, name):
        work.move(path, f"{folder}/{name}.py")
    note_recordings(work, {node.place.id for node in users})
    return work.checked()


def _hiding_error(project: Project, product: Product, name: str) -> str | None:
    for other in project.products:
        if other is not product and (product.shared or other.shared) and ("flow", other.name, name) in project.symbols:
            return f"`{other.name}` has a flow `{name}`, and one in a Data Product hides one in {SHARED}."
    return None


def _follow_in_own_file(work: Refactoring, path: str, old: str, name: str) -> None:
    """Only where the name means this function throughout the file."""
    text = work.project.sources[path].text
    module = parsed(path, text)
    for node in ast.walk(module):
        names, line = set(_names_of(node)), getattr(node, "lineno", 1)
        if name in names:
            raise StudioError(f"{path} already uses the name `{name}`, on line {line}. Choose another.")
        if old not in names:
            continue
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node in module.body:
            start = word_pattern(old).search(text, text.index("def", line_starts(text)[line - 1]))
            _replace(work, path, start.start() if start else 0, old, name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            _replace(work, path, offset_of(text, node), old, name)
        else:
            raise StudioError(f"In {path}, line {line}, `{old}` also names something else. Change that by hand first.")


def _names_of(node: ast.AST) -> Iterator[str]:
    """The variables that it binds or reads."""
    if isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Global | ast.Nonlocal):
        yield from node.names
    elif not isinstance(node, ast.keyword):
        yield from (
            it for field, it in ast.iter_fields(node) if field in ("id", "name", "arg", "rest") and isinstance(it, str)
        )


def _follow_imports(work: Refactoring, path: str, old: str, name: str) -> None:
    """A neighbour imports the new name under the old one, so that the rest of its text can stay."""
    for other, text, module in python_beside(work.project, path, old):
        taken = list(taken_from(module, path))
        attributes = [node for node in ast.walk(module) if isinstance(node, ast.Attribute) and node.attr == old]
        for alias, from_inside in taken:
            if from_inside and alias.name == old and other in work.project.sources:
                _replace(work, other, offset_of(text, alias), old, name if alias.asname else f"{name} as {old}")
            elif alias.name in (old, "*") if from_inside else attributes:
                raise StudioError(
                    f"Nothing was changed: {other}, line {alias.lineno}, imports `{old}` in a way that Rename cannot"
                    " follow. It follows `from file import name` in the files of `Flows/` itself."
                )


def _replace(work: Refactoring, path: str, start: int, old: str, new: str) -> None:
    if not work.project.sources[path].text.startswith(old, start):  # `ast` may misplace what an f-string holds
        raise StudioError(f"Nothing was changed, because a use of `{old}` in {path} could not be located.")
    work.mention(path, start, start + len(old), new, sure=True)


def _follow_references(work: Refactoring, key: SymbolKey, name: str) -> None:
    project, (_, product, old) = work.project, key
    named = [found for found in project.references() if found.name == old and found.refers in ("tool", "hook")]
    others = {(found.path, found.start) for found in named if found.target not in (key, None)}
    for found in (found for found in named if found.target == key):
        if (found.path, found.start) in others:
            raise StudioError(f"Nothing was changed: in {found.path}, `{old}` also stands for another agent's flow.")
        prefix = f"LU__{product}__"
        qualified = prefix + old in project.sources[found.path].text[found.start : found.end]
        work.rewrite(found.path, found.start, prefix * qualified + name)


def _offers(node: AgentNode, tool_name: str, path: str) -> bool:
    return any(tool.name == tool_name and tool.flow and tool.flow.path == path for tool in node.definition.listed_tools)


def _follow_in_agent(work: Refactoring, node: AgentNode, old: str, new: str) -> None:
    """The lists that limit its workers and spawned agents are no references, as they may hold patterns."""
    agent, document = node.definition, node.source.document
    offers = [*own_tools(agent, as_owner(agent)), *hand_offs(agent, work.project.team)]
    if new in [*tool_names(agent), *(offer.name for offer in offers)]:
        raise StudioError(f"`{agent.name}` has this flow as a tool, and already has a tool `{new}`.")
    limits: list[KeyPath] = [["allow_sub_agents", "tools"], *(["spawners", it.name, "tools"] for it in agent.spawners)]
    for limit in limits:
        written = document.find(limit)
        for item in map(follow, document.items(limit) or ([written] if written else [])):
            if isinstance(item, Scalar) and item.value == old:
                work.rewrite(agent.path, item.start, new)
            elif isinstance(item, Scalar):
                _keep_fit(agent.path, item.value, old, new)


def _follow_in_tests(work: Refactoring, old: str, new: str, holders: set[str]) -> None:
    follow_tool(work, old, new, holders)
    for loose in find_dynamic_refs(work.project, "*"):
        if loose.kind == "tool" and "*" in loose.word.text and any(agent.id in holders for agent in loose.agents):
            _keep_fit(loose.path, loose.word.text, old, new)


def _keep_fit(path: str, pattern: str, old: str, new: str) -> None:
    if fnmatchcase(old, pattern) != fnmatchcase(new, pattern):
        raise StudioError(f"Nothing was changed: `{pattern}` in {path} fits only one of `{old}` and `{new}`.")
