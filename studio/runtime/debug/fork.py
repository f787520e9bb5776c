"""Edit and rerun: a fork goes on live, with today's files."""

import asyncio

from studio.core.events import Done
from studio.core.failures import Failure
from studio.runtime.steps.executor import Emit
from studio.runtime.turn.driver import assignment_of
from studio.runtime.turn.engine import Runtime
from studio.traces.rerun_plan import Fork


async def run_fork(runtime: Runtime, fork: Fork, emit: Emit) -> Done:
    """Store the fork's copy of a chat, and drive its last turn on from the chosen step."""
    source = runtime.source_for(fork.original)
    agent_id = assignment_of(fork.task).agent_id if fork.task else fork.chat.agent_id
    start = source.resolve(agent_id)
    if start.blocking_error:
        done = Done.failed(Failure("invalid_project", start.blocking_error))
        emit(done)
        return done
    config = runtime.config_path or fork.original.config
    mask = runtime.services.secrets.mask_json
    records, task = await asyncio.to_thread(fork.copy, runtime.origin, mask, config)
    lease = await runtime.await_claim(runtime.store.claim_copy(records, task, mask))
    assert lease
    return await runtime.drive(lease, start, emit)
