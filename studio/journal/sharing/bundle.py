"""All the records of one chat, as they may leave the project."""

from collections.abc import Callable, Collection
from itertools import compress
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from studio.journal.history import Part, request_of
from studio.journal.records import Attempt, Chat, Detail, Step, Turn
from studio.journal.sharing.masking import Fields, Masker
from studio.journal.store import Journal

Rewrite = Callable[[Any], Any]

_NAMES = {"path", "line", "agent_id", "route", "worked", "interface", "model", "finish_reason", "call_id", "effect"}
_NAMES |= {"flow", "decision", "asks", "resumes_at", "input_sources", "resent", "legs"}
# Any other field of a `Detail`, also one that is added later, is taken to hold users' data.
_PRIVATE = [name for name in Detail.__struct_fields__ if name not in _NAMES]
_private_values = attrgetter(*_PRIVATE)


class Redaction(Struct, frozen=True):
    fields: Collection[str] = ()  # the project's `redact:` list
    secrets: Collection[str] = ()  # the values of its keys


class Bundle(Struct):
    """Without background tasks: their steps and posts say what they did, and a task's record is what starts it."""

    chat: Chat
    turns: list[Turn]
    steps: list[Step]

    def steps_by_turn(self) -> list[tuple[Turn, dict[str, Step]]]:
        """Each turn with its steps, by key."""
        traces: dict[str, dict[str, Step]] = {turn.id: {} for turn in self.turns}
        for step in self.steps:
            trace_id, dot, rest = step.span.id.partition(".")
            traces[trace_id][dot + rest] = step
        return [(turn, traces[turn.id]) for turn in self.turns]


def masked_bundle(journal: Journal, chat_id: str, redaction: Redaction) -> Bundle:
    """A value that any turn gives to one of the fields is hidden in all of them."""
    journal.chat(chat_id)  # a mistyped id must not create a history
    with journal.database.transaction(writing=False):
        turns = [replace(turn, config=None) for turn in journal.turns(chat_id)]  # a path of this machine
        steps = [step for turn in turns for step in journal.steps(turn.id).values()]
        bundle = Bundle(journal.chat(chat_id), turns, steps)
    fields = Fields(redaction.fields)
    if fields.names:
        _rewrite(bundle, fields.learn, lambda value: value)
    if fields.names or redaction.secrets:
        masker = Masker(fields, redaction.secrets)
        _rewrite(bundle, masker.data, masker.wording)
    return bundle


def _rewrite(bundle: Bundle, data: Rewrite, wording: Rewrite) -> None:
    """Everything but the ids, roles and references that hold the records together."""

    def part(message: Part) -> Part:
        if isinstance(message, str):
            return message
        return {name: field(name, value) for name, value in message.items()}

    def field(name: str, value: Any) -> Any:
        match name:
            case "role" | "tool_call_id":
                return value
            case "content":
                return data(value)
            case "tool_calls" if value:
                return [
                    call | {"function": call["function"] | {"arguments": data(call["function"]["arguments"])}}
                    for call in value
                ]
        return wording(value)

    chat = bundle.chat
    chat.title, chat.inputs = wording(chat.title), data(chat.inputs)
    for turn in bundle.turns:
        turn.message, turn.answer, turn.error, turn.note = map(data, (turn.message, turn.answer, turn.error, turn.note))
        turn.tail = list(map(part, turn.tail))
    for step in bundle.steps:
        step.span.summary = wording(step.span.summary)
        if step.span.kind == "model":
            request = step.input = request_of(step)
            request.add = list(map(part, request.add))
            request.system, request.tools = wording(request.system), wording(request.tools)
            request.setup, request.params = wording(request.setup), wording(request.params)
            step.output = step.output and part(step.output)
        else:
            step.input, step.output = data(step.input), data(step.output)
        for name in compress(_PRIVATE, _private_values(step.detail)):
            setattr(step.detail, name, _rewritten_field(name, getattr(step.detail, name), data, wording))


def _rewritten_field(name: str, value: Any, data: Rewrite, wording: Rewrite) -> Any:
    match name:
        case "facts":
            return wording(value)
        case "attempts":
            return [Attempt(wording(each.interface), wording(each.error), each.waited) for each in value]
        case "question":
            parts = {part: data(getattr(value, part)) for part in ("question", "arguments")}
            return replace(value, options=tuple(data(value.options)), **parts)
        case "unparsed" | "replaced":  # their keys are not names of fields
            return {key: data(item) for key, item in value.items()}
    return data(value)
