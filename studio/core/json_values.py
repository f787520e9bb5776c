"""The type of arguments, results and other data that users, models and flows make."""

from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import json

from studio.core.large_values import LargeValue

if TYPE_CHECKING:
    Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"
else:
    Json = Any  # msgspec cannot follow a recursive alias, and decodes `Any` to exactly these types

JsonObject: TypeAlias = dict[str, Json]


def as_text(value: object) -> str:
    """Give text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return value.text() if isinstance(value, LargeValue) else json.encode(value).decode()


def text_start(value: object, length: int) -> str:
    """Give at most that many characters of `as_text`, without going through all of a large value."""
    return value.start(length) if isinstance(value, LargeValue) else as_text(value)[:length]
