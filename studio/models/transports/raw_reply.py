"""What a provider's reply says and litellm does not pass on: why it really ended, and what it cost."""

import json
from contextlib import suppress
from typing import Any

from studio.models.chunks import Chunk, ChunkChoice
from studio.models.endings import is_whole
from studio.util.lazy import lazy_pattern

# What providers call the reason for a reply's end. The first counts: vLLM also has a `stop_reason`, of another meaning.
_REASON_FIELDS = ("finish_reason", "finishReason", "stopReason", "stop_reason", "done_reason", "incomplete_details")
_MESSAGE_FIELDS = ("finishMessage", "blockReasonMessage", "explanation")
_FIELDS = (*_REASON_FIELDS, *_MESSAGE_FIELDS, "blockReason", "refusal", "usage")
# Gemini and Ollama send a call's arguments as an object, whose keys may be any of the above.
_ARGUMENTS = ("args", "arguments", "input")
_FIELD = lazy_pattern(rf'"({"|".join((*_FIELDS, *_ARGUMENTS))})":\s*(?=["{{])')
_COST_FIELDS = ("cost", "is_byok", "cost_details", "cost_in_usd_ticks", "estimated_cost")
_decode_at = json.JSONDecoder(strict=False).raw_decode


class RawReply:
    """Picks a few fields out of a reply's bytes, whichever provider's format they are in.

    It reads line by line. No event's JSON holds a line break, also where binary frames stand between the events.
    """

    def __init__(self) -> None:
        self._unread: list[bytes] = []
        self._fields: dict[str, Any] = {}

    def add(self, data: bytes) -> None:
        lines, line_break, rest = data.rpartition(b"\n")
        if line_break:
            self._read(b"".join([*self._unread, lines]))
            self._unread.clear()
        self._unread.append(rest)

    def unusual_ending(self) -> Chunk | None:
        """Give the provider's own reason, if the model did not simply finish. litellm calls most of these `stop`."""
        self._read_rest()
        reason = self._first_of(_REASON_FIELDS)
        message = self._first_of(_MESSAGE_FIELDS)
        if blocked := self._fields.get("blockReason"):  # Gemini, of a prompt
            reason = "refusal"
            message = f"{blocked}. {message}" if message else blocked
        elif "refusal" in self._fields:
            reason = "refusal"
            message = self._fields["refusal"]
        if reason is None or is_whole(reason):
            return None
        return Chunk([ChunkChoice(finish_reason=reason, finish_message=message)])

    def cost_fields(self) -> dict[str, Any]:
        """Give what the provider's usage says of the bill, as fields of `TokenCounts`. Call it at the reply's end."""
        self._read_rest()
        usage = self._fields.get("usage", {})
        return {name: usage[name] for name in _COST_FIELDS if name in usage}

    def _read_rest(self) -> None:
        self._read(b"".join(self._unread))
        self._unread.clear()

    def _read(self, lines: bytes) -> None:
        text = lines.decode(errors="replace")
        position = 0
        while match := _FIELD.search(text, position):
            position = match.end()
            with suppress(ValueError, RecursionError):  # the reply broke off there
                value, position = _decode_at(text, position)
                self._note(match[1], value)

    def _note(self, name: str, value: Any) -> None:
        if name == "incomplete_details" and isinstance(value, dict):  # OpenAI's Responses
            value = value.get("reason")
        if name in _ARGUMENTS or not value or not isinstance(value, dict if name == "usage" else str):
            return
        # A refusal comes in pieces or, from OpenAI's Responses, whole and several times.
        if name == "refusal" and value != self._fields.get(name):
            value = self._fields.get(name, "") + value
        self._fields[name] = value

    def _first_of(self, names: tuple[str, ...]) -> str | None:
        return next((self._fields[name] for name in names if name in self._fields), None)
