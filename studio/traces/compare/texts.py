"""A step's input and output as text that can be compared, and the difference between two texts."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import compress, count
from operator import ne
from typing import Literal

from msgspec import Struct, json

from studio.core.messages import FilePart, ImagePart, Message

CONTEXT = 2
# Matching lines can take the product of their counts. Past this, the part that differs is shown whole.
_MOST_COMPARISONS = 4_000_000

canonical = json.Encoder(order="sorted").encode


class DiffLine(Struct, frozen=True, gc=False):
    mark: Literal[" ", "-", "+", "…"]  # the last stands for lines that are the same
    text: str


def value_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.format(canonical(value), indent=2).decode()


def message_text(message: Message) -> str:
    """Without the provider's call ids and reasoning state, which differ in every run."""
    lines = [f"{message.role.capitalize()}:"]
    if text := message.text:
        lines.append(text)
    lines += [f"[{part.name} {part.blob.sha256}]" for part in message.parts if isinstance(part, ImagePart | FilePart)]
    lines += [f"→ {call.name} {canonical(call.parsed_arguments()).decode()}" for call in message.tool_calls]
    return "\n".join(lines)


def lines_of(text: str) -> list[str]:
    return text.split("\n") if text else []


def text_difference(old: list[str], new: list[str]) -> list[DiffLine]:
    """Empty when the lines are the same."""
    if old == new:
        return []
    head = shared_start(old, new)
    tail = shared_start(old[head:][::-1], new[head:][::-1])
    old_part, new_part = old[head : len(old) - tail], new[head : len(new) - tail]
    small = len(old_part) * len(new_part) <= _MOST_COMPARISONS
    whole = [("replace", 0, len(old_part), 0, len(new_part))]
    lines = _same(old[:head], 0, CONTEXT)
    for change, a, b, c, d in SequenceMatcher(None, old_part, new_part).get_opcodes() if small else whole:
        if change == "equal":
            lines += _same(old_part[a:b], CONTEXT, CONTEXT)
        else:
            lines += [DiffLine("-", line) for line in old_part[a:b]] + [DiffLine("+", line) for line in new_part[c:d]]
    return lines + _same(old[len(old) - tail :], CONTEXT, 0)


def shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


def _same(lines: list[str], first: int, last: int) -> list[DiffLine]:
    if (hidden := len(lines) - first - last) <= 1:
        return [DiffLine(" ", line) for line in lines]
    gap = DiffLine("…", f"{hidden:,} lines are the same")
    return [*_same(lines[:first], first, 0), gap, *_same(lines[len(lines) - last :], last, 0)]
