"""What stands in the place of a secret."""

from collections.abc import Mapping

MASK = "[hidden]"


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
