"""An OpenAPI document, of which only the parts in use are decoded.

Most of a large file describes responses, which no tool needs.
"""

from typing import Any
from urllib.parse import unquote

from msgspec import DecodeError, Raw, ValidationError, json

from studio.errors import StudioError

Members = dict[str, Raw]  # an object or a list, with its values still as JSON

_decode_members = json.Decoder(Members | list[Raw]).decode


class Document:
    """Finds the parts of a JSON document by `$ref`. Safe to share between threads."""

    def __init__(self, data: bytes) -> None:
        """Raises msgspec's DecodeError if the data is not JSON."""
        self.root = members_of(Raw(data))
        self._members: dict[tuple[str, ...], Members] = {(): self.root}  # by the steps from the root

    def find(self, reference: str) -> Raw:
        """Find the part that a reference such as `#/components/schemas/Order` leads to. Raises StudioError."""
        if not reference.startswith("#"):
            raise StudioError(
                f"It refers to `{reference[:200]}`, but no other file or address is read. Bundle them into one."
            )
        _, *written = reference.split("/")
        steps = tuple(unquote(step).replace("~1", "/").replace("~0", "~") for step in written)
        found = None
        for count, step in enumerate(steps):
            above = steps[:count]
            if above not in self._members:
                self._members[above] = members_of(found)
            found = self._members[above].get(step)
        if found is None:
            raise StudioError(f"It refers to `{reference[:200]}`, which is not in the file.")
        return found

    def follow(self, value: Any) -> dict[str, Any]:
        """Give the object that a value is or refers to. Keys beside a `$ref` win. Raises StudioError."""
        seen = set()
        while isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
            if reference in seen:
                raise StudioError(f"The reference `{reference[:200]}` leads back to itself.")
            seen.add(reference)
            beside = {key: part for key, part in value.items() if key != "$ref"}
            value = as_object(decoded(self.find(reference))) | beside
        return as_object(value)


def members_of(part: Raw | None) -> Members:
    """Split an object or a list into its values. Anything else has none."""
    try:
        members = _decode_members(part) if part else {}
    except ValidationError:
        return {}
    if isinstance(members, list):
        return {str(index): item for index, item in enumerate(members)}
    return dict(members)


def decoded(part: Raw | None) -> Any:
    """Give a part as plain values, or None for one that is absent. Raises StudioError."""
    try:
        return json.decode(part) if part else None
    except DecodeError as error:  # such as a number that is too large
        raise StudioError(f"A value in the file cannot be read: {error}.") from None


# Published files are full of small mistakes. A value of the wrong type counts as absent.


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""
