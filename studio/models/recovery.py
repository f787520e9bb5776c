"""Sending a request again without something of ours that the provider refused, and that the call can do without."""

import re
from typing import Literal

import msgspec
from msgspec.structs import replace

from studio.models.base import ModelRequest
from studio.models.failures import RequestError
from studio.models.prices import model_facts
from studio.models.structured_output import response_format
from studio.models.wire import without_reasoning
from studio.project.definitions import LlmInterface

_Extra = Literal["schema", "thinking", "signatures"]

# Providers give no codes for these.
_ABOUT_SCHEMA = re.compile(r"schema|response_format|output_format|output_config\.format|grammar|structured", re.I)
_ABOUT_THINKING = re.compile(r"\bthink|reasoning[_. ](?:effort|value)", re.I)
_ABOUT_SIGNATURES = re.compile(r"invalid .?signature.? in .?thinking|encrypted.content|item with id 'rs_", re.I)

# What each model has answered without, after refusing it. So only the first request of a process is sent twice.
_known: set[tuple[str | None, str | None, _Extra, bytes]] = set()


class Recovery:
    """Holds the request that one interface is sent during a model call."""

    def __init__(self, interface: LlmInterface, request: ModelRequest) -> None:
        self._interface = interface
        self._original = request
        self._left_out: list[_Extra] = []
        self.request = request
        if _known:
            for extra in ("schema", "thinking"):
                if self._key(extra) in _known:
                    self._leave_out(extra)

    def mend(self, failure: RequestError) -> bool:
        """Leave out what the failure complains of. False if there is no such thing."""
        if failure.status not in (400, 404, 422):
            return False
        extra = self._blamed(str(failure))
        if extra is None or extra in self._left_out:
            return False
        self._leave_out(extra)
        return True

    def succeeded(self) -> None:
        _known.update(self._key(extra) for extra in self._left_out if extra != "signatures")

    def _blamed(self, complaint: str) -> _Extra | None:
        if _ABOUT_SIGNATURES.search(complaint):
            return "signatures"
        if _ABOUT_SCHEMA.search(complaint) and response_format(self._interface, self.request):
            return "schema"
        # Only the server knows whether a model that the table lacks can think.
        is_guess = self.request.thinking != "off" and model_facts(self._interface.model or "") is None
        return "thinking" if is_guess and _ABOUT_THINKING.search(complaint) else None

    def _leave_out(self, extra: _Extra) -> None:
        self._left_out.append(extra)
        if extra == "schema":
            self.request = replace(self.request, output_schema=None)
        elif extra == "thinking":
            self.request = replace(self.request, thinking="off")
        else:
            messages = [without_reasoning(message) for message in self.request.messages]
            self.request = replace(self.request, messages=messages, lost_reasoning=messages != self.request.messages)

    def _key(self, extra: _Extra) -> tuple[str | None, str | None, _Extra, bytes]:
        value = self._original.output_schema if extra == "schema" else self._original.thinking
        return self._interface.model, self._interface.api_base, extra, msgspec.json.encode(value)
