"""Carries out one request of Studio's in the worker."""

import contextvars
import importlib
import inspect
import itertools
import os
import sqlite3
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from queue import Empty, SimpleQueue
from typing import Any

from studio.flows.worker import output
from studio.flows.worker.context import Context
from studio.flows.worker.modules import Folder, current_folder, module_name, without_packages
from studio.flows.worker.parameters import Parameters
from studio.flows.worker.protocol import ROOT_VARIABLE, Board, Message
from studio.flows.worker.results import UnsendableError, collected, sendable
from studio.flows.worker.shared_sqlite import Holdings, current_holdings, turn_of
from studio.flows.worker.signature import CONTEXT, Signature

FlowKey = tuple[int, str, str]  # the folder's version, the file in the folder, and the function
_READ_SECONDS = 60.0  # for an attachment to arrive


class WorkerState:
    """What a worker keeps between requests."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.root = os.environ[ROOT_VARIABLE]
        self.lock = threading.Lock()
        self.folders: dict[int, Folder] = {}  # by version
        self.flows: dict[FlowKey, Parameters] = {}
        self.connections: dict[int, sqlite3.Connection] = {}  # given to `use_database`, by a number of their own
        self.connection_numbers = itertools.count(1)
        self.awaited: dict[int, SimpleQueue[Message]] = {}  # where Studio's answers go, by the question's number
        self.question_numbers = itertools.count(1)
        self.debugger: Any = None
        self._environment = dict(os.environ)
        self._loop: Any = None
        self._loop_thread: int | None = None
        self._tasks: dict[object, object] = {}  # by their work. A loop keeps no task alive.

    def set_environment(self, variables: dict[str, str]) -> None:
        """Take what has changed in Studio's variables and `.env`, and keep what flows have set."""
        with self.lock:
            for name in self._environment.keys() - variables.keys():
                os.environ.pop(name, None)
            os.environ.update(variables.items() - self._environment.items())
            self._environment = variables

    def event_loop(self) -> Any:
        """Give the one loop of `async` flows. It lasts, so that a module's connection pool does."""
        with self.lock:
            if self._loop is None:
                import asyncio

                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._run_loop, name="async flows", daemon=True).start()
            return self._loop

    def start_task(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            try:
                await work()
            finally:
                self._tasks.pop(work, None)  # a callback of the task would cost one more round of the loop

        def start() -> None:
            self._tasks[work] = self._loop.create_task(run())

        if threading.get_ident() == self._loop_thread:
            start()
        else:
            (self._loop or self.event_loop()).call_soon_threadsafe(start)

    def _run_loop(self) -> None:
        self._loop_thread = threading.get_ident()
        while True:  # a flow's own task may stop the loop, or raise SystemExit through it
            try:
                self._loop.run_forever()
            except (SystemExit, KeyboardInterrupt):
                pass


class Request:
    def __init__(self, state: WorkerState, message: Message, send: Callable[[Message], None]) -> None:
        self._state = state
        self._message = message
        self._send_message = send
        self._slot: int = message["slot"]
        self._output = output.Output(self._send)
        self._has_ended = False
        self.is_async: bool = message.get("is_async", False)

    def start(self) -> None:
        """Do the work on this thread, or hand it to the event loop."""
        if self.is_async:
            self._state.start_task(self._run_async)
        else:
            contextvars.Context().run(self._run)

    def fail(self, error: BaseException) -> None:
        """End the request with an error. `sys.exit()` in a flow ends only the flow."""
        if isinstance(error, UnsendableError):
            self._end({"outcome": "unsendable", "reason": str(error)})
            return
        from studio.flows.worker import errors  # `traceback` is slow to import

        root = self._state.root
        report = errors.report_of(error, errors.project_code(root), root)
        named = {key: without_packages(text) if isinstance(text, str) else text for key, text in report.items()}
        self._end({"outcome": "raised", "error": named})

    def _run(self) -> None:
        holdings = Holdings()
        try:
            if not self._begin(holdings):
                return
            value = _WORK[self._message["do"]](self)
            if self._message["do"] == "call":
                if isinstance(value, AsyncIterator) or inspect.isawaitable(value):  # such as under a plain decorator
                    self._state.start_task(lambda: self._run_async(value))
                    return
                value = sendable(value)
            self._end({"outcome": "done", "value": value})
        except BaseException as error:
            self.fail(error)
        finally:
            holdings.release()

    async def _run_async(self, begun: Any = None) -> None:
        holdings = Holdings()
        try:
            if begun is not None:
                current_holdings.set(holdings)
            elif not self._begin(holdings):
                return
            value = self._call() if begun is None else begun
            value = await (collected(value) if isinstance(value, AsyncIterator) else value)
            self._end({"outcome": "done", "value": sendable(value)})
        except BaseException as error:
            self.fail(error)
        finally:
            holdings.release()

    def _begin(self, holdings: Holdings) -> bool:
        """Ready this thread or task for the request. False if Studio has withdrawn it."""
        state = self._state
        message = self._message
        if "environment" in message:
            state.set_environment(message["environment"])
        if "sends_log" in message:
            from studio.flows.worker import log_records

            log_records.install(state.root)
        for number in message.get("released", ()):
            state.connections.pop(number, None)
        if state.debugger:
            state.debugger.trace_this_thread()
        os.chdir(state.root)  # an earlier flow may have moved
        output.current_output.set(self._output)
        current_holdings.set(holdings)
        if state.board.claim(self._slot, self.is_async):
            return True
        self._end({"outcome": "declined"})
        return False

    def _send(self, message: Message) -> None:
        if not self._has_ended:  # the slot may be another request's by now
            message["slot"] = self._slot
            self._send_message(message)

    def _end(self, message: Message) -> None:
        self._output.close()
        self._send(message)
        self._has_ended = True

    def _load(self) -> Message:
        """Import a flow, and describe its parameters."""
        state = self._state
        version, file, name = key = self._message["flow"]
        with state.lock:
            if version not in state.folders:
                state.folders[version] = Folder(self._message["folder"], version, self._message["sources"])
        current_folder.set(state.folders[version])
        importlib.invalidate_caches()
        module = state.folders[version].module(module_name(file))
        flow = Parameters(Signature(getattr(module, name), self._message["parameters"], vars(module)))
        return state.flows.setdefault(key, flow).description

    def _flow(self) -> Parameters:
        key = self._message["flow"]
        current_folder.set(self._state.folders[key[0]])
        return self._state.flows[key]

    def _check(self) -> Message:
        return self._flow().check(self._message)

    def _call(self) -> Any:
        flow = self._flow()
        values = flow.values(self._message)
        if flow.signature.takes_context:
            values[CONTEXT] = Context(self._choose_database, self._read_blob, **self._message["context"])
        return flow.signature.call(values)

    def _choose_database(self, database: str | sqlite3.Connection) -> None:
        if isinstance(database, str):
            self._send({"path": database})
            return
        number = next(self._state.connection_numbers)
        self._state.connections[number] = database
        self._send({"connection": number})

    def _read_blob(self, digest: str) -> bytes:
        """Ask Studio for the bytes of an attachment, and wait for them."""
        if self._has_ended:
            raise OSError("An attachment can be read only until the flow returns.")
        number = next(self._state.question_numbers)
        answers = self._state.awaited[number] = SimpleQueue()
        try:
            self._send({"wants": digest, "number": number})
            answer = answers.get(timeout=_READ_SECONDS)
        except Empty:
            raise OSError("The attachment did not arrive.") from None
        finally:
            del self._state.awaited[number]
        if "error" in answer:
            raise OSError(answer["error"])
        return b"".join(answer["value"].chunks)

    def _read(self) -> Message:
        """Read from a connection that a flow gave to `use_database`."""
        from studio.flows.worker.sql_reading import READINGS, lock_of

        message = self._message
        connection = self._state.connections[message["connection"]]
        deadline = time.monotonic() + message["seconds"]

        def is_late() -> bool:
            return time.monotonic() > deadline or self._state.board.is_cancelled(self._slot)

        lock = turn_of(connection) or lock_of(connection)
        if not lock.acquire(timeout=message["seconds"]):
            return {"error": "database is locked"}
        try:
            result = READINGS[message["reading"]](connection, is_late, *message["arguments"])
        except (sqlite3.Error, OverflowError, ValueError) as error:
            return {"error": str(error)}
        finally:
            lock.release()
        return {"result": tuple(result) if isinstance(result, tuple) else result}

    def _debug(self) -> int:
        from studio.flows.worker.debugging import Debugger

        state = self._state
        output.current_output.set(None)  # debugpy starts a process that outlives this request
        with state.lock:
            if state.debugger is None:
                state.debugger = Debugger(self._message["debugpy"], self._message["port"], state.board)
        return int(state.debugger.port)


_WORK: dict[str, Callable[[Request], Any]] = {
    "load": Request._load,
    "check": Request._check,
    "call": Request._call,
    "read": Request._read,
    "debug": Request._debug,
}
