"""What every hand-off does: it starts a child run under a tool call."""

from typing import Any

from studio.core import step_path
from studio.core.failures import Failure
from studio.core.json_values import as_text, text_start
from studio.core.records import Question
from studio.core.step_path import StepPath
from studio.core.steps import AgentRun, CallAttempt, Steps, ToolCall, addressee_of, expect, failure_of, route_of
from studio.runtime.handoffs.attachments import with_passed_attachments
from studio.runtime.steps.signals import StepFailed, Suspended, invalid_arguments
from studio.runtime.tools.tool import Call
from studio.runtime.turn.state import Run, RunSpec
from studio.store.finalize import cut_off_notice, describe_effects, open_questions
from studio.util.wording import one_line

_ENDINGS = {"stopped": "was stopped", "limited": "reached a limit", "timed_out": "timed out"}
_SHOWN_RESULTS = 10


async def run_child(call: Call, spec: RunSpec) -> str:
    """Run the child and give its answer, or its open questions if the caller is the one to answer them.

    Raises StepFailed if the child ends without an answer.
    """
    run = call.run
    context = run.context
    path = call.path.child(step_path.CHILD)
    spec = with_passed_attachments(call, spec)
    call.step.route = spec.route
    call.step.span.summary = spec.agent.name
    if path not in context.executor.steps:
        count_sub_agent(run)
    try:
        child = await context.run_agent(context, run, path, spec)
    except Suspended:
        if questions := open_questions(context.executor.subtree(path), path, addressee=run.path):
            return "\n".join(map(_relay_text, questions))
        raise
    if child.span.status != "done":
        ending = describe_ending(child, context.executor.subtree(path))
        failure = Failure("sub_agent_failed", ending, data={"reason": failure_of(child).code})
        raise StepFailed(child.span.status, failure)
    if child.handed_back:
        return _describe_hand_back(child, context.executor.subtree(path))
    answer = as_text(child.output)
    notice = cut_off_notice(context.executor.subtree(path).values(), answer)
    if spec.route != "delegate":
        return answer + notice
    call.step.model_visible_text = f"{spec.agent.name} answered in your place. Its reply follows.{notice}"
    return answer


def was_handed_back(run: Run, call: ToolCall) -> bool:
    """Whether the run's finished `delegate` has no answer, because its child handed the message back."""
    child = run.context.executor.steps.get(call.path.child(step_path.CHILD))
    return isinstance(child, AgentRun) and child.handed_back and "output" not in call.replaced


def _describe_hand_back(child: AgentRun, steps: Steps) -> str:
    lines = [f"{child.span.name} handed it back. Handle it another way."]
    if child.output:
        lines.append(f"Its last words: {child.output}")
    lines.append(describe_effects(list(steps.values())))
    return "\n".join(lines).strip()


def count_sub_agent(run: Run) -> None:
    """Count one more sub-agent toward `max_sub_agents`. Raises StepFailed at the limit."""
    usage_tracker = run.context.usage_tracker
    if usage_tracker.sub_agents >= usage_tracker.max_sub_agents and run.context.executor.interceptor.live:
        limit = usage_tracker.max_sub_agents
        message = f"This turn has started its {limit:,} sub-agents (`max_sub_agents`). Finish without more."
        raise StepFailed("limited", Failure("limit_reached", message, data={"limit": "max_sub_agents"}))
    usage_tracker.sub_agents += 1


def definition_gone(call: Call) -> StepFailed:
    """Make the error for a waiting call whose tool or sub-agent has since been removed from the project."""
    steps = call.run.context.executor.subtree(call.path)
    step = steps[call.path]
    name = f"The sub-agent “{step.span.summary}”" if route_of(step) else step.span.name
    lines = [f"{name} no longer exists, so its work cannot go on."]
    for waiting in open_questions(steps, call.path):
        if waiting.kind == "approval":
            lines.append(f"Its call of {waiting.tool} waited for approval, and nothing ran for it.")
    lines.append(describe_effects(list(steps.values())))
    return StepFailed("failed", Failure("definition_gone", "\n".join(lines).strip()))


def describe_ending(child: AgentRun, steps: Steps) -> str:
    """Tell a caller why its child has no answer, and what the child found and did before it ended."""
    ending = _ENDINGS.get(child.span.status, "failed")
    reason = child.on_error_message or child.error
    lines = [f"{child.span.name} {ending} and has no answer. {reason}"]
    if child.output:
        lines.append(f"Its last words: {child.output}")
    child_path = child.path
    calls = [step for path, step in steps.items() if path.parent == child_path and isinstance(step, ToolCall)]
    reads = [call for call in calls if call.span.status == "done" and not call.effect]
    reads.sort(key=lambda call: call.span.sort_key)
    for call in reads[-_SHOWN_RESULTS:]:
        lines.append(f"Its {call.span.name} gave: {one_line(text_start(call.output, 2500), 500)}")
    lines.append(describe_effects(list(steps.values())))
    return "\n".join(lines).strip()


async def answer_subagent(call: Call) -> Any:
    """Give a waiting child its answer, and resume it under the hand-off that started it."""
    run = call.run
    executor = run.context.executor
    path = StepPath.from_short(call.arguments["id"])
    asked = executor.steps.get(path)
    is_resumed = call.step.route is not None
    if asked is None or addressee_of(asked) != run.path or not (is_resumed or asked.span.status == "waiting"):
        questions = open_questions(executor.subtree(run.path), run.path, addressee=run.path)
        open_ids = ", ".join(_short_id(question) for question in questions) or "none"
        raise invalid_arguments(f"No such question is open. Open ones: {open_ids}.")

    hand_off_step = expect(executor.steps[run.path.child_toward(path)], ToolCall)
    tool = call.toolset.named(hand_off_step.span.name)
    if tool is None:
        raise StepFailed("failed", Failure("definition_gone", f"{hand_off_step.span.summary} no longer exists."))
    call.step.route = "answer_subagent"
    call.step.span.summary = hand_off_step.span.summary
    iteration, number = step_path.call_at(hand_off_step.span.sort_key)
    hand_off = Call(
        run=run,
        toolset=call.toolset,
        tool=tool,
        iteration=iteration,
        number=number,
        provider_id="",
        attempts=[CallAttempt(1, hand_off_step.input)],
    )
    hand_off.arguments = tool.checked(hand_off_step.input)
    hand_off.step = hand_off_step
    async with run.lock(hand_off.path):  # two of its questions may be answered in one reply
        run.context.answers[asked.span.id] = call.arguments["answer"]
        return await tool.work(hand_off)


def _relay_text(question: Question) -> str:
    """Word a child's question for the model of its caller."""
    options = f" (options: {', '.join(question.options)})" if question.options else ""
    return (
        f"{question.agent} is not finished and asks: {question.question}{options}\n"
        f'Call `answer_subagent` with id "{_short_id(question)}".'
    )


def _short_id(question: Question) -> str:
    """Give the question's id without the trace id, so that a replay or a fork shows the model the same text."""
    return StepPath.of(question.id).short


def require_goal(goal: str) -> str:
    """Give the goal back. Raises StepFailed if it is blank."""
    if not goal.strip():
        raise invalid_arguments("The assignment is empty. Say what the sub-agent must achieve.")
    return goal
