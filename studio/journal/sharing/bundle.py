"""All the records of one chat, as they may leave the project."""

from collections.abc import Callable, Collection
from typing import Any

from msgspec import Struct, convert, to_builtins

from studio.journal.history import Part, request_of
from studio.journal.records import Chat, Detail, Step, Turn
from studio.journal.sharing.masking import Fields, Masker
from studio.journal.store import Journal

Rewrite = Callable[[Any], Any]

# Any other field of a `Detail` is taken to hold users' data.
_NAMES = {"path", "line", "agent_id", "route", "worked", "interface", "model", "finish_reason", "call_id", "effect"}
_NAMES |= {"flow", "decision", "asks", "resumes_at", "input_sources", "question"}
_WORDING = {"attempts", "facts"}


class Redaction(Struct, frozen=True):
    fields: Collection[str] = ()  # the project's `redact:` list
    secrets: Collection[str] = ()  # the values of its keys


class Bundle(Struct):
    """Without background tasks: their steps and posts say what they did, and a task's record is what starts it."""

    chat: Chat
    turns: list[Turn]
    steps: list[Step]

    def store(self, journal: Journal) -> None:
        with journal.transaction():
            journal.put_chat(self.chat)
            for turn in self.turns:
                journal.put_turn(turn)
            journal.put_steps(self.steps, spent_here=False)


def masked_bundle(journal: Journal, chat_id: str, redaction: Redaction) -> Bundle:
    """A value that any turn gives to one of the fields is hidden in all of them."""
    journal.chat(chat_id)  # a mistyped id must not create a history
    with journal.database.transaction(writing=False):
        turns = journal.turns(chat_id)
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
        result = {
            name: value if name in ("role", "tool_call_id") else wording(value) for name, value in message.items()
        }
        if "content" in message:
            result["content"] = data(message["content"])
        if calls := message.get("tool_calls"):
            result["tool_calls"] = [
                call | {"function": call["function"] | {"arguments": data(call["function"]["arguments"])}}
                for call in calls
            ]
        return result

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
            request.system, request.tools, request.params = map(
                wording, (request.system, request.tools, request.params)
            )
            step.output = step.output and part(step.output)
        else:
            step.input, step.output = data(step.input), data(step.output)
        step.detail = _rewritten_detail(step.detail, data, wording)


def _rewritten_detail(detail: Detail, data: Rewrite, wording: Rewrite) -> Detail:
    fields = to_builtins(detail, str_keys=True)
    for name in fields.keys() - _NAMES:
        if name in ("unparsed", "replaced"):  # their keys are not names of fields
            fields[name] = {key: data(value) for key, value in fields[name].items()}
        else:
            fields[name] = (wording if name in _WORDING else data)(fields[name])
    if question := fields.get("question"):
        question |= {name: data(question[name]) for name in ("question", "options", "arguments")}
    return convert(fields, Detail, str_keys=True)
