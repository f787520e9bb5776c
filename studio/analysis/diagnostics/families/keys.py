"""Fixes for keys that are misspelt, misplaced or of the wrong form. Loading reports these Problems."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from studio.analysis.diagnostics.quick_fixes import Fix, FixContext, Steps, remove_key
from studio.analysis.diagnostics.registry import yaml_fix
from studio.project.schema.types import (
    Choice,
    Either,
    Entry,
    Kind,
    ListOf,
    Name,
    ObjectType,
    home_of,
    kind_under,
    our_word,
)
from studio.project.yaml.tree import Scalar, follow
from studio.util.spelling import nearest

if TYPE_CHECKING:
    from studio.analysis.edits.changes import TextEdit

yaml_fix("no-effect", "always-recorded")(remove_key)


@yaml_fix("unknown-key")
def fix_unknown_key(context: FixContext) -> Iterator[Fix]:
    """Offer to move, rename or remove the key."""
    key = context.marked_key
    if key is None:
        return
    if record := _record_at(context, context.steps[:-1]):
        moves = [*_move_key(context, key.value, record), *_translate_key(context, key.value, record)]
        yield from moves or _respell_key(context, key, record)
    yield from remove_key(context)


@yaml_fix("conflicting-keys")
def remove_either_key(context: FixContext) -> Iterator[Fix]:
    parent = context.steps[:-1]
    record = _record_at(context, parent)
    if record is None or not context.steps:
        return
    for first, second in record.exclusive:
        if second == context.steps[-1] and first in context.keys_at(parent):
            yield context.remove(f"Remove {first}", (*parent, first))
            yield context.remove(f"Remove {second}", (*parent, second))
            return


@yaml_fix("invalid-value")
def use_nearest_choice(context: FixContext) -> Iterator[Fix]:
    kind = _kind_at(context, context.steps)
    scalar = context.marked_scalar
    if not isinstance(kind, Choice) or scalar is None:
        return
    written = scalar.value.strip()
    for choice in nearest(our_word(kind, written) or written, kind.words):
        # `xhigh` is one letter from `high`, so only the same letters in another order are unambiguous.
        yield context.respell(scalar, written, choice, unambiguous=sorted(written.lower()) == sorted(choice))


@yaml_fix("wrong-type")
def make_list(context: FixContext) -> Iterator[Fix]:
    """Offer to turn a single value into the list that the key takes."""
    kind = _kind_at(context, context.steps)
    scalar = context.marked_scalar
    if not isinstance(kind, ListOf) or scalar is None:
        return
    items = scalar.value.replace(",", " ").split()
    is_one_name = isinstance(kind.item, Entry | Name) and len(items) == 1
    # `tools: none` and `tools: all` do not mean a list of one.
    unambiguous = is_one_name and items[0].lower() not in ("none", "all", "true", "false")
    yield context.set_value("Make it a list", context.steps, items, unambiguous)


@yaml_fix("duplicate-name")
def remove_duplicate(context: FixContext) -> Iterator[Fix]:
    """Offer to remove a repeated entry. That is unambiguous only for bare names, since options may be guards."""
    if context.list_item is None:
        return
    *list_steps, index = context.list_item
    *earlier, repeated = map(follow, context.document.items(list_steps)[: int(index) + 1])
    bare_names = [item.value for item in earlier if isinstance(item, Scalar)]
    is_bare_repeat = isinstance(repeated, Scalar) and repeated.value in bare_names
    yield context.remove("Remove the entry", context.list_item, unambiguous=is_bare_repeat)


def _respell_key(context: FixContext, key: Scalar, record: ObjectType) -> Iterator[Fix]:
    taken = context.keys_at(context.steps[:-1])
    # A plural may name another flow, but never another key: `tool` can only mean `tools`.
    plurals = [name for name in record.keys if key.value in (f"{name}s", name[:-1]) and name not in taken]
    if len(plurals) == 1:
        yield context.respell(key, key.value, plurals[0], unambiguous=True)
    else:
        yield from context.respellings(key, key.value.strip(), record.keys, taken)


def _move_key(context: FixContext, name: str, record: ObjectType) -> Iterator[Fix]:
    """Offer to move a key one level in, or further out, to the nearest mapping that takes it.

    `max_retries` at the top of an agent moves in, to `settings`. `copies` under `settings` moves out, to the top.
    """
    from studio.analysis.edits.values import move_key

    here = context.steps[:-1]
    inner = [(*here, other) for other, key in record.keys.items() if isinstance(key.kind, ObjectType)]
    outer = [here[:length] for length in reversed(range(len(here)))]
    targets = []
    for steps in inner + outer:
        other_record = _record_at(context, steps)
        if other_record and name in other_record.keys:
            targets.append(steps)
    if not targets or name in context.keys_at(targets[0]):
        return
    target = targets[0]
    # A key among a tool's or a spawner's options was meant for that one, and would apply to more outside it.
    is_indented_too_far = target == here[:-1] and isinstance(_kind_at(context, here), ObjectType)
    unambiguous = len(targets) == 1 and (target in inner or is_indented_too_far)
    title = f"Move to {target[-1]}" if target in inner else "Move it out"
    yield context.edit(title, lambda text: move_key(text, context.steps, (*target, name), context.path), unambiguous)


def _translate_key(context: FixContext, name: str, record: ObjectType) -> Iterator[Fix]:
    """Offer our name and place for another tool's key, and our word for its value.

    `reasoning_effort: minimal` at the top of an agent becomes `thinking: low` under `settings`.
    """
    from studio.analysis.edits.changes import edited
    from studio.analysis.edits.values import edits_between, move_key, rename_key, set_value

    home = home_of(name, record)
    if home is None or home.name == name:
        return
    parent = context.steps[:-1]
    if home.under:
        parent = (*parent, home.under)
    if home.name in context.keys_at(parent):
        return
    target = (*parent, home.name)
    scalar = context.marked_scalar
    new_value = our_word(_kind_at(context, target), scalar.value) if scalar else None

    def make_edits(text: str) -> "list[TextEdit]":
        if home.under:
            new = edited(text, move_key(text, context.steps, target, context.path))
        else:
            new = edited(text, rename_key(text, context.steps, home.name, context.path))
        if new_value:
            new = edited(new, set_value(new, target, new_value, context.path))
        return edits_between(context.path, text, new)

    title = f"Change to {home.under}.{home.name}" if home.under else f"Change to {home.name}"
    if new_value:
        title += f": {new_value}"
    # Our word for the value only comes close, so the author should see that change.
    yield context.edit(title, make_edits, unambiguous=new_value is None)


def _record_at(context: FixContext, steps: Steps) -> ObjectType | None:
    kind = _kind_at(context, steps)
    if isinstance(kind, Entry):
        return kind.record
    if isinstance(kind, Either):
        kind = kind.other
    return kind if isinstance(kind, ObjectType) else None


def _kind_at(context: FixContext, steps: Steps) -> Kind | None:
    from studio.project.schema.file_types import record_of

    kind: Kind | None = record_of(context.path)
    for step in steps:
        inner = kind_under(kind, step)
        is_entry_name = inner is None and isinstance(kind, Entry)  # in `name: {options}`, the name is a step too
        if not is_entry_name:
            kind = inner
    return kind
