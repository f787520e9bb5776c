"""JSON that is printed as it is made. Each request repeats those before it, so a long run's may not fit in memory."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import json

from studio.cli.options import results

Pieces = Iterable[bytes]


def with_list(fields: dict[str, Any], name: str, items: Iterable[Pieces]) -> Iterator[bytes]:
    """Encode an object of the fields, with the items as its last member, a list of that name.

    `with_list({"a": 1}, "b", [[b"2"], [b"3"]])` yields `{"a":1,"b":[`, `2`, `,`, `3` and `]}`.
    """
    yield json.encode(fields | {name: []}).removesuffix(b"]}")
    for number, item in enumerate(items):
        if number:
            yield b","
        yield from item
    yield b"]}"


def print_pieces(pieces: Pieces) -> None:
    results().buffer.writelines(pieces)
    print(file=results(), flush=True)
