"""The `${NAME}` and `${input.NAME}` placeholders of an MCP or API interface."""

import re
from collections.abc import Mapping
from typing import Any

from studio.core.failures import Failure
from studio.core.json_values import as_text
from studio.errors import StudioError
from studio.project.uses import INPUT, VARIABLE, header_inputs
from studio.runtime.agent.inputs import Inputs
from studio.runtime.steps.signals import StepFailed
from studio.secrets.detection import is_credential_header, names_a_secret
from studio.secrets.keys import Secrets
from studio.secrets.mask import holds_mask
from studio.util.lazy import lazy_pattern

# One pattern for both, so that an input's value is never searched for variables.
_PLACEHOLDER = lazy_pattern(f"{VARIABLE.pattern}|{INPUT.pattern}")
_HEADER_VALUE = lazy_pattern(r"[\t -~]*")


def callers_inputs(inputs: Inputs) -> dict[str, Any]:
    """Give the inputs that may go into a header. One that a model made up in a hand-off could name another user."""
    return {name: value for name, value in inputs.values.items() if name in (inputs.callers or ())}


def header_values(headers: Mapping[str, str], inputs: Mapping[str, Any]) -> dict[str, str]:
    """Give the text of each input that the headers take. Raises StepFailed for one that is missing or unfit."""
    return {name: _header_text(name, inputs.get(name)) for name in header_inputs(headers)}


def fill_headers(headers: Mapping[str, str], values: Mapping[str, str], secrets: Secrets) -> dict[str, str]:
    """Give the headers to send. `values` come from `header_values`.

    Raises StudioError for a variable that is not set. It may block, because it may ask the keyring.
    """

    def fill(name: str, template: str) -> str:
        is_key = is_credential_header(name, template)

        def value(match: re.Match[str]) -> str:
            return _variable(match[1], secrets, is_key) if match[1] else values[match[2]]

        text = _PLACEHOLDER.sub(value, template).strip()
        if not _HEADER_VALUE.fullmatch(text):
            raise StudioError(f"The header {name} holds a line break or a character that is not ASCII.")
        return text

    return {name: fill(name, template) for name, template in headers.items()}


def expand_variables(text: str, secrets: Secrets) -> str:
    """Replace each `${NAME}` with its value. Raises StudioError for one that is not set."""
    return VARIABLE.sub(lambda match: _variable(match[1], secrets, is_key=False), text)


def mask_header_values(data: Any, values: Mapping[str, str]) -> Any:
    """Mask the secret inputs among `values` in a text or a JSON value, since a server may quote its caller's token."""
    from studio.traces.export.secret_inputs import input_masker, secret_values

    masker = input_masker(secret_values(dict(values)))
    return masker.wording(data) if masker else data


def _variable(name: str, secrets: Secrets, is_key: bool) -> str:
    value = secrets.get(name, is_key=is_key or names_a_secret(name))
    if value is None:
        message = f"{name} is not set. Put it in the environment or in the project's .env."
        raise StudioError(message, code="missing_variable", variable=name)
    return value


def _header_text(name: str, value: Any) -> str:
    text = "" if value is None else as_text(value).strip()
    if not text:
        message = f"It needs the input “{name}”, which the caller did not give."
        raise StepFailed("failed", Failure("missing_input", message, data={"inputs": [name]}))
    if holds_mask(text):
        message = f"The input “{name}” is masked. Give it again."
        raise StepFailed("failed", Failure("masked_input", message, data={"input": name}))
    if isinstance(value, dict | list) or not _HEADER_VALUE.fullmatch(text):
        message = f"The input “{name}” goes into an HTTP header, so it must be one line of ASCII text."
        raise StepFailed("failed", Failure("invalid_input", message, data={"input": name}))
    return text
