"""Tool names and schemas, as every provider accepts them."""

import re
from collections.abc import Iterable
from zlib import crc32

LONGEST_NAME = 64
_UNFIT = re.compile(r"[^A-Za-z0-9_-]")


def fit_name(name: str) -> str:
    return _UNFIT.sub("_", name)[:LONGEST_NAME] or "_"


def wire_names(names: Iterable[str]) -> dict[str, str]:
    """A unique name for each, unchanged when it is fit.

    A changed name ends in a checksum of the original, so it stays the same whatever else is offered.
    """
    wire = {name: fit_name(name) for name in names}
    taken = {name for name, fit in wire.items() if name == fit}
    for name in sorted(wire.keys() - taken):
        checksum = crc32(name.encode(errors="replace"))
        while (candidate := f"{wire[name][: LONGEST_NAME - 7]}_{checksum & 0xFFFFFF:06x}") in taken:
            checksum += 1
        wire[name] = candidate
        taken.add(candidate)
    return wire
