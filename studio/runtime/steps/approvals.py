"""A person's approval of one tool call. It holds only for the tool as it was when they were asked."""

from collections.abc import Iterable, Sequence
from functools import partial
from hashlib import sha256
from itertools import count
from typing import Any

from msgspec import json

from studio.core import step_path
from studio.core.records import Decision, Detail, Question, Step
from studio.runtime.flows.values import plain, recordable
from studio.runtime.tools.questions import ask_approval, decision_of
from studio.runtime.tools.tool import Call, Tool
from studio.runtime.turn.state import TurnContext

OUTDATED = "outdated"  # the `decision` of an approval that was given, and that no longer covers its call
_UNUSED = "unused"  # that of one whose call could no longer be made when it came


async def approve(call: Call, reasons: Sequence[str]) -> dict[str, Any]:
    """Give the arguments that the user approved, which they may have edited. A denial raises StepFailed."""
    run, tool = call.run, call.tool
    arguments = plain(call.arguments)
    why_again = ""
    for attempt in count():
        place = call.place("approval").again(attempt)
        defaults = _defaults(call, arguments)
        text = " ".join(filter(None, [f"Allow {run.agent.name} to call {tool.name}?", why_again, *reasons]))
        question = Question(
            id=place.under(run.step.span.id),
            kind="approval",
            agent=run.agent.name,
            question=text,
            tool=tool.name,
            arguments=arguments | defaults,
            defaults=defaults or None,
        )
        step = await ask_approval(
            run,
            place,
            question,
            arguments,
            detail=partial(_fingerprint, call),
            check=tool.check,
            standing=_standing_decision(call, place.under(run.key)),
        )
        _outdate_if_changed(call, step)
        if step.detail.decision != OUTDATED:
            return _edited(decision_of(step).arguments, arguments)
        arguments = _edited(step.output.get("arguments"), arguments)
        why_again = step.detail.error or ""
    raise AssertionError("unreachable")


def mark_unused_approvals(context: TurnContext) -> None:
    """Put on record each approval that came for a call which today's project no longer makes."""
    for question_id, answer in context.answers.items():
        step = context.executor.finished(step_path.key_of(question_id))
        if step and isinstance(answer, Decision) and answer.decision == "approve":
            step.detail.decision = _UNUSED
            step.span.summary = f"{step.input['tool']} was approved, but did not run"
            context.executor.changed(step)


def unused_approvals(steps: Iterable[Step]) -> str | None:
    """Say that nothing ran for those approvals. The model's answer cannot be trusted to."""
    tools = [step.input["tool"] for step in steps if step.detail.decision == _UNUSED]
    if not tools:
        return None
    return f"Nothing ran for your approval of {', '.join(tools)}: its agent or its tool has changed or is gone."


def _edited(edit: dict[str, Any] | None, arguments: dict[str, Any]) -> dict[str, Any]:
    return arguments if edit is None else edit


def _defaults(call: Call, arguments: dict[str, Any]) -> dict[str, Any]:
    secrets = call.run.context.services.secrets
    return {name: recordable(value, secrets) for name, value in call.tool.defaults.items() if name not in arguments}


def _standing_decision(call: Call, key: str) -> Decision | None:
    """Nobody is asked about a call that will only get its recorded result, unless they chose to rerun the question."""
    rerun = call.run.context.turn.rerun
    return Decision("approve") if rerun and call.original and key != rerun.step else None


def _fingerprint(call: Call) -> Detail:
    tool = call.tool
    original = call.original.span.id if call.original else None
    return Detail(code=tool.code() if tool.code else None, schema=_schema_digest(tool), original=original)


def _schema_digest(tool: Tool) -> str:
    return sha256(json.encode([tool.schema, tool.bindings], order="sorted")).hexdigest()[:12]


def _outdate_if_changed(call: Call, step: Step) -> None:
    executor = call.run.context.executor
    if step.detail.decision != "approved" or not executor.interceptor.live or call.original:
        return
    if change := _change_since(step.detail, call.tool):
        step.detail.decision, step.detail.error = OUTDATED, change
        step.span.summary = f"{call.tool.name} did not run, and is asked about again"
        executor.end(step, "skipped")


def _change_since(asked: Detail, tool: Tool) -> str | None:
    """An approval that was stored without digests has nothing to compare, and stands."""
    if asked.original:
        return "Nobody has approved it yet."
    if asked.schema and asked.schema != _schema_digest(tool):
        return "Its parameters have changed since you were asked, so nothing ran."
    if asked.code and tool.code and asked.code != tool.code():
        return "Its code has changed since you were asked, so nothing ran."
    return None
