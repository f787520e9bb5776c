"""A chat's messages, and each request exactly as it was sent, read from the steps that hold them."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct, ValidationError, convert, json

from studio.journal import places
from studio.journal.database import damaged
from studio.journal.records import Message, Step, Turn
from studio.journal.store import Journal

RUNTIME_MARK = "[Runtime]"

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
    messages: list[Message]
    tools: list[dict[str, Any]]
    params: dict[str, Any]


class Entry(Struct, gc=False):
    message: Message
    part: Part
    lasting: bool = False  # a note of side effects, which no trimming drops


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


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


def last_model_call(steps: Mapping[str, Step], run_key: str = "") -> Step | None:
    """The latest call of that run's loop."""
    iteration = 0
    while f"{run_key}.m{iteration + 1}" in steps:
        iteration += 1
    return steps.get(f"{run_key}.m{iteration}")


class History:
    """Of one chat."""

    def __init__(self, journal: Journal, chat_id: str) -> None:
        self._journal = journal
        self._turns = journal.turns(chat_id)
        self._top_steps: dict[int, dict[str, Step]] = {}

    def entries(self, earlier: int, lean: bool) -> list[Entry]:
        """What the first `earlier` turns put into a later request."""
        entries: list[Entry] = []
        for turn in self._turns[:earlier]:
            last = last_model_call(self._steps(turn))
            chain = list(self._chain(turn, last))[::-1] if last else []
            if chain and chain[0].compacted:
                entries = []  # the notes among them were carried into the compacted request
            for part in [part for request in chain for part in request.add] + turn.tail:
                entry = self._entry(turn, part)
                if not (lean and (entry.message["role"] == "tool" or entry.message.get("tool_calls"))):
                    entries.append(entry)
            if turn.note:
                entries.append(self._entry(turn, f"{turn.number}.note"))
        return entries

    def entries_sent(self, step: Step) -> list[Entry]:
        """The messages of a model call, after the system prompt."""
        turn = self._turn_of(step)
        entries = self._entries_of(turn, list(self._chain(turn, step)))
        for entry in entries:  # its own turn's steps are named as they were the first time
            if isinstance(entry.part, str) and entry.part.startswith(f"{turn.number}."):
                entry.part = places.key_of(entry.part)
        return entries

    def sent(self, step: Step) -> SentRequest:
        turn = self._turn_of(step)
        chain = list(self._chain(turn, step))
        system = next(request.system for request in chain if request.system is not None)
        tools = next((request.tools for request in chain if request.tools is not None), [])
        messages = [entry.message for entry in self._entries_of(turn, chain)]
        return SentRequest(with_system(system, messages), tools, chain[0].params)

    def _turn_of(self, step: Step) -> Turn:
        return next(turn for turn in self._turns if turn.id == step.span.trace_id)

    def _entries_of(self, turn: Turn, chain: list[Request]) -> list[Entry]:
        own = [self._entry(turn, part) for request in reversed(chain) for part in request.add]
        return self.entries(chain[-1].earlier, chain[-1].lean) + own

    def _chain(self, turn: Turn, step: Step) -> Iterator[Request]:
        """The step's request, then those that it follows."""
        yield (request := request_of(step))
        while request.follows:
            yield (request := request_of(self._step(turn, request.follows)))

    def _entry(self, turn: Turn, part: Part) -> Entry:
        if not isinstance(part, str):
            return Entry(part, part)
        number, dot, rest = part.partition(".")
        holder = self._turns[int(number) - 1] if number else turn
        part = f"{holder.number}.{rest}"
        if rest == "note":
            return Entry(runtime_message(holder.note or ""), part, lasting=True)
        return Entry(message_of(self._step(holder, dot + rest)), part)

    def _step(self, turn: Turn, key: str) -> Step:
        step = self._steps(turn).get(key) if key.count(".") == 1 else self._journal.step(turn.id + key)
        if step is None:
            raise damaged(f"step {turn.id}{key} is missing")
        return step

    def _steps(self, turn: Turn) -> dict[str, Step]:
        if turn.number not in self._top_steps:
            steps = self._journal.steps(turn.id, max_depth=1)
            for key in steps:  # a gap would hide the calls behind it, and their messages would quietly be lost
                if key[:2] == ".m" and key[2:].isdigit() and key != ".m1" and f".m{int(key[2:]) - 1}" not in steps:
                    raise damaged(f"the step before {turn.id}{key} is missing")
            self._top_steps[turn.number] = steps
        return self._top_steps[turn.number]


def with_system(system: str, messages: list[Message]) -> list[Message]:
    return [{"role": "system", "content": system}, *messages] if system else list(messages)


def sent_request(journal: Journal, step: Step) -> SentRequest:
    """The whole request of a stored model call."""
    return History(journal, journal.turn(step.span.trace_id).chat_id).sent(step)
