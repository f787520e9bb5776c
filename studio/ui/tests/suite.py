"""A project's tests: how each stands, and the run that is under way."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import Literal

from msgspec import convert
from PySide6.QtCore import QObject, Signal

from studio.analysis.workspace.workspace import Workspace
from studio.project.eval_cases import Case, cases_of
from studio.protocol.eval_results import CaseResult, CaseStatus, Coverage, Finding
from studio.protocol.messages import Advanced, RunTests
from studio.ui.client.jobs import Cancelled, Job, JobFailed
from studio.ui.tests.results import Fingerprints, Results, StoredResult, recording_stamp

TestStatus = CaseStatus | Literal["not run", "out of date", "waiting", "running"]
BAD: tuple[TestStatus, ...] = ("failed", "stale", "error")
_POLL = 1.5  # seconds between looks at recordings and helper modules, which the workspace does not follow


class Suite(QObject):
    changed = Signal()
    began = Signal()  # the tests that are to run no longer show their earlier results

    def __init__(self, parent: QObject, workspace: Workspace, prepare: Callable[[], Awaitable[bool]]) -> None:
        """`prepare` comes before each run, and may call it off."""
        super().__init__(parent)
        self.cases: dict[str, Case] = {}  # by path
        self.results = Results.load(workspace.root)
        self.busy = False  # from the request on, so also while the user is asked for trust
        self.job: Job | None = None
        self.done = self.total = 0
        self.failure: JobFailed | None = None  # of the latest run as a whole
        self._workspace, self._prepare = workspace, prepare
        self._now = self._began = Fingerprints()
        self._queue: deque[str] = deque()
        self._queued: set[str] = set()
        self._edited = asyncio.Event()
        workspace.project_changed.connect(self._follow_project)
        self._follow_project()

    @property
    def misplaced(self) -> list[str]:
        """Files that were meant as tests and are not read as such."""
        kept = self.results.kept.items()
        return [path for path, one in kept if one.result.name == path and self._workspace.problems_in(path)]

    @property
    def failed(self) -> list[str]:
        kept = self.results.kept
        return [path for path in self.cases if path in kept and kept[path].result.status in BAD]

    @property
    def coverage_is_current(self) -> bool:
        return self.results.covered == self._now

    def status(self, path: str) -> TestStatus:
        if path in self._queued:
            return "running" if path == self._queue[0] else "waiting"
        if (kept := self.results.kept.get(path)) is None:
            return "not run"
        return kept.result.status if kept.rests_on == self._now.under(path) else "out of date"

    async def watch(self) -> None:
        """Until cancelled, notice when results go out of date, or hold again after an undo."""
        while True:
            self._edited.clear()
            if self.results.kept:
                await self._take_fingerprints()
            try:
                async with asyncio.timeout(_POLL):
                    await self._edited.wait()
            except TimeoutError:
                pass

    async def run(self, request: RunTests) -> None:
        if self.busy:
            return
        self.busy = True
        self.changed.emit()
        try:
            if await self._prepare():
                await self._workspace.rescan()
                self._began = await self._take_fingerprints()
                await self._run(request)
        finally:
            self.busy, self.job = False, None
            self._queue.clear()
            self._queued.clear()
            self.changed.emit()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self.changed.emit()

    async def _run(self, request: RunTests) -> None:
        self.done, self.total, self.failure = 0, 0, None
        self.job = Job(self._workspace.root, request, self._advance)
        self.changed.emit()
        try:
            coverage = convert(await self.job.value(), Coverage)
            if not request.paths:
                self.results.coverage, self.results.covered = coverage, deepcopy(self._began)  # `_keep` alters it
        except Cancelled:
            pass
        except JobFailed as failure:
            self.failure = failure
            if failure.died and self._queue and (case := self.cases.get(self._queue[0])):
                finding = Finding(f"{failure} This test was running.", difference=failure.details)
                self._keep(CaseResult(case.name, case.path, "error", [finding]))
        finally:
            lasting = {*self.cases, *self.misplaced}
            self.results.kept = {path: kept for path, kept in self.results.kept.items() if path in lasting}
            self.results.store(self._workspace.root)

    def _advance(self, progress: Advanced) -> None:
        if progress.result is None:
            paths = {case.name: path for path, case in self.cases.items()}
            self._queue = deque(paths.get(name, name) for name in progress.cases)
            self._queued, self.total = set(self._queue), progress.total
            self.began.emit()
        else:
            self._queued.discard(self._queue.popleft())
            self.done += 1
            self._keep(progress.result)
        self.changed.emit()

    def _keep(self, result: CaseResult) -> None:
        path = result.path
        if result.recorded and path in self.cases:
            stamp = recording_stamp(self._workspace.root, self.cases[path])
            self._began.recordings[path] = self._now.recordings[path] = stamp
        rests_on = self._began.under(path)
        # After an edit in the middle of a run, nobody can say which of the two texts the worker read.
        self.results.kept[path] = StoredResult(
            result, rests_on if rests_on == self._now.under(path) else [], time.time()
        )

    async def _take_fingerprints(self) -> Fingerprints:
        done = self.done
        basis = await asyncio.to_thread(Fingerprints.of, self._workspace.project)
        if basis != self._now and done == self.done:  # else a recording may have been written since
            self._now = basis
            self.changed.emit()
        return basis

    def _follow_project(self) -> None:
        self.cases = {case.path: case for case in cases_of(self._workspace.project)}
        self._edited.set()
        self.changed.emit()
