"""Starting an experiment, and going on with one."""

import math
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, closing
from functools import reduce
from pathlib import Path
from secrets import token_hex
from types import MappingProxyType

from msgspec import Struct, json

from studio.errors import StudioError
from studio.evals.case_runner import MAX_ERRORS_IN_A_ROW, PARALLEL_ROWS
from studio.evals.experiments.case_rows import CaseRows
from studio.evals.experiments.cell_log import CellLog
from studio.evals.experiments.cell_runner import CellRunner
from studio.evals.experiments.pacing import Spending
from studio.evals.experiments.past_chats import PastChats
from studio.evals.experiments.requests import Traffic
from studio.evals.experiments.variants import LoadedVariant, VariantLoader
from studio.evals.harness import EvalHarness
from studio.evals.runner import check_counts
from studio.models.prices import has_price
from studio.project.uses import agents_reached, interfaces_of
from studio.store.opening import journal_of
from studio.traces.experiments.files import ExperimentFiles, experiments_folder, list_experiments
from studio.traces.experiments.records import CURRENT, FORMAT, RECORDED, Experiment, Plan, Progress, RowRecord, Variant
from studio.traces.experiments.reply_store import ReplyStore
from studio.traces.experiments.scores import add_costs
from studio.util.lazy import lazy_pattern

OnProgress = Callable[[Progress], None]

_NAME = lazy_pattern(r"\w[\w .+-]{0,39}")
_CANNOT_GO_ON = ("experiment_changed", "experiment_running")


class _Options(Struct, frozen=True):
    """What may differ between the runs of one experiment."""

    buffers: Mapping[str, str]
    max_cost: float | None
    parallel: int
    on_progress: OnProgress | None


async def run_experiment(
    root: Path,
    plan: Plan,
    *,
    buffers: Mapping[str, str] = MappingProxyType({}),
    max_cost: float | None = None,
    parallel: int = PARALLEL_ROWS,
    on_progress: OnProgress | None = None,
) -> Experiment:
    """Run the plan on the project with its unsaved `buffers`, and store the experiment.

    If the last experiment with this plan stopped early and no file has changed since, this goes on with that one.
    A wrong call raises StudioError before the first progress. Cancelling keeps the cells that have ended.
    """
    options = _Options(buffers, max_cost, parallel, on_progress)
    root = root.resolve()
    _check(root, plan, options)
    last = next((experiment for experiment in list_experiments(root) if experiment.plan == plan), None)
    if last and last.status == "stopped":
        try:
            return await _Sitting(root, last.id, plan, options).run(is_new=False)
        except StudioError as error:
            if error.code not in _CANNOT_GO_ON:
                raise
    return await _Sitting(root, token_hex(4), plan, options).run(is_new=True)


async def resume_experiment(
    root: Path,
    experiment_id: str,
    *,
    buffers: Mapping[str, str] = MappingProxyType({}),
    max_cost: float | None = None,
    parallel: int = PARALLEL_ROWS,
    on_progress: OnProgress | None = None,
) -> Experiment:
    """Run the cells that an experiment lacks, and those that had an error. `max_cost` counts all that it has spent."""
    options = _Options(buffers, max_cost, parallel, on_progress)
    root = root.resolve()
    plan = ExperimentFiles(root, experiment_id).experiment().plan
    _check(root, plan, options)
    return await _Sitting(root, experiment_id, plan, options).run(is_new=False)


def _check(root: Path, plan: Plan, options: _Options) -> None:
    if not root.is_dir():
        raise StudioError(f"There is no folder {root}.")
    check_counts(plan.repeat, options.parallel)
    if options.max_cost is not None and not 0 < options.max_cost < math.inf:
        raise StudioError("The most that an experiment may cost must be above 0.")
    if plan.chats < 0 or (plan.chats and plan.tests):
        raise StudioError("An experiment runs either tests, or one or more past chats.")
    names = [variant.name for variant in _variants_of(plan)]
    for name in names:
        if not _NAME.fullmatch(name):
            raise StudioError(f"“{name}” cannot name a variant. Use up to 40 letters, digits, spaces and `_ . + -`.")
        if names.count(name) > 1:
            raise StudioError(f"There is already a variant called {name}. Choose another name.")


def _variants_of(plan: Plan) -> list[Variant]:
    """List all variants, the baseline first."""
    recorded = [Variant(RECORDED, "recorded")] if plan.chats else []
    return [*recorded, Variant(CURRENT, "current"), *plan.variants]


class _Sitting:
    """One stretch of work on an experiment, from its start or its resume until it ends or stops."""

    def __init__(self, root: Path, experiment_id: str, plan: Plan, options: _Options) -> None:
        self._root = root
        self._plan = plan
        self._options = options
        self._files = ExperimentFiles(root, experiment_id)
        self._history = journal_of(root, bulk=True)
        self._cleanup = AsyncExitStack()

    async def run(self, is_new: bool) -> Experiment:
        async with self._cleanup as cleanup:
            cleanup.callback(self._files.remove_if_empty)
            cleanup.enter_context(self._files.locked())
            cleanup.callback(self._history.close)
            variants = self._load_variants()
            experiment, rows = self._begin(variants) if is_new else self._take_up(variants)
            harnesses = self._open_harnesses(variants, rows)
            if is_new:
                mask = harnesses[0].runtime.services.secrets.mask_json
                rows.records = json.decode(mask(json.encode(rows.records)), type=list[RowRecord])
                self._files.create(experiment, rows.records)
            else:
                self._files.save(experiment)
            await self._run_cells(experiment, rows, harnesses)
            return experiment

    def _load_variants(self) -> list[LoadedVariant]:
        copies = self._files.folder / "copies"
        shutil.rmtree(copies, ignore_errors=True)  # a crash leaves them
        self._cleanup.callback(shutil.rmtree, copies, ignore_errors=True)
        config_file = Path(self._plan.config_file) if self._plan.config_file else None
        loader = VariantLoader(self._root, config_file, self._options.buffers, copies)
        loaded = []
        for variant in _variants_of(self._plan):
            try:
                loaded.append(loader.load(variant))
            except StudioError as error:
                raise StudioError(f"The variant {variant.name} cannot be loaded. {error}") from None
        return loaded

    def _rows(self, variants: list[LoadedVariant], created: float) -> CaseRows | PastChats:
        current = variants[0].project
        if self._plan.chats:
            return PastChats(current, self._history, self._plan.chats, created)
        return CaseRows(current, self._plan)

    def _begin(self, variants: list[LoadedVariant]) -> tuple[Experiment, CaseRows | PastChats]:
        now = time.time()
        rows = self._rows(variants, now)
        tests = list(dict.fromkeys(record.test for record in rows.records if record.test))
        records = [variant.record for variant in variants]
        return Experiment(FORMAT, self._files.id, now, self._plan, tests, len(rows.records), records), rows

    def _take_up(self, variants: list[LoadedVariant]) -> tuple[Experiment, CaseRows | PastChats]:
        experiment = self._files.experiment()
        for then, now in zip(experiment.variants, variants, strict=True):
            if then.digest != now.record.digest:
                text = f"The files of {then.variant.name} have changed since the experiment began. Start a new one."
                raise StudioError(text, code="experiment_changed")
        rows = self._rows(variants, experiment.created)
        rows.records = self._files.rows()  # other chats may be the most recent by now
        experiment.status = "running"
        experiment.note = ""
        return experiment, rows

    def _open_harnesses(self, variants: list[LoadedVariant], rows: CaseRows | PastChats) -> list[EvalHarness]:
        """Give each variant a harness, once it is sure that all can run. The project as it is judges them all."""
        harnesses: list[EvalHarness] = []
        for variant in variants:
            harness = EvalHarness(variant.project, harnesses[0] if harnesses else None)
            self._cleanup.push_async_callback(harness.aclose)
            harnesses.append(harness)
            try:
                for agent in sorted(rows.agents):
                    self._check_agent(harness, agent)
            except StudioError as error:
                name = CURRENT if variant.record.variant.kind == "recorded" else variant.record.variant.name
                raise StudioError(f"The variant {name} cannot run. {error}") from None
        return harnesses

    def _check_agent(self, harness: EvalHarness, agent: str) -> None:
        start = harness.start_live(agent)
        if self._options.max_cost is None:
            return
        for interface in interfaces_of(start.team.config, agents_reached(start.team, start.agent.id)):
            if not has_price(interface):
                text = f"{interface.model} has no price, so the cost cannot be limited. Give its interface a `price`."
                raise StudioError(text)

    async def _run_cells(
        self, experiment: Experiment, rows: CaseRows | PastChats, harnesses: list[EvalHarness]
    ) -> None:
        cleanup = self._cleanup
        file = cleanup.enter_context(self._files.cells_path.open("ab"))
        log = CellLog(experiment, rows.records, self._files.cells(), file, self._history)
        replies = cleanup.enter_context(closing(ReplyStore(experiments_folder(self._root))))
        spent = reduce(add_costs, (score.spent for score in log.board.scores()))
        traffic = Traffic(experiment.id, replies, Spending(self._options.max_cost, spent))
        runner = CellRunner(experiment, rows, harnesses, log=log, traffic=traffic, on_masked_row=self._files.mask_row)
        on_progress = self._options.on_progress or (lambda progress: None)
        notes = ["It was interrupted."]
        try:
            on_progress(runner.progress())
            await runner.run(self._options.parallel, on_progress)
            notes = [traffic.spending.refusal] if traffic.spending.refusal else []
            for variant, reason in runner.outages.items():
                name = experiment.variants[variant].variant.name
                notes.append(f"{MAX_ERRORS_IN_A_ROW} runs of {name} in a row had an error. {reason}")
        finally:
            self._files.save_rows(rows.records)  # their runs may have shown more to mask
            experiment.status = "stopped" if notes else "done"
            experiment.note = " ".join(notes)
            experiment.scores = log.board.scores()
            self._files.save(experiment)
