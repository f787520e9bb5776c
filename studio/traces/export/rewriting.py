"""Changing all that users, models and flows put into a record."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from studio.core.records import Chat, Detail, FailedRequest, Message, Span, Step, Task, Turn
from studio.store.history import Part, request_of
from studio.traces.export.secret_inputs import RENEWED_FACT

_NAMES = {"path", "line", "agent_id", "route", "worked", "interface", "model", "finish_reason", "call_id", "effect"}
_NAMES |= {"flow", "decision", "asks", "resumes_at", "input_sources", "resent", "legs", "code", "schema"}
_NAMES |= {"read_only", "original"}
# Any other field of a `Detail`, also one that is added later, is taken to hold users' data.
_PRIVATE = [name for name in Detail.__struct_fields__ if name not in _NAMES]
_private_values = attrgetter(*_PRIVATE)


@dataclass(frozen=True)
class Rewriter:
    """Changes records in place: everything but the ids, roles and references that hold them together."""

    data: Callable[[Any], Any]  # for what users, models and flows made
    wording: Callable[[Any], Any]  # for prompts, schemas and settings

    def chat(self, chat: Chat) -> None:
        chat.title, chat.inputs = self.wording(chat.title), self.data(chat.inputs)

    def turn(self, turn: Turn) -> None:
        texts = (turn.message, turn.answer, turn.error, turn.note)
        turn.message, turn.answer, turn.error, turn.note = map(self.data, texts)
        turn.tail = list(map(self._part, turn.tail))
        turn.earlier_messages = list(map(self._message, turn.earlier_messages))

    def task(self, task: Task) -> None:
        task.title, task.result = self.wording(task.title), self.data(task.result)
        task.assignment = self.data(task.assignment)

    def span(self, span: Span) -> None:
        span.summary = self.wording(span.summary)

    def step(self, step: Step) -> None:
        self.span(step.span)
        if step.span.kind == "model":
            request = step.input = request_of(step)
            request.add = list(map(self._part, request.add))
            request.system, request.tools = self.wording(request.system), self.wording(request.tools)
            request.setup, request.params = self.wording(request.setup), self.wording(request.params)
            step.output = step.output and self._part(step.output)
        else:
            step.input, step.output = self.data(step.input), self.data(step.output)
        for name in compress(_PRIVATE, _private_values(step.detail)):
            setattr(step.detail, name, self._detail_field(name, getattr(step.detail, name)))

    def _part(self, part: Part) -> Part:
        return part if isinstance(part, str) else self._message(part)

    def _message(self, message: Message) -> Message:
        return {name: self._message_field(name, value) for name, value in message.items()}

    def _message_field(self, name: str, value: Any) -> Any:
        match name:
            case "role" | "tool_call_id":
                return value
            case "content":
                return self.data(value)
            case "tool_calls" if value:
                return [
                    call | {"function": call["function"] | {"arguments": self.data(call["function"]["arguments"])}}
                    for call in value
                ]
        return self.wording(value)

    def _detail_field(self, name: str, value: Any) -> Any:
        match name:
            case "facts":
                return {key: (self.data if key == RENEWED_FACT else self.wording)(fact) for key, fact in value.items()}
            case "attempts":
                return [
                    FailedRequest(self.wording(each.interface), self.wording(each.error), each.waited) for each in value
                ]
            case "question":
                parts = {part: self.data(getattr(value, part)) for part in ("question", "arguments", "defaults")}
                return replace(value, options=tuple(self.data(value.options)), **parts)
            case "unparsed" | "replaced":  # their keys are not names of fields
                return {key: self.data(item) for key, item in value.items()}
        return self.data(value)
