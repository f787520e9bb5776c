"""What came of a search in an agent's references."""

from msgspec import Struct

from studio.core.usage import Usage
from studio.knowledge.passages import Hit


class SearchResult(Struct, frozen=True):
    """The best passages, and the work that finding them took."""

    hits: list[Hit]
    passages: int  # how many were searched
    unreadable: dict[str, str]  # by path: why a file was left out
    embedded: int  # how many passages had to be embedded first
    usage: Usage
