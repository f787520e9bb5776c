"""Whether the records of a chat file fit together, so that whatever is imported can be opened."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct, convert

from studio.journal.history import Part, Request
from studio.journal.places import key_of
from studio.journal.records import Step, Turn
from studio.journal.sharing.bundle import Bundle
from studio.journal.usage import Usage

DEEPEST = 200
_LATEST = 32_000_000_000  # the year 2984; some platforms cannot show a later time
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_KEY = re.compile(rf"(?:\.[\w-]{{1,64}}){{0,{DEEPEST}}}", re.ASCII)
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
        span = step.span
        _need(span.trace_id in turns and _KEY.fullmatch(key_of(span.id)), "a step belongs to no turn")
        _need(span.parent_id in steps if span.parent_id else span.kind == "agent", f"{span.id} lacks its parent")
        _check_figures(span.id, span.usage, span.started, span.ended)
        if span.kind == "model":
            _check_model_call(step, turns[span.trace_id], bundle, steps)
        else:
            _need(not re.search(r"\.m\d+$", span.id), f"{span.id} is not a model call")
        if span.kind == "agent":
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


def _check_figures(subject: str, usage: Usage | None, *times: float | None) -> None:
    _need(all(0 <= (time or 0) <= _LATEST for time in times), f"{subject} has an impossible time")
    amounts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cost or 0) if usage else ()
    _need(all(0 <= amount < 1e15 for amount in amounts), f"{subject} has impossible usage")


def _need(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
