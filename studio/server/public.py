"""All that a caller may see of a run. The history keeps the real cause of a failure; a caller gets none of it.

The query worker imports this to encode a large trace, so it imports nothing of the runtime.
"""

from functools import partial
from typing import Any, cast

from msgspec import json
from msgspec.structs import replace

from studio.core import step_path
from studio.core.chat_format import attachment_json, message_json
from studio.core.events import (
    Asked,
    Done,
    Event,
    Posted,
    SpanChanged,
    SubagentComplete,
    SubagentIteration,
    SubagentSpawn,
    SubagentStarted,
    TaskChanged,
    TextDelta,
)
from studio.core.failures import DEFAULT_ERROR_MESSAGE, Failure
from studio.core.json_values import Json
from studio.core.messages import Message, ReasoningPart
from studio.core.records import OPEN, Question, Span, Task, Turn
from studio.core.step_path import StepPath
from studio.core.steps import AgentRun, Approval, ModelCall, Step, Steps
from studio.core.trace_format import event_json, input_json, output_json, without_failure
from studio.core.usage import Usage, iso_instant
from studio.secrets.redaction import Masker
from studio.server import shapes
from studio.store.finalize import as_it_stands, chat_questions
from studio.store.follow_ups import specialist_of
from studio.store.journal import Journal
from studio.traces.export.masked_journal import MaskedJournal
from studio.traces.outline import nested_json, span_json, usage_json

STOPPED = "This was stopped before it finished."
INVALID_EDIT = "The edited arguments do not fit the tool's parameters, so the approval is still open."
# These hooks are handed the text of an error, and may hand it back.
_SEES_ERRORS = ("on_error", "post_tool_call", "after")


def input_error(failure: Failure | None) -> str | None:
    """Say what was wrong with the inputs, where that is why the run failed."""
    if failure is None:
        return None
    if failure.code == "hook_failed" and failure.data.get("reason") == "invalid_input":
        return f"The input “{failure.data.get('input')}” does not fit its type."
    return failure.message if failure.code == "missing_input" else None


def error_text(status: str, failure: Failure | None, message: str | None = None) -> str | None:
    """Give the error that a caller may see for a status. `message` is what the `on_error` hook returned."""
    if status == "done" or status in OPEN:
        return None
    if status in ("stopped", "cancelled"):
        return STOPPED
    return input_error(failure) or message or DEFAULT_ERROR_MESSAGE


def without_secret_inputs(event: Event, masker: Masker) -> Event:
    """Mask an event that tells of the trace. What the agent says to its caller stays as it is."""
    match event:
        case SpanChanged(span):
            return SpanChanged(replace(span, summary=masker.text(span.summary)))
        case SubagentSpawn() | SubagentStarted():
            return replace(event, task=masker.text(event.task))
        case SubagentIteration():
            return replace(event, content=masker.text(event.content))
        case SubagentComplete():
            return replace(event, result=masker.data(event.result))
        case TaskChanged(task):
            return TaskChanged(replace(task, title=masker.text(task.title), result=masker.data(task.result)))
        case Posted(turn):
            return Posted(replace(turn, message=masker.text(turn.message), answer=masker.text(turn.answer)))
    return event


def events_for(event: Event) -> tuple[object, ...]:
    """Give what is sent to a caller in the place of the event."""
    match event:
        case SpanChanged(span) if span.summary and _may_quote_an_error(span):
            return (SpanChanged(replace(span, summary="")),)
        case SubagentComplete() if event.status != "done":
            return (event_json(replace(event, result=error_text(event.status, event.failure) or "")),)
        case TaskChanged(task):
            return ({"type": event.type, "task": _task(task)},)
        case Posted(turn):
            return ({"type": event.type, "turn": _turn(turn)},)
        case Asked(question) if question.by == "staff":
            return ()
        case Done():
            shown = result(event)
            fields = without_failure(shown) | _questions(event.questions)
            if shown.answer == event.answer:
                return (fields,)
            return (TextDelta(shown.answer), fields)
    return (event_json(event),)


def result(done: Done) -> Done:
    """Replace the result's error by one that a caller may see."""
    if done.status == "waiting" and done.error:  # it may quote the exception of an author's validator
        return replace(done, error=INVALID_EDIT)
    error = error_text(done.status, done.failure, done.answer)
    return replace(done, error=error, answer=_answer(done.status, done.answer, error)) if error else done


def chat_json(history: Journal, chat_id: str) -> dict[str, Any]:
    """Describe a chat with its turns, open questions and tasks."""
    journal = MaskedJournal(history.undecoded())  # no result is shown here
    chat = journal.chat(chat_id)
    return {
        "id": chat.id,
        "agent": chat.agent_id,
        "user": chat.user,
        "title": chat.title,
        "inputs": chat.inputs,
        "created": chat.created,
        "updated": chat.updated,
        "turns": [_turn(as_it_stands(journal, turn)) for turn in journal.turns(chat.id)],
        **_questions(chat_questions(journal, chat.id)),
        "specialist": specialist_of(history, chat.id),
        "tasks": [_task(task) for task in journal.tasks(chat.id)],
    }


def encoded_trace(journal: Journal, trace_id: str) -> bytes:
    """Encode a trace as a JSON tree. Empty if there is no such trace."""
    steps = MaskedJournal(journal).steps(trace_id)
    if not steps:
        return b""
    return json.encode(nested_json(steps, partial(_step_json, _staff_only(steps))))


def _questions(questions: list[Question]) -> dict[str, Any]:
    """Give the questions that the chat's user may see, and say whether there are others."""
    for_user = [question for question in questions if question.by == "user"]
    return {"questions": for_user, "awaits_staff": len(for_user) < len(questions)}


def _staff_only(steps: Steps) -> set[str]:
    """Give the ids of the steps whose data tell what staff are asked, or why.

    Those are the guards of such a call and, until staff have decided, its approvals and the reply that asks for it.
    """
    calls: set[StepPath] = set()
    undecided: set[StepPath] = set()
    hidden = set()
    for path, step in steps.items():
        if isinstance(step, Approval) and step.question and step.question.by == "staff" and (side := path.call_side):
            calls.add(side.call)
            if step.output is None:
                undecided.add(side.call)
                reply = step_path.model(step_path.iteration_of(step.span.sort_key))
                hidden.add(path.parent.child(reply).in_trace(step.span.trace_id))
    for path, step in steps.items() if calls else ():
        side = path.call_side
        if side and side.call in (undecided if isinstance(step, Approval) else calls):
            hidden.add(step.span.id)
    return hidden


def _step_json(staff_only: set[str], step: Step, usage: Usage) -> dict[str, Any]:
    span = step.span
    is_private = span.id in staff_only or (span.kind == "hook" and span.name in _SEES_ERRORS)
    if span.status == "done":
        output = None if is_private else _output_json(step)
        error = None
    else:
        output = None
        error = error_text(span.status, step.failure, step.on_error_message if isinstance(step, AgentRun) else None)
    # A model call has no input, which is right here: its request quotes every error that it was told of.
    return span_json(span, usage, input=None if is_private else input_json(step), output=output, error=error)


def _output_json(step: Step) -> Json:
    """Write a step's output without any reasoning, which may quote the prompt, a result or an error."""
    if isinstance(step, ModelCall) and step.output:
        for part in step.output.parts:
            if isinstance(part, ReasoningPart):
                return message_json(_without_reasoning(step.output))
    return output_json(step)


def _without_reasoning(reply: Message) -> Message:
    return Message(reply.role, tuple(part for part in reply.parts if not isinstance(part, ReasoningPart)))


def _may_quote_an_error(span: Span) -> bool:
    if span.status == "done" or span.kind == "agent":
        return False
    return span.kind == "model" or span.status not in OPEN  # a model call that is being tried again says why


def _answer(status: str, answer: str, error: str | None) -> str:
    """Give the answer to show. A failed turn that has none shows its error."""
    if status == "failed":
        return answer or error or ""
    return answer


def _turn(turn: Turn) -> shapes.TurnJson:
    # A turn that is done has an error only to say that an approved call did not run.
    error = turn.error if turn.status == "done" else error_text(turn.status, turn.failure, turn.answer)
    return {
        "trace_id": None if turn.task_id else turn.id,
        "task_id": turn.task_id,
        "status": turn.status,
        "message": turn.message,
        "attachments": [attachment_json(part) for part in turn.attachments],
        "answer": _answer(turn.status, turn.answer, error),
        "warnings": list(turn.warnings),
        "error": error,
        "cut_off": turn.cut_off,
        "rating": turn.rating,
        "build": turn.build,
        "usage": cast(shapes.UsageJson, usage_json(turn.usage)),
        "started": turn.started,
        "ended": turn.ended,
    }


def _task(task: Task) -> shapes.TaskJson:
    return {
        "id": task.id,
        "title": task.title,
        "agent": task.agent,
        "status": task.status,
        "run_at": iso_instant(task.run_at),
        "result": error_text(task.status, None) if task.status in ("failed", "cancelled") else task.result,
        "trace_id": task.trace_id,
    }
