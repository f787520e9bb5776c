"""Keeps one worker at work for a project, and sends it the project's flows to import and call."""

import atexit
import os
import threading
import weakref
from collections.abc import Awaitable, Callable, Collection, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct

from studio.agents.arguments import Field
from studio.core.large_values import LargeValue
from studio.errors import StudioError
from studio.flows.idle_watch import IdleWatch
from studio.flows.launching import Interpreter, environment_of, interpreter_of
from studio.flows.pending import FlowLog, Pending
from studio.flows.process import NotStartedError, WorkerProcess
from studio.flows.sources import FlowSources, FolderVersion
from studio.flows.type_copies import fields_of, pickled
from studio.flows.worker.protocol import Bulk, Message
from studio.flows.worker.results import Result
from studio.project.definitions import FlowDef
from studio.secrets.keys import Secrets, without_sign_ins

MIN_IMPORT_SECONDS = 10.0  # a short `tool_timeout` is meant for calls
_MAX_WORKERS_TRIED = 4
_CLOSE_SECONDS = 5.0
_DEBUGGER_SECONDS = 60.0
DEBUGGER_IDLE_SECONDS = 300.0  # its port has no password, so it closes when nobody is attached for this long
_PLAIN = frozenset([str, int, float, bool, type(None)])


class NoResultError(Exception):
    """A request ended without a value.

    `ending["outcome"]` is one of the worker's, or "crashed", "timed_out" or "not_started".
    """

    def __init__(self, ending: Message, *, is_import: bool = False) -> None:
        super().__init__(ending["outcome"])
        self.ending = ending
        self.is_import = is_import


class LoadedFlow(Struct, eq=False):
    """What is known of a flow once it is imported."""

    fields: tuple[Field, ...]  # every named parameter but `context`
    is_async: bool
    takes_context: bool
    defaults: dict[str, Any]  # of its optional parameters, to show to a person
    checked_in_worker: frozenset[str] = frozenset()  # the parameters whose check runs the project's code
    was_quick: bool = False  # its latest call


class Exchange(Struct, eq=False):
    """One request, which may be tried on several workers. The caller reads here what came of it besides a value."""

    seconds: float
    prepare: Callable[[], Awaitable[None]] | None = None  # called before each worker is tried
    read_blob: Callable[[str], bytes] | None = None  # see `Pending`
    on_log: Callable[[FlowLog], None] | None = None  # likewise
    worker: WorkerProcess | None = None
    pending: Pending | None = None
    is_answered: bool = False  # the caller has been told how `pending` ended
    import_output: str = ""  # what the flow's file printed, if it had to be imported first

    @property
    def printed(self) -> str:
        return self.import_output + self.pending.printed if self.pending else self.import_output


class FlowExecutor:
    """The workers of one project. It starts none until one is needed, and serves any number of event loops."""

    def __init__(self, root: Path, secrets: Secrets) -> None:
        self.root = root
        self._secrets = secrets
        self._sources = FlowSources(root)
        self._lock = threading.Lock()
        self._workers: list[WorkerProcess] = []  # the last may be at work, and the others are retired
        self._interpreter: Interpreter | None = None
        self._environment: dict[str, str] = {}
        self.debugger_port: int | None = None
        self._debugged: WorkerProcess | None = None
        self._debugger_idle: IdleWatch | None = None
        weakref.finalize(self, _stop_soon, self._workers).atexit = False
        _executors.add(self)

    def edition(self, folders: Collection[str]) -> "Edition":
        """Give these `Flows/` folders as they are now."""
        return Edition(self, self._sources.now(folders))

    def refresh(self) -> None:
        """Follow changes to `.venv`, `.env` and this process's variables. Raises StudioError for a bad `.env`."""
        if self._interpreter and not self._secrets.follows_changes:
            return
        interpreter = interpreter_of(self.root)
        environment = environment_of(self.root, interpreter, without_sign_ins(self._secrets.dotenv))
        with self._lock:
            self._interpreter = interpreter
            if environment != self._environment:
                self._environment = environment
            if self._workers and self._workers[-1].interpreter != interpreter:
                self._workers[-1].retire("the project's packages have changed")

    def start_early(self) -> None:
        """Start the first worker now, so that it is ready when it is needed. A failure is reported then."""
        if self._interpreter is None:
            try:
                self.refresh()
                self.worker()
            except (StudioError, NoResultError):
                return

    def worker(self) -> WorkerProcess:
        """Give the worker that is at work, and start one if there is none. Raises NoResultError."""
        with self._lock:
            if self._workers and not self._workers[-1].is_retired:
                return self._workers[-1]
            assert self._interpreter
            self._workers[:] = [worker for worker in self._workers if not worker.has_exited.is_set()]
            try:
                worker = WorkerProcess(self.root, self._interpreter, self._environment, self._secrets.mask)
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or error
                advice = " Delete .venv and make it again." if self._interpreter.is_projects else ""
                reason = f"{self._interpreter.program} cannot be started: {cause}.{advice}"
                raise NoResultError({"outcome": "not_started", "reason": reason}) from None
            self._workers.append(worker)
            return worker

    async def ask(
        self, worker: WorkerProcess, message: Message, exchange: Exchange, expects_quick: bool = False
    ) -> Any:
        """Send one request to the worker, and give its value. Raises NoResultError or NotStartedError."""
        environment = self._environment
        if worker.environment is not environment:
            message["environment"] = environment
        exchange.worker = worker
        exchange.pending = Pending(exchange.seconds, message.get("is_async", False))
        exchange.pending.read_blob = exchange.read_blob
        if exchange.on_log:
            exchange.pending.on_log = exchange.on_log
            message["sends_log"] = True
        try:
            ending = await worker.run(message, exchange.pending, expects_quick)
            exchange.is_answered = True
        except NotStartedError:
            exchange.pending = None
            raise
        except TimeoutError:
            ending = {"outcome": "timed_out", "seconds": exchange.seconds}
        worker.environment = environment
        if ending["outcome"] != "done":
            raise NoResultError(ending, is_import=message["do"] == "load")
        return ending["value"]

    async def listen_for_debugger(self, port: int = 0) -> int:
        """Have the worker listen with debugpy on a loopback port, and give the port. Raises StudioError.

        A worker that replaces this one listens on the same port, if that is free by then.
        """
        self.refresh()
        try:
            port = await self._listen(self.worker(), port)
        except NotStartedError:
            raise StudioError("The flow worker is busy. Try again.") from None
        except NoResultError as error:
            ending = error.ending
            cause = ending["error"]["summary"] if "error" in ending else ending.get("reason", "it took too long")
            raise StudioError(f"The flow worker cannot listen for a debugger: {cause}") from None
        self.debugger_port = port
        if self._debugger_idle:
            self._debugger_idle.cancel()
        self._debugger_idle = IdleWatch(DEBUGGER_IDLE_SECONDS, self._is_debugged, self.close_debugger)
        return port

    def close_debugger(self) -> WorkerProcess | None:
        """Stop listening for a debugger. debugpy cannot, so this retires the worker that listens, and gives it."""
        if self._debugger_idle:
            self._debugger_idle.cancel()
        self.debugger_port = None
        worker, self._debugged = self._debugged, None
        if worker:
            worker.retire("its debugger is closed")
        return worker

    async def resume_debugging(self, worker: WorkerProcess) -> None:
        """Have a new worker listen where the one before it did."""
        if self.debugger_port and worker is not self._debugged:
            try:
                await self._listen(worker, self.debugger_port)
            except NoResultError:  # the port is taken, which must not keep flows from running
                return

    def close(self) -> None:
        """End the workers, and wait for them. The next use starts a new one."""
        with self._lock:
            workers = list(self._workers)
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.has_exited.wait(_CLOSE_SECONDS)

    def _is_debugged(self) -> bool:
        return any(worker.is_debugged for worker in list(self._workers))

    async def _listen(self, worker: WorkerProcess, port: int) -> int:
        spec = find_spec("debugpy")
        if spec is None or spec.origin is None:
            raise StudioError("debugpy is not installed beside Studio.")
        self._debugged = worker
        message = {"do": "debug", "debugpy": str(Path(spec.origin).parent), "port": port}
        return int(await self.ask(worker, message, Exchange(_DEBUGGER_SECONDS)))


class Edition:
    """A project's flows as they were at one moment, such as the start of a turn. Its methods raise NoResultError."""

    def __init__(self, executor: FlowExecutor, folders: dict[str, FolderVersion]) -> None:
        self.executor = executor
        self._folders = folders
        self._loaded: dict[tuple[str, str], LoadedFlow] = {}  # by path and name
        self._is_refreshed = False

    def digest(self, flow: FlowDef) -> str:
        return self._folders[flow.folder].digest(flow)

    def loaded(self, flow: FlowDef) -> LoadedFlow | None:
        return self._loaded.get((flow.path, flow.name))

    async def load(self, flow: FlowDef, exchange: Exchange) -> LoadedFlow:
        """Import the flow, unless the worker has it."""
        if not self._is_refreshed:
            self.executor.refresh()
            self._is_refreshed = True
        loaded: LoadedFlow = await self._request(flow, None, exchange)
        return self._loaded.setdefault((flow.path, flow.name), loaded)

    async def check(self, flow: FlowDef, values: Mapping[str, Any], exchange: Exchange) -> Message:
        """Have the project's own code validate arguments. Gives `plain` and `errors`, both by name."""
        checked: Message = await self._request(flow, {"do": "check", **_arguments(values)}, exchange)
        return checked

    async def call(
        self, flow: FlowDef, values: Mapping[str, Any], context: Message | None, exchange: Exchange
    ) -> Result:
        """Call a flow that is loaded, and give its encoded result."""
        loaded = self._loaded[flow.path, flow.name]
        message = {"do": "call", "is_async": loaded.is_async, "context": context, **_arguments(values)}
        expects_quick, loaded.was_quick = loaded.was_quick, False
        result: Result = await self._request(flow, message, exchange, expects_quick)
        assert exchange.pending
        loaded.was_quick = exchange.pending.is_quick
        return result

    async def _request(
        self, flow: FlowDef, message: Message | None, exchange: Exchange, expects_quick: bool = False
    ) -> Any:
        """Send a request about a flow to a worker that has imported it. Without a message, give the loaded flow."""
        folder = self._folders[flow.folder]
        key = (folder.number, flow.path.removeprefix(f"{flow.folder}/"), flow.name)
        for _ in range(_MAX_WORKERS_TRIED):
            if exchange.prepare:
                await exchange.prepare()
            worker = self.executor.worker()
            try:
                if key not in worker.flows:
                    await self._import(worker, flow, key, exchange)
                if message is None:
                    return worker.flows[key]
                return await self.executor.ask(worker, message | {"flow": key}, exchange, expects_quick)
            except NotStartedError:
                continue
        raise NoResultError({"outcome": "not_started", "reason": "Other flows block one worker after another."})

    async def _import(self, worker: WorkerProcess, flow: FlowDef, key: object, exchange: Exchange) -> None:
        await self.executor.resume_debugging(worker)
        folder = self._folders[flow.folder]
        message = {
            "do": "load",
            "flow": key,
            "folder": folder.name,
            "sources": None if folder.number in worker.folder_versions else folder.sources,
            "parameters": [(each.name, each.annotation, each.required) for each in flow.parameters],
        }
        importing = Exchange(max(exchange.seconds, MIN_IMPORT_SECONDS))
        try:
            description = await self.executor.ask(worker, message, importing)
        finally:
            exchange.import_output += importing.pending.printed if importing.pending else ""
        worker.folder_versions.add(folder.number)
        worker.flows[key] = LoadedFlow(
            fields=fields_of(description),
            is_async=description["is_async"],
            takes_context=description["takes_context"],
            defaults=description["defaults"],
            checked_in_worker=frozenset(each["name"] for each in description["parameters"] if each["checked_here"]),
        )


def _arguments(values: Mapping[str, Any]) -> Message:
    """Sort converted values into those that a message can hold and those that must be pickled."""
    arguments: Message = {}
    others: Message = {}
    message: Message = {"arguments": arguments, "pickled": others}
    for name, value in values.items():
        if _is_plain(value):
            arguments[name] = value
        elif isinstance(value, LargeValue):  # only a hook's `result` can be one
            message |= {"value": Bulk(value.kept.is_text, value.pieces), "bulk_argument": name}
        else:
            others[name] = pickled(value)
    return message


def _is_plain(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_plain, value))
    if type(value) is dict:
        return all(map(_is_plain, value)) and all(map(_is_plain, value.values()))
    return type(value) in _PLAIN


def _stop_soon(workers: list[WorkerProcess]) -> None:
    """Have the workers of an executor that is gone stop. The collector calls it anywhere, so it takes no lock."""
    for worker in workers:
        worker.is_retired = True


def _close_all() -> None:
    for executor in list(_executors):
        executor.close()


_executors: weakref.WeakSet[FlowExecutor] = weakref.WeakSet()
atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executors.clear)  # a fork must leave its parent's workers alone
