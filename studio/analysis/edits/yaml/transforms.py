"""Changed copies of a YAML tree, made by the key table's rules. `rewriting` turns them into text."""

from collections.abc import Callable
from difflib import SequenceMatcher
from typing import Any

from msgspec.structs import replace

from studio.analysis.edits.yaml.patch import plain_value
from studio.errors import StudioError
from studio.project.definitions import BUILT_IN_TOOLS
from studio.project.problems import Problem
from studio.project.schema import fields
from studio.project.schema.reader import FLAGS, read_document
from studio.project.schema.types import (
    Choice,
    Either,
    Entry,
    Flag,
    Json,
    Key,
    Kind,
    ListOf,
    MapOf,
    ObjectType,
    SpannedStr,
    kind_under,
    split_at_commas,
)
from studio.project.yaml.tree import (
    Alias,
    Document,
    KeyPath,
    Mapping,
    Node,
    Scalar,
    Sequence,
    follow,
    is_merge,
    is_unset,
    node_of,
)

# Gets the node at the end of a path (None when absent) and its kind. Gives the new one, or None to remove it.
Update = Callable[[Node | None, Kind | None], Node | None]
_AGENT_TOOLS = fields.AGENT.keys["tools"].kind


def updated(node: Node | None, kind: Kind | None, steps: KeyPath, update: Update) -> Node | None:
    """The very same node if nothing changes."""
    if not steps:
        return update(node, kind)
    holder = kind.other if isinstance(kind, Either) else kind
    if isinstance(holder, Entry):
        return _in_entry(node, holder.record, steps, update)
    if isinstance(steps[0], int) or isinstance(holder, ListOf):
        return _in_list(node, kind, steps, update)
    name, mapping = steps[0], as_mapping(node, kind, steps[0])
    old = mapping.merged().get(name, (None, None))[1]
    new = updated(old, kind_under(kind, name), steps[1:], update)
    if new is old:
        return node
    if isinstance(node, Alias) and mapping is node.target and new is not None and kind is not None:
        mapping = Mapping(node.start, node.end, [Scalar(0, 0, "<<"), node], mapping.flow)  # the rest stays shared
    if new is not None and len(steps) > 1 and isinstance(holder, ObjectType) and _says_nothing(new, holder, name):
        new = None
    result = with_key(mapping, holder, name, new)
    if isinstance(kind, Either) and isinstance(holder, ObjectType) and not result.items:
        return node_of(True)
    return result


def _says_nothing(node: Node, record: ObjectType, name: str) -> bool:
    """Whether it is empty, and leaving the key out means the same. It does not for `tools: []`."""
    key = record.keys.get(name)
    empty = isinstance(node, Mapping | Sequence) and not node.items
    if not empty or key is None or isinstance(key.kind, Json):
        return False
    return not (isinstance(key.kind, ListOf) and key.default_text)


def as_mapping(node: Node | None, kind: Kind | None, name: str) -> Mapping:
    value = None if node is None or is_unset(node) else follow(node)
    if isinstance(value, Scalar) and isinstance(kind, Either) and isinstance(kind.scalar, Flag):
        on = FLAGS.get(value.value.lower())
        if isinstance(kind.other, MapOf):
            value = node_of({"subagent": {}} if on else {})
        else:
            value = node_of({"enabled": False} if not on and kind_under(kind, "enabled") else {})
    if value is not None and not isinstance(value, Mapping):
        raise StudioError(f"`{name}` cannot be set, because what should hold it is not a mapping.")
    return value or Mapping(0, 0, [])


def as_list(node: Node | None, kind: Kind | None) -> Sequence:
    """With the items that an omitted key, or a single value, stands for."""
    if node is None or is_unset(node):
        return Sequence(0, 0, [node_of(name) for name in BUILT_IN_TOOLS if kind is _AGENT_TOOLS])
    value = follow(node)
    if isinstance(value, Scalar) and isinstance(kind, ListOf) and kind.commas:
        return Sequence(0, 0, [node_of(name) for name in split_at_commas(value.value)])
    if isinstance(value, Scalar) and isinstance(kind, Either | ListOf | None):
        return Sequence(0, 0, [] if isinstance(kind, Either) and isinstance(kind.scalar, Choice) else [node])
    if not isinstance(value, Sequence):
        raise StudioError("What should hold the item is not a list.")
    return value


def with_key(mapping: Mapping, kind: Kind | None, name: str, new: Node | None) -> Mapping:
    pairs = mapping.pairs()
    index = next((index for index, (key, _) in enumerate(pairs) if _spells(key, name)), None)
    if new is None:
        pairs = [pair for index_, pair in enumerate(pairs) if index_ != index]
        rest = _with_pairs(mapping, pairs)
        if name not in rest.merged() or any(_spells(key, name) for key, _ in pairs):
            return rest
        if isinstance(kind, ObjectType):  # an empty value hides the merged one
            return with_key(mapping, kind, name, node_of(None))
        return _with_pairs(mapping, [pair for other, pair in rest.merged().items() if other != name])
    if index is None:
        pairs.insert(place_for(pairs, kind, name), (node_of(name), new))
    else:
        pairs[index] = pairs[index][0], new
    return _with_pairs(mapping, pairs)


def _spells(key: Node, name: str) -> bool:
    """As a key, `null` is a word like any other."""
    return isinstance(value := follow(key), Scalar) and value.value == name


def _with_pairs(mapping: Mapping, pairs: list[tuple[Node, Node]]) -> Mapping:
    return replace(mapping, items=[part for pair in pairs for part in pair])


def place_for(pairs: list[tuple[Node, Node]], kind: Kind | None, name: str) -> int:
    """After the key that comes before it in the key table, else before the first known one."""
    order = list(kind.keys) if isinstance(kind, ObjectType) else []
    if name not in order:
        return len(pairs)
    known = [(order.index(word), at) for at, (key, _) in enumerate(pairs) if (word := str(plain_value(key))) in order]
    earlier = [pair for pair in known if pair[0] < order.index(name)]
    return max(earlier)[1] + 1 if earlier else known[0][1] if known else len(pairs)


def at_place_of(old: Node, new: Node) -> Node:
    return new if new is old else replace(new, start=old.start, end=old.end)


def _in_list(node: Node | None, kind: Kind | None, steps: KeyPath, update: Update) -> Node | None:
    listed, step = as_list(node, kind), steps[0]
    items, item_kind = list(listed.items), kind_under(kind, 0)
    if isinstance(step, int) and not 0 <= step < len(items):
        raise StudioError(f"There is no list item {step + 1}.")
    named = (at for at, item in enumerate(items) if entry_name(item, item_kind) == step)
    index = step if isinstance(step, int) else next(named, None)
    old = items[index] if index is not None else node_of(step) if steps[1:] else None
    new = updated(old, item_kind, steps[1:], update)
    if new is old:
        return node
    if new is not None and not (index is not None and isinstance(items[index], Mapping)):
        new = like_neighbours(new, items, item_kind)
    if index is None:
        items += [new] if new else []
    else:
        items[index : index + 1] = [at_place_of(items[index], new)] if new else []
    return replace(listed, items=items)


def short_name(node: Node, record: ObjectType) -> Scalar | None:
    """The name of an entry that is written `name: {options}`."""
    value = follow(node)
    if not (isinstance(value, Mapping) and value.items and isinstance(first := value.items[0], Scalar)):
        return None
    return None if first.value in record.keys or is_merge(first) or "name" in value.merged() else first


def entry_name(node: Node, kind: Kind | None) -> object:
    value = follow((isinstance(kind, Entry) and short_name(node, kind.record)) or node)
    return plain_value(value.merged().get("name", (None, None))[1] if isinstance(value, Mapping) else value)


def _in_entry(node: Node | None, record: ObjectType, steps: KeyPath, update: Update) -> Node | None:
    value = follow(node) if node else Mapping(0, 0, [])
    name = short_name(value, record)
    if name and isinstance(value, Mapping):
        steps = steps[1:] if steps[0] == name.value and steps[1:] else steps
        if steps[0] in ("name", name.value):
            renamed = update(name, record.keys["name"].kind)
            if renamed is name or renamed is None:
                return renamed and node
            if plain_value(renamed) not in record.keys:
                return replace(value, items=[at_place_of(name, renamed), *value.items[1:]])
            options = as_mapping(value.items[1], record, name.value)
            return Mapping(0, 0, [node_of("name"), renamed, *options.items, *value.items[2:]], True)
        if len(value.items) == 2:
            changed = updated(value.items[1], record, steps, update)
            if changed is value.items[1]:
                return node
            if isinstance(changed, Mapping) and is_unset(value.items[1]):
                changed = replace(changed, flow=True)
            return replace(value, items=[name, changed]) if changed and plain_value(changed) else name
    whole = Mapping(0, 0, [node_of("name"), value]) if isinstance(value, Scalar) else value
    result = updated(whole, record, steps, update)
    if result is whole:
        return node
    if isinstance(result, Mapping) and len(result.items) == 2 and (name or plain_value(result.items[0]) == "name"):
        return result.items[0 if name else 1]
    return result if plain_value(result) else None


def like_neighbours(new: Node, items: list[Node], kind: Kind | None) -> Node:
    """A new `{name, options}` entry, in the form of the list's other entries."""
    if not (isinstance(kind, Entry) and isinstance(new, Mapping) and new.items and plain_value(new.items[0]) == "name"):
        return new
    name, options = new.items[1], new.items[2:]
    if not options:
        return name
    model = next((item for item in items if isinstance(item, Mapping)), None)
    short = short_name(model, kind.record) if model else kind.record is not fields.SUB_AGENT
    if not short or plain_value(name) in kind.record.keys:
        return replace(new, flow=bool(model and model.flow))
    flow = not (model and isinstance(model.items[1], Mapping) and not model.items[1].flow)
    return Mapping(0, 0, [name, Mapping(0, 0, options, flow)])


def adopted(old: Node | None, new: Node, kind: Kind | None) -> Node:
    """`new`, made of the parts of `old` that already say the same, so that their lines stay."""
    value = follow(old) if old else None
    if old and isinstance(value, Scalar) and isinstance(new, Scalar):
        # In free-form data, quotes tell "1" from 1.
        retyped = isinstance(kind, Json) and bool(value.style) != bool(new.style) and _looks_typed(new.value)
        return old if plain_value(value) == plain_value(new) and not retyped else new
    if old and isinstance(value, Mapping) and isinstance(new, Mapping) and not isinstance(kind, Entry):
        result, wanted = value, new.merged()
        holder = kind.other if isinstance(kind, Either) else kind
        for name, (_, item) in value.merged().items():
            if name not in wanted and not is_unset(item):
                result = with_key(result, holder, name, None)
        for name, (_, item) in wanted.items():
            before = value.merged().get(name, (None, None))[1]
            if (after := adopted(before, item, kind_under(kind, name))) is not before:
                result = with_key(result, holder, name, after)
        return old if result is value else result
    if isinstance(new, Sequence):
        olds, item_kind = value.items if isinstance(value, Sequence) else [], kind_under(kind, 0)
        news = [like_neighbours(item, olds, item_kind) for item in new.items]
        said, says = ([repr(plain_value(item)) for item in side] for side in (olds, news))
        items: list[Node] = []
        for _, start, stop, new_start, new_stop in SequenceMatcher(None, said, says, autojunk=False).get_opcodes():
            pairs = list(zip(olds[start:stop], news[new_start:new_stop], strict=False))
            items += [at_place_of(before, adopted(before, item, item_kind)) for before, item in pairs]
            items += news[new_start + len(pairs) : new_stop]
        if old and isinstance(value, Sequence):
            return old if list(map(id, items)) == list(map(id, olds)) else replace(value, items=items)
        return replace(new, items=items)
    return old if old and plain_value(old) == plain_value(new) else new


def _looks_typed(text: str) -> bool:
    return text.lower() in ("true", "false") or text.lstrip("-.")[:1].isdigit()


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.text if isinstance(value, SpannedStr) else value


def read_alone(node: Node, kind: Kind, key: str = "value") -> tuple[Any, list[Problem]]:
    """One node read as that kind, and what is wrong with it. None when it is unset or does not fit."""
    document = Document("", "", Mapping(0, 0, [node_of(key), node]))
    values, problems = read_document(document, ObjectType("", {key: Key(kind, "")}))
    return _plain(values.get(key)), problems
