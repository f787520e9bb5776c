"""One reply, put together from the chunks of any transport."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from studio.core.chat_format import json_size
from studio.core.messages import Message, Part, TextPart
from studio.core.records import CUT_OFF_REASONS
from studio.core.usage import Usage, estimate_tokens
from studio.models.base import ModelReply, ModelRequest, StreamObserver
from studio.models.calls import CallAssembler
from studio.models.chunks import Chunk, Delta
from studio.models.endings import finish_reason
from studio.models.failures import RefusalError, error_in_stream
from studio.models.masked_stream import MaskedStream
from studio.models.metering import usage_of
from studio.models.reasoning import ReasoningAssembler
from studio.models.think_tags import Split, ThinkTags
from studio.models.token_counts import TokenCounts
from studio.project.definitions import LlmInterface
from studio.secrets.keys import Secrets


class Assembler:
    """Collects the chunks of one reply, and passes its masked text and reasoning to the observer as it comes."""

    def __init__(
        self, interface: LlmInterface, request: ModelRequest, secrets: Secrets, observer: StreamObserver
    ) -> None:
        self._interface = interface
        self._request = request
        self._secrets = secrets
        self._observer = observer
        self._thinking_stream = MaskedStream(secrets)
        self._text: list[str] = []
        self._stream = MaskedStream(secrets)
        self._calls = CallAssembler(request)
        self._reasoning = ReasoningAssembler()
        self._think_tags = ThinkTags()
        self._refusal: list[str] = []
        self._finish_message: str | None = None
        self._answer_characters = 0
        self._service_tier: str | None = None
        self.counts: TokenCounts | None = None
        self.finish_reason: str | None = None
        self.bound_to: str | None = None  # the request's digest, for a model that binds its thinking to it
        self.begun = False  # the provider accepted the request, so it may bill it

    @property
    def received(self) -> int:
        """The characters so far. It grows with every piece of the reply, and not with keep-alives."""
        return (
            self._answer_characters
            + self._think_tags.held_characters
            + self._calls.characters
            + self._reasoning.characters
        )

    @property
    def size(self) -> int:
        """The characters that the reply holds, with the signed state of its reasoning."""
        return self.received + self._reasoning.signed_characters

    def add(self, chunks: Iterable[Chunk]) -> None:
        """Take chunks that arrived together, and show their text in one piece."""
        self.begun = True
        words: list[str] = []
        try:
            for chunk in chunks:
                if chunk.usage and chunk.usage.are_reported:
                    self.counts = chunk.usage
                if chunk.service_tier:
                    self._service_tier = chunk.service_tier
                if chunk.error:
                    raise error_in_stream(chunk.error)
                for choice in chunk.choices or ():
                    if choice.index:
                        continue  # `n` in the params asked for alternatives
                    if delta := choice.delta or choice.message:
                        self._add_delta(delta, words)
                    if choice.finish_reason:
                        self.finish_reason = choice.finish_reason
                        self._finish_message = choice.finish_message
        finally:
            if words:
                self._add_split(self._think_tags.add("".join(words)))
            self._show_new_thinking()

    def reply(self) -> ModelReply:
        """Give the reply, once its last chunk has come."""
        self._add_split(self._think_tags.finish())
        self._show_new_thinking()
        self._show_thinking(self._thinking_stream.finish())
        if self._refusal:
            raise RefusalError(f"The model refused: {''.join(self._refusal)}")
        has_content = bool(self._answer_characters or self._calls.characters)
        reason = finish_reason(self.finish_reason, self._finish_message, has_content)
        self._release(self._stream.finish())
        cut_off = reason in CUT_OFF_REASONS
        calls, unparsed = self._calls.finish(cut_off, self._secrets)
        parts: list[Part] = [TextPart("".join(self._text))] if self._text else []
        parts += calls
        if reasoning := self._reasoning.part(self._interface.model or "", calls, self.bound_to):
            parts.append(reasoning)
        message = Message("assistant", tuple(parts))
        return ModelReply(message, unparsed, self._secrets.mask(self._reasoning.text), reason)

    def break_off(self) -> None:
        """Show the last letters of a reply that will not go on, unless they are much of a key."""
        self._show_thinking(self._thinking_stream.break_off())
        self._release(self._stream.break_off())

    def usage(self) -> Usage:
        """Give the tokens and cost so far: the provider's counts, or an estimate where those are missing."""
        return usage_of(
            self._interface,
            self.counts,
            received=self.received,
            finished=self.finish_reason is not None,
            estimate_input=lambda: self._estimated_input,
            service_tier=self._service_tier,
        )

    @cached_property
    def _estimated_input(self) -> int:
        return estimate_tokens(json_size(self._request.messages, self._request.tools))

    def _add_delta(self, delta: Delta, words: list[str]) -> None:
        if content := delta.content:
            words.append(content if isinstance(content, str) else self._text_of_parts(content))
        if delta.refusal:
            self._refusal.append(delta.refusal)
            self._answer_characters += len(delta.refusal)
        if delta.block_order:
            self._reasoning.block_order = delta.block_order
        for piece in delta.tool_calls or ():
            self._calls.add(piece)
        if (
            delta.reasoning_content
            or delta.reasoning
            or delta.thinking_blocks
            or delta.reasoning_items
            or delta.reasoning_details
        ):
            self._reasoning.add(delta)

    def _text_of_parts(self, parts: list[dict[str, Any]]) -> str:
        """Give the text of typed parts, which Mistral's reasoning models send, and note their reasoning."""
        for part in parts:
            thought = part.get("thinking")
            if isinstance(thought, list):
                self._reasoning.add(Delta(reasoning=_text_in(thought)))
        return _text_in(parts)

    def _add_split(self, split: Split) -> None:
        if split.reasoning:
            self._reasoning.add(Delta(reasoning=split.reasoning))
        if split.answer:
            self._show_new_thinking()
            if not self._answer_characters:  # or the reasoning's last letters would come after the answer
                self._show_thinking(self._thinking_stream.break_off())
            self._answer_characters += len(split.answer)
            self._release(self._stream.add(split.answer))

    def _show_new_thinking(self) -> None:
        if thought := self._reasoning.take_new_text():
            self._show_thinking(self._thinking_stream.add(thought))

    def _release(self, text: str) -> None:
        if text:
            self._text.append(text)
            self._observer.text(text)

    def _show_thinking(self, text: str) -> None:
        if text:
            self._observer.thinking(text)


def _text_in(parts: list[Any]) -> str:
    return "".join(str(part.get("text") or "") for part in parts if isinstance(part, dict))
