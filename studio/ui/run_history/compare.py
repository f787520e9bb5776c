"""Two turns side by side."""

import asyncio
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QStackedWidget, QWidget

from studio.core.records import Span
from studio.core.usage import format_cost, format_duration, format_tokens
from studio.traces.compare.comparison import FigureDelta, Pair
from studio.traces.compare.pages import Outline, Texts, TurnSelection, outline, shown_texts, whole_texts
from studio.traces.query_worker import QueryWorker
from studio.ui.run_history.cells import Cell, CellTable, Column
from studio.ui.run_history.differences import Differences
from studio.ui.run_history.filters import menu_box
from studio.ui.services.actions import Actions
from studio.ui.services.progress import BusyIndicator
from studio.ui.widgets import Button, Dialog, ElidedLabel, EmptyState, Frame, Label, column, restyle, row, splitter
from studio.ui.widgets.styles import STATUS, joined, moment, span_icon
from studio.ui.widgets.values import WholeText
from studio.util.wording import counted, one_line

_INDENT = 16
_TONES = {"same": "", "changed": "warning", "moved": "accent", "added": "fine", "removed": "error"}
_COLUMNS = (
    Column("BEFORE"),
    Column("AFTER"),
    Column("DIFFERENCE", "input, output, status   first divergence"),
    Column("TIME", "unknown ", right=True),
    Column("TOKENS", "+000,000", right=True),
    Column("COST", "+<$0.001", right=True),
)
_NO_TEXTS = Texts({}, False)


def _signed(amount: float | None, write: Callable[[float], str], unchanged: str = "") -> Cell:
    if amount is None:
        return Cell("unknown")
    if not amount:
        return Cell(unchanged)
    if amount > 0:
        return Cell(f"+{write(amount)}", "warning")
    return Cell(f"-{write(-amount)}", "fine")


def _changes(change: FigureDelta, unchanged: str = "") -> list[Cell]:
    """Make the cells for the change in time, tokens and cost."""
    seconds = change.seconds and round(change.seconds, 3)
    return [
        _signed(seconds, format_duration, unchanged),
        _signed(change.tokens, "{:,}".format, unchanged),
        _signed(change.cost, format_cost, unchanged),
    ]


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "not ended"
    return format_duration(seconds) if seconds else "no time"


def _named(span: Span) -> str:
    """Name a step. A hook is called one, since `before` or `after` alone would read as a side of the comparison."""
    name = one_line(span.name)
    return f"{name} hook" if span.kind == "hook" else name


def _step(pair: Pair, span: Span | None, seconds: float | None) -> Cell:
    """Make the cell for one side of a pair."""
    if span is None:
        return Cell(tint="faint", note="no such step")
    status = "" if span.status == "done" else STATUS[span.status].text
    return Cell(
        span.name,
        tone="text",
        detail=joined(status, "edited" if span.edited else "", span.summary),
        icon=span_icon(span),
        indent=pair.depth * _INDENT,
        bold=span.kind == "agent",
        tint=_TONES[pair.state],
        note=f"{span.kind}, level {pair.depth + 1}, {_duration(seconds)}",
    )


class CompareDialog(Dialog):
    """Shows the steps of two turns in pairs, and how the texts of the selected pair differ."""

    span_wanted = Signal(str)

    def __init__(self, parent: QWidget, actions: Actions, query_worker: QueryWorker, choice: TurnSelection) -> None:
        super().__init__(parent, "Compare two turns", accept="Close", reject="")
        self.outline: Outline | None = None
        self._actions = actions
        self._query_worker = query_worker
        self._fetching: asyncio.Task[None] | None = None
        self.sides = (menu_box("Before", 12), menu_box("After", 12))
        for box, chosen in zip(self.sides, (choice.left, choice.right), strict=True):
            for candidate in choice.candidates:
                box.addItem(joined(candidate.label, moment(candidate.started)), candidate.trace_id)
            box.setCurrentIndex(box.findData(chosen))
            box.activated.connect(self._compare)
        self.activity = BusyIndicator(actions, "Comparing", self._stopped)
        self.verdict = Label("", "strong")
        self.about = ElidedLabel("", "strong")
        self.basis = ElidedLabel("", "small")
        self.totals = [(Label("", "muted"), Label("", "strong")) for _ in range(3)]
        self.table = CellTable("Steps of both turns", _COLUMNS, self._cells)
        self.texts = Differences()
        self._all = Button("Cut here. Show all", "link", on_click=lambda: self.activity.start(self._show_all))
        self._jumps = [
            Button(f"Show {side} in Trace", on_click=partial(self._jump, side)) for side in ("Before", "After")
        ]
        self._lay_out()
        self.resize(parent.size() * 0.92)
        self.table.selectionModel().currentRowChanged.connect(self._describe)
        self.finished.connect(self._stop)
        self._compare()

    @property
    def _ids(self) -> tuple[str, str]:
        return self.sides[0].currentData(), self.sides[1].currentData()

    @property
    def current(self) -> Pair | None:
        number = self.table.currentIndex().row()
        return self.outline.line(number).pair if self.outline and number >= 0 else None

    def _lay_out(self) -> None:
        choosing = row(self.sides[0], Button("Swap", "flat", on_click=self._swap), self.sides[1])
        summary = row(self.verdict, self.activity, spacing=6, margins=(0, 4, 0, 4))
        for title, picture, keys, step in (("Previous", "up", "Shift+F7", -1), ("Next", "down", "F7", 1)):
            move = partial(self._move, step)
            summary.addWidget(Button(f"{title} difference ({keys})", "icon", icon=f"chevron-{picture}", on_click=move))
            QShortcut(QKeySequence(keys), self).activated.connect(move)
        summary.addStretch(1)
        for title, labels in zip(("TIME", "TOKENS", "COST"), self.totals, strict=True):
            summary.addLayout(row(Label(title, "heading"), *labels, margins=(16, 0, 0, 0), spacing=6))
        heading = row(self.about, self._all)
        below = QWidget()
        heading.setStretch(0, 1)
        below.setLayout(column(heading, self.texts, margins=(0, 10, 0, 0), spacing=6))
        above = Frame("card", column(self.table, margins=(4, 2, 4, 4)))
        self._split = splitter(Qt.Orientation.Vertical, above, below, grows=0)
        self._split.setSizes([340, 220])
        self._error_page = EmptyState("The turns were not compared", "", Button("Try Again", on_click=self._compare))
        self._pages = QStackedWidget()
        self._pages.addWidget(self._split)
        self._pages.addWidget(self._error_page)
        for box in self.sides:
            choosing.setStretchFactor(box, 1)
        self.body.addLayout(choosing)
        self.body.addLayout(summary)
        self.body.addWidget(self.basis)
        self.body.addWidget(self._pages, 1)
        self.body.setContentsMargins(0, 10, 0, 12)
        self.layout().setStretchFactor(self.body, 1000)  # type: ignore[union-attr]
        for place, button in enumerate(self._jumps):
            self.buttons.insertWidget(place, button)

    def _compare(self) -> None:
        async def compare() -> None:
            found = await self._query_worker.ask(outline, *self._ids)
            self._show(found)
            self.table.go_to(found.first_divergence or 0)
            self.table.scrollTo(self.table.currentIndex(), CellTable.ScrollHint.PositionAtCenter)

        self._stop()
        self._show(None)
        self._pages.setCurrentWidget(self._split)
        self.table.setFocus()
        self.activity.start(compare)

    def _stop(self) -> None:
        self.activity.cancel()
        if self._fetching is not None:
            self._fetching.cancel()
            self._fetching = None

    def _stopped(self, reason: str) -> None:
        self._error_page.hint.setText(reason)
        self._pages.setCurrentWidget(self._error_page)

    def _swap(self) -> None:
        before, after = self.sides
        before_index = before.currentIndex()
        before.setCurrentIndex(after.currentIndex())
        after.setCurrentIndex(before_index)
        self._compare()

    def _show(self, found: Outline | None) -> None:
        self.outline = found
        self.table.show_rows(len(found.packed) if found else 0)
        amounts = ["", "", ""]
        changes = [Cell(), Cell(), Cell()]
        verdict = ""
        if found:
            root = found.line(0)
            seconds_before, seconds_after = root.seconds
            usage_before, usage_after = found.usages
            amounts = [
                f"{_duration(seconds_before)} → {_duration(seconds_after)}",
                f"{format_tokens(usage_before)} → {format_tokens(usage_after)}",
                f"{format_cost(usage_before.cost)} → {format_cost(usage_after.cost)}",
            ]
            changes = _changes(root.change, "same")
            count = len(found.differing)
            verdict = f"Differences in {count:,} of {counted(len(found.packed), 'step')}" if count else "No differences"
        self.verdict.setText(verdict)
        self.basis.setText(found.basis if found else "")
        for (amount, change), text, cell in zip(self.totals, amounts, changes, strict=True):
            amount.setText(text)
            change.setText(cell.text)
            restyle(change, tone=cell.tone)
        self._describe()

    def _cells(self, number: int) -> list[Cell]:
        assert self.outline
        line = self.outline.line(number)
        pair = line.pair
        tone = _TONES[pair.state]
        aspects: list[str] = list(pair.differs)
        if pair.moved:
            aspects.append("moved")
        what = ", ".join(aspects) or (pair.state if tone else "")
        first = "first divergence" if number == self.outline.first_divergence else ""
        difference = Cell(what, tone or "muted", first, bold=bool(first), note="" if tone else "same")
        before, after = line.seconds
        return [_step(pair, pair.left, before), _step(pair, pair.right, after), difference, *_changes(line.change)]

    def _move(self, step: int) -> None:
        """Select the next row that differs or, for a negative `step`, the previous one."""
        if self.outline and (differing := self.outline.differing):
            now = self.table.currentIndex().row()
            at = bisect_right(differing, now) if step > 0 else bisect_left(differing, now) - 1
            self.table.go_to(differing[at % len(differing)])

    def _describe(self) -> None:
        pair = self.current
        is_first = self.outline and self.table.currentIndex().row() == self.outline.first_divergence
        prefix = "First divergence" if is_first else ""
        self.about.setText(joined(prefix, _named(pair.span), pair.state) if pair else "")
        show_before, show_after = self._jumps
        show_before.setEnabled(bool(pair and pair.left))
        show_after.setEnabled(bool(pair and pair.right))
        self._all.hide()
        self.texts.show_texts(_NO_TEXTS)
        if pair and (self._fetching is None or self._fetching.done()):
            self._fetching = self._actions.spawn(self._fetch())

    async def _fetch(self) -> None:
        """Load the texts of the selected row, again and again until the selection stays where it is.

        Selecting another row does not cancel it: that would end the process which holds the comparison.
        """
        texts = _NO_TEXTS
        number = self.table.currentIndex().row()
        while number >= 0:
            texts = await self._query_worker.ask(shown_texts, *self._ids, number)
            if self.table.currentIndex().row() == number:
                break
            number = self.table.currentIndex().row()
        self.texts.show_texts(texts, "The input and the output are the same in both turns.")
        self._all.setVisible(texts.cut)

    async def _show_all(self) -> None:
        text = await self._query_worker.ask(whole_texts, *self._ids, self.table.currentIndex().row())
        WholeText(self, "Text differences", text).open()

    def _jump(self, side: str) -> None:
        pair = self.current
        if pair is None:
            return
        span = pair.left if side == "Before" else pair.right
        if span:
            self.accept()
            self.span_wanted.emit(span.id)
