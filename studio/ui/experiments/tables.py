"""The three tables of an experiment: rows by variants, expected against actual routes, and figures by agent."""

from collections import Counter
from collections.abc import Callable, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QPainter, QResizeEvent
from PySide6.QtWidgets import QAbstractItemDelegate, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from studio.core.usage import format_cost, format_duration
from studio.traces.experiments.records import AgentScore, VariantScore
from studio.traces.experiments.results import Results
from studio.ui.experiments.wording import percent, route_text, tokens_text
from studio.ui.run_history.cells import Cell, CellTable, Column, Meter
from studio.ui.theme import theme
from studio.ui.widgets import ENTER
from studio.ui.widgets.rows import Index
from studio.util.wording import counted, one_line

Route = tuple[str, ...]
_INSET = 8
_SHOWN_CHARS = 200
_MOST_ROUTES = 12  # columns; rarer routes are summed up in one more
_ICONS = {"passed": ("check", "fine"), "failed": ("close", "error"), "error": ("blocked", "warning")}


class RuledTable(CellTable):
    """A table with a line under each row, in which Enter or a double click opens the current cell."""

    opened = Signal(int, int)  # row and column

    def __init__(self, name: str, columns: Sequence[Column], cells_of: Callable[[int], Sequence[Cell]]) -> None:
        """The first column gets twice the share of the others."""
        super().__init__(name, columns, lambda row: [cell._replace(indent=_INSET) for cell in cells_of(row)])
        self.setProperty("variant", "ruled")
        self.setItemDelegate(_Ruling(self, self.itemDelegate()))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 15)
        self.doubleClicked.connect(self._open)

    def repaint_cells(self) -> None:
        self.cells_of.cache_clear()
        self.viewport().update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        others = len(self.columns) - 1
        room = self.viewport().width()
        width = max(min(room // (others + 2), 260), 110)
        self.setColumnWidth(0, max(room - others * width, 180))
        for number in range(1, others + 1):
            self.setColumnWidth(number, width)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in ENTER and self.currentIndex().isValid():
            self._open(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _open(self, index: Index) -> None:
        self.opened.emit(index.row(), index.column())


class _Ruling(QStyledItemDelegate):
    """Adds the lines and the current cell's frame to what another delegate paints."""

    def __init__(self, table: RuledTable, cell_painter: QAbstractItemDelegate) -> None:
        super().__init__(table)
        self._table = table
        self._cell_painter = cell_painter

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        table = self._table
        area = option.rect
        option = QStyleOptionViewItem(option)
        if table.cells_of(index.row())[index.column()].tint:  # it must show in the selected row too
            option.state &= ~QStyle.StateFlag.State_Selected
            painter.fillRect(area, theme.color("background"))
        self._cell_painter.paint(painter, option, index)
        painter.fillRect(area.x(), area.bottom(), area.width(), 1, theme.color("line"))
        if index.column() and table.hasFocus() and index == table.currentIndex():
            painter.setPen(theme.color("accent"))
            painter.drawRect(area.adjusted(0, 0, -1, -1))


class RowsTable(RuledTable):
    """Rows by variants. A cell is green where its variant fixed the row, and red where it regressed."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.shown: Sequence[int] = ()  # the rows that pass the filter
        self._of_chats = bool(results.experiment.plan.chats)
        self.first_variant = 1 if self._of_chats else 2  # its column
        titles = ["MESSAGE", "EXPECTED"][: self.first_variant]
        titles += [record.variant.name.upper() for record in results.experiment.variants]
        super().__init__("Rows by variants", [Column(title) for title in titles], self._cells)

    @property
    def current_row(self) -> int | None:
        number = self.currentIndex().row()
        return self.shown[number] if 0 <= number < len(self.shown) else None

    @property
    def current_variant(self) -> int | None:
        variant = self.currentIndex().column() - self.first_variant
        return variant if variant >= 0 else None

    def show_only(self, rows: Sequence[int]) -> None:
        """Show these rows, and keep the selection if it is among them. It selects the first one otherwise."""
        if rows == self.shown:
            self.repaint_cells()
            return
        row = self.current_row
        column = max(self.currentIndex().column(), 0)
        self.shown = rows
        self.show_rows(len(rows))
        position = self.verticalScrollBar().value()
        self.setCurrentIndex(self.model().index(rows.index(row) if row is not None and row in rows else 0, column))
        if row in rows:
            self.verticalScrollBar().setValue(position)

    def _cells(self, number: int) -> list[Cell]:
        row = self.shown[number]
        record = self.results.rows[row]
        expected = route_text(record.expected_route) if record.expected_route else record.expected
        cells = [
            Cell(one_line(record.message, _SHOWN_CHARS) or record.name, "text", note=record.name),
            Cell(one_line(expected, _SHOWN_CHARS), note=one_line(record.expected, _SHOWN_CHARS)),
        ]
        variants = range(len(self.results.experiment.variants))
        return cells[: self.first_variant] + [self._outcome(row, variant) for variant in variants]

    def _outcome(self, row: int, variant: int) -> Cell:
        results = self.results
        cell = results.shown_cell(row, variant)
        if cell is None:
            return Cell("…", "faint", note="not run yet")
        if cell.status == "error":
            return Cell("could not run", icon=_ICONS["error"], note=one_line(cell.reason, _SHOWN_CHARS))
        if self._of_chats:
            if not cell.differences:
                return Cell(route_text(cell.route), "text", detail="the same" if variant else "")
            changed = f"other {', '.join(cell.differences)}"
            return Cell(route_text(cell.route), "text", changed, ("warning", "warning"), tint="warning")
        shows_route = results.rows[row].expected_route
        text = route_text(cell.route) if shows_route else one_line(cell.answer, _SHOWN_CHARS)
        repeats = results.cells(row, variant)
        tally = f"{sum(one.status == 'passed' for one in repeats)} of {len(repeats)}" if len(repeats) > 1 else ""
        gain = results.gain(row, variant)
        tint, note = ("fine", "fixed") if gain > 0 else ("error", "regressed") if gain < 0 else ("", cell.status)
        return Cell(text, "text", tally, _ICONS[cell.status], tint=tint, note=note)


class RoutesTable(RuledTable):
    """One variant's runs, by the route that they expected (rows) and the one that they took (columns)."""

    def __init__(self, score: VariantScore) -> None:
        self._runs = {(count.expected, count.actual): count.runs for count in score.routes}
        self.expected = sorted({count.expected for count in score.routes})
        taken: Counter[Route] = Counter()
        for count in score.routes:
            taken[count.actual] += count.runs
        common = sorted((route for route, _ in taken.most_common(_MOST_ROUTES)), key=lambda route: (not route, route))
        self.actual: list[list[Route]] = [[route] for route in common]  # those of each column
        titles = [route_text(route) for route in common]
        if rare := [route for route in taken if route not in common]:
            self.actual.append(rare)
            titles.append("other")
        columns = [Column("EXPECTED ↓   WENT TO →"), *map(Column, titles)]
        super().__init__("Expected against actual routes", columns, self._cells)
        self.show_rows(len(self.expected))

    def _cells(self, number: int) -> list[Cell]:
        expected = self.expected[number]
        counts = [sum(self._runs.get((expected, route), 0) for route in routes) for routes in self.actual]
        cells = [Cell(route_text(expected), "text", f"· {counted(sum(counts), 'run')}")]
        for routes, count in zip(self.actual, counts, strict=True):
            if not count:
                cells.append(Cell(note="none"))
                continue
            is_right = all(_reaches(route, expected) for route in routes if (expected, route) in self._runs)
            icon, tone = _ICONS["passed" if is_right else "failed"]
            note = "as expected" if is_right else "not as expected"
            cells.append(
                Cell(f"{count:,}", "text", f"· {percent(count / sum(counts))}", (icon, tone), tint=tone, note=note)
            )
        return cells


class AgentsTable(RuledTable):
    """Each agent's figures in each variant, over the runs in which it took part."""

    def __init__(self, scores: Sequence[VariantScore]) -> None:
        lines = [(agent, score.name) for score in scores for agent in score.agents]
        self._lines: list[tuple[AgentScore, str]] = sorted(lines, key=lambda line: line[0].agent)
        titles = ("AGENT", "VARIANT", "PASS RATE", "RUNS", "TOKENS A RUN", "COST IN ALL", "TIME A RUN")
        super().__init__("Figures by agent", [Column(title) for title in titles], self._cells)
        self.show_rows(len(self._lines))

    def _cells(self, number: int) -> list[Cell]:
        agent, variant = self._lines[number]
        is_first = number == 0 or self._lines[number - 1][0].agent != agent.agent
        share = agent.passed / agent.total
        return [
            Cell(agent.agent, "text", icon=("agent", "agent")) if is_first else Cell(note=agent.agent),
            Cell(variant, "text"),
            Cell(percent(share), "text", meter=Meter(share, "accent", unknown=False)),
            Cell(f"{agent.total:,}"),
            Cell(tokens_text(agent.tokens / agent.total)),
            Cell(format_cost(agent.cost)),
            Cell(format_duration(agent.seconds / agent.total)),
        ]


def _reaches(route: Route, expected: Route) -> bool:
    """Whether the route has every expected agent. An expectation may name one by its address."""
    return all(name in route or name.rpartition("/")[2] in route for name in expected)
