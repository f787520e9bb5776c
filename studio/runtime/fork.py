"""Edit and rerun: a fork goes on live, with today's files."""

from studio.journal.events import Done
from studio.journal.forking import Fork
from studio.runtime.driver import assignment_of
from studio.runtime.engine import Runtime
from studio.runtime.gate import Emit
from studio.runtime.orders import Claim, steps_of, top_of


async def run_fork(runtime: Runtime, fork: Fork, emit: Emit) -> Done:
    source = runtime.source_for(fork.original)
    start = source.start(assignment_of(fork.task).agent_id if fork.task else fork.chat.agent_id)
    if start.obstacle:
        emit(done := Done("failed", error=start.obstacle))
        return done
    config = runtime.config_path or fork.original.config
    chat, turn, task = fork.store(runtime.origin, runtime.services.secrets.mask_json, config)
    claim = Claim(chat, turn, steps_of(runtime.journal, turn.id, top_of(task)), {}, task)
    return await runtime.drive(claim, start, emit)
