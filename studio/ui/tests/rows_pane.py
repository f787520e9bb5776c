"""The rows of a data set's run, in the Tests panel."""

from collections.abc import Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from studio.protocol.eval_results import PackedRow
from studio.ui.run_history.cells import Cell, CellTable, Column
from studio.ui.tests.details import STYLES
from studio.ui.widgets import STRETCH, Button, column, row
from studio.util.wording import one_line

_COLUMNS = (Column("MESSAGE"),)


class RowsPane(QWidget):
    """A table of rows, which can grow while they run, with a filter for those that did not pass."""

    moved = Signal()  # another row is selected, or none

    def __init__(self) -> None:
        super().__init__()
        self._rows: Sequence[PackedRow] = ()
        self._count = 0  # of the rows that have been looked at
        self._failing: list[PackedRow] = []
        self.table = CellTable("Rows", _COLUMNS, self._cells)
        self.table.horizontalHeader().hide()
        self._all = Button("All", "chip", on_click=lambda: self._filter(only_failing=False))
        self._only_failing = Button("Not passed", "chip", on_click=lambda: self._filter(only_failing=True))
        for chip in (self._all, self._only_failing):
            chip.setCheckable(True)
        self._all.setChecked(True)
        chips = row(self._all, self._only_failing, STRETCH, margins=(8, 7, 8, 5), spacing=6)
        self.setLayout(column(chips, self.table))
        self.setMinimumWidth(260)
        self.table.selectionModel().selectionChanged.connect(self.moved)

    @property
    def current(self) -> PackedRow | None:
        selected = self.table.selectionModel().selectedRows()
        return self._shown[selected[0].row()] if selected else None

    @property
    def _shown(self) -> Sequence[PackedRow]:
        return self._failing if self._only_failing.isChecked() else self._rows

    def show_rows(self, rows: Sequence[PackedRow]) -> None:
        """Show these rows. If it is the list that is shown already, only those at its end are added.

        The selected row stays selected if the new list has one of the same line.
        """
        selected = None
        position = self.table.verticalScrollBar().value()
        if rows is not self._rows:
            selected = self.current
            self._rows = rows
            self._count = 0
            self._failing = []
            self.table.show_rows(0)
        self._failing += [one for one in rows[self._count :] if one.status != "passed"]
        self._count = len(rows)
        self.table.add_rows(len(self._shown) - self.table.count)
        if selected:
            self._select_line(selected.line)
        self.table.updateGeometries()
        self.table.verticalScrollBar().setValue(position)
        self._all.set_title(f"All {len(rows):,}")
        self._only_failing.set_title(f"Not passed {len(self._failing):,}")

    def _select_line(self, line: int) -> None:
        self.table.go_to(next((number for number, one in enumerate(self._shown) if one.line == line), -1))
        self.moved.emit()

    def _filter(self, *, only_failing: bool) -> None:
        self._all.setChecked(not only_failing)
        self._only_failing.setChecked(only_failing)
        self.table.show_rows(len(self._failing) if only_failing else self._count)
        self.moved.emit()

    def _cells(self, number: int) -> list[Cell]:
        result = self._shown[number].unpack()
        style = STYLES[result.status]
        message = one_line(result.message, 200) or f"Line {result.line}"
        return [Cell(message, "text", " › ".join(result.route), (style.icon, style.tone), note=style.text)]
