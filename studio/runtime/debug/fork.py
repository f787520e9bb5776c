"""Edit and rerun: a fork goes on live, with today's files."""

from studio.core.events import Done
from studio.core.failures import Failure
from studio.runtime.steps.executor import Emit
from studio.runtime.turn.driver import assignment_of
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnLease, root_path_of, steps_of
from studio.traces.rerun_plan import Fork


async def run_fork(runtime: Runtime, fork: Fork, emit: Emit) -> Done:
    source = runtime.source_for(fork.original)
    start = source.start(assignment_of(fork.task).agent_id if fork.task else fork.chat.agent_id)
    if start.blocking_error:
        emit(done := Done.failed(Failure("invalid_project", start.blocking_error)))
        return done
    config = runtime.config_path or fork.original.config
    chat, turn, task = fork.store(runtime.origin, runtime.services.secrets.mask_json, config)
    claim = TurnLease(chat, turn, steps_of(runtime.journal, turn.id, root_path_of(task)), {}, task)
    return await runtime.drive(claim, start, emit)
