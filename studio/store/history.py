"""A chat's messages, and each request exactly as it was sent, read from the steps that hold them.

A stored request holds only what it adds to the one before it, and refers to replies and results by their paths:

    turn 1   .m1   add: "Pay 5"                    the model calls `pay`
             .m2   follows .m1; add: .m1, .t1-1    it answers; the turn's `tail` is .m2
    turn 2   .m1   earlier: 1; add: "Thanks"

So turn 2 sent "Pay 5", the reply .m1, the result .t1-1 and the reply .m2 of turn 1, and then "Thanks". A request that
is `compacted` stands for everything before it, and no earlier turn has to be read.

A sub-agent with `keep_history` has runs in the place of turns. Each of them `continues` the one before.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from msgspec import Struct

from studio.core import step_path
from studio.core.chat_format import ChatJson, message_json, request_json
from studio.core.follow_ups import RunRef
from studio.core.messages import HistoryItem, Message, NoteRef, StepRef, ToolSchema, runtime_message, with_system
from studio.core.records import Turn
from studio.core.step_path import ROOT, StepPath
from studio.core.steps import AgentRun, ModelCall, Request, Step, ToolCall, expect
from studio.store.errors import damaged
from studio.store.journal import JournalReader

Given = TypeVar("Given")
Made = TypeVar("Made")

_ENDING_NOTICES = {
    "stopped": "[Stopped before the answer was complete.]",
    "failed": "[This turn failed.]",
    "handed_back": "[Handed back.]",
}


class SentRequest(Struct):
    """The requests from one `History` share their messages and tools, so change none of them."""

    messages: list[Message]
    tools: list[ToolSchema]
    params: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        return request_json(self.messages, self.tools) | {"params": self.params}


class HistoryEntry(Struct, gc=False):
    """A message of a conversation, and what a stored request holds in its place."""

    message: Message
    item: HistoryItem

    @property
    def lasting(self) -> bool:
        """Whether it is a note of side effects, which no compaction drops."""
        return isinstance(self.item, NoteRef)


def message_of(step: Step) -> Message:
    """Give what a model call or a tool call adds to its run's history."""
    if isinstance(step, ModelCall):
        return step.reply
    if isinstance(step, ToolCall):
        return step.result_message
    raise damaged(f"step {step.span.id} holds no message")


def earlier_messages(journal: JournalReader, turn: Turn) -> list[Message]:
    """Give the history that the turn's caller sent with its message."""
    first_call = journal.step(step_path.model(1).under(turn.id))
    if turn.earlier_messages or turn.number > 1 or not isinstance(first_call, ModelCall):
        return turn.earlier_messages
    # A turn that was stored without the field has them only in its first request, before its own message.
    request = first_call.input
    return [] if request.compacted else [item for item in request.add[:-1] if isinstance(item, Message)]


def turns_before(journal: JournalReader, turn: Turn) -> Iterator[Turn]:
    """Give the chat's earlier turns, the latest first. Each is read only when it is asked for."""
    for number in range(turn.number - 1, 0, -1):
        if earlier := journal.turn_numbered(turn.chat_id, number):
            yield earlier


def last_model_call(steps: Mapping[StepPath, Step], run_path: StepPath = ROOT) -> ModelCall | None:
    """Give the latest call of that run's loop."""
    latest = None
    iteration = 1
    while isinstance(step := steps.get(run_path.child(step_path.model(iteration))), ModelCall):
        latest = step
        iteration += 1
    return latest


def last_reply(steps: Mapping[StepPath, Step], run_path: StepPath = ROOT) -> ModelCall | None:
    """Give the run's last model call that has a whole reply."""
    last = last_model_call(steps, run_path)
    while last and last.span.status != "done":
        iteration = step_path.iteration_of(last.span.sort_key)
        previous = steps.get(run_path.child(step_path.model(iteration - 1)))
        last = previous if isinstance(previous, ModelCall) else None
    return last


def tail_of(steps: Mapping[StepPath, Step], run_path: StepPath, ending: str, answer: str) -> list[HistoryItem]:
    """Give what joins a run's history after its last request. `ending` is `done`, or one of `_ENDING_NOTICES`."""
    last = last_model_call(steps, run_path)
    tail: list[HistoryItem] = []
    if last is None:
        run = steps.get(run_path)
        if not (isinstance(run, AgentRun) and run.opening):
            return []
        tail = [run.opening]  # it forwarded its message, so no request holds that
    elif last.span.status == "done":
        reply = StepRef(str(last.path))
        if calls := last.reply.tool_calls:
            iteration = step_path.iteration_of(last.span.sort_key)
            results = (run_path.child(step_path.call(iteration, number + 1)) for number in range(len(calls)))
            tail = [reply, *(StepRef(str(path)) for path in results)]
        elif ending == "done" and last.reply.text == answer:
            return [reply]
    if ending in _ENDING_NOTICES:
        answer = f"{answer}\n\n{_ENDING_NOTICES[ending]}".strip()
    return [*tail, Message.of("assistant", answer)]


def _tail_of_kept_run(steps: Mapping[StepPath, Step], run: AgentRun) -> list[HistoryItem]:
    if run.handed_back:
        return tail_of(steps, run.path, "handed_back", "")
    if run.span.status == "done":
        return tail_of(steps, run.path, "done", run.output or "")
    return tail_of(steps, run.path, "stopped" if run.span.status == "stopped" else "failed", "")


class _Opened(Struct, gc=False):
    """A request with all that it takes from those before it."""

    path: StepPath | None
    system: list[Message]  # one, or none
    tools: list[ToolSchema]
    messages: list[Message]
    written: list[ChatJson] = []  # the first of them, as JSON


class _Addition(Struct):
    """What a turn adds to its chat's history, or a run to a kept history."""

    entries: list[HistoryEntry]
    replaces_earlier: bool  # it compacted the history before it, and carried the notes from there along
    last_call: ModelCall | None
    continues: RunRef | None = None  # for a run


class EarlierMessages(Struct):
    """The history that a run begins with."""

    entries: list[HistoryEntry]
    last_call: ModelCall | None  # the latest of the model calls that made it


class History:
    """Puts together the requests of one chat. Asked for a run's requests in their order, it reads each step once."""

    def __init__(self, journal: JournalReader, chat_id: str) -> None:
        self._journal = journal
        self._chat_id = chat_id
        self._turns: dict[int, Turn] = {}  # by number
        self._by_id: dict[str, Turn] = {}
        self._steps: dict[int, Mapping[StepPath, Step]] = {}  # by turn: its top run's, or all that were given to `use`
        self._added: dict[int, _Addition] = {}
        self._added_by_runs: dict[RunRef, _Addition] = {}
        self._latest: dict[str | None, _Opened] = {}  # by run

    def use(self, turn: Turn, steps: Mapping[StepPath, Step]) -> None:
        """Take a turn and its steps, by path, in the place of the journal's."""
        self._turns[turn.number] = self._by_id[turn.id] = turn
        self._steps[turn.number] = _without_gaps(turn, steps)

    def entries(self, earlier: int, lean: bool) -> list[HistoryEntry]:
        """Give what the first `earlier` turns put into a later request."""
        return self.before(Request(earlier=earlier, lean=lean)).entries

    def before(self, first: Request) -> EarlierMessages:
        """Give what comes before the messages of a run's first request: earlier turns, or a kept history."""
        additions = []
        for addition in self._additions_before(first):
            additions.append(addition)
            if addition.replaces_earlier:
                break
        entries: list[HistoryEntry] = []
        for addition in reversed(additions):
            entries += addition.entries
        if first.lean:
            entries = [entry for entry in entries if not _is_tool_use(entry.message)]
        return EarlierMessages(entries, next((one.last_call for one in additions if one.last_call), None))

    def _additions_before(self, first: Request) -> Iterator[_Addition]:
        """Give them from the latest back. Each is read only when it is asked for."""
        for number in range(first.earlier, 0, -1):
            yield self._added_by(self._turn(number))
        seen = set()
        run = first.continues
        while run:
            if run in seen:
                raise damaged("a run goes on from itself")
            seen.add(run)
            addition = self._added_by_run(run)
            yield addition
            run = addition.continues

    def entries_sent(self, step: ModelCall) -> list[HistoryEntry]:
        """Give the messages of a model call, after the system prompt."""
        turn = self._turn_of(step)
        run_path = step.path.parent
        chain = self._chain(turn, step)
        own = [self._entry(turn, item) for request in chain for item in request.add]
        for entry in own:  # its own run's steps are named as they were the first time
            item = entry.item
            if isinstance(item, StepRef) and item.turn == turn.number and StepPath(item.path).parent == run_path:
                entry.item = StepRef(item.path)
        return self.before(chain[0]).entries + own

    def sent(self, step: ModelCall) -> SentRequest:
        """Give the whole request of a model call."""
        opened = self._open(step)
        return SentRequest(opened.system + opened.messages, opened.tools, step.input.params)

    def sent_json(self, step: ModelCall) -> dict[str, Any]:
        """Give `sent` as JSON, at the cost of only the messages that are new since the run's last request."""
        opened = self._open(step)
        opened.written += map(message_json, opened.messages[len(opened.written) :])
        request = SentRequest(opened.system, opened.tools, step.input.params).as_json()
        request["messages"] += opened.written
        return request

    def _open(self, step: ModelCall) -> _Opened:
        """Put a request together, from the one that was last opened in its run if it follows that."""
        turn = self._turn_of(step)
        run_id = step.span.parent_id
        opened = self._latest.pop(run_id, None)
        chain = self._chain(turn, step, opened.path if opened else None)
        if opened is None or not chain[0].follows:
            opened = _Opened(None, [], [], [entry.message for entry in self.before(chain[0]).entries])
        for request in chain:
            if request.system is not None:
                opened.system = with_system(request.system, [])
            if request.tools is not None:
                opened.tools = request.tools
            opened.messages += [self._message(turn, item) for item in request.add]
        opened.path = step.path
        self._latest[run_id] = opened
        return opened

    def _added_by(self, turn: Turn) -> _Addition:
        if turn.number not in self._added:
            tail = [*turn.tail, NoteRef(turn.number)] if turn.note else turn.tail
            self._added[turn.number] = self._addition(turn, last_model_call(self._steps_of(turn)), tail)
        return self._added[turn.number]

    def _added_by_run(self, ref: RunRef) -> _Addition:
        if ref not in self._added_by_runs:
            turn = self._turn(ref.turn)
            path = StepPath(ref.path)
            steps = self._steps.get(turn.number, {})
            if not any(path.child(first) in steps for first in step_path.FIRST_STEPS):
                self.use(turn, {**self._journal.steps(turn.id, max_depth=path.depth + 1), **steps})
                steps = self._steps[turn.number]
            run = expect(steps.get(path), AgentRun)
            addition = self._addition(turn, last_model_call(steps, path), _tail_of_kept_run(steps, run))
            addition.continues = run.continues
            self._added_by_runs[ref] = addition
        return self._added_by_runs[ref]

    def _addition(self, turn: Turn, last: ModelCall | None, tail: list[HistoryItem]) -> _Addition:
        chain = self._chain(turn, last) if last else []
        items = [item for request in chain for item in request.add] + tail
        entries = [self._entry(turn, item) for item in items]
        return _Addition(entries, replaces_earlier=bool(chain and chain[0].compacted), last_call=last)

    def _turn(self, number: int) -> Turn:
        if number not in self._turns:
            turn = self._journal.turn_numbered(self._chat_id, number)
            if turn is None:
                raise damaged(f"turn {number} of a chat is missing")
            self._turns[number] = turn
        return self._turns[number]

    def _turn_of(self, step: Step) -> Turn:
        trace_id = step.span.trace_id
        if trace_id not in self._by_id:
            self._by_id[trace_id] = self._journal.turn(trace_id)
        return self._by_id[trace_id]

    def _chain(self, turn: Turn, step: ModelCall, after: StepPath | None = None) -> list[Request]:
        """Give the requests that lead to the step's, then its own: from the first, or those `after` a call."""
        chain = [step.input]
        while (path := chain[-1].follows) and path != after:
            chain.append(expect(self._step(turn, StepPath(path)), ModelCall).input)
        return chain[::-1]

    def _entry(self, turn: Turn, item: HistoryItem) -> HistoryEntry:
        message = self._message(turn, item)
        if isinstance(item, StepRef) and not item.turn:
            return HistoryEntry(message, StepRef(item.path, turn.number))
        return HistoryEntry(message, item)

    def _message(self, turn: Turn, item: HistoryItem) -> Message:
        if isinstance(item, StepRef):
            holder = self._turn(item.turn) if item.turn else turn
            return message_of(self._step(holder, StepPath(item.path)))
        if isinstance(item, NoteRef):
            return runtime_message(self._turn(item.turn).note or "")
        return item

    def _step(self, turn: Turn, path: StepPath) -> Step:
        read = self._steps_of(turn) if path.depth == 1 else self._steps.get(turn.number, {})
        step = read.get(path) or self._journal.step(path.in_trace(turn.id))
        if step is None:
            raise damaged(f"step {turn.id}{path} is missing")
        return step

    def _steps_of(self, turn: Turn) -> Mapping[StepPath, Step]:
        if turn.number not in self._steps:
            self.use(turn, self._journal.steps(turn.id, max_depth=1))
        return self._steps[turn.number]


def _is_tool_use(message: Message) -> bool:
    return message.role == "tool" or bool(message.tool_calls)


def _without_gaps(turn: Turn, steps: Mapping[StepPath, Step]) -> Mapping[StepPath, Step]:
    """Refuse a turn that lacks a model call. The gap would hide those behind it, and lose their messages."""
    calls = {path.model_iteration: path for path in steps if path.depth == 1}
    for iteration, path in calls.items():
        if iteration and iteration > 1 and iteration - 1 not in calls:
            raise damaged(f"the step before {turn.id}{path} is missing")
    return steps


def once_each(make: Callable[[Given], Made]) -> Callable[[Given], Made]:
    """Cache a function by the identity of its argument, for the messages that requests share and cannot be hashed."""
    made: dict[int, Made] = {}
    alive = []  # or another object could get the same id

    def remembered(given: Given) -> Made:
        try:
            return made[id(given)]
        except KeyError:
            alive.append(given)
            return made.setdefault(id(given), make(given))

    return remembered


def sent_request(journal: JournalReader, step: ModelCall) -> SentRequest:
    """Give the whole request of a stored model call."""
    return History(journal, journal.turn(step.span.trace_id).chat_id).sent(step)
