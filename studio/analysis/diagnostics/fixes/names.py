"""Fixes for a name that refers to nothing."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.fixes.context import FixContext
from studio.analysis.diagnostics.fixes.spelling import respellings
from studio.analysis.edits import create
from studio.analysis.edits.changes import Change, CreateFile
from studio.errors import StudioError
from studio.project.definitions import HOOK_FIELDS, OFFERED_BY, HookName
from studio.project.loading.layout import SHARED
from studio.project.loading.resolver import Reference, candidates
from studio.project.yaml.tree import Mapping, Scalar, follow

_HOOK_OF: dict[object, HookName] = {name: name for name in HOOK_FIELDS}
_HOOK_OF |= {"before": "pre_tool_call", "after": "post_tool_call"}


def mend_name(spot: FixContext) -> Iterator[Fix]:
    project = spot.project
    # A default is written nowhere, and has no length.
    written = project.cached(mend_name, lambda: {(one.path, one.start): one for one in project.unresolved() if one.end})
    reference, found = written.get((spot.path, spot.start)), spot.document.entry(spot.steps)
    if not (reference and found and spot.steps):
        return
    word = next((part for part in map(follow, reversed(found)) if part.start == spot.start), None)
    # A shared skill's flow may exist for other Data Products, which a new spelling would rob of it.
    in_use = spot.node is None and _is_found_elsewhere(spot, reference)
    if isinstance(word, Scalar) and not (reference.refers == "tool" and reference.name in OFFERED_BY):
        names = project.cached((reference.refers, reference.searched), lambda: candidates(project.symbols, reference))
        yield from respellings(spot, word, reference.name, () if in_use else names, _listed_beside(spot))
        yield from _creations(spot, reference)
    if reference.refers in ("hook", "product") and spot.steps[-1] in _HOOK_OF:
        yield spot.removing("Remove the hook", spot.steps)
    elif isinstance(spot.entry[-1], int):
        yield spot.removing("Remove the entry", spot.entry)
    elif reference.refers != "script":
        yield spot.removing(f"Remove {spot.steps[-1]}", spot.steps)


def _is_found_elsewhere(spot: FixContext, missing: Reference) -> bool:
    place = missing.path, missing.start, missing.refers
    return any(one.target and (one.path, one.start, one.refers) == place for one in spot.project.references())


def _listed_beside(spot: FixContext) -> Iterator[str]:
    """The names in the same list, where the marked name is that of an entry."""
    holder = spot.document.find(spot.entry[:-1])
    if holder and isinstance(spot.entry[-1], int) and spot.steps[-1] not in (*_HOOK_OF, "lu"):
        for item in map(follow, getattr(follow(holder), "items", ())):
            if isinstance(item, Mapping) and item.items:
                item = follow(item.merged().get("name", (None, item.items[0]))[1])
            if isinstance(item, Scalar):
                yield item.value


def _creations(spot: FixContext, reference: Reference) -> Iterator[Fix]:
    if (make := _maker(spot, reference)) is not None:
        with suppress(StudioError):  # nothing can have that name
            yield Fix.of(make(), "Create it")


def _maker(spot: FixContext, reference: Reference) -> Callable[[], Change] | None:
    project, name, node = spot.project, reference.name, spot.node
    _, scope, wanted = reference.searched[0]
    match reference.refers:
        case "tool":
            return lambda: create.new_flow(project, scope or SHARED, name)
        case "hook" if hook := _HOOK_OF.get(spot.steps[-1]):
            return lambda: _new_hook(create.new_flow(project, scope or SHARED, name), name, hook)
        case "skill" if node:
            return lambda: create.new_skill(project, node.place.product, name)
        case "sub-agent" if node:
            return lambda: _moved(create.new_sub_agent(project, node.place.id, name), f"{scope}/{name}.yaml")
        case "linked-agent":
            return lambda: create.new_agent(project, scope.removesuffix("AI/Agents").rstrip("/"), name)
        case "prompt-file" if not (project.root / wanted).exists():
            stem = posixpath.basename(wanted).rpartition(".")[0] or name
            return lambda: Change(f"New prompt {stem}", (CreateFile(wanted, ""),), wanted)
    return None


def _text_of(change: Change) -> str:
    (file,) = change.edits
    assert isinstance(file, CreateFile)
    return file.text


def _moved(change: Change, path: str) -> Change:
    """A `sibling` lies beside its parent's file."""
    return Change(change.title, (CreateFile(path, _text_of(change)),), path)


def _new_hook(flow: Change, name: str, hook: HookName) -> Change:
    """It takes its hook's fields and nothing else, since any other parameter would be a required input."""
    body = '"""Say what this does."""'
    if hook == "pre_tool_call":
        body = '"""Return "ALLOW", "BLOCK" or "ASK"."""\n    return "ASK"'  # an unwritten guard must not allow
    text = f"def {name}({', '.join(HOOK_FIELDS[hook])}):\n    {body}\n"
    return Change(f"New hook {name}", (CreateFile(flow.open_path or "", text),), flow.open_path)
