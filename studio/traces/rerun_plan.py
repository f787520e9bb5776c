"""Plans a rerun: a new chat that keeps all that came before one step, and all that did not depend on it.

Say the user reruns `fetch` in this turn, where the two hand-offs ran side by side:

    run "desk"                 reopened: it contains the step
      model call 1             kept: it came before
      hand-off to "billing"    reopened
        run "billing"          reopened
          model call 1         kept
          fetch                dropped, so it runs again
          model call 2         dropped: it saw the result
      hand-off to "shipping"   kept, with all below it: it did not wait for "billing"
      model call 2             dropped

The plan goes up from the step to the root. At each level it drops the siblings that depended on the step, and
reopens the parent. The runtime then resumes the copy like any waiting turn: it reuses the steps that are done, and
runs those that are missing.

An edited input keeps the step, reopened, with that input. An edited output keeps it as done, so it does not run.
"""

import time
from collections.abc import Callable

from msgspec import json
from msgspec.structs import replace

from studio.core import step_path
from studio.core.failures import Failure
from studio.core.json_values import as_text
from studio.core.records import OPEN, Rerun, Span, Task, Turn
from studio.core.step_path import ROOT, StepPath, parent_id_of, trace_id_of
from studio.core.steps import (
    AgentRun,
    Approval,
    FlowStep,
    HookCall,
    Step,
    Steps,
    ToolCall,
    addressee_of,
    expect,
    flow_of,
    has_effect,
    move_to_trace,
    resume_time_of,
    route_of,
)
from studio.core.summaries import of_value
from studio.errors import StudioError
from studio.store.attachments import blobs_of
from studio.store.finalize import close_steps
from studio.store.follow_ups import follow_ups_before
from studio.store.history import earlier_messages, last_model_call
from studio.store.journal import ChatRecords, Journal, new_id
from studio.store.retention import title_for
from studio.traces.debugging import Edit, apply_edit, editable_input
from studio.traces.timing import CompressedClock
from studio.traces.tree import SpanTree
from studio.util.wording import one_line

_NOT_CARRIED = Failure("abandoned", "A fork does not carry on the tasks of the chat that it came from.")
_LONGEST_GAP = 0.001  # seconds; more than none, so that the steps keep their order


class Fork:
    """The plan for one rerun. It changes copies of the original's steps, and writes nothing to the history."""

    def __init__(self, journal: Journal, span_id: str, edit: Edit, live_tools: bool = False) -> None:
        """Plan the rerun from a step. Raises StudioError if that step cannot be rerun.

        With `live_tools`, flows and MCP tools simply run. Without, `runtime/debug/rerun.py` says what they do.
        """
        self.live_tools = live_tools
        self._journal = journal
        self._span_id = span_id
        journal.named_step(span_id)  # raises if there is no such step
        self.original = journal.turn(trace_id_of(span_id))
        self.chat = journal.chat(self.original.chat_id)
        self._original_steps = journal.steps(self.original.id)
        path = self._resolve_target(StepPath.of(span_id), edit)
        self._chosen = path
        tasks = [task for task in journal.tasks(self.chat.id) if task.trace_id == self.original.id]
        self._still_scheduled = {task.span_id for task in tasks if task.status == "scheduled"}
        self.task = _task_containing(path, tasks)
        self._root = step_path.root_of_task(self.task.span_id) if self.task else ROOT
        if not step_path.in_same_scope(path, self._root):
            raise StudioError("That step's background task is not in this history, so it cannot be rerun.")
        if self.original.status == "running" or (self.task and self.original.status in OPEN):
            raise StudioError("That turn has not ended. Let it finish, or stop it, before you rerun a step.")
        # Edits set the fields of a span or a step, and never change a value in place, so those can be shared.
        self._steps = {path: replace(step, span=replace(step.span)) for path, step in self._original_steps.items()}
        if edit == Edit():
            edit = self._earlier_edit(path)
        self._message = edit.input if path.is_root and edit.input else self.original.message
        self._written = path if edit.output is not None else None  # the step whose output the user gives
        self._cut(path, edit)

    def may_run_again(self) -> list[Step]:
        """List the flows, hooks and MCP calls that had run and that the fork may call, in the order in which they
        ran.
        """
        again = [step for path, step in self._original_steps.items() if self._may_run_again(path, step)]
        return sorted(again, key=lambda step: step.span.started)

    def describe(self, step: Step) -> tuple[str, str]:
        """Give a name and a few words for a step from `may_run_again`."""
        if step.span.id in self._still_scheduled:
            return step.span.name, "Its task is still scheduled. Cancel that, or the work is done twice."
        if step.span.kind != "hook":
            return step.span.name, one_line(as_text(step.input))
        run = self._original_steps[step.path.parent]
        return flow_of(step) or "", f"({step.span.name} hook of {run.span.name})"

    def copy(self, origin: str, mask: Callable[[bytes], bytes], config: str | None) -> tuple[ChatRecords, Task | None]:
        """Make the new chat, and the background task to drive if it is not its last turn. `mask` hides keys in JSON."""
        journal = self._journal
        now = time.time()
        chat = replace(self.chat, id=new_id(16), origin=origin, created=now, updated=now, forked_from=self._span_id)
        chat.unattended = False
        chat.verdict = None
        message = json.decode(mask(json.encode(self._message)), type=str)
        if self.original.number == 1 and chat.title == title_for(self.original.label):  # nobody has renamed it
            chat.title = title_for(message or self.original.label)
        turn = Turn(new_id(), chat.id, self.original.number, "running", message, now, config=config)
        turn.earlier_messages = earlier_messages(journal, self.original)
        turn.follow_ups = follow_ups_before(journal, self.original)
        turn.attachments = self.original.attachments
        task = None
        if self.task:
            turn = replace(self.original, id=turn.id, chat_id=chat.id, started=now, config=config)
            span_id = StepPath.of(self.task.span_id).in_trace(turn.id)
            task = replace(
                self.task, id=new_id(), chat_id=chat.id, span_id=span_id, status="running", result=None, failure=None
            )
        turn.rerun = None if self.live_tools else Rerun(self.original.id, str(self._chosen))
        _shift_to_end_at(now, [step.span for step in self._steps.values()])
        records = ChatRecords(chat)
        for earlier in journal.turns(self.chat.id)[: turn.number - 1]:
            copied = replace(earlier, id=new_id(), chat_id=chat.id)
            records.turns.append(copied)
            records.steps += _move_steps(journal.steps(earlier.id), copied.id, None)
        records.turns.append(turn)
        records.steps += _move_steps(self._steps, turn.id, self._root)
        if self._written is not None:
            self._steps[self._written].span.reused = False  # its output is not the original's
        for copied in records.turns:  # a rating stays with the original, so that it counts once
            copied.rating = 0
            copied.rating_note = ""
        # A call may take its result, with its images, from a step of the original that the copy lacks.
        records.blobs = blobs_of(journal, records.turns, [*records.steps, *self._original_steps.values()])
        return records, task

    def _may_run_again(self, path: StepPath, step: Step) -> bool:
        span = step.span
        if span.kind == "hook" and span.name == "step_start":  # a run that goes on repeats it, even where it is kept
            return path == path.parent.child(step_path.STEP_START) and self._will_run_again(path.parent)
        if isinstance(step, ToolCall) and not (self.live_tools or step.read_only or path == self._chosen):
            return False
        has_acted = has_effect(step) or span.id in self._still_scheduled or (isinstance(step, HookCall) and step.flow)
        return bool(has_acted) and self._will_run_again(path)

    def _will_run_again(self, path: StepPath) -> bool:
        """Whether the plan dropped the step or left it open."""
        step = self._steps.get(path)
        return step is None or (step.span.status in OPEN and step_path.in_same_scope(path, self._root))

    def _resolve_target(self, path: StepPath, edit: Edit) -> StepPath:
        """Find the step to rerun for the one that the user named.

        For example, replacing the turn's answer means replacing the reply of its last model call.
        """
        step = self._original_steps[path]
        if step.span.name == "step_start":  # it may be a repeat
            return path.parent.child(step_path.STEP_START)
        if path.is_root and edit.output is not None:
            last = last_model_call(self._original_steps) or self._original_steps.get(ROOT.child(step_path.FORWARDING))
            if last is None:
                raise StudioError("This turn never reached its model, so it has no answer to replace.")
            return last.path
        if call := self._edited_call_after(path):
            if edit.output is None:
                return call
            if self._was_edited_midway(call):
                raise StudioError("The call's arguments were edited between its checks. Rerun the call instead.")
        return path

    def _was_edited_midway(self, call: StepPath) -> bool:
        """Whether the call's checks saw different arguments.

        A verdict that is written for one check would then stand for arguments that the check does not show.
        """
        sides = (path.call_side for path in self._original_steps)
        if any(side and side.call == call and side.attempt > 1 for side in sides):
            return True
        approval = self._original_steps.get(call.beside("approval"))
        return isinstance(approval, Approval) and approval.input.arguments != self._original_steps[call].input

    def _edited_call_after(self, path: StepPath) -> StepPath | None:
        """Find the call that a guard or an approval checks, if the author changed its arguments."""
        side = path.call_side
        if side is None or side.slot not in ("pre", "before", "approval") or side.call not in self._original_steps:
            return None
        return side.call if "input" in self._original_steps[side.call].replaced else None

    def _earlier_edit(self, path: StepPath) -> Edit:
        """Give the edit with which a step runs again with the input that it shows, and not with the model's."""
        step = self._steps[path]
        approvals = [
            other
            for other in self._steps.values()
            if isinstance(other, Approval) and step_path.is_beside(other.path, path)
        ]
        if any(other.output and other.output.arguments not in (None, other.input.arguments) for other in approvals):
            first = expect(self._steps[path.beside("approval")], Approval)
            step.replaced = {"input": first.input.arguments, **step.replaced}
        return Edit(editable_input(step) if "input" in step.replaced else None)

    def _cut(self, path: StepPath, edit: Edit) -> None:
        """Remove from the copied steps all that the rerun does anew, and apply the edit."""
        steps = self._steps
        target = steps[path]
        call_path = self._edited_call_after(path)
        edited_call = steps[call_path] if call_path else None
        is_call = target.span.kind == "tool"
        gives_output = edit.output is not None
        call_runs_again = is_call and not gives_output
        call_is_replaced = is_call and gives_output
        self._rewind(
            path,
            self._root,
            is_redone=not call_is_replaced,
            keeps_guards=not call_runs_again and not edited_call,
        )
        self._drop({path}, path.depth)
        side = path.call_side
        if side and side.slot == "review" and (call := steps.get(side.call)):
            _reopen(call)  # a plan is approved inside its call
        if gives_output:
            apply_edit(target, edit)
            steps[path] = _clear_work(target)
        elif edit.input is not None and not path.is_root:
            apply_edit(target, edit)
            steps[path] = _prepare_to_redo(target)
        if edited_call:
            steps[edited_call.path] = _prepare_to_redo(edited_call)
        self._retract_answers()
        kept = SpanTree(step.span for step in steps.values())
        for step in steps.values():
            if isinstance(step, AgentRun) and step.span.status in OPEN:  # only what is kept counts toward its time-out
                step.worked = kept.seconds(step.span)

    def _rewind(self, path: StepPath, root: StepPath, is_redone: bool = True, keeps_guards: bool = True) -> None:
        """Drop what depended on the step at each level up to `root`, and reopen the steps that contain it.

        Both flags apply to the step's own level. `is_redone` also drops the calls of the same reply that waited for
        it. Without `keeps_guards`, the guards and the approval that came before its call are dropped too.
        """
        steps = self._steps
        while path != root:
            parent = path.parent
            original = self._original_steps[path]
            siblings = {other: step for other, step in steps.items() if other and parent_id_of(other) == parent}
            later_calls = _calls_after(original, list(siblings.values())) if is_redone else set()
            dependents = {
                other
                for other, step in siblings.items()
                if _depends_on(step, original.span.sort_key, later_calls, keeps_guards)
            }
            self._drop(dependents, path.depth)
            _reopen(steps[parent])
            path = parent
            is_redone = True
            keeps_guards = True

    def _retract_answers(self) -> None:
        """Make each child wait for its answer again, if the call that answered it was dropped.

        A child asks its caller a question, which ends the hand-off, and the caller replies with `answer_subagent`.
        When a rerun drops that reply, the child goes back to its question and loses all that it did after it.
        """
        steps = self._steps
        calls = [step for step in steps.values() if isinstance(step, ToolCall)]
        answered = {
            StepPath.from_short(str(call.input.get("id"))) for call in calls if call.span.name == "answer_subagent"
        }
        for question in sorted(calls, key=lambda call: call.span.started):
            path = question.path
            addressee = addressee_of(question)
            if addressee is None or path in answered or path not in steps:
                continue
            hand_off = addressee.child_toward(path)
            if steps[hand_off].span.status == "done" and steps[addressee].span.status in OPEN:
                self._rewind(path, hand_off.child(step_path.CHILD))
                _reopen(question)
            elif steps[hand_off].span.status in OPEN and question.span.status == "done":
                question.addressee = None  # the child keeps its answer, but its caller no longer gave it

    def _drop(self, roots: set[StepPath], depth: int) -> None:
        """Drop those steps, which are all at that depth, with all below them."""
        for path in [path for path in self._steps if path.at_depth(depth) in roots]:
            del self._steps[path]


def _task_containing(path: StepPath, tasks: list[Task]) -> Task | None:
    for task in tasks:
        if step_path.in_same_scope(path, step_path.root_of_task(task.span_id)):
            return task
    return None


def _calls_after(target: Step, siblings: list[Step]) -> set[tuple[int, int]]:
    """Find the calls that waited for the target, and may have seen what it did. Each is given as by `call_at`.

    A hand-off runs beside the other calls, so it neither waits nor is waited for. A delegate does wait for them.
    """
    ended = target.span.ended
    if not ended:
        return set()
    calls = set()
    for step in siblings:
        if step.span.kind != "tool" or step.span.started < ended:
            continue
        is_either_a_hand_off = route_of(step) or route_of(target)
        if route_of(step) == "delegate" or not is_either_a_hand_off:
            calls.add(step_path.call_at(step.span.sort_key))
    return calls


def _depends_on(step: Step, target_key: int, later_calls: set[tuple[int, int]], keeps_guards: bool) -> bool:
    """Whether a step must be dropped when its sibling with the sort key `target_key` is rerun."""
    key = step.span.sort_key
    are_both_calls = step_path.is_call(key) and step_path.is_call(target_key)
    if not are_both_calls or step_path.iteration_of(key) != step_path.iteration_of(target_key):
        return key > target_key or (step.span.kind == "hook" and step.path.is_repeated_start)
    if step_path.call_at(key) != step_path.call_at(target_key):  # another call of the same reply
        return step.span.status == "skipped" or step_path.call_at(key) in later_calls
    return key > target_key or not keeps_guards  # the same call, or one of its hooks


def _clear_work(step: Step) -> Step:
    """Make a step count as done, with no time, usage or effect."""
    span = step.span
    span.status = "done"
    span.usage = None
    span.ended = span.started
    if isinstance(step, AgentRun):
        step.worked = 0
        step.handed_back = False
        step.opening = None
        step.traceback = None
    if isinstance(step, FlowStep):
        step.printed = step.traceback = step.late_result = None
    if isinstance(step, ToolCall):
        step.effect = False
        step.resumes_at = None
    return step


def _prepare_to_redo(step: Step) -> Step:
    """Make a step wait to run again from its start, with the input that it now has."""
    _reopen(_clear_work(step))
    if isinstance(step, ToolCall):
        step.question = None
        step.attempts = ()
        if not step.route:  # it was the old result
            step.span.summary = of_value(step.input)
    return step


def _reopen(step: Step) -> None:
    """Make a run or a tool call wait, as if it had not yet ended."""
    step.span.status = "waiting"
    step.span.ended = None
    step.span.paused = False
    step.output = None
    step.failure = None
    step.replaced = {name: old for name, old in step.replaced.items() if name == "input"}
    step.span.edited = bool(step.replaced)
    if isinstance(step, AgentRun):
        step.on_error_message = None
        step.handed_back = False
    elif isinstance(step, ToolCall):
        step.tell_model(None)
        step.attachments = ()
        step.refused = False
        step.resumes_at = step.task_id = step.original_id = None
        step.database = None


def _shift_to_end_at(now: float, spans: list[Span]) -> None:
    """Move the kept steps in time to meet the new ones, without the original's pauses and waits between them."""
    start = min((span.started for span in spans), default=now)
    end = max((span.ended or span.started for span in spans), default=now)
    clock = CompressedClock(start, SpanTree(spans).worked().gaps(start, end, _LONGEST_GAP), _LONGEST_GAP)
    shift = now - clock.read(end)
    for span in spans:
        span.started = shift + clock.read(span.started)
        if span.ended:
            span.ended = shift + clock.read(span.ended)


def _move_steps(steps: Steps, trace_id: str, live_root: StepPath | None) -> list[Step]:
    """Move steps to another trace id. Only what runs with `live_root` stays open, and nothing waits for a time."""
    for path, step in list(steps.items()):
        is_live = live_root is not None and step_path.in_same_scope(path, live_root)
        if step.span.status in OPEN and (not is_live or resume_time_of(step)):
            close_steps(steps, path, "stopped", _NOT_CARRIED, step.span.started)
    for step in steps.values():
        move_to_trace(step, trace_id)
        step.span.reused = step.span.status not in OPEN
    return list(steps.values())
