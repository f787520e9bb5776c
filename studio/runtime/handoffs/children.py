"""The one mechanism: a child run, with a fresh history, under a tool call."""

from typing import Any

from studio.core import step_path
from studio.core.failures import Failure
from studio.core.json_values import as_text
from studio.core.records import Question
from studio.core.step_path import StepPath
from studio.core.steps import AgentRun, CallAttempt, Steps, ToolCall, addressee_of, expect, failure_of, route_of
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
    path = call.path.child(step_path.CHILD)
    call.step.route, call.step.span.summary = spec.route, spec.agent.name
    if path not in context.executor.steps:
        count_sub_agent(run)
    try:
        child = await context.run_agent(context, run, path, spec)
    except Suspended:
        if questions := open_questions(context.executor.subtree(path), path, addressee=run.path):
            return "\n".join(map(_relayed, questions))
        raise
    if child.span.status != "done":
        ending = describe_ending(child, context.executor.subtree(path))
        raise StepFailed(
            child.span.status, Failure("sub_agent_failed", ending, data={"reason": failure_of(child).code})
        )
    answer = as_text(child.output)
    notice = cut_off_notice(context.executor.subtree(path).values(), answer)
    if spec.route != "delegate":
        return answer + notice
    call.step.model_visible_text = f"{spec.agent.name} answered in your place. Its reply follows.{notice}"
    return answer


def count_sub_agent(run: Run) -> None:
    usage_tracker = run.context.usage_tracker
    if usage_tracker.sub_agents >= usage_tracker.max_sub_agents and run.context.executor.interceptor.live:
        started = f"{usage_tracker.max_sub_agents:,} sub-agents"
        raise StepFailed(
            "limited",
            Failure(
                "limit_reached",
                f"This turn has started its {started} (`max_sub_agents`). Finish without more.",
                data={"limit": "max_sub_agents"},
            ),
        )
    usage_tracker.sub_agents += 1


def gone(call: Call) -> StepFailed:
    """For a call that was waiting, and whose tool or sub-agent has since left the files."""
    steps = call.run.context.executor.subtree(call.path)
    step = steps[call.path]
    name = f"The sub-agent “{step.span.summary}”" if route_of(step) else step.span.name
    lines = [f"{name} no longer exists, so its work cannot go on."]
    for waiting in open_questions(steps, call.path):
        if waiting.kind == "approval":
            lines.append(f"Its call of {waiting.tool} waited for approval, and nothing ran for it.")
    return StepFailed(
        "failed", Failure("definition_gone", "\n".join([*lines, describe_effects(list(steps.values()))]).strip())
    )


def describe_ending(child: AgentRun, steps: Steps) -> str:
    """Why a child has no answer, with its partial work."""
    path = child.path
    reason = child.on_error_message or child.error
    lines = [f"{child.span.name} {_ENDINGS.get(child.span.status, 'failed')} and has no answer. {reason}"]
    if child.output:
        lines.append(f"Its last words: {child.output}")
    found = [
        step
        for other_path, step in steps.items()
        if other_path.parent == path and isinstance(step, ToolCall) and step.span.status == "done" and not step.effect
    ]
    found.sort(key=lambda step: step.span.sort_key)
    lines += [f"Its {step.span.name} gave: {one_line(as_text(step.output), 500)}" for step in found[-_SHOWN_RESULTS:]]
    return "\n".join([*lines, describe_effects(list(steps.values()))]).strip()


async def answer_subagent(call: Call) -> Any:
    """Give a waiting child its answer, and drive it on under the call that started it."""
    run, context, step = call.run, call.run.context, call.step
    path = StepPath.from_short(call.arguments["id"])
    asked = context.executor.steps.get(path)
    is_resumed = step.route is not None
    if asked is None or addressee_of(asked) != run.path or not (is_resumed or asked.span.status == "waiting"):
        ids = [
            _short_id(question) for question in open_questions(context.executor.subtree(run.path), run.path, run.path)
        ]
        raise StepFailed(
            "failed", Failure("invalid_arguments", f"No such question is open. Open ones: {', '.join(ids) or 'none'}.")
        )
    origin = expect(context.executor.steps[run.path.child_toward(path)], ToolCall)
    tool = call.toolset.named(origin.span.name)
    if tool is None:
        raise StepFailed("failed", Failure("definition_gone", f"{origin.span.summary} no longer exists."))
    step.route, step.span.summary = "answer_subagent", origin.span.summary
    first = Call(
        run,
        call.toolset,
        tool,
        *step_path.call_at(origin.span.sort_key),
        "",
        [CallAttempt(1, origin.input)],
        tool.checked(origin.input),
    )
    first.step = origin
    async with run.lock(first.path):  # two of its questions may be answered in one reply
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
    return StepPath.of(question.id).short


def given_goal(goal: str) -> str:
    if not goal.strip():
        raise StepFailed(
            "failed", Failure("invalid_arguments", "The assignment is empty. Say what the sub-agent must achieve.")
        )
    return goal
