"""Running a turn again from its recording, with no model and no flow, against today's project."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

from studio.core import step_path
from studio.core.events import Done
from studio.core.records import OPEN, Message, Step, Turn
from studio.errors import StudioError
from studio.runtime.steps.executor import Emit, StepInterceptor, Work
from studio.runtime.steps.signals import Halted, RunEnded, StepFailed, Suspended
from studio.runtime.steps.tool_calls import CUT_MARK
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnLease
from studio.store.history import Part, earlier_messages, message_of, request_of
from studio.store.journal import Journal
from studio.traces.debugging import Divergence

FROM_THE_PROJECT = ("read_skill", "search_references")  # they read its files and nothing else, so they run again


class Replay(StepInterceptor):
    """Hand-offs really run, so that every request is built afresh. Every other step takes its recorded result."""

    live = False

    def __init__(self, recording: dict[str, Step], is_rerun: bool = False) -> None:
        self._is_rerun = is_rerun  # then it also asked about each call that was new
        self.divergence: Divergence | None = None
        self._recording = {key: step for key, step in recording.items() if step_path.runs_with(key, "")}
        self._replayed: dict[str, Step] = {}
        self._compared: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}

    def facts(self, run_key: str) -> dict[str, Any]:
        return self._recording[run_key].detail.facts or {}

    def asked_approval(self, key: str) -> bool:
        question = self._recording[key].detail.question if key in self._recording else None
        return self._is_rerun and question is not None

    def admit(self, key: str) -> None:
        if key in self._recording:
            return
        run = self._recording[key.rpartition(".")[0]]
        if run.span.status == "failed":  # a failure follows from the steps before it, so it is not taken on trust
            raise self._diverge(Divergence(key, "today's project goes on where the recording failed"))
        if run.span.kind == "agent" and run.span.status not in ("done", *OPEN) and not key.endswith(".error"):
            raise RunEnded(run.span.status, run.detail.error or "")  # a stop, a limit or a crash came first
        raise self._diverge(Divergence(key, "today's project takes a step here that the recording lacks"))

    async def perform(self, step: Step, work: Work) -> None:
        key = step_path.key_of(step.span.id)
        recorded = self._recording[key]
        self._replayed[key] = step
        if step.span.kind == "model":
            self._compare_requests(key, recorded, step)
        then, today = recorded.detail, step.detail
        if step.span.kind == "hook" and (then.path, then.flow) != (today.path, today.flow):
            flows = (f"{hook.path}:{hook.flow}" for hook in (then, today))
            raise self._diverge(Divergence(key, f"its {step.span.name} hook is another flow", *flows))
        drives_a_child = step_path.CHILD.under(key) in self._recording or then.route == "answer_subagent"
        is_built_in = recorded.span.status == "done" and not (then.facts or then.flow)  # not a mock or a flow
        if drives_a_child or then.asks is not None or (is_built_in and step.span.name in FROM_THE_PROJECT):
            await self._work_unless_edited(step, work, recorded)
        else:
            take_result(step, recorded)
        if then.resumes_at:  # it ran at once here, so its result does not say when
            step.output, step.detail.resumes_at = recorded.output, then.resumes_at

    async def run(self, step: Step, work: Work) -> None:
        key, step.span.kept = step_path.key_of(step.span.id), True
        recorded = self._recording[key]
        try:
            await self._work_unless_edited(step, work, recorded, step_path.model(1).under(key) in self._recording)
        except RunEnded as ending:
            if ending.status != "stopped" or recorded.span.status == "done":
                raise
            # A step that was cut off says only that; the run says why.
            raise RunEnded(recorded.span.status, recorded.detail.error or ending.reason) from None

    def edited_input(self, key: str) -> Any:
        recorded = self._recording.get(key)
        return recorded.input if recorded and "input" in (recorded.detail.replaced or ()) else None

    async def _work_unless_edited(self, step: Step, work: Work, recorded: Step, has_worked: bool = True) -> None:
        if "output" not in (recorded.detail.replaced or ()):
            await work(step)
            return
        if has_worked:
            with suppress(StepFailed, RunEnded):
                await work(step)
        take_result(step, recorded)

    def check_complete(self) -> None:
        """After the turn: today's project may also have ended sooner than the recording did."""
        for key, step in sorted(self._recording.items(), key=lambda item: item[1].span.started):
            if not self.divergence and step.span.kind == "model" and key not in self._replayed:
                self.divergence = Divergence(key, "today's project would not send this request")

    def _compare_requests(self, key: str, recorded: Step, step: Step) -> None:
        before_then, before_now = self._compared.get(request_of(step).follows or "", ({}, {}))
        then, now = _changes(self._recording, recorded, before_then), _changes(self._replayed, step, before_now)
        self._compared[key] = (then, now)
        for what in then:
            if then[what] != now[what]:
                raise self._diverge(Divergence(key, f"the request differs in its {what}", then[what], now[what]))

    def _diverge(self, divergence: Divergence) -> Halted:
        self.divergence = self.divergence or divergence
        return Halted(describe(self.divergence, self._recording))


def take_result(step: Step, recorded: Step) -> None:
    """Give the step the recorded one's result. Raises as the work did."""
    step.output, step.detail = recorded.output, deepcopy(recorded.detail)
    span, status = step.span, recorded.span.status
    span.summary, span.usage, span.scripted = recorded.span.summary, recorded.span.usage, recorded.span.scripted
    span.edited, span.kept = recorded.span.edited, True
    if span.kind == "model":
        step.input.params = request_of(recorded).params
    if status == "done" and (step.detail.seen or "").endswith(CUT_MARK):
        step.detail.seen = None  # today's limit cuts it
    if status == "waiting":
        raise Suspended
    if status != "done":
        raise StepFailed(status, recorded.detail.error or recorded.span.summary)


def describe(divergence: Divergence, recording: dict[str, Step]) -> str:
    run = recording[divergence.key.rpartition(".")[0]]
    return f"The replay differs in {run.span.name}, at step {run.span.trace_id}{divergence.key}: {divergence.what}."


def _changes(steps: dict[str, Step], step: Step, earlier: dict[str, Any]) -> dict[str, Any]:
    """What the request holds beyond the one before it, which has been compared already."""

    def opened(part: Part) -> Message | str:
        return message_of(steps[part]) if isinstance(part, str) and part in steps else part

    request = request_of(step)
    return {
        "system prompt": request.system if request.system is not None else earlier.get("system prompt"),
        "tools": request.tools if request.tools is not None else earlier.get("tools", []),
        "model or its parameters": request.setup or earlier.get("model or its parameters"),
        "history": {"turns": request.earlier, "lean": request.lean, "compacted": request.compacted},
        "messages": [opened(part) for part in request.add],
    }


async def replay(runtime: Runtime, trace_id: str, emit: Emit) -> tuple[Done, Divergence | None]:
    """Nothing is written to the project's history."""
    source = runtime.journal
    original = source.turn(trace_id)
    if original.status == "running" or original.task_id:
        raise StudioError("Only a turn that has ended or waits can be replayed.")
    chat, scratch = source.chat(original.chat_id), Journal(None)
    turn = Turn(original.id, chat.id, original.number, "running", original.message, original.started)
    turn.earlier_messages = earlier_messages(source, original)
    recording = source.steps(trace_id)
    interceptor = Replay(recording, is_rerun=original.rerun is not None)
    offline = Runtime(runtime.root, origin=chat.origin, source=runtime.source_for(original), journal=scratch)
    try:
        scratch.put_chat(chat)
        for earlier in source.turns(chat.id)[: original.number - 1]:
            scratch.put_turn(earlier)
            scratch.put_steps(source.steps(earlier.id, max_depth=1).values())
        scratch.put_turn(turn)
        start = offline.source.start(chat.agent_id)
        done = await offline.drive(TurnLease(chat, turn), start, emit, interceptor)
    finally:
        await offline.aclose()
    if not start.blocking_error:
        interceptor.check_complete()
    if interceptor.divergence and done.status != "failed":
        done = Done("failed", error=describe(interceptor.divergence, recording), chat_id=chat.id, trace_id=trace_id)
    return done, interceptor.divergence
