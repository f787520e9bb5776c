"""Steps and events in the JSON that users see: `studio trace --json`, `--events`, HTTP and recordings.

Its names are documented, so they stay as they are when the types behind them change.
"""

from typing import Any, Literal, assert_never

from msgspec import Struct, field, to_builtins

from studio.core.chat_format import AttachmentJson, attachment_json, message_json
from studio.core.events import Done, Event, Posted, SubagentComplete, TaskChanged
from studio.core.json_values import Json
from studio.core.large_values import decoded
from studio.core.messages import HistoryItem, Message, NoteRef, StepRef
from studio.core.records import Question, Turn
from studio.core.steps import (
    AgentRun,
    Approval,
    FailedRequest,
    FallbackSegment,
    FlowStep,
    HookCall,
    ModelCall,
    Step,
    ToolCall,
)

# The names in `DetailJson.facts`
WINDOW = "window"
DATABASE_FROM = "database_from"
SCHEMA_OF = "schema of "
TOOLS_OF = "tools of "
INSTRUCTIONS_OF = "instructions of "
ON_ERROR_MESSAGE = "message"
RENEWED_INPUTS = "renewed_inputs"
MUST_ANSWER = "must_answer"
DATABASE_PATH = "database_path"
CALLERS_DATABASE = "callers_database"
TASK_ID = "task_id"
MOCKED = "mocked"
LATE_RESULT = "late_result"
CONTINUES = "continues"
HANDED_BACK = "handed_back"

# What events show of a record. Its other fields are the runtime's own.
_TASK_FIELDS = ("id", "chat_id", "span_id", "title", "agent", "status", "run_at", "awaited", "result", "assignment")
_TURN_FIELDS = (
    "id", "chat_id", "number", "status", "message", "started", "ended", "answer", "usage", "task_id", "note", "config",
    "cut_off", "rerun", "rating", "rating_note",
)  # fmt: skip


class DetailJson(Struct, omit_defaults=True):
    """A step's `detail`: all but its span, input and output, in one flat object. `core/steps.py` explains each."""

    error: str | None = None
    cause: str | None = None
    source_file: str | None = field(default=None, name="path")
    source_line: int | None = field(default=None, name="line")
    replaced: dict[Literal["input", "output"], Json] | None = None
    agent_id: str | None = None
    route: str | None = None
    inputs: dict[str, Any] | None = None
    input_sources: dict[str, str] | None = None
    worked: float = 0.0
    interface: str | None = None
    model: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    failed_requests: tuple[FailedRequest, ...] | None = field(default=None, name="attempts")
    fallback_segments: tuple[FallbackSegment, ...] | None = field(default=None, name="legs")
    resent: bool = False
    unparsed: dict[int, str] | None = None
    call_id: str | None = None
    model_visible_text: str | None = field(default=None, name="seen")
    effect: bool = False
    read_only: bool = False
    original_id: str | None = field(default=None, name="original")
    flow: str | None = None
    code: str | None = None
    schema: str | None = None
    decision: str | None = None  # a guard's, the state of an approval, or `refused` for a tool call
    printed: str | None = None
    traceback: str | None = None
    question: Question | None = None
    addressee: str | None = field(default=None, name="asks")
    resumes_at: str | None = None
    attachments: list[AttachmentJson] | None = None
    warnings: tuple[str, ...] | None = None
    facts: dict[str, Any] | None = None


def input_json(step: Step) -> Json:
    """Write a step's input. A model call has none here, since `History` gives its request."""
    if isinstance(step, ModelCall):
        return None
    if isinstance(step, Approval):
        return {"tool": step.input.tool, "arguments": step.input.arguments}
    return step.input


def output_json(step: Step) -> Json:
    if isinstance(step, ModelCall):
        return message_json(step.output) if step.output else None
    output: Json = to_builtins(step.output) if isinstance(step, Approval) else decoded(step.output)
    return output


def detail_json(step: Step) -> DetailJson:
    detail = DetailJson(source_file=step.source_file, source_line=step.source_line, replaced=step.replaced or None)
    if step.failure:
        detail.error = step.failure.message
        detail.cause = step.failure.cause
    facts: dict[str, Any] = {}
    match step:
        case AgentRun():
            _describe_run(step, detail, facts)
        case ModelCall():
            _describe_model_call(step, detail, facts)
        case ToolCall():
            _describe_flow(step, detail, facts)
            _describe_tool_call(step, detail, facts)
        case HookCall():
            _describe_flow(step, detail, facts)
            detail.code = step.code
            detail.decision = step.decision
        case Approval():
            detail.decision = step.state
            detail.question = step.question
            detail.code = step.code
            detail.schema = step.schema
            detail.original_id = step.original_id
        case _:
            assert_never(step)
    detail.facts = facts or None
    return detail


def _describe_run(run: AgentRun, detail: DetailJson, facts: dict[str, Any]) -> None:
    detail.attachments = list(map(attachment_json, run.attachments)) if run.attachments else None
    detail.agent_id = run.agent_id or None
    detail.route = run.route
    detail.inputs = run.inputs or None
    detail.input_sources = run.input_sources or None
    detail.worked = run.worked
    detail.traceback = run.traceback
    context = run.recorded_context
    known = {
        **{SCHEMA_OF + skill: schema for skill, schema in context.table_schemas.items()},
        DATABASE_FROM: context.database_from,
        **{TOOLS_OF + server: tools for server, tools in context.mcp_tools.items()},
        **{INSTRUCTIONS_OF + server: text for server, text in context.mcp_instructions.items()},
        WINDOW: context.context_window,
        RENEWED_INPUTS: run.renewed_inputs or None,
        ON_ERROR_MESSAGE: run.on_error_message,
        CONTINUES: run.continues and f"{run.continues.turn}{run.continues.path}",
        HANDED_BACK: run.handed_back or None,
    }
    facts.update((name, fact) for name, fact in known.items() if fact is not None)


def _describe_model_call(call: ModelCall, detail: DetailJson, facts: dict[str, Any]) -> None:
    detail.interface = call.interface
    detail.model = call.model
    detail.reasoning = call.reasoning
    detail.finish_reason = call.finish_reason
    detail.failed_requests = call.failed_requests or None
    detail.fallback_segments = call.fallback_segments or None
    detail.resent = call.resent
    detail.warnings = call.warnings or None
    detail.unparsed = call.unparsed or None
    if call.must_answer:
        facts[MUST_ANSWER] = True


def _describe_flow(step: FlowStep, detail: DetailJson, facts: dict[str, Any]) -> None:
    detail.flow = step.flow
    detail.inputs = step.inputs or None
    detail.input_sources = step.input_sources or None
    detail.printed = step.printed
    detail.traceback = step.traceback
    if step.database:
        facts[DATABASE_PATH] = step.database.path
    if late := step.late_result:
        facts[LATE_RESULT] = {
            "ended": late.ended,
            "output": late.output,
            "error": late.failure and late.failure.full_text,
        }


def _describe_tool_call(call: ToolCall, detail: DetailJson, facts: dict[str, Any]) -> None:
    detail.call_id = call.call_id
    detail.attachments = list(map(attachment_json, call.attachments)) if call.attachments else None
    detail.model_visible_text = call.result_message.text if call.edit_notice else call.model_visible_text
    detail.effect = call.effect
    detail.read_only = call.read_only
    detail.original_id = call.original_id
    detail.decision = "refused" if call.refused else None
    detail.route = call.route
    detail.question = call.question
    detail.addressee = call.addressee
    detail.resumes_at = call.resumes_at
    if call.task_id:
        facts[TASK_ID] = call.task_id
    if call.callers_database:
        facts[CALLERS_DATABASE] = call.callers_database.path
    if call.mocked:
        facts[MOCKED] = True


def history_item_json(item: HistoryItem) -> Json:
    """Write a message, or a reference: `.m2` in the same turn, `3.m2` in the chat's third, or `3.note`."""
    match item:
        case Message():
            return message_json(item)
        case StepRef():
            return f"{item.turn or ''}{item.path}"
        case NoteRef():
            return f"{item.turn}.note"
        case _:
            assert_never(item)


def event_json(event: Event) -> object:
    """Give what is encoded in the place of an event. Users see a failure as text, without its code."""
    match event:
        case Done() | SubagentComplete():
            return without_failure(event)
        case TaskChanged():
            return {"type": event.type, "task": _shown_fields(event.task, _TASK_FIELDS)}
        case Posted():
            return {"type": event.type, "turn": _turn_json(event.turn)}
        case _:
            return event


def without_failure(record: Struct) -> dict[str, Any]:
    """Write a record that has a `failure` field, without it."""
    fields: dict[str, Any] = to_builtins(record)
    del fields["failure"]
    return fields


def _shown_fields(record: Struct, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: to_builtins(getattr(record, name)) for name in names}


def _turn_json(turn: Turn) -> dict[str, Any]:
    return _shown_fields(turn, _TURN_FIELDS) | {
        "error": turn.error,
        "tail": [history_item_json(item) for item in turn.tail],
        "earlier_messages": [message_json(message) for message in turn.earlier_messages],
    }
