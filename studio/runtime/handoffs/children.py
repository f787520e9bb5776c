"""The one mechanism: a child run, with a fresh history, under a tool call."""

from typing import Any

from studio.journal import places
from studio.journal.closing import cut_off_notice, describe_effects, open_questions
from studio.journal.history import as_text
from studio.journal.records import Question, Step
from studio.journal.summaries import one_line
from studio.runtime.run import Brief, Run
from studio.runtime.signals import StepFailed, Suspended
from studio.runtime.tools.tool import Call

_ENDINGS = {"stopped": "was stopped", "limited": "reached a limit", "timed_out": "timed out"}
_SHOWN_RESULTS = 10


async def run_child(call: Call, brief: Brief) -> str:
    """The child's answer, or its question where the caller answers those."""
    run, execution = call.run, call.run.execution
    key = places.CHILD.under(call.key)
    call.step.detail.route, call.step.span.summary = brief.route, brief.agent.name
    if key not in execution.gate.steps:
        count_sub_agent(run)
    try:
        child = await execution.run_agent(execution, run, key, brief)
    except Suspended:
        if questions := open_questions(execution.gate.subtree(key), key, asks=run.key):
            return "\n".join(map(_relayed, questions))
        raise
    if child.span.status != "done":
        raise StepFailed(child.span.status, describe_ending(child, execution.gate.subtree(key)))
    answer = as_text(child.output)
    notice = cut_off_notice(execution.gate.subtree(key).values(), answer)
    if brief.route != "delegate":
        return answer + notice
    call.step.detail.seen = f"{brief.agent.name} answered in your place. Its reply follows.{notice}"
    return answer


def count_sub_agent(run: Run) -> None:
    tally = run.execution.tally
    if tally.sub_agents >= tally.max_sub_agents and run.execution.gate.director.live:
        raise StepFailed(
            "limited",
            f"This turn has started its {tally.max_sub_agents:,} sub-agents (`max_sub_agents`). Finish without more.",
        )
    tally.sub_agents += 1


def gone(call: Call) -> StepFailed:
    """For a call that was waiting, and whose tool or sub-agent has since left the files."""
    steps = call.run.execution.gate.subtree(call.key)
    step = steps[call.key]
    name = f"The sub-agent “{step.span.summary}”" if step.detail.route else step.span.name
    lines = [f"{name} no longer exists, so its work cannot go on."]
    for waiting in open_questions(steps, call.key):
        if waiting.kind == "approval":
            lines.append(f"Its call of {waiting.tool} waited for approval, and nothing ran for it.")
    return StepFailed("failed", "\n".join([*lines, describe_effects(list(steps.values()))]).strip())


def describe_ending(child: Step, steps: dict[str, Step]) -> str:
    """Why a child has no answer, with its partial work."""
    key = places.key_of(child.span.id)
    reason = (child.detail.facts or {}).get("message") or child.detail.error
    lines = [f"{child.span.name} {_ENDINGS.get(child.span.status, 'failed')} and has no answer. {reason}"]
    if child.output:
        lines.append(f"Its last words: {child.output}")
    found = [
        step
        for step_key, step in steps.items()
        if step_key.rpartition(".")[0] == key
        and (step.span.kind, step.span.status, step.detail.effect) == ("tool", "done", False)
    ]
    found.sort(key=lambda step: step.span.rank)
    lines += [f"Its {step.span.name} gave: {one_line(as_text(step.output), 500)}" for step in found[-_SHOWN_RESULTS:]]
    return "\n".join([*lines, describe_effects(list(steps.values()))]).strip()


async def answer_subagent(call: Call) -> Any:
    """Give a waiting child its answer, and drive it on under the call that started it."""
    run, execution, step = call.run, call.run.execution, call.step
    key = f".{call.arguments['id']}"
    asked = execution.gate.steps.get(key)
    is_resumed = step.detail.route is not None
    if asked is None or asked.detail.asks != run.key or not (is_resumed or asked.span.status == "waiting"):
        ids = [_short_id(question) for question in open_questions(execution.gate.subtree(run.key), run.key, run.key)]
        raise StepFailed("failed", f"No such question is open. Open ones: {', '.join(ids) or 'none'}.")
    origin = execution.gate.steps[places.origin_of(key, run.key)]
    tool = call.toolbox.named(origin.span.name)
    if tool is None:
        raise StepFailed("failed", f"{origin.span.summary} no longer exists.")
    step.detail.route, step.span.summary = "answer_subagent", origin.span.summary
    first = Call(
        run, call.toolbox, tool, *places.call_at(origin.span.rank), "", origin.input, tool.checked(origin.input)
    )
    first.step = origin
    async with run.lock(first.key):  # two of its questions may be answered in one reply
        execution.answers[asked.span.id] = call.arguments["answer"]
        return await tool.work(first)


def _relayed(question: Question) -> str:
    options = f" (options: {', '.join(question.options)})" if question.options else ""
    return (
        f"{question.agent} is not finished and asks: {question.question}{options}\n"
        f'Call `answer_subagent` with id "{_short_id(question)}".'
    )


def _short_id(question: Question) -> str:
    """Without the trace id, so that a replay or a fork shows the model the same text."""
    return places.key_of(question.id)[1:]


def given_goal(goal: str) -> str:
    if not goal.strip():
        raise StepFailed("failed", "The assignment is empty. Say what the sub-agent must achieve.")
    return goal
