"""Runs the functions that were given to `studio.Agent`, in the caller's process and with its context variables."""

import asyncio
import contextvars
import inspect
import sysconfig
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

from studio.agents.arguments import Field
from studio.flows.executor import LoadedFlow, NoResultError
from studio.flows.worker.errors import IsOwn, report_of
from studio.flows.worker.protocol import Message
from studio.flows.worker.results import Result, UnsendableError, collected, sendable
from studio.flows.worker.signature import Signature
from studio.project.python.program_code import PACKAGE_FOLDERS
from studio.runtime.flows.threads import Job, Submit

# A function that last took less than this is waited for in place, for at most twice as long. A trip through the event
# loop would cost more than the function does.
_QUICK_SECONDS = 0.0005
_tasks: set[asyncio.Task[None]] = set()  # a loop keeps no task alive


class LoadedFunction:
    """A function with its parameters. Raises TypeError if the type of one cannot be found."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.signature = signature = Signature(function)
        fields = (Field(name, kind, required=name in signature.required) for name, kind in signature.types.items())
        self.flow = LoadedFlow(tuple(fields), signature.is_async, signature.takes_context, signature.defaults)


class FunctionCall:
    """One call of a function. It has an `ending` and `when_ended`, like a request to a worker."""

    def __init__(self, function: LoadedFunction, values: dict[str, Any]) -> None:
        self.ending: Message | None = None
        self.is_answered = False  # `run` has told how it ended
        self._function = function
        self._values = values
        self._job: Job[None] | None = None
        self._awaitable: Awaitable[Any] | None = None  # from an async function under a plain decorator

    async def run(self, submit: Submit, seconds: float) -> Result:
        """Give the encoded result. Raises NoResultError."""
        flow = self._function.flow
        deadline = asyncio.get_running_loop().time() + seconds
        try:
            if not flow.is_async:
                context = contextvars.copy_context()
                job = self._job = Job(lambda: context.run(self._run_plain)).on(submit)
                if not (flow.was_quick and job.ends_within(2 * _QUICK_SECONDS)):
                    async with asyncio.timeout_at(deadline):
                        await job
            if self.ending is None:
                job = self._job = Job()
                task = asyncio.Task(self._run_async(job))  # never eagerly, whatever task factory the loop has
                _tasks.add(task)
                task.add_done_callback(_tasks.discard)
                async with asyncio.timeout_at(deadline):
                    await job
        except TimeoutError:
            flow.was_quick = False
            raise NoResultError({"outcome": "timed_out", "seconds": seconds}) from None
        self.is_answered = True
        assert self.ending
        if self.ending["outcome"] != "done":
            raise NoResultError(self.ending)
        result: Result = self.ending["value"]
        return result

    def when_ended(self, on_end: Callable[[], None]) -> None:
        assert self._job
        self._job.when_finished(on_end)

    def _run_plain(self) -> None:
        began = time.perf_counter()
        try:
            value = self._function.signature.call(self._values)
            if isinstance(value, AsyncIterator):
                self._awaitable = collected(value)
            elif inspect.isawaitable(value):
                self._awaitable = value
            else:
                self.ending = {"outcome": "done", "value": sendable(value)}
        except BaseException as error:  # sys.exit() ends only the function
            self._fail(error)
        self._function.flow.was_quick = time.perf_counter() - began < _QUICK_SECONDS

    async def _run_async(self, job: Job[None]) -> None:
        try:
            value = await (self._awaitable or self._function.signature.call(self._values))
            self.ending = {"outcome": "done", "value": sendable(value)}
        except BaseException as error:
            self._fail(error)
        job.finish(None)

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, UnsendableError):
            self.ending = {"outcome": "unsendable", "reason": str(error)}
        else:
            report = report_of(error, _program_code(self._function.signature.function), root="")
            self.ending = {"outcome": "raised", "error": report}


def _program_code(function: Callable[..., object]) -> IsOwn:
    """Make the test for a program's own code: the function's package, and every file that is not installed."""
    package = (getattr(function, "func", function).__module__ or "").partition(".")[0]

    def is_own(module: str, file: str | None) -> bool:
        if module.partition(".")[0] == package:
            return True
        if file is None or not Path(file).is_absolute() or Path(file).is_relative_to(sysconfig.get_path("stdlib")):
            return False
        return PACKAGE_FOLDERS.isdisjoint(Path(file).parts)

    return is_own
