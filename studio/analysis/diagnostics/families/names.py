"""Names that refer to nothing. `studio.project.loading.unresolved` gives their codes and messages."""

import logging
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from studio.analysis.diagnostics.quick_fixes import Fix, FixContext, remove_entry
from studio.analysis.diagnostics.registry import project_check, yaml_fix
from studio.errors import StudioError
from studio.project.definitions import HOOK_FIELDS, OFFERED_BY, HookName
from studio.project.loading.disk import join
from studio.project.loading.layout import CONFIG_FILE, SHARED
from studio.project.loading.resolver import Reference, candidates
from studio.project.loading.sources import YamlSource
from studio.project.loading.unresolved import Explanation, explain_unresolved
from studio.project.problems import Problem, has_error, problem_at
from studio.project.schema.entries import read_entry
from studio.project.schema.fields import SKILL_ENTRY, SUB_AGENT, TOOL
from studio.project.snapshot import ProjectSnapshot
from studio.project.yaml.tree import Scalar, follow
from studio.util.spelling import one_of

if TYPE_CHECKING:
    from studio.analysis.edits.changes import Change

logger = logging.getLogger(__name__)

_INTERFACE_KINDS = ("model", "role", "mcp", "api")
_ENTRY_RECORDS = {"skills": SKILL_ENTRY, "sub_agents": SUB_AGENT}  # for any other list, that of `tools` will do
# By the key that names a flow: the hook whose fields that flow is passed.
_HOOK_OF_KEY: dict[str | int, HookName] = {name: name for name in HOOK_FIELDS}
_HOOK_OF_KEY["before"] = "pre_tool_call"
_HOOK_OF_KEY["after"] = "post_tool_call"


@project_check
def check_names(project: ProjectSnapshot) -> Iterator[Problem]:
    config_is_misnamed = any(problem.subject == CONFIG_FILE for problem in project.problems)
    explanations: dict[object, Explanation] = {}  # a renamed flow is missed by many agents in the same way
    for reference in project.unresolved():
        source = project.sources[reference.path]
        if isinstance(source, YamlSource) and source.document.error:
            continue
        if config_is_misnamed and reference.refers in _INTERFACE_KINDS:
            continue
        if reference.start == reference.end and has_error(source.problems):
            continue  # a default, which the broken key may have been meant to replace
        key = reference.refers, reference.name, reference.searched
        if key not in explanations:
            code, message = explain_unresolved(reference, project.symbols)
            explanations[key] = Explanation(code, message + _where_else(project, reference))
        code, message = explanations[key]
        yield problem_at(source.path, source.text, reference.start, reference.end, code, message, reference.subject)


def _where_else(project: ProjectSnapshot, reference: Reference) -> str:
    """Give a sentence on where the thing may lie without being found, or nothing."""
    if reference.refers in _INTERFACE_KINDS and project.layout.inside:
        return f" {project.layout.inside}"
    folders = []
    for kind, scope, _ in reference.searched:
        product = project.layout.products.get(scope)
        if kind == "flow" and product:
            folders += [join(product.path, f"Flows/{name}/") for name in product.sub_folders]
    return f" Flows are not looked for in sub-folders, such as {one_of(folders[:3])}." if folders else ""


@yaml_fix(
    "missing-sub-agent", "missing-data-product", "missing-linked-agent", "missing-flow", "missing-hook",
    "missing-skill", "missing-prompt-file", "missing-script", "missing-database", "missing-interface",
    "missing-mcp-interface", "missing-api-interface", "missing-operation", "missing-openapi",
)  # fmt: skip
def fix_name(context: FixContext) -> Iterator[Fix]:
    """Offer to respell the name, to create what it names, or to remove it."""
    reference = _marked_reference(context)
    key_and_value = context.document.entry(context.steps)
    if not (reference and key_and_value and context.steps):
        return
    marked = next((part for part in map(follow, reversed(key_and_value)) if part.start == context.start), None)
    is_built_in = reference.refers == "tool" and reference.name in OFFERED_BY
    if isinstance(marked, Scalar) and not is_built_in:
        yield from _respell(context, reference, marked)
        yield from _create(context, reference)
    key = context.steps[-1]
    if reference.refers in ("hook", "product") and key in _HOOK_OF_KEY:
        yield context.remove("Remove the hook", context.steps)
    elif context.list_item:
        yield from remove_entry(context)
    elif reference.refers not in ("script", "openapi"):
        yield context.remove(f"Remove {key}", context.steps)


def _marked_reference(context: FixContext) -> Reference | None:
    def by_position() -> dict[tuple[str, int], Reference]:
        # A default is written nowhere, and has no length.
        return {(one.path, one.start): one for one in context.project.unresolved() if one.end}

    return context.project.cached(_marked_reference, by_position).get((context.path, context.start))


def _respell(context: FixContext, reference: Reference, marked: Scalar) -> Iterator[Fix]:
    project = context.project
    # A shared skill's flow may exist for other Data Products, which a new spelling would rob of it.
    if context.agent is None and _resolves_elsewhere(project, reference):
        return
    known = project.cached((reference.refers, reference.searched), lambda: candidates(project.symbols, reference))
    yield from context.respellings(marked, reference.name, known, _names_in_same_list(context))


def _resolves_elsewhere(project: ProjectSnapshot, missing: Reference) -> bool:
    position = missing.path, missing.start, missing.refers
    return any(one.target and (one.path, one.start, one.refers) == position for one in project.references())


def _names_in_same_list(context: FixContext) -> Iterator[str]:
    """Give the names of all entries in the list, if the marked name is an entry's own and not one of its options."""
    if context.list_item is None or context.steps[-1] in (*_HOOK_OF_KEY, "lu"):
        return
    list_steps = context.list_item[:-1]
    record = _ENTRY_RECORDS.get(str(list_steps[-1]), TOOL)
    for item in context.document.items(list_steps):
        entry = read_entry(item, record)
        if entry and entry.name:
            yield entry.name.value


def _create(context: FixContext, reference: Reference) -> Iterator[Fix]:
    try:
        change = _creation(context, reference)
    except StudioError:
        logger.debug("No %s can have the name in %s, line %d", reference.refers, context.path, context.problem.line)
        return
    if change:
        yield Fix.creating(change)


def _creation(context: FixContext, reference: Reference) -> "Change | None":
    """Make the change that creates what the name refers to. Raises StudioError if nothing can have that name."""
    from studio.analysis.edits import create
    from studio.analysis.edits.changes import Change, CreateFile

    project = context.project
    agent = context.agent
    name = reference.name
    _, scope, wanted = reference.searched[0]
    match reference.refers:
        case "tool":
            return create.new_flow(project, scope or SHARED, name)
        case "hook" if context.steps[-1] in _HOOK_OF_KEY:
            path = create.new_flow(project, scope or SHARED, name).open_path or ""
            text = _hook_template(name, _HOOK_OF_KEY[context.steps[-1]])
            return Change(f"New hook {name}", (CreateFile(path, text),), path)
        case "skill" if agent:
            return create.new_skill(project, agent.place.product, name)
        case "sub-agent" if agent:
            change = create.new_sub_agent(project, agent.place.id, name)
            (file,) = change.edits
            assert isinstance(file, CreateFile)
            path = f"{scope}/{name}.yaml"  # where it was looked for: a `sibling` lies beside its parent's file
            return Change(change.title, (CreateFile(path, file.text),), path)
        case "linked-agent":
            return create.new_agent(project, scope.removesuffix("AI/Agents").rstrip("/"), name)
        case "prompt-file" if not (project.root / wanted).exists():
            stem = posixpath.basename(wanted).rpartition(".")[0] or name
            return Change(f"New prompt {stem}", (CreateFile(wanted, ""),), wanted)
    return None


def _hook_template(name: str, hook: HookName) -> str:
    """Write a flow that takes its hook's fields and nothing else. Any other parameter would be a required input."""
    body = '"""Say what this does."""'
    if hook == "pre_tool_call":
        body = '"""Return "ALLOW", "BLOCK" or "ASK"."""\n    return "ASK"'  # an unwritten guard must not allow
    return f"def {name}({', '.join(HOOK_FIELDS[hook])}):\n    {body}\n"
