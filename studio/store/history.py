"""A chat's messages, and each request exactly as it was sent, read from the steps that hold them."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msgspec import Struct, ValidationError, convert

from studio.core import step_path
from studio.core.records import Message, Step, Turn
from studio.core.summaries import as_text
from studio.store.journal import Journal
from studio.store.sqlite.database import damaged

RUNTIME_MARK = "[Runtime]"
EDITED_MARK = "\n[The user changed the arguments to "  # follows a tool's result
Given = TypeVar("Given")
Made = TypeVar("Made")

# A message, or the step that holds it: `.m2` in the same turn, `3.m2` in the chat's third.
Part = str | Message


class Request(Struct, omit_defaults=True):
    """A model call's input: only what it adds to the request before it."""

    follows: str | None = None  # the key of that earlier call
    earlier: int = 0  # how many of the chat's turns come first
    lean: bool = False
    compacted: bool = False  # `add` stands for all of the history before it
    add: list[Part] = []
    system: str | None = None  # unset when it is the same as before, like `tools` and `setup`
    tools: list[dict[str, Any]] | None = None
    setup: dict[str, Any] | None = None  # the model that the project asked for, before any fallback
    params: dict[str, Any] = {}


class SentRequest(Struct):
    """The requests from one `History` share their messages and tools, so change none of them."""

    messages: list[Message]
    tools: list[dict[str, Any]]
    params: dict[str, Any]


class Entry(Struct, gc=False):
    message: Message
    part: Part
    lasting: bool = False  # a note of side effects, which no trimming drops


def runtime_message(text: str) -> Message:
    return {"role": "user", "content": f"{RUNTIME_MARK} {text}"}


def message_of(step: Step) -> Message:
    """What a model call or a tool call adds to its run's history."""
    if step.span.kind == "model":
        reply: Message = step.output
        return reply
    seen = step.detail.seen
    return {"role": "tool", "tool_call_id": step.detail.call_id, "content": seen or as_text(step.output)}


def request_of(step: Step) -> Request:
    try:
        return step.input if isinstance(step.input, Request) else convert(step.input, Request)
    except ValidationError as error:
        raise damaged(error) from None


def earlier_messages(journal: Journal, turn: Turn) -> list[Message]:
    """Give the history that the turn's caller sent with its message."""
    first_call = journal.step(step_path.model(1).under(turn.id))
    if turn.earlier_messages or turn.number > 1 or first_call is None:
        return turn.earlier_messages
    # A turn that was stored without the field has them only in its first request, before its own message.
    request = request_of(first_call)
    return [] if request.compacted else [part for part in request.add[:-1] if not isinstance(part, str)]


def last_model_call(steps: Mapping[str, Step], run_key: str = "") -> Step | None:
    """The latest call of that run's loop."""
    iteration = 0
    while f"{run_key}.m{iteration + 1}" in steps:
        iteration += 1
    return steps.get(f"{run_key}.m{iteration}")


class _Opened(Struct, gc=False):
    """A request with all that it takes from those before it."""

    key: str | None
    system: str
    tools: list[dict[str, Any]]
    messages: list[Message]


class History:
    """Of one chat. Asked for a run's requests in their order, it opens each message once."""

    def __init__(self, journal: Journal, chat_id: str) -> None:
        self._journal = journal
        self._turns = {turn.number: turn for turn in journal.turns(chat_id)}
        self._by_id = {turn.id: turn for turn in self._turns.values()}
        self._steps: dict[int, Mapping[str, Step]] = {}  # by turn: its top run's, or all that were given to `use`
        self._added: dict[int, tuple[bool, list[Entry]]] = {}
        self._latest: dict[str | None, _Opened] = {}  # by run

    def use(self, turn: Turn, steps: Mapping[str, Step]) -> None:
        """Take a turn and its steps, by key, in the place of the journal's."""
        self._turns[turn.number] = self._by_id[turn.id] = turn
        self._steps[turn.number] = _without_gaps(turn, steps)

    def entries(self, earlier: int, lean: bool) -> list[Entry]:
        """What the first `earlier` turns put into a later request."""
        entries: list[Entry] = []
        for turn in list(self._turns.values())[:earlier]:
            compacted, added = self._added_by(turn)
            if compacted:
                entries = []  # the notes among them were carried into the compacted request
            entries += [entry for entry in added if not _is_tool_use(entry.message)] if lean else added
        return entries

    def entries_sent(self, step: Step) -> list[Entry]:
        """The messages of a model call, after the system prompt."""
        turn = self._by_id[step.span.trace_id]
        chain = self._chain(turn, step)
        own = [self._entry(turn, part) for request in chain for part in request.add]
        for entry in own:  # its own turn's steps are named as they were the first time
            if isinstance(entry.part, str) and entry.part.startswith(f"{turn.number}."):
                entry.part = step_path.key_of(entry.part)
        return self.entries(chain[0].earlier, chain[0].lean) + own

    def sent(self, step: Step) -> SentRequest:
        turn, run_id = self._by_id[step.span.trace_id], step.span.parent_id
        opened = self._latest.pop(run_id, None)
        chain = self._chain(turn, step, opened.key if opened else None)
        if opened is None or not chain[0].follows:
            opened = _Opened(None, "", [], [entry.message for entry in self.entries(chain[0].earlier, chain[0].lean)])
        for request in chain:
            opened.system = opened.system if request.system is None else request.system
            opened.tools = opened.tools if request.tools is None else request.tools
            opened.messages += [self._entry(turn, part).message for part in request.add]
        opened.key, self._latest[run_id] = step_path.key_of(step.span.id), opened
        return SentRequest(with_system(opened.system, opened.messages), opened.tools, chain[-1].params)

    def _added_by(self, turn: Turn) -> tuple[bool, list[Entry]]:
        """Whether the turn compacted the history before it, and what it adds."""
        if turn.number not in self._added:
            last = last_model_call(self._steps_of(turn))
            chain = self._chain(turn, last) if last else []
            parts = [part for request in chain for part in request.add] + turn.tail + [".note"] * bool(turn.note)
            self._added[turn.number] = bool(chain and chain[0].compacted), [self._entry(turn, part) for part in parts]
        return self._added[turn.number]

    def _chain(self, turn: Turn, step: Step, after: str | None = None) -> list[Request]:
        """The requests that lead to the step's, and then its own: from the first, or from the one `after` that key."""
        chain = [request_of(step)]
        while (key := chain[-1].follows) and key != after:
            chain.append(request_of(self._step(turn, key)))
        return chain[::-1]

    def _entry(self, turn: Turn, part: Part) -> Entry:
        if not isinstance(part, str):
            return Entry(part, part)
        number, dot, rest = part.partition(".")
        holder = self._turns[int(number)] if number else turn
        part = f"{holder.number}.{rest}"
        if rest == "note":
            return Entry(runtime_message(holder.note or ""), part, lasting=True)
        return Entry(message_of(self._step(holder, dot + rest)), part)

    def _step(self, turn: Turn, key: str) -> Step:
        read = self._steps_of(turn) if key.count(".") == 1 else self._steps.get(turn.number, {})
        step = read.get(key) or self._journal.step(turn.id + key)
        if step is None:
            raise damaged(f"step {turn.id}{key} is missing")
        return step

    def _steps_of(self, turn: Turn) -> Mapping[str, Step]:
        if turn.number not in self._steps:
            self.use(turn, self._journal.steps(turn.id, max_depth=1))
        return self._steps[turn.number]


def _is_tool_use(message: Message) -> bool:
    return message["role"] == "tool" or bool(message.get("tool_calls"))


def _without_gaps(turn: Turn, steps: Mapping[str, Step]) -> Mapping[str, Step]:
    """A gap would hide the model calls behind it, and their messages would quietly be lost."""
    for key in steps:
        if key[:2] == ".m" and key[2:].isdigit() and key != ".m1" and f".m{int(key[2:]) - 1}" not in steps:
            raise damaged(f"the step before {turn.id}{key} is missing")
    return steps


def once_each(make: Callable[[Given], Made]) -> Callable[[Given], Made]:
    """For the messages that requests share, which cannot be hashed."""
    made: dict[int, Made] = {}
    alive = []  # or another object could get the same id

    def remembered(given: Given) -> Made:
        try:
            return made[id(given)]
        except KeyError:
            alive.append(given)
            return made.setdefault(id(given), make(given))

    return remembered


def with_system(system: str, messages: list[Message]) -> list[Message]:
    return [{"role": "system", "content": system}, *messages] if system else list(messages)


def sent_request(journal: Journal, step: Step) -> SentRequest:
    """The whole request of a stored model call."""
    return History(journal, journal.turn(step.span.trace_id).chat_id).sent(step)
