"""What a runtime keeps from one turn to the next."""

from dataclasses import dataclass, field

from studio.runtime.flows.library import Library
from studio.runtime.mcp.servers import McpServers
from studio.runtime.turn.active_calls import ActiveCalls
from studio.secrets.keys import Secrets
from studio.store.protocol import Store


@dataclass(eq=False)
class Services:
    """What outlives a turn."""

    store: Store
    secrets: Secrets
    library: Library
    mcp: McpServers
    active_calls: ActiveCalls = field(default_factory=ActiveCalls)
