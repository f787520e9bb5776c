"""YAML as a tree that knows where everything is written. Scalars stay text: their key's type gives them meaning.

Offsets count code points. A node's range includes its anchor, its quotes and, for a block, its last line end.
"""

from collections.abc import Sequence as Steps
from itertools import chain
from sys import intern
from typing import Any

import yaml
from msgspec import Struct

from studio.project.problems import Problem, problem_at
from studio.util.positions import line_end

MAX_NESTING = 64
MAX_NODES = 100_000  # counted with every alias expanded, as is the next
MAX_CHARACTERS = 10_000_000
_TOO_DEEP = f"The file has more than {MAX_NESTING} levels of nesting. Simplify it."
_TOO_MUCH = f"With aliases expanded, the file has over {MAX_NODES:,} values or {MAX_CHARACTERS:,} characters. Split it."

KeyPath = Steps[str | int]
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))


# The tree has no cycles, and the collector would otherwise be the main cost of a large project.
class Scalar(Struct, gc=False):
    """A single value, as text."""

    start: int
    end: int
    value: str
    style: str = ""  # empty when plain, else one of ' " | >
    anchor: str | None = None

    @property
    def unset(self) -> bool:
        """Whether it is YAML's null: nothing, `~` or `null`, without quotes."""
        return not self.style and self.value in _NULLS


class Sequence(Struct, gc=False):
    """A list. `flow` says that it is written in brackets."""

    start: int
    end: int
    items: list["Node"]
    flow: bool = False
    anchor: str | None = None


class Mapping(Struct, gc=False):
    """Keys with their values. `flow` says that it is written in braces."""

    start: int
    end: int
    items: list["Node"]  # key, value, key, value, as written
    flow: bool = False
    anchor: str | None = None

    def pairs(self) -> list[tuple["Node", "Node"]]:
        """Give the keys and values as they are written: with duplicates and `<<`."""
        return list(zip(self.items[::2], self.items[1::2], strict=False))

    def merged(self) -> dict[str, tuple[Scalar, "Node"]]:
        """Give each key and value by name, with `<<` applied. Of duplicates, the first counts."""
        entries: dict[str, tuple[Scalar, Node]] = {}
        bases: list[Value] = []
        items = iter(self.items)
        for written, value in zip(items, items, strict=False):
            key = written.target if type(written) is Alias else written
            if type(key) is not Scalar:
                continue
            if key.value == "<<" and is_merge(key):
                bases += merge_sources(value)
            elif key.value not in entries:
                entries[key.value] = key, value
        for base in bases:
            if isinstance(base, Mapping):
                for name, entry in base.merged().items():
                    entries.setdefault(name, entry)
        return entries


class Alias(Struct, gc=False):
    """A `*name`, which stands for the value with the anchor `&name`."""

    start: int
    end: int
    name: str
    target: "Value"


Value = Scalar | Sequence | Mapping
Node = Scalar | Sequence | Mapping | Alias


def follow(node: Node) -> Value:
    """Give the value that an alias stands for, or else the node itself."""
    return node.target if isinstance(node, Alias) else node


def is_unset(node: Node | None) -> bool:
    """Whether a node is absent or null."""
    if node is None:
        return True
    value = follow(node)
    return isinstance(value, Scalar) and value.unset


def is_merge(key: Node) -> bool:
    """Whether a key is `<<`, which brings in the entries of other mappings."""
    return isinstance(key, Scalar) and key.value == "<<" and not key.style


def merge_sources(node: Node) -> list[Value]:
    """List what the value of a `<<` brings in."""
    value = follow(node)
    return [follow(item) for item in value.items] if isinstance(value, Sequence) else [value]


class Document:
    """A parsed text. After an error, `root` is what came before it."""

    def __init__(self, path: str, text: str, root: Node | None, error: Problem | None = None) -> None:
        self.path = path
        self.text = text
        self.root = root
        self.error = error

    def entry(self, key_path: KeyPath) -> tuple[Node, Node] | None:
        """Find the key and the value at that path, through aliases and merges. A list item is its own key."""
        if self.root is None:
            return None
        key = value = self.root
        for step in key_path:
            parent = follow(value)
            if isinstance(parent, Mapping) and isinstance(step, str):
                entry = parent.merged().get(step)
                if entry is None:
                    return None
                key, value = entry
            elif isinstance(parent, Sequence) and isinstance(step, int) and step < len(parent.items):
                key = value = parent.items[step]
            else:
                return None
        return key, value

    def find(self, key_path: KeyPath) -> Node | None:
        """Find the value at that path."""
        found = self.entry(key_path)
        return found[1] if found else None

    def items(self, key_path: KeyPath) -> list[Node]:
        """Give the items of the list at that path, and none for anything else."""
        node = self.find(key_path)
        value = follow(node) if node else None
        return value.items if isinstance(value, Sequence) else []

    def problem(self, node: Node | None, code: str, message: str, subject: str = "") -> Problem:
        """Make a Problem on the node's first line."""
        start, end = (node.start, node.end) if node else (0, 0)
        return problem_at(self.path, self.text, start, min(end, line_end(self.text, start)), code, message, subject)

    def key_problem(self, key_path: KeyPath, code: str, message: str, subject: str = "") -> Problem:
        """Make a Problem on the last key of the path that is written in the file."""
        while key_path and not self.entry(key_path):
            key_path = key_path[:-1]
        found = self.entry(key_path)
        return self.problem(found[0] if found else None, code, message, subject)


class _Rejected(Exception):
    """The text is valid YAML to the parser, but not for a project."""

    def __init__(self, offset: int, code: str, message: str) -> None:
        self.offset = offset
        self.code = code
        self.message = message


class _Open(Struct, gc=False):
    """A collection whose end has not come yet, with the counts from when it began."""

    node: Sequence | Mapping
    parent_items: list[Node]
    nodes: int
    characters: int
    deepest: int


class _Anchored(Struct, gc=False):
    """A node with an anchor, and what each alias of it adds to the counts."""

    node: Value
    nodes: int
    characters: int
    height: int


def parse_yaml(path: str, text: str, end: int | None = None) -> Document:
    """Parse a text, and never raise. `end` stops the reading early, for front matter."""
    roots: list[Node] = []
    data = text[:end].encode(errors="surrogatepass")
    try:
        _compose(yaml.CBaseLoader(data), roots)
        for root in roots[1:]:
            if not is_unset(root):
                raise _Rejected(root.start, "yaml-syntax", "A second document starts here. Remove the `---` above.")
        return Document(path, text, roots[0] if roots else None)
    except _Rejected as rejection:
        offset = rejection.offset
        code = rejection.code
        message = rejection.message
    except yaml.YAMLError as error:
        from studio.project.yaml.errors import explain

        code = "yaml-syntax"
        offset, message = explain(error, text[:end], data)
        if "depth" in getattr(error, "problem", ""):  # the parser looks ahead, and has a limit of its own
            code = "limit-exceeded"
            message = _TOO_DEEP
    problem = problem_at(path, text, offset, line_end(text, offset), code, message)
    return Document(path, text, roots[0] if roots else None, problem)


def _compose(parser: Any, roots: list[Node]) -> None:
    """Build the tree of each document from the parser's events, and add it to `roots` as it grows.

    The limits count aliases as expanded: `a: &x [1, 2]` with `b: [*x, *x]` has the three nodes of `x` three times.
    """
    items = roots
    stack: list[_Open] = []
    anchors: dict[str, _Anchored] = {}
    nodes = characters = deepest = 0
    for event in iter(parser.get_event, None):
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = event.value
            anchor = event.anchor
            if not event.style:  # most files have the same keys and names
                value = intern(value)
            scalar = Scalar(event.start_mark.index, event.end_mark.index, value, event.style or "", anchor)
            if event.tag:
                _check_tag(event)
            items.append(scalar)
            nodes += 1
            characters += len(value)
            if anchor:
                anchors[anchor] = _Anchored(scalar, nodes=1, characters=len(value), height=0)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            shape = Mapping if kind is yaml.MappingStartEvent else Sequence
            start = event.start_mark.index
            opened = shape(start, start, [], bool(event.flow_style), event.anchor)
            if event.tag:
                _check_tag(event)
            items.append(opened)
            stack.append(_Open(opened, items, nodes, characters, deepest))
            items = opened.items
            nodes += 1
            deepest = len(stack)
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            before = stack.pop()
            closed = before.node
            items = before.parent_items
            # The parser ends a block at the next token, past comments that belong to what follows.
            closed.end = event.end_mark.index if closed.flow or not closed.items else closed.items[-1].end
            if closed.anchor:
                anchors[closed.anchor] = _Anchored(
                    closed,
                    nodes=nodes - before.nodes,
                    characters=characters - before.characters,
                    height=deepest - len(stack),
                )
            if before.deepest > deepest:
                deepest = before.deepest
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                message = f"No anchor `&{event.anchor}` ends above this alias. If this is text, put it in quotes."
                raise _Rejected(event.start_mark.index, "yaml-syntax", message)
            target = anchors[event.anchor]
            items.append(Alias(event.start_mark.index, event.end_mark.index, event.anchor, target.node))
            nodes += target.nodes
            characters += target.characters
            deepest = max(deepest, len(stack) + target.height)
        if nodes > MAX_NODES or deepest > MAX_NESTING or characters > MAX_CHARACTERS:
            roots.clear()
            message = _TOO_DEEP if deepest > MAX_NESTING else _TOO_MUCH
            raise _Rejected(event.start_mark.index, "limit-exceeded", message)


def _check_tag(event: Any) -> None:
    if event.tag.removeprefix("tag:yaml.org,2002:") not in ("str", "int", "float", "bool", "map", "seq"):
        message = "YAML tags are not supported. If this is text that starts with `!`, put it in quotes."
        raise _Rejected(event.start_mark.index, "yaml-syntax", message)


def node_of(value: object, depth: int = 0) -> Value:
    """Make the tree of a plain Python value, so that code is read by the same rules as files."""
    from collections import abc
    from os import PathLike

    if depth > MAX_NESTING:
        raise ValueError(f"A value is nested more than {MAX_NESTING} levels deep.")
    if isinstance(value, abc.Mapping):
        return Mapping(0, 0, [node_of(part, depth + 1) for part in chain.from_iterable(value.items())])
    if isinstance(value, list | tuple):
        return Sequence(0, 0, [node_of(item, depth + 1) for item in value])
    if isinstance(value, str | PathLike):
        return Scalar(0, 0, str(value), '"')
    if value is None or isinstance(value, int | float):
        return Scalar(0, 0, "" if value is None else str(value).lower())
    raise ValueError(f"{value!r} is not text, a number, a list or a mapping.")
