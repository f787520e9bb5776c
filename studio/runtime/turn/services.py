"""What a runtime keeps from one turn to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field

from studio.core.records import Task
from studio.runtime.flows.library import Library
from studio.runtime.mcp.servers import McpServers
from studio.runtime.turn.active_calls import ActiveCalls
from studio.secrets.keys import Secrets
from studio.store.journal import Journal


@dataclass(eq=False)
class Services:
    """What outlives a turn."""

    journal: Journal
    secrets: Secrets
    library: Library
    mcp: McpServers
    on_task: Callable[[Task], None]  # a task was stored, or changed
    active_calls: ActiveCalls = field(default_factory=ActiveCalls)
