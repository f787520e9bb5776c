"""Walking and comparing the nodes of a YAML tree.

In YAML's words, a *block* list or mapping is written with indentation, and a *flow* one in brackets.
"""

from collections.abc import Container, Iterator

from msgspec import Struct

from studio.project.yaml.tree import Alias, Mapping, Node, Scalar, Sequence

BLOCK_SCALAR_STYLES = ("|", ">")

Origin = tuple[int, int]  # a range of the text, by which an entry is recognised in a changed copy of its tree


class TreeEntry(Struct, gc=False):
    """A mapping's key with its value, or a list's item, which has no key."""

    key: Node | None
    value: Node

    @property
    def start(self) -> int:
        return (self.key or self.value).start

    @property
    def origin(self) -> Origin:
        first = self.key or self.value
        return first.start, first.end

    def has_same_nodes(self, other: "TreeEntry") -> bool:
        return self.key is other.key and self.value is other.value


def entries_of(node: Node) -> list[TreeEntry]:
    """The entries of a list or mapping, as written. Any other node has none."""
    if isinstance(node, Mapping):
        return [TreeEntry(key, value) for key, value in node.pairs()]
    if isinstance(node, Sequence):
        return [TreeEntry(None, item) for item in node.items]
    return []


def value_under(mapping: Mapping, name: str) -> Node | None:
    """The value of a key, whether it is written in the mapping or merged into it."""
    entry = mapping.merged().get(name)
    if entry is None:
        return None
    _, value = entry
    return value


def is_block(node: Node) -> bool:
    """Whether the node is a list or mapping that is written with indentation."""
    return isinstance(node, (Mapping, Sequence)) and bool(node.items) and not node.flow


def is_block_scalar(node: Node) -> bool:
    """Whether the node is text under a `|` or `>`."""
    return isinstance(node, Scalar) and node.style in BLOCK_SCALAR_STYLES


def walk(root: Node, skipped: Container[int] = ()) -> Iterator[Node]:
    """Yield a node and all that it holds, in the order of the text.

    Aliases are not followed. The nodes whose ids are `skipped` are left out, with all that is in them.
    """
    stack = [root]
    while stack:
        node = stack.pop()
        if id(node) not in skipped:
            yield node
            if type(node) is Mapping or type(node) is Sequence:
                stack += reversed(node.items)


def plain_value(node: Node | None) -> object:
    """The node as plain dicts, lists and text, with aliases and merges applied."""
    value = node.target if isinstance(node, Alias) else node
    if value is None:
        return None
    if isinstance(value, Scalar):
        return None if value.unset else value.value
    if isinstance(value, Mapping):
        return {name: plain_value(item) for name, (_, item) in value.merged().items()}
    return [plain_value(item) for item in value.items]


def same_value(one: Node, other: Node) -> bool:
    """Whether two nodes have an equal `plain_value`. For speed, it is made only where their writing differs."""
    if type(one) is Sequence and type(other) is Sequence:
        return len(one.items) == len(other.items) and all(map(same_value, one.items, other.items))
    if type(one) is Mapping and type(other) is Mapping and len(one.items) == len(other.items):
        if one is other:
            return True
        same_keys = all(map(_same_scalar, one.items[::2], other.items[::2]))
        if same_keys and all(map(same_value, one.items[1::2], other.items[1::2])):
            return True
    return _same_scalar(one, other) or plain_value(one) == plain_value(other)


def _same_scalar(one: Node, other: Node) -> bool:
    return type(one) is Scalar and type(other) is Scalar and one.value == other.value and one.style == other.style
