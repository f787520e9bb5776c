"""What the journal stores: chats, turns, steps and background tasks."""

from typing import Any, Literal

from msgspec import Struct

from studio.core.usage import NO_USAGE, Usage

Message = dict[str, Any]  # in the OpenAI chat format
SpanKind = Literal["agent", "model", "tool", "hook"]
SpanStatus = Literal[
    "running",
    "waiting",  # for an answer, an approval or a time
    "paused",  # at a breakpoint
    "done",
    "failed",
    "stopped",
    "interrupted",  # cut off by a stop or a crash: it may have taken effect
    "timed_out",
    "limited",  # a budget or a limit ended or refused it
    "blocked",  # by a guard
    "denied",  # by the user
    "skipped",  # never started
]
Outcome = Literal["done", "failed", "stopped", "waiting"]
TurnStatus = Literal["running", Outcome]
TaskStatus = Literal["scheduled", "running", "done", "failed", "cancelled"]
OPEN = ("running", "waiting", "paused")
CODE_PREFIX = "python:"  # begins the id of an agent that is defined in code


class Span(Struct, gc=False):
    """One row of a trace, without its payload.

    The id is the step's place in the tree: the trace id, then one dotted segment for each level.
    A tool call's hooks stand beside it, and their ids extend its own: `….t1-2` has `….t1-2-before`.
    """

    id: str
    rank: int  # orders siblings by their place, whatever order they began in
    kind: SpanKind
    name: str  # the agent, the tool, the hook point (`step_start`, `before`, `approval`), or `model`
    status: SpanStatus
    started: float  # seconds since the epoch
    ended: float | None = None
    summary: str = ""  # one short line: the goal, the sub-agent, the hook's flow, the result
    usage: Usage | None = None  # a model call's own; `SpanTree` rolls it up
    scripted: bool = False
    edited: bool = False  # its input or output was changed; `Detail.replaced`, or else its approval, says from what
    kept: bool = False  # taken from a recording by a fork or a replay, and not done or paid for again
    held: bool = False  # it is paused by the debugger, or its end is that of a pause or a crash and not of its work
    fell_back: bool = False  # a model call went on to another interface

    @property
    def parent_id(self) -> str | None:
        return self.id.rpartition(".")[0] or None

    @property
    def trace_id(self) -> str:
        return self.id.partition(".")[0]


class Question(Struct, frozen=True):
    id: str  # of the span that waits
    kind: Literal["question", "approval"]
    agent: str
    question: str
    options: tuple[str, ...] = ()
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    multi_select: bool = False
    defaults: dict[str, Any] | None = None  # those of `arguments` that the model left out, and the tool's defaults give


class Decision(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    decision: Literal["approve", "deny"]
    reason: str | None = None
    arguments: dict[str, Any] | None = None  # edited arguments, checked and guarded again


Answer = str | list[str] | Decision


def means_yes(text: str) -> bool:
    return text.strip().rstrip(".!").lower() in ("y", "yes", "ok", "okay", "approve", "approved", "allow", "true")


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


class Detail(Struct, omit_defaults=True, gc=False):
    """What a step has beside its input and output. Each kind sets only its own fields."""

    error: str | None = None  # as a model may be told it
    cause: str | None = None  # the whole error, where that holds more than a model may read
    path: str | None = None  # the YAML or Python behind the step, relative to the project
    line: int | None = None
    replaced: dict[Literal["input", "output"], Any] | None = None  # what the author's edits took the place of
    # Agents
    agent_id: str | None = None
    route: str | None = None  # the tool that started the run
    inputs: dict[str, Any] | None = None  # also for a flow: the parameters that were filled from inputs
    input_sources: dict[str, str] | None = None  # `caller`, or `args from <agent>`
    worked: float = 0.0  # seconds, without the time spent waiting
    # Model calls
    interface: str | None = None
    model: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    attempts: list[FailedRequest] | None = None
    legs: list[FallbackSegment] | None = None  # where the span `fell_back`
    resent: bool = False  # a request went out twice, as its connection closed with no reply
    unparsed: dict[int, str] | None = None  # by call index: arguments that were not JSON, as they came
    # Tool calls and hooks
    call_id: str | None = None  # the provider's
    seen: str | None = None  # what the model was told, where that is not the output as text
    effect: bool = False  # a flow or an MCP tool was started
    read_only: bool = False  # by its author's word, that call changed nothing
    original: str | None = None  # in a rerun: the call of the original turn whose result it takes
    flow: str | None = None
    code: str | None = None  # `FlowCode.digest` of a hook's flow, or of the flow that an approval is for
    schema: str | None = None  # an approval's: a digest of the tool's parameters
    decision: str | None = None  # a guard's: `allowed`, `blocked`, `asked`; the user's: `approved`, `denied`
    printed: str | None = None
    traceback: str | None = None
    question: Question | None = None
    asks: str | None = None  # the key of the run that is asked; unset when it is the user
    resumes_at: str | None = None
    # Runs and hooks: facts of that moment which a replay cannot look up again
    facts: dict[str, Any] | None = None


class Step(Struct, gc=False):
    """A span with its payload.

    | kind  | input                              | output                |
    |-------|------------------------------------|-----------------------|
    | agent | the message or goal                | the answer            |
    | model | a `Request`, which `History` opens | the assistant message |
    | tool  | the model's arguments              | the whole result      |
    | hook  | the fields that it took            | what it returned      |
    """

    span: Span
    input: Any
    output: Any
    detail: Detail


class Chat(Struct):
    id: str
    agent_id: str
    title: str
    inputs: dict[str, Any]
    origin: str  # `window`, `cli`, `python`, `http`
    created: float
    updated: float
    forked_from: str | None = None  # a span id
    unattended: bool = False  # nobody can be asked: `ask_user` is not offered, and approvals are denied


# The finish reasons of a reply that the provider ended early, with what a person is told.
CUT_OFF_REASONS = {"length": "cut off at the output limit", "content_filter": "cut off by a content filter"}


class Rerun(Struct, frozen=True):
    """Marks a turn whose calls take their results from an earlier turn, or wait for approval."""

    trace_id: str  # of the original
    step: str  # the key of the step that the user chose, which does run


class Turn(Struct):
    """A message and what came of it, or, with `task_id`, the result that a background task posted."""

    id: str  # the trace id
    chat_id: str
    number: int  # from 1, within the chat
    status: TurnStatus
    message: str  # for a post, the task's agent and title
    started: float
    ended: float | None = None
    answer: str = ""
    error: str | None = None
    usage: Usage = NO_USAGE
    task_id: str | None = None
    tail: list[str | Message] = []  # what joins the history after the turn's last request
    note: str | None = None  # the calls that may have taken effect in a turn that did not finish
    config: str | None = None  # the `--config` file that it began with, which its pauses and its tasks keep
    cut_off: str | None = None  # one of CUT_OFF_REASONS
    earlier_messages: list[Message] = []  # the history that a caller who keeps its own sent with the message
    rerun: Rerun | None = None


class Task(Struct):
    id: str
    chat_id: str
    span_id: str  # the call that made it
    title: str
    agent: str
    status: TaskStatus
    run_at: float
    awaited: bool  # `run_subtask`: its turn waits for it
    result: str | None = None
    assignment: dict[str, Any] = {}  # all that the runtime needs to start the run

    @property
    def trace_id(self) -> str:
        return self.span_id.partition(".")[0]
