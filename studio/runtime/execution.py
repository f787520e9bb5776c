"""One drive of a turn, or of a background task, until it ends or waits."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from studio.journal.records import Answer, Chat, Step, Task, Turn
from studio.journal.store import Journal
from studio.models.client import Models
from studio.project.definitions import Team
from studio.project.secrets import Secrets
from studio.runtime.active_calls import ActiveCall, ActiveCalls
from studio.runtime.clock import Clock
from studio.runtime.flows.library import Edition, Library
from studio.runtime.flows.threads import Lanes
from studio.runtime.gate import Emit, Gate
from studio.runtime.speech import Speech
from studio.runtime.tally import Tally
from studio.runtime.tools.mcp_servers import McpServers

if TYPE_CHECKING:
    from studio.runtime.run import Brief, Run


@dataclass(eq=False)
class Services:
    """What outlives a turn."""

    journal: Journal
    secrets: Secrets
    library: Library
    mcp: McpServers
    on_task: Callable[[Task], None]  # a task was stored, or changed
    active_calls: ActiveCalls = field(default_factory=ActiveCalls)


@dataclass(eq=False)
class Execution:
    services: Services
    team: Team
    flows: Edition
    chat: Chat
    turn: Turn
    top: str  # the key of the run at the top: the turn's own, or the task's
    gate: Gate
    emit: Emit
    tally: Tally
    # Given from above, because a run starts tools and a tool starts runs.
    run_agent: Callable[["Execution", "Run | None", str, "Brief"], Awaitable[Step]]
    answers: dict[str, Answer]  # by question id
    again: bool = False  # a waiting branch has changed, so drive once more before waiting
    refusal: str | None = None  # why an answer was not taken
    runs: dict[str, "Run"] = field(default_factory=dict)  # those at work or suspended, by key
    toolboxes: dict[object, Any] = field(default_factory=dict)  # by all that decides which tools a run has
    mcp_tool_lists: dict[str, Any] = field(default_factory=dict)
    original_steps: dict[str, Step] = field(default_factory=dict)  # of the turn that this one reruns
    original_calls: dict[str, list[Step]] | None = None  # those of them whose results are still to be taken, by tool
    clock: Clock = field(default_factory=Clock)
    flow_turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.models = Models(self.team, self.services.secrets)
        self.speech = Speech(self.emit)
        self.lanes = Lanes(self.flows.home)

    async def start_call(self, step: Step, seconds: float) -> ActiveCall:
        """Put a flow or an MCP call on record before it starts. Once the runtime is closing, wait for the stop."""
        active_calls = self.services.active_calls
        if active_calls.is_closed:
            await asyncio.Event().wait()
        self.gate.commit_before_effect(step)
        return active_calls.add(self.chat.id, step, seconds)

    @cached_property
    def dotenv(self) -> Mapping[str, str]:
        """Read once, like every other file of the project."""
        return self.services.secrets.dotenv
