"""The text of a case that says what a chat did."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from studio.analysis.edits.refactor.plan import first_few
from studio.analysis.edits.yaml.writer import Writer, inline
from studio.core.messages import Message
from studio.core.step_path import ROOT
from studio.evals.edited import acted_parts, is_mocked, is_users_answer
from studio.evals.recording import RecordedStep, RecordedTurn
from studio.project.yaml.tree import Mapping, Node, Sequence, node_of
from studio.util.wording import one_line

_HEADER = "# Saved from a chat. Change `expect` freely; after any other change, record it again."
_LONGEST_ARGUMENT = 40
_QUOTED_ANSWER = 80


class Caller(Struct, frozen=True):
    """What a chat's caller gave."""

    inputs: dict[str, Any]
    messages: list[str]  # one for each turn
    earlier_messages: list[Message]
    unattended: bool


def case_text(agent: str | None, caller: Caller, turns: list[RecordedTurn]) -> str:
    head = {
        "agent": agent,
        "inputs": caller.inputs,
        "now": next(_clock_readings(turns), None),
        "unattended": caller.unattended,
        "earlier_messages": [{message.role: message.text} for message in caller.earlier_messages],
        "mocks": _mocks(turns),
    }
    written = [
        {"message": message, "answers": list(_answers(turn)), "expect": _expect(turn)}
        for message, turn in zip(caller.messages, turns, strict=True)
    ]
    parts = [{key: value for key, value in turn.items() if value} for turn in written]
    whole = {key: value for key, value in head.items() if value} | (parts[0] if len(parts) == 1 else {"turns": parts})
    header = _HEADER
    if acted := acted_parts(turns):
        header += f"\n# Edited by hand in that chat: {one_line(first_few(acted), 400)}."
        header += "\n# So `expect` says what the agents should do. Record the test to see whether they do."
    return f"{header}{Writer().lines(_compact(node_of(whole)), 0)}\n"


def answer_check(answer: str, turns: int) -> str:
    """Lines for the end of the case, in its last `expect`. They are a comment: a live model words its answer anew."""
    opening = " ".join(answer.split())
    if not opening:
        return ""
    if len(opening) > _QUOTED_ANSWER:
        opening = opening[: _QUOTED_ANSWER + 1].rsplit(" ", 1)[0]
    margin = " " * (2 if turns == 1 else 6)
    return (
        f"{margin}# To check the answer, remove the next # and keep only the words that any right answer has.\n"
        f"{margin}# contains: {inline(node_of(opening), flow=True)}\n"
    )


def _compact(node: Node, key: str = "") -> Node:
    """Inputs take one line, and so does each entry of a list."""
    if isinstance(node, Mapping):
        node.flow = key in ("inputs", "mocks", "answers", "went_to", "called")
        for name, value in () if node.flow else node.merged().values():
            _compact(value, name.value)
    elif isinstance(node, Sequence):
        for item in node.items:
            _compact(item, key)
    return node


def _clock_readings(turns: list[RecordedTurn]) -> Iterator[str]:
    for step in (step for turn in turns for step in turn.steps.values()):
        if (step.name, step.status) == ("current_datetime", "done") and not (step.detail.flow or step.detail.replaced):
            yield step.output


def _mocks(turns: list[RecordedTurn]) -> list[dict[str, Any]]:
    """A tool's calls before its last mocked one get mocks too, or one of them could take that one's result."""
    steps = (step for turn in turns for step in turn.steps.values() if step.kind == "tool")
    calls = [call for call in steps if is_mocked(call) or not (call.detail.decision or call.status == "skipped")]
    last = {call.name: index for index, call in enumerate(calls) if is_mocked(call)}
    counts = Counter(call.name for call in calls)
    return [
        _call(call)
        | ({"returns": call.output} if call.status == "done" else {"fails": call.detail.error})
        | ({"once": True} if counts[call.name] > 1 else {})
        for index, call in enumerate(calls)
        if index <= last.get(call.name, -1) and (is_mocked(call) or not call.detail.route)
    ]


def _answers(turn: RecordedTurn) -> Iterator[Any]:
    """With several, each says whose it is, since parallel agents need not ask in the same order twice."""
    asked = [(turn.steps[key.parent].name, step) for key, step in turn.steps.items() if is_users_answer(step)]
    is_one_asker = len({agent for agent, _ in asked}) == 1
    for agent, step in asked:
        answer = dict(step.output) if step.kind == "hook" else {"text": step.output}
        if not is_one_asker:
            yield {"about": agent, **answer}
        else:
            (first, *others) = answer.values()
            yield first if isinstance(first, str) and not others else answer


def _expect(turn: RecordedTurn) -> dict[str, Any]:
    visits, calls = [], []
    for key, step in turn.steps.items():
        if key and step.kind == "agent":
            visits.append({"name": step.name, "route": step.detail.route})
        elif step.detail.route == "delegate_task" and step.status == "done":
            visits.append({"name": step.input["target_agent"], "route": "delegate_task"})
        elif step.kind == "tool" and (step.detail.effect or is_mocked(step) or step.status in ("blocked", "denied")):
            ending = {"status": step.status} if step.status in ("blocked", "denied", "failed") else {}
            calls.append(_call(step) | ending)
    expected: dict[str, Any] = {
        key: list({repr(entry): entry for entry in entries}.values())
        for key, entries in {"went_to": visits, "called": calls}.items()
        if entries
    }
    status = turn.steps[ROOT].status
    if status == "done" and expected:
        return expected
    return {"status": status if status in ("done", "waiting") else "failed", **expected}


def _call(step: RecordedStep) -> dict[str, Any]:
    """Free text is left out of `with`, since a live model words it anew each time."""
    fixed = {
        name: value
        for name, value in step.input.items()
        if isinstance(value, int | float)
        or (isinstance(value, str) and len(value) <= _LONGEST_ARGUMENT and " " not in value)
    }
    return {"name": step.name} | ({"with": fixed} if fixed else {})
