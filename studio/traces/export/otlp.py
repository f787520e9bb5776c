"""A turn as OTLP JSON, under the OpenTelemetry GenAI conventions."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from msgspec import Raw, Struct, json

from studio.core.records import Message, Span, Step
from studio.core.step_path import key_of
from studio.core.summaries import arguments_of, as_text
from studio.errors import StudioError
from studio.store.history import History, once_each
from studio.store.journal import Journal
from studio.traces.export.bundle import Redaction, masked_bundle
from studio.traces.search import ERRORS, last_moment
from studio.traces.tree import SpanTree

Json = dict[str, Any]

SERVICE = "subagent-studio"
_INTERNAL, _CLIENT = 1, 3
_STATUS_ERROR = 2
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex_ai": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
    "watsonx": "ibm.watsonx.ai",
    "ollama_chat": "ollama",
}
_FRACTIONS = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")
_COUNTS = {"max_tokens": "max_tokens", "max_completion_tokens": "max_tokens", "seed": "seed"}
_encode = json.Encoder().encode


class _Text(Struct, rename="camel", gc=False):
    string_value: str | Raw


class _Attribute(Struct, gc=False):
    key: str
    value: _Text | Json


class _Span(Struct, rename="camel", kw_only=True, omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str
    kind: int
    start_time_unix_nano: str
    end_time_unix_nano: str
    attributes: list[_Attribute]
    events: list[Json] | None = None
    status: Json


class Spans:
    """Of one turn of a chat or all, masked, parents first.

    Each is encoded when it is asked for: every request repeats those before it, so a long run's may not fit in memory.
    """

    def __init__(self, journal: Journal, chat_id: str, trace_id: str | None, redaction: Redaction) -> None:
        traces = masked_bundle(journal, chat_id, redaction).steps_by_turn()
        self._chat_id = chat_id
        self._history = History(Journal(None), chat_id)  # an empty journal, so that nothing unmasked can be read
        for turn, steps in traces:
            self._history.use(turn, steps)
        self._traces = [steps for turn, steps in traces if steps and trace_id in (None, turn.id)]
        if not self._traces:
            raise StudioError("That turn has no steps.")
        self._quoted_message = once_each(_quoted_message)
        self._tool_definitions = once_each(_tool_definitions)

    def __len__(self) -> int:
        return sum(map(len, self._traces))

    def __iter__(self) -> Iterator[bytes]:
        for steps in self._traces:
            tree = SpanTree(step.span for step in steps.values())
            last = last_moment(tree)
            for span, run_name in _with_runs(tree, tree.roots, None):
                yield _encode(self._span(steps[key_of(span.id)], run_name, last))

    def _span(self, step: Step, run_name: str | None, last: float) -> _Span:
        span, detail = step.span, step.detail
        own = self._of_model(step) if span.kind == "model" else _OWN[span.kind](step)
        subject = own.get("gen_ai.request.model", span.name) or ""
        parent_id, failed = span.parent_id, span.status in ERRORS
        before, after = _common(self._chat_id, run_name, span.status, span.scripted, span.kept)
        return _Span(
            trace_id=otlp_trace_id(span.trace_id),
            span_id=_hex_id(span.id, 8),
            parent_span_id=parent_id and _shared_hex_id(parent_id, 8),
            name=f"{own.get('gen_ai.operation.name', span.kind)} {subject}".strip(),
            kind=_CLIENT if span.kind == "model" else _INTERNAL,
            start_time_unix_nano=_nanoseconds(span.started),
            end_time_unix_nano=_nanoseconds(span.ended or last),
            attributes=[*_attributes(own), *before, _Attribute("studio.span.id", _Text(span.id)), *after],
            events=_retries(step) if detail.attempts else None,
            status={"code": _STATUS_ERROR, "message": detail.error or span.status} if failed else {},
        )

    def _of_model(self, step: Step) -> Json:
        request = self._history.sent(step)
        messages = Raw(b'"[%b]"' % b",".join(map(self._quoted_message, request.messages)))
        return _of_model(step, request.params, messages, self._tool_definitions(request.tools))


def otlp_request(spans: Iterable[bytes]) -> Iterator[bytes]:
    """An `ExportTraceServiceRequest`, in pieces."""
    resource = {"attributes": _attributes({"service.name": SERVICE})}
    empty = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": SERVICE}, "spans": []}]}]}
    opening, closing = _encode(empty).split(b"[]")
    yield opening + b"["
    for number, span in enumerate(spans):
        yield b"," + span if number else span
    yield b"]" + closing


def otlp_trace_id(trace_id: str) -> str:
    return _shared_hex_id(trace_id, 16)


def _with_runs(tree: SpanTree, spans: list[Span], run_name: str | None) -> Iterator[tuple[Span, str | None]]:
    """In the order of the trace, each with the name of the run that it is, or is a step of."""
    for span in spans:
        name = span.name if span.kind == "agent" else run_name
        yield span, name
        if children := tree.children(span):
            yield from _with_runs(tree, children, name)


@lru_cache
def _common(
    chat_id: str, run_name: str | None, status: str, scripted: bool, kept: bool
) -> tuple[list[_Attribute], list[_Attribute]]:
    """The attributes that many spans share: those before the span's id, and those after it."""
    error = status if status in ERRORS else None
    before = {"gen_ai.conversation.id": chat_id, "gen_ai.agent.name": run_name, "error.type": error}
    after = {"studio.status": status, "studio.scripted": scripted or None, "studio.kept": kept or None}
    return _attributes(before), _attributes(after)


def _retries(step: Step) -> list[Json]:
    return [
        {
            "name": "retry",
            "timeUnixNano": _nanoseconds(step.span.started),
            "attributes": _attributes({"studio.interface": attempt.interface, "exception.message": attempt.error}),
        }
        for attempt in step.detail.attempts or ()
    ]


def _of_agent(step: Step) -> Json:
    answer = {"role": "assistant", "content": step.output}
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.id": step.detail.agent_id,
        "gen_ai.input.messages": as_text([_message({"role": "user", "content": step.input})]),
        "gen_ai.output.messages": _output(answer, step) if step.output else None,
        "studio.inputs": _text(step.detail.inputs),
    }


def _of_tool(step: Step) -> Json:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": step.span.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": step.detail.call_id,
        "gen_ai.tool.call.arguments": _text(step.input),
        "gen_ai.tool.call.result": _text(step.output),
    }


def _of_hook(step: Step) -> Json:
    return {
        "studio.hook.flow": step.detail.flow,
        "studio.hook.decision": step.detail.decision,
        "studio.hook.input": _text(step.input),
        "studio.hook.output": _text(step.output),
    }


_OWN = {"agent": _of_agent, "tool": _of_tool, "hook": _of_hook}


def _of_model(step: Step, params: Json, messages: Raw, tools: str | None) -> Json:
    detail = step.detail
    provider, slash, model = (detail.model or "").partition("/")
    numbers = {name: value for name, value in params.items() if type(value) in (int, float)}
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider) if slash else "unknown",
        "gen_ai.request.model": model if slash else detail.model,
        **{f"gen_ai.request.{name}": float(numbers[name]) for name in _FRACTIONS if name in numbers},
        **{f"gen_ai.request.{known}": int(numbers[name]) for name, known in _COUNTS.items() if name in numbers},
        "gen_ai.response.finish_reasons": [detail.finish_reason] if detail.finish_reason else None,
        "gen_ai.input.messages": messages,
        "gen_ai.output.messages": _output(step.output, step) if step.output else None,
        "gen_ai.tool.definitions": tools,
        "studio.interface": detail.interface,
    }
    # Only here, and only once: a collector adds up the usage of every span.
    if (usage := step.span.usage) and not step.span.kept:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
            "studio.usage.cost": usage.cost,
            "studio.usage.estimated": usage.estimated or None,
        }
    return attributes


def _tool_definitions(tools: list[Json]) -> str | None:
    return _text([{"type": "function"} | tool.get("function", {}) for tool in tools] or None)


def _quoted_message(message: Message) -> bytes:
    """Its JSON, as that stands inside a JSON string."""
    return _encode(as_text(_message(message)))[1:-1]


def _message(message: Message) -> Json:
    content = message.get("content")
    parts: list[Json] = [{"type": "text", "content": as_text(content)}] if content else []
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": content}]
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], arguments_of(call)
        parts.append({"type": "tool_call", "id": call["id"], "name": name, "arguments": arguments})
    return {"role": message["role"], "parts": parts}


def _output(reply: Message, step: Step) -> str:
    message, reason = _message(reply), step.detail.finish_reason or "stop"
    if step.detail.reasoning:
        message["parts"].insert(0, {"type": "reasoning", "content": step.detail.reasoning})
    reason = "error" if step.span.status != "done" else "tool_call" if reason == "tool_calls" else reason
    return as_text([message | {"finish_reason": reason}])


def _text(value: object) -> str | None:
    return None if value is None else as_text(value)


def _attributes(values: Json) -> list[_Attribute]:
    return [
        _Attribute(key, _Text(value) if type(value) is str else _value(value))
        for key, value in values.items()
        if value is not None
    ]


def _value(value: Any) -> _Text | Json:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}  # JSON numbers cannot hold 64 bits
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": list(map(_value, value))}}
    return _Text(value)


def _hex_id(own: str, size: int) -> str:
    """From the step's own id, so it is the same in every export."""
    return blake2b(own.encode(), digest_size=size).hexdigest()


_shared_hex_id = lru_cache(_hex_id)


def _nanoseconds(seconds: float) -> str:
    return str(round(seconds * 1e6) * 1000)
