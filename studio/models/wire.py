"""Messages and tools in the chat format, as one model is sent them. Each is encoded once, however often it is sent."""

from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from hashlib import sha256
from itertools import compress, count
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec import Raw, json
from msgspec.structs import replace

from studio.core.chat_format import REASONED_BY, ChatJson, UrlOf, message_json, tool_json
from studio.core.messages import Message, Part, ReasoningPart, ToolCallPart, ToolSchema
from studio.core.steps import Adjustment
from studio.models.roles import in_turns
from studio.project.definitions import LlmInterface
from studio.util.lazy import lazy_pattern

# Two notes of our own in a reply's reasoning state. No provider is sent them.
BLOCK_ORDER = "block_order"  # see `formats/block_order.py`
BOUND_TO = "bound_to"  # the digest of the request that the reply answered

_GEMINI_SIGNATURE = "__thought__"  # litellm appends this and the signature to a call's id
_NOT_IN_CLAUDE_IDS = lazy_pattern(r"[^A-Za-z0-9_-]")
_MISTRAL = lazy_pattern(r"stral|[mp]ixtral")  # also Codestral, Devstral, Magistral and Ministral
_MISTRAL_ID = lazy_pattern(r"[A-Za-z0-9]{9}")
_CLAUDE_WITHOUT_BINDING = lazy_pattern(r"claude-(?:[a-z]+-)?[34]\b")

_encode = json.Encoder().encode
_adjustments_of = attrgetter("adjustments")


class EncodedMessage:
    """A message as one model is sent it."""

    def __init__(self, message: Message, model: str, url_of: UrlOf) -> None:
        reasoning = list(filter(_holds_reasoning, message.parts))
        is_foreign = bool(reasoning) and any(_is_of_other_model(part, model) for part in reasoning)
        fields = message_json(without_reasoning(message) if is_foreign else message, url_of)
        fields.pop(REASONED_BY, None)
        self.block_order: list[Any] | None = fields.pop(BLOCK_ORDER, None)
        self.bound_to: str | None = fields.pop(BOUND_TO, None)
        self.adjustments = _suit_model(fields, model.lower())
        if is_foreign:
            self.adjustments.add("reasoning")
        self.is_reply = message.role == "assistant"
        self.has_reasoning = bool(reasoning)
        self.json = Raw(_encode(fields))
        self.features = _features(fields)
        self.translations: dict[Hashable, Any] = {}  # where a transport keeps what it has made of this message


class EncodedConversation(NamedTuple):
    messages: list[EncodedMessage]
    bound_to: str | None  # the digest to keep with the reply, where the model binds its thinking to the request
    adjustments: set[Adjustment]  # how it differs from the messages that were given


def encode_messages(
    messages: Sequence[Message], tools: list[Raw], interface: LlmInterface, url_of: UrlOf
) -> EncodedConversation:
    """Encode a conversation, with only the reasoning state that the model made itself and will still accept."""
    model = interface.model or ""
    is_lenient = "claude" in model.lower() or (model.startswith("openai/") and not interface.api_base)
    ordered = in_turns(messages, user_may_follow_results=is_lenient)
    encoded = [message.encodings.get(model) or _encoded(message, model, url_of) for message in ordered]
    adjustments: set[Adjustment] = set()
    adjustments.update(*filter(None, map(_adjustments_of, encoded)))
    if ordered is not messages and ordered != messages:
        adjustments.add("order")
    if not _binds_thinking(model):
        return EncodedConversation(encoded, None, adjustments)
    digest = sha256(_encode(tools))
    bare_json = list(map(attrgetter("json"), encoded))
    digested = 0
    for index in list(compress(count(), map(attrgetter("has_reasoning"), encoded))):
        bare = _encoded_bare(ordered[index], model, url_of)
        bare_json[index] = bare.json
        digest.update(b"".join(bare_json[digested:index]))
        digested = index
        if encoded[index].bound_to != digest.hexdigest():
            encoded[index] = bare
            adjustments.add("reasoning")
    digest.update(b"".join(bare_json[digested:]))
    return EncodedConversation(encoded, digest.hexdigest(), adjustments)


def encode_tools(tools: Sequence[ToolSchema], model: str) -> list[Raw]:
    return [tool.encodings.get(model) or _encode_tool(tool, model) for tool in tools]


def _holds_reasoning(part: Part) -> bool:
    return isinstance(part, ReasoningPart) or (isinstance(part, ToolCallPart) and bool(part.signatures))


def _is_of_other_model(part: Part, model: str) -> bool:
    return isinstance(part, ReasoningPart) and part.model != model


def without_reasoning(message: Message) -> Message:
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, ToolCallPart):
            parts.append(replace(part, signatures={}))
        elif not isinstance(part, ReasoningPart):
            parts.append(part)
    return replace(message, parts=tuple(parts))


@cache
def _binds_thinking(model: str) -> bool:
    """Whether the model refuses its own thinking once the prompt, the tools or an earlier message has changed."""
    return "claude" in model.lower() and not _CLAUDE_WITHOUT_BINDING.search(model.lower())


def _encoded(message: Message, model: str, url_of: UrlOf) -> EncodedMessage:
    encoded = message.encodings[model] = EncodedMessage(message, model, url_of)
    return encoded


def _encoded_bare(message: Message, model: str, url_of: UrlOf) -> EncodedMessage:
    """Encode a reply without its reasoning."""
    key = f"{model} bare"
    if key not in message.encodings:
        message.encodings[key] = EncodedMessage(without_reasoning(message), model, url_of)
    encoded: EncodedMessage = message.encodings[key]
    return encoded


def _features(fields: ChatJson) -> frozenset[str]:
    """Give a message's role, fields and types of attachment. The rest of a request may depend on these."""
    features = [fields["role"], *fields]
    if isinstance(fields["content"], list):
        for part in fields["content"]:
            url = part.get("image_url", {}).get("url") or part.get("file", {}).get("file_data") or ""
            features.append(f"{part['type']} {url[: url.find(';')]}")
    return frozenset(features)


def _suit_model(fields: ChatJson, model: str) -> set[Adjustment]:
    """Mend what another model's replies would get wrong with this one, as after a fallback. Says what it changed."""
    adjustments: set[Adjustment] = set()
    for call in fields.get("tool_calls", ()):
        if (suited := _call_id(call["id"], model)) != call["id"]:
            call["id"] = suited
            adjustments.add("call_ids")
    if "tool_call_id" in fields:
        fields["tool_call_id"] = _call_id(fields["tool_call_id"], model)
    is_deepseek = model.startswith(("deepseek/", "openai/deepseek-"))
    if is_deepseek and "tool_calls" in fields and "reasoning_content" not in fields:
        fields["reasoning_content"] = " "  # it refuses a call that has none
        adjustments.add("reasoning")
    return adjustments


@lru_cache(maxsize=256)  # a call and its result have the same id
def _call_id(stored: str, model: str) -> str:
    if "gemini" in model:
        return stored
    unsigned = stored.partition(_GEMINI_SIGNATURE)[0]
    if _MISTRAL.search(model) and not _MISTRAL_ID.fullmatch(unsigned):
        return sha256(unsigned.encode()).hexdigest()[:9]
    return _NOT_IN_CLAUDE_IDS.sub("_", unsigned) if "claude" in model else unsigned


def _encode_tool(tool: ToolSchema, model: str) -> Raw:
    encoded = tool.encodings[model] = Raw(_encode(tool_json(tool)))
    return encoded
