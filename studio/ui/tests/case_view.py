"""The selected test in the Tests panel: one of its runs, with the rows of its data set beside it."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QSplitter, QWidget

from studio.protocol.eval_results import PackedRow
from studio.ui.services.actions import Actions
from studio.ui.tests.details import STYLES, CasePage, RowPage, TestLinks, pass_rate
from studio.ui.tests.results import StoredResult
from studio.ui.tests.rows_pane import RowsPane
from studio.ui.tests.suite import Suite
from studio.ui.theme import icon
from studio.ui.widgets import Button, EmptyState, plain_title, popup_menu, scrolling
from studio.ui.widgets.styles import joined, moment

_NO_ROWS: Sequence[PackedRow] = ()


class CaseView(QSplitter):
    """Shows a test's latest run, or an earlier one that the user has chosen."""

    def __init__(self, actions: Actions, suite: Suite, links_to: TestLinks) -> None:
        super().__init__(Qt.Orientation.Horizontal, childrenCollapsible=False, handleWidth=1)
        self._actions = actions
        self._suite = suite
        self._links_to = links_to
        self._path = ""
        self._latest: StoredResult | None = None
        self._earlier: StoredResult | None = None  # shown in place of the latest
        self._shown: object = ()
        self._rows_source: object = None  # the run, or the growing list, whose rows are shown
        self.rows = RowsPane()
        self.details = QScrollArea()
        self.details.setAccessibleName("Test details")
        self.details.setMinimumWidth(260)
        self.addWidget(self.rows)
        self.addWidget(self.details)
        self.setSizes([450, 550])
        self.rows.hide()
        self.rows.moved.connect(self._show_page)

    def show_test(self, path: str) -> None:
        latest = self._suite.results.by_path.get(path)
        if path != self._path or latest is not self._latest or self._suite.status(path) == "running":
            self._earlier = None
        if path != self._path:
            self._rows_source = None
            self.rows.show_rows(_NO_ROWS)
        self._path = path
        self._latest = latest
        self._show_rows()
        self._show_page()

    def _show_rows(self) -> None:
        status = self._suite.status(self._path)
        stored = self._earlier or self._latest
        case = self._suite.cases.get(self._path)
        if case and case.has_data_set and status == "running":
            self._rows_source = self._suite.running_rows
            self.rows.show_rows(self._suite.running_rows)
        elif not (case and stored and stored.tally) or status == "waiting":
            self._rows_source = None
            self.rows.show_rows(_NO_ROWS)
        elif stored is not self._rows_source:
            self._rows_source = stored
            self._actions.spawn(self._load_rows(stored))
        self.rows.setVisible(self._rows_source is not None)

    async def _load_rows(self, stored: StoredResult) -> None:
        rows = await self._suite.rows_of(stored)
        if stored is self._rows_source:
            self.rows.show_rows(rows)

    def _show_page(self) -> None:
        path = self._path
        case = self._suite.cases.get(path)
        stored = self._earlier or self._latest
        status = self._earlier.result.status if self._earlier else self._suite.status(path)
        row = self.rows.current
        shown = (path, status, stored, row, case and case.source.values.get("description"))
        if shown == self._shown:
            return
        self._shown = shown
        is_latest = self._earlier is None
        page: QWidget
        if case and row:
            page = RowPage(case, row.unpack(), self._links_to, is_latest=is_latest)
            page.heading.insertWidget(3, Button("Whole test", "link", on_click=self.rows.table.clearSelection))
        elif case or stored:
            page = CasePage(path, case, status, stored, self._links_to, is_latest=is_latest)
            if stored and status not in ("waiting", "running"):
                link = Button("Earlier runs" if is_latest else "An earlier run", "link")
                link.clicked.connect(lambda: self._actions.spawn(self._offer_runs()))
                page.heading.insertWidget(3, link)
        else:
            page = EmptyState("No test is selected", "Select one to see how it went.")
        scrolling(self.details, page)

    async def _offer_runs(self) -> None:
        path = self._path
        runs = await self._suite.runs_of(path)
        if path != self._path or self._latest is None:
            return
        menu = popup_menu(self)
        for stored in [self._latest, *(run for run in runs if run.time != self._latest.time)]:
            style = STYLES[stored.result.status]
            title = joined(moment(stored.time), style.text, stored.result.manner, pass_rate(stored))
            item = menu.addAction(icon(style.icon, style.tone), plain_title(title))
            item.triggered.connect(partial(self._show_run, stored))
        corner = self.details.rect().topRight()
        corner.setX(corner.x() - menu.sizeHint().width())
        menu.popup(self.details.mapToGlobal(corner))

    def _show_run(self, stored: StoredResult) -> None:
        self._earlier = None if stored is self._latest else stored
        self._show_rows()
        self._show_page()
