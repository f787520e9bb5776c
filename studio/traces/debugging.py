"""What the author asks of the debugger, and what an edit does to a step."""

import json as plain_json
import re
from typing import Any, Literal

from msgspec import DecodeError, Struct, ValidationError, convert, json, to_builtins

from studio.core import summaries
from studio.core.events import Done
from studio.core.records import Decision, Message, Span, Step, Turn
from studio.core.summaries import as_text
from studio.errors import StudioError
from studio.store.journal import new_id
from studio.util.diffs import difference
from studio.util.wording import one_line

When = Literal["before", "after"]
Action = Literal["continue", "into", "over", "out"]

REPLY_FORM = '{"content": "…", "tool_calls": [{"name": "…", "arguments": {…}}]}'


class Breakpoint(Struct, frozen=True):
    on: Literal["agent", "tool", "model", "error"]
    agent_id: str | None = None  # None is any agent
    tool: str | None = None  # the tool's name, or its flow's; None is any tool
    when: When = "before"  # an error is always seen after

    def aims_at(self, span: Span) -> bool:
        """By the step's kind and name, whichever agent takes it."""
        return self.on == span.kind and self.tool in (None, span.name, span.name.split("__")[-1])


class Edit(Struct, frozen=True):
    """As the author typed it. An output that is given before a step's work takes the place of that work."""

    input: str | None = None  # a tool's arguments as JSON, or an agent's goal
    output: str | None = None  # a result, an answer, or a model's reply: plain text, or `REPLY_FORM`


class Divergence(Struct, frozen=True):
    """The first step at which a replay differs from its recording."""

    key: str
    what: str
    recorded: Any = None
    now: Any = None

    def lines(self) -> list[str]:
        return difference(self.recorded, self.now).splitlines()


class _Call(Struct, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] = {}


class _Reply(Struct, forbid_unknown_fields=True):
    tool_calls: list[_Call]
    content: str | None = None


class Replayed(Struct, frozen=True):
    same: bool  # the same requests, and the same ending
    error: str | None = None
    divergence: Divergence | None = None

    @classmethod
    def of(cls, original: Turn, done: Done, divergence: Divergence | None) -> "Replayed":
        return cls(divergence is None and done.status == original.status, done.error, divergence)


def editable_input(step: Step) -> str | None:
    """The text to start an `Edit.input` from; None where it cannot be edited."""
    return _pretty(step.input) if step.span.kind in ("tool", "agent") else None


def editable_output(step: Step) -> str:
    """The text to start an `Edit.output` from."""
    if step.span.kind != "model" or not step.output:
        return "" if step.output is None else _pretty(step.output)
    calls = [
        _Call(call["function"]["name"], summaries.arguments_of(call)) for call in step.output.get("tool_calls", ())
    ]
    return _pretty(_Reply(calls, step.output.get("content"))) if calls else step.output.get("content") or ""


def reply_text(content: str, calls: list[tuple[str, str]]) -> str:
    """An `Edit.output` from a reply's words and its calls, each a tool's name and its arguments as typed."""
    if not calls:
        return content
    return _pretty(_Reply([_Call(name, read_arguments(text, f" of {name}")) for name, text in calls], content or None))


def blank_arguments(tool: dict[str, Any]) -> dict[str, Any]:
    """The arguments of an offered tool that are required or are a choice, ready to be filled in."""
    schema = tool.get("parameters") or {}
    fields = {name: field for name, field in (schema.get("properties") or {}).items() if isinstance(field, dict)}
    required = schema.get("required") or ()
    return {name: _blank(field) for name, field in fields.items() if name in required or "enum" in field}


def _blank(field: dict[str, Any]) -> Any:
    blanks = {"integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}
    return field["enum"][0] if field.get("enum") else blanks.get(str(field.get("type")), "")


def apply_edit(step: Step, edit: Edit) -> None:
    """Raises StudioError, with the step unchanged, when the text cannot be what the step needs."""
    given = None if edit.input is None else _input_from(step, edit.input)
    output = None if edit.output is None else _output_from(step, edit.output)
    span, detail = step.span, step.detail
    if edit.input is not None:
        detail.replaced = {"input": step.input, **(detail.replaced or {})}
        step.input, span.edited = given, True
        if span.kind == "agent":
            span.summary = one_line(edit.input)
    if edit.output is not None:
        detail.replaced = {"output": detail.error or step.output, **(detail.replaced or {})}
        step.output, span.edited = output, True
        detail.error = detail.unparsed = detail.decision = detail.finish_reason = None
        detail.seen = edit.output if span.kind == "tool" and not isinstance(output, str) else None
        if span.kind == "model":
            span.summary = summaries.of_reply(output or {})
        elif span.kind == "tool" and not detail.route:
            span.summary = summaries.of_value(output)
        elif span.name == "approval" and isinstance(output, dict):
            summaries.note_decision(step)
        elif span.kind == "hook":
            span.summary = detail.flow or span.summary


def _input_from(step: Step, text: str) -> Any:
    if step.span.kind == "agent":
        return _not_empty(text, "goal")
    if step.span.kind != "tool":
        raise StudioError("Only a tool's arguments and an agent's goal can be edited. Edit the step's output instead.")
    return read_arguments(text)


def read_arguments(text: str, whose: str = "") -> dict[str, Any]:
    try:
        return json.decode(text, type=dict[str, Any])
    except DecodeError as error:
        raise StudioError(f"The arguments{whose} must be a JSON object. {_fault_in(text) or error}") from None


def _fault_in(text: str) -> str:
    """Where it stops being JSON. msgspec counts only bytes, and gives no place for a text that ends early."""
    try:
        plain_json.loads(text)
    except plain_json.JSONDecodeError as error:
        if not text[error.pos :].strip():
            return "The text ends too early: a value or a closing bracket is missing."
        return f"Line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}."
    except (RecursionError, ValueError):  # too deep, or a number too long
        pass
    return ""


def _output_from(step: Step, text: str) -> Any:
    try:
        value = json.decode(text)
    except DecodeError:
        value = text
    if step.span.kind == "agent":
        return _not_empty(text, "answer")
    if step.span.kind == "model":
        return _reply_from(step, text, value)
    if step.span.name == "approval":
        try:
            return to_builtins(convert(value if isinstance(value, dict) else {"decision": value}, Decision))
        except ValidationError as error:
            raise StudioError(f"An approval's output is approve or deny. {error}") from None
    if step.span.kind == "hook":
        return value if text.strip() else None
    return value if isinstance(value, dict | list) else text


def _reply_from(step: Step, text: str, value: Any) -> Message:
    # Thinking blocks stay, because a provider that sent them wants them back.
    kept = {name: part for name, part in (step.output or {}).items() if name != "tool_calls"} | {"role": "assistant"}
    if not (isinstance(value, dict) and "tool_calls" in value):
        if value is text and text.lstrip().startswith("{") and '"tool_calls"' in text:
            raise StudioError(f"That is not valid JSON. {_fault_in(text)} A reply with calls has the form {REPLY_FORM}")
        return kept | {"content": _not_empty(text, "reply")}
    try:
        reply = convert(value, _Reply)
    except ValidationError as error:
        raise StudioError(f"A reply with calls has the form {REPLY_FORM}: {error}") from None
    if not reply.tool_calls:
        return kept | {"content": _not_empty(reply.content or "", "reply")}
    calls = []
    for call in reply.tool_calls:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call.name):
            raise StudioError(f"“{call.name}” is not a tool's name. Use one from the request's tools.")
        function = {"name": call.name, "arguments": as_text(call.arguments)}
        calls.append({"id": new_id(5)[:9], "type": "function", "function": function})  # Mistral takes only 9 characters
    return kept | {"content": reply.content, "tool_calls": calls}


def _not_empty(text: str, noun: str) -> str:
    if not text.strip():
        raise StudioError(f"The {noun} is empty.")
    return text


def _pretty(value: object) -> str:
    return value if isinstance(value, str) else json.format(json.encode(value), indent=2).decode()
