"""Running a turn again from its recording, with no model and no flow, against today's project."""

import logging
from copy import deepcopy
from typing import Any, NamedTuple

from msgspec.structs import astuple

from studio.core import step_path
from studio.core.chat_format import tool_json
from studio.core.events import Done
from studio.core.failures import Failure
from studio.core.json_values import Json
from studio.core.messages import HistoryItem, StepRef
from studio.core.records import OPEN, Turn
from studio.core.step_path import ROOT, StepPath
from studio.core.steps import (
    AgentRun,
    HookCall,
    ModelCall,
    RecordedContext,
    Step,
    Steps,
    ToolCall,
    expect,
    failure_of,
    flow_of,
    question_of,
)
from studio.core.trace_format import history_item_json
from studio.errors import StudioError
from studio.runtime.steps.executor import Emit, Work
from studio.runtime.steps.observer import Observer
from studio.runtime.steps.signals import Halted, RunEnded, StepFailed, Suspended
from studio.runtime.tools.references import references_digest
from studio.runtime.tools.tool import Toolset
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.state import Run
from studio.store.follow_ups import follow_ups_before
from studio.store.history import earlier_messages, message_of
from studio.store.journal import ALL_DEPTHS, ChatRecords, Journal
from studio.store.opening import memory_store
from studio.traces.debugging import Divergence
from studio.traces.trials import refuse_trial

log = logging.getLogger(__name__)

FROM_THE_PROJECT = ("read_skill", "search_references")  # they read its files and nothing else, so they can run again


_RequestParts = dict[str, Any]  # by the name that a divergence gives the part


class _Comparison(NamedTuple):
    recorded: _RequestParts
    replayed: _RequestParts


class _ReplaySource(NamedTuple):
    chat_before: ChatRecords
    turn: Turn
    steps: Steps


class ReplayInterceptor(Observer):
    """Gives each step its recorded result, and notes the first place where today's project differs.

    Hand-offs really run, so that every request is built afresh and can be compared with the recorded one.
    """

    live = False

    def __init__(self, recording: Steps, is_rerun: bool = False) -> None:
        self._is_rerun = is_rerun  # then it also asked about each call that was new
        self.divergence: Divergence | None = None
        self._recording = {path: step for path, step in recording.items() if step_path.in_same_scope(path, ROOT)}
        self._replayed: Steps = {}
        self._compared: dict[StepPath, _Comparison] = {}  # by model call
        self._runs: dict[StepPath, Run] = {}

    @property
    def recording(self) -> Steps:
        return self._recording

    def recorded_context(self, run_path: StepPath) -> RecordedContext:
        return expect(self._recording[run_path], AgentRun).recorded_context

    async def before_request(self, run: Run, toolset: Toolset) -> None:
        self._runs[run.path] = run

    def asked_approval(self, path: StepPath) -> bool:
        question = question_of(self._recording[path]) if path in self._recording else None
        return self._is_rerun and question is not None

    def admit(self, path: StepPath) -> None:
        """Refuse a step that the recording lacks: the run ends as it did then, or the replay has diverged."""
        if path in self._recording:
            return
        run = self._recording[path.parent]
        if run.span.status == "failed":  # a failure follows from the steps before it, so it is not taken on trust
            raise self._diverge(Divergence.at(path, "today's project goes on where the recording failed"))
        if run.span.kind == "agent" and run.span.status not in ("done", *OPEN) and not step_path.ON_ERROR.ends(path):
            raise RunEnded(run.span.status, failure_of(run))  # a stop, a limit or a crash came first
        raise self._diverge(Divergence.at(path, "today's project takes a step here that the recording lacks"))

    async def perform(self, step: Step, work: Work) -> None:
        path = step.path
        recorded = expect(self._recording[path], type(step))
        self._replayed[path] = step
        if isinstance(step, ModelCall):
            self._compare_requests(path, expect(recorded, ModelCall), step)
        elif isinstance(step, HookCall):
            then = f"{recorded.source_file}:{flow_of(recorded)}"
            today = f"{step.source_file}:{flow_of(step)}"
            if then != today:
                raise self._diverge(Divergence.at(path, f"its {step.span.name} hook is another flow", then, today))
        if isinstance(recorded, ToolCall) and self._runs_again(recorded) and not await self._keeps_search(recorded):
            await self._work_unless_edited(step, work, recorded)
        else:
            take_result(step, recorded)
        if isinstance(step, ToolCall) and isinstance(recorded, ToolCall) and recorded.resumes_at:
            step.output = recorded.output  # it ran at once here, so its own result does not say when
            step.resumes_at = recorded.resumes_at

    def _runs_again(self, recorded: ToolCall) -> bool:
        """Whether the call drives a child, asks its caller, or only reads the project."""
        if recorded.path.child(step_path.CHILD) in self._recording or recorded.route == "answer_subagent":
            return True
        is_built_in = recorded.span.status == "done" and not (recorded.mocked or recorded.flow)
        return recorded.addressee is not None or (is_built_in and recorded.span.name in FROM_THE_PROJECT)

    async def _keeps_search(self, recorded: ToolCall) -> bool:
        """Whether the call is a search whose recorded result stands. Raises Halted if only a model could tell."""
        if recorded.span.name != "search_references" or recorded.route:
            return False
        run = self._runs[recorded.path.parent]
        if "output" in recorded.replaced or await self._is_search_unchanged(run, recorded):
            return True
        if run.agent.embeddings:
            what = "its references or `embeddings` have changed, and a replay calls no embedding model"
            raise self._diverge(Divergence.at(recorded.path, what))
        return False

    async def _is_search_unchanged(self, run: Run, recorded: ToolCall) -> bool:
        return recorded.search is not None and recorded.search.references == await references_digest(run)

    async def run(self, step: AgentRun, work: Work) -> None:
        step.span.reused = True
        recorded = self._recording[step.path]
        has_worked = any(step.path.child(first) in self._recording for first in step_path.FIRST_STEPS)
        try:
            await self._work_unless_edited(step, work, recorded, has_worked)
        except RunEnded as ending:
            if ending.status != "stopped" or recorded.span.status == "done":
                raise
            # A step that was cut off says only that; the run says why.
            raise RunEnded(recorded.span.status, recorded.failure or ending.failure) from None

    def edited_input(self, path: StepPath) -> Any:
        recorded = self._recording.get(path)
        return recorded.input if recorded and "input" in recorded.replaced else None

    async def _work_unless_edited(self, step: Step, work: Work, recorded: Step, has_worked: bool = True) -> None:
        """Do the work. If the author wrote the step's output, that takes the place of whatever the work gives."""
        if "output" not in recorded.replaced:
            await work()
            return
        if has_worked:
            try:
                await work()
            except (StepFailed, RunEnded) as error:
                log.debug("Step %s takes its edited output in place of %s.", step.span.id, error.failure.code)
        take_result(step, recorded)

    def check_complete(self) -> None:
        """After the turn, note a divergence if today's project ended without sending a recorded request."""
        left = [step for path, step in self._recording.items() if path not in self._replayed]
        unsent = [step for step in left if step.span.kind == "model"]
        if unsent and not self.divergence:
            first = min(unsent, key=lambda step: step.span.started)
            self.divergence = Divergence.at(first.path, "today's project would not send this request")

    def _compare_requests(self, path: StepPath, recorded: ModelCall, step: ModelCall) -> None:
        """Raise Halted if today's request differs from the recorded one."""
        previous = self._compared.get(StepPath(step.input.follows or ""), _Comparison({}, {}))
        then = _request_parts(self._recording, recorded, previous.recorded)
        today = _request_parts(self._replayed, step, previous.replayed)
        self._compared[path] = _Comparison(then, today)
        if then == today:
            return
        # Messages may differ in what no model is sent.
        then, today = _as_json(then), _as_json(today)
        for part in then:
            if then[part] != today[part]:
                raise self._diverge(Divergence.at(path, f"the request differs in its {part}", then[part], today[part]))

    def _diverge(self, divergence: Divergence) -> Halted:
        """Note the divergence if it is the first, and make the error that ends the turn."""
        self.divergence = self.divergence or divergence
        return Halted(describe(self.divergence, self._recording))


def take_result(step: Step, recorded: Step) -> None:
    """Give the step all that the recorded one has but its span and its input. Raises as the work did."""
    for name, value, own in zip(recorded.__struct_fields__, astuple(recorded), astuple(step), strict=True):
        if name not in ("span", "input", "output") and value != own:
            setattr(step, name, value if isinstance(value, str) else deepcopy(value))
    step.output = recorded.output  # they are of one kind
    status = recorded.span.status
    span = step.span
    span.summary = recorded.span.summary
    span.usage = recorded.span.usage
    span.scripted = recorded.span.scripted
    span.edited = recorded.span.edited
    span.reused = True
    if isinstance(step, ModelCall):
        step.input.params = expect(recorded, ModelCall).input.params
    if isinstance(step, ToolCall) and status == "done" and step.cut_to is not None:
        step.tell_model(None)  # today's limit cuts it
    if status == "waiting":
        raise Suspended
    if status != "done":
        raise StepFailed(status, failure_of(recorded))


def describe(divergence: Divergence, recording: Steps) -> Failure:
    """Make the failure that says where and how a replay differs."""
    run = recording[StepPath(divergence.path).parent]
    where = f"{run.span.name}, at step {run.span.trace_id}{divergence.path}"
    return Failure("replay_differs", f"The replay differs in {where}: {divergence.what}.")


def _request_parts(steps: Steps, step: ModelCall, earlier: _RequestParts) -> _RequestParts:
    """Give the parts of a request to compare. Its messages are only those that it adds to the `earlier` one."""

    def resolved(item: HistoryItem) -> HistoryItem:
        holder = steps.get(StepPath(item.path)) if isinstance(item, StepRef) and item.turn is None else None
        return message_of(holder) if holder else item

    request = step.input
    history: dict[str, Json] = {"turns": request.earlier, "lean": request.lean, "compacted": request.compacted}
    if run := request.continues:
        history["kept from"] = f"{run.turn}{run.path}"
    return {
        "system prompt": request.system if request.system is not None else earlier.get("system prompt"),
        "tools": earlier.get("tools", []) if request.tools is None else list(map(tool_json, request.tools)),
        "model or its parameters": request.setup or earlier.get("model or its parameters"),
        "history": history,
        "messages": [resolved(item) for item in request.add],
    }


def _as_json(parts: _RequestParts) -> _RequestParts:
    return parts | {"messages": list(map(history_item_json, parts["messages"]))}


def _read_for_replay(journal: Journal, trace_id: str) -> _ReplaySource:
    original = journal.turn(trace_id)
    if original.status == "running" or original.task_id:
        raise StudioError("Only a turn that has ended or waits can be replayed.")
    original.earlier_messages = earlier_messages(journal, original)
    before = ChatRecords(journal.chat(original.chat_id), journal.turns(original.chat_id)[: original.number - 1])
    original.follow_ups = follow_ups_before(journal, original)
    depth = ALL_DEPTHS if original.follow_ups.histories else 1
    for earlier in before.turns:
        before.steps += journal.steps(earlier.id, max_depth=depth).values()
    steps = journal.steps(trace_id)
    refuse_trial(steps, "replayed")
    return _ReplaySource(before, original, steps)


async def replay(runtime: Runtime, trace_id: str, emit: Emit) -> tuple[Done, Divergence | None]:
    """Run a stored turn again from its recorded results. Nothing is written to the project's history."""
    records, original, recording = await runtime.store.read(_read_for_replay, trace_id)
    chat = records.chat
    turn = Turn(
        id=original.id,
        chat_id=chat.id,
        number=original.number,
        status="running",
        message=original.message,
        started=original.started,
        earlier_messages=original.earlier_messages,
        attachments=original.attachments,
        follow_ups=original.follow_ups,
    )
    records.turns.append(turn)
    interceptor = ReplayInterceptor(recording, is_rerun=original.rerun is not None)
    interceptor.keeps_steps = False
    offline = Runtime(runtime.root, origin=chat.origin, source=runtime.source_for(original), store=memory_store())
    try:
        start = offline.source.resolve(chat.agent_id)
        lease = await offline.store.claim_copy(records, None, bytes)
        done = await offline.drive(lease, start, emit, interceptor)
    finally:
        await offline.aclose()
    if not start.blocking_error:
        interceptor.check_complete()
    if interceptor.divergence and done.status != "failed":
        done = Done.failed(describe(interceptor.divergence, recording), chat.id, trace_id)
    return done, interceptor.divergence
