"""Checking values against a JSON Schema that an author or an MCP server gave."""

import re
from typing import Any

from msgspec import DecodeError, json

from studio.util.lazy import lazy_pattern

_FENCED = lazy_pattern(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL | re.IGNORECASE)


def validation_error(value: Any, schema: dict[str, Any]) -> str | None:
    """Say why the value does not fit the schema. None if it does."""
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # An empty registry keeps a `$ref` from being fetched over the network.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(value))
    except Unresolvable as missing:
        return f"the schema refers to {missing.ref}, which is not part of it"
    return f"{error.message[:500]} (at {error.json_path})" if error else None


def parse_answer(text: str, schema: dict[str, Any]) -> Any:
    """Read an answer as JSON that fits the schema, with or without a code fence. Raises ValueError."""
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = json.decode(fenced[1] if fenced else text)
    except DecodeError as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if reason := validation_error(value, schema):
        raise ValueError(reason)
    return value
