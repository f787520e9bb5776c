"""Reading the records of format 1 as today's.

Each function is pure and needs only the one record, so a migration may call them row by row, in any order:

    step = upgrade_step_row(span, payload)    # the two columns of a row of `steps`
    turn = upgrade_turn(json.decode(record))
    task = upgrade_task(json.decode(record))

Chats and spans have not changed. A record that is wrong raises ValueError, which msgspec's errors are too.
Recordings hold their steps in the same flat form, and are read with `upgrade_step`.

Format 1 has a failure, and who wrote a message, only as text. This is the one place that reads such texts. The
sentences here are that format's, so they never change.
"""

import re
from typing import Any, assert_never

from msgspec import Struct, convert, json
from msgspec.structs import replace

from studio.core import trace_format
from studio.core.chat_format import message_from_json, tool_from_json
from studio.core.failures import Failure, FailureCode
from studio.core.json_values import Json, JsonObject
from studio.core.messages import HistoryItem, Message, NoteRef, StepRef
from studio.core.records import Decision, Span, Task, Turn
from studio.core.steps import (
    AgentRun,
    Approval,
    ApprovalRequest,
    ApprovalState,
    DatabaseChoice,
    GuardDecision,
    HookCall,
    ModelCall,
    RecordedContext,
    Request,
    Step,
    ToolCall,
)
from studio.core.trace_format import DetailJson
from studio.util.lazy import lazy_pattern

_RUNTIME_MARK = "[Runtime]"
_SUMMARY_MARK = "[Runtime] A summary of the conversation so far:"
_EDITED_MARK = "\n[The user changed the arguments to "
_CUT_MARK = "characters were cut]"
_REFERENCE = lazy_pattern(r"(?P<turn>[1-9]\d{0,8})?(?P<path>\..+)", re.ASCII)

_NAME = r"“([^”\n]{1,80})”"
_MISSING_INPUT = lazy_pattern(
    rf"[^\n:“]{{1,200}} needs the inputs? (?P<names>{_NAME}(?:, {_NAME})*), which nobody gave\."
    rf"(?: Was {_NAME} meant for it\?)?"
)
_INVALID_HOOK_INPUT = lazy_pattern(rf"The \w+ hook \w+ failed: The input {_NAME} does not fit")
# A task's result quotes these after other words.
_ENDINGS: dict[str, FailureCode] = {
    "The program ended while this was running.": "program_crashed",
    "The program was closed.": "program_closed",
    "The server was shut down before this finished.": "server_shut_down",
    "How this ended could not be written to the history.": "end_not_written",
    "Stopped by the user.": "stopped_by_user",
    "The task was cancelled.": "task_cancelled",
}


class _Step(Struct):
    span: Span
    input: Json
    output: Json
    detail: DetailJson


class _Request(Struct):
    add: list[Any] = []
    tools: list[Any] | None = None


class _Turn(Struct):
    error: str | None = None
    tail: list[Any] = []
    earlier_messages: list[Any] = []


_decode_span = json.Decoder(Span).decode
_decode_payload = json.Decoder(tuple[Any, Any, DetailJson]).decode


def upgrade_step_row(span: bytes | str, payload: bytes | str) -> Step:
    """Upgrade a row of the history. Its payload is a JSON array, where today's is an object."""
    return upgrade_step(_decode_span(span), *_decode_payload(payload))


def upgrade_exported_step(record: Any) -> Step:
    """Upgrade a step of a chat file."""
    old = convert(record, _Step)
    return upgrade_step(old.span, old.input, old.output, old.detail)


def upgrade_turn(record: Any) -> Turn:
    """Upgrade a turn. Its record has an `error`, where today's has a `failure`."""
    old = convert(record, _Turn)
    unchanged = {name: value for name, value in record.items() if name not in ("error", "tail", "earlier_messages")}
    turn = convert(unchanged, Turn)
    turn.failure = _failure(old.error)
    turn.tail = [upgrade_history_item(item) for item in old.tail]
    turn.earlier_messages = [message_from_json(message) for message in old.earlier_messages]
    return turn


def upgrade_task(record: Any) -> Task:
    """Upgrade a task. Its record lacks the `failure` that today's has."""
    task = convert(record, Task)
    if task.status in ("failed", "cancelled"):
        task.failure = _failure(task.result)
    return task


def upgrade_history_item(item: Any) -> HistoryItem:
    """Upgrade a message, or a reference to one."""
    if not isinstance(item, str):
        return _message(item)
    match = _REFERENCE.fullmatch(item)
    if match is None:
        raise ValueError("a reference to a message is not valid")
    turn = int(match["turn"]) if match["turn"] else None
    return NoteRef(turn) if turn and match["path"] == ".note" else StepRef(match["path"], turn)


def upgrade_step(span: Span, given: Json, output: Json, detail: DetailJson) -> Step:
    """Make a step from its flat form. A recording leaves out most inputs, and the step's is then empty."""
    step: Step
    match span.kind:
        case "agent":
            step = _agent_run(span, given, output, detail)
        case "model":
            step = _model_call(span, given, output, detail)
        case "tool":
            step = _tool_call(span, given, output, detail)
        case "hook" if span.name == "approval":
            step = _approval(span, given, output, detail)
        case "hook":
            step = HookCall(span=span, input=convert(given or {}, JsonObject), output=output, code=detail.code)
            step.decision = convert(detail.decision, GuardDecision | None)
        case _:
            assert_never(span.kind)
    if isinstance(step, ToolCall | HookCall):
        step.flow = detail.flow
        step.inputs = detail.inputs or {}
        step.input_sources = detail.input_sources or {}
        step.printed = detail.printed
        step.traceback = detail.traceback
        step.database = _database(detail, trace_format.DATABASE_PATH)
    step.failure = _failure(detail.error, detail.cause)
    step.source_file = detail.source_file
    step.source_line = detail.source_line
    step.replaced = dict(detail.replaced or {})
    return step


def _agent_run(span: Span, goal: Json, answer: Json, detail: DetailJson) -> AgentRun:
    facts = detail.facts or {}
    context = {
        "context_window": facts.get(trace_format.WINDOW),
        "database_from": facts.get(trace_format.DATABASE_FROM),
        "table_schemas": _by_suffix(facts, trace_format.SCHEMA_OF),
        "mcp_tools": _by_suffix(facts, trace_format.TOOLS_OF),
        "mcp_instructions": _by_suffix(facts, trace_format.INSTRUCTIONS_OF),
    }
    return AgentRun(
        span=span,
        input=convert(goal, str | None) or "",
        output=convert(answer, str | None),
        agent_id=detail.agent_id or "",
        route=detail.route,
        inputs=detail.inputs or {},
        input_sources=detail.input_sources or {},
        renewed_inputs=convert(facts.get(trace_format.RENEWED_INPUTS, []), list[JsonObject]),
        worked=detail.worked,
        recorded_context=convert(context, RecordedContext),
        on_error_message=convert(facts.get(trace_format.ON_ERROR_MESSAGE), str | None),
        traceback=detail.traceback,
    )


def _model_call(span: Span, request: Json, reply: Json, detail: DetailJson) -> ModelCall:
    return ModelCall(
        span=span,
        input=_request(request or {}),
        output=None if reply is None else message_from_json(reply),
        must_answer=bool((detail.facts or {}).get(trace_format.MUST_ANSWER)),
        interface=detail.interface,
        model=detail.model,
        reasoning=detail.reasoning,
        finish_reason=detail.finish_reason,
        failed_requests=detail.failed_requests or (),
        fallback_segments=detail.fallback_segments or (),
        resent=detail.resent,
        unparsed=detail.unparsed or {},
    )


def _tool_call(span: Span, arguments: Json, result: Json, detail: DetailJson) -> ToolCall:
    facts = detail.facts or {}
    call = ToolCall(
        span=span,
        input=convert(arguments or {}, JsonObject),
        output=result,
        call_id=detail.call_id,
        refused=detail.decision == "refused",
        effect=detail.effect,
        read_only=detail.read_only,
        original_id=detail.original_id,
        mocked=trace_format.MOCKED in facts,
        route=detail.route,
        task_id=convert(facts.get(trace_format.TASK_ID), str | None),
        resumes_at=detail.resumes_at,
        callers_database=_database(detail, trace_format.CALLERS_DATABASE),
        question=detail.question,
        addressee=detail.addressee,
    )
    if told := detail.model_visible_text:
        text, mark, arguments_text = told.partition(_EDITED_MARK)
        call.model_visible_text = text
        call.edit_notice = mark + arguments_text
        if told.endswith(_CUT_MARK):
            call.cut_to = told.rfind("\n")
    return call


def _approval(span: Span, request: Json, decision: Json, detail: DetailJson) -> Approval:
    return Approval(
        span=span,
        input=convert(request, ApprovalRequest) if request else ApprovalRequest("", None),
        output=convert(decision, Decision | None),
        state=convert(detail.decision, ApprovalState | None),
        question=detail.question,
        code=detail.code,
        schema=detail.schema,
        original_id=detail.original_id,
    )


def _request(record: Any) -> Request:
    old = convert(record, _Request)
    request = convert({name: value for name, value in record.items() if name not in ("add", "tools")}, Request)
    request.add = [upgrade_history_item(item) for item in old.add]
    if old.tools is not None:
        request.tools = [tool_from_json(tool) for tool in old.tools]
    return request


def _message(record: Any) -> Message:
    message = message_from_json(record)
    if message.role != "user" or not message.text.startswith(_RUNTIME_MARK):
        return message
    return replace(message, origin="summary" if message.text.startswith(_SUMMARY_MARK) else "runtime")


def _failure(text: str | None, cause: str | None = None) -> Failure | None:
    """Classify the texts on which some behaviour depends. Any other has the code `unknown`."""
    if text is None:
        return None
    if match := _MISSING_INPUT.fullmatch(text):
        return Failure("missing_input", text, cause, {"inputs": re.findall(_NAME, match["names"])})
    if match := _INVALID_HOOK_INPUT.match(text):
        return Failure("hook_failed", text, cause, {"input": match[1], "reason": "invalid_input"})
    for words, code in _ENDINGS.items():
        if words in text:
            return Failure(code, text, cause)
    return Failure("unknown", text, cause)


def _database(detail: DetailJson, fact: str) -> DatabaseChoice | None:
    facts = detail.facts or {}
    return DatabaseChoice(convert(facts[fact], str | None)) if fact in facts else None


def _by_suffix(facts: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): fact for name, fact in facts.items() if name.startswith(prefix)}
