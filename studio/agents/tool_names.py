"""Tool names, as every provider accepts them."""

from collections.abc import Iterable
from zlib import crc32

from studio.util.lazy import lazy_pattern

LONGEST_NAME = 64
_INVALID_CHARACTER = lazy_pattern(r"[^A-Za-z0-9_-]")


def valid_name(name: str) -> str:
    """Replace the characters that some provider refuses, and cut the name to the longest that all take."""
    return _INVALID_CHARACTER.sub("_", name)[:LONGEST_NAME] or "_"


def wire_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to a unique one that every provider accepts. A valid name stays as it is.

    A changed name ends in a checksum of the original, so it stays the same whatever else is offered.
    """
    wire = {name: valid_name(name) for name in names}
    taken = {name for name, valid in wire.items() if name == valid}
    for name in sorted(wire.keys() - taken):
        checksum = crc32(name.encode(errors="replace"))
        while (candidate := f"{wire[name][: LONGEST_NAME - 7]}_{checksum & 0xFFFFFF:06x}") in taken:
            checksum += 1
        wire[name] = candidate
        taken.add(candidate)
    return wire
