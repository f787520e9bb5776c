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
from studio.traces.compare.comparison import Change, Pair
from studio.traces.compare.pages import Choice, Outline, Texts, outline, shown_texts, whole_texts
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
    if not amount:
        return Cell("unknown" if amount is None else unchanged)
    return Cell(f"{'+' if amount > 0 else '-'}{write(abs(amount))}", "warning" if amount > 0 else "fine")


def _changes(change: Change, unchanged: str = "") -> list[Cell]:
    seconds = change.seconds and round(change.seconds, 3)
    amounts = ((seconds, format_duration), (change.tokens, "{:,}".format), (change.cost, format_cost))
    return [_signed(amount, write, unchanged) for amount, write in amounts]


def _duration(seconds: float | None) -> str:
    return "not ended" if seconds is None else format_duration(seconds) if seconds else "no time"


def _named(span: Span) -> str:
    """A hook called `before` or `after` would read as a side of the comparison."""
    return one_line(span.name) + " hook" * (span.kind == "hook")


def _step(pair: Pair, span: Span | None, seconds: float | None) -> Cell:
    if span is None:
        return Cell(tint="faint", note="no such step")
    about = joined("" if span.status == "done" else STATUS[span.status].text, "edited" * span.edited, span.summary)
    note = f"{span.kind}, level {pair.depth + 1}, {_duration(seconds)}"
    style = (span_icon(span), pair.depth * _INDENT, span.kind == "agent", _TONES[pair.state])
    return Cell(span.name, "text", about, *style, note=note)


class CompareDialog(Dialog):
    span_wanted = Signal(str)

    def __init__(self, parent: QWidget, actions: Actions, query_worker: QueryWorker, choice: Choice) -> None:
        super().__init__(parent, "Compare two turns", accept="Close", reject="")
        self.outline: Outline | None = None
        self._actions, self._query_worker = actions, query_worker
        self._fetching: asyncio.Task[None] | None = None
        self.sides = (menu_box("Before", 12), menu_box("After", 12))
        for box, chosen in zip(self.sides, (choice.left, choice.right), strict=True):
            for candidate in choice.candidates:
                box.addItem(joined(candidate.label, moment(candidate.started)), candidate.trace_id)
            box.setCurrentIndex(box.findData(chosen))
            box.activated.connect(self._compare)
        self.activity = BusyIndicator(actions, "Comparing", self._stopped)
        self.verdict, self.about = Label("", "strong"), ElidedLabel("", "strong")
        self.basis = ElidedLabel("", "small")
        self.totals = [(Label("", "muted"), Label("", "strong")) for _ in range(3)]
        self.table, self.texts = CellTable("Steps of both turns", _COLUMNS, self._cells), Differences()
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
        heading, below = row(self.about, self._all), QWidget()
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
        for box, number in zip(self.sides, [box.currentIndex() for box in reversed(self.sides)], strict=True):
            box.setCurrentIndex(number)
        self._compare()

    def _show(self, found: Outline | None) -> None:
        self.outline = found
        self.table.show_rows(len(found.packed) if found else 0)
        amounts, changes, verdict = ["", "", ""], [Cell()] * 3, ""
        if found:
            root, count = found.line(0), len(found.differing)
            sides = zip(root.seconds, found.usages, strict=True)
            figures = ((_duration(time), format_tokens(usage), format_cost(usage.cost)) for time, usage in sides)
            amounts, changes = list(map(" → ".join, zip(*figures, strict=True))), _changes(root.change, "same")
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
        pair, tone = line.pair, _TONES[line.pair.state]
        what = ", ".join([*pair.differs, *["moved"] * pair.moved]) or (pair.state if tone else "")
        first = "first divergence" if number == self.outline.first_divergence else ""
        difference = Cell(what, tone or "muted", first, bold=bool(first), note="" if tone else "same")
        before, after = line.seconds
        return [_step(pair, pair.left, before), _step(pair, pair.right, after), difference, *_changes(line.change)]

    def _move(self, step: int) -> None:
        if self.outline and (differing := self.outline.differing):
            now = self.table.currentIndex().row()
            at = bisect_right(differing, now) if step > 0 else bisect_left(differing, now) - 1
            self.table.go_to(differing[at % len(differing)])

    def _describe(self) -> None:
        pair = self.current
        first = self.outline and self.table.currentIndex().row() == self.outline.first_divergence
        self.about.setText(joined("First divergence" * bool(first), _named(pair.span), pair.state) if pair else "")
        for button, span in zip(self._jumps, (pair.left, pair.right) if pair else (None, None), strict=True):
            button.setEnabled(span is not None)
        self._all.hide()
        self.texts.show_texts(_NO_TEXTS)
        if pair and (self._fetching is None or self._fetching.done()):
            self._fetching = self._actions.spawn(self._fetch())

    async def _fetch(self) -> None:
        """Moving on does not cancel it: that would end the process which holds the comparison."""
        number, texts = -1, _NO_TEXTS
        while number != (number := self.table.currentIndex().row()) and number >= 0:
            texts = await self._query_worker.ask(shown_texts, *self._ids, number)
        self.texts.show_texts(texts, "The input and the output are the same in both turns.")
        self._all.setVisible(texts.cut)

    async def _show_all(self) -> None:
        text = await self._query_worker.ask(whole_texts, *self._ids, self.table.currentIndex().row())
        WholeText(self, "Text differences", text).open()

    def _jump(self, side: str) -> None:
        if (pair := self.current) and (span := pair.left if side == "Before" else pair.right):
            self.accept()
            self.span_wanted.emit(span.id)
