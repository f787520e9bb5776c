"""How a step's row is drawn."""

from collections.abc import Callable
from typing import Protocol

from PySide6.QtCore import QObject, QRect, QRectF, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPen
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from studio.core.records import OPEN, Span
from studio.traces.outline import marks_of
from studio.ui.theme import ICON_SIZE, icon, theme
from studio.ui.trace.rows import STEP, TIMELINE, TraceRows
from studio.ui.trace.timeline import Timeline, Zoom
from studio.ui.widgets.rows import Index
from studio.ui.widgets.styles import STATUS, is_repeat, joined, span_icon

GUTTER = INDENT = 16
_MARGIN = 6
_DIMMED = 0.5
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
_CENTRED = Qt.AlignmentFlag.AlignCenter
_SELECTED = QStyle.StateFlag.State_Selected
_ELIDE = Qt.TextElideMode.ElideRight


class PaintedTable(Protocol):
    """What the painter reads of its table."""

    rows: TraceRows
    timelines: dict[str, Timeline]
    zoom: Zoom
    critical: set[str] | None
    cause_id: str | None
    has_breakpoint: Callable[[Span], bool]
    pointed_row: int

    def hasFocus(self) -> bool: ...


class StepPainter(QStyledItemDelegate):
    """Draws a step's gutter, name, bar on the timeline, and figures."""

    def __init__(self, table: PaintedTable, parent: QObject) -> None:
        super().__init__(parent)
        self._table = table

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        rows = self._table.rows
        area = option.rect
        column = index.column()
        span = rows.spans[index.row()]
        painter.save()
        if option.state & _SELECTED:
            painter.fillRect(area, theme.color("selection"))
            if column == STEP and self._table.hasFocus():
                painter.fillRect(area.x(), area.y(), 2, area.height(), theme.color("accent"))
        if column == STEP:
            self._draw_gutter(painter, area, span, index.row())
            if span.id in rows.unmatched:
                painter.setOpacity(_DIMMED)
            self._draw_step(painter, area, span)
        elif column == TIMELINE:
            self._draw_bar(painter, QRectF(area).adjusted(_MARGIN, 0, -_MARGIN, 0), span)
        else:
            painter.setPen(theme.color("muted"))
            painter.drawText(area.adjusted(0, 0, -_MARGIN, 0), _RIGHT, rows.text(span, column))
        painter.restore()

    def _draw_gutter(self, painter: QPainter, area: QRect, span: Span, row: int) -> None:
        is_set = self._table.has_breakpoint(span)
        if is_set or (row == self._table.pointed_row and span.kind != "hook"):
            icon("breakpoint", "error" if is_set else "faint").paint(painter, 3, area.center().y() - 6, 14, 14)

    def _draw_step(self, painter: QPainter, area: QRect, span: Span) -> None:
        rows = self._table.rows
        x = area.x() + GUTTER + rows.depth(span) * INDENT
        y = area.y() + (area.height() - ICON_SIZE) // 2
        if rows.below(span):
            icon("chevron-right" if span.id in rows.folded else "chevron-down").paint(painter, x + 1, y + 1, 14, 14)
        icon(*span_icon(span)).paint(painter, x + ICON_SIZE + 1, y, ICON_SIZE, ICON_SIZE)
        rest = QRect(area)
        rest.setLeft(x + 2 * ICON_SIZE + 7)
        style = STATUS[span.status]
        marks = [mark for mark in marks_of(span) if mark != "edited"]
        if is_repeat(span):
            marks.append("again")
        pieces = [
            (span.name, "text"),
            ("" if span.status == "done" else style.text, style.tone),
            ("cause" if span.id == self._table.cause_id else "", "error"),
            ("edited" if span.edited else "", "accent"),
            (joined(*marks, span.summary), "muted"),
        ]
        for number, (text, tone) in enumerate(pieces):
            font = theme.font(bold=number == 0 and span.kind == "agent")
            metrics = QFontMetrics(font)
            if text and rest.width() > 12:
                text = metrics.elidedText(text, _ELIDE, rest.width())
                painter.setFont(font)
                painter.setPen(theme.color(tone))
                painter.drawText(rest, _LEFT, text)
                rest.setLeft(rest.left() + metrics.horizontalAdvance(text) + 6)

    def _draw_bar(self, painter: QPainter, area: QRectF, span: Span) -> None:
        table = self._table
        width = area.width() - 3
        timeline = table.timelines[span.trace_id]
        across = table.zoom.across
        if width <= 0:
            return
        painter.setPen(QPen(theme.color("faint"), 1, Qt.PenStyle.DotLine))
        for since, until in timeline.pauses:
            middle = across((timeline.share(since) + timeline.share(until)) / 2)
            if 0 <= middle <= 1:
                x = int(area.x() + middle * width)
                painter.drawLine(x, int(area.top()), x, int(area.bottom()))
        start, end = map(across, timeline.extent(span))
        if end < 0 or start > 1:
            edge = area.left() - 4 if end < 0 else area.right() - 8
            painter.drawText(QRectF(edge, area.y(), 12, area.height()), _CENTRED, "‹" if end < 0 else "›")
            return
        start = max(start, 0)
        end = min(end, 1)
        bar = QRectF(area.x() + start * width, area.center().y() - 4, (end - start) * width + 3, 8)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.color(span.kind if span.status in ("done", "running") else STATUS[span.status].tone))
        painter.setOpacity(_DIMMED if span.status in OPEN or span.reused else 0.85)
        if table.critical is not None and span.id in table.critical:
            painter.setOpacity(1)
            painter.setPen(QPen(theme.color("text"), 1.2))
        elif table.critical is not None:
            painter.setOpacity(0.3)
        painter.drawRoundedRect(bar, 3, 3)
