"""Arguments and results as plain JSON values that the journal and the model can take."""

from typing import Any

from msgspec import json, to_builtins

from studio.flows.worker.results import UnsendableError, encode_result, to_plain
from studio.secrets.keys import Secrets

MAX_RESULT_CHARS = 50_000_000  # SQLite refuses a value of a gigabyte, which would lose the whole step


class Validated:
    """An argument that the project's own code has validated in the worker."""

    __slots__ = ("given", "plain")

    def __init__(self, given: Any, plain: Any) -> None:
        self.given = given  # what the worker gets again for the call
        self.plain = plain  # what it became, for guards and approvals


def _json_form(value: Any) -> Any:
    """Give the JSON form of a type that msgspec does not know, or else a text for a person."""
    if isinstance(value, Validated):
        return value.plain
    try:
        return to_plain(value)
    except UnsendableError:
        return repr(value)


def plain(arguments: dict[str, Any]) -> dict[str, Any]:
    """Give converted arguments as JSON values, so that a guard compares numbers where the flow gets numbers."""
    converted: dict[str, Any] = to_builtins(arguments, enc_hook=_json_form, str_keys=True)
    return converted


def recordable(value: Any, secrets: Secrets) -> Any:
    """Give a value that is in this process as masked JSON values."""
    try:
        return decode_result(encode_result(value), secrets)
    except UnsendableError:
        return clean_text(repr(value), secrets)  # such as a default, which is only shown


def decode_result(result: str | bytes, secrets: Secrets) -> Any:
    """Mask a flow's result, which is text, or JSON in bytes."""
    if isinstance(result, str):
        return clean_text(result, secrets)
    data = secrets.mask_json(result)
    return json.decode(data) if len(data) <= MAX_RESULT_CHARS else clean_text(data.decode(), secrets)


def clean_text(text: str, secrets: Secrets) -> str:
    """Mask a text, and make it fit the history."""
    text = secrets.mask(text if text.isascii() else text.encode(errors="replace").decode())
    cut = len(text) - MAX_RESULT_CHARS
    return text if cut <= 0 else f"{text[:MAX_RESULT_CHARS]}\n[{cut:,} more characters were not kept]"
