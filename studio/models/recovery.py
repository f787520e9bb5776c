"""Sending a request again without something of ours that the provider refused, and that the call can do without."""

import re
from typing import Literal

import msgspec
from msgspec.structs import replace

from studio.core.messages import FilePart, ImagePart
from studio.models.base import ModelRequest, Refused
from studio.models.failures import ContextFullError, RequestError
from studio.models.prices import model_facts
from studio.models.structured_output import response_format
from studio.models.wire import without_reasoning
from studio.project.definitions import LlmInterface
from studio.util.lazy import lazy_pattern

_Extra = Literal["schema", "thinking", "signatures", Refused]

# Providers give no codes for these.
_ABOUT_SCHEMA = lazy_pattern(r"schema|response_format|output_format|output_config\.format|grammar|structured", re.I)
_ABOUT_THINKING = lazy_pattern(r"\bthink|reasoning[_. ](?:effort|value)", re.I)
_ABOUT_SIGNATURES = lazy_pattern(r"invalid .?signature.? in .?thinking|encrypted.content|item with id 'rs_", re.I)
_ABOUT_IMAGES = lazy_pattern(r"image|vision|multi.?modal", re.I)
_ABOUT_PDFS = lazy_pattern(r"pdf|document|\bfile", re.I)
_TAKES_NONE = lazy_pattern(r"(?:not|n't|only) (?:a )?(?:support|multi.?modal)|unknown variant|that support", re.I)

# What each model has answered without, after refusing it. So only the first request of a process is sent twice.
_known: set[tuple[str | None, str | None, _Extra, bytes]] = set()


class Recovery:
    """Holds the request that one interface is sent during a model call."""

    def __init__(self, interface: LlmInterface, request: ModelRequest) -> None:
        self._interface = interface
        self._original = request
        self._left_out: list[_Extra] = []
        self._takes_no_images = False  # and did not just refuse these
        self.request = request
        if _known:
            for extra in ("schema", "thinking", "images"):
                if self._key(extra) in _known:
                    self._leave_out(extra)

    def mend(self, failure: RequestError) -> bool:
        """Leave out what the failure complains of. False if there is no such thing."""
        complaint = str(failure)
        is_refusal = failure.status in (400, 404, 422)
        extra = self._blamed(complaint) if is_refusal else None
        # llama.cpp says with status 500 that its model takes no images.
        may_be_attachments = is_refusal or (failure.status == 500 and _TAKES_NONE.search(complaint))
        if extra is None and may_be_attachments and not isinstance(failure, ContextFullError):
            extra = self._blamed_attachments(complaint)
        if extra is None or extra in self._left_out:
            return False
        self._leave_out(extra)
        return True

    def succeeded(self) -> None:
        lasting = ("schema", "thinking", "images") if self._takes_no_images else ("schema", "thinking")
        _known.update(self._key(extra) for extra in self._left_out if extra in lasting)

    def _blamed(self, complaint: str) -> _Extra | None:
        if _ABOUT_SIGNATURES.search(complaint):
            return "signatures"
        if _ABOUT_SCHEMA.search(complaint) and response_format(self._interface, self.request):
            return "schema"
        # Only the server knows whether a model that the table lacks can think.
        is_guess = self.request.thinking != "off" and model_facts(self._interface.model or "") is None
        return "thinking" if is_guess and _ABOUT_THINKING.search(complaint) else None

    def _blamed_attachments(self, complaint: str) -> Refused | None:
        """Find the attachments to do without. Else one that a provider refuses would fail each later turn too."""
        parts = [part for message in self.request.messages for part in message.attachments]
        has_pdf = any(isinstance(part, FilePart) for part in parts)
        if has_pdf and "pdfs" not in self._left_out and _ABOUT_PDFS.search(complaint):
            return "pdfs"
        images = sum(isinstance(part, ImagePart) for part in parts)
        if not images or not _ABOUT_IMAGES.search(complaint):
            return None
        # A model that is known to see has refused only these images, whatever its words.
        facts = model_facts(self._interface.model or "")
        self._takes_no_images = bool(_TAKES_NONE.search(complaint)) and not (facts and facts.images)
        may_be_too_many = images > 1 and not self._takes_no_images and "older_images" not in self._left_out
        return "older_images" if may_be_too_many else "images"

    def _leave_out(self, extra: _Extra) -> None:
        self._left_out.append(extra)
        if extra == "schema":
            self.request = replace(self.request, output_schema=None)
        elif extra == "thinking":
            self.request = replace(self.request, thinking="off")
        elif extra != "signatures":
            self.request = replace(self.request, refused=(*self.request.refused, extra))
        else:
            messages = [without_reasoning(message) for message in self.request.messages]
            self.request = replace(self.request, messages=messages, lost_reasoning=messages != self.request.messages)

    def _key(self, extra: _Extra) -> tuple[str | None, str | None, _Extra, bytes]:
        value = {"schema": self._original.output_schema, "thinking": self._original.thinking}.get(extra)
        return self._interface.model, self._interface.api_base, extra, msgspec.json.encode(value)
