"""Whether the records of a chat file fit together, so that whatever is imported can be opened."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, convert

from studio.core.records import Step, Turn
from studio.core.usage import Usage
from studio.store.history import Part, Request
from studio.traces.export.bundle import Bundle

DEEPEST = 200
_LATEST = 32_000_000_000  # the year 2984; some platforms cannot show a later time
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_MODEL_PLACE = re.compile(r"m\d+")
_REFERENCE = re.compile(r"([1-9]\d{0,8})?(\..+)", re.ASCII)


class _Function(Struct):
    name: str
    arguments: str


class _Call(Struct):
    id: str
    function: _Function


class MessageShape(Struct):
    role: str
    content: str | list[Any] | None = None
    tool_calls: list[_Call] = []


def check(bundle: Bundle) -> None:
    """Raises ValueError, which names the first fault."""
    chat, turns = bundle.chat, {turn.id: turn for turn in bundle.turns}
    steps = {step.span.id: step for step in bundle.steps}
    _need(all(map(_ID.fullmatch, [chat.id, *turns])), "an id is not valid")
    _need((len(turns), len(steps)) == (len(bundle.turns), len(bundle.steps)), "an id comes twice")
    _check_figures("the chat", None, chat.created, chat.updated)
    for number, turn in enumerate(bundle.turns, 1):
        _need((turn.chat_id, turn.number) == (chat.id, number), f"turn {number} is missing")
        _check_figures(f"turn {number}", turn.usage, turn.started, turn.ended)
        _check_parts(turn.tail, turn, bundle, steps)
    for step in bundle.steps:
        _check_step(step, turns, bundle, steps)


def _check_step(step: Step, turns: Mapping[str, Turn], bundle: Bundle, steps: Mapping[str, Step]) -> None:
    span = step.span
    turn, (parent_id, dot, place) = turns.get(span.trace_id), span.id.rpartition(".")
    if turn is None or not _ID.fullmatch(place) or span.id.count(".") > DEEPEST:
        raise ValueError("a step belongs to no turn")
    if not (parent_id in steps if dot else span.kind == "agent"):
        raise ValueError(f"{span.id} lacks its parent")
    _check_figures(span.id, span.usage, span.started, span.ended)
    if span.kind == "model":
        _check_model_call(step, turn, bundle, steps)
    elif dot and _MODEL_PLACE.fullmatch(place):
        raise ValueError(f"{span.id} is not a model call")
    elif span.kind == "agent":
        convert([step.input, step.output], list[str | None])


def _check_model_call(step: Step, turn: Turn, bundle: Bundle, steps: Mapping[str, Step]) -> None:
    span, request = step.span, convert(step.input, Request)
    if request.follows:
        before = steps[turn.id + request.follows].span if turn.id + request.follows in steps else None
        follows = before and (before.kind, before.parent_id) == ("model", span.parent_id) and before.rank < span.rank
        _need(follows, f"the request before {span.id} is missing")
    _need(request.follows or request.system is not None, f"{span.id} lacks its prompt")
    _need(0 <= request.earlier < turn.number, f"{span.id} follows a later turn")
    _check_parts(request.add, turn, bundle, steps)
    if step.output is not None or span.status == "done":
        convert(step.output, MessageShape)


def _check_parts(parts: list[Part], turn: Turn, bundle: Bundle, steps: Mapping[str, Step]) -> None:
    for part in parts:
        if not isinstance(part, str):
            convert(part, MessageShape)
            continue
        missing = f"a message of turn {turn.number} is missing"
        match = _REFERENCE.fullmatch(part)
        if not match or (number := int(match[1] or turn.number)) > turn.number:
            raise ValueError(missing)
        step = steps.get(bundle.turns[number - 1].id + match[2])
        _need(match[2] == ".note" or (step and (step.span.kind != "model" or step.output)), missing)


def _check_figures(subject: str, usage: Usage | None, began: float, ended: float | None) -> None:
    if not (0 <= began <= _LATEST and 0 <= (ended or 0) <= _LATEST):
        raise ValueError(f"{subject} has an impossible time")
    if usage:
        amounts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cost or 0)
        _need(all(0 <= amount < 1e15 for amount in amounts), f"{subject} has impossible usage")


def _need(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
