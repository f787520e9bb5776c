"""Makes changed copies of a YAML tree, by the key table's rules. `patch` turns them into text.

An *entry* is an item of a list such as `tools`. It has three forms, which mean the same: the bare `query`, the short
`query: {approve: true}` and the long `{name: query, approve: true}`.
"""

from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from itertools import chain
from typing import Any

from msgspec.structs import replace

from studio.analysis.edits.yaml.nodes import plain_value, value_under
from studio.errors import StudioError
from studio.project.definitions import DEFAULT_TOOLS
from studio.project.problems import Problem
from studio.project.schema import fields
from studio.project.schema.entries import read_entry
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
    """A copy of the tree in which `update` has replaced the node at a key path. If nothing changes, the same node.

    Only the nodes along the path are copied. With the path `settings.thinking`, the root and `settings` are new
    mappings, while `tools` and the other settings are the old objects. That is how `patch` knows what to leave alone.
    """
    if not steps:
        return update(node, kind)
    container = container_kind(kind)
    if isinstance(container, Entry):
        return _updated_entry(node, container.record, steps, update)
    if isinstance(steps[0], int) or isinstance(container, ListOf):
        return _updated_list(node, kind, steps, update)
    name = steps[0]
    mapping = as_mapping(node, kind, name)
    old = value_under(mapping, name)
    new = updated(old, kind_under(kind, name), steps[1:], update)
    if new is old:
        return node
    if isinstance(node, Alias) and mapping is node.target and new is not None and kind is not None:
        # `*base` becomes `{<<: *base, name: new}`, so that the rest stays shared.
        mapping = Mapping(node.start, node.end, [Scalar(0, 0, "<<"), node], mapping.flow)
    if new is not None and len(steps) > 1 and isinstance(container, ObjectType) and _is_redundant(new, container, name):
        new = None
    result = with_key(mapping, container, name, new)
    if isinstance(kind, Either) and isinstance(container, ObjectType) and not result.items:
        return node_of(True)  # it is still turned on when its last option goes
    return result


def find(root: Node | None, kind: Kind | None, steps: KeyPath) -> tuple[Node | None, Kind | None]:
    """The node that an update at this key path would get, and its kind."""
    found: list[tuple[Node | None, Kind | None]] = []

    def record(node: Node | None, node_kind: Kind | None) -> Node | None:
        found.append((node, node_kind))
        return node

    updated(root, kind, steps, record)
    return found[0]


def container_kind(kind: Kind | None) -> Kind | None:
    """The kind itself or, where a key takes either a scalar or a list or mapping, the latter."""
    return kind.other if isinstance(kind, Either) else kind


def _is_redundant(node: Node, record: ObjectType, name: str) -> bool:
    """Whether a value is empty, and leaving its key out means the same. It does not for `tools: []`."""
    key = record.keys.get(name)
    empty = isinstance(node, Mapping | Sequence) and not node.items
    if not empty or key is None or isinstance(key.kind, Json):
        return False
    return not (isinstance(key.kind, ListOf) and key.default_text)


def as_mapping(node: Node | None, kind: Kind | None, name: str) -> Mapping:
    """The mapping that a node is or stands for, in which `name` is to be set. `true` and `false` are written out."""
    value = None if node is None or is_unset(node) else follow(node)
    if isinstance(value, Scalar) and isinstance(kind, Either) and isinstance(kind.scalar, Flag):
        is_on = FLAGS.get(value.value.lower())
        if isinstance(kind.other, MapOf):
            value = node_of({"subagent": {}} if is_on else {})
        else:
            value = node_of({"enabled": False} if not is_on and kind_under(kind, "enabled") else {})
    if value is not None and not isinstance(value, Mapping):
        raise StudioError(f"`{name}` cannot be set, because what should hold it is not a mapping.")
    return value or Mapping(0, 0, [])


def as_list(node: Node | None, kind: Kind | None) -> Sequence:
    """The list that a node is or stands for. An omitted `tools` stands for the built-in tools."""
    if node is None or is_unset(node):
        defaults = DEFAULT_TOOLS if kind is _AGENT_TOOLS else ()
        return Sequence(0, 0, [node_of(name) for name in defaults])
    value = follow(node)
    if isinstance(value, Scalar):
        if isinstance(kind, ListOf) and kind.commas:
            return Sequence(0, 0, [node_of(name) for name in split_at_commas(value.value)])
        if isinstance(kind, Either) and isinstance(kind.scalar, Choice):  # a word such as `all` is no item
            return Sequence(0, 0, [])
        if isinstance(kind, Either | ListOf | None):
            return Sequence(0, 0, [node])
    if isinstance(value, Mapping) and (item_kind := kind_under(kind, 0)):
        item, problems = read_alone(node, item_kind)
        if item and not problems:  # one item by itself, as in `called: {pay: {times: 1}}`
            return Sequence(0, 0, [node])
    if not isinstance(value, Sequence):
        raise StudioError("What should hold the item is not a list.")
    return value


def with_key(mapping: Mapping, kind: Kind | None, name: str, new: Node | None) -> Mapping:
    """A copy of the mapping with a key set or, if `new` is None, removed."""
    pairs = mapping.pairs()
    index = next((index for index, (key, _) in enumerate(pairs) if _is_key(key, name)), None)
    if new is not None:
        if index is None:
            pairs.insert(insertion_index(pairs, kind, name), (node_of(name), new))
        else:
            key, _ = pairs[index]
            pairs[index] = key, new
        return with_pairs(mapping, pairs)
    if index is not None:
        del pairs[index]
    rest = with_pairs(mapping, pairs)
    comes_from_merge = name in rest.merged() and not any(_is_key(key, name) for key, _ in pairs)
    if not comes_from_merge:
        return rest
    if isinstance(kind, ObjectType):  # an empty value hides the merged one
        return with_key(mapping, kind, name, node_of(None))
    return with_pairs(mapping, [pair for other, pair in rest.merged().items() if other != name])


def with_pairs(mapping: Mapping, pairs: Iterable[tuple[Node, Node]]) -> Mapping:
    """A copy of the mapping that holds these keys and values instead."""
    return replace(mapping, items=list(chain.from_iterable(pairs)))


def _is_key(key: Node, name: str) -> bool:
    """Whether a key is this name. As a key, `null` is a word like any other."""
    return isinstance(value := follow(key), Scalar) and value.value == name


def insertion_index(pairs: list[tuple[Node, Node]], kind: Kind | None, name: str) -> int:
    """Where a new key goes: after the key that precedes it in the key table, else before the first known one."""
    order = list(kind.keys) if isinstance(kind, ObjectType) else []
    if name not in order:
        return len(pairs)
    written = [str(plain_value(key)) for key, _ in pairs]
    ranks = {index: order.index(key) for index, key in enumerate(written) if key in order}
    earlier = [index for index, rank in ranks.items() if rank < order.index(name)]
    if earlier:
        return max(earlier, key=lambda index: (ranks[index], index)) + 1
    return min(ranks, default=len(pairs))


def in_place_of(old: Node, new: Node) -> Node:
    """The new node with the old one's range, which tells `patch` to write it there."""
    return new if new is old else replace(new, start=old.start, end=old.end)


def _updated_list(node: Node | None, kind: Kind | None, steps: KeyPath, update: Update) -> Node | None:
    """`updated` for a list, whose first step is an item's index or name."""
    sequence = as_list(node, kind)
    items = list(sequence.items)
    item_kind = kind_under(kind, 0)
    step, inner_steps = steps[0], steps[1:]
    index: int | None
    if isinstance(step, int):
        if not 0 <= step < len(items):
            raise StudioError(f"There is no list item {step + 1}.")
        index = step
    else:
        index = next((index for index, item in enumerate(items) if entry_name(item, item_kind) == step), None)
    old = None
    if index is not None:
        old = items[index]
    elif inner_steps:  # an option of an entry that is not listed yet
        old = node_of(step)
    new = updated(old, item_kind, inner_steps, update)
    if new is old:
        return node
    if new is not None and not isinstance(old, Mapping):
        new = styled_like_neighbours(new, items, item_kind)
    if index is None:
        if new is not None:
            items.append(new)
    elif new is None:
        del items[index]
    else:
        items[index] = in_place_of(items[index], new)
    return replace(sequence, items=items)


def short_name(node: Node, record: ObjectType) -> Scalar | None:
    """The name of an entry in the short form, `name: {options}`. None for the other forms."""
    entry = read_entry(node, record)
    if entry is None or entry.name is None or entry.form in ("bare", "flat") or is_merge(entry.name):
        return None
    return entry.name


def entry_name(node: Node, kind: Kind | None) -> object:
    """The name of a list's item, in whichever form it is written."""
    name = short_name(node, kind.record) if isinstance(kind, Entry) else None
    value = follow(name or node)
    return plain_value(value_under(value, "name") if isinstance(value, Mapping) else value)


def _updated_entry(node: Node | None, record: ObjectType, steps: KeyPath, update: Update) -> Node | None:
    """`updated` for an entry, which changes its form as needed.

    Setting `approve` turns the bare `query` into `{name: query, approve: true}`. Removing it turns that, and
    `query: {approve: true}` too, back into `query`.
    """
    value = follow(node) if node else Mapping(0, 0, [])
    name = short_name(value, record)
    if name and isinstance(value, Mapping):
        if steps[0] == name.value and len(steps) > 1:
            steps = steps[1:]
        if steps[0] in ("name", name.value):
            new_name = update(name, record.keys["name"].kind)
            if new_name is None:
                return None
            return node if new_name is name else _renamed_short_entry(value, name, new_name, record)
        if len(value.items) == 2:
            options = value.items[1]
            new_options = updated(options, record, steps, update)
            if new_options is options:
                return node
            if new_options is None or not plain_value(new_options):
                return name
            if isinstance(new_options, Mapping) and is_unset(options):
                new_options = replace(new_options, flow=True)
            return replace(value, items=[name, new_options])
    long_form = Mapping(0, 0, [node_of("name"), value]) if isinstance(value, Scalar) else value
    result = updated(long_form, record, steps, update)
    if result is long_form:
        return node
    if isinstance(result, Mapping) and len(result.items) == 2:  # only the name may be left
        only_key, only_value = result.items
        if name:
            return only_key
        if plain_value(only_key) == "name":
            return only_value
    return result if plain_value(result) else None


def _renamed_short_entry(entry: Mapping, name: Scalar, new_name: Node, record: ObjectType) -> Mapping:
    """The entry under a new name. It takes the long form if that name would read as one of its options."""
    if plain_value(new_name) not in record.keys:
        return replace(entry, items=[in_place_of(name, new_name), *entry.items[1:]])
    options = as_mapping(entry.items[1], record, name.value)
    return Mapping(0, 0, [node_of("name"), new_name, *options.items, *entry.items[2:]], flow=True)


def styled_like_neighbours(new: Node, items: list[Node], kind: Kind | None) -> Node:
    """A new entry in the long form, rewritten in the form of the list's other entries."""
    if not isinstance(kind, Entry) or not isinstance(new, Mapping):
        return new
    if not new.items or plain_value(new.items[0]) != "name":
        return new
    _, name, *options = new.items
    if not options:
        return name
    example = next((item for item in items if isinstance(item, Mapping)), None)
    use_short_form = bool(short_name(example, kind.record)) if example else kind.record is not fields.SUB_AGENT
    if not use_short_form or plain_value(name) in kind.record.keys:
        return replace(new, flow=bool(example and example.flow))
    example_options = example.items[1] if example else None
    flow = example_options.flow if isinstance(example_options, Mapping) else True
    return Mapping(0, 0, [name, Mapping(0, 0, options, flow=flow)])


def reusing_old_nodes(old: Node | None, new: Node, kind: Kind | None) -> Node:
    """`new`, rebuilt from the parts of `old` that already have the same value, so that their lines stay.

    From the old `[a, b]` and the new `[a, c, b]`, it makes a list of the old `a`, the new `c` and the old `b`.
    """
    value = follow(old) if old else None
    if old and isinstance(value, Scalar) and isinstance(new, Scalar):
        # In free-form data, quotes tell "1" from 1.
        changes_type = isinstance(kind, Json) and bool(value.style) != bool(new.style) and _looks_typed(new.value)
        return old if plain_value(value) == plain_value(new) and not changes_type else new
    if old and isinstance(value, Mapping) and isinstance(new, Mapping) and not isinstance(kind, Entry):
        result = _reusing_old_pairs(value, new, kind)
        return old if result is value else result
    if isinstance(new, Sequence):
        if not (old and isinstance(value, Sequence)):
            return replace(new, items=_reusing_old_items([], new.items, kind))
        items = _reusing_old_items(value.items, new.items, kind)
        is_unchanged = list(map(id, items)) == list(map(id, value.items))
        return old if is_unchanged else replace(value, items=items)
    return old if old and plain_value(old) == plain_value(new) else new


def _reusing_old_pairs(old: Mapping, new: Mapping, kind: Kind | None) -> Mapping:
    result = old
    wanted = new.merged()
    container = container_kind(kind)
    for name, (_, value) in old.merged().items():
        if name not in wanted and not is_unset(value):
            result = with_key(result, container, name, None)
    for name, (_, value) in wanted.items():
        before = value_under(old, name)
        after = reusing_old_nodes(before, value, kind_under(kind, name))
        if after is not before:
            result = with_key(result, container, name, after)
    return result


def _reusing_old_items(olds: list[Node], news: list[Node], list_kind: Kind | None) -> list[Node]:
    kind = kind_under(list_kind, 0)
    news = [styled_like_neighbours(item, olds, kind) for item in news]
    old_values = [repr(plain_value(item)) for item in olds]
    new_values = [repr(plain_value(item)) for item in news]
    items: list[Node] = []
    matcher = SequenceMatcher(None, old_values, new_values, autojunk=False)
    for _, start, stop, new_start, new_stop in matcher.get_opcodes():
        pairs = list(zip(olds[start:stop], news[new_start:new_stop], strict=False))
        items += [in_place_of(old, reusing_old_nodes(old, new, kind)) for old, new in pairs]
        items += news[new_start + len(pairs) : new_stop]
    return items


def _looks_typed(text: str) -> bool:
    """Whether the text, without quotes, may read as a flag or a number."""
    return text.lower() in ("true", "false") or text.lstrip("-.")[:1].isdigit()


def _without_spans(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_spans(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_spans(item) for item in value]
    return value.text if isinstance(value, SpannedStr) else value


def read_alone(node: Node, kind: Kind, key: str = "value") -> tuple[Any, list[Problem]]:
    """Read one node as that kind, and return its value and Problems. The value is None if unset or invalid."""
    document = Document("", "", Mapping(0, 0, [node_of(key), node]))
    values, problems = read_document(document, ObjectType("", {key: Key(kind, "")}))
    return _without_spans(values.get(key)), problems
