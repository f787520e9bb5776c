"""The fake provider's other two formats: what Anthropic Messages and OpenAI Responses refuse, and how they stream."""

import hashlib
import json
import re
from dataclasses import dataclass

_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_BOUND = "bound-"


@dataclass
class Thought:
    """A piece of reasoning in a reply."""

    text: str


def sse(type, **fields):
    return f"event: {type}\ndata: {json.dumps({'type': type, **fields})}\n\n".encode()


def words(text):
    return re.findall(r"\s*\S+|\s+", text)


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def block(index, start, *deltas):
    pieces = [sse("content_block_delta", index=index, delta=delta) for delta in deltas]
    opening = sse("content_block_start", index=index, content_block=start)
    return [opening, *pieces, sse("content_block_stop", index=index)]


def message_start(**usage):
    usage = {"input_tokens": 10, "output_tokens": 1} | usage
    return sse("message_start", message={"id": "m", "role": "assistant", "model": "m", "content": [], "usage": usage})


def message_end(reason, **more):
    return [
        sse("message_delta", delta={"stop_reason": reason, **more}, usage={"output_tokens": 5}),
        sse("message_stop"),
    ]


def text_block(index, text):
    return block(index, {"type": "text", "text": ""}, *({"type": "text_delta", "text": word} for word in words(text)))


def _signature(body, messages, position):
    """Sign a thinking block as current Claude models do: with all that came before it, but for other thinking."""

    def bare(blocks):
        kept = [block for block in blocks if block.get("type") != "thinking"]
        return [{name: value for name, value in block.items() if name != "cache_control"} for block in kept]

    prefix = [bare(body.get("system", [])), body.get("tools"), [bare(message["content"]) for message in messages]]
    return _BOUND + hashlib.sha256(json.dumps([prefix, position], sort_keys=True).encode()).hexdigest()


def anthropic_events(body, items):
    events, reason = [message_start()], "end_turn"
    for index, item in enumerate(items):
        if isinstance(item, str):
            events += text_block(index, item)
        elif isinstance(item, Thought):
            deltas = [{"type": "thinking_delta", "thinking": word} for word in words(item.text)]
            signature = {"type": "signature_delta", "signature": _signature(body, body["messages"], index)}
            events += block(index, {"type": "thinking", "thinking": ""}, *deltas, signature)
        else:
            reason = "tool_use"
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in halves(item.arguments)]
            events += block(index, {"type": "tool_use", "id": item.id, "name": item.name, "input": {}}, *deltas)
    return [*events, *message_end(reason)]


def anthropic_faults(body):
    messages = body["messages"]
    if "max_tokens" not in body:
        yield "`max_tokens` is missing"
    if [message["role"] for message in messages] != (["user", "assistant"] * len(messages))[
        : len(messages) // 2 * 2 + 1
    ]:
        yield "the roles do not alternate from user to user"
    if json.dumps(body).count('"cache_control"') > 4:
        yield "more than four cache marks"
    binds = "-4-" not in body["model"]
    waiting = set()
    for number, message in enumerate(messages):
        if {block["tool_use_id"] for block in message["content"] if block["type"] == "tool_result"} != waiting:
            yield f"message {number} does not hold one result for each call"
        waiting = {block["id"] for block in message["content"] if block["type"] == "tool_use"}
        yield from (f"bad call id {id!r}" for id in waiting if not _ID.fullmatch(id))
        for position, block in enumerate(message["content"]):
            if block["type"] == "text" and not block["text"].strip():
                yield f"message {number} has an empty text"
            signature = block.get("signature", "")
            if binds and signature.startswith(_BOUND) and signature != _signature(body, messages[:number], position):
                yield f"messages.{number}.content.{position}: the thinking block is bound to a different conversation"


def response_end(status="completed", **more):
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    response = {"id": "r", "created_at": 1, "model": "m", "status": status, "output": [], "usage": usage, **more}
    return sse(f"response.{status}", response=response)


def responses_events(body, items):
    events = []
    for index, item in enumerate(items):
        id = f"item_{len(body['input'])}_{index}"
        if isinstance(item, str):
            opening = {"type": "message", "role": "assistant", "content": []}
            whole = {"content": [{"type": "output_text", "text": item}]}
            kind, pieces = "output_text", words(item)
        elif isinstance(item, Thought):
            opening = {"type": "reasoning", "summary": []}
            whole = {"summary": [{"type": "summary_text", "text": item.text}], "encrypted_content": "c2VjcmV0"}
            kind, pieces = "reasoning_summary_text", words(item.text)
        else:
            opening = {"type": "function_call", "call_id": item.id, "name": item.name, "arguments": ""}
            whole = {"arguments": item.arguments}
            kind, pieces = "function_call_arguments", halves(item.arguments)
        place = {"output_index": index, "item_id": id, "content_index": 0, "summary_index": 0}
        events.append(sse("response.output_item.added", output_index=index, item={"id": id, **opening}))
        events += [sse(f"response.{kind}.delta", delta=piece, **place) for piece in pieces]
        events.append(sse("response.output_item.done", output_index=index, item={"id": id, **opening, **whole}))
    return [*events, response_end()]


def responses_faults(body):
    calls = [item["call_id"] for item in body["input"] if item.get("type") == "function_call"]
    outputs = [item["call_id"] for item in body["input"] if item.get("type") == "function_call_output"]
    if sorted(calls) != sorted(outputs):
        yield "the calls and their outputs do not match"
    yield from (f"the call id {id!r} is too long" for id in calls if len(id) > 64)
    yield from schema_faults(body.get("text", {}).get("format", {}))


def schema_faults(answer_format):
    """Say what OpenAI's strict mode refuses in the schema of an answer."""
    waiting = [answer_format["schema"]] if answer_format.get("strict") else []
    while waiting:
        schema = waiting.pop()
        properties = schema.get("properties", {})
        if properties and schema.get("additionalProperties") is not False:
            yield "a strict schema has an object without `additionalProperties: false`"
        if properties.keys() != set(schema.get("required", ())):
            yield "a strict schema has an optional key"
        waiting += [*properties.values(), *([schema["items"]] if "items" in schema else [])]
