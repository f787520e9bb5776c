"""A turn as OTLP JSON, under the OpenTelemetry GenAI conventions."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, assert_never

from msgspec import Raw, Struct, json
from msgspec.structs import asdict

from studio.core.json_values import as_text
from studio.core.messages import (
    FilePart,
    ImagePart,
    Message,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    ToolSchema,
)
from studio.core.records import Span
from studio.core.steps import AgentRun, Approval, HookCall, ModelCall, Step, ToolCall, flow_of
from studio.core.trace_format import input_json, output_json
from studio.errors import StudioError
from studio.store.history import History, once_each
from studio.store.journal import Journal
from studio.store.opening import memory_store
from studio.traces.export.bundle import Redaction, masked_bundle
from studio.traces.export.chat_file import write_whole
from studio.traces.search import ERRORS, last_moment
from studio.traces.tree import SpanTree

Json = dict[str, Any]

SERVICE = "subagent-studio"
_INTERNAL = 1  # OTLP's kinds of span
_CLIENT = 3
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
_FLOAT_PARAMS = ("temperature", "top_p", "top_k", "frequency_penalty", "presence_penalty")
_INT_PARAMS = {"max_tokens": "max_tokens", "max_completion_tokens": "max_tokens", "seed": "seed"}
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


class OtlpSpans:
    """The encoded spans of one turn of a chat, or of all: masked, and parents first.

    Each is encoded when it is asked for: every request repeats those before it, so a long run's may not fit in memory.
    """

    def __init__(self, journal: Journal, chat_id: str, trace_id: str | None, redaction: Redaction) -> None:
        traces = masked_bundle(journal, chat_id, redaction).steps_by_turn()
        self._chat_id = chat_id
        # The journal is empty, so that nothing unmasked can be read.
        self._history = History(memory_store().journal, chat_id)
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
                yield _encode(self._span(steps[span.path], run_name, last))

    def _span(self, step: Step, run_name: str | None, last: float) -> _Span:
        span = step.span
        own = self._own_attributes(step)
        subject = own.get("gen_ai.request.model", span.name) or ""
        parent_id = span.parent_id
        failed = span.status in ERRORS
        before, after = _shared_attributes(self._chat_id, run_name, span.status, span.scripted, span.reused)
        return _Span(
            trace_id=otlp_trace_id(span.trace_id),
            span_id=_hex_id(span.id, 8),
            parent_span_id=parent_id and _shared_hex_id(parent_id, 8),
            name=f"{own.get('gen_ai.operation.name', span.kind)} {subject}".strip(),
            kind=_CLIENT if span.kind == "model" else _INTERNAL,
            start_time_unix_nano=_nanoseconds(span.started),
            end_time_unix_nano=_nanoseconds(span.ended or last),
            attributes=[*_attributes(own), *before, _Attribute("studio.span.id", _Text(span.id)), *after],
            events=_retries(step) if isinstance(step, ModelCall) and step.failed_requests else None,
            status={"code": _STATUS_ERROR, "message": step.error or span.status} if failed else {},
        )

    def _own_attributes(self, step: Step) -> Json:
        match step:
            case AgentRun():
                return _agent_attributes(step)
            case ModelCall():
                return self._model_attributes(step)
            case ToolCall():
                return _tool_attributes(step)
            case HookCall():
                return _hook_attributes(step, step.decision)
            case Approval():
                return _hook_attributes(step, step.state)
            case _:
                assert_never(step)

    def _model_attributes(self, step: ModelCall) -> Json:
        request = self._history.sent(step)
        messages = Raw(b'"[%b]"' % b",".join(map(self._quoted_message, request.messages)))
        return _model_attributes(step, request.params, messages, self._tool_definitions(request.tools))


def otlp_request(spans: Iterable[bytes]) -> Iterator[bytes]:
    """Wrap encoded spans in an `ExportTraceServiceRequest`, which comes in pieces."""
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
    """Yield the spans in the order of the trace, each with the name of the run that it is, or is a step of."""
    for span in spans:
        name = span.name if span.kind == "agent" else run_name
        yield span, name
        if children := tree.children(span):
            yield from _with_runs(tree, children, name)


@lru_cache
def _shared_attributes(
    chat_id: str, run_name: str | None, status: str, scripted: bool, reused: bool
) -> tuple[list[_Attribute], list[_Attribute]]:
    """Make the attributes that many spans share: those before the span's id, and those after it."""
    error = status if status in ERRORS else None
    before = {"gen_ai.conversation.id": chat_id, "gen_ai.agent.name": run_name, "error.type": error}
    after = {"studio.status": status, "studio.scripted": scripted or None, "studio.kept": reused or None}
    return _attributes(before), _attributes(after)


def _retries(step: ModelCall) -> list[Json]:
    return [
        {
            "name": "retry",
            "timeUnixNano": _nanoseconds(step.span.started),
            "attributes": _attributes({"studio.interface": attempt.interface, "exception.message": attempt.error}),
        }
        for attempt in step.failed_requests
    ]


def _agent_attributes(step: AgentRun) -> Json:
    answer = Message.of("assistant", step.output or "")
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.id": step.agent_id or None,
        "gen_ai.input.messages": as_text([_message(Message.of("user", step.input))]),
        "gen_ai.output.messages": _output(answer, step) if step.output else None,
        "studio.inputs": _text(step.inputs or None),
    }


def _tool_attributes(step: ToolCall) -> Json:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": step.span.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": step.call_id,
        "gen_ai.tool.call.arguments": _text(step.input),
        "gen_ai.tool.call.result": _text(step.output),
        "studio.embedding_model": step.search.model if step.search else None,
        **_usage_attributes(step),
    }


def _hook_attributes(step: HookCall | Approval, decision: str | None) -> Json:
    return {
        "studio.hook.flow": flow_of(step),
        "studio.hook.decision": decision,
        "studio.hook.input": _text(input_json(step)),
        "studio.hook.output": _text(output_json(step)),
    }


def _model_attributes(step: ModelCall, params: Json, messages: Raw, tools: str | None) -> Json:
    provider, slash, model = (step.model or "").partition("/")
    numbers = {name: value for name, value in params.items() if type(value) in (int, float)}
    output = _output(step.output, step, step.finish_reason, step.reasoning) if step.output else None
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider) if slash else "unknown",
        "gen_ai.request.model": model if slash else step.model,
        **{f"gen_ai.request.{name}": float(numbers[name]) for name in _FLOAT_PARAMS if name in numbers},
        **{f"gen_ai.request.{known}": int(numbers[name]) for name, known in _INT_PARAMS.items() if name in numbers},
        "gen_ai.response.finish_reasons": [step.finish_reason] if step.finish_reason else None,
        "gen_ai.input.messages": messages,
        "gen_ai.output.messages": output,
        "gen_ai.tool.definitions": tools,
        "studio.interface": step.interface,
    }
    return attributes | _usage_attributes(step)


def _usage_attributes(step: ModelCall | ToolCall) -> Json:
    """Give what the step itself has used, and only once: a collector adds up the usage of every span."""
    usage = step.span.usage
    if usage is None or step.span.reused:
        return {}
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
        "studio.usage.cost": usage.cost,
        "studio.usage.estimated": usage.estimated or None,
    }


def _tool_definitions(tools: list[ToolSchema]) -> str | None:
    return _text([{"type": "function", **asdict(tool)} for tool in tools] or None)


def _quoted_message(message: Message) -> bytes:
    """Write a message as JSON, escaped to stand inside a JSON string."""
    return _encode(as_text(_message(message)))[1:-1]


def _message(message: Message) -> Json:
    parts: list[Json] = []
    for part in message.parts:
        match part:
            case TextPart():
                parts.append({"type": "text", "content": part.text})
            case ImagePart() | FilePart():
                modality = "image" if isinstance(part, ImagePart) else "document"
                parts.append(
                    {"type": "file", "modality": modality, "mime_type": part.media_type, "file_id": part.blob.sha256}
                )
            case ToolCallPart():
                parts.append(
                    {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.parsed_arguments()}
                )
            case ToolResultPart():
                parts.append({"type": "tool_call_response", "id": part.call_id, "response": part.text + part.notice})
            case ReasoningPart():
                pass  # only the provider can read it
            case _:
                assert_never(part)
    return {"role": message.role, "parts": parts}


def _output(reply: Message, step: Step, finish_reason: str | None = None, reasoning: str | None = None) -> str:
    message = _message(reply)
    if reasoning:
        message["parts"].insert(0, {"type": "reasoning", "content": reasoning})
    if step.span.status != "done":
        finish_reason = "error"
    elif finish_reason == "tool_calls":
        finish_reason = "tool_call"
    return as_text([message | {"finish_reason": finish_reason or "stop"}])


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
    """Derive an OTLP id from our own, so that it is the same in every export."""
    return blake2b(own.encode(), digest_size=size).hexdigest()


_shared_hex_id = lru_cache(_hex_id)


def _nanoseconds(seconds: float) -> str:
    return str(round(seconds * 1e6) * 1000)


def save_traces(journal: Journal, chat_id: str, trace_id: str | None, redaction: Redaction, path: Path) -> int:
    """Write one turn of a chat, or all, to a file. Returns the number of spans."""
    spans = OtlpSpans(journal, chat_id, trace_id, redaction)
    write_whole(path, otlp_request(spans))
    return len(spans)
