"""Ending what is still open, the same way after an answer, a stop and a crash.

Afterwards every tool call has exactly one result, and the chat can go on.
"""

import time
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from studio.core import step_path
from studio.core.records import (
    CUT_OFF_REASONS,
    OPEN,
    Detail,
    Question,
    Span,
    SpanStatus,
    Step,
    Task,
    TaskStatus,
    Turn,
    TurnStatus,
)
from studio.core.summaries import arguments_of, as_text
from studio.core.usage import NO_USAGE, Usage
from studio.store.history import Part, last_model_call, runtime_message
from studio.store.journal import Journal, new_id
from studio.util.wording import one_line

CUT_OFF = "Interrupted: this call was cut off and may have taken effect. Check before you repeat it."
NOT_STARTED = "Not started: the run ended before this call began, so it had no effect."
CRASHED = "The program ended while this was running."
CLOSED = "The program was closed."
UNWRITTEN = "How this ended could not be written to the history. The disk may have been full."
_NOTED_CHARS = 300
_CUT_OFF_NOTICES = {
    "length": "\n[This answer was cut off at the model's output limit.]",
    "content_filter": "\n[This answer was cut off by a content filter.]",
}


def steps_with(steps: dict[str, Step], top: str) -> list[Step]:
    return [step for key, step in steps.items() if step_path.runs_with(key, top)]


def close_steps(steps: dict[str, Step], top: str, status: SpanStatus, reason: str, now: float) -> list[Step]:
    """End the open steps at and below `top`. Returns those that changed, with those added to `steps`."""
    own = steps_with(steps, top)
    effects = _effects_below(own)
    changed = []
    for step in own:
        span, detail = step.span, step.detail
        if span.status not in OPEN:
            continue
        span.status = "interrupted" if detail.effect and span.status != "waiting" else status
        span.held = span.held and not span.ended  # paused after its work, it keeps the time of that work
        span.ended, detail.error = span.ended or now, reason
        if span.kind == "tool":
            work = describe_effects(effects[span.id]) if detail.route else ""
            detail.seen = CUT_OFF if span.status == "interrupted" else f"Stopped: {reason}\n{work}".strip()
        changed += [step, *skip_unstarted_calls(steps, step, now)] if span.kind == "agent" else [step]
    return changed


def _effects_below(steps: list[Step]) -> defaultdict[str, list[Step]]:
    """The calls with an effect, under the id of each step that they lie in."""
    below = defaultdict(list)
    for step in steps:
        above = step.span.id if step.detail.effect else ""
        while above:
            below[above].append(step)
            above = above.rpartition(".")[0]
    return below


def skip_unstarted_calls(steps: dict[str, Step], run: Step, now: float) -> list[Step]:
    run_key = step_path.key_of(run.span.id)
    last = last_model_call(steps, run_key)
    if last is None or last.span.status != "done":
        return []
    skipped = []
    for number, call in enumerate(last.output.get("tool_calls") or (), 1):
        place = step_path.call(step_path.iteration_of(last.span.rank), number)
        if place.under(run_key) not in steps:
            name = call["function"]["name"]
            span = Span(place.under(run.span.id), place.rank, "tool", name, "skipped", now, now, "not started")
            step = Step(span, arguments_of(call), None, Detail(call_id=call["id"], seen=NOT_STARTED))
            steps[place.under(run_key)] = step
            skipped.append(step)
    return skipped


def describe_effects(steps: list[Step]) -> str:
    """The flow and MCP calls among the steps, so that nobody repeats one unawares."""
    lines = []
    for step in sorted(steps, key=lambda step: step.span.id):
        if step.span.kind == "tool" and step.detail.effect:
            if step.span.status == "done":
                outcome = f"finished: {one_line(as_text(step.output), _NOTED_CHARS)}"
            elif step.span.status == "failed":
                outcome = f"failed, perhaps part way: {one_line(step.detail.error or '', _NOTED_CHARS)}"
            else:
                outcome = "was cut off and may have taken effect"
            lines.append(f"- {step.span.name}({one_line(as_text(step.input), _NOTED_CHARS)}) {outcome}")
    return "\n".join(["These calls had already been made:", *lines]) if lines else ""


def open_questions(steps: dict[str, Step], top: str = "", asks: str | None = None) -> list[Question]:
    """Those for the user, or for the run `asks`; the oldest first."""
    waiting = [step for step in steps_with(steps, top) if step.span.status == "waiting" and step.detail.asks == asks]
    waiting.sort(key=lambda step: step.span.started)
    return [step.detail.question for step in waiting if step.detail.question]


def chat_questions(journal: Journal, chat_id: str) -> list[Question]:
    """The open questions of the chat's waiting turn, then those of its background tasks."""
    tops = [(turn.id, "") for turn in journal.turns(chat_id) if turn.status == "waiting"]
    running = (task for task in journal.tasks(chat_id) if task.status == "running" and not task.awaited)
    tops += [(task.trace_id, step_path.top_of_task(task.span_id)) for task in running]
    return [question for trace_id, top in tops for question in open_questions(journal.steps(trace_id), top)]


def cut_off_reason(steps: Iterable[Step], answer: str) -> str | None:
    """Give the finish reason of the reply that became the answer, if the provider ended that reply early."""
    for step in steps:
        reason = step.detail.finish_reason
        if reason in CUT_OFF_REASONS and step.output.get("content") == answer:
            return reason
    return None


def cut_off_notice(steps: Iterable[Step], answer: str) -> str:
    """Give the line that tells a model that a child's answer is not whole, or nothing."""
    return _CUT_OFF_NOTICES.get(cut_off_reason(steps, answer) or "", "")


def usage_of(steps: list[Step]) -> Usage:
    return sum((step.span.usage for step in steps if step.span.usage), NO_USAGE)


def close_turn(turn: Turn, steps: dict[str, Step], status: TurnStatus, now: float) -> None:
    """Fill in what later turns need. Its steps are closed, and its answer and error set."""
    own = steps_with(steps, "")
    turn.status, turn.ended, turn.usage, turn.tail = status, now, usage_of(own), _tail(turn, steps, status)
    if any(step.span.status != "done" and (step.span.kind == "agent" or _was_cut_off(step)) for step in own):
        turn.note = _note(own)


def _was_cut_off(step: Step) -> bool:
    return step.detail.effect and step.span.status != "failed"


def _note(steps: list[Step]) -> str | None:
    effects = describe_effects(steps)
    return f"Some of the work above did not finish. {effects}\nDo not repeat them unless asked." if effects else None


def _tail(turn: Turn, steps: dict[str, Step], status: TurnStatus) -> list[Part]:
    last = last_model_call(steps)
    if last is None:
        return []
    tail: list[Part] = []
    key = step_path.key_of(last.span.id)
    if last.span.status == "done":
        if calls := last.output.get("tool_calls"):
            iteration = step_path.iteration_of(last.span.rank)
            tail = [key, *(step_path.call(iteration, number + 1).under("") for number in range(len(calls)))]
        elif status == "done" and last.output.get("content") == turn.answer:
            return [key]
    ending = {"stopped": "[Stopped before the answer was complete.]", "failed": "[This turn failed.]"}.get(status, "")
    return [*tail, {"role": "assistant", "content": f"{turn.answer}\n\n{ending}".strip() if ending else turn.answer}]


def stop_stored_turn(journal: Journal, turn: Turn, status: TurnStatus, reason: str, now: float) -> list[Step]:
    """End a turn that no process is running. Returns the steps that changed."""
    with journal.transaction():
        steps = journal.steps(turn.id)
        changed = close_steps(steps, "", "stopped", reason, now)
        turn.error = reason
        close_turn(turn, steps, status, now)
        journal.put_steps(changed)
        journal.put_turn(turn)
        cancel_awaited_tasks(journal, turn.chat_id, steps)
    return changed


def cancel_awaited_tasks(journal: Journal, chat_id: str, steps: dict[str, Step]) -> list[Task]:
    """Those whose `run_subtask` call has ended without them."""
    ended = {step.span.id for step in steps.values() if step.detail.resumes_at and step.span.status not in OPEN}
    tasks = journal.tasks(chat_id) if ended else []
    cancelled = [task for task in tasks if task.span_id in ended and task.status in ("scheduled", "running")]
    for task in cancelled:
        task.status = "cancelled"
        journal.put_task(task)
    return cancelled


def end_task(journal: Journal, task: Task, status: TaskStatus, result: str) -> Turn:
    """Store a background task's outcome, end its open steps, and post it to its chat."""
    with journal.transaction():
        now = time.time()
        steps = journal.steps(task.trace_id)
        top = step_path.top_of_task(task.span_id)
        journal.put_steps(close_steps(steps, top, "stopped", result, now))
        cancel_awaited_tasks(journal, task.chat_id, steps)
        own = steps_with(steps, top)
        task.status, task.result = status, result
        journal.put_task(task)
        label = f"{task.agent}: {task.title}"
        post = Turn(new_id(), task.chat_id, len(journal.turns(task.chat_id)) + 1, "done", label, now, now)
        post.task_id, post.usage = task.id, usage_of(own)
        if status == "done":
            post.answer, post.cut_off = result, cut_off_reason(own, result)
            result += cut_off_notice(own, result)
        else:
            post.status, post.error, post.note = "failed" if status == "failed" else "stopped", result, _note(own)
        outcome = {"done": "finished", "failed": "failed"}.get(status, "was cancelled")
        post.tail = [runtime_message(f"The background task “{task.title}” of {task.agent} {outcome}:\n{result}")]
        journal.put_turn(post)
    return post


def as_it_stands(journal: Journal, turn: Turn) -> Turn:
    """Where `recover` cannot write, as on a full disk, a turn that nobody runs is still stored as running."""
    if turn.status == "running" and any(abandoned.id == turn.id for abandoned in journal.abandoned_turns()):
        return replace(turn, status="failed", error=_cause(journal, turn))
    return turn


def recover(journal: Journal) -> list[Turn]:
    """Close the turns and tasks whose process died. Returns the turns and posts that this wrote."""
    if not (journal.abandoned_turns() or journal.abandoned_tasks()):
        return []
    with journal.transaction():
        turns = journal.abandoned_turns()
        for turn in turns:
            cause = _cause(journal, turn)
            last_seen = _close_crashed(journal, turn.id, "", cause)
            stop_stored_turn(journal, turn, "failed", cause, last_seen or turn.started)
        for task in journal.abandoned_tasks():
            cause = _cause(journal, task)
            _close_crashed(journal, task.trace_id, step_path.top_of_task(task.span_id), cause)
            turns.append(end_task(journal, task, "failed", cause))
        return turns


def _close_crashed(journal: Journal, trace_id: str, top: str, cause: str) -> float:
    """Gives the latest time on record. When the program ended, nobody knows."""
    steps = journal.steps(trace_id)
    spans = [step.span for step in steps_with(steps, top)]
    last_seen = max((span.ended or span.started for span in spans), default=0.0)
    for span in spans:
        span.held |= span.status == "running" and span.kind != "agent"
    changed = close_steps(steps, top, "stopped", cause, last_seen)
    for step in changed:
        if step.span.id == trace_id + top:
            step.span.status = "interrupted"
    journal.put_steps(changed)
    return last_seen


def _cause(journal: Journal, abandoned: Turn | Task) -> str:
    return UNWRITTEN if journal.was_released(abandoned.id) else CRASHED
