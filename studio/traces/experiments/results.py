"""An experiment as a table of rows by variants, which can be read while it runs."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from studio.errors import StudioError
from studio.traces.experiments.files import ExperimentFiles
from studio.traces.experiments.records import Cell, Experiment, RowRecord, VariantRecord, VariantScore
from studio.traces.experiments.scores import Scoreboard


class Results:
    """The rows and cells of one experiment. Rows and variants are given by their index."""

    def __init__(self, experiment: Experiment, rows: list[RowRecord]) -> None:
        self.experiment = experiment
        self.rows = rows
        self._board = Scoreboard(experiment, rows)
        self._cells: dict[tuple[int, int, int], Cell] = {}  # by row, variant and repeat

    def add(self, cell: Cell) -> None:
        self._board.add(cell)
        if cell.status != "stopped":
            self._cells[cell.row, cell.variant, cell.repeat] = cell

    def scores(self) -> list[VariantScore]:
        """Score the cells that have been read."""
        return self._board.scores()

    def all_cells(self) -> Iterator[Cell]:
        """Give the cells by row, then by variant, then by repeat."""
        return (self._cells[place] for place in sorted(self._cells))

    def cells(self, row: int, variant: int) -> list[Cell]:
        """List the repeats that have ended."""
        found = (self._cells.get((row, variant, repeat)) for repeat in range(self.experiment.plan.repeat))
        return [cell for cell in found if cell]

    def shown_cell(self, row: int, variant: int) -> Cell | None:
        """Choose the repeat that stands for all: the first that failed, or else passed, or else had an error."""
        order = ("failed", "passed", "error")
        return min(self.cells(row, variant), key=lambda cell: order.index(cell.status), default=None)

    def baseline_of(self, cell: Cell) -> Cell | None:
        """Give the baseline's run of the same row and repeat, to compare traces with."""
        return self._cells.get((cell.row, 0, cell.repeat))

    def pass_share(self, row: int, variant: int) -> float | None:
        return self._board.pass_share(row, variant)

    def gain(self, row: int, variant: int) -> float:
        """Give how much more often the row passed than in the baseline: above 0 if fixed, below 0 if regressed."""
        share = self.pass_share(row, variant)
        baseline = self.pass_share(row, 0)
        return 0.0 if share is None or baseline is None else share - baseline

    def differing_rows(self) -> list[int]:
        """List the rows that some variant fixed or regressed."""
        variants = range(1, len(self.experiment.variants))
        return sorted({row for variant in variants for row in range(len(self.rows)) if self.gain(row, variant)})

    def failing_rows(self) -> list[int]:
        """List the rows with a run that failed or had an error, in any variant."""
        return sorted({cell.row for cell in self._cells.values() if cell.status != "passed"})


class StoredResults(Results):
    """Results that fill from an experiment's files, a batch at a time."""

    def __init__(self, root: Path, experiment_id: str) -> None:
        self._files = ExperimentFiles(root, experiment_id)
        self._offset = 0
        super().__init__(self._files.experiment(), self._files.rows())

    def read_more(self) -> bool:
        """Read the next batch of cells, in a few milliseconds. False if there was none."""
        before = self._offset
        cells, self._offset = self._files.cells_from(before)
        for cell in cells:
            self.add(cell)
        return self._offset != before

    def refresh_status(self) -> None:
        self.experiment = self._files.experiment()


def read_results(root: Path, experiment_id: str) -> StoredResults:
    """Read all that the experiment has stored so far."""
    results = StoredResults(root, experiment_id)
    while results.read_more():
        pass
    return results


def compare_experiments(earlier: Results, later: Results) -> Results:
    """Put the variants of two experiments side by side, on the rows that both have.

    The baseline is that of `earlier`. Each variant is named for its experiment, as in `3fa9c1d2/current`.
    """
    in_later = {(row.test, row.id) for row in later.rows}
    rows = [row for row in earlier.rows if (row.test, row.id) in in_later]
    if not rows:
        raise StudioError(f"The experiments {earlier.experiment.id} and {later.experiment.id} have no row in common.")
    places = {(row.test, row.id): index for index, row in enumerate(rows)}
    variants: list[VariantRecord] = []
    cells = []
    for results in (earlier, later):
        for cell in results.all_cells():
            row = results.rows[cell.row]
            if (place := places.get((row.test, row.id))) is not None:
                cells.append(replace(cell, row=place, variant=len(variants) + cell.variant))
        for record in results.experiment.variants:
            name = f"{results.experiment.id}/{record.variant.name}"
            variants.append(replace(record, variant=replace(record.variant, name=name)))
    first, second = earlier.experiment, later.experiment
    experiment = replace(
        second,
        id=f"{first.id}..{second.id}",
        plan=replace(second.plan, repeat=max(first.plan.repeat, second.plan.repeat)),
        tests=[test for test in first.tests if test in second.tests],
        row_count=len(rows),
        variants=variants,
        status=second.status if first.status == "done" else first.status,
        note=first.note or second.note,
    )
    compared = Results(experiment, rows)
    for cell in cells:
        compared.add(cell)
    experiment.scores = compared.scores()
    return compared
