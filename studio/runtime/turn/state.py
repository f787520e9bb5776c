"""The state of a turn at work: what its runs share, and what each run has of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from msgspec import Struct, field

from studio.agents.roles import Role
from studio.core.failures import Failure
from studio.core.follow_ups import RunRef
from studio.core.messages import Attachment, Message
from studio.core.records import Answer, Chat, Turn
from studio.core.step_path import StepPath
from studio.core.steps import AgentRun, FlowStep, RecordedContext, Step, Steps, StepT, ToolCall
from studio.flows.executor import Edition
from studio.flows.pending import FlowLog
from studio.models.client import Models
from studio.project.definitions import AgentDef, Team
from studio.runtime.agent.inputs import Inputs
from studio.runtime.flows.functions import LoadedFunction
from studio.runtime.flows.threads import Lanes
from studio.runtime.steps.executor import Emit, StepExecutor
from studio.runtime.steps.signals import RunEnded
from studio.runtime.tools.sql import QueryDatabase
from studio.runtime.turn.active_calls import ActiveCall
from studio.runtime.turn.answer_stream import AnswerStream
from studio.runtime.turn.clock import Clock
from studio.runtime.turn.services import Services
from studio.runtime.turn.usage_tracker import Budget, UsageTracker


class TurnContext(Struct, eq=False, dict=True, weakref=True):
    """One drive of a turn, or of a background task, until it ends or waits."""

    services: Services
    team: Team
    flows: Edition
    chat: Chat
    turn: Turn
    root_path: StepPath  # the path of the run at the top: the turn's own, or the task's
    executor: StepExecutor
    emit: Emit
    usage_tracker: UsageTracker
    # Given from above, because a run starts tools and a tool starts runs.
    run_agent: Callable[["TurnContext", "Run | None", StepPath, "RunSpec"], Awaitable[AgentRun]]
    answers: dict[str, Answer]  # by question id
    other_steps: Steps  # those of the trace that belong to other drives, as they were when this one began
    on_flow_log: Callable[[FlowStep, FlowLog], None] | None = None  # a server's; called on any thread
    is_ending: bool = False  # its end is being written, so its steps can no longer change
    must_repeat: bool = False  # a waiting branch has changed, so drive once more before waiting
    refusal: str | None = None  # why an answer was not taken
    runs: dict[StepPath, "Run"] = {}  # those at work or suspended, by path
    toolsets: dict[object, Any] = {}  # by all that decides which tools a run has
    functions: dict[int, LoadedFunction] = {}  # by the id of a flow that is given in code
    mcp_tool_lists: dict[str, list[dict[str, Any]]] = {}
    # By agent id and interface: the size of messages that its runs have found too long.
    refused_chars: dict[tuple[str, str], int] = {}
    original_steps: Steps = {}  # of the turn that this one reruns
    # By tool: the calls among them whose results are still to be taken.
    original_calls: dict[str, list[ToolCall]] | None = None
    clock: Clock = field(default_factory=Clock)
    reading_original: asyncio.Lock = field(default_factory=asyncio.Lock)
    flow_turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.models = Models(self.team, self.services.secrets, self.services.store.blob)
        self.answer_stream = AnswerStream(self.emit)
        self.lanes = Lanes()

    async def start_call(self, step: FlowStep, seconds: float) -> ActiveCall:
        """Put a flow or an MCP call on record before it starts. Once the runtime is closing, wait for the stop."""
        active_calls = self.services.active_calls
        if active_calls.is_closed:
            await asyncio.Event().wait()
        # It counts as active from here, so that a shutdown that begins during the commit waits for it.
        active = active_calls.add(self.chat.id, step, seconds)
        try:
            await self.executor.commit_before_effect(step)
        except BaseException:
            active_calls.remove(active)
            raise
        return active


class RunSpec(Struct, frozen=True):
    """What a run is given."""

    agent: AgentDef
    goal: str
    role: Role
    inputs: Inputs
    route: str | None = None  # the tool that started it
    streams_answer: bool = False  # its text streams to the user as the answer
    addressee: StepPath | None = None  # the path of the run that its questions go to; None for the user
    helper: bool = False  # a copy, worker, spawned agent or planner, which starts with its caller's state
    budgets: tuple[Budget, ...] = ()  # for a background task: those of the runs that it left
    allowlists: tuple[tuple[str, ...], ...] = ()  # a listed or MCP tool must match a pattern in each
    keeps_history: bool = False  # a later run may go on from it
    continues: RunRef | None = None  # the earlier run that it goes on from
    sticky: bool = False  # it takes the conversation
    attachments: tuple[Attachment, ...] = ()  # that come with its goal


class Run(Struct, eq=False):
    """One agent at work, with all that changes while it runs."""

    context: TurnContext
    parent: "Run | None"
    path: StepPath
    spec: RunSpec
    agent: AgentDef  # that of its `spec`
    step: AgentRun
    database: QueryDatabase | None = None
    opening: Message | None = None  # its first message, after `step_start`
    additional_context: str = ""
    skills_read: frozenset[str] = frozenset()
    budgets: tuple[Budget, ...] = ()  # its own, and those of the runs above it
    halt: RunEnded | None = None
    scope: asyncio.Timeout | None = None  # set while it works; ending it cancels the run and all below
    deadline: asyncio.Timeout | None = None  # its `timeout`
    attachments: dict[str, Attachment] = {}  # by name: those of its conversation
    _locks: dict[str, asyncio.Lock] = {}

    def lineage(self) -> Iterator["Run"]:
        """Give this run, then those above it."""
        run: Run | None = self
        while run:
            yield run
            run = run.parent

    def begin(self, path: StepPath, new: StepT) -> StepT:
        """Start a step of this run. Nothing starts after a stop, even before the cancellation arrives."""
        for run in self.lineage():
            if run.halt:
                raise RunEnded(run.halt.status, run.halt.failure)
        return self.context.executor.begin(path, new)

    def stop(self, reason: Failure) -> None:
        """Cancel this run and all below it."""
        self.halt = RunEnded("stopped", reason)
        if self.scope and not self.scope.expired():
            self.scope.reschedule(0)

    def lock(self, name: str) -> asyncio.Lock:
        """Give this run's lock of that name."""
        return self._locks.setdefault(name, asyncio.Lock())

    def note_skill(self, step: Step) -> None:
        """Remember the skill that the step has read, if it read one."""
        if isinstance(step, ToolCall) and step.span.name == "read_skill" and step.span.status == "done":
            self.skills_read |= {str(step.input.get("name"))}

    def check_budgets(self) -> None:
        """Raise RunEnded if a budget of this run is used up. A replay spends nothing, so it has none."""
        if self.context.executor.interceptor.live:
            for budget in self.budgets:
                self.context.usage_tracker.check(budget)

    @property
    def replayed_context(self) -> RecordedContext | None:
        """In a replay: what the run is to find in place of its database, its MCP servers and its model's window."""
        return self.context.executor.interceptor.recorded_context(self.path)

    def has_database(self, iteration: int) -> bool:
        """Whether the run has a database in that iteration. Records the first such iteration, for replays."""
        if replayed := self.replayed_context:
            present = replayed.database_from is not None and iteration >= replayed.database_from
        else:
            present = self.database is not None
        if present and self.step.recorded_context.database_from is None:
            self.step.recorded_context.database_from = iteration
        return present
