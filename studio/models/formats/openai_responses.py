"""OpenAI's Responses API."""

from typing import Any

import msgspec
from msgspec import Struct

from studio.models.chunks import CallPiece, Chunk, ChunkChoice, Delta, Function, chunk_of
from studio.models.formats.base import Format, Item, Translation
from studio.models.formats.block_order import BlockOrder, Slot, in_order
from studio.models.token_counts import responses_counts

_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class _Response(Struct, gc=False):
    status: str | None = None
    incomplete_details: dict[str, Any] | None = None
    error: Any = None
    usage: dict[str, Any] | None = None
    service_tier: str | None = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Any = None
    output_index: int | None = None
    summary_index: int | None = None
    item: dict[str, Any] | None = None
    response: _Response | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode


class _Reader:
    def __init__(self) -> None:
        self._order = BlockOrder()
        self._calls = 0
        self._has_streamed_arguments = False  # of the latest call; items come one after another

    def read(self, event: bytes) -> Chunk | None:
        fields = _decode_event(event)
        if isinstance(fields.delta, str):
            return self._continue_item(fields.type, fields.delta)
        if fields.type == "response.output_item.added" and fields.item:
            return self._begin_item(fields.item)
        if fields.type == "response.output_item.done" and fields.item:
            return self._end_item(fields.item)
        if fields.type == "response.reasoning_summary_part.added" and fields.summary_index:
            return chunk_of(Delta(reasoning="\n\n"))
        if fields.type in _ENDINGS and fields.response:
            return self._ending(fields.type.removeprefix("response."), fields.response)
        if fields.error or fields.type == "error":
            return Chunk(error=fields.error or msgspec.json.decode(event))
        if not fields.type:
            raise ValueError("an event without a type")
        return None

    def _begin_item(self, item: Item) -> Chunk | None:
        kind = item.get("type")
        if kind == "function_call":
            self._order.begin("call")
            self._calls += 1
            self._has_streamed_arguments = False
            return self._call_piece(item.get("call_id"), Function(item.get("name")))
        if kind == "reasoning":
            self._order.begin("reasoning")
        elif kind == "message":
            self._order.begin(0)
        return None

    def _continue_item(self, kind: str, text: str) -> Chunk | None:
        if kind == "response.output_text.delta":
            self._order.add_text(text)
            return chunk_of(Delta(text))
        if kind == "response.function_call_arguments.delta":
            self._has_streamed_arguments = True
            return self._call_piece(None, Function(None, text))
        if kind in _REASONING_DELTAS:
            return chunk_of(Delta(reasoning=text))
        if kind == "response.refusal.delta":
            return chunk_of(Delta(refusal=text))
        return None

    def _end_item(self, item: Item) -> Chunk | None:
        kind = item.get("type")
        if kind == "function_call" and not self._has_streamed_arguments:
            return self._call_piece(None, Function(None, item.get("arguments")))
        if kind == "reasoning":
            kept: Item = {name: item[name] for name in ("id", "type", "summary", "encrypted_content") if name in item}
            return chunk_of(Delta(reasoning_items=[kept]))
        return None

    def _call_piece(self, call_id: str | None, function: Function) -> Chunk:
        return chunk_of(Delta(tool_calls=[CallPiece(self._calls, call_id, function)]))

    def _ending(self, outcome: str, response: _Response) -> Chunk:
        counts = responses_counts(response.usage, response.service_tier) if response.usage else None
        if response.error:
            return Chunk(usage=counts, error=response.error)
        reason = (response.incomplete_details or {}).get("reason") or response.status or outcome
        if reason == "completed":
            reason = "tool_calls" if self._calls else "stop"
        return Chunk([ChunkChoice(delta=Delta(block_order=self._order.unusual()), finish_reason=reason)], counts)


def _translate(model: str, messages: list[Item]) -> Translation:
    from litellm.completion_extras.litellm_responses_transformation.transformation import (
        LiteLLMResponsesTransformationHandler,
    )

    handler: Any = LiteLLMResponsesTransformationHandler()
    items, instructions = handler.convert_chat_completion_messages_to_responses_api(
        messages, preserve_system_instructions=False
    )
    return Translation(list(items), instructions)


def _restore_order(items: list[Item], order: list[Slot]) -> list[Item]:
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    said = [item for item in items if item.get("role") == "assistant"]
    calls = [item for item in items if item.get("type") == "function_call"]
    text = "".join(part["text"] for item in said for part in item["content"])
    later = items[len(reasoning) + len(said) + len(calls) :]
    return in_order(order, reasoning, text, calls, _text_item) + later


def _text_item(text: str) -> Item:
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


OPENAI_RESPONSES = Format("/responses", "input", _Reader, _translate, _restore_order)
