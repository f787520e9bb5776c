"""What each format provides."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from studio.models.chunks import Chunk

Item = dict[str, Any]  # one entry of a request's conversation, or one block of such an entry


class Reader(Protocol):
    """Turns the events of one reply into chunks."""

    def read(self, event: bytes) -> Chunk | None:
        """Read one event's JSON. None if it adds nothing. Raises ValueError if it is not in the format."""


class Translation(NamedTuple):
    """Some messages as a format has them."""

    items: list[Item]
    system: Any = None  # for a format that keeps the system prompt apart


class Format(NamedTuple):
    """A provider's format: where a request holds its conversation, and how the reply is read."""

    path: str  # how the endpoint's address ends
    items_field: str
    reader: Callable[[], Reader]
    translate: Callable[[str, list[Item]], Translation]  # given the model's name, and messages in the chat format
    restore_order: Callable[[list[Item], list[Any]], list[Item]] | None = None  # see `block_order`
