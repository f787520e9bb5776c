"""The steps of a trace. Each has a `Span`, which is its row, and an `input` and an `output` of its own types.

A sequence that is mostly empty is a tuple. The garbage collector would track an empty list for each of 100,000 steps.
"""

from typing import Any, Literal, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from studio.core.failures import Failure
from studio.core.follow_ups import RunRef
from studio.core.json_values import Json, JsonObject, as_text
from studio.core.messages import Attachment, HistoryItem, Message, ToolResultPart, ToolSchema
from studio.core.records import Decision, Question, Span
from studio.core.step_path import StepPath, id_in_trace
from studio.core.usage import Usage
from studio.errors import StudioError

CALLER = "caller"  # the source of an input that the turn's caller gave

GuardDecision = Literal["allowed", "blocked", "asked"]
Adjustment = Literal["order", "reasoning", "call_ids", "attachments"]
ApprovalState = Literal[
    "approved",
    "denied",
    "outdated",  # it was given, and the tool has changed since
    "unused",  # it was given for a call that could no longer be made
]


class _Step(Struct, kw_only=True, omit_defaults=True, gc=False, tag_field="type"):
    span: Span
    failure: Failure | None = None
    source_file: str | None = None  # the YAML or Python behind the step, relative to the project
    source_line: int | None = None
    replaced: dict[Literal["input", "output"], Json] = {}  # what the author's edits took the place of

    @property
    def path(self) -> StepPath:
        return StepPath.of(self.span.id)

    @property
    def error(self) -> str | None:
        """The text of its failure that a model may read."""
        return self.failure.message if self.failure else None


class RecordedContext(Struct, omit_defaults=True, gc=False):
    """What a run found outside the project's files and put into its requests. A replay cannot look it up again."""

    context_window: int | None = None
    database_from: int | None = None  # the first iteration in which it had a database
    table_schemas: dict[str, str] = {}  # by skill
    mcp_tools: dict[str, list[dict[str, Any]]] = {}  # by server; only the top run has them
    mcp_instructions: dict[str, str] = {}  # likewise


class AgentRun(_Step, kw_only=True, tag="agent_run"):
    """One agent at work on a message or a goal."""

    input: str
    output: str | None = None  # the answer or, without one, its last words
    agent_id: str = ""
    route: str | None = None  # the tool that started it
    inputs: JsonObject = {}
    input_sources: dict[str, str] = {}  # `caller`, or `args from <agent>`
    renewed_inputs: list[JsonObject] = []  # the secret inputs that came with the answers that it waited for
    worked: float = 0.0  # seconds, without the time spent waiting
    recorded_context: RecordedContext = field(default_factory=RecordedContext)
    on_error_message: str | None = None  # what its `on_error` hook gave for the user
    traceback: str | None = None
    attachments: tuple[Attachment, ...] = ()  # that came with its input
    # Follow-ups
    keeps_history: bool = False  # a later run may go on from it
    continues: RunRef | None = None  # the earlier run that it goes on from
    sticky: bool = False  # it takes the conversation
    handed_back: bool = False  # it ended with `hand_back`, and has no answer
    opening: Message | None = None  # its first message, if it forwarded that, and so may have no request that holds it


class Request(Struct, omit_defaults=True, gc=False):
    """A model call's input: only what it adds to the request before it. `History` gives the whole."""

    follows: str | None = None  # the path of that earlier call
    earlier: int = 0  # how many of the chat's turns come first
    continues: RunRef | None = None  # in a sub-agent: the run whose kept history comes first
    lean: bool = False
    compacted: bool = False  # `add` stands for all of the history before it
    add: list[HistoryItem] = []
    system: str | None = None  # unset when it is the same as before, like `tools` and `setup`
    tools: list[ToolSchema] | None = None
    setup: dict[str, Any] | None = None  # the model that the project asked for, before any fallback
    params: dict[str, Any] = {}
    refused_chars: int = 0  # the size of the smallest request that the model found too long, in this chat or run
    adjustments: tuple[Adjustment, ...] = ()  # how the messages were changed to suit the model that was asked last


class FailedRequest(Struct, frozen=True):
    """A request that failed, before a retry or a fallback."""

    interface: str
    error: str
    waited: float


class FallbackSegment(Struct, frozen=True):
    """One model's part in a call that went on to a fallback, with its retries and their waits."""

    model: str
    seconds: float
    usage: Usage | None


class ModelCall(_Step, kw_only=True, tag="model_call"):
    """One request for a reply, with its retries and fallbacks."""

    input: Request
    output: Message | None = None  # also the part that came before it broke off
    must_answer: bool = False  # it is the last that `max_iterations` allows
    interface: str | None = None
    model: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    failed_requests: tuple[FailedRequest, ...] = ()
    fallback_segments: tuple[FallbackSegment, ...] = ()  # where the span `fell_back`
    resent: bool = False  # a request went out twice, as its connection closed with no reply
    unparsed: dict[int, str] = {}  # by call index: arguments that were not JSON, as they came
    warnings: tuple[str, ...] = ()  # for the user: what the model could not be shown of the attachments

    @property
    def reply(self) -> Message:
        """Its output, which is empty until the model has said something."""
        return self.output or Message("assistant")


class DatabaseChoice(Struct, frozen=True):
    """The database that a flow gave to `use_database`."""

    path: str | None  # None for a connection, which cannot be stored


class LateResult(Struct, frozen=True, omit_defaults=True):
    """How a flow ended after its call had timed out or was stopped. No model is told of it."""

    ended: float  # seconds since the epoch
    output: Json = None
    failure: Failure | None = None


class _CodeStep(_Step, kw_only=True):
    """A step that may run the author's code."""

    input: JsonObject
    output: Json = None
    flow: str | None = None
    inputs: JsonObject = {}  # those that filled its parameters
    input_sources: dict[str, str] = {}
    printed: str | None = None
    traceback: str | None = None
    database: DatabaseChoice | None = None  # the one that it gave its run
    late_result: LateResult | None = None


class GuardVerdict(Struct, frozen=True, omit_defaults=True):
    """What one guard decided about a call."""

    flow: str | None
    decision: GuardDecision
    reason: str = ""


class CallAttempt(Struct, omit_defaults=True):
    """One set of arguments for a tool call. An edit in an approval or at a breakpoint begins the next attempt."""

    number: int  # from 1
    arguments: JsonObject
    verdicts: list[GuardVerdict] = []


class Search(Struct, frozen=True, omit_defaults=True):
    """What a call of `search_references` searched."""

    references: str  # a digest of the references and of the `embeddings` setting
    model: str | None = None  # the embedding model, whose usage is on the call's span


class ToolCall(_CodeStep, kw_only=True, tag="tool_call"):
    """One call that a model asked for. Its input is the arguments of its last attempt; its output, the whole result."""

    call_id: str | None = None  # the provider's
    attempts: tuple[CallAttempt, ...] = ()  # empty where there was one, and no guard judged it
    refused: bool = False  # it never ran
    effect: bool = False  # a flow or an MCP tool was started, or a task was made
    read_only: bool = False  # by its author's word, that changed nothing
    original_id: str | None = None  # in a rerun: the call of the original turn whose result it takes
    mocked: bool = False
    search: Search | None = None
    attachments: tuple[Attachment, ...] = ()  # the images in its result, or the files that came with an answer
    # What the model is told
    model_visible_text: str | None = None  # where that is not the output as text
    edit_notice: str = ""  # follows that text when the arguments were edited
    cut_to: int | None = None  # the `max_tool_result_chars` that cut the two
    # Hand-offs
    route: str | None = None
    task_id: str | None = None  # of the scheduled task that it waits for
    resumes_at: str | None = None
    callers_database: DatabaseChoice | None = None  # for a background task, which may start in any process
    # `ask_user`
    question: Question | None = None
    addressee: str | None = None  # the path of the run that is asked; None for the user

    @property
    def result_message(self) -> Message:
        """What it adds to its run's history."""
        text = as_text(self.output) if self.model_visible_text is None else self.model_visible_text
        attached = () if self.failure or "output" in self.replaced else self.attachments
        return Message("tool", (ToolResultPart(self.call_id or "", text, self.edit_notice), *attached))

    def tell_model(self, text: str | None) -> None:
        """Set all that the model is told. With None it is told the output."""
        self.model_visible_text = text
        self.edit_notice = ""
        self.cut_to = None


class HookCall(_CodeStep, kw_only=True, tag="hook_call"):
    """One call of a hook or a guard. Its input is the fields that it took, and its span is named for its point."""

    code: str | None = None  # `FlowCode.digest` of its flow
    decision: GuardDecision | None = None


class ApprovalRequest(Struct, frozen=True):
    """The call that a person is asked to approve."""

    tool: str
    arguments: JsonObject | None  # None for a plan


class Approval(_Step, kw_only=True, tag="approval"):
    """A person is asked whether a call may go ahead. Its span has the kind `hook` and the name `approval`."""

    input: ApprovalRequest
    output: Decision | None = None
    state: ApprovalState | None = None
    question: Question | None = None
    # The tool as it was when they were asked
    code: str | None = None
    schema: str | None = None
    original_id: str | None = None

    def decide(self, decision: Decision) -> None:
        self.output = decision
        self.state = "approved" if decision.decision == "approve" else "denied"
        self.span.summary = f"{self.input.tool} {self.state}"
        if decision.decided_by:
            self.span.summary += f" by {decision.decided_by}"


Step = AgentRun | ModelCall | ToolCall | HookCall | Approval
FlowStep = ToolCall | HookCall
AskingStep = ToolCall | Approval
Steps = dict[StepPath, Step]
StepT = TypeVar("StepT", bound=Step)


def expect(step: Step | None, kind: type[StepT]) -> StepT:
    """Give a step whose path says what kind it is, as that kind. Only a damaged history has another there."""
    if not isinstance(step, kind):
        where = f"step {step.span.id}" if step else "a step"
        raise StudioError(f"The history is damaged: {where} is not what its place says.", code="damaged_record")
    return step


def has_effect(step: Step) -> bool:
    """Whether it is a tool call that was started and may have changed something."""
    return isinstance(step, ToolCall) and step.effect


def flow_of(step: Step) -> str | None:
    return step.flow if isinstance(step, FlowStep) else None


def route_of(step: Step) -> str | None:
    return step.route if isinstance(step, (AgentRun, ToolCall)) else None


def inputs_of(step: Step) -> JsonObject:
    return step.inputs if isinstance(step, (AgentRun, ToolCall, HookCall)) else {}


def question_of(step: Step) -> Question | None:
    return step.question if isinstance(step, AskingStep) else None


def addressee_of(step: Step) -> StepPath | None:
    """Give the run that the step asks, if it asks one and not the user."""
    if isinstance(step, ToolCall) and step.addressee is not None:
        return StepPath(step.addressee)
    return None


def resume_time_of(step: Step) -> str | None:
    return step.resumes_at if isinstance(step, ToolCall) else None


def failure_of(step: Step) -> Failure:
    """Give the failure of a step that is not done. One that was skipped or edited may have stored none."""
    return step.failure or Failure("unknown", step.span.summary)


def move_to_trace(step: Step, trace_id: str) -> None:
    """Give the step, and its question, the id that they have in another trace."""
    step.span.id = id_in_trace(step.span.id, trace_id)
    if isinstance(step, AskingStep) and step.question:
        step.question = replace(step.question, id=step.span.id)
