"""Ending what is still open, the same way after an answer, a stop and a crash.

Afterwards every tool call has exactly one result, and the chat can go on.
"""

import time
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from studio.core import step_path
from studio.core.failures import END_NOT_WRITTEN, PROGRAM_CRASHED, Failure
from studio.core.json_values import as_text
from studio.core.messages import HistoryItem, Message, StepRef, runtime_message
from studio.core.records import CUT_OFF_REASONS, OPEN, Question, Span, SpanStatus, Task, TaskStatus, Turn, TurnStatus
from studio.core.step_path import ROOT, StepPath
from studio.core.steps import (
    AgentRun,
    ModelCall,
    Step,
    Steps,
    ToolCall,
    addressee_of,
    has_effect,
    question_of,
    resume_time_of,
)
from studio.core.usage import NO_USAGE, Usage
from studio.store.history import last_model_call
from studio.store.journal import Journal, new_id
from studio.util.wording import one_line

CUT_OFF = "Interrupted: this call was cut off and may have taken effect. Check before you repeat it."
NOT_STARTED = "Not started: the run ended before this call began, so it had no effect."
_NOTED_CHARS = 300
_CUT_OFF_NOTICES = {
    "length": "\n[This answer was cut off at the model's output limit.]",
    "content_filter": "\n[This answer was cut off by a content filter.]",
}


def steps_with(steps: Steps, root: StepPath) -> list[Step]:
    return [step for path, step in steps.items() if step_path.in_same_scope(path, root)]


def close_steps(steps: Steps, root: StepPath, status: SpanStatus, reason: Failure, now: float) -> list[Step]:
    """End the open steps at and below `root`. Returns those that changed, with those added to `steps`."""
    own = steps_with(steps, root)
    effects = _effects_below(own)
    changed: list[Step] = []
    for step in own:
        span = step.span
        if span.status not in OPEN:
            continue
        span.status = "interrupted" if has_effect(step) and span.status != "waiting" else status
        span.paused = span.paused and not span.ended  # paused after its work, it keeps the time of that work
        span.ended = span.ended or now
        step.failure = reason.with_text(reason.message)  # the cause stays with the step that failed
        changed.append(step)
        if isinstance(step, ToolCall):
            work = describe_effects(effects[step.path]) if step.route else ""
            step.tell_model(CUT_OFF if span.status == "interrupted" else f"Stopped: {reason.message}\n{work}".strip())
        elif isinstance(step, AgentRun):
            changed += skip_unstarted_calls(steps, step, now)
    return changed


def _effects_below(steps: list[Step]) -> defaultdict[StepPath, list[Step]]:
    """Give the calls with an effect, under the path of each step that they lie in."""
    below = defaultdict(list)
    for step in filter(has_effect, steps):
        for above in step.path.lineage():
            below[above].append(step)
    return below


def skip_unstarted_calls(steps: Steps, run: AgentRun, now: float) -> list[Step]:
    """Add a step for each call of the run's last reply that has none, and return those."""
    last = last_model_call(steps, run.path)
    if last is None or last.span.status != "done":
        return []
    skipped: list[Step] = []
    for number, call in enumerate(last.reply.tool_calls, 1):
        place = step_path.call(step_path.iteration_of(last.span.sort_key), number)
        path = run.path.child(place)
        if path not in steps:
            span = Span(place.under(run.span.id), place.sort_key, "tool", call.name, "skipped", now, now, "not started")
            steps[path] = ToolCall(
                span=span, input=call.parsed_arguments(), call_id=call.id, model_visible_text=NOT_STARTED
            )
            skipped.append(steps[path])
    return skipped


def describe_effects(steps: list[Step]) -> str:
    """The flow and MCP calls among the steps, so that nobody repeats one unawares."""
    lines = []
    for step in sorted(steps, key=lambda step: step.span.id):
        if has_effect(step):
            if step.span.status == "done":
                outcome = f"finished: {one_line(as_text(step.output), _NOTED_CHARS)}"
            elif step.span.status == "failed":
                outcome = f"failed, perhaps part way: {one_line(step.error or '', _NOTED_CHARS)}"
            else:
                outcome = "was cut off and may have taken effect"
            lines.append(f"- {step.span.name}({one_line(as_text(step.input), _NOTED_CHARS)}) {outcome}")
    return "\n".join(["These calls had already been made:", *lines]) if lines else ""


def open_questions(steps: Steps, root: StepPath = ROOT, addressee: StepPath | None = None) -> list[Question]:
    """Give the questions that wait for the user, or for the run `addressee`; the oldest first."""
    waiting = [step for step in steps_with(steps, root) if step.span.status == "waiting"]
    waiting.sort(key=lambda step: step.span.started)
    questions = (question_of(step) for step in waiting if addressee_of(step) == addressee)
    return [question for question in questions if question]


def chat_questions(journal: Journal, chat_id: str) -> list[Question]:
    """The open questions of the chat's waiting turn, then those of its background tasks."""
    roots = [(turn.id, ROOT) for turn in journal.turns(chat_id) if turn.status == "waiting"]
    running = (task for task in journal.tasks(chat_id) if task.status == "running" and not task.awaited)
    roots += [(task.trace_id, step_path.root_of_task(task.span_id)) for task in running]
    return [question for trace_id, root in roots for question in open_questions(journal.steps(trace_id), root)]


def cut_off_reason(steps: Iterable[Step], answer: str) -> str | None:
    """Give the finish reason of the reply that became the answer, if the provider ended that reply early."""
    for step in steps:
        if isinstance(step, ModelCall) and step.finish_reason in CUT_OFF_REASONS and step.reply.text == answer:
            return step.finish_reason
    return None


def cut_off_notice(steps: Iterable[Step], answer: str) -> str:
    """Give the line that tells a model that a child's answer is not whole, or nothing."""
    return _CUT_OFF_NOTICES.get(cut_off_reason(steps, answer) or "", "")


def usage_of(steps: list[Step]) -> Usage:
    return sum((step.span.usage for step in steps if step.span.usage), NO_USAGE)


def close_turn(turn: Turn, steps: Steps, status: TurnStatus, now: float) -> None:
    """Fill in what later turns need. Its steps are closed, and its answer and failure set."""
    own = steps_with(steps, ROOT)
    turn.status, turn.ended, turn.usage, turn.tail = status, now, usage_of(own), _tail(turn, steps, status)
    if any(step.span.status != "done" and (step.span.kind == "agent" or _was_cut_off(step)) for step in own):
        turn.note = _note(own)


def _was_cut_off(step: Step) -> bool:
    return has_effect(step) and step.span.status != "failed"


def _note(steps: list[Step]) -> str | None:
    effects = describe_effects(steps)
    return f"Some of the work above did not finish. {effects}\nDo not repeat them unless asked." if effects else None


def _tail(turn: Turn, steps: Steps, status: TurnStatus) -> list[HistoryItem]:
    last = last_model_call(steps)
    if last is None:
        return []
    tail: list[HistoryItem] = []
    if last.span.status == "done":
        reply = StepRef(str(last.path))
        if calls := last.reply.tool_calls:
            iteration = step_path.iteration_of(last.span.sort_key)
            results = (ROOT.child(step_path.call(iteration, number + 1)) for number in range(len(calls)))
            tail = [reply, *(StepRef(str(path)) for path in results)]
        elif status == "done" and last.reply.text == turn.answer:
            return [reply]
    ending = {"stopped": "[Stopped before the answer was complete.]", "failed": "[This turn failed.]"}.get(status, "")
    return [*tail, Message.of("assistant", f"{turn.answer}\n\n{ending}".strip() if ending else turn.answer)]


def stop_stored_turn(journal: Journal, turn: Turn, status: TurnStatus, reason: Failure, now: float) -> list[Step]:
    """End a turn that no process is running. Returns the steps that changed."""
    with journal.transaction():
        steps = journal.steps(turn.id)
        changed = close_steps(steps, ROOT, "stopped", reason, now)
        turn.failure = reason
        close_turn(turn, steps, status, now)
        journal.put_steps(changed)
        journal.put_turn(turn)
        cancel_awaited_tasks(journal, turn.chat_id, steps)
    return changed


def cancel_awaited_tasks(journal: Journal, chat_id: str, steps: Steps) -> list[Task]:
    """Those whose `run_subtask` call has ended without them."""
    ended = {step.span.id for step in steps.values() if resume_time_of(step) and step.span.status not in OPEN}
    tasks = journal.tasks(chat_id) if ended else []
    cancelled = [task for task in tasks if task.span_id in ended and task.status in ("scheduled", "running")]
    for task in cancelled:
        task.status = "cancelled"
        journal.put_task(task)
    return cancelled


def end_task(journal: Journal, task: Task, status: TaskStatus, outcome: str | Failure) -> Turn:
    """Store a background task's answer or failure, end its open steps, and post it to its chat."""
    failure = outcome if isinstance(outcome, Failure) else None
    result = outcome.message if isinstance(outcome, Failure) else outcome
    with journal.transaction():
        now = time.time()
        steps = journal.steps(task.trace_id)
        root = step_path.root_of_task(task.span_id)
        journal.put_steps(close_steps(steps, root, "stopped", failure or Failure("abandoned", result), now))
        cancel_awaited_tasks(journal, task.chat_id, steps)
        own = steps_with(steps, root)
        task.status = status
        task.result = result
        task.failure = failure
        journal.put_task(task)

        label = f"{task.agent}: {task.title}"
        post = Turn(new_id(), task.chat_id, len(journal.turns(task.chat_id)) + 1, "done", label, now, now)
        post.task_id = task.id
        post.usage = usage_of(own)
        if status == "done":
            post.answer = result
            post.cut_off = cut_off_reason(own, result)
            result += cut_off_notice(own, result)
        else:
            post.status = "failed" if status == "failed" else "stopped"
            post.failure = failure
            post.note = _note(own)
        ending = {"done": "finished", "failed": "failed"}.get(status, "was cancelled")
        post.tail = [runtime_message(f"The background task “{task.title}” of {task.agent} {ending}:\n{result}")]
        journal.put_turn(post)
    return post


def as_it_stands(journal: Journal, turn: Turn) -> Turn:
    """Where `recover` cannot write, as on a full disk, a turn that nobody runs is still stored as running."""
    if turn.status == "running" and any(abandoned.id == turn.id for abandoned in journal.abandoned_turns()):
        return replace(turn, status="failed", failure=_cause(journal, turn))
    return turn


def recover(journal: Journal) -> list[Turn]:
    """Close the turns and tasks whose process died. Returns the turns and posts that this wrote."""
    if not (journal.abandoned_turns() or journal.abandoned_tasks()):
        return []
    with journal.transaction():
        turns = journal.abandoned_turns()
        for turn in turns:
            cause = _cause(journal, turn)
            last_seen = _close_crashed(journal, turn.id, ROOT, cause)
            stop_stored_turn(journal, turn, "failed", cause, last_seen or turn.started)
        for task in journal.abandoned_tasks():
            cause = _cause(journal, task)
            _close_crashed(journal, task.trace_id, step_path.root_of_task(task.span_id), cause)
            turns.append(end_task(journal, task, "failed", cause))
        return turns


def _close_crashed(journal: Journal, trace_id: str, root: StepPath, cause: Failure) -> float:
    """Gives the latest time on record. When the program ended, nobody knows."""
    steps = journal.steps(trace_id)
    spans = [step.span for step in steps_with(steps, root)]
    last_seen = max((span.ended or span.started for span in spans), default=0.0)
    for span in spans:
        span.paused |= span.status == "running" and span.kind != "agent"
    changed = close_steps(steps, root, "stopped", cause, last_seen)
    for step in changed:
        if step.path == root:
            step.span.status = "interrupted"
    journal.put_steps(changed)
    return last_seen


def _cause(journal: Journal, abandoned: Turn | Task) -> Failure:
    return END_NOT_WRITTEN if journal.was_released(abandoned.id) else PROGRAM_CRASHED
