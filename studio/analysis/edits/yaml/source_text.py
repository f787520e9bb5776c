"""What a YAML tree does not record about its text: comments, blank lines and columns."""

import re
from typing import NamedTuple

from studio.analysis.edits.yaml.nodes import is_block, is_block_scalar, walk
from studio.project.yaml.tree import Mapping, Node, Scalar, Sequence
from studio.util.lazy import lazy_pattern
from studio.util.positions import line_end

_COMMENT = lazy_pattern(r"(?:^[ \t]*|[ \t]+)#.*", re.MULTILINE)
_KEEPS_BLANK_LINES = lazy_pattern(r"([&!]\S+\s+)*[|>]\d?\+")  # the header of a `|+` or `>+` block


class Comment(NamedTuple):
    """A comment, with the spaces before it."""

    start: int
    text: str


class SourceText:
    """A YAML text, and questions about its layout. All positions are offsets into it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def column(self, offset: int) -> int:
        """The column of an offset, from 0."""
        return offset - self.text.rfind("\n", 0, offset) - 1

    def starts_line(self, offset: int) -> bool:
        return self.text[offset - 1] == "\n"

    def end_of(self, node: Node) -> int:
        """Where a node ends, before its last line break. The blank lines after a `|+` block are part of it."""
        while isinstance(node, Mapping | Sequence) and is_block(node):
            node = node.items[-1]
        if not is_block_scalar(node):
            return node.end
        written = self.text[node.start : node.end]
        if _KEEPS_BLANK_LINES.match(written):
            return node.start + len(written.removesuffix("\n"))
        return line_end(self.text, node.start + len(written.rstrip(" \n")))

    def line_after(self, node: Node) -> int:
        """Where the first line after a node starts."""
        return line_end(self.text, self.end_of(node)) + 1

    def comments(self, node: Node, start: int, end: int) -> list[Comment]:
        """The comments in a range that holds no scalars but this node's. A `#` inside a scalar is no comment."""
        gaps = []
        gap_start = start
        for scalar in walk(node):
            if isinstance(scalar, Scalar) and start <= scalar.start < end:
                # The header line of a block of text may end in a comment.
                gap_end = line_end(self.text, scalar.start) if is_block_scalar(scalar) else scalar.start
                gaps.append((gap_start, gap_end))
                gap_start = self.end_of(scalar)
        gaps.append((gap_start, end))
        comments = []
        for gap_start, gap_end in gaps:
            comments += [Comment(match.start(), match[0]) for match in _COMMENT.finditer(self.text, gap_start, gap_end)]
        return comments

    def start_with_comments(self, head: int) -> int:
        """Where an entry's lines start, counting the comments right above its key or dash at `head`.

        Comments that open the file belong to the file, not to its first entry.
        """
        column = self.column(head)
        own_line = head - column
        start = own_line
        while start > 0:
            line_above = self.text.rfind("\n", 0, start - 1) + 1
            if not self.text.startswith(" " * column + "#", line_above):
                break
            start = line_above
        opens_file = self.text[:start].strip() in ("", "---")
        return own_line if opens_file or self.shares_line(head) else start

    def shares_line(self, head: int) -> bool:
        """Whether something stands before this key or dash on its line, like the dash in `- name: a`."""
        return bool(self.text[head - self.column(head) : head].strip())

    def skip_nested_comments(self, offset: int, indent: int) -> int:
        """The offset after the comment lines that are indented deeper than `indent`."""
        match = re.compile(rf"(?: {{{indent + 1},}}#.*\n)*").match(self.text, offset)
        return match.end() if match else offset

    def skip_blank_lines(self, offset: int) -> int:
        return len(self.text) - len(self.text[offset:].lstrip("\n"))
