"""The Tests panel: the cases by agent, the chosen one's details, and what no test covers."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSplitter, QStackedWidget, QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.core.usage import format_duration
from studio.project.eval_cases import Case
from studio.protocol.eval_results import Coverage
from studio.ui.client.jobs import Progress
from studio.ui.services.actions import Actions
from studio.ui.tests.case_view import CaseView
from studio.ui.tests.details import STYLES, TestLinks, badge, pass_rate
from studio.ui.tests.suite import Suite, TestStatus, first_bad
from studio.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    EmptyState,
    Frame,
    Label,
    column,
    plain_tooltip,
    quoted_names,
    restyle,
    row,
)
from studio.ui.widgets.rows import Row, RowList
from studio.ui.widgets.styles import joined
from studio.ui.widgets.values import WholeText
from studio.util.wording import counted, one_line

_HOW_TO_BEGIN = (
    "Chat with an agent, then choose Save as test under its answer. Or write a YAML file in the agent's Evals folder."
)


class TestsPanel(QStackedWidget):
    """Draws a `Suite`: the list of tests, beside the selected one's details or the gaps in coverage."""

    run_wanted = Signal(list)  # paths

    def __init__(
        self,
        parent: QWidget,
        workspace: Workspace,
        actions: Actions,
        suite: Suite,
        links_to: TestLinks,
        begin: Callable[[], object],
    ) -> None:
        """Build the panel. `begin` is what the button of the empty panel does."""
        super().__init__(parent)
        self._workspace = workspace
        self._suite = suite
        self._links_to = links_to
        self._groups: dict[str, list[str]] = {}  # the paths under each heading
        self._keeps_selection = False
        self.list = _List(suite)
        self.case = CaseView(actions, suite, links_to)
        self.details = self.case.details
        self.gaps = RowList("Not covered")
        self._gaps_title = Label("", "muted", wrap=True)
        self._gaps_page = QWidget()
        self._beside = QStackedWidget()
        self._beside.setMinimumWidth(260)
        self.progress = Progress("Tests done")
        self.progress.setFixedWidth(120)
        self.summary = ElidedLabel("", "muted")
        self._why = Button("Details", "link", on_click=self._show_failure)
        self._cancel = Button("Cancel", "link", on_click=suite.cancel)
        self.coverage = Button("", "link", on_click=self.show_gaps)
        self._page = QWidget()
        self.empty = EmptyState("No tests yet", _HOW_TO_BEGIN, Button("Go to the Chat", on_click=begin), icon="check")
        self._lay_out()
        self.setFocusProxy(self.list)
        suite.began.connect(self._follow_failures)
        self.list.selectionModel().currentChanged.connect(self._show_details)
        self.list.moved.connect(self._keep_selection)
        self.list.entered_row.connect(self._open)
        self.list.link_clicked.connect(lambda: self.run_wanted.emit(self.chosen))
        self.gaps.picked.connect(self._open_gap)
        self.gaps.entered_row.connect(self._open_gap)

    def _lay_out(self) -> None:
        """Place the parts from the outside in, since Qt restyles all that is in a widget whenever it moves."""
        self.addWidget(self.empty)
        self.addWidget(self._page)
        line = row(self.progress, self.summary, self._why, self._cancel, STRETCH, self.coverage, margins=(14, 5, 12, 5))
        split = QSplitter(childrenCollapsible=False, handleWidth=1)
        layout = column(Frame("strip", line), split)
        self._page.setLayout(layout)
        layout.setStretchFactor(split, 1)
        split.addWidget(self.list)
        split.addWidget(self._beside)
        split.setSizes([380, 620])
        self._beside.addWidget(self.case)
        self._beside.addWidget(self._gaps_page)
        heading = column(Label("Not covered", "strong"), self._gaps_title, margins=(14, 11, 14, 6), spacing=5)
        self._gaps_page.setLayout(column(heading, self.gaps))

    @property
    def selected_key(self) -> str:
        """The path of the selected test, or the key of the selected agent's row."""
        return self.list.current.key if self.list.current else ""

    @property
    def chosen(self) -> list[str]:
        """The selected test, or those of the selected agent."""
        key = self.selected_key
        return [path for path in self._groups.get(key, [key]) if path in self._suite.cases]

    def select(self, path: str) -> None:
        self.refresh()
        self.list.select_key(path)
        self._keep_selection()

    def _follow_failures(self) -> None:
        """In a run of several, go to the first that does not pass, unless the user selects one before that."""
        self._keeps_selection = self._suite.total == 1
        self._beside.setCurrentWidget(self.case)

    def show_gaps(self) -> None:
        self._keeps_selection = True
        self._beside.setCurrentWidget(self._gaps_page)
        self.gaps.setFocus()

    def refresh(self) -> None:
        suite = self._suite
        statuses = suite.statuses()
        self.list.selectionModel().blockSignals(True)
        self.list.set_rows(list(self._rows(statuses)))
        self.list.selectionModel().blockSignals(False)
        if not self._keeps_selection and (bad := first_bad(statuses)):
            self._keeps_selection = True
            self.list.select_key(bad)
        elif self.list.current is None and statuses:
            self.list.select_key(next(iter(statuses)))
        self.list.viewport().update()
        self._show_details()
        self._show_summary(Counter(statuses.values()))
        self._show_coverage()
        self.setCurrentWidget(self._page if statuses or suite.job or suite.failure else self.empty)

    def _rows(self, statuses: dict[str, TestStatus]) -> Iterator[Row]:
        self._groups = {}
        agents = self._workspace.project.layout.agents
        for owner_id, group in groupby(self._suite.cases.values(), lambda case: case.owner_id):
            cases = list(group)
            key = f"agent {owner_id}"
            address = agents[owner_id].address
            self._groups[key] = [case.path for case in cases]
            yield Row(key, address, "agent", "agent", detail=counted(len(cases), "test"), tip=owner_id, depth=0)
            for case in cases:
                yield self._row(case.path, _short_name(case), statuses[case.path], 1)
        for path in self._suite.misplaced:
            yield self._row(path, path, statuses[path], 0)

    def _row(self, path: str, title: str, status: TestStatus, depth: int) -> Row:
        style = STYLES[status]
        stored = self._suite.results.by_path.get(path)
        facts = ""
        if stored and status == stored.result.status:
            facts = pass_rate(stored) or (format_duration(stored.result.seconds) if stored.result.runs else "")
        return Row(path, title, style.icon, style.tone, detail=joined(style.text, facts), tip=path, depth=depth)

    def _show_details(self) -> None:
        self.case.show_test(self.selected_key)

    def _show_summary(self, counts: Counter[TestStatus]) -> None:
        suite = self._suite
        job = suite.job
        tone = "muted"
        if job:
            text = f"{suite.done:,} of {counted(suite.total, 'test')} done" if suite.total else "Starting…"
            self.progress.count(suite.done, suite.total)
            if suite.running_rows and (case := suite.running_case):
                text = joined(text, f"{counted(len(suite.running_rows), 'row')} of {_short_name(case)}")
            text = "Cancelling…" if job.cancelled else text
        elif suite.failure:
            text = one_line(quoted_names(str(suite.failure)), 400)
            tone = "error"
        else:
            text = joined(*(f"{counts[status]:,} {style.text}" for status, style in STYLES.items() if counts[status]))
            _, tone = badge(counts)
        self.summary.setText(text)
        self.summary.setToolTip(plain_tooltip(text))
        restyle(self.summary, tone=tone)
        self.progress.setVisible(job is not None)
        self._cancel.setVisible(job is not None and not job.cancelled)
        self._why.setVisible(bool(suite.failure and suite.failure.details))

    def _show_coverage(self) -> None:
        coverage = self._suite.results.coverage
        self.coverage.setVisible(coverage is not None and self._suite.job is None)
        if coverage is None:
            return
        counts = coverage.summary
        self.gaps.set_rows(list(_gaps(coverage)))
        if self._suite.coverage_is_current:
            self.coverage.set_title(f"Covered: {counts}")
            text = "No test that passed runs these." if self.gaps.rows else "Every agent and tool is covered."
            if any(agent.only_recorded for agent in coverage.agents):
                text += " A tool that is only recorded or mocked was called, but its code did not run."
            if coverage.may_lack_a_task(stored.result for stored in self._suite.results.by_path.values()):
                text += " A test never starts a `delegate_task`, so its agent needs a test of its own."
        else:
            self.coverage.set_title("Coverage is out of date")
            text = f"The last run of all tests covered {counts}. Much may have changed since, so run them all again."
        self._gaps_title.setText(quoted_names(text))

    def _keep_selection(self) -> None:
        self._keeps_selection = True
        self._beside.setCurrentWidget(self.case)

    def _open(self, chosen: Row) -> None:
        if chosen.key not in self._groups:
            stored = self._suite.results.by_path.get(chosen.key)
            self._links_to.open_location(chosen.key, stored.result.line if stored and stored.result.findings else 0)

    def _open_gap(self, gap: Row) -> None:
        agent_id, _ = gap.key
        if agent := self._workspace.project.team.agents.get(agent_id):
            self._links_to.open_location(agent.path, 0)

    def _show_failure(self) -> None:
        if self._suite.failure:
            WholeText(self.window(), "Details", self._suite.failure.details).open()


class _List(RowList):
    moved = Signal()  # by the user

    def __init__(self, suite: Suite) -> None:
        super().__init__("Tests")
        self._suite = suite
        self.picked.connect(self.moved)
        self.selectionModel().currentChanged.connect(self._report_keyboard_move)

    def links(self, row: Row) -> list[str]:
        can_run = row is self.current and not self._suite.busy and row.key not in self._suite.misplaced
        return ["Run"] if can_run else []

    def _report_keyboard_move(self) -> None:
        if self.hasFocus():
            self.moved.emit()


def _short_name(case: Case) -> str:
    return case.path.rpartition("/Evals/")[2].rpartition(".")[0]


def _gaps(coverage: Coverage) -> Iterator[Row]:
    for agent in coverage.agents:
        if not agent.ran:
            yield Row((agent.id, ""), agent.address, "agent", "agent", detail="no test runs it")
        for tool, called in agent.tools.items():
            if not called:
                yield Row((agent.id, tool), tool, "tool", "tool", detail=f"never called by {agent.address}")
        for tool in agent.only_recorded:
            yield Row(
                (agent.id, tool), tool, "tool", detail=f"called by {agent.address}", chip="only recorded or mocked"
            )
