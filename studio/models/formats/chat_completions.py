"""OpenAI's Chat Completions, which most servers speak and which our chunks follow."""

from collections.abc import Callable
from typing import Any

import msgspec

from studio.models.chunks import Chunk
from studio.models.formats.base import Format, Item, Translation

_PLAIN_FIELDS = frozenset({"role", "content", "tool_calls", "tool_call_id"})
_decode_chunk = msgspec.json.Decoder(Chunk, strict=False).decode


class _Reader:
    def __init__(self) -> None:
        self.read: Callable[..., Chunk] = _decode_chunk


def read_whole_reply(body: bytes) -> Chunk:
    """Read a reply that was not streamed as one chunk. Raises ValueError if it is none."""
    chunk = _decode_chunk(body)
    if not chunk.choices and not chunk.error:
        raise ValueError("neither a reply nor an error")
    for choice in chunk.choices or ():
        for index, call in enumerate((choice.message and choice.message.tool_calls) or ()):
            call.index = index
    return chunk


def _translate(model: str, messages: list[Item]) -> Translation:
    filled = [{name: value for name, value in message.items() if value is not None} for message in messages]
    if all(map(_is_plain, filled)):
        return Translation(filled)
    from litellm import LlmProviders
    from litellm.utils import ProviderConfigManager

    config: Any = ProviderConfigManager.get_provider_chat_config(model, LlmProviders.OPENAI)
    return Translation(config.transform_request(model, filled, {}, {}, {})["messages"])


def _is_plain(message: Item) -> bool:
    """Whether litellm would leave the message as it is. Asking it costs a tenth of a step."""
    is_text = isinstance(message.get("content", ""), str)
    return is_text and message["role"] != "system" and message.keys() <= _PLAIN_FIELDS


CHAT_COMPLETIONS = Format("/chat/completions", "messages", _Reader, _translate)
