"""How the window treats a chat's secret inputs, such as `access_token`."""

from collections.abc import Mapping
from typing import Any

from studio.secrets.mask import MASK
from studio.traces.export.secret_inputs import is_secret_name, secret_values


def is_secret(name: str, value: Any) -> bool:
    """Whether the input is named like a secret, or has one inside its value."""
    return is_secret_name(name) or bool(secret_values({name: value}))


def masked(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: MASK if is_secret(name, value) else value for name, value in inputs.items()}


def renewals(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any] | None:
    """Find the secrets that have a new value. Returns None if anything else differs, which needs a new chat."""
    if old.keys() != new.keys():
        return None
    changed = {name: value for name, value in new.items() if value != old[name]}
    return changed if all(map(is_secret_name, changed)) else None
