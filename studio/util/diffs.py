"""How two lists of lines differ, and that difference as a short text."""

import json
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import compress, count
from operator import ne
from typing import Any

from msgspec import Struct, to_builtins

# Matching lines can take the product of their counts. Past this, the part that differs is one block.
_MAX_COMPARISONS = 4_000_000
_CONTEXT_LINES = 2
_MAX_SHOWN_LINES = 40
_MAX_LINE_LENGTH = 400
_JSON_WIDTH = 120
_one_line_json = json.JSONEncoder(ensure_ascii=False).encode


class DiffBlock(Struct, frozen=True, gc=False):
    """A run of lines that is the same in both lists, or that one list has in place of the other's."""

    changed: bool
    old_start: int  # the index of the first of `old`
    new_start: int
    old: Sequence[str]
    new: Sequence[str]


def diff_blocks(old: Sequence[str], new: Sequence[str], *, exact: bool = False) -> list[DiffBlock]:
    """Split two lists of lines into blocks that cover both, in order.

    `a b c d` against `a x d` gives three: `a` is the same, `b c` became `x`, and `d` is the same.
    Where thousands of lines lie between the first and the last change, they come as one changed block, unless
    `exact` asks for the slow answer.
    """
    head = common_prefix_length(old, new)
    tail = common_prefix_length(old[head:][::-1], new[head:][::-1])
    old_end = len(old) - tail
    new_end = len(new) - tail
    old_middle = old[head:old_end]
    new_middle = new[head:new_end]

    blocks = [DiffBlock(False, 0, 0, old[:head], new[:head])]
    if exact or len(old_middle) * len(new_middle) <= _MAX_COMPARISONS:
        for tag, old_from, old_to, new_from, new_to in SequenceMatcher(None, old_middle, new_middle).get_opcodes():
            old_lines = old_middle[old_from:old_to]
            new_lines = new_middle[new_from:new_to]
            blocks.append(DiffBlock(tag != "equal", head + old_from, head + new_from, old_lines, new_lines))
    else:
        blocks.append(DiffBlock(True, head, head, old_middle, new_middle))
    blocks.append(DiffBlock(False, old_end, new_end, old[old_end:], new[new_end:]))
    return [block for block in blocks if block.old or block.new]


def common_prefix_length(old: Sequence[str], new: Sequence[str]) -> int:
    """Count the lines that two lists share at their start."""
    differing_indexes = compress(count(), map(ne, old, new))
    return next(differing_indexes, min(len(old), len(new)))


def difference(recorded: Any, today: Any) -> str:
    """Show how a recorded value differs from today's, as a unified diff of bounded size. Empty if it does not."""
    lines = list(_unified(diff_blocks(_lines(recorded), _lines(today), exact=True)))
    if not lines:
        return ""
    shown = lines[:_MAX_SHOWN_LINES]
    if len(lines) > _MAX_SHOWN_LINES:
        shown.append(f"… and {len(lines) - _MAX_SHOWN_LINES:,} more lines")
    return "\n".join(["--- recorded", "+++ today", *shown])


def laid_out(value: Any, margin: str = "") -> str:
    """Write JSON for a diff: what fits a line takes one, and all else has a line for each member."""
    flat = _one_line_json(value)
    if len(flat) + len(margin) <= _JSON_WIDTH or not isinstance(value, dict | list | tuple):
        return flat
    inner = f"{margin} "
    if isinstance(value, dict):
        members = [f"{_one_line_json(key)}: {laid_out(item, inner)}" for key, item in value.items()]
    else:
        members = [laid_out(item, inner) for item in value]
    body = f",\n{inner}".join(members)
    return f"{flat[0]}\n{inner}{body}\n{margin}{flat[-1]}"


def _lines(value: Any) -> list[str]:
    """Split a value into lines. A very long one is cut up, so that only the piece with the change is shown."""
    if value is None or isinstance(value, str):
        text = value or ""
    else:
        text = laid_out(to_builtins(value)).replace("\\n", "\\n\n")
    pieces = []
    for line in text.split("\n"):
        for start in range(0, len(line) or 1, _MAX_LINE_LENGTH):
            pieces.append(line[start : start + _MAX_LINE_LENGTH])
    return pieces


def _unified(blocks: list[DiffBlock]) -> Iterator[str]:
    for hunk in _hunks(blocks):
        old_range = _line_range(hunk[0].old_start, sum(len(block.old) for block in hunk))
        new_range = _line_range(hunk[0].new_start, sum(len(block.new) for block in hunk))
        yield f"@@ -{old_range} +{new_range} @@"
        for block in hunk:
            if block.changed:
                yield from (f"-{line}" for line in block.old)
                yield from (f"+{line}" for line in block.new)
            else:
                yield from (f" {line}" for line in block.old)


def _hunks(blocks: list[DiffBlock]) -> list[list[DiffBlock]]:
    """Group the changes that lie close together, each group with a few unchanged lines around it."""
    hunks: list[list[DiffBlock]] = [[]]
    for block in blocks:
        is_between_changes = block is not blocks[0] and block is not blocks[-1]
        if block.changed or (is_between_changes and len(block.old) <= 2 * _CONTEXT_LINES):
            hunks[-1].append(block)
        else:
            hunks[-1].append(_context(block, 0))
            hunks.append([_context(block, max(len(block.old) - _CONTEXT_LINES, 0))])
    return [hunk for hunk in hunks if any(block.changed for block in hunk)]


def _context(unchanged: DiffBlock, offset: int) -> DiffBlock:
    lines = unchanged.old[offset : offset + _CONTEXT_LINES]
    return DiffBlock(False, unchanged.old_start + offset, unchanged.new_start + offset, lines, lines)


def _line_range(start: int, length: int) -> str:
    if length == 1:
        return str(start + 1)
    return f"{start + 1},{length}" if length else f"{start},0"
