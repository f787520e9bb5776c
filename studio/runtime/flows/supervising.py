"""Running the author's code: off the event loop, in the project folder, and for no longer than `tool_timeout`."""

import asyncio
import contextvars
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from studio.core.failures import Failure
from studio.core.steps import FlowStep
from studio.project.definitions import FlowDef
from studio.runtime.flows.failures import is_projects_own, summary_of, traceback_of, type_of
from studio.runtime.flows.printing import Printed
from studio.runtime.flows.thread_folders import move_flows, start_apart
from studio.runtime.flows.threads import Job, LoopThread
from studio.runtime.flows.values import clean_text
from studio.runtime.flows.workplace import Stay, workplace
from studio.runtime.steps.signals import StepFailed
from studio.runtime.turn.active_calls import ActiveCall
from studio.runtime.turn.state import Run

# A flow that last took less than this is waited for in place, for at most twice as long. A trip through the event loop
# would cost more than the flow does.
QUICK_SECONDS = 0.0005
# One lasting loop, so that a module's connection pool lives on, and a flow that blocks it stalls no stream.
_ASYNC_FLOWS = LoopThread("studio-async-flows", start_apart)
_tasks: dict[Job[None], asyncio.Task[None]] = {}  # a loop keeps no task alive


@dataclass(eq=False, slots=True)
class Attempt:
    """One execution of the author's code, and what came of it."""

    call: Callable[[], Any]
    convert: Callable[[Any], Any] = lambda value: value  # on the code's own thread, since a generator works only then
    is_async: bool = False
    expects_quick: bool = False
    is_call: bool = False  # of the flow, and not an import of its file
    is_quick: bool = False
    value: Any = None
    error: BaseException | None = None
    printed: Printed = field(default_factory=Printed)
    _awaitable: Awaitable[Any] | None = None  # from an async function under a plain decorator, or an async generator

    def run(self, folder: str | None) -> None:
        began = time.perf_counter()
        with self.printed:
            try:
                if folder:
                    move_flows(folder)
                value = self.call()
                if isinstance(value, AsyncIterator):
                    value = _collected(value)
                if inspect.isawaitable(value):
                    self._awaitable, self.is_async = value, True
                    return
                self.value = self.convert(value)
            except BaseException as error:  # sys.exit() in a flow ends only the flow
                self.error = error
        self.is_quick = time.perf_counter() - began < QUICK_SECONDS

    def start_task(self, job: Job[None], folder: str | None) -> None:
        # Never eagerly, whatever task factory the caller's loop has.
        _tasks[job] = asyncio.Task(self._run_async(job, folder))

    async def _run_async(self, job: Job[None], folder: str | None) -> None:
        began = time.perf_counter()
        with self.printed:
            try:
                if folder:
                    move_flows(folder)
                self.value = self.convert(await (self.call() if self._awaitable is None else self._awaitable))
            except BaseException as error:
                self.error = error
        self.is_quick = time.perf_counter() - began < QUICK_SECONDS
        del _tasks[job]
        job.finish(None)


async def supervise(run: Run, flow: FlowDef, step: FlowStep | None, attempt: Attempt) -> Any:
    """The attempt's value. Anything else raises StepFailed."""
    context, seconds = run.context, run.agent.settings.tool_timeout
    secrets = context.services.secrets
    stay = None if flow.function else await workplace.enter(context.team.root, context.dotenv)
    folder = stay.root if stay else None
    job: Job[None] | None = None
    active: ActiveCall | None = None
    try:
        if step and attempt.is_call:
            active = await context.start_call(step, seconds)
        deadline = context.loop.time() + seconds  # waiting for the history takes none of the flow's time
        if not attempt.is_async:
            job = Job(partial(attempt.run, folder)).on(context.lanes.submit)
            await _wait(job, deadline, attempt.expects_quick)
        if attempt.is_async:
            job = Job()
            if flow.function:
                attempt.start_task(job, None)  # a tool defined in code may use things that belong to its caller's loop
            else:
                _ASYNC_FLOWS.loop.call_soon_threadsafe(attempt.start_task, job, folder, context=contextvars.Context())
            await _wait(job, deadline, attempt.expects_quick and not flow.function)
    except TimeoutError:
        raise StepFailed(
            "timed_out",
            Failure(
                "timed_out",
                f"No result came in {seconds:g} s. It may still be running.",
                data={"limit": "tool_timeout", "seconds": seconds},
            ),
        ) from None
    finally:
        if job and job.running:
            _leave_behind(run, job, stay, active)
        else:
            _release(run, stay, active)
        if step and (text := attempt.printed.text()):
            step.printed = (step.printed or "") + clean_text(text, secrets)
    if attempt.error is not None:
        (step or run.step).traceback = clean_text(traceback_of(attempt.error), secrets)
        whole = clean_text(summary_of(attempt.error), secrets)
        if is_projects_own(attempt.error, flow, context.team.root):
            raise StepFailed("failed", Failure("flow_failed", whole))
        raise StepFailed("failed", Failure("flow_failed", type_of(attempt.error), whole))
    return attempt.value


def is_left_behind(run: Run, flow: FlowDef) -> bool:
    """Whether an earlier call in this chat, which nobody waits for, is still running."""
    for call in run.context.services.active_calls.abandoned():
        is_same_flow = call.name == flow.name and (call.step.source_file or "") == flow.path
        if is_same_flow and call.chat_id == run.context.chat.id:
            return True
    return False


async def _wait(job: Job[None], deadline: float, in_place: bool) -> None:
    if not (in_place and job.ends_within(2 * QUICK_SECONDS)):
        async with asyncio.timeout_at(deadline):
            await job


def _leave_behind(run: Run, job: Job[None], stay: Stay | None, active: ActiveCall | None) -> None:
    """It keeps its folder and its `.env` until it ends."""
    if active:
        run.context.services.active_calls.abandon(active)
    if stay:
        workplace.leave_behind(stay)
    job.when_finished(partial(_release, run, stay, active))


def _release(run: Run, stay: Stay | None, active: ActiveCall | None) -> None:
    if active:
        run.context.services.active_calls.remove(active)
    if stay:
        workplace.leave(stay)


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]
