"""The selected row's runs, side by side: the baseline's and one variant's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtWidgets import QScrollArea, QSizePolicy, QWidget

from studio.core.usage import format_cost, format_duration, format_tokens
from studio.traces.experiments.records import Cell
from studio.traces.experiments.results import Results
from studio.ui.widgets import STRETCH, Button, ElidedLabel, Frame, Label, column, quoted_names, restyle, row, scrolling
from studio.ui.widgets.markdown import MarkdownView
from studio.ui.widgets.styles import joined

_SHOWN_CHARS = 4000
_TONES = {"passed": "fine", "failed": "error", "error": "warning"}


@dataclass(frozen=True)
class CellLink:
    """A link under a run. To add one, append it to `ExperimentCommands.cell_links`."""

    title: str
    is_offered: Callable[[Results, Cell], bool]
    follow: Callable[[Results, Cell], object]


class RowDetails(Frame):
    """Two `RunCard`s."""

    def __init__(self, links: list[CellLink]) -> None:
        self.cards = RunCard(links), RunCard(links)
        super().__init__("panel", row(*self.cards, margins=(14, 12, 14, 12), spacing=10))
        self.setMinimumHeight(130)

    def show_row(self, results: Results, row: int, variant: int | None) -> None:
        """Show the baseline beside the variant or, without one, beside the first that differs from it."""
        others = range(1, len(results.experiment.variants))
        if not variant:
            variant = next((other for other in others if results.gain(row, other)), next(iter(others), None))
        baseline, other = self.cards
        baseline.show_run(results, row, 0)
        other.setVisible(variant is not None)
        if variant is not None:
            other.show_run(results, row, variant)


class RunCard(Frame):
    """One run: how it ended, its steps, its answer, and where to go from here."""

    def __init__(self, links: list[CellLink]) -> None:
        super().__init__("card")
        self._links = links
        self._shown: object = None
        self._buttons: list[Button] = []
        self._run: tuple[Results, Cell] | None = None
        self.name = Label("", "strong")
        self.status = ElidedLabel()
        self.steps = ElidedLabel("", "muted")
        self.reason = Label("", wrap=True)
        self.answer = MarkdownView("Answer")
        self.facts = ElidedLabel("", "small")
        self._link_row = row(spacing=10)
        page = QWidget()
        page.setLayout(column(self.reason, self.answer, STRETCH, spacing=4, margins=(0, 4, 0, 0)))
        area = QScrollArea()
        area.setAccessibleName("Run")
        scrolling(area, page)
        top = row(self.name, self.status, STRETCH, spacing=10)
        bottom = row(self._link_row, STRETCH, self.facts)
        self.setLayout(column(top, self.steps, area, bottom, margins=(14, 11, 14, 10), spacing=3))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def show_run(self, results: Results, row: int, variant: int) -> None:
        cell = results.shown_cell(row, variant)
        repeats = results.cells(row, variant)
        shown = results, row, variant, cell, len(repeats), cell and results.baseline_of(cell)
        if shown == self._shown:
            return
        self._shown = shown
        self._run = (results, cell) if cell else None
        self.name.setText(results.experiment.variants[variant].variant.name)
        text, tone = _status(results, cell, repeats) if cell else ("not run yet", "muted")
        self.status.setText(text)
        restyle(self.status, tone=tone)
        self.steps.setText(" › ".join(cell.steps) if cell else "")
        self.reason.setText(quoted_names(cell.reason[:_SHOWN_CHARS]) if cell else "")
        self.reason.setVisible(bool(self.reason.text()))
        restyle(self.reason, tone=tone)
        self.answer.set_source(cell.answer[:_SHOWN_CHARS] if cell else "")
        self.facts.setText(_facts(cell) if cell else "")
        for link in self._links[len(self._buttons) :]:
            self._buttons.append(Button(link.title, "link", on_click=partial(self._follow, link)))
            self._link_row.addWidget(self._buttons[-1])
        for link, button in zip(self._links, self._buttons, strict=True):
            button.setVisible(cell is not None and link.is_offered(results, cell))
            button.setAccessibleName(f"{link.title}: {self.name.text()}")

    def _follow(self, link: CellLink) -> None:
        if self._run:
            link.follow(*self._run)


def _status(results: Results, cell: Cell, repeats: list[Cell]) -> tuple[str, str]:
    """Give a run's status as text, and its tone."""
    if cell.status == "error":
        return "could not run", _TONES["error"]
    if results.experiment.plan.chats:
        if cell.differences:
            return "changed", "warning"
        return "the same" if cell.variant else "", "muted"
    alike = sum(other.status == cell.status for other in repeats)
    return f"{cell.status} {alike} of {len(repeats)} times" if len(repeats) > 1 else cell.status, _TONES[cell.status]


def _facts(cell: Cell) -> str:
    if not cell.usage.tokens:
        return ""
    tokens = f"{format_tokens(cell.usage)} tokens"
    return joined(", ".join(cell.models), tokens, format_cost(cell.usage.cost), format_duration(cell.seconds))
