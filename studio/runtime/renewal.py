"""Renewing a chat's secret inputs, such as a token that has expired. Its other inputs never change."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from studio.core.records import Chat
from studio.core.steps import CALLER
from studio.errors import StudioError
from studio.runtime.agent.inputs import Inputs, same_value
from studio.secrets.mask import holds_mask


def renewed_inputs(chat: Chat, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a later turn's inputs that renew a secret. Raises StudioError if it would change any other."""
    renewed = {}
    for name, value in given.items():
        if name in chat.inputs and same_value(chat.inputs[name], value):
            continue
        if name not in chat.inputs or not _differs_only_in_secrets(name, chat.inputs[name], value):
            raise StudioError(f"A chat keeps the inputs that it began with. Start a new chat to change “{name}”.")
        if value is None or value == "" or holds_mask(value):
            raise StudioError(f"The input “{name}” is empty or masked. Give its new value, or leave it out.")
        renewed[name] = value
    return renewed


def with_renewals(inputs: Inputs, chat: Chat) -> Inputs:
    """A stored task's inputs, with the values that the caller's have now."""
    current = {name: value for name, value in chat.inputs.items() if inputs.sources.get(name) == CALLER}
    return replace(inputs, values=inputs.values | current)


def _differs_only_in_secrets(name: str, old: Any, new: Any) -> bool:
    """`auth: {user, token}` may get another token, but not another user."""
    from studio.traces.export.secret_inputs import is_secret_name

    if is_secret_name(name):
        return True
    old, new = _structured(old), _structured(new)
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_differs_only_in_secrets(key, old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(_differs_only_in_secrets("", *pair) for pair in zip(old, new, strict=True))
    return same_value(old, new)


def _structured(value: Any) -> Any:
    """The window and the command line give a mapping as JSON text."""
    from studio.secrets.redaction import parsed_json

    return (parsed_json(value) or value) if isinstance(value, str) else value
