"""Edit and rerun: a fork goes on live, with today's files."""

from collections.abc import Awaitable

from studio.journal.events import Done
from studio.journal.forking import Fork
from studio.journal.records import Step
from studio.runtime.debugger import start_edited_call
from studio.runtime.driver import assignment_of
from studio.runtime.engine import Runtime
from studio.runtime.gate import Director, Emit, Work
from studio.runtime.orders import Claim, steps_of, top_of


async def run_fork(runtime: Runtime, fork: Fork, emit: Emit) -> Done:
    start = runtime.source.start(assignment_of(fork.task).agent_id if fork.task else fork.chat.agent_id)
    if start.obstacle:
        emit(done := Done("failed", error=start.obstacle))
        return done
    config = str(runtime.config_file) if runtime.config_file else None
    chat, turn, task = fork.store(runtime.origin, runtime.services.secrets.mask_json, config)
    claim = Claim(chat, turn, steps_of(runtime.journal, turn.id, top_of(task)), {}, task)
    return await runtime.drive(claim, start, emit, None if runtime.debugger else _Rerunner())


class _Rerunner(Director):
    def perform(self, step: Step, work: Work) -> Awaitable[None]:
        start_edited_call(step)
        return work(step)
