"""The window's runtime, in a process of its own, so that a flow may hang, print or crash at no cost to unsaved work.

It reads `Call`s from standard input and writes `Report`s to standard output, and ends when its input does.
"""

import asyncio
import faulthandler
import logging
import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from contextvars import ContextVar
from functools import partial
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn, assert_never

from msgspec import json

from studio.core.events import Done, Event, TextDelta, TurnStarted
from studio.errors import StudioError
from studio.models.client import warm_up
from studio.models.options import key_variable
from studio.models.probe import probe
from studio.project.definitions import LlmInterface
from studio.project.loading.config import default_transport
from studio.protocol import messages
from studio.protocol.messages import Call, Happened, Reply, Report
from studio.runtime.debug.debugger import Debugger
from studio.runtime.debug.fork import run_fork
from studio.runtime.debug.replay import replay
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from studio.store.opening import journal_of
from studio.traces.debugging import Replayed
from studio.traces.rerun_plan import Fork
from studio.worker.jobs import do_job

BATCH_SECONDS = 0.025
CLOSING_SECONDS = 1.5

_log = logging.getLogger("studio.worker")
# Background work shares one `emit`, but each piece runs in a task, and so a context, of its own.
_drive: ContextVar[int] = ContextVar("drive", default=0)


class _Batch(NamedTuple):
    reports: list[Report]
    written: asyncio.Future[object] | None  # done when their steps are in the history


class Outbox:
    """Reports in their order, sent a batch at a time."""

    def __init__(self, pipe: BinaryIO, commit: Callable[[], Awaitable[object] | None]) -> None:
        """`commit` writes the steps of the events so far, and gives what to wait for if that takes time."""
        self._pipe = pipe
        self._commit = commit
        self._reports: list[Report] = []
        self._unsent: deque[_Batch] = deque()
        self._drives = count(1)

    def emit(self, number: int | None, event: Event) -> None:
        if event.type.startswith("subagent."):  # the spans say all that these do
            return
        if isinstance(event, TurnStarted):
            _drive.set(next(self._drives))
        last = self._reports[-1] if self._reports else None
        if not (isinstance(last, Happened) and last.number == number and last.drive == _drive.get()):
            self.put(Happened(number, _drive.get(), [event]))
        elif isinstance(event, TextDelta) and isinstance(before := last.events[-1], TextDelta):
            last.events[-1] = TextDelta(before.text + event.text)
        else:
            last.events.append(event)
        if isinstance(event, TurnStarted):  # a flow may end the process at once; the window must know of the turn
            self.flush()

    def put(self, report: Report) -> None:
        if not self._reports:
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self.flush)
        self._reports.append(report)

    def send(self, report: Report) -> None:
        self.put(report)
        self.flush()

    def flush(self) -> None:
        """Send the reports once their steps are stored, since the window reads the payloads from the history."""
        writes = self._commit()
        written = asyncio.ensure_future(writes) if writes else None
        self._unsent.append(_Batch(self._reports, written))
        self._reports = []
        if written:
            written.add_done_callback(lambda _: self._send_ready())
        self._send_ready()

    def _send_ready(self) -> None:
        while self._unsent:
            batch = self._unsent[0]
            if batch.written and not batch.written.done():
                return
            self._unsent.popleft()
            with suppress(OSError):  # the window is gone, and the end of input follows
                self._pipe.write(json.Encoder().encode_lines(batch.reports))
                self._pipe.flush()


class Worker:
    def __init__(self, root: Path, pipe: BinaryIO) -> None:
        self._root = root
        self._runtime = Runtime(root, origin="window")
        self._outbox = Outbox(pipe, self._runtime.flush)
        self._debugger = self._runtime.debugger = Debugger()
        self._answering: dict[int, asyncio.Task[None]] = {}

    async def serve(self, pipe: BinaryIO) -> None:
        calls: asyncio.Queue[Call | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(call: Call | None) -> None:
            loop.call_soon_threadsafe(calls.put_nowait, call)

        threading.Thread(target=_listen, args=(pipe, deliver), daemon=True).start()
        while call := await calls.get():
            self._answering[call.number] = asyncio.create_task(self._answer(call))
        if stdio := sys.modules.get("mcp.client.stdio"):  # it would wait for a server longer than the window waits
            vars(stdio)["PROCESS_TERMINATION_TIMEOUT"] = CLOSING_SECONDS / 3
        await self._runtime.aclose()

    async def _answer(self, call: Call) -> None:
        try:
            result = await self._do(call)
            reply = Reply(call.number, text=result) if isinstance(result, str) else Reply(call.number, value=result)
        except asyncio.CancelledError:
            reply = Reply(call.number, error="It was cancelled.")
        except (StudioError, OSError) as error:
            reply = Reply(call.number, error=str(error))
        except Exception as error:
            _log.exception("%s failed", type(call.command).__name__)
            reply = Reply(call.number, error=f"The runtime failed: {type(error).__name__}: {error}")
        self._answering.pop(call.number, None)
        self._outbox.put(reply)

    async def _do(self, call: Call) -> object:
        runtime = self._runtime
        match command := call.command:
            case messages.Send(agent, message, inputs, chat_id, answers):
                order = TurnRequest(agent=agent, message=message, inputs=inputs, chat_id=chat_id, answers=answers)
                _require_start(await runtime.turn(order, partial(self._outbox.emit, call.number)))
            case messages.Stop():
                await runtime.stop(command.chat_id, command.span_id)
            case messages.StartTasks():
                runtime.tasks.start(partial(self._outbox.emit, None))
            case messages.CancelTask():
                await runtime.tasks.cancel(command.task_id)
            case messages.WarmUp():
                await asyncio.to_thread(warm_up, runtime.team())
                await asyncio.to_thread(_finish_deletions, self._root)
            case messages.Probe(model, api_base, api_key_env, key):
                interface = LlmInterface(model, model, None, api_base, api_key_env, default_transport(model, api_base))
                if not key and (variable := key_variable(interface)[0]):
                    key = await asyncio.to_thread(runtime.services.secrets.get, variable)
                return await probe(interface, key)
            case messages.SetBreakpoints(breakpoints):
                self._debugger.breakpoints = breakpoints
            case messages.Resume(span_id, action, edit):
                self._debugger.resume(span_id, action, edit)
            case messages.PlanRerun(span_id, edit, live_tools):
                fork = await asyncio.to_thread(Fork, runtime.journal, span_id, edit, live_tools)
                return [(step.span.kind, *fork.describe(step)) for step in fork.may_run_again()]
            case messages.Rerun(span_id, edit, live_tools):
                fork = await asyncio.to_thread(Fork, runtime.journal, span_id, edit, live_tools)
                _require_start(await run_fork(runtime, fork, partial(self._outbox.emit, call.number)))
            case messages.Replay(trace_id):
                done, divergence = await replay(runtime, trace_id, lambda event: None)
                return Replayed.of(await runtime.store.read(lambda journal: journal.turn(trace_id)), done, divergence)
            case messages.Abandon(number):
                if task := self._answering.get(number):
                    task.cancel()
            case (
                messages.RunTests()
                | messages.PreviewCase()
                | messages.Build()
                | messages.Import()
                | messages.UpgradeHistory()
            ):
                return await do_job(self._root, command, call.number, self._outbox.send)
            case messages.Ping():
                pass
            case _:
                assert_never(command)
        return None


def _finish_deletions(root: Path) -> None:
    """Erase what is left of a deletion that was cut off, as by closing the window."""
    with closing(journal_of(root)) as journal:
        journal.finish_deletions()


def _require_start(done: Done) -> None:
    """The window shows a turn that never began as a refused call, and gives the message back."""
    if done.trace_id is None:
        raise StudioError(done.error or "", code=done.failure.code if done.failure else None)


def _listen(pipe: BinaryIO, deliver: Callable[[Call | None], object]) -> None:
    decode = json.Decoder(Call).decode
    try:
        for line in pipe:
            deliver(decode(line))
    finally:
        deliver(None)
        time.sleep(CLOSING_SECONDS)  # whatever hangs on the way out must not keep the process alive
        _leave()


def _leave() -> NoReturn:
    """Take along the programs that flows started, since a window that has died cannot end them."""
    if sys.platform != "win32" and os.getsid(0) == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)  # an orderly exit would wait for threads that flows left behind


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes to descriptors that no flow knows and no child process inherits."""
    calls, reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    faults = os.fdopen(os.dup(2), "w", encoding="utf-8", errors="replace", buffering=1)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    faulthandler.enable(faults, all_threads=False)
    for name in ("studio", "asyncio"):
        logging.getLogger(name).addHandler(logging.StreamHandler(faults))
    return calls, reports


def main(root: Path) -> None:
    calls, reports = _take_standard_streams()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C in the terminal is the window's to handle
    try:
        os.chdir(root)
        asyncio.new_event_loop().run_until_complete(Worker(root, reports).serve(calls))
    except BaseException:
        _log.exception("The runtime ended")
        os._exit(1)
    _leave()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
