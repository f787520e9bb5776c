"""A turn as OTLP JSON, under the OpenTelemetry GenAI conventions."""

from contextlib import closing
from hashlib import blake2b
from itertools import groupby
from typing import Any

from studio.errors import StudioError
from studio.journal.history import History, as_text
from studio.journal.reading.finding import ERRORS, last_moment, run_of
from studio.journal.records import Chat, Message, Step
from studio.journal.sharing.bundle import Redaction, masked_bundle
from studio.journal.store import Journal
from studio.journal.summaries import arguments_of
from studio.journal.tree import SpanTree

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


def otlp_spans(journal: Journal, trace_id: str, redaction: Redaction) -> list[Json]:
    return chat_spans(journal, journal.turn(trace_id).chat_id, trace_id, redaction)


def chat_spans(journal: Journal, chat_id: str, trace_id: str | None, redaction: Redaction) -> list[Json]:
    """Of one turn or all, parents first. Ids come from the steps' own, so they are the same in every export."""
    bundle = masked_bundle(journal, chat_id, redaction)
    steps = {step.span.id: step for step in bundle.steps if trace_id in (None, step.span.trace_id)}
    if not steps:
        raise StudioError("That turn has no steps.")
    turns = groupby((step.span for step in steps.values()), key=lambda span: span.trace_id)
    spans: list[Json] = []
    with closing(Journal(None)) as masked:
        bundle.store(masked)
        history = History(masked, chat_id)
        for tree in (SpanTree(own) for _, own in turns):
            last = last_moment(tree)
            spans += (_span(steps[span.id], bundle.chat, tree, history, last) for _, span in tree.walk())
    return spans


def otlp_request(spans: list[Any]) -> Json:
    """An `ExportTraceServiceRequest`."""
    resource = {"attributes": _attributes({"service.name": SERVICE})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": SERVICE}, "spans": spans}]}]}


def _span(step: Step, chat: Chat, tree: SpanTree, history: History, last: float) -> Json:
    span, detail = step.span, step.detail
    subject, own = span.name, _OWN[span.kind](step) if span.kind != "model" else _of_model(step, history)
    run, failed = run_of(tree, span), span.status in ERRORS
    attributes = own | {
        "gen_ai.conversation.id": chat.id,
        "gen_ai.agent.name": run and run.name,
        "error.type": span.status if failed else None,
        "studio.span.id": span.id,
        "studio.status": span.status,
        "studio.scripted": span.scripted or None,
        "studio.kept": span.kept or None,
    }
    if span.kind == "model":
        subject = own["gen_ai.request.model"] or ""
    retries = [
        {
            "name": "retry",
            "timeUnixNano": _nanoseconds(span.started),
            "attributes": _attributes({"studio.interface": attempt.interface, "exception.message": attempt.error}),
        }
        for attempt in detail.attempts or ()
    ]
    return {
        "traceId": _hex_id(span.trace_id, 16),
        "spanId": _hex_id(span.id, 8),
        **({"parentSpanId": _hex_id(span.parent_id, 8)} if span.parent_id else {}),
        "name": f"{own.get('gen_ai.operation.name', span.kind)} {subject}".strip(),
        "kind": _CLIENT if span.kind == "model" else _INTERNAL,
        "startTimeUnixNano": _nanoseconds(span.started),
        "endTimeUnixNano": _nanoseconds(span.ended or last),
        "attributes": _attributes(attributes),
        **({"events": retries} if retries else {}),
        "status": {"code": _STATUS_ERROR, "message": detail.error or span.status} if failed else {},
    }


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


def _of_model(step: Step, history: History) -> Json:
    detail, request = step.detail, history.sent(step)
    provider, slash, model = (detail.model or "").partition("/")
    tools = [{"type": "function"} | tool.get("function", {}) for tool in request.tools]
    numbers = {name: value for name, value in request.params.items() if type(value) in (int, float)}
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider) if slash else "unknown",
        "gen_ai.request.model": model if slash else detail.model,
        **{f"gen_ai.request.{name}": float(numbers[name]) for name in _FRACTIONS if name in numbers},
        **{f"gen_ai.request.{known}": int(numbers[name]) for name, known in _COUNTS.items() if name in numbers},
        "gen_ai.response.finish_reasons": [detail.finish_reason] if detail.finish_reason else None,
        "gen_ai.input.messages": as_text(list(map(_message, request.messages))),
        "gen_ai.output.messages": _output(step.output, step) if step.output else None,
        "gen_ai.tool.definitions": _text(tools or None),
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


def _attributes(values: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value is not None]


def _value(value: object) -> Json:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}  # JSON numbers cannot hold 64 bits
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": list(map(_value, value))}}
    return {"stringValue": value}


def _hex_id(own: str, size: int) -> str:
    return blake2b(own.encode(), digest_size=size).hexdigest()


def _nanoseconds(seconds: float) -> str:
    return str(round(seconds * 1e6) * 1000)
