"""The experiments tab: what is run, a card for each variant, and the results."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QStackedWidget

from studio.analysis.workspace.workspace import Workspace
from studio.core.usage import format_cost
from studio.project.eval_cases import Case, cases_of
from studio.traces.experiments.records import CURRENT, RECORDED, Variant, VariantRecord
from studio.ui.client.jobs import Progress
from studio.ui.editor.tab_contents import WorkTab
from studio.ui.experiments.cards import CardContent, VariantCards, VariantLinks
from studio.ui.experiments.details import CellLink
from studio.ui.experiments.results_pane import ResultsPane
from studio.ui.experiments.session import ExperimentSession
from studio.ui.experiments.wording import progress_text, spending_of
from studio.ui.services.actions import Actions
from studio.ui.tests.results import Results
from studio.ui.widgets import STRETCH, Button, ElidedLabel, EmptyState, Frame, Label, column, quoted_names, restyle, row
from studio.ui.widgets.styles import joined, moment
from studio.util.wording import counted, one_line

_LEAST_SIZE = QSize(360, 150)
_LEAST_WITH_CARDS = 400  # of height; a lower tab, as above the Trace, keeps its room for the table
_ABOUT_TESTS = (
    "Add a variant, such as another prompt or model, and press Run. The tests run live on your files and on each "
    "variant, and you see which rows it fixed or broke."
)
_ABOUT_CHATS = (
    "Press Run to send the messages of your latest chats to the agents as they are now. Tools give their recorded "
    "results, so nothing has an effect."
)


class ExperimentView(WorkTab):
    """Draws an `ExperimentSession`. Its buttons trigger the actions of `ExperimentCommands`."""

    def __init__(
        self,
        workspace: Workspace,
        actions: Actions,
        session: ExperimentSession,
        variant_links: VariantLinks,
        cell_links: list[CellLink],
    ) -> None:
        super().__init__("experiment")
        self._workspace = workspace
        self._actions = actions
        self._session = session
        self._buttons: dict[str, Button] = {}  # by the action that each triggers
        subject = self._button("subject", "", "flat", icon="chevron-down")
        subject.setProperty("tone", "text")
        self.about = ElidedLabel("", "muted")
        buttons = (
            self._button("earlier", "Earlier runs", "link"),
            self._button("export", "Export…", "link"),
            self._button("add_variant", "Variant", icon="plus"),
            self._button("options", ""),
            self._button("run", "Run", "primary", icon="play"),
        )
        header = row(subject, self.about, STRETCH, *buttons, margins=(8, 12, 14, 12), spacing=10)
        self.progress = Progress("Runs done")
        self.progress.setFixedWidth(160)
        self.status = Label("", wrap=True)
        links = self._button("cancel", "Cancel", "link"), self._button("resume", "Go on", "link")
        line = row(self.progress, self.status, *links, margins=(16, 0, 14, 10), spacing=10)
        line.setStretchFactor(self.status, 1)
        self._status_line = Frame("", line)
        self.cards = VariantCards(variant_links)
        self.results = ResultsPane(session, cell_links)
        self.empty = EmptyState("", "", icon="trace")
        self._below = QStackedWidget()
        self._below.addWidget(self.empty)
        self._below.addWidget(self.results)
        parts = column(header, self._status_line, self.cards, self._below)
        parts.setStretchFactor(self._below, 1)
        self.setLayout(parts)
        session.changed.connect(self.refresh)
        workspace.project_changed.connect(self._show_cards)

    @property
    def subject(self) -> str:
        """What is run, such as `routing`, `3 tests` or `past chats`."""
        plan = self._session.plan
        if plan.chats:
            return "past chats"
        if len(plan.tests) == 1:
            return one_line(plan.tests[0].rpartition("/")[2], 40)
        return counted(len(plan.tests), "test") if plan.tests else "all tests"

    def refresh(self) -> None:
        session = self._session
        self._show_header()
        self._show_status()
        self._show_cards()
        self._below.setCurrentWidget(self.results if session.results else self.empty)
        self.empty.title.setText("Does anything change?" if session.plan.chats else "Is a change really better?")
        self.empty.hint.setText(_ABOUT_CHATS if session.plan.chats else _ABOUT_TESTS)
        self.results.refresh()
        self._fit()
        self.setFocusProxy(self.results if session.results else self._buttons["add_variant"])

    def minimumSizeHint(self) -> QSize:
        return _LEAST_SIZE  # all tabs share the largest, even once this one is closed

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def _fit(self) -> None:
        self.cards.setVisible(self.height() >= _LEAST_WITH_CARDS or self._session.results is None)

    def _button(self, id: str, title: str, variant: str = "", icon: str = "") -> Button:
        trigger = partial(self._actions.trigger, f"experiments.{id}")
        self._buttons[id] = Button(title, variant, icon=icon, on_click=trigger)
        return self._buttons[id]

    def _show_header(self) -> None:
        session = self._session
        plan = session.plan
        self._buttons["subject"].set_title(self.subject)
        self._buttons["subject"].setAccessibleName(f"What to run: {self.subject}")
        limit = "" if session.max_cost is None else f"Limit {format_cost(session.max_cost)}"
        self._buttons["options"].set_title(joined(f"Repeat ×{plan.repeat}", limit, "Fresh" if plan.fresh else ""))
        for id, button in self._buttons.items():
            is_available = self._actions[f"experiments.{id}"].available
            if id in ("cancel", "resume", "export"):
                button.setVisible(is_available)
            else:
                button.setEnabled(is_available)
        if session.results:
            experiment = session.results.experiment
            size = counted(experiment.row_count, "chat" if experiment.plan.chats else "row")
            when = "that both experiments have" if session.is_comparison else f"· {moment(experiment.created)}"
            self.about.setText(joined(f"{size} {when}", spending_of(session.scores)))
        elif plan.chats:
            self.about.setText(f"the latest {plan.chats:,}")
        else:
            cases = [case for case in cases_of(self._workspace.project) if case.name in plan.tests or not plan.tests]
            cases = [case for case in cases if case.skip_reason is None]
            rows = sum(len(case.rows) for case in cases)
            rounds = (len(plan.variants) + 1) * plan.repeat
            cost = _latest_cost(self._workspace.root, cases)
            estimate = f"about {format_cost(cost * rounds)} if no reply is reused" if cost else ""
            self.about.setText(joined(counted(rows, "row"), counted(rows * rounds, "live run"), estimate))

    def _show_status(self) -> None:
        session = self._session
        experiment = session.results.experiment if session.results else None
        text = ""
        tone = "muted"
        if session.job:
            progress = session.progress
            text = "Cancelling…" if session.job.cancelled else progress_text(progress)
            self.progress.count(*((progress.done, progress.total) if progress else ()))
        elif session.failure:
            text, tone = one_line(quoted_names(str(session.failure)), 600), "error"
        elif experiment and experiment.status == "running":
            text = "It is still running."
        elif experiment and not experiment.is_complete:
            done = sum(score.total for score in session.scores)
            text = f"{done:,} of {counted(experiment.cell_count, 'run')} are done. {quoted_names(experiment.note)}"
            tone = "warning"
        self.progress.setVisible(session.job is not None)
        self.status.setText(text.strip())
        restyle(self.status, tone=tone)
        self._status_line.setVisible(bool(text))

    def _show_cards(self) -> None:
        """Show a card for each variant that has run, and then for each that is only planned."""
        session = self._session
        plan = session.plan
        if session.results:
            records = list(session.results.experiment.variants)
        else:
            own = [Variant(RECORDED, "recorded")] if plan.chats else []
            records = [VariantRecord(variant) for variant in (*own, Variant(CURRENT, "current"))]
        scores = dict(enumerate(session.scores))
        if not session.is_comparison:
            have_run = [record.variant for record in records]
            records += [VariantRecord(variant) for variant in plan.variants if variant not in have_run]
        contents = [
            CardContent(
                record,
                scores.get(number),
                is_baseline=number == 0,
                counts_changes=bool(plan.chats),
                is_planned=record.variant in plan.variants,
                is_applied=self._is_applied(record.variant),
            )
            for number, record in enumerate(records)
        ]
        self.cards.show_cards(contents, can_change=not (session.busy or session.is_comparison))

    def _is_applied(self, variant: Variant) -> bool:
        sources = self._workspace.project.sources
        texts = (sources[edit.path].text if edit.path in sources else None for edit in variant.edits)
        return bool(variant.edits) and list(texts) == [edit.after for edit in variant.edits]


def _latest_cost(root: Path, cases: list[Case]) -> float | None:
    """Tell what running every row once costs, by the Tests panel's latest results. None if one is unknown."""
    latest = Results.load(root).by_path
    total = 0.0
    for case in cases:
        result = latest[case.path].result if case.path in latest else None
        if not (result and result.runs and result.status in ("passed", "failed")) or result.usage.cost is None:
            return None
        total += result.usage.cost / result.runs * len(case.rows)
    return total
