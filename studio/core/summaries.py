"""The one short line that a step shows in a trace."""

from typing import Any

from msgspec import DecodeError, json

from studio.core.records import Message, Step
from studio.util.wording import WIDTH, counted, one_line

_decode_object = json.Decoder(dict[str, Any]).decode


def of_value(value: object) -> str:
    if isinstance(value, dict):
        fields = list(value.items())[:8]
        return one_line(", ".join(f"{name} {as_text(item)[:WIDTH]}" for name, item in fields))
    return "" if value is None else one_line(as_text(value))


def of_reply(message: Message) -> str:
    if calls := message.get("tool_calls"):
        return f"asks for {counted(len(calls), 'tool')}"
    return one_line(message.get("content") or "")


def note_decision(approval: Step) -> None:
    """From the step's output."""
    approval.detail.decision = "approved" if approval.output["decision"] == "approve" else "denied"
    approval.span.summary = f"{approval.input['tool']} {approval.detail.decision}"


def arguments_of(call: dict[str, Any]) -> dict[str, Any]:
    try:
        return _decode_object(call["function"]["arguments"])
    except DecodeError:
        return {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()
