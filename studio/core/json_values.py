"""The type of arguments, results and other data that users, models and flows make."""

from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import json

if TYPE_CHECKING:
    Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"
else:
    Json = Any  # msgspec cannot follow a recursive alias, and decodes `Any` to exactly these types

JsonObject: TypeAlias = dict[str, Json]


def as_text(value: object) -> str:
    """Give text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.encode(value).decode()
