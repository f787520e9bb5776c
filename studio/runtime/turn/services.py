"""What a runtime keeps from one turn to the next."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from studio.flows.executor import FlowExecutor
from studio.runtime.mcp.servers import McpServers
from studio.runtime.turn.active_calls import ActiveCalls
from studio.secrets.keys import Secrets
from studio.store.protocol import Store


@dataclass(eq=False)
class Services:
    """What outlives a turn."""

    store: Store
    secrets: Secrets
    flows: FlowExecutor
    mcp: McpServers
    active_calls: ActiveCalls = field(default_factory=ActiveCalls)
    implied_tools: dict[object, Any] = field(default_factory=dict)  # by all that decides which of them a run has
    late_results: set[Future[None]] = field(default_factory=set)  # those that are being stored
