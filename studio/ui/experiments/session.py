"""The experiment that the window shows: what is to be run, what has come of it, and the run that is under way."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from studio.protocol.messages import JobProgress, RunExperiment
from studio.traces.experiments.records import Experiment, Plan, Progress, Variant, VariantScore
from studio.traces.experiments.results import Results, StoredResults, compare_experiments
from studio.ui.client.jobs import Cancelled, JobFailed, WorkerJob
from studio.ui.services.actions import Actions

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.001  # between two slices of work; none at all would not let Qt paint
_SUMMING_SHARE = 0.1  # of the time, at most, while cells keep coming
_FOLLOW_SECONDS = 0.1
_ELSEWHERE_SECONDS = 1.0  # between looks at an experiment that another process runs


class ExperimentSession(QObject):
    """Holds the plan and the results, which it reads in slices so that the window never waits."""

    changed = Signal()
    replaced = Signal()  # `results` is another object
    cells_arrived = Signal()

    def __init__(self, parent: QObject, root: Path, actions: Actions, prepare: Callable[[], Awaitable[bool]]) -> None:
        """`prepare` is awaited before each run, and may call it off."""
        super().__init__(parent)
        self.plan = Plan()  # of the next run
        self.max_cost: float | None = None
        self.results: Results | None = None
        self.scores: list[VariantScore] = []
        self.differing: list[int] = []  # rows
        self.failing: list[int] = []
        self.is_reading = False  # stored cells are still being read
        self.busy = False  # from the request on, so also while the user is asked for trust
        self.job: WorkerJob | None = None
        self.progress: Progress | None = None
        self.failure: JobFailed | None = None
        self._root = root
        self._actions = actions
        self._prepare = prepare
        self._reader: asyncio.Task[None] | None = None

    @property
    def is_comparison(self) -> bool:
        """Whether two experiments are shown side by side."""
        return self.results is not None and not isinstance(self.results, StoredResults)

    @property
    def can_resume(self) -> bool:
        if self.busy or not isinstance(self.results, StoredResults):
            return False
        experiment = self.results.experiment
        return experiment.status != "running" and not experiment.is_complete

    def begin(self, plan: Plan) -> None:
        """Start afresh with a plan that has not been run."""
        self.plan = plan
        self._show(None)

    def adjust(self, **changes: object) -> None:
        """Change fields of the plan. The results stay until the next run."""
        self.plan = replace(self.plan, **changes)
        self.changed.emit()

    def put_variant(self, variant: Variant, instead_of: Variant | None = None) -> None:
        variants = [variant if old == instead_of else old for old in self.plan.variants]
        self.adjust(variants=tuple(variants if variant in variants else [*variants, variant]))

    def remove_variant(self, variant: Variant) -> None:
        self.adjust(variants=tuple(other for other in self.plan.variants if other != variant))

    def open(self, experiment_id: str) -> None:
        """Show a stored experiment. Its rows are there at once, and its cells follow."""
        results = StoredResults(self._root, experiment_id)
        self.plan = _plan_of(results.experiment)
        self._show(results)
        self._reader = self._actions.spawn(self._follow(results))

    async def compare(self, earlier_id: str, later_id: str) -> None:
        earlier = StoredResults(self._root, earlier_id)
        later = StoredResults(self._root, later_id)
        for results in (earlier, later):
            while results.read_more():
                await asyncio.sleep(_PAUSE_SECONDS)
        compared = await asyncio.to_thread(compare_experiments, earlier, later)
        self.plan = _plan_of(later.experiment)
        self._show(compared)
        await self._sum_up(compared)

    async def run(self, *, resume: bool = False) -> None:
        """Run the plan or, with `resume`, the rest of the experiment that is shown."""
        if self.busy:
            return
        resumed_id = self.results.experiment.id if resume and self.results else None
        self.busy = True
        self.failure = self.progress = None
        self.changed.emit()
        try:
            if await self._prepare():
                self.job = WorkerJob(self._root, RunExperiment(self.plan, self.max_cost, resumed_id), self._advance)
                self.changed.emit()
                await self.job.value()
        except Cancelled:
            log.debug("The experiment was cancelled")
        except JobFailed as failure:
            self.failure = failure
        finally:
            self.busy = False
            self.job = None
            self.changed.emit()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self.changed.emit()

    def _advance(self, message: JobProgress) -> None:
        assert message.experiment is not None
        is_first = self.progress is None
        self.progress = message.experiment
        if is_first:
            plan = self.plan  # when resuming, it may have variants that the experiment lacks
            self._actions.call(partial(self.open, message.experiment.experiment_id))
            self.plan = plan
        self.changed.emit()

    def _show(self, results: Results | None) -> None:
        if self._reader:
            self._reader.cancel()
        self.results = results
        self.scores = results.experiment.scores if results else []
        self.differing = []
        self.failing = []
        self.failure = None
        self.is_reading = isinstance(results, StoredResults)
        self.replaced.emit()
        self.changed.emit()

    async def _follow(self, results: StoredResults) -> None:
        """Read the cells, and go on doing so for as long as any process runs the experiment."""
        while True:
            was_busy = self.job is not None
            if not was_busy:
                results.refresh_status()
            await asyncio.sleep(_PAUSE_SECONDS)
            while results.read_more():
                self.cells_arrived.emit()
                await asyncio.sleep(_PAUSE_SECONDS)
            self.is_reading = False
            began = time.thread_time()
            await self._sum_up(results)
            if not was_busy and results.experiment.status != "running":
                return
            rest = (time.thread_time() - began) / _SUMMING_SHARE if self.job else _ELSEWHERE_SECONDS * (not was_busy)
            await asyncio.sleep(max(rest, _FOLLOW_SECONDS))

    async def _sum_up(self, results: Results) -> None:
        experiment = results.experiment
        are_stored = experiment.status == "done" and self.job is None and experiment.scores
        self.scores = experiment.scores if are_stored else results.scores()
        await asyncio.sleep(_PAUSE_SECONDS)
        self.differing = results.differing_rows()
        await asyncio.sleep(_PAUSE_SECONDS)
        self.failing = results.failing_rows()
        await asyncio.sleep(_PAUSE_SECONDS)
        self.changed.emit()


def _plan_of(experiment: Experiment) -> Plan:
    """Give an experiment's plan, with whole names in place of the patterns by which a command chose its tests."""
    plan = experiment.plan
    return replace(plan, tests=tuple(experiment.tests)) if plan.tests else plan
