"""Renames a flow: its `def`, its uses in Python, and each name that stands for it in YAML."""

import ast
import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from studio.analysis.edits.create import flow_name_error, raise_if_error
from studio.analysis.edits.refactor.plan import Refactoring, word_pattern
from studio.analysis.edits.refactor.python_uses import importers_of, parse_or_raise
from studio.analysis.edits.refactor.rename_files import flow_file_error
from studio.analysis.edits.refactor.update_references import (
    all_tool_names,
    flow_files,
    follow_tool,
    note_recordings,
    prose_near,
    users_of,
    yaml_files,
)
from studio.errors import StudioError
from studio.project.dynamic_refs import find_dynamic_refs
from studio.project.loading.agent_builder import AgentNode
from studio.project.loading.layout import SHARED
from studio.project.loading.resolver import SymbolKey
from studio.project.python.flow_files import offset_of
from studio.project.snapshot import Product, ProjectSnapshot
from studio.project.yaml.tree import KeyPath, Scalar, follow
from studio.util.positions import line_starts


def rename_flow(project: ProjectSnapshot, path: str, old: str, name: str) -> Refactoring:
    """Rename a flow of the Python file at `path`. The file is renamed too if it is named after this, its only flow."""
    product = next((product for product in project.products if path in product.flow_files), None)
    if product is None or not any(flow.path == path and flow.name == old for flow in product.flows):
        raise StudioError(f"There is no flow `{old}` in {path}.")
    for flow in product.flows:
        if flow.name == old and flow.path != path:
            raise StudioError(f"{flow.path} also defines `{old}`. Change one of the two by hand.")
    raise_if_error(flow_name_error(project, product.name, name, replacing=old))
    raise_if_error(_shadowing_error(project, product, name))
    plan = Refactoring(project, f"Rename {old} to {name}")
    plan.require_readable(yaml_files(project), old)
    _follow_in_own_file(plan, path, old, name)
    _follow_imports(plan, path, old, name)
    key: SymbolKey = "flow", product.name, old
    _follow_references(plan, key, name)
    python_files = flow_files(project)
    users = users_of(project, key)
    for prefix in ("", f"LU__{product.name}__"):
        old_tool, new_tool = prefix + old, prefix + name
        tool_users = [node for node in users if _has_tool(node, old_tool, path)]
        for node in tool_users:
            _follow_in_agent(plan, node, old_tool, new_tool)
        if tool_users:
            plan.find_mentions(python_files, old_tool, new_tool)
            _follow_in_tests(plan, old_tool, new_tool, {node.place.id for node in tool_users})
    plan.find_mentions(prose_near(project, (node.definition for node in users)), old, name)
    # A hook that looks for the old name would stop guarding the tool.
    hook_files = {file for file in python_files if "tool_name" in project.sources[file].text}
    plan.advised = [mention for mention in plan.mentions if mention.path in hook_files]
    folder, file = posixpath.split(path)
    is_only_flow = sum(flow.path == path for flow in product.flows) == 1
    if is_only_flow and file == f"{old}.py" and not flow_file_error(project, path, name):
        plan.move(path, f"{folder}/{name}.py")
    note_recordings(plan, {node.place.id for node in users})
    return plan.checked()


def _shadowing_error(project: ProjectSnapshot, product: Product, name: str) -> str | None:
    for other in project.products:
        if other is not product and (product.shared or other.shared) and ("flow", other.name, name) in project.symbols:
            return f"`{other.name}` has a flow `{name}`, and one in a Data Product hides one in {SHARED}."
    return None


def _follow_in_own_file(plan: Refactoring, path: str, old: str, name: str) -> None:
    """Rename the `def` and its uses. Raises StudioError unless the name means this function throughout the file."""
    text = plan.project.sources[path].text
    module = parse_or_raise(path, text)
    for node in ast.walk(module):
        names = set(_names_of(node))
        line = getattr(node, "lineno", 1)
        if name in names:
            raise StudioError(f"{path} already uses the name `{name}`, on line {line}. Choose another.")
        if old not in names:
            continue
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node in module.body:
            def_keyword = text.index("def", line_starts(text)[line - 1])
            match = word_pattern(old).search(text, def_keyword)
            _replace(plan, path, match.start() if match else 0, old, name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            _replace(plan, path, offset_of(text, node), old, name)
        else:
            raise StudioError(f"In {path}, line {line}, `{old}` also names something else. Change that by hand first.")


def _names_of(node: ast.AST) -> Iterator[str]:
    """The variables that a node itself binds or reads."""
    if isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Global | ast.Nonlocal):
        yield from node.names
    elif not isinstance(node, ast.keyword):
        for field, value in ast.iter_fields(node):
            if field in ("id", "name", "arg", "rest") and isinstance(value, str):
                yield value


def _follow_imports(plan: Refactoring, path: str, old: str, name: str) -> None:
    """Turn each `from file import old` into `from file import new as old`, so that the rest of that file can stay."""
    for importer in importers_of(plan.project, path, old):
        uses_attribute = any(isinstance(node, ast.Attribute) and node.attr == old for node in ast.walk(importer.module))
        for alias, is_member in importer.imports:
            if is_member and alias.name == old and importer.path in plan.project.sources:
                replacement = name if alias.asname else f"{name} as {old}"
                _replace(plan, importer.path, offset_of(importer.text, alias), old, replacement)
                continue
            may_reach_flow = alias.name in (old, "*") if is_member else uses_attribute
            if may_reach_flow:
                raise StudioError(
                    f"Nothing was changed: {importer.path}, line {alias.lineno}, imports `{old}` in a way that Rename"
                    " cannot follow. It follows `from file import name` in the files of `Flows/` itself."
                )


def _replace(plan: Refactoring, path: str, start: int, old: str, new: str) -> None:
    if not plan.project.sources[path].text.startswith(old, start):  # `ast` may misplace what an f-string holds
        raise StudioError(f"Nothing was changed, because a use of `{old}` in {path} could not be located.")
    plan.mention(path, start, start + len(old), new, certain=True)


def _follow_references(plan: Refactoring, key: SymbolKey, name: str) -> None:
    """Rename the flow where YAML names it as a tool or a hook."""
    _, product, old = key
    references = [
        reference
        for reference in plan.project.references()
        if reference.name == old and reference.refers in ("tool", "hook")
    ]
    # In a shared skill, one name can resolve to a different flow for each agent that has the skill.
    ambiguous = {(other.path, other.start) for other in references if other.target not in (key, None)}
    prefix = f"LU__{product}__"
    for reference in references:
        if reference.target != key:
            continue
        if (reference.path, reference.start) in ambiguous:
            raise StudioError(
                f"Nothing was changed: in {reference.path}, `{old}` also stands for another agent's flow."
            )
        has_prefix = prefix + old in plan.written(reference)
        plan.rewrite(reference.path, reference.start, prefix + name if has_prefix else name)


def _has_tool(node: AgentNode, tool_name: str, path: str) -> bool:
    return any(tool.name == tool_name and tool.flow and tool.flow.path == path for tool in node.definition.listed_tools)


def _follow_in_agent(plan: Refactoring, node: AgentNode, old: str, new: str) -> None:
    """Rename a tool in the lists that limit an agent's workers and spawned agents.

    Their items are not among the snapshot's references, as they may be patterns.
    """
    agent = node.definition
    document = node.source.document
    if new in all_tool_names(plan.project, agent):
        raise StudioError(f"`{agent.name}` has this flow as a tool, and already has a tool `{new}`.")
    allowlists: list[KeyPath] = [["allow_sub_agents", "tools"]]
    allowlists += [["spawners", spawner.name, "tools"] for spawner in agent.spawners]
    for key_path in allowlists:
        written = document.find(key_path)
        if written is None:
            continue
        for item in map(follow, document.items(key_path) or [written]):  # one name may stand without a list
            if not isinstance(item, Scalar):
                continue
            if item.value == old:
                plan.rewrite(agent.path, item.start, new)
            else:
                _require_same_match(agent.path, item.value, old, new)


def _follow_in_tests(plan: Refactoring, old: str, new: str, agent_ids: set[str]) -> None:
    follow_tool(plan, old, new, agent_ids)
    for use in find_dynamic_refs(plan.project, "*"):
        if use.kind == "tool" and "*" in use.word.text and any(agent.id in agent_ids for agent in use.agents):
            _require_same_match(use.path, use.word.text, old, new)


def _require_same_match(path: str, pattern: str, old: str, new: str) -> None:
    """Raise StudioError if a pattern matches only one of a tool's old and new name."""
    if fnmatchcase(old, pattern) != fnmatchcase(new, pattern):
        raise StudioError(f"Nothing was changed: `{pattern}` in {path} fits only one of `{old}` and `{new}`.")
