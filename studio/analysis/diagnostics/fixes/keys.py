"""Fixes for keys that are misspelt, misplaced or of the wrong form."""

from collections.abc import Iterator

from studio.analysis.diagnostics.fix import Fix
from studio.analysis.diagnostics.fixes.context import FixContext, Steps
from studio.analysis.diagnostics.fixes.spelling import respelling, respellings
from studio.analysis.edits.changes import TextEdit, edited
from studio.analysis.edits.values import edits_between, move_key, rename_key, set_value
from studio.project.schema.file_types import record_of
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
from studio.project.yaml.tree import Mapping, Scalar, follow
from studio.util.spelling import nearest


def mend_unknown_key(spot: FixContext) -> Iterator[Fix]:
    found, record = spot.document.entry(spot.steps), _record_at(spot, spot.steps[:-1])
    if not spot.steps or not found or not isinstance(key := found[0], Scalar):
        return
    if record:
        moves = [*_moves(spot, key.value, record), *_translations(spot, key.value, record)]
        beside = keys_at(spot, spot.steps[:-1])
        # `tool` is no other key than `tools`, as it might be another flow.
        plural = [name for name in record.keys if key.value in (f"{name}s", name[:-1]) and name not in beside]
        if moves:
            yield from moves
        elif len(plural) == 1:
            yield respelling(spot, key, key.value, plural[0], True)
        else:
            yield from respellings(spot, key, key.value.strip(), record.keys, beside)
    yield from remove_key(spot)


def remove_key(spot: FixContext) -> Iterator[Fix]:
    if spot.steps and isinstance(name := spot.steps[-1], str):
        yield spot.removing(f"Remove {name[:40]}", spot.steps)


def remove_entry(spot: FixContext) -> Iterator[Fix]:
    if spot.steps and isinstance(spot.entry[-1], int):
        yield spot.removing("Remove the entry", spot.entry)


def remove_either(spot: FixContext) -> Iterator[Fix]:
    holder = spot.steps[:-1]
    record, written = _record_at(spot, holder), keys_at(spot, holder)
    pairs = (
        pair for pair in (record.exclusive if record else ()) if pair[1:] == spot.steps[-1:] and pair[0] in written
    )
    for name in next(pairs, ()):
        yield spot.removing(f"Remove {name}", (*holder, name))


def mend_choice(spot: FixContext) -> Iterator[Fix]:
    kind, found = _kind_at(spot, spot.steps), spot.document.find(spot.steps)
    if isinstance(kind, Choice) and found and isinstance(word := follow(found), Scalar):
        written = word.value.strip()
        for meant in nearest(our_word(kind, written) or written, kind.words):
            # `xhigh` is one letter from `high`, so only the same letters in another order are plain.
            yield respelling(spot, word, written, meant, sorted(written.lower()) == sorted(meant))


def mend_type(spot: FixContext) -> Iterator[Fix]:
    kind, found = _kind_at(spot, spot.steps), spot.document.find(spot.steps)
    if isinstance(kind, ListOf) and found and isinstance(word := follow(found), Scalar):
        items = word.value.replace(",", " ").split()
        # `tools: none` and `tools: all` do not mean a list of one.
        plain = isinstance(kind.item, Entry | Name) and len(items) == 1 and items[0].lower() not in ("none", "all")
        yield spot.setting("Make it a list", spot.steps, items, plain and word.value.lower() not in ("true", "false"))


def remove_repeat(spot: FixContext) -> Iterator[Fix]:
    """A bare name adds nothing to the entry before it. Options may be guards."""
    if spot.steps and isinstance(spot.entry[-1], int):
        yield spot.removing("Remove the entry", spot.entry, _is_bare_repeat(spot))


def _is_bare_repeat(spot: FixContext) -> bool:
    holder, index = spot.document.find(spot.entry[:-1]), spot.entry[-1]
    *before, last = map(follow, getattr(holder and follow(holder), "items", ())[: int(index) + 1])
    names = [item.value for item in before if isinstance(item, Scalar)]
    return isinstance(last, Scalar) and last.value in names


def _moves(spot: FixContext, name: str, record: ObjectType) -> Iterator[Fix]:
    here = spot.steps[:-1]
    inward = [(*here, other) for other, key in record.keys.items() if isinstance(key.kind, ObjectType)]
    outward = [here[:length] for length in reversed(range(len(here)))]
    homes = [home for home in (*inward, *outward) if (held := _record_at(spot, home)) and name in held.keys]
    if homes and name not in keys_at(spot, home := homes[0]):
        # A key among a tool's or a spawner's options was meant for that one, and would apply to more outside it.
        slipped_in = home == here[:-1] and isinstance(_kind_at(spot, here), ObjectType)
        title = f"Move to {home[-1]}" if home in inward else "Move it out"
        plain = len(homes) == 1 and (home in inward or slipped_in)
        yield spot.fix(title, lambda text: move_key(text, spot.steps, (*home, name), spot.path), plain)


def _translations(spot: FixContext, name: str, record: ObjectType) -> Iterator[Fix]:
    """Gives another tool's key our name and place, and its value our word."""
    home = home_of(name, record)
    if home is None or home.name == name:
        return
    here = spot.steps[:-1]
    holder = (*here, home.under) if home.under else here
    if home.name in keys_at(spot, holder):
        return
    target, written = (*holder, home.name), spot.document.find(spot.steps)
    value = follow(written) if written else None
    word = our_word(_kind_at(spot, target), value.value) if isinstance(value, Scalar) else None

    def editing(text: str) -> list[TextEdit]:
        if home.under:
            new = edited(text, move_key(text, spot.steps, target, spot.path))
        else:
            new = edited(text, rename_key(text, spot.steps, home.name, spot.path))
        if word:
            new = edited(new, set_value(new, target, word, spot.path))
        return edits_between(spot.path, text, new)

    title = f"Change to {home.under}.{home.name}" if home.under else f"Change to {home.name}"
    # Our word for the value only comes close, so the author should see that change.
    yield spot.fix(f"{title}: {word}" if word else title, editing, unambiguous=word is None)


def keys_at(spot: FixContext, steps: Steps) -> set[str]:
    found = spot.document.find(steps)
    return set(mapping.merged()) if found and isinstance(mapping := follow(found), Mapping) else set()


def _record_at(spot: FixContext, steps: Steps) -> ObjectType | None:
    kind = _kind_at(spot, steps)
    kind = kind.record if isinstance(kind, Entry) else kind.other if isinstance(kind, Either) else kind
    return kind if isinstance(kind, ObjectType) else None


def _kind_at(spot: FixContext, steps: Steps) -> Kind | None:
    kind: Kind | None = record_of(spot.path)
    for step in steps:
        # In `name: {options}`, the name is a step of its own.
        kind = kind_under(kind, step) or (kind if isinstance(kind, Entry) else None)
    return kind
