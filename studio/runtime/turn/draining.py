"""Ending a runtime's work without cutting a flow in half."""

import asyncio
import time

from studio.core.failures import Failure
from studio.runtime.turn.active_calls import ActiveCall
from studio.runtime.turn.engine import Runtime

_POLL_SECONDS = 0.02


async def drain(runtime: Runtime, reason: Failure, hurry: asyncio.Event) -> list[ActiveCall]:
    """Start no further flow or MCP call, and stop each turn once its calls have ended or had their `tool_timeout`.

    When `hurry` is set, every turn is stopped at once. Gives the calls that were cut off.
    """
    active = runtime.services.active_calls
    active.is_closed = True
    initial_calls = active.all()
    stopped: set[str] = set()
    while True:
        busy = [] if hurry.is_set() else [call for call in active.all() if _is_in_time(call)]
        busy_traces = {call.step.span.trace_id for call in busy if not call.is_abandoned}
        for root_id, context in list(runtime.active_turns.items()):
            if root_id not in stopped and context.turn.id not in busy_traces:
                runtime.ask_to_stop(context.chat.id, root_id, reason)
                stopped.add(root_id)
        if not busy:
            break
        await asyncio.sleep(_POLL_SECONDS)
    # An MCP call that timed out is no longer active, yet its server is about to be ended.
    timed_out = [call for call in initial_calls if call.step.span.status == "timed_out" and not call.is_abandoned]
    return active.all() + timed_out


def _is_in_time(call: ActiveCall) -> bool:
    """Whether to go on waiting for the call.

    One that its turn still waits for ends by its own time-out, which puts that on record.
    """
    return not call.is_abandoned or time.monotonic() < call.deadline
