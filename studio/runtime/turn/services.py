"""What a runtime keeps from one turn to the next."""

from concurrent.futures import Future
from typing import Any

from msgspec import Struct, field

from studio.flows.executor import FlowExecutor
from studio.runtime.mcp.servers import McpServers
from studio.runtime.turn.active_calls import ActiveCalls
from studio.secrets.keys import Secrets
from studio.store.protocol import Store


class Services(Struct, eq=False):
    """What outlives a turn."""

    store: Store
    secrets: Secrets
    flows: FlowExecutor
    mcp: McpServers
    active_calls: ActiveCalls = field(default_factory=ActiveCalls)
    implied_tools: dict[object, Any] = {}  # by all that decides which of them a run has
    late_results: set[Future[None]] = set()  # those that are being stored
