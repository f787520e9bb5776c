"""Sets one value in a YAML text, and touches nothing else."""

import re
from collections.abc import Iterator

from studio.edits.changes import TextEdit, edited
from studio.edits.yaml_writing import after_key, inline
from studio.errors import StudioError
from studio.project.yaml_tree import Alias, KeyPath, Mapping, Node, Scalar, Sequence, follow, node_of, parse_yaml

_Span = tuple[int, int, str]  # start, end and the new text


def set_value(text: str, key_path: KeyPath, value: object, path: str = "") -> list[TextEdit]:
    """The edits that put `value` at `key_path`, making any missing keys. `path` is the file that they name.

    Other uses of an anchor keep their value: they get a copy of it.
    """
    document = parse_yaml(path, text)
    if document.error:
        raise StudioError(f"{path or 'The file'}, line {document.error.line}: {document.error.message}")
    root, new = document.root, node_of(value)
    wanted = _replaced(root, key_path, new)
    if _meaning(wanted) == _meaning(root):
        return []
    # A block of text can swallow the comments or blank lines after it. One line cannot.
    for one_line in (False, True):
        edits = [TextEdit(path, *span, text) for span in _Editor(text, one_line).spans(root, key_path, new)]
        result = parse_yaml(path, edited(text, edits))
        if not result.error and _meaning(result.root) == _meaning(wanted):
            return edits
    key = ".".join(map(str, key_path))
    raise StudioError(f"`{key}` cannot be set without disturbing the rest of {path or 'the file'}. Edit it as text.")


def _replaced(node: Node | None, steps: KeyPath, new: Node) -> Node:
    """A copy of the tree with the new value in place."""
    if not steps:
        return new
    step, old = steps[0], follow(node) if node else None
    if isinstance(step, int):
        if not isinstance(old, Sequence) or not 0 <= step < len(old.items):
            raise StudioError(f"There is no list item {step + 1} to set.")
        return Sequence(0, 0, [*old.items[:step], _replaced(old.items[step], steps[1:], new), *old.items[step + 1 :]])
    if old and not isinstance(old, Mapping) and not (isinstance(old, Scalar) and old.unset):
        raise StudioError(f"`{step}` cannot be set, because what should hold it is not a mapping.")
    entries = old.merged() if isinstance(old, Mapping) else {}
    key, inner = entries.get(step) or (Scalar(0, 0, step, '"'), None)
    entries[step] = key, _replaced(inner, steps[1:], new)
    return Mapping(0, 0, [part for entry in entries.values() for part in entry])


def _meaning(node: Node | None) -> object:
    value = follow(node) if node else None
    if isinstance(value, Mapping):
        return {name: _meaning(item) for name, (_, item) in value.merged().items()}
    if isinstance(value, Sequence):
        return [_meaning(item) for item in value.items]
    return None if value is None or value.unset else value.value


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for item in node.items if isinstance(node, Mapping | Sequence) else ():
        yield from _walk(item)


class _Editor:
    def __init__(self, text: str, one_line: bool) -> None:
        self.text = text
        self.one_line = one_line
        indented = re.search(r"^[^\s#].*:[ \t]*\n( +)[^\s#-]", text, re.MULTILINE)
        self.step = len(indented[1]) if indented else 2

    def spans(self, root: Node | None, steps: KeyPath, new: Node) -> Iterator[_Span]:
        if not isinstance(root, Mapping | Sequence):
            block = after_key(_replaced(None, steps, new), -self.step, self.step)
            yield len(self.text), len(self.text), f"{block.lstrip() if self.text[-1:] in ('', chr(10)) else block}\n"
            return
        parent, changed = root, [root]
        while (entry := _written(parent, steps[0])) and len(steps) > 1 and isinstance(entry[1], Mapping | Sequence):
            parent, steps = entry[1], steps[1:]
            changed.append(parent)
        removed = list(_walk(entry[1])) if entry else []
        if entry:
            yield self.replace(parent, *entry, _replaced(entry[1], steps[1:], new))
        else:
            rebuilt = _replaced(parent, steps, new)
            assert isinstance(parent, Mapping) and isinstance(rebuilt, Mapping)
            yield self.append(parent, *rebuilt.merged()[str(steps[0])])
        gone, affected = set(map(id, removed)), set(map(id, changed + removed))
        for node in _walk(root):
            if isinstance(node, Alias) and id(node.target) in affected and id(node) not in gone:
                yield node.start, node.end, inline(node, flow=True)

    def replace(self, parent: Mapping | Sequence, key: Node, old: Node, new: Node) -> _Span:
        style = old.style if isinstance(old, Scalar) else ""
        end = self.end_of(old)
        keeps_flow = isinstance(old, Mapping | Sequence) and old.flow and bool(old.items)
        if parent.flow or isinstance(parent, Sequence) or keeps_flow:
            return old.start, end, " " * (old.start == old.end) + inline(new, parent.flow, style)
        colon = self.text.find(":", key.end) + 1
        block, gap = self.after_key(new, parent, style), self.text[colon : old.start]
        if "\n" not in block and "\n" not in gap and old.start < old.end and style not in ("|", ">"):
            return old.start, end, block.lstrip()
        # Comments stay: after a key or a block's header, between key and value, and after a value of one line.
        header, newline, rest = block.partition("\n")
        if style in ("|", ">"):
            comment = self.text[old.start : self.line_end(old.start)].partition(" #")
            gap = gap.rstrip() + "".join(comment[1:])
        elif not gap.strip() and not self.text[old.start : end].count("\n"):
            gap, end = self.text[end : self.line_end(end)], self.line_end(end)
        return colon, end, header + (gap.rstrip() if "#" in gap else "") + newline + rest

    def append(self, parent: Mapping, key: Node, new: Node) -> _Span:
        if parent.flow:
            at = parent.items[-1].end if parent.items else parent.end - 1
            return at, at, f"{', ' * bool(parent.items)}{inline(key, True)}: {inline(new, True)}"
        line = f"{' ' * self.indent(parent)}{inline(key)}:{self.after_key(new, parent)}"
        at = parent.end if self.text[parent.end - 1] == "\n" else self.line_end(parent.end) + 1
        if not _ends_in_kept_lines(parent, self.text):
            at = self.line_end(self.end_of(parent)) + 1
        return (at, at, f"{line}\n") if at <= len(self.text) else (at - 1, at - 1, f"\n{line}\n")

    def after_key(self, new: Node, parent: Mapping, style: str = "") -> str:
        return (
            f" {inline(new, style=style)}" if self.one_line else after_key(new, self.indent(parent), self.step, style)
        )

    def indent(self, mapping: Mapping) -> int:
        start = mapping.items[0].start
        return start - self.text.rfind("\n", 0, start) - 1

    def end_of(self, node: Node) -> int:
        """Without the line ends that close a block of text."""
        return node.start + len(self.text[node.start : node.end].rstrip("\n"))

    def line_end(self, offset: int) -> int:
        end = self.text.find("\n", offset)
        return len(self.text) if end < 0 else end


def _written(parent: Mapping | Sequence, step: str | int) -> tuple[Node, Node] | None:
    """The entry as it stands in this collection itself, not through a merge."""
    if isinstance(parent, Sequence):
        return parent.items[int(step)], parent.items[int(step)]
    return next((pair for pair in parent.pairs() if _meaning(pair[0]) == step), None)


def _ends_in_kept_lines(node: Node, text: str) -> bool:
    """Whether the blank lines at its end belong to a `|+` block."""
    while isinstance(node, Mapping | Sequence) and node.items:
        node = node.items[-1]
    return isinstance(node, Scalar) and bool(re.match(r"(&\S+\s+)?[|>]\d?\+", text[node.start : node.end]))
