"""Whether the records of a chat file fit together, so that whatever is imported can be opened."""

import re
from collections.abc import Mapping
from hashlib import sha256

from studio.core.follow_ups import RunRef
from studio.core.messages import HistoryItem, Message, StepRef
from studio.core.records import Span, Turn
from studio.core.step_path import depth_of, model_iteration_of, name_of, parent_id_of, trace_id_of
from studio.core.steps import AgentRun, Approval, HookCall, ModelCall, Step, ToolCall
from studio.core.usage import Usage
from studio.store.attachments import attachments_in
from studio.traces.export.bundle import Bundle
from studio.util.lazy import lazy_pattern

MAX_DEPTH = 200
_MAX_TIME = 32_000_000_000  # the year 2984; some platforms cannot show a later time
_SPAN_KINDS = {AgentRun: "agent", ModelCall: "model", ToolCall: "tool", HookCall: "hook", Approval: "hook"}
_ID = lazy_pattern(r"[\w-]{1,64}", re.ASCII)


def check(bundle: Bundle) -> None:
    """Check that the records fit together. Raises ValueError, which names the first problem."""
    chat = bundle.chat
    turns = {turn.id: turn for turn in bundle.turns}
    steps = {step.span.id: step for step in bundle.steps}
    _require(all(map(_ID.fullmatch, [chat.id, *turns])), "an id is not valid")
    _require(len(turns) == len(bundle.turns) and len(steps) == len(bundle.steps), "an id comes twice")
    _check_figures("the chat", None, chat.created, chat.updated)
    for number, turn in enumerate(bundle.turns, 1):
        _require(turn.chat_id == chat.id and turn.number == number, f"turn {number} is missing")
        _check_figures(f"turn {number}", turn.usage, turn.started, turn.ended)
        _check_history(turn.tail, turn, bundle, steps)
        for kept in turn.follow_ups.histories:
            _check_kept_run(kept.latest, turn, bundle, steps)
    for step in bundle.steps:
        _check_step(step, turns, bundle, steps)
    _check_attachments(bundle)


def _check_attachments(bundle: Bundle) -> None:
    """Check that the file holds each attachment's bytes. A digest alone would show another chat's file."""
    digests = {sha256(data).hexdigest() for data in bundle.blobs.values()}
    for part in attachments_in(bundle.turns, bundle.steps):
        _require(part.name.strip(".") and not {"/", "\\"} & set(part.name), "an attachment's name is not valid")
        _require(part.blob.sha256 in digests, f"the attachment “{part.name}” is missing or altered")


def _check_step(step: Step, turns: Mapping[str, Turn], bundle: Bundle, steps: Mapping[str, Step]) -> None:
    span = step.span
    name = name_of(span.id)
    turn = turns.get(trace_id_of(span.id))
    is_root = span.id in turns
    if turn is None or not (is_root or _ID.fullmatch(name)) or depth_of(span.id) > MAX_DEPTH:
        raise ValueError("a step belongs to no turn")
    if span.kind != _SPAN_KINDS[type(step)]:
        raise ValueError(f"{span.id} is of two kinds")
    if not (span.kind == "agent" if is_root else parent_id_of(span.id) in steps):
        raise ValueError(f"{span.id} lacks its parent")
    _check_figures(span.id, span.usage, span.started, span.ended)
    if isinstance(step, ModelCall):
        _check_model_call(step, turn, bundle, steps)
        return
    if isinstance(step, AgentRun):
        _check_kept_run(step.continues, turn, bundle, steps)
    if not is_root and model_iteration_of(name) is not None:
        raise ValueError(f"{span.id} is not a model call")


def _check_model_call(step: ModelCall, turn: Turn, bundle: Bundle, steps: Mapping[str, Step]) -> None:
    span = step.span
    request = step.input
    if request.follows:
        before = steps.get(turn.id + request.follows)
        if before is None or not _is_earlier_call(before.span, span):
            raise ValueError(f"the request before {span.id} is missing")
    elif request.system is None:
        raise ValueError(f"{span.id} lacks its prompt")
    if not 0 <= request.earlier < turn.number:
        raise ValueError(f"{span.id} follows a later turn")
    _check_kept_run(request.continues, turn, bundle, steps)
    _check_history(request.add, turn, bundle, steps)
    if span.status == "done" and not step.output:
        raise ValueError(f"{span.id} lacks its reply")


def _is_earlier_call(earlier: Span, span: Span) -> bool:
    is_in_same_run = parent_id_of(earlier.id) == parent_id_of(span.id)
    return earlier.kind == "model" and is_in_same_run and earlier.sort_key < span.sort_key


def _check_history(items: list[HistoryItem], turn: Turn, bundle: Bundle, steps: Mapping[str, Step]) -> None:
    """Check that each reference in a list of messages leads to a stored message."""
    for item in items:
        if isinstance(item, Message):
            continue
        number = turn.number if item.turn is None else item.turn
        is_stored = 1 <= number <= turn.number
        if is_stored and isinstance(item, StepRef):
            step = steps.get(bundle.turns[number - 1].id + item.path)
            is_stored = step.output is not None if isinstance(step, ModelCall) else isinstance(step, ToolCall)
        if not is_stored:
            raise ValueError(f"a message of turn {turn.number} is missing")


def _check_kept_run(run: RunRef | None, turn: Turn, bundle: Bundle, steps: Mapping[str, Step]) -> None:
    if run:
        missing = f"a run that turn {turn.number} goes on from is missing"
        _require(1 <= run.turn <= turn.number, missing)
        _require(isinstance(steps.get(bundle.turns[run.turn - 1].id + run.path), AgentRun), missing)


def _check_figures(subject: str, usage: Usage | None, began: float, ended: float | None) -> None:
    if not (0 <= began <= _MAX_TIME and 0 <= (ended or 0) <= _MAX_TIME):
        raise ValueError(f"{subject} has an impossible time")
    if usage:
        for amount in (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cost or 0):
            if not 0 <= amount < 1e15:
                raise ValueError(f"{subject} has impossible usage")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
