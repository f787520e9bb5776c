"""JSON that is printed as it is made. Each request repeats those before it, so a long run's may not fit in memory."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import json

from studio.cli.options import results

Pieces = Iterable[bytes]


def with_list(fields: dict[str, Any], name: str, items: Iterable[Pieces]) -> Iterator[bytes]:
    """An object of the fields, and last a list of that name."""
    yield json.encode(fields | {name: []}).removesuffix(b"]}")
    for number, item in enumerate(items):
        if number:
            yield b","
        yield from item
    yield b"]}"


def print_pieces(pieces: Pieces) -> None:
    results().buffer.writelines(pieces)
    print(file=results(), flush=True)
