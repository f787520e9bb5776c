"""A streamed reply in the OpenAI chat format, as leniently as servers really send it."""

from typing import Any

from msgspec import Struct

from studio.models.token_counts import TokenCounts


class Function(Struct, gc=False):
    name: str | None = None
    arguments: Any = None  # a piece of JSON text; from some servers, the whole object


class CallPiece(Struct, gc=False):
    """One part of a tool call."""

    index: int | None = None
    id: str | None = None
    function: Function | None = None
    # Gemini's thought signature, from its own endpoint and from litellm
    extra_content: dict[str, Any] | None = None
    provider_specific_fields: dict[str, Any] | None = None


class Delta(Struct, gc=False):
    """What one chunk adds to the reply."""

    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[CallPiece] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    thinking_blocks: list[dict[str, Any]] | None = None  # Anthropic
    reasoning_items: list[dict[str, Any]] | None = None  # OpenAI's Responses
    reasoning_details: list[dict[str, Any]] | None = None  # OpenRouter
    block_order: list[Any] | None = None  # from our own readers; see `formats/block_order.py`


class ChunkChoice(Struct, gc=False):
    index: int | None = None
    delta: Delta | None = None
    message: Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None
    finish_message: str | None = None  # from our own readers: the provider's explanation of that reason


class Chunk(Struct, gc=False):
    """One event of a stream."""

    choices: list[ChunkChoice] | None = None
    usage: TokenCounts | None = None
    error: Any = None
    service_tier: str | None = None


def chunk_of(delta: Delta) -> Chunk:
    return Chunk([ChunkChoice(None, delta)])
