"""Joins the experiments tab to the window: its actions, and where its links lead."""

import asyncio
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.project.eval_cases import cases_of
from studio.protocol.messages import DeleteExperiments
from studio.traces.experiments.files import list_experiments
from studio.traces.experiments.records import Cell, Experiment, Plan, Variant
from studio.traces.experiments.results import Results
from studio.traces.query_worker import QueryWorker
from studio.ui.client.jobs import WorkerJob
from studio.ui.client.preflight import Preflight
from studio.ui.editor.tabs import EditorTabs
from studio.ui.experiments.details import CellLink
from studio.ui.experiments.plan_dialogs import USUAL_CHATS, ChatsDialog, OptionsDialog, TestsDialog
from studio.ui.experiments.session import ExperimentSession
from studio.ui.services.actions import Action, Actions
from studio.ui.services.progress import with_progress
from studio.ui.widgets import confirm_loss
from studio.ui.widgets.files import choose_file
from studio.util.atomic import write_atomically
from studio.util.wording import counted

if TYPE_CHECKING:
    from studio.ui.experiments.view import ExperimentView

_FRAME_SECONDS = 0.016
_EXPORT_KINDS = "Every run, as CSV (*.csv);;Every run, as TSV (*.tsv);;The summary, as JSON (*.json)"


class ExperimentCommands(QObject):
    """Adds Project › Experiments. The tab is made when it is first opened."""

    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        actions: Actions,
        editors: EditorTabs,
        preflight: Preflight,
        show_span: Callable[[str], object],
        selected_tests: Callable[[], list[str]],
    ) -> None:
        """`selected_tests` gives the paths of the tests that are selected in the Tests panel."""
        super().__init__(parent)
        self._parent = parent
        self._workspace = workspace
        self._actions = actions
        self._editors = editors
        self._show_span = show_span
        self._selected_tests = selected_tests
        self._state: object = None
        self.session = ExperimentSession(self, workspace.root, actions, preflight.check)
        self.cell_links = [
            CellLink("Open trace", lambda _, cell: cell.trace_id is not None, lambda _, cell: self._open_trace(cell)),
            CellLink("Compare", _can_compare, lambda results, cell: actions.spawn(self._compare_runs(results, cell))),
        ]
        self._add_actions()
        self.session.changed.connect(self._follow_session)

    @cached_property
    def view(self) -> "ExperimentView":
        from studio.ui.experiments.cards import VariantLinks
        from studio.ui.experiments.view import ExperimentView

        session = self.session
        links_to = VariantLinks(
            apply=lambda variant: self._actions.call(lambda: self._apply(variant)),
            edit=lambda variant: self._actions.spawn(self._ask_for_variant(variant)),
            remove=session.remove_variant,
            restore=self._restore,
        )
        view = ExperimentView(self._workspace, self._actions, session, links_to, self.cell_links)
        view.results.cell_opened.connect(lambda: self._open_trace(view.results.current_cell))
        return view

    def show(self) -> None:
        self.view.refresh()
        self._editors.open_work(self.view, self._title)
        self.view.setFocus()
        self._actions.refresh()

    def begin(self, plan: Plan) -> None:
        """Open the tab with a plan that has not been run. While an experiment runs, the tab goes on showing that."""
        self.show()
        if not self.session.busy:
            self.session.begin(plan)

    async def open(self, experiment_id: str) -> None:
        self.show()
        await asyncio.sleep(_FRAME_SECONDS)  # making the tab is enough work for one frame
        self.session.open(experiment_id)
        self.view.setFocus()

    @property
    def _title(self) -> str:
        return f"Experiment: {self.view.subject}"

    def _add_actions(self) -> None:
        session = self.session

        def action(id: str, title: str, run: Callable[[], object], enabled: Callable[[], bool] | None = None) -> Action:
            return Action(f"experiments.{id}", title, run, "Project/Experiments", enabled=enabled, group="tests")

        def in_tab(run: Callable[[], object]) -> Callable[[], object]:
            def show_and_run() -> object:
                self.show()
                return run()

            return show_and_run

        def is_idle() -> bool:
            return not session.busy

        self._actions.add(
            action("new", "New Experiment", self._begin_with_tests, is_idle),
            action("chats", "Try It on Past Chats", lambda: self.begin(Plan(chats=USUAL_CHATS)), is_idle),
            action("earlier", "Earlier Experiments…", self._list_earlier, is_idle),
            action("show", "Show the Experiment", self.show),
        )
        self._actions.menu("Project/Experiments").addSeparator()
        self._actions.add(
            action("subject", "Choose What the Experiment Runs…", in_tab(self._ask_for_subject), is_idle),
            action("add_variant", "Add a Variant…", in_tab(lambda: self._ask_for_variant(None)), is_idle),
            action("options", "Set Repeats and the Limit of Cost…", in_tab(self._ask_for_options), is_idle),
            action("run", "Run the Experiment", in_tab(session.run), lambda: is_idle() and "view" in vars(self)),
            action("resume", "Go On with the Experiment", lambda: session.run(resume=True), lambda: session.can_resume),
            action("cancel", "Cancel the Experiment", session.cancel, lambda: session.job is not None),
            action("export", "Export the Experiment…", self._export, self._can_export),
        )

    def _follow_session(self) -> None:
        session = self.session
        state = session.busy, session.job, session.can_resume, self._can_export(), self._title
        if state != self._state:
            self._state = state
            self._editors.set_work_title(self.view, self._title)
            self._actions.refresh()

    def _begin_with_tests(self) -> None:
        """Begin with the test or data set that is open, or else with the tests that are selected."""
        cases = cases_of(self._workspace.project)
        shown = [case for case in cases if self._editors.shown_path in (case.path, case.data_path)]
        chosen = shown or [case for case in cases if case.path in self._selected_tests()]
        self.begin(Plan(tests=tuple(case.name for case in chosen)))

    async def _ask_for_subject(self) -> None:
        plan = self.session.plan
        if plan.chats:
            chats = ChatsDialog(self._parent, plan)
            new_plan = replace(plan, chats=chats.count.value()) if await chats.answer() else plan
        elif cases := cases_of(self._workspace.fresh()):
            tests = TestsDialog(self._parent, cases, plan)
            new_plan = replace(plan, tests=tests.tests) if await tests.answer() else plan
        else:
            raise StudioError("The project has no tests yet. Chat with an agent, then choose Save as test.")
        if new_plan != plan:
            self.session.begin(new_plan)

    async def _ask_for_variant(self, old: Variant | None) -> None:
        from studio.ui.experiments.variant_dialog import VariantDialog

        taken = [variant.name for variant in self.session.plan.variants if variant != old]
        dialog = VariantDialog(self._parent, self._workspace, self._actions, taken, old)
        if await dialog.answer() and dialog.variant:
            if self.session.is_comparison:  # its cards are those of two experiments
                self.session.begin(self.session.plan)
            self.session.put_variant(dialog.variant, old)

    def _restore(self, variant: Variant) -> None:
        """Plan a variant again, in place of any that has taken its name."""
        namesakes = (other for other in self.session.plan.variants if other.name == variant.name)
        self.session.put_variant(variant, next(namesakes, None))

    async def _ask_for_options(self) -> None:
        session = self.session
        dialog = OptionsDialog(self._parent, session.plan, session.max_cost)
        if await dialog.answer():
            session.max_cost = dialog.max_cost
            session.adjust(repeat=dialog.repeat.value(), fresh=dialog.fresh.isChecked())

    def _apply(self, variant: Variant) -> None:
        from studio.analysis.edits.variants import change_of

        self._workspace.apply(change_of(variant))
        self.session.remove_variant(variant)  # it is now the same as `current`

    def _open_trace(self, cell: Cell | None) -> None:
        if cell and cell.trace_id:
            self._show_span(cell.span_id or cell.trace_id)

    async def _compare_runs(self, results: Results, cell: Cell) -> None:
        """Compare a run with the baseline's. The dialog also offers the row's other runs."""
        from studio.traces.compare.pages import Candidate, TurnSelection
        from studio.ui.run_history.compare import CompareDialog

        experiment = results.experiment
        baseline = results.baseline_of(cell)
        assert baseline and cell.trace_id
        candidates = []
        for variant, record in enumerate(experiment.variants):
            for run in results.cells(cell.row, variant):
                label = record.variant.name + (f", run {run.repeat + 1}" if experiment.plan.repeat > 1 else "")
                if run.trace_id:
                    candidates.append(Candidate(run.trace_id, label, experiment.created))
        query_worker = QueryWorker(self._workspace.root)
        choice = TurnSelection(candidates, baseline.trace_id, cell.trace_id)
        dialog = CompareDialog(self._parent, self._actions, query_worker, choice)
        dialog.span_wanted.connect(self._show_span)
        try:
            await dialog.answer()
        finally:
            await query_worker.close()

    async def _list_earlier(self) -> None:
        from studio.ui.experiments.earlier import Choice, EarlierDialog

        experiments = await asyncio.to_thread(list_experiments, self._workspace.root)
        if not experiments:
            raise StudioError("No experiment has been run yet.")
        dialog = EarlierDialog(self._parent, experiments)
        choice = await dialog.answer()
        chosen = dialog.chosen
        if choice == Choice.OPEN:
            await self.open(chosen[0].id)
        elif choice == Choice.COMPARE:
            later, earlier = chosen
            self.show()
            await with_progress(self._parent, "Comparing", self.session.compare(earlier.id, later.id))
        elif choice == Choice.DELETE:
            await self._delete(chosen)

    async def _delete(self, experiments: list[Experiment]) -> None:
        title = f"Delete {counted(len(experiments), 'experiment')}?"
        if not await confirm_loss(self._parent, title, "The results, traces and stored replies go for good.", "Delete"):
            return
        ids = [experiment.id for experiment in experiments]
        session = self.session
        if session.results and (session.is_comparison or session.results.experiment.id in ids):
            session.begin(session.plan)
        job = WorkerJob(self._workspace.root, DeleteExperiments(ids), lambda _: None)
        await with_progress(self._parent, "Deleting", job.value())

    def _can_export(self) -> bool:
        return self.session.results is not None and not (self.session.busy or self.session.is_reading)

    async def _export(self) -> None:
        results = self.session.results
        assert results is not None
        summary = replace(results.experiment, scores=self.session.scores)
        suggested = Path.home() / f"experiment-{summary.id}.csv"
        if path := await choose_file(self._parent, "Export the experiment", suggested, _EXPORT_KINDS, saving=True):
            await with_progress(self._parent, "Exporting", asyncio.to_thread(_write, path, results, summary))


def _can_compare(results: Results, cell: Cell) -> bool:
    baseline = results.baseline_of(cell)
    return bool(cell.variant and cell.trace_id and baseline and baseline.trace_id)


def _write(path: Path, results: Results, summary: Experiment) -> None:
    """Write an experiment in the format that the file's ending names."""
    from studio.traces.experiments.export import cells_as_table, summary_json

    ending = path.suffix.lower()
    if ending == ".json":
        data = json.dumps(summary_json(summary), indent=2).encode()
    else:
        data = cells_as_table(results, "\t" if ending == ".tsv" else ",").encode("utf-8-sig", errors="replace")
    write_atomically(path, data)
