"""Anthropic's Messages API."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from studio.models.chunks import CallPiece, Chunk, ChunkChoice, Delta, Function, chunk_of
from studio.models.formats.base import Format, Item, Translation
from studio.models.formats.block_order import BlockOrder, Slot, in_order
from studio.models.token_counts import TokenCounts, anthropic_counts

_REASONING_BLOCKS = ("thinking", "redacted_thinking")


class _Delta(Struct, gc=False):
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    stop_reason: str | None = None
    stop_details: dict[str, Any] | None = None


class _Event(Struct, gc=False):
    type: str = ""
    index: int | None = None
    delta: _Delta | None = None
    content_block: dict[str, Any] | None = None
    message: dict[str, Any] | None = None
    usage: dict[str, Any] | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode


class _Reader:
    def __init__(self) -> None:
        self._usage: dict[str, Any] = {}
        self._order = BlockOrder()
        self._calls: set[int | None] = set()  # by index. A tool that the provider runs itself streams its input too

    def read(self, event: bytes) -> Chunk | None:
        fields = _decode_event(event)
        if fields.type == "content_block_delta" and fields.delta:
            return self._continue_block(fields.index, fields.delta)
        if fields.type == "content_block_start" and fields.content_block:
            return self._begin_block(fields.index, fields.content_block)
        if fields.type == "message_start" and fields.message:
            return Chunk(usage=self._counts(fields.message.get("usage")))
        if fields.type == "message_delta" and fields.delta:
            return Chunk([self._ending(fields.delta)], self._counts(fields.usage))
        if fields.error:
            return Chunk(error=fields.error)
        if not fields.type:
            raise ValueError("an event without a type")
        return None

    def _begin_block(self, index: int | None, block: Item) -> Chunk | None:
        kind = block.get("type")
        if kind == "tool_use":
            self._calls.add(index)
            self._order.begin("call")
            function = Function(block.get("name"), block.get("input") or None)
            return chunk_of(Delta(tool_calls=[CallPiece(index, block.get("id"), function)]))
        if kind in _REASONING_BLOCKS:
            self._order.begin("reasoning")
            return chunk_of(Delta(reasoning=block.get("thinking"), thinking_blocks=[{**block, "index": index}]))
        if kind == "text":
            self._order.begin(0)
            return self._continue_block(index, _Delta(block.get("text")))
        return None

    def _continue_block(self, index: int | None, delta: _Delta) -> Chunk | None:
        if delta.text:
            self._order.add_text(delta.text)
            return chunk_of(Delta(delta.text))
        if delta.partial_json and index in self._calls:
            return chunk_of(Delta(tool_calls=[CallPiece(index, None, Function(None, delta.partial_json))]))
        if delta.thinking or delta.signature:
            piece = {"type": "thinking", "index": index, "thinking": delta.thinking, "signature": delta.signature}
            return chunk_of(Delta(reasoning=delta.thinking, thinking_blocks=[piece]))
        return None

    def _ending(self, delta: _Delta) -> ChunkChoice:
        details = delta.stop_details or {}
        return ChunkChoice(
            delta=Delta(block_order=self._order.unusual()),
            finish_reason=delta.stop_reason,
            finish_message=details.get("explanation") or details.get("category"),
        )

    def _counts(self, usage: dict[str, Any] | None) -> TokenCounts:
        self._usage |= {name: value for name, value in (usage or {}).items() if value is not None}
        return anthropic_counts(self._usage)


def _translate(model: str, messages: list[Item]) -> Translation:
    reply, *results = messages
    if _is_plain_step(reply, results):
        with suppress(msgspec.DecodeError):  # masking may have broken the arguments
            return Translation(_plain_step(reply, results), None)
    return _translate_with_litellm(model, messages)


def _is_plain_step(reply: Item, results: list[Item]) -> bool:
    """Whether a reply has only calls and perhaps text, and each call has a result that is text."""
    if reply.keys() != {"role", "content", "tool_calls"} or not (reply["content"] is None or _is_text(reply)):
        return False
    calls = reply["tool_calls"]
    if len(calls) != len(results):
        return False
    for call, result in zip(calls, results, strict=True):
        if call.keys() != {"id", "type", "function"} or not call["id"].startswith("toolu_"):
            return False
        if result.get("tool_call_id") != call["id"] or not _is_text(result):
            return False
    return True


def _is_text(message: Item) -> bool:
    return isinstance(message["content"], str) and bool(message["content"].strip())


def _plain_step(reply: Item, results: list[Item]) -> list[Item]:
    """Translate the commonest exchange as litellm does, at a fraction of its CPU."""
    said = [{"type": "text", "text": reply["content"]}] if reply["content"] else []
    for call in reply["tool_calls"]:
        function = call["function"]
        arguments = msgspec.json.decode(function["arguments"])
        said.append({"type": "tool_use", "id": call["id"], "name": function["name"], "input": arguments})
    answered = [
        {"type": "tool_result", "tool_use_id": result["tool_call_id"], "content": result["content"]}
        for result in results
    ]
    return [{"role": "assistant", "content": said}, {"role": "user", "content": answered}]


def _translate_with_litellm(model: str, messages: list[Item]) -> Translation:
    from litellm import AnthropicConfig
    from litellm.litellm_core_utils.prompt_templates.factory import anthropic_messages_pt

    system = None
    if messages[0]["role"] == "system":
        system = AnthropicConfig().translate_system_message([messages[0]])
        messages = messages[1:]
    items: Any = anthropic_messages_pt(model=model, messages=messages, llm_provider="anthropic")
    return Translation(list(items), system)


def _restore_order(items: list[Item], order: list[Slot]) -> list[Item]:
    reply, *later = items
    reasoning = [block for block in reply["content"] if block["type"] in _REASONING_BLOCKS]
    text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
    calls = [block for block in reply["content"] if block["type"] == "tool_use"]
    content = in_order(order, reasoning, text, calls, lambda piece: {"type": "text", "text": piece})
    return [{**reply, "content": content}, *later]


def with_cache_mark(blocks: list[Item]) -> list[Item]:
    """Mark the last block as the end of what Claude should cache."""
    return [*blocks[:-1], {**blocks[-1], "cache_control": {"type": "ephemeral"}}]


ANTHROPIC_MESSAGES = Format("/messages", "messages", _Reader, _translate, _restore_order)
