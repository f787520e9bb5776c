"""Whether the records of a chat file fit together, so that whatever is imported can be opened."""

import re
from collections.abc import Mapping

from studio.core.messages import HistoryItem, Message, StepRef
from studio.core.records import Turn
from studio.core.steps import AgentRun, Approval, HookCall, ModelCall, Step, ToolCall
from studio.core.usage import Usage
from studio.traces.export.bundle import Bundle

DEEPEST = 200
_LATEST = 32_000_000_000  # the year 2984; some platforms cannot show a later time
_SPAN_KINDS = {AgentRun: "agent", ModelCall: "model", ToolCall: "tool", HookCall: "hook", Approval: "hook"}
_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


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
        _check_history(turn.tail, turn, bundle, steps)
    for step in bundle.steps:
        _check_step(step, turns, bundle, steps)


def _check_step(step: Step, turns: Mapping[str, Turn], bundle: Bundle, steps: Mapping[str, Step]) -> None:
    span, path = step.span, step.path
    turn = turns.get(span.trace_id)
    if turn is None or not (path.is_root or _ID.fullmatch(path.name)) or path.depth > DEEPEST:
        raise ValueError("a step belongs to no turn")
    _need(span.kind == _SPAN_KINDS[type(step)], f"{span.id} is of two kinds")
    _need(span.kind == "agent" if path.is_root else span.parent_id in steps, f"{span.id} lacks its parent")
    _check_figures(span.id, span.usage, span.started, span.ended)
    if isinstance(step, ModelCall):
        _check_model_call(step, turn, bundle, steps)
    else:
        _need(path.model_iteration is None, f"{span.id} is not a model call")


def _check_model_call(step: ModelCall, turn: Turn, bundle: Bundle, steps: Mapping[str, Step]) -> None:
    span, request = step.span, step.input
    if request.follows:
        before = steps[turn.id + request.follows].span if turn.id + request.follows in steps else None
        follows = (
            before and (before.kind, before.parent_id) == ("model", span.parent_id) and before.sort_key < span.sort_key
        )
        _need(follows, f"the request before {span.id} is missing")
    _need(request.follows or request.system is not None, f"{span.id} lacks its prompt")
    _need(0 <= request.earlier < turn.number, f"{span.id} follows a later turn")
    _check_history(request.add, turn, bundle, steps)
    _need(step.output or span.status != "done", f"{span.id} lacks its reply")


def _check_history(items: list[HistoryItem], turn: Turn, bundle: Bundle, steps: Mapping[str, Step]) -> None:
    missing = f"a message of turn {turn.number} is missing"
    for item in items:
        if isinstance(item, Message):
            continue
        number = turn.number if item.turn is None else item.turn
        _need(1 <= number <= turn.number, missing)
        if isinstance(item, StepRef):
            step = steps.get(bundle.turns[number - 1].id + item.path)
            _need(isinstance(step, ToolCall) or (isinstance(step, ModelCall) and step.output), missing)


def _check_figures(subject: str, usage: Usage | None, began: float, ended: float | None) -> None:
    if not (0 <= began <= _LATEST and 0 <= (ended or 0) <= _LATEST):
        raise ValueError(f"{subject} has an impossible time")
    if usage:
        amounts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cost or 0)
        _need(all(0 <= amount < 1e15 for amount in amounts), f"{subject} has impossible usage")


def _need(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
