"""Messages and tools as a provider is sent them. Each is encoded once, however many requests repeat it."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Raw, json
from msgspec.structs import replace

from studio.core.chat_format import REASONED_BY, message_json, tool_json
from studio.core.messages import FilePart, ImagePart, Message, Part, ReasoningPart, ToolCallPart, ToolSchema
from studio.errors import StudioError
from studio.models.failures import RequestError

ReadBlob = Callable[[str], bytes]  # by SHA-256 digest; raises StudioError

_encode = json.Encoder().encode


def encode_messages(messages: Sequence[Message], model: str, read_blob: ReadBlob | None) -> list[Raw]:
    """Encode the messages for that model, with only the reasoning state that it made itself."""
    return [message.encodings.get(model) or _encode_message(message, model, read_blob) for message in messages]


def encode_tools(tools: Sequence[ToolSchema], model: str) -> list[Raw]:
    return [tool.encodings.get(model) or _encode_tool(tool, model) for tool in tools]


def _encode_message(message: Message, model: str, read_blob: ReadBlob | None) -> Raw:
    is_foreign = any(isinstance(part, ReasoningPart) and part.model != model for part in message.parts)
    fields = message_json(_without_reasoning(message) if is_foreign else message, partial(_data_url, read_blob))
    fields.pop(REASONED_BY, None)
    encoded = message.encodings[model] = Raw(_encode(fields))
    return encoded


def _encode_tool(tool: ToolSchema, model: str) -> Raw:
    encoded = tool.encodings[model] = Raw(_encode(tool_json(tool)))
    return encoded


def _without_reasoning(message: Message) -> Message:
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, ToolCallPart):
            parts.append(replace(part, signatures={}))
        elif not isinstance(part, ReasoningPart):
            parts.append(part)
    return replace(message, parts=tuple(parts))


def _data_url(read_blob: ReadBlob | None, part: ImagePart | FilePart) -> str:
    if read_blob is None:
        raise RequestError(f"“{part.name}” cannot be sent, because this request has no store of files.", retry=False)
    try:
        data = read_blob(part.blob.sha256)
    except StudioError as error:
        raise RequestError(f"“{part.name}” cannot be sent. {error}", retry=False) from None
    return f"data:{part.media_type};base64,{b64encode(data).decode()}"
