"""Spend, tokens, latency and failures: columns for the days, and bars for agents and models."""

from collections.abc import Callable
from datetime import date

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from studio.core.records import CODE_PREFIX
from studio.core.usage import Usage, format_duration, format_tokens
from studio.traces.chart_data import MEASURES, Charts, Group
from studio.ui.chat.charts import axis_ticks
from studio.ui.run_history.cells import Cell, CellTable, Column, Meter, draw_unknown, faded
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, ElidedLabel, Frame, Label, column, plain_tooltip, row

# These two have an entry for each of `MEASURES`: its colour, and how its axis is labelled.
_TONES = ("tool", "model", "agent", "error")
_AXES: tuple[Callable[[float], str], ...] = (
    lambda dollars: f"${dollars:,.6f}".rstrip("0").rstrip("."),
    lambda tokens: format_tokens(Usage(int(tokens))) if tokens.is_integer() else "",
    lambda seconds: format_duration(seconds) if seconds else "0",
    lambda count: f"{count:,.0f}" if count.is_integer() else "",
)
_BAR = "room for a bar"
_SAMPLES = ("credit-card  customer_bank/banking", f"{_BAR} $0.000 + 00 unpriced", "", f"{_BAR} 000 ms · p95 000 ms", "")
_Align = Qt.AlignmentFlag


class DayChart(QWidget):
    """A column for each day, of one of `MEASURES`."""

    def __init__(self, measure: int) -> None:
        super().__init__()
        self.days: list[Group] = []
        self._measure = measure
        self._plot = QRectF()
        self.setAccessibleName(f"{MEASURES[measure]} by day")
        self.setAccessibleDescription("Show data lists the figures.")
        self.setMouseTracking(True)

    def column_of(self, number: int) -> QRectF:
        """Give the area of a day's column, as it was last painted."""
        slot = self._plot.width() / len(self.days)
        width = min(slot * 0.72, 28)
        return QRectF(self._plot.x() + (number + 0.5) * slot - width / 2, self._plot.y(), width, self._plot.height())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        number = (event.position().x() - self._plot.x()) * len(self.days) // max(self._plot.width(), 1)
        day = self.days[int(number)] if 0 <= number < len(self.days) else None
        self.setToolTip(plain_tooltip(f"{day.name}: {day.bars[self._measure].text}" if day else ""))

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.days:
            return
        bars = [day.bars[self._measure] for day in self.days]
        highest = max(bar.value for bar in bars)
        ticks = axis_ticks(0, highest * (1.15 if any(bar.unknown for bar in bars) else 1))
        with QPainter(self) as painter:
            painter.setFont(theme.font(small=True))
            self._axes(painter, ticks if highest else [0.0], ticks[-1])
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for number, bar in enumerate(bars):
                whole = self.column_of(number)
                height = max(whole.height() * bar.value / ticks[-1], 1.5) if bar.value else 0
                painter.fillRect(whole.adjusted(0, whole.height() - height, 0, 0), faded(_TONES[self._measure], 0.85))
                if bar.unknown:
                    draw_unknown(painter, whole.adjusted(0, 0, 0, -height))

    def _axes(self, painter: QPainter, ticks: list[float], top: float) -> None:
        metrics = painter.fontMetrics()
        labels = [_AXES[self._measure](tick) for tick in ticks]
        line = metrics.height()
        left = max(map(metrics.horizontalAdvance, labels)) + 7
        plot = QRectF(self.rect()).adjusted(left, line / 2, 0, -line - 4)
        self._plot = plot
        every = 1 if plot.height() > line * len(ticks) else max(len(ticks) - 1, 1)
        for tick, label in list(zip(ticks, labels, strict=True))[::every]:
            y = round(plot.bottom() - plot.height() * tick / top)
            painter.setPen(theme.color("line" if tick else "faint"))
            painter.drawLine(QPointF(left, y), QPointF(plot.right(), y))
            painter.setPen(theme.color("muted"))
            painter.drawText(QRectF(0, y - line / 2, left - 6, line), _Align.AlignRight, label)
        width = metrics.horizontalAdvance("30 Nov") + 8
        days_per_label = int(width * 1.5 * len(self.days) // max(plot.width(), 1) + 1)
        for number in range(len(self.days) - 1, -1, -days_per_label):
            day = date.fromisoformat(self.days[number].name)
            label = f"{day.day} {day:%b}"
            length = metrics.horizontalAdvance(label)
            x = min(self.column_of(number).center().x() - length / 2, self.width() - length - 1)
            painter.drawText(QRectF(x, plot.bottom() + 4, width, line), _Align.AlignLeft, label)


class ChartsView(QStackedWidget):
    """The statistics, as a chart by day for each measure or as a table of bars."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.groups: list[Group] = []
        self._highest: list[float] = []
        self.charts = [DayChart(measure) for measure in range(len(MEASURES))]
        self.totals = [ElidedLabel("", "strong") for _ in MEASURES]
        self._hatching = Label("Hatched: no price", "small")
        cards = row(margins=(14, 2, 14, 12), spacing=10)
        for title, total, chart in zip(MEASURES, self.totals, self.charts, strict=True):
            heading = row(Label(title.upper(), "heading"), STRETCH)
            if chart is self.charts[0]:
                heading.addWidget(self._hatching)
            inside = column(heading, total, chart, margins=(12, 9, 12, 8), spacing=4)
            inside.setStretchFactor(chart, 1)
            cards.addWidget(Frame("card", inside), 1)
        self._cards = QWidget(self)
        self._cards.setLayout(cards)
        columns = [Column(title.upper(), sample) for title, sample in zip(("Name", *MEASURES), _SAMPLES, strict=True)]
        self.table = CellTable("Statistics", columns, self._cells)
        self._bars = QWidget(self)
        self._bars.setLayout(column(self.table, margins=(8, 0, 0, 0)))
        self.addWidget(self._cards)
        self.addWidget(self._bars)

    def show_charts(self, found: Charts, by: str, *, as_table: bool) -> None:
        for chart, total, bar in zip(self.charts, self.totals, found.total.bars, strict=True):
            chart.days = found.calendar
            chart.update()
            total.setText(bar.text)
        self._hatching.setVisible(found.total.bars[0].unknown)
        if found.tables[by] != self.groups:
            self.groups = found.tables[by]
            current = self.table.currentIndex().row()
            measures = zip(*(group.bars for group in self.groups), strict=True)
            self._highest = [max(bar.value for bar in bars) or 1 for bars in measures]
            self.table.show_rows(len(self.groups))
            self.table.go_to(current)
        self.setCurrentWidget(self._bars if as_table else self._cards)

    def _cells(self, number: int) -> list[Cell]:
        group = self.groups[number]
        above, _, name = group.name.removeprefix(CODE_PREFIX).rpartition("/")
        measures = zip(group.bars, self._highest, _TONES, strict=True)
        bars = (Cell(bar.text, meter=Meter(bar.value / most, tone, bar.unknown)) for bar, most, tone in measures)
        return [Cell(name, "text", above), *bars]
