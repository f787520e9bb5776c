"""Parses a file with a long list again, at the cost of what was edited.

The items that an edit left alone are cut from the text, the rest is parsed, and their nodes are put back. The item
after each cut stays in, and shows that the parser is still in the list there. So the tree is that of the whole text.

    rules:
      - a          parsed, since it opens the list
      - b          cut
      - c          cut
      - d          parsed, as the item after the cut
      - edited     parsed
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import NamedTuple

from studio.project.yaml.tree import MAX_CHARACTERS, MAX_NODES, Document, Mapping, Node, Scalar, Sequence, parse_yaml
from studio.util.lazy import lazy_pattern
from studio.util.text_files import common_ends

LONG = 50  # items
_ANCHOR = lazy_pattern(r"&(?<!\w&)[\w-]")
_START = attrgetter("start")
_recent: deque[Document] = deque(maxlen=4)  # any of them is a right base for any text; a near one saves more


class _Cut(NamedTuple):
    """A part of the new text, from the dash of one item to the dash of another."""

    start: int
    end: int
    items: list[Node]
    next_item: int  # where that starts


class LazyDocument(Document):
    """A document that parses again if its tree is asked for. Few are, and a thousand trees take megabytes."""

    def __init__(self, document: Document) -> None:
        self.path = document.path
        self.text = document.text
        self.error = document.error

    @cached_property
    def root(self) -> Node | None:  # type: ignore[override]
        return parsed(self.path, self.text).root


@lru_cache(maxsize=4)
def parsed(path: str, text: str) -> Document:
    """Parse a text, or give the same result again: an edit, the form and the loader read it one after another."""
    return parse_again(path, text)


def parse_again(path: str, text: str) -> Document:
    """Parse a text, with the help of the closest recent version of its file."""
    versions = (version for version in _recent.copy() if version.path == path)
    closest = max(versions, key=lambda version: sum(common_ends(version.text, text)), default=None)
    document = reparsed(closest, text) if closest else None
    if document is None:
        document = parse_yaml(path, text)
    if not document.error and any(len(listed.items) >= LONG for listed in _lists(document.root)):
        _recent.appendleft(document)
    return document


def reparsed(earlier: Document, text: str) -> Document | None:
    """Parse a text with the unchanged items of an earlier version, which has no error.

    None where only parsing the whole text can tell.
    """
    if not (_has_independent_items(earlier.text) and _has_independent_items(text)):
        return None
    cuts = sorted(_cuts(earlier, text), key=_START)
    if not cuts:
        return None
    rest = text
    for cut in reversed(cuts):
        rest = rest[: cut.start] + rest[cut.end :]
    shortened = parse_yaml(earlier.path, rest)
    root = shortened.root
    if shortened.error or root is None:
        return None
    for cut in cuts:
        root = _shifted(root, cut.start, cut.end - cut.start)
        if not any(_put_back(listed.items, cut) for listed in _lists(root)):
            return None
    return Document(earlier.path, text, root)


def _has_independent_items(text: str) -> bool:
    """Whether nothing in the text changes how a distant item reads, and no limit on the whole can be reached."""
    max_nodes = 3 * sum(map(text.count, "-:?,[{")) + 1
    within_limits = max_nodes <= MAX_NODES and len(text) <= MAX_CHARACTERS
    return within_limits and not (_ANCHOR.search(text) or "%TAG" in text or "\ufeff" in text)


def _lists(root: Node | None) -> list[Sequence]:
    """Find the lists that are written with dashes under a top-level key."""
    values = root.items[1::2] if isinstance(root, Mapping) else []
    return [value for value in values if isinstance(value, Sequence) and not value.flow]


def _cuts(earlier: Document, text: str) -> Iterator[_Cut]:
    """Find the runs of list items that lie before or after the edit."""
    old = earlier.text
    head, tail = common_ends(old, text)
    for listed in _lists(earlier.root):
        before = listed.items[: bisect_left(listed.items, head, key=_START)]
        after = listed.items[bisect_left(listed.items, len(old) - tail, key=_START) :]
        for items, shift in ((before, 0), (after, len(text) - len(old))):
            if len(items) < 3:
                continue
            first = _dash_of(old, items[1])
            last = _dash_of(old, items[-1])
            if first and last:
                moved = [_shifted(item, -1, shift) for item in items[1:-1]] if shift else items[1:-1]
                yield _Cut(first + shift, last + shift, moved, items[-1].start + shift)


def _dash_of(text: str, item: Node) -> int | None:
    """Find the offset of an item's dash. None unless it opens the item's own line."""
    start = text.rfind("\n", 0, item.start) + 1
    return text.index("-", start) if text[start : item.start].strip(" ") == "-" else None


def _put_back(items: list[Node], cut: _Cut) -> bool:
    """Insert the items of a cut into a list, if it is the one that they were cut from."""
    index = bisect_left(items, cut.next_item, key=_START)
    if not (0 < index < len(items) and items[index].start == cut.next_item):
        return False
    items[index:index] = cut.items
    return True


def _shifted(node: Node, after_offset: int, shift: int) -> Node:
    """Copy a node with each offset beyond `after_offset` moved."""
    start = node.start
    end = node.end
    if end <= after_offset:
        return node
    if start > after_offset:
        start += shift
    if type(node) is Scalar:
        return Scalar(start, end + shift, node.value, node.style)
    assert type(node) is Mapping or type(node) is Sequence
    return type(node)(start, end + shift, [_shifted(item, after_offset, shift) for item in node.items], node.flow)
