"""A step's input and output as text that can be compared, and the difference between two texts."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, json

from studio.core.messages import Attachment, Message, ToolCallPart
from studio.util.diffs import diff_blocks

CONTEXT = 2  # unchanged lines that are shown on each side of a change

canonical = json.Encoder(order="sorted").encode


class DiffLine(Struct, frozen=True, gc=False):
    """One line of a shown difference."""

    mark: Literal[" ", "-", "+", "…"]  # the last stands for lines that are the same
    text: str


def value_text(value: object) -> str:
    """Write a value as indented JSON with sorted keys. Text stays as it is."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.format(canonical(value), indent=2).decode()


def message_text(message: Message) -> str:
    """Write a message as text, without the call ids and reasoning state, which differ in every run."""
    lines = [f"{message.role.capitalize()}:"]
    if text := message.text:
        lines.append(text)
    calls = []
    for part in message.parts:
        if isinstance(part, ToolCallPart):
            calls.append(f"→ {part.name} {canonical(part.parsed_arguments()).decode()}")
        elif isinstance(part, Attachment):
            lines.append(f"[{part.name} {part.blob.sha256}]")
    return "\n".join(lines + calls)


def lines_of(text: str) -> list[str]:
    return text.split("\n") if text else []


def text_difference(old: list[str], new: list[str]) -> list[DiffLine]:
    """List the removed and added lines, with a few unchanged ones around them. Empty when nothing differs."""
    if old == new:
        return []
    blocks = diff_blocks(old, new)
    lines: list[DiffLine] = []
    for block in blocks:
        if block.changed:
            lines += [DiffLine("-", line) for line in block.old]
            lines += [DiffLine("+", line) for line in block.new]
        else:
            leading = 0 if block is blocks[0] else CONTEXT
            trailing = 0 if block is blocks[-1] else CONTEXT
            lines += _unchanged(block.old, leading, trailing)
    return lines


def _unchanged(lines: Sequence[str], leading: int, trailing: int) -> list[DiffLine]:
    """Show the first and last of some unchanged lines, and count those between."""
    hidden = len(lines) - leading - trailing
    if hidden <= 1:
        return [DiffLine(" ", line) for line in lines]
    head = [DiffLine(" ", line) for line in lines[:leading]]
    tail = [DiffLine(" ", line) for line in lines[len(lines) - trailing :]]
    return [*head, DiffLine("…", f"{hidden:,} lines are the same"), *tail]
