"""The one mechanism: a child run, with a fresh history, under a tool call."""

from typing import Any

from studio.core import step_path
from studio.core.records import Question, Step
from studio.core.summaries import as_text
from studio.runtime.steps.signals import StepFailed, Suspended
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import Run, RunSpec
from studio.store.finalize import cut_off_notice, describe_effects, open_questions
from studio.util.wording import one_line

_ENDINGS = {"stopped": "was stopped", "limited": "reached a limit", "timed_out": "timed out"}
_SHOWN_RESULTS = 10


async def run_child(call: Call, spec: RunSpec) -> str:
    """The child's answer, or its question where the caller answers those."""
    run, context = call.run, call.run.context
    key = step_path.CHILD.under(call.key)
    call.step.detail.route, call.step.span.summary = spec.route, spec.agent.name
    if key not in context.executor.steps:
        count_sub_agent(run)
    try:
        child = await context.run_agent(context, run, key, spec)
    except Suspended:
        if questions := open_questions(context.executor.subtree(key), key, asks=run.key):
            return "\n".join(map(_relayed, questions))
        raise
    if child.span.status != "done":
        raise StepFailed(child.span.status, describe_ending(child, context.executor.subtree(key)))
    answer = as_text(child.output)
    notice = cut_off_notice(context.executor.subtree(key).values(), answer)
    if spec.route != "delegate":
        return answer + notice
    call.step.detail.seen = f"{spec.agent.name} answered in your place. Its reply follows.{notice}"
    return answer


def count_sub_agent(run: Run) -> None:
    usage_tracker = run.context.usage_tracker
    if usage_tracker.sub_agents >= usage_tracker.max_sub_agents and run.context.executor.interceptor.live:
        started = f"{usage_tracker.max_sub_agents:,} sub-agents"
        raise StepFailed("limited", f"This turn has started its {started} (`max_sub_agents`). Finish without more.")
    usage_tracker.sub_agents += 1


def gone(call: Call) -> StepFailed:
    """For a call that was waiting, and whose tool or sub-agent has since left the files."""
    steps = call.run.context.executor.subtree(call.key)
    step = steps[call.key]
    name = f"The sub-agent “{step.span.summary}”" if step.detail.route else step.span.name
    lines = [f"{name} no longer exists, so its work cannot go on."]
    for waiting in open_questions(steps, call.key):
        if waiting.kind == "approval":
            lines.append(f"Its call of {waiting.tool} waited for approval, and nothing ran for it.")
    return StepFailed("failed", "\n".join([*lines, describe_effects(list(steps.values()))]).strip())


def describe_ending(child: Step, steps: dict[str, Step]) -> str:
    """Why a child has no answer, with its partial work."""
    key = step_path.key_of(child.span.id)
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
    run, context, step = call.run, call.run.context, call.step
    key = f".{call.arguments['id']}"
    asked = context.executor.steps.get(key)
    is_resumed = step.detail.route is not None
    if asked is None or asked.detail.asks != run.key or not (is_resumed or asked.span.status == "waiting"):
        ids = [_short_id(question) for question in open_questions(context.executor.subtree(run.key), run.key, run.key)]
        raise StepFailed("failed", f"No such question is open. Open ones: {', '.join(ids) or 'none'}.")
    origin = context.executor.steps[step_path.origin_of(key, run.key)]
    tool = call.toolset.named(origin.span.name)
    if tool is None:
        raise StepFailed("failed", f"{origin.span.summary} no longer exists.")
    step.detail.route, step.span.summary = "answer_subagent", origin.span.summary
    first = Call(
        run, call.toolset, tool, *step_path.call_at(origin.span.rank), "", origin.input, tool.checked(origin.input)
    )
    first.step = origin
    async with run.lock(first.key):  # two of its questions may be answered in one reply
        context.answers[asked.span.id] = call.arguments["answer"]
        return await tool.work(first)


def _relayed(question: Question) -> str:
    options = f" (options: {', '.join(question.options)})" if question.options else ""
    return (
        f"{question.agent} is not finished and asks: {question.question}{options}\n"
        f'Call `answer_subagent` with id "{_short_id(question)}".'
    )


def _short_id(question: Question) -> str:
    """Without the trace id, so that a replay or a fork shows the model the same text."""
    return step_path.key_of(question.id)[1:]


def given_goal(goal: str) -> str:
    if not goal.strip():
        raise StepFailed("failed", "The assignment is empty. Say what the sub-agent must achieve.")
    return goal
