"""A project's tests: how each stands, and the run that is under way."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from functools import partial
from operator import attrgetter
from typing import Literal

from msgspec import convert
from PySide6.QtCore import QObject, Signal

from studio.analysis.workspace.workspace import Workspace
from studio.project.eval_cases import Case, cases_of
from studio.protocol.eval_results import CaseResult, CaseStatus, Coverage, Finding, PackedRow
from studio.protocol.messages import JobProgress, RunTests
from studio.ui.client.jobs import Cancelled, JobFailed, WorkerJob
from studio.ui.tests import archive
from studio.ui.tests.results import Fingerprints, Results, StoredResult, recording_stamp

log = logging.getLogger(__name__)

TestStatus = CaseStatus | Literal["not run", "out of date", "waiting", "running"]
BAD: tuple[TestStatus, ...] = ("failed", "stale", "error")
_POLL_SECONDS = 1.5  # seconds between looks at recordings and helper modules, which the workspace does not follow


class Suite(QObject):
    """The project's tests with their latest results. It runs them in a worker."""

    changed = Signal()
    began = Signal()  # the tests that are to run no longer show their earlier results

    def __init__(self, parent: QObject, workspace: Workspace, prepare: Callable[[], Awaitable[bool]]) -> None:
        """Load the stored results. `prepare` is awaited before each run, and may call it off."""
        super().__init__(parent)
        self.cases: dict[str, Case] = {}  # by path
        self.results = Results.load(workspace.root)
        self.busy = False  # from the request on, so also while the user is asked for trust
        self.job: WorkerJob | None = None
        self.done = self.total = 0
        self.failure: JobFailed | None = None  # of the latest run as a whole
        self.running_rows: list[PackedRow] = []  # those of the running test's data set that are done
        self._workspace = workspace
        self._prepare = prepare
        self._current = self._at_run_start = Fingerprints()
        self._queue: deque[str] = deque()
        self._queued: set[str] = set()
        self._edited = asyncio.Event()
        self._disk = ThreadPoolExecutor(1)  # one thread, so that a run is read only after it was written
        self.destroyed.connect(partial(_shut_down, self._disk))
        workspace.project_changed.connect(self._follow_project)
        self._follow_project()

    @property
    def misplaced(self) -> list[str]:
        """Files that were meant as tests and are not read as such."""
        stored = self.results.by_path.items()
        return [path for path, stored in stored if stored.result.name == path and self._workspace.problems_in(path)]

    @property
    def failed(self) -> list[str]:
        stored = self.results.by_path
        return [path for path in self.cases if path in stored and stored[path].result.status in BAD]

    @property
    def coverage_is_current(self) -> bool:
        return self.results.covered == self._current

    def status(self, path: str) -> TestStatus:
        if path in self._queued:
            return "running" if path == self._queue[0] else "waiting"
        if (stored := self.results.by_path.get(path)) is None:
            return "not run"
        return stored.result.status if stored.depends_on == self._current.under(path) else "out of date"

    def statuses(self) -> dict[str, TestStatus]:
        """Give the status of each test and each misplaced file, by path."""
        return {path: self.status(path) for path in (*self.cases, *self.misplaced)}

    @property
    def running_case(self) -> Case | None:
        return self.cases.get(self._queue[0]) if self._queue else None

    async def runs_of(self, path: str) -> list[StoredResult]:
        """List a test's stored runs, the newest first."""
        return await asyncio.wrap_future(self._disk.submit(archive.runs_of, self._workspace.root, path))

    async def rows_of(self, stored: StoredResult) -> list[PackedRow]:
        return await asyncio.wrap_future(self._disk.submit(archive.rows_of, self._workspace.root, stored))

    async def watch(self) -> None:
        """Until cancelled, notice when results go out of date, or hold again after an undo."""
        while True:
            self._edited.clear()
            if self.results.by_path:
                await self._take_fingerprints()
            with suppress(TimeoutError):  # nothing was edited, so it is time to look again
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._edited.wait()

    async def run(self, request: RunTests) -> None:
        if self.busy:
            return
        self.busy = True
        self.changed.emit()
        try:
            if await self._prepare():
                await self._workspace.rescan()
                self._at_run_start = await self._take_fingerprints()
                await self._run(request)
        finally:
            self.busy = False
            self.job = None
            self._queue.clear()
            self._queued.clear()
            self.changed.emit()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self.changed.emit()

    async def _run(self, request: RunTests) -> None:
        self.done = self.total = 0
        self.failure = None
        self.running_rows = []
        self.job = WorkerJob(self._workspace.root, request, self._advance)
        self.changed.emit()
        try:
            coverage = convert(await self.job.value(), Coverage)
            if not request.paths:
                self.results.coverage = coverage
                self.results.covered = deepcopy(self._at_run_start)  # `_store_result` alters it
        except Cancelled:
            log.debug("The test run was cancelled")
        except JobFailed as failure:
            self.failure = failure
            if failure.died and self._queue and (case := self.cases.get(self._queue[0])):
                finding = Finding(f"{failure} This test was running.", difference=failure.details)
                self._store_result(CaseResult(case.name, case.path, "error", [finding]))
        finally:
            existing = {*self.cases, *self.misplaced}
            self._disk.submit(archive.forget_runs, self._workspace.root, self.results.by_path.keys() - existing)
            self.results.by_path = {path: stored for path, stored in self.results.by_path.items() if path in existing}
            self.results.store(self._workspace.root)

    def _advance(self, progress: JobProgress) -> None:
        if progress.rows:
            self.running_rows += progress.rows
        elif progress.result is None:
            paths = {case.name: path for path, case in self.cases.items()}
            self._queue = deque(paths.get(name, name) for name in progress.cases)
            self._queued = set(self._queue)
            self.total = progress.total
            self.began.emit()
        else:
            self._queued.discard(self._queue.popleft())
            self.done += 1
            self._store_result(progress.result)
        self.changed.emit()

    def _store_result(self, result: CaseResult) -> None:
        path = result.path
        if result.recorded and path in self.cases:
            stamp = recording_stamp(self._workspace.root, self.cases[path])
            self._at_run_start.recordings[path] = self._current.recordings[path] = stamp
        depends_on = self._at_run_start.under(path)
        if depends_on != self._current.under(path):  # edited during the run, so the worker may have read either text
            depends_on = []
        rows = sorted(self.running_rows, key=attrgetter("line"))
        self.running_rows = []
        tally = result.tally_of([row.status for row in rows]) if rows else ""
        stored = self.results.by_path[path] = StoredResult(result, depends_on, time.time(), tally)
        self._disk.submit(archive.keep_run, self._workspace.root, stored, rows)

    async def _take_fingerprints(self) -> Fingerprints:
        done = self.done
        fingerprints = await asyncio.to_thread(Fingerprints.of, self._workspace.project)
        if fingerprints != self._current and done == self.done:  # else a recording may have been written since
            self._current = fingerprints
            self.changed.emit()
        return fingerprints

    def _follow_project(self) -> None:
        self.cases = {case.path: case for case in cases_of(self._workspace.project)}
        self._edited.set()
        self.changed.emit()


def first_bad(statuses: dict[str, TestStatus]) -> str | None:
    """Find the path of the first test that does not pass."""
    return next((path for path, status in statuses.items() if status in BAD), None)


def _shut_down(executor: ThreadPoolExecutor, *_: object) -> None:
    executor.shutdown(wait=False)  # what it was given is still written
