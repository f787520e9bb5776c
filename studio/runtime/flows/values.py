"""What a flow returned, as plain JSON values that the journal and the model can take."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from msgspec import MsgspecError, json, to_builtins

from studio.secrets.keys import Secrets

MAX_RESULT_CHARS = 50_000_000  # SQLite refuses a value of a gigabyte, which would lose the whole step


def json_form(value: Any) -> Any:
    """For the types that msgspec does not know."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, sqlite3.Row | Mapping):
        return dict(value)
    for exact in (int, float, str):
        if isinstance(value, exact):
            return exact(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if not isinstance(value, Iterable) and hasattr(value, "__dict__") and str(value) == object.__repr__(value):
        return {name: item for name, item in vars(value).items() if not name.startswith("_")}
    # A table's iteration gives only its column names, so its own text says more.
    if not isinstance(value, Iterable) or hasattr(value, "columns"):
        return str(value)
    try:
        return list(value)
    except Exception as error:
        raise _LateError(error) from None


class _LateError(Exception):
    """A generator does its work only now, so its exception is the flow's own."""


_encode = json.Encoder(enc_hook=json_form).encode


def plain(arguments: dict[str, Any]) -> dict[str, Any]:
    """Give converted arguments as JSON values, so that a guard compares numbers where the flow gets numbers."""
    converted: dict[str, Any] = to_builtins(arguments, enc_hook=json_form, str_keys=True)
    return converted


def recordable(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, bytes):  # such as a subprocess's output
        with suppress(UnicodeDecodeError):
            value = value.decode()
    if type(value) is str:
        return clean_text(value, secrets)
    try:
        data = secrets.mask_json(_encode(value))
        return json.decode(data) if len(data) <= MAX_RESULT_CHARS else clean_text(data.decode(), secrets)
    except _LateError as late:
        raise late.args[0] from None
    except (TypeError, ValueError, RecursionError, MsgspecError):
        return clean_text(repr(value), secrets)  # the flow has run, so its result is never an error


def clean_text(text: str, secrets: Secrets) -> str:
    text = secrets.mask(text if text.isascii() else text.encode(errors="replace").decode())
    cut = len(text) - MAX_RESULT_CHARS
    return text if cut <= 0 else f"{text[:MAX_RESULT_CHARS]}\n[{cut:,} more characters were not kept]"
