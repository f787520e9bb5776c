"""Questions and approvals: steps whose result comes from a person, or from the calling agent."""

from collections.abc import Callable
from typing import Any

from msgspec import convert

from studio.journal.events import Asked
from studio.journal.places import Place, origin_of
from studio.journal.records import Answer, Decision, Detail, Question, Step
from studio.journal.summaries import note_decision
from studio.project.arguments import ArgumentError
from studio.runtime.flows.values import recordable
from studio.runtime.run import Run
from studio.runtime.signals import StepFailed, Suspended
from studio.runtime.tools.tool import Call

MAX_ANSWERS = 3


async def ask_user(call: Call) -> Any:
    run, step, arguments = call.run, call.step, call.arguments
    asks = run.brief.asks
    if asks is not None and _answers_given(run, call.key, asks) >= MAX_ANSWERS:
        raise StepFailed("limited", f"You have had your {MAX_ANSWERS} answers. Go on, and say what you still lack.")
    options = tuple(arguments.get("options", ()))
    multi_select = bool(options) and arguments.get("multi_select", False)
    question = Question(
        step.span.id, "question", run.agent.name, arguments["question"], options, None, None, multi_select
    )
    step.detail.asks = asks
    return recordable(_wait_for_answer(run, step, question), run.execution.services.secrets)


async def approval(
    run: Run,
    place: Place,
    tool: str,
    text: str,
    arguments: dict[str, Any] | None,
    check: Callable[[dict[str, Any]], object] = dict,
) -> Decision:
    """The user's approval. Anything else raises StepFailed. Edited arguments that fail `check` leave it open."""

    async def work(step: Step) -> None:
        question = Question(step.span.id, "approval", run.agent.name, text, (), tool, arguments)
        if run.execution.chat.unattended:
            answer: Answer = Decision("deny", "Nobody can be asked for approval here.")
        else:
            answer = _wait_for_answer(run, step, question)
        if not isinstance(answer, Decision):
            answer = Decision("deny", answer if isinstance(answer, str) else ", ".join(answer))
        if answer.decision == "approve" and answer.arguments is not None:
            try:
                check(answer.arguments)
            except ArgumentError as error:
                run.execution.refusal = f"{tool} still waits for approval. In the edited arguments, {error}."
                raise Suspended from None
        step.output = recordable(answer, run.execution.services.secrets)
        note_decision(step)

    gate, key = run.execution.gate, place.under(run.key)
    given = {"tool": tool, "arguments": arguments}
    step = gate.finished(key) or await gate.perform(
        run.begin(key, place.rank, "hook", "approval", given, Detail(), tool), work
    )
    if step.span.status != "done":
        raise StepFailed("skipped", "It was never approved, so it did not run.")
    decision = convert(step.output, Decision)
    if decision.decision != "approve":
        said = f" They said: {decision.reason}" if decision.reason else ""
        raise StepFailed("denied", f"The user did not approve this, so it did not go ahead.{said}")
    return decision


def _answers_given(run: Run, key: str, asks: str) -> int:
    steps = run.execution.gate.subtree(origin_of(key, asks)).values()
    return sum(step.detail.asks == asks and step.span.status == "done" for step in steps)


def _wait_for_answer(run: Run, step: Step, question: Question) -> Answer:
    is_new = step.detail.question is None
    if is_new:
        step.detail.question = question
    if (answer := run.execution.answers.pop(question.id, None)) is not None:
        return answer
    if is_new and step.detail.asks is None:
        run.execution.emit(Asked(question))
    raise Suspended
