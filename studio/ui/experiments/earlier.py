"""The list of a project's stored experiments."""

from enum import IntEnum

from PySide6.QtWidgets import QTableView, QWidget

from studio.traces.experiments.records import Experiment
from studio.ui.experiments.wording import outcome_of
from studio.ui.run_history.cells import Cell, CellTable, Column
from studio.ui.widgets import Button, Dialog, Frame, Label, column
from studio.ui.widgets.styles import moment

_COLUMNS = (
    Column("WHEN", "30 Sep 2026 00:00"),
    Column("WHAT", "a-long-name and 10 more"),
    Column("ROWS", "10,000", right=True),
    Column("RESULT"),
    Column("REVISION", "0000000 changed"),
    Column("MODELS", "provider/a-model-name"),
)


class Choice(IntEnum):
    """The button that closed the dialog."""

    CANCEL = 0
    OPEN = 1
    COMPARE = 2
    DELETE = 3


class EarlierDialog(Dialog):
    """Lists experiments, the newest first. One can be opened, two compared, and any deleted."""

    def __init__(self, parent: QWidget, experiments: list[Experiment]) -> None:
        super().__init__(parent, "Earlier runs", "Open")
        self._experiments = experiments
        self.table = CellTable("Experiments", _COLUMNS, self._cells)
        self.table.setSelectionMode(QTableView.SelectionMode.ExtendedSelection)
        self.table.setMinimumSize(1040, 260)
        self.table.show_rows(len(experiments))
        self._compare = Button("Compare", on_click=lambda: self.done(Choice.COMPARE))
        self._delete = Button("Delete…", on_click=lambda: self.done(Choice.DELETE))
        self.buttons.insertWidget(0, self._delete)
        self.buttons.insertWidget(self.buttons.count() - 1, self._compare)
        self.body.addWidget(Frame("card", column(self.table, margins=(1, 3, 1, 3))))
        self.body.addWidget(Label("Select two to compare them on the rows that both have.", "muted"))
        self.table.selectionModel().selectionChanged.connect(self._enable_buttons)
        self.table.doubleClicked.connect(self.accept)
        self.table.go_to(0)
        self.table.setFocus()

    @property
    def chosen(self) -> list[Experiment]:
        """The selected experiments, the newest first."""
        numbers = sorted(index.row() for index in self.table.selectionModel().selectedRows())
        return [self._experiments[number] for number in numbers]

    def _enable_buttons(self) -> None:
        count = len(self.chosen)
        self.accept_button.setEnabled(count == 1)
        self._compare.setEnabled(count == 2)
        self._delete.setEnabled(count > 0)

    def _cells(self, number: int) -> list[Cell]:
        experiment = self._experiments[number]
        current = next(record for record in experiment.variants if record.variant.kind == "current")
        revision = current.revision or ""
        return [
            Cell(moment(experiment.created), note=experiment.id),
            Cell(experiment.title, "text", bold=True),
            Cell(f"{experiment.row_count:,}"),
            Cell(outcome_of(experiment), "text"),
            Cell(revision[:7], detail="changed" if revision and current.modified else ""),
            Cell(", ".join(sorted({model for score in experiment.scores for model in score.models}))),
        ]
