"""The table of steps, which looks like a tree and takes a tree's keyboard shortcuts."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QModelIndex, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from studio.core.records import Span
from studio.core.step_path import is_within
from studio.traces.tree import SpanTree
from studio.ui.theme import ICON_SIZE, theme
from studio.ui.trace.painting import GUTTER, INDENT, StepPainter
from studio.ui.trace.rows import COST, STEP, TIME, TIMELINE, TITLES, TOKENS, TraceRows
from studio.ui.trace.timeline import Timeline, Zoom
from studio.ui.widgets import ENTER
from studio.ui.widgets.rows import Index, plain_table

_NOTCH = 120  # of a mouse wheel
_MIN_WIDTH_FOR_USAGE = 620  # a narrower table leaves out tokens and cost


class TraceTable(QTableView):
    """Shows `TraceRows`, and handles selection, folding and the timeline's zoom."""

    chosen = Signal(object)  # the current `Span`
    opened = Signal()  # Enter, or a double click on a step
    gutter_clicked = Signal(object)  # a `Span`

    def __init__(self) -> None:
        super().__init__()
        self.rows = TraceRows(self)
        self.timelines: dict[str, Timeline] = {}  # by turn: each takes the column's whole width
        self.zoom = Zoom()
        self.critical: set[str] | None = None  # the steps to pick out
        self.cause_id: str | None = None  # the step that was proven to make a test fail
        self.has_breakpoint: Callable[[Span], bool] = lambda span: False
        self.pointed_row = -1  # the one whose gutter is under the pointer
        self._restoring = False
        self.setModel(self.rows)
        self.setItemDelegate(StepPainter(self, parent=self))
        self.setMouseTracking(True)
        self.setMinimumWidth(240)
        plain_table(self, "Trace")
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)

    @property
    def current(self) -> Span | None:
        index = self.currentIndex()
        return self.rows.spans[index.row()] if index.isValid() else None

    def add(self, spans: list[Span]) -> None:
        current, top = self._current_and_top()
        self.rows.add(spans)
        self._return_to(current, top)

    def replace(self, tree: SpanTree, folded: set[str]) -> None:
        """Show another tree, or the same one folded differently. Selection and scroll stay where they can."""
        current, top = self._current_and_top()
        self.rows.show(tree, folded)
        self._return_to(current, top)

    def fold_all(self, folded: bool) -> None:
        tree = self.rows.tree
        parents = (span for span in tree.spans.values() if span.parent_id and tree.children(span))
        self.replace(tree, {span.id for span in parents} if folded else set())
        self.chosen.emit(self.current)

    def reveal(self, span: Span) -> None:
        """Unfold the span's ancestors, select it and scroll to it."""
        for above in self.rows.tree.ancestors(span):
            self.rows.set_folded(above, False)
        if (row := self.rows.row_of(span)) is not None:
            self.setCurrentIndex(self.rows.index(row, STEP))
            self.scrollTo(self.currentIndex())

    def magnify(self, factor: float, around: float | None = None) -> None:
        """Zoom the timeline around a share of the column's width or, by default, around the current step."""
        if around is None:
            span = self.current
            middle = sum(self._extent(span)) / 2 if span else self.zoom.start + self.zoom.width / 2
            self.zoom.show(middle - self.zoom.width / 2, self.zoom.width)
            around = self.zoom.across(middle)
        self.zoom.scale(factor, around)
        self._show_zoom()

    def zoom_to(self, span: Span | None) -> None:
        """Fill the timeline with one span or, for None, with the whole turn."""
        start, end = self._extent(span) if span else (0.0, 1.0)
        self.zoom.show(start, end - start)
        self._show_zoom()

    def currentChanged(self, current: Index, previous: Index) -> None:
        if not self._restoring:
            super().currentChanged(current, previous)
            if current.row() != previous.row():
                self.chosen.emit(self.current)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        span = self.current
        key = event.key()
        rows = self.rows
        if key in (Qt.Key.Key_Home, Qt.Key.Key_End) and self.rows.spans:
            self.reveal(self.rows.spans[0 if key == Qt.Key.Key_Home else -1])
        elif span is None:
            super().keyPressEvent(event)
        elif key == Qt.Key.Key_Left and (span.id in self.rows.folded or not rows.below(span)):
            self.reveal(next(filter(rows.lists, rows.tree.ancestors(span)), span))
        elif key == Qt.Key.Key_Right and span.id not in self.rows.folded:
            self.reveal(next(iter(rows.below(span)), span))
        elif key in (Qt.Key.Key_Left, Qt.Key.Key_Minus, Qt.Key.Key_Right, Qt.Key.Key_Plus):
            self.rows.set_folded(span, key in (Qt.Key.Key_Left, Qt.Key.Key_Minus))
        elif key in ENTER:
            self.opened.emit()
        elif key == Qt.Key.Key_Asterisk:
            self.replace(rows.tree, {id for id in self.rows.folded if not is_within(id, span.id)})
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        span = self.current
        if span is None or event.button() != Qt.MouseButton.LeftButton:
            return
        if self._gutter_row(event) >= 0:
            self.gutter_clicked.emit(span)
        elif self._is_on_arrow(event):
            self._toggle_at(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self._gutter_row(event) >= 0 or self._is_on_arrow(event):
            self.mousePressEvent(event)
        elif self.columnAt(int(event.position().x())) == TIMELINE:
            self.zoom_to(self.current)
        else:
            self.opened.emit()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        self._point_at(self._gutter_row(event))

    def leaveEvent(self, event: QEvent) -> None:
        self._point_at(-1)

    def wheelEvent(self, event: QWheelEvent) -> None:
        turned = event.angleDelta()
        modifiers = event.modifiers()
        zoom = self.zoom
        if modifiers & Qt.KeyboardModifier.ControlModifier:
            across = (event.position().x() - self.columnViewportPosition(TIMELINE)) / (self.columnWidth(TIMELINE) or 1)
            self.magnify(1.5 ** (turned.y() / _NOTCH), across if 0 <= across <= 1 else None)
        elif zoom.width < 1 and (modifiers & Qt.KeyboardModifier.ShiftModifier or abs(turned.x()) > abs(turned.y())):
            zoom.show(zoom.start - (turned.x() or turned.y()) / _NOTCH * zoom.width / 8, zoom.width)
            self._show_zoom()
        else:
            super().wheelEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.rows.narrowed and not self.rows.spans:
            with QPainter(self.viewport()) as painter:
                painter.setPen(theme.color("muted"))
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, "No step matches the filter.")

    def _gutter_row(self, event: QMouseEvent) -> int:
        return self.rowAt(int(event.position().y())) if event.position().x() < GUTTER else -1

    def _is_on_arrow(self, event: QMouseEvent) -> bool:
        span = self.current
        return span is not None and 0 <= event.position().x() - GUTTER - self.rows.depth(span) * INDENT <= ICON_SIZE

    def _point_at(self, row: int) -> None:
        if row != self.pointed_row:
            self.pointed_row = row
            self.viewport().update()

    def _extent(self, span: Span) -> tuple[float, float]:
        return self.timelines[span.trace_id].extent(span)

    def _show_zoom(self) -> None:
        self.rows.magnified = 1 / self.zoom.width
        self.horizontalHeader().viewport().update()
        self.viewport().update()

    def _toggle_at(self, event: QMouseEvent) -> None:
        if (span := self.current) and self.indexAt(event.position().toPoint()).isValid():
            self.rows.set_folded(span, span.id not in self.rows.folded)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        measure = self.fontMetrics().horizontalAdvance
        widths = {TIME: measure("000 ms") + 20, TOKENS: measure("~000.0k") + 14, COST: measure("<$0.001") + 22}
        if self.viewport().width() < _MIN_WIDTH_FOR_USAGE:
            widths[TOKENS] = widths[COST] = 0
        rest = self.viewport().width() - sum(widths.values())
        widths[STEP] = min(rest, max(int(rest * 0.6), 330))
        widths[TIMELINE] = max(rest - widths[STEP], measure(TITLES[TIMELINE]) + 14) if rest > widths[STEP] else 0
        widths[STEP] = rest - widths[TIMELINE]
        for column, width in widths.items():
            self.setColumnHidden(column, not width)
            self.setColumnWidth(column, width)

    def _current_and_top(self) -> tuple[Span | None, Span | None]:
        top = self.rowAt(0)
        return self.current, self.rows.spans[top] if top > 0 else None

    def _return_to(self, current: Span | None, top: Span | None) -> None:
        """Select `current` again, and scroll `top` back to the top."""
        self._restoring = True
        if current and (index := self._nearest(current)) != self.currentIndex():
            self.setCurrentIndex(index)
        self._restoring = False
        if top and (row := self._nearest(top).row()) != self.rowAt(0):
            self.updateGeometries()
            self.verticalScrollBar().setValue(row)

    def _nearest(self, span: Span) -> QModelIndex:
        """Find the span's row or, where it is folded away, that of the step which hides it."""
        shown = (self.rows.row_of(step) for step in (span, *self.rows.tree.ancestors(span)))
        row = next((row for row in shown if row is not None), -1)
        return self.rows.index(row, max(self.currentIndex().column(), STEP))
