"""The text of a case that says what a chat did."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from studio.analysis.edits.yaml.writer import Writer, inline
from studio.core.messages import Attachment, Message
from studio.core.step_path import ROOT
from studio.evals.attached_files import saved_path
from studio.evals.edited import acted_parts, is_mocked, is_users_answer
from studio.evals.recording import RecordedStep, RecordedTurn, steps_in
from studio.project.yaml.tree import Mapping, Node, Sequence, node_of
from studio.util.wording import first_few, one_line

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
    """Write the YAML of a case that repeats the chat, and expects its hand-offs and calls."""
    header = _HEADER
    if edits := acted_parts(turns):
        header += f"\n# Edited by hand in that chat: {one_line(first_few(edits), 400)}."
        header += "\n# So `expect` says what the agents should do. Record the test to see whether they do."
    return written_case(case_keys(agent, caller, turns), header)


def written_case(keys: dict[str, Any], header: str) -> str:
    """Write the keys of a case as YAML, below a comment."""
    return f"{header}{Writer().lines(_compact(node_of(keys)), 0)}\n"


def case_keys(agent: str | None, caller: Caller, turns: list[RecordedTurn]) -> dict[str, Any]:
    """Give the keys of the case that `case_text` writes."""
    keys = {
        "agent": agent,
        "inputs": caller.inputs,
        "now": _first_clock_reading(turns),
        "unattended": caller.unattended,
        "earlier_messages": [_earlier_message(message) for message in caller.earlier_messages],
        "mocks": _mocks(turns),
    }
    written_turns = [
        _without_empty(
            {
                "message": message,
                "attachments": _paths(turn.steps[ROOT].attachments),
                "answers": list(_answers(turn)),
                "expect": _expect(turn),
            }
        )
        for message, turn in zip(caller.messages, turns, strict=True)
    ]
    case = _without_empty(keys)
    case |= written_turns[0] if len(written_turns) == 1 else {"turns": written_turns}
    return case


def results_as_mocks(turns: list[RecordedTurn]) -> list[dict[str, Any]]:
    """Write a mock for each call of a flow, an MCP tool or an API, so that a case needs no recording to answer them."""
    calls = [step for step in steps_in(turns) if (step.detail.effect and not step.detail.route) or is_mocked(step)]
    last_of = {repr(_call(call)): call for call in calls}
    # A call with more fixed arguments comes first, since a mock also answers calls that have others.
    calls.sort(key=lambda call: -len(_call(call).get("with", ())))
    return [_mock(call, once=call is not last_of[repr(_call(call))]) for call in calls]


def answer_check(answer: str, turns: int) -> str:
    """Write a `contains` for the end of the case's last `expect`.

    It is a comment, because a live model words its answer anew.
    """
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


def _earlier_message(message: Message) -> dict[str, Any]:
    return _without_empty({message.role: message.text, "attachments": _paths(message.attachments)})


def _paths(attachments: tuple[Attachment, ...]) -> list[str]:
    return list(map(saved_path, attachments))


def _without_empty(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _compact(node: Node, key: str = "") -> Node:
    """Put the inputs on one line, and each entry of a list too."""
    if isinstance(node, Mapping):
        node.flow = key in ("inputs", "mocks", "answers", "went_to", "called")
        if not node.flow:
            for name, value in node.merged().values():
                _compact(value, name.value)
    elif isinstance(node, Sequence):
        for item in node.items:
            _compact(item, key)
    return node


def _first_clock_reading(turns: list[RecordedTurn]) -> str | None:
    for step in steps_in(turns):
        is_built_in = step.name == "current_datetime" and not step.detail.flow
        if is_built_in and step.status == "done" and not step.detail.replaced:
            reading: str = step.output
            return reading
    return None


def _mocks(turns: list[RecordedTurn]) -> list[dict[str, Any]]:
    """Write a mock for each result that the author edited.

    The tool's earlier calls get mocks too, or one of them could take that result.
    """
    calls = [step for step in steps_in(turns) if step.kind == "tool" and (is_mocked(step) or _was_started(step))]
    last_mocked = {call.name: index for index, call in enumerate(calls) if is_mocked(call)}
    counts = Counter(call.name for call in calls)
    mocks = []
    for index, call in enumerate(calls):
        is_real_hand_off = call.detail.route and not is_mocked(call)
        if index > last_mocked.get(call.name, -1) or is_real_hand_off:
            continue
        mocks.append(_mock(call, once=counts[call.name] > 1))
    return mocks


def _mock(call: RecordedStep, *, once: bool) -> dict[str, Any]:
    mock = _call(call)
    if call.status == "done":
        mock["returns"] = call.output
    else:
        mock["fails"] = call.detail.error
    if once:
        mock["once"] = True
    return mock


def _was_started(call: RecordedStep) -> bool:
    return not call.detail.decision and call.status != "skipped"


def _answers(turn: RecordedTurn) -> Iterator[Any]:
    """Write the user's answers.

    Where several agents asked, each answer names its agent, since parallel ones need not ask in the same order twice.
    """
    asked = [(turn.steps[path.parent].name, step) for path, step in turn.steps.items() if is_users_answer(step)]
    several_asked = len({agent for agent, _ in asked}) > 1
    for agent, step in asked:
        answer = dict(step.output) if step.kind == "hook" else {"text": step.output}
        answer.pop("decided_by", None)  # a test decides under its own name
        if step.attachments:
            answer = _without_empty(answer | {"attachments": _paths(step.attachments)})
        if several_asked:
            yield {"about": agent, **answer}
        else:
            first, *others = answer.values()
            yield first if isinstance(first, str) and not others else answer


def _expect(turn: RecordedTurn) -> dict[str, Any]:
    visits = []
    calls = []
    for path, step in turn.steps.items():
        if step.kind == "agent" and not path.is_root:
            visits.append({"name": step.name, "route": step.detail.route})
        elif step.detail.route == "delegate_task" and step.status == "done":
            visits.append({"name": step.input["target_agent"], "route": "delegate_task"})
        elif step.kind == "tool" and (step.detail.effect or is_mocked(step) or step.status in ("blocked", "denied")):
            ending = {"status": step.status} if step.status in ("blocked", "denied", "failed") else {}
            calls.append(_call(step) | ending)
    expected = _without_empty({"went_to": _distinct(visits), "called": _distinct(calls)})
    status = turn.steps[ROOT].status
    if status == "done" and expected:
        return expected
    return {"status": status if status in ("done", "waiting") else "failed", **expected}


def _distinct(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list({repr(entry): entry for entry in entries}.values())


def _call(step: RecordedStep) -> dict[str, Any]:
    """Write the entry that matches a call. Free text is left out of `with`, since a live model words it anew."""
    entry: dict[str, Any] = {"name": step.name}
    if fixed := {name: value for name, value in step.input.items() if _is_number_or_word(value)}:
        entry["with"] = fixed
    return entry


def _is_number_or_word(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= _LONGEST_ARGUMENT and " " not in value
    return isinstance(value, int | float)
