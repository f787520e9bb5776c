"""Messages and tools in the OpenAI chat format.

Users see this format in traces, recordings and the OpenAI route, and both transports send it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NotRequired, TypedDict, assert_never

from msgspec import Struct, convert, json

from studio.core.json_values import JsonObject
from studio.core.messages import (
    LONGEST_SENT_TEXT,
    Attachment,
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
from studio.core.usage import CHARS_PER_TOKEN

ChatJson = dict[str, Any]
UrlOf = Callable[[Attachment], str]

REASONED_BY = "reasoned_by"  # names the model whose reasoning state a message holds. No provider is sent it
_MESSAGE_FIELDS = ("role", "content", "tool_calls", "tool_call_id", REASONED_BY)
_CALL_FIELDS = ("id", "type", "function")
# Providers count images and pages in different ways. These are near the middle.
_PIXELS_PER_TOKEN = 750
_MOST_IMAGE_TOKENS = 1_600
_TOKENS_PER_PAGE = 300  # beside its text


class AttachmentJson(TypedDict):
    """An image or a PDF, without its bytes."""

    name: str
    media_type: str
    size: int
    sha256: str
    width: NotRequired[int]
    height: NotRequired[int]
    pages: NotRequired[int]


def attachment_json(part: Attachment) -> AttachmentJson:
    written = AttachmentJson(name=part.name, media_type=part.media_type, size=part.blob.size, sha256=part.blob.sha256)
    if isinstance(part, ImagePart):
        written["width"] = part.width
        written["height"] = part.height
    else:
        written["pages"] = part.pages
    return written


def attachment_size(part: Attachment) -> int:
    """Estimate the room that an attachment takes in a model's context, as characters of text."""
    if part.omitted:
        return 0
    if isinstance(part, ImagePart):
        return min(part.width * part.height // _PIXELS_PER_TOKEN + 1, _MOST_IMAGE_TOKENS) * CHARS_PER_TOKEN
    if part.cut_to is not None:
        return part.cut_to
    return min(part.characters + part.pages * _TOKENS_PER_PAGE * CHARS_PER_TOKEN, LONGEST_SENT_TEXT)


def _digest_url(part: Attachment) -> str:
    return f"sha256:{part.blob.sha256}"


def message_json(message: Message, url_of: UrlOf = _digest_url) -> ChatJson:
    """Write a message. Without `url_of`, an image or a file shows as its digest."""
    fields: ChatJson = {"role": message.role}
    calls: list[ChatJson] = []
    reasoning: ChatJson = {}
    has_attachments = False
    for part in message.parts:
        if isinstance(part, TextPart):
            continue
        if isinstance(part, ToolCallPart):
            function = {"name": part.name, "arguments": part.arguments}
            calls.append({"id": part.id, "type": "function", "function": function, **part.signatures})
        elif isinstance(part, ToolResultPart):
            fields["tool_call_id"] = part.call_id
        elif isinstance(part, ReasoningPart):
            reasoning = {**part.state, REASONED_BY: part.model}
        else:
            has_attachments = True
    fields["content"] = _content_parts(message, url_of) if has_attachments else message.text
    if calls:
        fields["content"] = fields["content"] or None
        fields["tool_calls"] = calls
    fields.update(reasoning)
    return fields


def _content_parts(message: Message, url_of: UrlOf) -> list[ChatJson]:
    """Write the content of a message that has attachments."""
    content: list[ChatJson] = []
    for part in message.parts:
        match part:
            case TextPart():
                content.append({"type": "text", "text": part.text})
            case ToolResultPart():
                content.append({"type": "text", "text": part.text + part.notice})
            case ImagePart() | FilePart() if part.omitted:
                content.append({"type": "text", "text": f"\n[“{part.name}” is not shown]"})
            case ImagePart():
                content.append({"type": "image_url", "image_url": {"url": url_of(part)}})
            case FilePart():
                content.append({"type": "file", "file": {"filename": part.name, "file_data": url_of(part)}})
            case ToolCallPart() | ReasoningPart():
                pass
            case _:
                assert_never(part)
    return content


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
    """Give the bytes that the messages, with the tools if any are given, take as JSON.

    An attachment counts as text that takes the same room in a context.
    """
    request = request_json(messages, tools or ())
    attached = sum(attachment_size(part) for message in messages for part in message.attachments)
    return attached + len(json.encode(request["messages"] if tools is None else list(request.values())))


class _Function(Struct):
    name: str
    arguments: str


class _Call(Struct):
    id: str
    function: _Function


class _ContentPart(Struct):
    text: str = ""


class _Message(Struct):
    role: Role
    content: str | list[_ContentPart] | None = None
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
    """Read a message, without its attachments. Raises msgspec.ValidationError."""
    known = convert(written, _Message)
    text = "".join(part.text for part in known.content) if isinstance(known.content, list) else known.content or ""
    if known.role == "tool":
        return Message("tool", (ToolResultPart(known.tool_call_id or "", text),))
    parts: list[Part] = [TextPart(text)] if text else []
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
