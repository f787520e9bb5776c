"""A new chat that keeps all that came before one step, and all that did not depend on it."""

import time
from collections.abc import Callable

from msgspec import json
from msgspec.structs import replace

from studio.core import step_path
from studio.core.failures import Failure
from studio.core.json_values import as_text
from studio.core.records import OPEN, Rerun, Span, Task, Turn
from studio.core.step_path import ROOT, StepPath, trace_id_of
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
from studio.store.finalize import close_steps
from studio.store.history import earlier_messages, last_model_call
from studio.store.journal import ChatRecords, Journal, new_id
from studio.traces.debugging import Edit, apply_edit, editable_input
from studio.traces.timing import CompressedClock
from studio.traces.tree import SpanTree
from studio.util.wording import one_line

_NOT_CARRIED = Failure("abandoned", "A fork does not carry on the tasks of the chat that it came from.")
_LONGEST_GAP = 0.001  # seconds; more than none, so that the steps keep their order


class Fork:
    """Only `store` writes, and never to the original."""

    def __init__(self, journal: Journal, span_id: str, edit: Edit, live_tools: bool = False) -> None:
        """With `live_tools`, flows and MCP tools simply run. Without, `runtime/debug/rerun.py` says what they do."""
        self.live_tools = live_tools
        self._journal = journal
        self._span_id = span_id
        journal.named_step(span_id)
        self.original = journal.turn(trace_id_of(span_id))
        self.chat = journal.chat(self.original.chat_id)
        self._recorded = journal.steps(self.original.id)
        path = self._aim(StepPath.of(span_id), edit)
        self._chosen = path
        tasks = [task for task in journal.tasks(self.chat.id) if task.trace_id == self.original.id]
        self._still_scheduled = {task.span_id for task in tasks if task.status == "scheduled"}
        self.task = next(
            (task for task in tasks if step_path.in_same_scope(path, step_path.root_of_task(task.span_id))), None
        )
        self._root = step_path.root_of_task(self.task.span_id) if self.task else ROOT
        if not step_path.in_same_scope(path, self._root):
            raise StudioError("That step's background task is not in this history, so it cannot be rerun.")
        if self.original.status == "running" or (self.task and self.original.status in OPEN):
            raise StudioError("That turn has not ended. Let it finish, or stop it, before you rerun a step.")
        # Edits set the fields of a span or a step, and never change a value in place, so those can be shared.
        self._steps = {path: replace(step, span=replace(step.span)) for path, step in self._recorded.items()}
        if edit == Edit():
            edit = self._earlier_edit(path)
        self._message = edit.input if path.is_root and edit.input else self.original.message
        self._cut(path, edit)

    def may_run_again(self) -> list[Step]:
        """The flows, hooks and MCP calls that had run and that the fork may call, in the order in which they ran."""
        again = [step for path, step in self._recorded.items() if self._may_run_again(path, step)]
        return sorted(again, key=lambda step: step.span.started)

    def describe(self, step: Step) -> tuple[str, str]:
        """A name and a few words for one of those."""
        if step.span.id in self._still_scheduled:
            return step.span.name, "Its task is still scheduled. Cancel that, or the work is done twice."
        if step.span.kind != "hook":
            return step.span.name, one_line(as_text(step.input))
        run = self._recorded[step.path.parent]
        return flow_of(step) or "", f"({step.span.name} hook of {run.span.name})"

    def copy(self, origin: str, mask: Callable[[bytes], bytes], config: str | None) -> tuple[ChatRecords, Task | None]:
        """Make the new chat, and the background task to drive if it is not its last turn. `mask` hides keys in JSON."""
        journal, now = self._journal, time.time()
        chat = replace(self.chat, id=new_id(16), origin=origin, created=now, updated=now, forked_from=self._span_id)
        chat.unattended = False
        message = json.decode(mask(json.encode(self._message)), type=str)
        turn = Turn(new_id(), chat.id, self.original.number, "running", message, now, config=config)
        turn.earlier_messages = earlier_messages(journal, self.original)
        task = None
        if self.task:
            turn = replace(self.original, id=turn.id, chat_id=chat.id, started=now, config=config)
            span_id = StepPath.of(self.task.span_id).in_trace(turn.id)
            task = replace(
                self.task, id=new_id(), chat_id=chat.id, span_id=span_id, status="running", result=None, failure=None
            )
        turn.rerun = None if self.live_tools else Rerun(self.original.id, str(self._chosen))
        _end_at(now, [step.span for step in self._steps.values()])
        records = ChatRecords(chat)
        for earlier in journal.turns(self.chat.id)[: turn.number - 1]:
            copied = replace(earlier, id=new_id(), chat_id=chat.id)
            records.turns.append(copied)
            records.steps += _moved(journal.steps(earlier.id), copied.id, None)
        records.turns.append(turn)
        records.steps += _moved(self._steps, turn.id, self._root)
        return records, task

    def _may_run_again(self, path: StepPath, step: Step) -> bool:
        span = step.span
        if span.kind == "hook" and span.name == "step_start":  # a run that goes on repeats it, even where it is kept
            return path == path.parent.child(step_path.STEP_START) and self._is_undone(path.parent)
        if isinstance(step, ToolCall) and not (self.live_tools or step.read_only or path == self._chosen):
            return False
        has_acted = has_effect(step) or span.id in self._still_scheduled or (isinstance(step, HookCall) and step.flow)
        return bool(has_acted) and self._is_undone(path)

    def _is_undone(self, path: StepPath) -> bool:
        step = self._steps.get(path)
        return step is None or (step.span.status in OPEN and step_path.in_same_scope(path, self._root))

    def _aim(self, path: StepPath, edit: Edit) -> StepPath:
        """The step that stands for the one that was named."""
        step = self._recorded[path]
        if step.span.name == "step_start":  # it may be a repeat
            return path.parent.child(step_path.STEP_START)
        if path.is_root and edit.output is not None:
            last = last_model_call(self._recorded)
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
        sides = (path.call_side for path in self._recorded)
        if any(side and side.call == call and side.attempt > 1 for side in sides):
            return True
        approval = self._recorded.get(call.beside("approval"))
        return isinstance(approval, Approval) and approval.input.arguments != self._recorded[call].input

    def _edited_call_after(self, path: StepPath) -> StepPath | None:
        """For a guard or an approval: give its call, if the author changed the arguments."""
        side = path.call_side
        if side is None or side.slot not in ("pre", "before", "approval") or side.call not in self._recorded:
            return None
        return side.call if "input" in self._recorded[side.call].replaced else None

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
        steps, target = self._steps, self._steps[path]
        is_call = target.span.kind == "tool"
        edited_call = steps[call_path] if (call_path := self._edited_call_after(path)) else None
        self._rewind(
            path,
            self._root,
            is_redone=edit.output is None or not is_call,
            keeps_guards=(edit.output is not None or not is_call) and not edited_call,
        )
        self._drop({path}, path.depth)
        side = path.call_side
        if side and side.slot == "review" and (call := steps.get(side.call)):
            _reopen(call)  # a plan is approved inside its call
        if edit.output is not None or (edit.input is not None and not path.is_root):
            apply_edit(target, edit)
            steps[path] = _to_redo(target) if edit.output is None else _without_work(target)
        if edited_call:
            steps[edited_call.path] = _to_redo(edited_call)
        self._take_back_answers()
        kept = SpanTree(step.span for step in steps.values())
        for step in steps.values():
            if isinstance(step, AgentRun) and step.span.status in OPEN:  # only what is kept counts toward its time-out
                step.worked = kept.seconds(step.span)

    def _rewind(self, path: StepPath, root: StepPath, is_redone: bool = True, keeps_guards: bool = True) -> None:
        """Drop what followed the step at each level up to `top`, and reopen the steps that it lies in."""
        steps = self._steps
        while path != root:
            parent, own = path.parent, self._recorded[path]
            siblings = {other: step for other, step in steps.items() if other and other.parent == parent}
            later = _calls_after(own, list(siblings.values())) if is_redone else set()
            lost = {other for other, step in siblings.items() if _follows(step, own.span.sort_key, later, keeps_guards)}
            self._drop(lost, path.depth)
            _reopen(steps[parent])
            path, is_redone, keeps_guards = parent, True, True

    def _take_back_answers(self) -> None:
        """Have each child that was answered by a call which is now gone wait for its answer again."""
        steps = self._steps
        calls = [step for step in steps.values() if isinstance(step, ToolCall)]
        answered = {
            StepPath.from_short(str(call.input.get("id"))) for call in calls if call.span.name == "answer_subagent"
        }
        for question in sorted(calls, key=lambda call: call.span.started):
            path, addressee = question.path, addressee_of(question)
            if addressee is None or path in answered or path not in steps:
                continue
            origin = addressee.child_toward(path)
            if steps[origin].span.status == "done" and steps[addressee].span.status in OPEN:
                self._rewind(path, origin.child(step_path.CHILD))
                _reopen(question)
            elif steps[origin].span.status in OPEN and question.span.status == "done":
                question.addressee = None  # the child keeps its answer, but its caller no longer gave it

    def _drop(self, roots: set[StepPath], depth: int) -> None:
        """Drop those steps, which are all at that depth, with all below them."""
        for path in [path for path in self._steps if path.at_depth(depth) in roots]:
            del self._steps[path]


def _calls_after(own: Step, siblings: list[Step]) -> set[tuple[int, int]]:
    """The calls that waited for this one, and may have seen what it did. Children run beside it, except a delegate."""
    ended = own.span.ended
    return {
        step_path.call_at(step.span.sort_key)
        for step in siblings
        if step.span.kind == "tool" and ended and step.span.started >= ended
        if route_of(step) == "delegate" or not (route_of(step) or route_of(own))
    }


def _follows(step: Step, sort_key: int, later_calls: set[tuple[int, int]], keeps_guards: bool) -> bool:
    """Whether a step came of its sibling at `sort_key`."""
    own = step.span.sort_key
    if (
        step_path.is_call(own)
        and step_path.is_call(sort_key)
        and step_path.iteration_of(own) == step_path.iteration_of(sort_key)
    ):
        if step_path.call_at(own) != step_path.call_at(sort_key):
            return step.span.status == "skipped" or step_path.call_at(own) in later_calls
        return own > sort_key or not keeps_guards
    return own > sort_key or step.path.is_repeated_start


def _without_work(step: Step) -> Step:
    span = step.span
    span.status = "done"
    span.usage = None
    span.ended = span.started
    if isinstance(step, AgentRun):
        step.worked = 0
        step.traceback = None
    if isinstance(step, FlowStep):
        step.printed = step.traceback = None
    if isinstance(step, ToolCall):
        step.effect = False
        step.resumes_at = None
    return step


def _to_redo(step: Step) -> Step:
    _reopen(_without_work(step))
    if isinstance(step, ToolCall):
        step.question = None
        step.attempts = []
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
    elif isinstance(step, ToolCall):
        step.tell_model(None)
        step.refused = False
        step.resumes_at = step.task_id = step.original_id = None
        step.database = None


def _end_at(now: float, spans: list[Span]) -> None:
    """Move the kept steps in time to meet the new ones, without the original's pauses and waits between them."""
    start = min((span.started for span in spans), default=now)
    end = max((span.ended or span.started for span in spans), default=now)
    clock = CompressedClock(start, SpanTree(spans).worked().gaps(start, end, _LONGEST_GAP), _LONGEST_GAP)
    shift = now - clock.read(end)
    for span in spans:
        span.started, span.ended = shift + clock.read(span.started), span.ended and shift + clock.read(span.ended)


def _moved(steps: Steps, trace_id: str, live_root: StepPath | None) -> list[Step]:
    """Under another trace id. Only what runs with `live_root` stays open, and nothing waits for a time."""
    for path, step in list(steps.items()):
        is_live = live_root is not None and step_path.in_same_scope(path, live_root)
        if step.span.status in OPEN and (not is_live or resume_time_of(step)):
            close_steps(steps, path, "stopped", _NOT_CARRIED, step.span.started)
    for step in steps.values():
        move_to_trace(step, trace_id)
        step.span.reused = step.span.status not in OPEN
    return list(steps.values())
