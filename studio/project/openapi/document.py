"""An OpenAPI document, of which only the parts in use are decoded.

Most of a large file describes responses, which no tool needs.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from msgspec import DecodeError, Raw, ValidationError, json

from studio.errors import StudioError

Members = dict[str, Raw]  # an object or a list, with its values still as JSON

_decode_members = json.Decoder(Members | list[Raw]).decode
_MAX_CHAIN = 20  # of objects that each refer to the next
_NOT_READ = "Only YAML and JSON files in the project are read. Put a copy there."


class Document:
    """Finds the parts of a JSON document by `$ref`. Safe to share between threads."""

    def __init__(self, data: bytes, others: "Mapping[str, Document | str] | None" = None) -> None:
        """Raises msgspec's DecodeError if the data is not JSON.

        `others` has the files that references name: each as a document, or as a sentence on why it is not read.
        """
        self.data = data
        self.root = members_of(Raw(data))
        self._others = others or {}
        self._members: dict[tuple[str, ...], Members] = {(): self.root}  # by the steps from the root

    def find(self, reference: str) -> Raw:
        """Find the part that a reference such as `#/components/schemas/Order` leads to. Raises StudioError."""
        file, _, pointer = reference.partition("#")
        document = self._others.get(unquote(file), _NOT_READ) if file else self
        if isinstance(document, str):
            raise StudioError(f"It refers to `{unquote(reference)[:200]}`. {document}")
        found = document._part_at(pointer) if pointer or not file else Raw(document.data)
        if found is None:
            raise StudioError(f"It refers to `{unquote(reference)[:200]}`, which is not in the file.")
        return found

    def members(self, part: Raw | None) -> Members:
        """Split the object that a part is or refers to. Keys beside a `$ref` win. Raises StudioError."""
        members = members_of(part)
        for _ in range(_MAX_CHAIN):
            if "$ref" not in members:
                break
            members = members_of(self.find(as_text(decoded(members.pop("$ref"))))) | members
        return members

    def _part_at(self, pointer: str) -> Raw | None:
        _, *written = pointer.split("/")
        steps = tuple(unquote(step).replace("~1", "/").replace("~0", "~") for step in written)
        found = None
        for count, step in enumerate(steps):
            above = steps[:count]
            if above not in self._members:
                self._members[above] = members_of(found)
            found = self._members[above].get(step)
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
