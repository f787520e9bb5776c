"""A new chat that keeps all that came before one step, and all that did not depend on it."""

import time
from collections.abc import Callable

from msgspec import json
from msgspec.structs import replace

from studio.core import step_path
from studio.core.records import OPEN, Chat, Rerun, Span, Step, Task, Turn
from studio.core.summaries import as_text, of_value
from studio.errors import StudioError
from studio.store.finalize import close_steps
from studio.store.history import earlier_messages, last_model_call
from studio.store.journal import Journal, new_id
from studio.traces.debugging import Edit, apply_edit, editable_input
from studio.traces.timing import CompressedClock
from studio.traces.tree import SpanTree
from studio.util.wording import one_line

_NOT_CARRIED = "A fork does not carry on the tasks of the chat that it came from."
_LONGEST_GAP = 0.001  # seconds; more than none, so that the steps keep their order


class Fork:
    """Only `store` writes, and never to the original."""

    def __init__(self, journal: Journal, span_id: str, edit: Edit, live_tools: bool = False) -> None:
        """With `live_tools`, flows and MCP tools simply run. Without, `runtime/debug/rerun.py` says what they do."""
        self.live_tools = live_tools
        self._journal = journal
        self._span_id = span_id
        journal.named_step(span_id)
        self.original = journal.turn(span_id.partition(".")[0])
        self.chat = journal.chat(self.original.chat_id)
        self._recorded = journal.steps(self.original.id)
        key = self._aim(step_path.key_of(span_id), edit)
        self._chosen = key
        tasks = [task for task in journal.tasks(self.chat.id) if task.trace_id == self.original.id]
        self._still_scheduled = {task.span_id for task in tasks if task.status == "scheduled"}
        self.task = next(
            (task for task in tasks if step_path.runs_with(key, step_path.top_of_task(task.span_id))), None
        )
        self._top = step_path.top_of_task(self.task.span_id) if self.task else ""
        if not step_path.runs_with(key, self._top):
            raise StudioError("That step's background task is not in this history, so it cannot be rerun.")
        if self.original.status == "running" or (self.task and self.original.status in OPEN):
            raise StudioError("That turn has not ended. Let it finish, or stop it, before you rerun a step.")
        # Edits set the fields of a span or a detail, and never change a payload in place, so those can be shared.
        self._steps = {
            key: Step(replace(step.span), step.input, step.output, replace(step.detail))
            for key, step in self._recorded.items()
        }
        if edit == Edit():
            edit = self._earlier_edit(key)
        self._message = edit.input if key == "" and edit.input else self.original.message
        self._cut(key, edit)

    def may_run_again(self) -> list[Step]:
        """The flows, hooks and MCP calls that had run and that the fork may call, in the order in which they ran."""
        again = [step for key, step in self._recorded.items() if self._may_run_again(key, step)]
        return sorted(again, key=lambda step: step.span.started)

    def describe(self, step: Step) -> tuple[str, str]:
        """A name and a few words for one of those."""
        if step.span.id in self._still_scheduled:
            return step.span.name, "Its task is still scheduled. Cancel that, or the work is done twice."
        if step.span.kind != "hook":
            return step.span.name, one_line(as_text(step.input))
        run = self._recorded[_parent(step_path.key_of(step.span.id))]
        return step.detail.flow or "", f"({step.span.name} hook of {run.span.name})"

    def store(self, origin: str, mask: Callable[[bytes], bytes], config: str | None) -> tuple[Chat, Turn, Task | None]:
        """The new chat, with its turn or its background task claimed by this process. `mask` hides keys in JSON."""
        journal, now = self._journal, time.time()
        chat = replace(self.chat, id=new_id(16), origin=origin, created=now, updated=now, forked_from=self._span_id)
        chat.unattended = False
        message = json.decode(mask(json.encode(self._message)), type=str)
        turn = Turn(new_id(), chat.id, self.original.number, "running", message, now, config=config)
        turn.earlier_messages = earlier_messages(journal, self.original)
        task = None
        if self.task:
            turn = replace(self.original, id=turn.id, chat_id=chat.id, started=now, config=config)
            span_id = turn.id + step_path.key_of(self.task.span_id)
            task = replace(self.task, id=new_id(), chat_id=chat.id, span_id=span_id, status="running", result=None)
        turn.rerun = None if self.live_tools else Rerun(self.original.id, self._chosen)
        _end_at(now, [step.span for step in self._steps.values()])
        with journal.transaction():
            journal.put_chat(chat)
            for earlier in journal.turns(self.chat.id)[: turn.number - 1]:
                copied = replace(earlier, id=new_id(), chat_id=chat.id)
                journal.put_turn(copied)
                journal.put_steps(_moved(journal.steps(earlier.id), copied.id, None))
            journal.put_turn(turn)
            journal.put_steps(_moved(self._steps, turn.id, self._top), mask=mask)
            if task:
                journal.put_task(task, working=True)
        return chat, turn, task

    def _may_run_again(self, key: str, step: Step) -> bool:
        span = step.span
        if span.kind == "hook" and span.name == "step_start":  # a run that goes on repeats it, even where it is kept
            return key == step_path.STEP_START.under(_parent(key)) and self._is_undone(_parent(key))
        if span.kind == "tool" and not (self.live_tools or step.detail.read_only or key == self._chosen):
            return False
        has_acted = step.detail.effect or span.id in self._still_scheduled or (span.kind == "hook" and step.detail.flow)
        return bool(has_acted) and self._is_undone(key)

    def _is_undone(self, key: str) -> bool:
        step = self._steps.get(key)
        return step is None or (step.span.status in OPEN and step_path.runs_with(key, self._top))

    def _aim(self, key: str, edit: Edit) -> str:
        """The step that stands for the one that was named."""
        step = self._recorded[key]
        if step.span.name == "step_start":  # it may be a repeat
            return step_path.STEP_START.under(_parent(key))
        if key == "" and edit.output is not None:
            last = last_model_call(self._recorded)
            if last is None:
                raise StudioError("This turn never reached its model, so it has no answer to replace.")
            return step_path.key_of(last.span.id)
        if call := self._edited_call_after(key):
            if edit.output is None:
                return call
            if self._was_edited_midway(call):
                raise StudioError("The call's arguments were edited between its checks. Rerun the call instead.")
        return key

    def _was_edited_midway(self, call: str) -> bool:
        """Then a verdict that is written for one check would stand for arguments that the check does not show."""
        steps, approval = self._recorded, self._recorded.get(f"{call}-approval")
        was_judged_again = any(f"{call}-{slot}" in steps for slot in ("pre2", "before2", "pre3", "before3"))
        return was_judged_again or bool(approval and _asked_about(approval) != steps[call].input)

    def _edited_call_after(self, key: str) -> str | None:
        """For a guard or an approval: its call, if the author changed the arguments."""
        call = step_path.call_guarded_by(key, self._recorded[key].span.rank)
        return call if call in self._recorded and "input" in (self._recorded[call].detail.replaced or ()) else None

    def _earlier_edit(self, key: str) -> Edit:
        """A step runs again with the input that it shows, not with the model's."""
        step = self._steps[key]
        replaced = step.detail.replaced or {}
        approvals = [self._steps[other] for other in self._steps if other.startswith(f"{key}-approval")]
        if any(_was_edited(approval) for approval in approvals):
            replaced = step.detail.replaced = {"input": _asked_about(self._steps[f"{key}-approval"]), **replaced}
        return Edit(editable_input(step) if "input" in replaced else None)

    def _cut(self, key: str, edit: Edit) -> None:
        steps, target = self._steps, self._steps[key]
        is_call = target.span.kind == "tool"
        edited_call = steps[call_key] if (call_key := self._edited_call_after(key)) else None
        self._rewind(
            key,
            self._top,
            is_redone=edit.output is None or not is_call,
            keeps_guards=(edit.output is not None or not is_call) and not edited_call,
        )
        self._drop({key}, key.count("."))
        if target.span.name == "approval" and (call := steps.get(key.removesuffix("-review"))):
            _reopen(call)  # a plan is approved inside its call
        if edit.output is not None or (edit.input is not None and key):
            apply_edit(target, edit)
            steps[key] = _to_redo(target) if edit.output is None else _without_work(target)
        if edited_call:
            steps[step_path.key_of(edited_call.span.id)] = _to_redo(edited_call)
        self._take_back_answers()
        kept = SpanTree(step.span for step in steps.values())
        for step in steps.values():
            if step.span.kind == "agent" and step.span.status in OPEN:  # only what is kept counts toward its time-out
                step.detail.worked = kept.seconds(step.span)

    def _rewind(self, key: str, top: str, is_redone: bool = True, keeps_guards: bool = True) -> None:
        """Drop what followed the step at each level up to `top`, and reopen the steps that it lies in."""
        steps = self._steps
        while key != top:
            parent, own = _parent(key), self._recorded[key]
            siblings = {other: step for other, step in steps.items() if other and _parent(other) == parent}
            later = _calls_after(own, list(siblings.values())) if is_redone else set()
            lost = {other for other, step in siblings.items() if _follows(step, own.span.rank, later, keeps_guards)}
            self._drop(lost, key.count("."))
            _reopen(steps[parent])
            key, is_redone, keeps_guards = parent, True, True

    def _take_back_answers(self) -> None:
        """A child that was answered by a call which is now gone waits for its answer again."""
        steps = self._steps
        given = {f".{step.input.get('id')}" for step in steps.values() if step.span.name == "answer_subagent"}
        asked = [key for key, step in steps.items() if step.detail.asks is not None and key not in given]
        for key in sorted(asked, key=lambda key: steps[key].span.started):
            asker = steps[key].detail.asks if key in steps else None
            if asker is None:
                continue
            origin = step_path.origin_of(key, asker)
            if steps[origin].span.status == "done" and steps[asker].span.status in OPEN:
                self._rewind(key, step_path.CHILD.under(origin))
                _reopen(steps[key])
            elif steps[origin].span.status in OPEN and steps[key].span.status == "done":
                steps[key].detail.asks = None  # the child keeps its answer, but its caller no longer gave it

    def _drop(self, tops: set[str], depth: int) -> None:
        """Those steps, which are all at that depth, with all below them."""
        for key in [key for key in self._steps if ".".join(key.split(".")[: depth + 1]) in tops]:
            del self._steps[key]


def _was_edited(approval: Step) -> bool:
    decision = approval.output if isinstance(approval.output, dict) else {}
    return decision.get("arguments") not in (None, _asked_about(approval))


def _asked_about(approval: Step) -> object:
    return approval.input.get("arguments") if isinstance(approval.input, dict) else None


def _parent(key: str) -> str:
    return key.rpartition(".")[0]


def _calls_after(own: Step, siblings: list[Step]) -> set[tuple[int, int]]:
    """The calls that waited for this one, and may have seen what it did. Children run beside it, except a delegate."""
    ended = own.span.ended
    return {
        step_path.call_at(step.span.rank)
        for step in siblings
        if step.span.kind == "tool" and ended and step.span.started >= ended
        if step.detail.route == "delegate" or not (step.detail.route or own.detail.route)
    }


def _follows(step: Step, rank: int, later_calls: set[tuple[int, int]], keeps_guards: bool) -> bool:
    """Whether a step came of its sibling at `rank`."""
    own = step.span.rank
    if (
        step_path.is_call(own)
        and step_path.is_call(rank)
        and step_path.iteration_of(own) == step_path.iteration_of(rank)
    ):
        if step_path.call_at(own) != step_path.call_at(rank):
            return step.span.status == "skipped" or step_path.call_at(own) in later_calls
        return own > rank or not keeps_guards
    return own > rank or (step.span.name == "step_start" and not step.span.id.endswith(step_path.STEP_START.segment))


def _without_work(step: Step) -> Step:
    span, detail = step.span, step.detail
    span.status, span.usage, span.ended = "done", None, span.started
    detail.worked, detail.effect = 0, False
    detail.printed = detail.traceback = detail.resumes_at = None
    return step


def _to_redo(step: Step) -> Step:
    _reopen(_without_work(step))
    step.detail.question = step.detail.code = step.detail.schema = None
    if step.span.kind == "tool" and not step.detail.route:  # it was the old result
        step.span.summary = of_value(step.input)
    return step


def _reopen(step: Step) -> None:
    step.span.status, step.span.ended, step.span.held, step.output = "waiting", None, False, None
    detail = step.detail
    detail.error = detail.cause = detail.seen = detail.resumes_at = detail.decision = detail.original = None
    detail.facts = {
        name: fact for name, fact in (detail.facts or {}).items() if name not in ("message", "task_id", "database_path")
    }
    detail.replaced = {name: old for name, old in (detail.replaced or {}).items() if name == "input"} or None
    step.span.edited = bool(detail.replaced)


def _end_at(now: float, spans: list[Span]) -> None:
    """Move the kept steps in time to meet the new ones, without the original's pauses and waits between them."""
    start = min((span.started for span in spans), default=now)
    end = max((span.ended or span.started for span in spans), default=now)
    clock = CompressedClock(start, SpanTree(spans).worked().gaps(start, end, _LONGEST_GAP), _LONGEST_GAP)
    shift = now - clock.read(end)
    for span in spans:
        span.started, span.ended = shift + clock.read(span.started), span.ended and shift + clock.read(span.ended)


def _moved(steps: dict[str, Step], trace_id: str, live_top: str | None) -> list[Step]:
    """Under another trace id. Only what runs with `live_top` stays open, and nothing waits for a time."""
    for key, step in list(steps.items()):
        is_live = live_top is not None and step_path.runs_with(key, live_top)
        if step.span.status in OPEN and (not is_live or step.detail.resumes_at):
            close_steps(steps, key, "stopped", _NOT_CARRIED, step.span.started)
    for key, step in steps.items():
        span = step.span
        span.id = trace_id + key
        span.kept = span.status not in OPEN
        if step.detail.question:
            step.detail.question = replace(step.detail.question, id=span.id)
    return list(steps.values())
