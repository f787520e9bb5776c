"""Messages and tools in the OpenAI chat format.

Users see this format in traces, recordings and the OpenAI route, and both transports send it.
"""

from collections.abc import Callable, Sequence
from typing import Any, assert_never

from msgspec import Struct, convert, json

from studio.core.json_values import JsonObject
from studio.core.messages import (
    FilePart,
    ImagePart,
    Message,
    Part,
    ReasoningPart,
    Role,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    ToolSchema,
)

ChatJson = dict[str, Any]
UrlOf = Callable[[ImagePart | FilePart], str]

REASONED_BY = "reasoned_by"  # names the model whose reasoning state a message holds. No provider is sent it
_MESSAGE_FIELDS = ("role", "content", "tool_calls", "tool_call_id", REASONED_BY)
_CALL_FIELDS = ("id", "type", "function")


def _digest_url(part: ImagePart | FilePart) -> str:
    return f"sha256:{part.blob.sha256}"


def message_json(message: Message, url_of: UrlOf = _digest_url) -> ChatJson:
    """Write a message. Without `url_of`, an image or a file shows as its digest."""
    fields: ChatJson = {"role": message.role}
    content: list[ChatJson] = []
    calls: list[ChatJson] = []
    reasoning: ChatJson = {}
    for part in message.parts:
        match part:
            case TextPart():
                content.append({"type": "text", "text": part.text})
            case ImagePart():
                content.append({"type": "image_url", "image_url": {"url": url_of(part)}})
            case FilePart():
                content.append({"type": "file", "file": {"filename": part.name, "file_data": url_of(part)}})
            case ToolCallPart():
                function = {"name": part.name, "arguments": part.arguments}
                calls.append({"id": part.id, "type": "function", "function": function, **part.signatures})
            case ToolResultPart():
                fields["tool_call_id"] = part.call_id
                content.append({"type": "text", "text": part.text + part.notice})
            case ReasoningPart():
                reasoning = {**part.state, REASONED_BY: part.model}
            case _:
                assert_never(part)
    fields["content"] = content if any(item["type"] != "text" for item in content) else message.text
    if calls:
        fields["content"] = fields["content"] or None
        fields["tool_calls"] = calls
    return fields | reasoning


def tool_json(tool: ToolSchema) -> ChatJson:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def request_json(messages: Sequence[Message], tools: Sequence[ToolSchema]) -> ChatJson:
    """Write the messages and tools of a request. Requests share what this gives, so change none of it."""
    return {
        "messages": [_cached_json(message, message_json) for message in messages],
        "tools": [_cached_json(tool, tool_json) for tool in tools],
    }


def _cached_json(item: Any, write: Callable[[Any], ChatJson]) -> Any:
    if None not in item.encodings:
        item.encodings[None] = write(item)
    return item.encodings[None]


def json_size(messages: Sequence[Message], tools: Sequence[ToolSchema] | None = None) -> int:
    """Give the bytes that the messages, with the tools if any are given, take as JSON. Blobs do not count."""
    request = request_json(messages, tools or ())
    return len(json.encode(request["messages"] if tools is None else list(request.values())))


class _Function(Struct):
    name: str
    arguments: str


class _Call(Struct):
    id: str
    function: _Function


class _Message(Struct):
    role: Role
    content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    reasoned_by: str | None = None


class _ToolFunction(Struct):
    name: str
    description: str = ""
    parameters: JsonObject = {}


class _Tool(Struct):
    function: _ToolFunction


def message_from_json(written: Any) -> Message:
    """Read a message whose content is text. Raises msgspec.ValidationError."""
    known = convert(written, _Message)
    if known.role == "tool":
        return Message("tool", (ToolResultPart(known.tool_call_id or "", known.content or ""),))
    parts: list[Part] = [TextPart(known.content)] if known.content else []
    for index, call in enumerate(known.tool_calls or ()):
        signatures = _other_fields(written["tool_calls"][index], _CALL_FIELDS)
        parts.append(ToolCallPart(call.id, call.function.name, call.function.arguments, signatures))
    if known.reasoned_by is not None:
        parts.append(ReasoningPart(known.reasoned_by, _other_fields(written, _MESSAGE_FIELDS)))
    return Message(known.role, tuple(parts))


def tool_from_json(written: Any) -> ToolSchema:
    """Read a tool. Raises msgspec.ValidationError."""
    function = convert(written, _Tool).function
    return ToolSchema(function.name, function.description, function.parameters)


def _other_fields(fields: ChatJson, known: tuple[str, ...]) -> JsonObject:
    return {name: value for name, value in fields.items() if name not in known}
