"""What stands in the place of a secret, and the steps that every way of masking shares."""

import json
from collections.abc import Iterable, Mapping

MASK = "[hidden]"


def mask_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Put the mask in place of each span, given as start and end in order of start. Overlapping spans get one."""
    parts: list[str] = []
    done = 0
    for start, end in spans:
        if start >= done:
            parts += (text[done:start], MASK)
        done = max(done, end)
    parts.append(text[done:])
    return "".join(parts)


def json_forms(secret: str) -> set[str]:
    """Give the secret as it is, and as it is written inside a JSON string."""
    return {secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}


def holds_mask(value: object) -> bool:
    """Whether any text in the JSON value, or any of its keys, contains the mask."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            if MASK in item:
                return True
        elif isinstance(item, Mapping):
            pending += [*item.keys(), *item.values()]
        elif isinstance(item, list | tuple):
            pending += item
    return False
