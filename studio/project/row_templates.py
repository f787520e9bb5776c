"""The `{column}` templates of a test that has a data set.

They are filled in the parsed tree, so a cell is never read as YAML, and in one pass, so it is never read as a template.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from studio.project.data_sets import cell_text, column_key
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence, follow, is_unset, node_of
from studio.util.lazy import lazy_pattern

# The keys of a test under which templates are filled.
_TEMPLATED_KEYS = (
    "inputs",
    "now",
    "earlier_messages",
    "message",
    "attachments",
    "answers",
    "turns",
    "user",
    "mocks",
    "expect",
)
# A name starts with a letter, so `\d{3}` and `{"a": 1}` are plain text. `{{name}}` stands for the text `{name}`.
_NAME = r'[^\W\d][^{}":,\n]*'
_TEMPLATE = lazy_pattern(rf"\{{(?P<escaped>\{{{_NAME}\}})\}}|\{{(?P<name>{_NAME})\}}")
_NO_TEXT = (("now",), ("user", "max_turns"))  # outside `expect`
_FREE_EXPECTATIONS = ("equals", "contains", "not_contains", "output", "error")
_FREE_IN_JUDGE = (("judge",), ("judge", "expected"), ("judge", "criterion"))

Keys = tuple[str, ...]  # those that lead to a value, without the indexes of lists


class Template(NamedTuple):
    """One `{column}` in a test."""

    name: str
    scalar: Scalar  # the value that holds it
    keys: Keys

    @property
    def column(self) -> str:
        return column_key(self.name)

    @property
    def takes_any_text(self) -> bool:
        """Whether no cell can be wrong here. One that names an agent or gives a number can."""
        below = _within_expect(self.keys)
        if not below:
            return self.keys not in _NO_TEXT
        return below[0] in _FREE_EXPECTATIONS or "with" in below or below in _FREE_IN_JUDGE


class _EmptyCell(Exception):
    """An expectation needs a cell that is empty."""


def is_usable_name(column: str) -> bool:
    """Whether a template can name the column."""
    return re.fullmatch(_NAME, column) is not None


def with_column_renamed(text: str, old: str, new: str) -> str:
    """Give a text whose templates name the new column in place of the old one."""

    def renamed(found: re.Match[str]) -> str:
        is_old = found["name"] and column_key(found["name"]) == column_key(old)
        return f"{{{new}}}" if is_old else found[0]

    return _TEMPLATE.sub(renamed, text)


def templates_in(root: Node | None) -> Iterator[Template]:
    """Find the templates of a test."""
    top = follow(root) if root else None
    if isinstance(top, Mapping):
        for name, (_, value) in top.merged().items():
            if name in _TEMPLATED_KEYS:
                yield from _templates(value, (name,))


def _templates(written: Node, keys: Keys) -> Iterator[Template]:
    node = _as_meant(written)
    if isinstance(node, Scalar):
        yield from (Template(found["name"], node, keys) for found in _TEMPLATE.finditer(node.value) if found["name"])
    elif isinstance(node, Sequence):
        for item in node.items:
            yield from _templates(item, keys)
    else:
        for name, (key, value) in node.merged().items():
            yield from _templates(key, keys)
            yield from _templates(value, (*keys, name))


def filled(root: Node | None, cells: dict[str, Any] | None) -> Node | None:
    """Copy a test's tree with a row's cells in the place of its templates. Every node keeps its position.

    Without cells it gives what all rows have in common: text stays as written, and what needs a cell is left out.
    """
    top = follow(root) if root else None
    if not isinstance(top, Mapping):
        return root
    filler = _Filler(cells)
    items: list[Node] = []
    for name, (key, value) in top.merged().items():
        new_value = filler.fill(value, (name,)) if name in _TEMPLATED_KEYS else value
        if new_value is not None:
            items += [key, new_value]
    return Mapping(top.start, top.end, items)


def _as_meant(written: Node) -> Scalar | Sequence | Mapping:
    """Take `{question}` without quotes for a template, although YAML reads it as a mapping."""
    node = follow(written)
    if isinstance(node, Mapping) and node.flow and len(node.items) == 2:
        key, value = node.items
        if isinstance(key, Scalar) and is_unset(value) and value.start == value.end <= key.end + 1:
            return Scalar(node.start, node.end, f"{{{key.value}}}", '"')
    return node


def _within_expect(keys: Keys) -> Keys | None:
    """Give the keys below `expect`, or None for a value that is no part of one."""
    keys = keys[1:] if keys[0] == "turns" else keys
    return keys[1:] if keys[:1] == ("expect",) else None


class _Filler:
    def __init__(self, cells: dict[str, Any] | None) -> None:
        self._cells = cells

    def fill(self, written: Node, keys: Keys) -> Node | None:
        """Fill a value. None stands for one that is left out.

        An empty cell takes with it the whole expectation that it is part of: one key of `expect`, one item of such
        a key's list, or one field of `output`. Elsewhere, only a value that is nothing but the template is left out.
        """
        below = _within_expect(keys)
        try:
            return self._fill(_as_meant(written), keys)
        except _EmptyCell:
            if below and (len(below) == 1 or (len(below) == 2 and below[0] == "output")):
                return None
            raise

    def _fill(self, node: Scalar | Sequence | Mapping, keys: Keys) -> Node | None:
        if isinstance(node, Scalar):
            return self._fill_scalar(node, keys)
        items: list[Node] = []
        if isinstance(node, Sequence):
            is_one_value = "output" in keys[:3]
            for item in node.items:
                new_item = self._fill(_as_meant(item), keys) if is_one_value else self.fill(item, keys)
                if new_item is not None:
                    items.append(new_item)
            return Sequence(node.start, node.end, items) if items or not node.items else None
        for name, (key, value) in node.merged().items():
            new_key = self._fill_scalar(key, keys)
            new_value = self.fill(value, (*keys, name))
            if new_key is not None and new_value is not None:
                items += [new_key, new_value]
        return Mapping(node.start, node.end, items) if items or not node.items else None

    def _fill_scalar(self, scalar: Scalar, keys: Keys) -> Node | None:
        found = list(_TEMPLATE.finditer(scalar.value))
        if not found:
            return scalar
        columns = [column_key(one["name"]) for one in found if one["name"]]
        cells = self._cells or {}
        if any(column not in cells for column in columns) and _within_expect(keys) is not None:
            raise _EmptyCell
        if self._cells is None and columns:
            return None if keys in _NO_TEXT else scalar
        if columns and found[0][0] == scalar.value.strip():
            return _placed(node_of(cells[columns[0]]), scalar) if columns[0] in cells else None
        text = _TEMPLATE.sub(lambda one: one["escaped"] or cell_text(cells.get(column_key(one["name"]))), scalar.value)
        return Scalar(scalar.start, scalar.end, text, '"')


def _placed(node: Node, template: Scalar) -> Node:
    """Give a cell's nodes the position of their template."""
    node.start = template.start
    node.end = template.end
    if isinstance(node, Sequence | Mapping):
        for item in node.items:
            _placed(item, template)
    return node
