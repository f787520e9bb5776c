"""Questions and approvals: steps whose result comes from a person, or from the calling agent."""

from collections.abc import Callable
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from studio.agents.arguments import ArgumentError
from studio.core.events import Asked
from studio.core.records import Answer, Decision, Detail, Question, Step
from studio.core.step_path import PathSegment, origin_of
from studio.core.summaries import note_decision
from studio.runtime.flows.values import recordable
from studio.runtime.steps.signals import StepFailed, Suspended
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import Run

MAX_ANSWERS = 3


async def ask_user(call: Call) -> Any:
    run, step, arguments = call.run, call.step, call.arguments
    asks = run.spec.asks
    if asks is not None and _answers_given(run, call.key, asks) >= MAX_ANSWERS:
        raise StepFailed("limited", f"You have had your {MAX_ANSWERS} answers. Go on, and say what you still lack.")
    options = tuple(arguments.get("options", ()))
    multi_select = bool(options) and arguments.get("multi_select", False)
    question = Question(
        step.span.id, "question", run.agent.name, arguments["question"], options, None, None, multi_select
    )
    step.detail.asks = asks
    return recordable(_wait_for_answer(run, step, question), run.context.services.secrets)


async def ask_approval(
    run: Run,
    place: PathSegment,
    question: Question,
    arguments: dict[str, Any] | None = None,
    *,
    detail: Callable[[], Detail] = Detail,
    check: Callable[[dict[str, Any]], object] = dict,
    standing: Decision | None = None,
) -> Step:
    """Give the finished step of an approval. Edited arguments that fail `check` leave it open.

    With a `standing` decision, nobody is asked.
    """

    async def work(step: Step) -> None:
        answer: Answer
        if standing and step.detail.question is None:
            answer, step.span.kept = standing, True
        elif run.context.chat.unattended:
            answer = Decision("deny", "Nobody can be asked for approval here.")
        else:
            answer = _wait_for_answer(run, step, question)
        if not isinstance(answer, Decision):
            answer = Decision("deny", answer if isinstance(answer, str) else ", ".join(answer))
        if answer.decision == "approve" and answer.arguments is not None:
            edited = _without_defaults(answer.arguments, step.detail.question)
            try:
                check(edited)
            except ArgumentError as error:
                run.context.refusal = f"{question.tool} still waits for approval. In the edited arguments, {error}."
                raise Suspended from None
            answer = replace(answer, arguments=edited)
        step.output = recordable(answer, run.context.services.secrets)
        note_decision(step)

    executor, key = run.context.executor, place.under(run.key)
    if step := executor.finished(key):
        return step
    given = {"tool": question.tool, "arguments": arguments}
    return await executor.perform(
        run.begin(key, place.rank, "hook", "approval", given, detail(), question.tool or ""), work
    )


def decision_of(approval: Step) -> Decision:
    """Give the decision of a step that approves. Any other raises StepFailed."""
    if approval.span.status != "done":
        raise StepFailed("skipped", "It was never approved, so it did not run.")
    decision = convert(approval.output, Decision)
    if decision.decision != "approve":
        said = f" They said: {decision.reason}" if decision.reason else ""
        raise StepFailed("denied", f"The user did not approve this, so it did not go ahead.{said}")
    return decision


def _without_defaults(arguments: dict[str, Any], asked: Question | None) -> dict[str, Any]:
    """A default that comes back as it was shown is no edit, and what was shown may be only its JSON form."""
    defaults = (asked.defaults if asked else None) or {}
    return {name: value for name, value in arguments.items() if name not in defaults or value != defaults[name]}


def _answers_given(run: Run, key: str, asks: str) -> int:
    steps = run.context.executor.subtree(origin_of(key, asks)).values()
    return sum(step.detail.asks == asks and step.span.status == "done" for step in steps)


def _wait_for_answer(run: Run, step: Step, question: Question) -> Answer:
    is_new = step.detail.question is None
    if is_new:
        step.detail.question = question
    if (answer := run.context.answers.pop(question.id, None)) is not None:
        return answer
    if is_new and step.detail.asks is None:
        run.context.emit(Asked(question))
    raise Suspended
