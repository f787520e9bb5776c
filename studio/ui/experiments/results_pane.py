"""The results of an experiment: the tabs Rows, Routes and By agent, with their filters."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from studio.traces.experiments.records import Cell
from studio.ui.experiments.details import CellLink, RowDetails
from studio.ui.experiments.session import ExperimentSession
from studio.ui.experiments.tables import AgentsTable, RoutesTable, RowsTable
from studio.ui.experiments.wording import route_text
from studio.ui.form.parts import discard
from studio.ui.widgets import STRETCH, Button, EmptyState, Frame, column, row, splitter

TABS = ("Rows", "Routes", "By agent")
_REPAINT_MS = 120
_LEAST_WITH_DETAILS = 300  # of height


class _Slot(QStackedWidget):
    """Holds one widget, which can be exchanged."""

    def put(self, widget: QWidget) -> None:
        old = self.currentWidget()
        had_focus = old is not None and old.hasFocus()
        self.addWidget(widget)
        self.setCurrentWidget(widget)
        self.setFocusProxy(widget)
        if had_focus:
            widget.setFocus()
        if old is not None:
            self.removeWidget(old)
            discard(old)


class ResultsPane(QWidget):
    """Draws the results of an `ExperimentSession`."""

    cell_opened = Signal()  # the current one

    def __init__(self, session: ExperimentSession, links: list[CellLink]) -> None:
        super().__init__()
        self._session = session
        self.rows: RowsTable | None = None
        self.routes: RoutesTable | None = None
        self._filter = "All"
        self._route_rows: tuple[str, list[int]] = ("", [])  # the title and the rows of a cell of Routes
        self._routes_variant = 0
        self._shown: dict[str, object] = {}  # what the Routes and By agent tables were made from
        self.tabs = QTabBar(expanding=False)
        self.tabs.setAccessibleName("Views of the results")
        self._slots = {title: _Slot() for title in TABS}
        self.details = RowDetails(links)
        self._split = splitter(Qt.Orientation.Vertical, self._slots["Rows"], self.details, grows=0)
        self._split.setSizes([600, 190])
        self._pages = QStackedWidget()
        for title, page in zip(TABS, (self._split, self._slots["Routes"], self._slots["By agent"]), strict=True):
            self.tabs.addTab(title)
            self._pages.addWidget(page)
        self.chips: list[Button] = []
        self._chip_actions: list[Callable[[], object]] = []
        self._chip_row = row(spacing=8)
        strip = Frame("strip", row(self.tabs, STRETCH, self._chip_row, margins=(4, 0, 14, 0)))
        self.setLayout(column(strip, self._pages))
        self._repaint = QTimer(self, interval=_REPAINT_MS, singleShot=True)
        self._repaint.timeout.connect(self._show_new_cells)
        self.tabs.currentChanged.connect(self.refresh)
        session.replaced.connect(self._start_over)
        session.cells_arrived.connect(self._repaint_soon)

    @property
    def current_cell(self) -> Cell | None:
        """The selected run. In a column that is no variant's, it is the baseline's."""
        table = self.rows
        if table is None or table.current_row is None:
            return None
        return table.results.shown_cell(table.current_row, table.current_variant or 0)

    def refresh(self) -> None:
        if self.rows is None:
            return
        title = TABS[self.tabs.currentIndex()]
        self._pages.setCurrentIndex(self.tabs.currentIndex())
        self.setFocusProxy(self._slots[title])
        if title == "Rows":
            self._show_rows(self.rows)
        elif title == "Routes":
            self._show_routes()
        else:
            self._show_agents()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._show_details()

    def _start_over(self) -> None:
        results = self._session.results
        self._filter = "All"
        self._route_rows = ("", [])
        self._routes_variant = 0
        self.rows = RowsTable(results) if results else None
        self._slots["Rows"].put(self.rows or QWidget())
        if self.rows:
            self.rows.selectionModel().currentChanged.connect(self._show_details)
            self.rows.opened.connect(self.cell_opened)

    def _repaint_soon(self) -> None:
        if not self._repaint.isActive():
            self._repaint.start()

    def _show_new_cells(self) -> None:
        if self.rows:
            self.rows.repaint_cells()
            self._show_details()

    def _show_rows(self, table: RowsTable) -> None:
        session = self._session
        filters: dict[str, Sequence[int]] = {"All": range(len(table.results.rows))}
        if table.results.experiment.plan.chats:
            filters["Changed"] = session.failing
        else:
            if len(table.results.experiment.variants) > 1:
                filters["Differ"] = session.differing
            filters["Failing"] = session.failing
        route_title, route_rows = self._route_rows
        if route_title:
            filters[route_title] = route_rows
        counted = {name: name if session.is_reading else f"{name} {len(rows):,}" for name, rows in filters.items()}
        self._show_chips({counted[name]: partial(self._set_filter, name) for name in filters}, counted[self._filter])
        table.show_only(filters[self._filter])
        self._show_details()

    def _set_filter(self, name: str) -> None:
        self._filter = name
        self.refresh()

    def _show_details(self) -> None:
        table = self.rows
        row = table.current_row if table else None
        self.details.setVisible(row is not None and self.height() >= _LEAST_WITH_DETAILS)
        if table and row is not None:
            self.details.show_row(table.results, row, table.current_variant)

    def _show_routes(self) -> None:
        scores = self._session.scores
        score = scores[self._routes_variant] if scores else None
        choices = {one.name: partial(self._set_routes_variant, number) for number, one in enumerate(scores)}
        self._show_chips(choices, score.name if score else "")
        if not self._is_outdated("Routes", score and score.routes):
            return
        self.routes = RoutesTable(score) if score and score.routes else None
        hint = "This table counts the runs of tests that expect a hand-off with “went_to”."
        self._slots["Routes"].put(self.routes or EmptyState("No routes to show", hint, icon="agent"))
        if self.routes:
            self.routes.clicked.connect(lambda index: self._list_route(index.row(), index.column()))
            self.routes.opened.connect(self._list_route)

    def _set_routes_variant(self, variant: int) -> None:
        self._routes_variant = variant
        self.refresh()

    def _list_route(self, line: int, column: int) -> None:
        """Show the rows behind a cell of Routes."""
        if not (self.routes and self.rows and column):
            return
        results = self.rows.results
        variant = self._routes_variant
        expected = self.routes.expected[line]
        actual = self.routes.actual[column - 1]

        def took_it(row: int) -> bool:
            return any(
                one.is_judged and tuple(dict.fromkeys(one.route)) in actual for one in results.cells(row, variant)
            )

        rows = [row for row, record in enumerate(results.rows) if record.expected_route == expected and took_it(row)]
        if rows:
            self._filter = f"{route_text(expected)} → {route_text(actual[0]) if len(actual) == 1 else 'other'}"
            self._route_rows = self._filter, rows
            self.tabs.setCurrentIndex(0)
            self.rows.setCurrentIndex(self.rows.model().index(0, self.rows.first_variant + variant))
            self.rows.setFocus()

    def _show_agents(self) -> None:
        scores = self._session.scores
        self._show_chips({}, "")
        if self._is_outdated("By agent", [(score.name, score.agents) for score in scores]):
            self._slots["By agent"].put(AgentsTable(scores))

    def _is_outdated(self, tab: str, source: object) -> bool:
        """Whether a tab's table was made from something else. From now on it counts as made from this."""
        is_outdated = tab not in self._shown or self._shown[tab] != source
        self._shown[tab] = source
        return is_outdated

    def _show_chips(self, choices: Mapping[str, Callable[[], object]], chosen: str) -> None:
        self._chip_actions = list(choices.values())
        while len(self.chips) < len(choices):
            self.chips.append(Button("", "chip", on_click=partial(self._choose_chip, len(self.chips))))
            self.chips[-1].setCheckable(True)
            self._chip_row.addWidget(self.chips[-1])
        for number, chip in enumerate(self.chips):
            chip.setVisible(number < len(choices))
        for chip, title in zip(self.chips, choices, strict=False):
            chip.set_title(title)
            chip.setChecked(title == chosen)

    def _choose_chip(self, number: int) -> None:
        self._chip_actions[number]()
