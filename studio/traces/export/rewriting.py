"""Applies a function, such as masking, to all that users, models and flows put into a record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import asdict, replace

from studio.core.failures import Failure
from studio.core.follow_ups import FollowUps
from studio.core.messages import (
    Attachment,
    HistoryItem,
    Message,
    Part,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from studio.core.records import Answer, Chat, Decision, Question, Span, Task, Turn
from studio.core.steps import ApprovalRequest, CallAttempt, LateResult, Request, Step

# These fields of a step hold names, figures and references. Any other, also one that is added later, is taken to
# hold users' data.
_NOT_DATA = {
    "span", "source_file", "source_line", "agent_id", "route", "worked", "input_sources", "interface", "model",
    "finish_reason", "must_answer", "resent", "fallback_segments", "call_id", "refused", "effect", "read_only",
    "original_id", "mocked", "cut_to", "task_id", "resumes_at", "addressee", "flow", "code", "schema", "decision",
    "state", "keeps_history", "continues", "sticky", "handed_back",
}  # fmt: skip
_DATA_FIELDS = {kind: [name for name in kind.__struct_fields__ if name not in _NOT_DATA] for kind in get_args(Step)}


@dataclass(frozen=True)
class Rewriter:
    """Changes records in place: everything but the ids, roles and references that hold them together."""

    data: Callable[[Any], Any]  # for what users, models and flows made
    wording: Callable[[Any], Any]  # for prompts, schemas and settings

    def chat(self, chat: Chat) -> None:
        chat.title = self.wording(chat.title)
        chat.inputs = self.data(chat.inputs)

    def turn(self, turn: Turn) -> None:
        turn.message = self.data(turn.message)
        turn.answer = self.data(turn.answer)
        turn.note = self.data(turn.note)
        turn.rating_note = self.data(turn.rating_note)
        turn.failure = self._rewritten(turn.failure)
        turn.attachments = self.attachments(turn.attachments)
        turn.warnings = tuple(map(self.wording, turn.warnings))
        turn.tail = list(map(self._history_item, turn.tail))
        turn.earlier_messages = list(map(self.message, turn.earlier_messages))
        turn.follow_ups = self._follow_ups(turn.follow_ups)
        turn.answers = self._answers(turn.answers)

    def task(self, task: Task) -> None:
        task.title = self.wording(task.title)
        task.result = self.data(task.result)
        task.failure = self._rewritten(task.failure)
        task.assignment = self.data(task.assignment)
        task.answers = self._answers(task.answers)

    def span(self, span: Span) -> None:
        span.summary = self.wording(span.summary)

    def step(self, step: Step) -> None:
        self.span(step.span)
        for name in _DATA_FIELDS[type(step)]:
            if value := getattr(step, name):
                setattr(step, name, self._field(name, value))

    def message(self, message: Message) -> Message:
        return replace(message, parts=tuple(map(self._part, message.parts)))

    def _answers(self, answers: dict[str, Answer]) -> dict[str, Answer]:
        return {question_id: self._rewritten(answer) for question_id, answer in answers.items()}

    def _follow_ups(self, follow_ups: FollowUps) -> FollowUps:
        route = [replace(delegation, args=self.data(delegation.args)) for delegation in follow_ups.route]
        histories = []
        for kept in follow_ups.histories:
            args = {name: str(value) for name, value in self.data(kept.key.args).items()}
            histories.append(replace(kept, key=replace(kept.key, args=args)))
        return FollowUps(tuple(route), tuple(histories))

    def attachments(self, parts: tuple[Attachment, ...]) -> tuple[Attachment, ...]:
        return tuple(replace(part, name=self.wording(part.name)) for part in parts)

    def _history_item(self, item: HistoryItem) -> HistoryItem:
        return self.message(item) if isinstance(item, Message) else item

    def _part(self, part: Part) -> Part:
        if isinstance(part, TextPart):
            return TextPart(self.data(part.text))
        if isinstance(part, ToolCallPart):
            return replace(part, arguments=self.data(part.arguments))
        if isinstance(part, ToolResultPart):
            return replace(part, text=self.data(part.text), notice=self.data(part.notice))
        if isinstance(part, ReasoningPart):
            return replace(part, model=self.wording(part.model), state=self.wording(part.state))
        return self.attachments((part,))[0]

    def _field(self, name: str, value: Any) -> Any:
        if name in ("unparsed", "replaced"):  # their keys are not names of fields
            return {key: self.data(item) for key, item in value.items()}
        if name == "attachments":
            return self.attachments(value)
        if name == "warnings":
            return tuple(map(self.wording, value))
        if name in ("attempts", "failed_requests"):
            return tuple(map(self._rewritten, value))
        return self._rewritten(value)

    def _rewritten(self, value: Any) -> Any:
        """Rewrite a value of any type that a step's field has."""
        if not isinstance(value, Struct):
            return self.data(value)
        match value:
            case Message():
                return self.message(value)
            case Request():
                return self._request(value)
            case Failure():
                return Failure(value.code, self.data(value.message), self.data(value.cause), self.wording(value.data))
            case LateResult():
                return LateResult(value.ended, self.data(value.output), self._rewritten(value.failure))
            case Question():
                texts = {name: self.data(getattr(value, name)) for name in ("question", "arguments", "defaults")}
                return replace(value, options=tuple(self.data(value.options)), **texts)
            case ApprovalRequest():
                return replace(value, arguments=self.data(value.arguments))
            case Decision():
                reason = value.reason and self._named("reason", value.reason)
                decided_by = value.decided_by and self._named("decided_by", value.decided_by)
                return Decision(value.decision, reason, self.data(value.arguments), decided_by)
            case CallAttempt():
                verdicts = [
                    replace(verdict, reason=self._named("reason", verdict.reason)) for verdict in value.verdicts
                ]
                return CallAttempt(value.number, self.data(value.arguments), verdicts)
            case _:  # settings and what a run looked up
                return replace(value, **self.wording(asdict(value)))

    def _named(self, name: str, text: str | None) -> Any:
        """Rewrite a text as the field of an object, so that a rule for fields of that name applies."""
        return self.data({name: text})[name]

    def _request(self, request: Request) -> Request:
        tools = request.tools and [replace(tool, **self.wording(asdict(tool))) for tool in request.tools]
        return replace(
            request,
            add=list(map(self._history_item, request.add)),
            system=request.system and self.wording(request.system),
            tools=tools,
            setup=request.setup and self.wording(request.setup),
            params=request.params and self.wording(request.params),
        )
