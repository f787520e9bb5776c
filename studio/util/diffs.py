"""How a recorded value differs from today's, in a few lines of bounded length."""

import json
from difflib import unified_diff
from itertools import islice
from typing import Any

from msgspec import to_builtins

_SHOWN_LINES = 40
_LONGEST_LINE = 400
_WIDTH = 120
_flat = json.JSONEncoder(ensure_ascii=False).encode


def difference(recorded: Any, today: Any) -> str:
    lines = list(islice(unified_diff(_lines(recorded), _lines(today), lineterm="", n=2), 2, None))
    shown = lines[:_SHOWN_LINES]
    if len(lines) > _SHOWN_LINES:
        shown.append(f"… and {len(lines) - _SHOWN_LINES:,} more lines")
    return "\n".join(["--- recorded", "+++ today", *shown]) if lines else ""


def _lines(value: Any) -> list[str]:
    """A very long line is taken in pieces, so that only the piece with the change is shown."""
    text = value if isinstance(value, str | None) else laid_out(to_builtins(value)).replace("\\n", "\\n\n")
    lines = (text or "").split("\n")
    return [line[start : start + _LONGEST_LINE] for line in lines for start in range(0, len(line) or 1, _LONGEST_LINE)]


def laid_out(value: Any, margin: str = "") -> str:
    """JSON for a diff: what fits a line takes one, and all else has a line for each member."""
    flat = _flat(value)
    if len(flat) + len(margin) <= _WIDTH or not isinstance(value, dict | list | tuple):
        return flat
    inner = f"{margin} "
    if isinstance(value, dict):
        members = [f"{_flat(key)}: {laid_out(item, inner)}" for key, item in value.items()]
    else:
        members = [laid_out(item, inner) for item in value]
    return f"{flat[0]}\n{inner}" + f",\n{inner}".join(members) + f"\n{margin}{flat[-1]}"
