"""What `show_widget` asks for: a table, or a bar, line or pie chart."""

import math
from itertools import chain
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QStackedWidget, QTableView, QWidget

from studio.core.events import Widget
from studio.ui.theme import theme
from studio.ui.widgets import Button, Frame, Label, column, row
from studio.ui.widgets.rows import Index, plain_table

_SERIES = ("accent", "tool", "warning", "agent", "error", "fine", "muted")
_TABLE_ROWS = 10
_HEIGHT = 190
_MIDDLE = Qt.AlignmentFlag.AlignVCenter
_TOP = QModelIndex()


def _number(cell: object) -> float | None:
    return float(cell) if isinstance(cell, int | float) and abs(cell) < 1e300 else None


def axis_ticks(low: float, high: float) -> list[float]:
    """Choose round values for an axis that covers the range and zero. For 3 to 17 they are 0, 5, 10, 15 and 20."""
    low = min(low, 0.0)
    high = max(high, 0.0)
    rough = (high - low) / 4 if high - low > 1e-300 else 1.0
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10, 20) if unit * factor >= rough)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [step * count for count in range(first, last + 1)]


def _short(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(number) < 1e12:
            return f"{number / size:.4g}{suffix}"
    return f"{number:.4g}"


def _cell(widget: Widget, row: int, column: int) -> str | int | float | None:
    cells = widget.rows[row]
    return cells[column] if column < len(cells) else None


def _cell_text(widget: Widget, row: int, column: int) -> str:
    cell = _cell(widget, row, column)
    return "" if cell is None else str(cell)


def _colour(number: int) -> QColor:
    return theme.color(_SERIES[number % len(_SERIES)])


class WidgetCard(Frame):
    """A table, or a chart with a link that switches to its data."""

    def __init__(self, widget: Widget) -> None:
        super().__init__("card")
        self.table = QTableView()
        self.table.setModel(_Cells(widget, self.table))
        plain_table(self.table, widget.title)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self.table.horizontalHeader().setStretchLastSection(True)
        self.table.horizontalHeader().setResizeContentsPrecision(50)
        self.table.resizeColumnsToContents()
        self._pages = QStackedWidget()
        title = row(Label(widget.title, "strong", wrap=True))
        title.setStretch(0, 1)
        if widget.kind == "table":
            lines = min(len(widget.rows), _TABLE_ROWS) + 1
            self._pages.setFixedHeight(lines * self.table.verticalHeader().defaultSectionSize() + 12)
        else:
            self._pages.addWidget(Chart(widget))
            self._pages.setFixedHeight(_HEIGHT)
            self._switch = Button("Show data", "link", on_click=self._toggle_data)
            title.addWidget(self._switch)
        self._pages.addWidget(self.table)
        self.setLayout(column(title, self._pages, margins=(11, 8, 11, 8), spacing=6))

    def _toggle_data(self) -> None:
        self._pages.setCurrentIndex(1 - self._pages.currentIndex())
        self._switch.set_title("Show chart" if self._pages.currentIndex() else "Show data")


class _Cells(QAbstractTableModel):
    def __init__(self, widget: Widget, parent: QWidget) -> None:
        super().__init__(parent)
        self._widget = widget

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self._widget.rows)

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(self._widget.columns)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return self._role_data(role, _cell_text(self._widget, index.row(), index.column()), index.column())

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        horizontal = orientation == Qt.Orientation.Horizontal
        return self._role_data(role, self._widget.columns[section], section) if horizontal else None

    def _role_data(self, role: int, text: str, column: int) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            numeric = self._widget.rows and isinstance(_cell(self._widget, 0, column), int | float)
            return _MIDDLE | (Qt.AlignmentFlag.AlignRight if numeric else Qt.AlignmentFlag.AlignLeft)
        return text if role == Qt.ItemDataRole.DisplayRole else None


class Chart(QWidget):
    """A bar, line or pie chart. The first column has the labels, and each other column is a series."""

    def __init__(self, widget: Widget) -> None:
        super().__init__()
        self.setAccessibleName(f"{widget.kind} chart: {widget.title}")
        rows = range(len(widget.rows))
        self._kind = widget.kind
        self._labels = [_cell_text(widget, row, 0) for row in rows]
        self._names = widget.columns[1:]
        self._series = [[_number(_cell(widget, row, index)) for row in rows] for index in range(1, len(widget.columns))]

    def paintEvent(self, event: QPaintEvent) -> None:
        numbers = [number for number in chain.from_iterable(self._series) if number is not None]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(theme.font(small=True))
            if not numbers:
                self._text(painter, QRectF(self.rect()), "There are no numbers to draw.", Qt.AlignmentFlag.AlignHCenter)
            elif self._kind == "pie":
                self._pie(painter)
            else:
                self._plot(painter, axis_ticks(min(numbers), max(numbers)))

    def _plot(self, painter: QPainter, ticks: list[float]) -> None:
        measure = painter.fontMetrics().horizontalAdvance
        line = painter.fontMetrics().height()
        left = max(measure(_short(tick)) for tick in ticks) + 8
        area = QRectF(self.rect()).adjusted(left, line / 2, 0, -2 * line - 10)
        slot = area.width() / len(self._labels)

        def height_of(number: float) -> float:
            return area.bottom() - (number - ticks[0]) / (ticks[-1] - ticks[0]) * area.height()

        for tick in ticks:
            y = round(height_of(tick)) + 0.5
            painter.setPen(theme.color("line" if tick else "faint"))
            painter.drawLine(QPointF(left, y), QPointF(area.right(), y))
            self._text(painter, QRectF(0, y - line / 2, left - 6, line), _short(tick), Qt.AlignmentFlag.AlignRight)
        label_width = min(max(map(measure, self._labels[:200])) + 6, 48)
        every = math.ceil(label_width / slot) if slot > 0 else 1  # labels are skipped where they would overlap
        for index in range(0, len(self._labels), every):
            box = QRectF(left + (index + 0.5 - every / 2) * slot, area.bottom() + 3, slot * every, line)
            self._text(painter, box, self._labels[index], Qt.AlignmentFlag.AlignHCenter)
        x = float(left)
        for number, series in enumerate(self._series):
            points = [
                None if value is None else QPointF(left + (index + 0.5) * slot, height_of(value))
                for index, value in enumerate(series)
            ]
            if self._kind == "line":
                self._line(painter, points, _colour(number))
            else:
                width = min(slot * 0.72 / len(self._series), 36)
                for point in filter(None, points):
                    start = point.x() + (number - len(self._series) / 2) * width
                    bar = QRectF(start, point.y(), max(width - 1, 0.5), height_of(0) - point.y())
                    painter.fillRect(bar.normalized(), _colour(number))
            self._legend_entry(
                painter, QRectF(x, self.height() - line, self.width() - x, line), number, self._names[number]
            )
            x += measure(self._names[number]) + 28

    def _line(self, painter: QPainter, points: list[QPointF | None], colour: QColor) -> None:
        painter.setPen(QPen(colour, 2 if len(points) < 500 else 1, c=Qt.PenCapStyle.RoundCap))
        painter.setBrush(colour)
        for before, point in zip([None, *points], points, strict=False):
            if point is not None:
                painter.drawLine(point if before is None else before, point)
                if len(points) <= 40:
                    painter.drawEllipse(point, 1.8, 1.8)

    def _pie(self, painter: QPainter) -> None:
        slices = [(label, value) for label, value in zip(self._labels, self._series[0], strict=True) if value]
        if not slices or any(value < 0 for _, value in slices):
            self._text(painter, QRectF(self.rect()), "A pie needs positive numbers.", Qt.AlignmentFlag.AlignHCenter)
            return
        if len(slices) > len(_SERIES):
            slices.sort(key=lambda piece: -piece[1])
            rest = slices[len(_SERIES) - 1 :]
            slices[len(_SERIES) - 1 :] = [(f"{len(rest)} others", sum(value for _, value in rest))]
        total = sum(value for _, value in slices)
        size = min(self.height() - 20, self.width() * 0.45)
        disc = QRectF(4, (self.height() - size) / 2, size, size)
        line = painter.fontMetrics().height() + 6
        top = (self.height() - line * len(slices)) / 2
        angle = 90.0
        for number, (label, value) in enumerate(slices):
            wedge = QPainterPath(disc.center())
            wedge.arcTo(disc, angle, -360 * value / total)
            wedge.closeSubpath()
            angle -= 360 * value / total
            painter.fillPath(wedge, _colour(number))
            if len(slices) > 1:
                painter.strokePath(wedge, QPen(theme.color("background"), 1.5))
            box = QRectF(size + 22, top + number * line, self.width() - size - 22, line)
            self._legend_entry(painter, box, number, f"{value / total:.0%}  {label}")

    def _legend_entry(self, painter: QPainter, box: QRectF, number: int, text: str) -> None:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_colour(number))
        painter.drawRoundedRect(QRectF(box.x(), box.center().y() - 4, 8, 8), 2, 2)
        self._text(painter, box.adjusted(13, 0, 0, 0), text, Qt.AlignmentFlag.AlignLeft)

    def _text(self, painter: QPainter, box: QRectF, text: str, side: Qt.AlignmentFlag) -> None:
        painter.setPen(theme.color("muted"))
        text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()))
        painter.drawText(box, side | _MIDDLE | Qt.TextFlag.TextSingleLine, text)
