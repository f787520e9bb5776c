"""The table of steps, which looks and answers keys like a tree."""

from PySide6.QtCore import QModelIndex, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QFontMetrics, QKeyEvent, QMouseEvent, QPainter, QPen, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from studio.journal.records import OPEN, Span
from studio.journal.tree import SpanTree
from studio.ui.rows import Index
from studio.ui.theme import ICON_SIZE, icon, theme
from studio.ui.trace.looks import STATUS, joined, span_icon
from studio.ui.trace.rows import COST, STEP, TIME, TIMELINE, TOKENS, TraceRows, depth_of
from studio.ui.trace.timeline import Timeline

INDENT = 16
_MARGIN = 6
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine
_SELECTED = QStyle.StateFlag.State_Selected
_ELIDE = Qt.TextElideMode.ElideRight


def plain_table(table: QTableView, name: str) -> None:
    """No grid, no row numbers, and whole rows selected."""
    table.setAccessibleName(name)
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setTabKeyNavigation(False)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.setEditTriggers(QTableView.EditTrigger.NoEditTriggers)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.horizontalHeader().setHighlightSections(False)
    table.horizontalHeader().setSectionsClickable(False)
    table.verticalHeader().hide()
    table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 10)


class TraceTable(QTableView):
    chosen = Signal(object)  # the current `Span`

    def __init__(self) -> None:
        super().__init__()
        self.rows = TraceRows(self)
        self.timeline = Timeline()
        self._restoring = False
        self.setModel(self.rows)
        self.setItemDelegate(_Painter(self))
        plain_table(self, "Trace")
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)

    @property
    def current(self) -> Span | None:
        index = self.currentIndex()
        return self.rows.spans[index.row()] if index.isValid() else None

    def add(self, spans: list[Span]) -> None:
        place = self._place()
        self.rows.add(spans)
        self._return_to(*place)

    def replace(self, tree: SpanTree, folded: set[str]) -> None:
        """Show another tree, or the same one folded differently. Selection and scroll stay where they can."""
        place = self._place()
        self.rows.show(tree, folded)
        self._return_to(*place)

    def fold_all(self, folded: bool) -> None:
        tree = self.rows.tree
        parents = (span for span in tree.spans.values() if depth_of(span) and tree.children(span))
        self.replace(tree, {span.id for span in parents} if folded else set())
        self.chosen.emit(self.current)

    def reveal(self, span: Span) -> None:
        for above in self.rows.tree.ancestors(span):
            self.rows.set_folded(above, False)
        if (row := self.rows.row_of(span)) is not None:
            self.setCurrentIndex(self.rows.index(row, STEP))
            self.scrollTo(self.currentIndex())

    def currentChanged(self, current: Index, previous: Index) -> None:
        if not self._restoring:
            super().currentChanged(current, previous)
            if current.row() != previous.row():
                self.chosen.emit(self.current)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        span, key, tree = self.current, event.key(), self.rows.tree
        if key in (Qt.Key.Key_Home, Qt.Key.Key_End) and self.rows.spans:
            self.reveal(self.rows.spans[0 if key == Qt.Key.Key_Home else -1])
        elif span is None:
            super().keyPressEvent(event)
        elif key == Qt.Key.Key_Left and (span.id in self.rows.folded or not tree.children(span)):
            self.reveal(next(tree.ancestors(span), span))
        elif key == Qt.Key.Key_Right and span.id not in self.rows.folded:
            self.reveal(next(iter(tree.children(span)), span))
        elif key in (Qt.Key.Key_Left, Qt.Key.Key_Minus, Qt.Key.Key_Right, Qt.Key.Key_Plus):
            self.rows.set_folded(span, key in (Qt.Key.Key_Left, Qt.Key.Key_Minus))
        elif key == Qt.Key.Key_Asterisk:
            self.replace(tree, {id for id in self.rows.folded if not f"{id}.".startswith(f"{span.id}.")})
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        span = self.current
        if span and 0 <= event.position().x() - depth_of(span) * INDENT <= _MARGIN + ICON_SIZE:
            self._toggle_at(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._toggle_at(event)

    def _toggle_at(self, event: QMouseEvent) -> None:
        if (span := self.current) and self.indexAt(event.position().toPoint()).isValid():
            self.rows.set_folded(span, span.id not in self.rows.folded)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        measure = self.fontMetrics().horizontalAdvance
        widths = {TIME: measure("000 ms") + 20, TOKENS: measure("~000.0k") + 14, COST: measure("<$0.001") + 22}
        rest = self.viewport().width() - sum(widths.values())
        widths[STEP] = min(rest, max(int(rest * 0.6), 330))
        widths[TIMELINE] = rest - widths[STEP]
        for column, width in widths.items():
            self.setColumnWidth(column, width)

    def _place(self) -> tuple[Span | None, Span | None]:
        top = self.rowAt(0)
        return self.current, self.rows.spans[top] if top > 0 else None

    def _return_to(self, current: Span | None, top: Span | None) -> None:
        self._restoring = True
        if current and (index := self._nearest(current)) != self.currentIndex():
            self.setCurrentIndex(index)
        self._restoring = False
        if top and (row := self._nearest(top).row()) != self.rowAt(0):
            self.updateGeometries()
            self.verticalScrollBar().setValue(row)

    def _nearest(self, span: Span) -> QModelIndex:
        """The span's row or, where it is folded away, that of the step which hides it."""
        shown = (self.rows.row_of(step) for step in (span, *self.rows.tree.ancestors(span)))
        row = next((row for row in shown if row is not None), -1)
        return self.rows.index(row, max(self.currentIndex().column(), STEP))


class _Painter(QStyledItemDelegate):
    def __init__(self, table: TraceTable) -> None:
        super().__init__(table)
        self._table = table

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        rows, area, column = self._table.rows, option.rect, index.column()
        span = rows.spans[index.row()]
        painter.save()
        if option.state & _SELECTED:
            painter.fillRect(area, theme.color("selection"))
            if column == STEP and self._table.hasFocus():
                painter.fillRect(area.x(), area.y(), 2, area.height(), theme.color("accent"))
        if column == STEP:
            self._step(painter, area, span)
        elif column == TIMELINE:
            self._bar(painter, QRectF(area).adjusted(_MARGIN, 0, -_MARGIN, 0), span)
        else:
            painter.setPen(theme.color("muted"))
            painter.drawText(area.adjusted(0, 0, -_MARGIN, 0), _RIGHT, rows.text(span, column))
        painter.restore()

    def _step(self, painter: QPainter, area: QRect, span: Span) -> None:
        rows = self._table.rows
        x, y = area.x() + _MARGIN + depth_of(span) * INDENT, area.y() + (area.height() - ICON_SIZE) // 2
        if rows.tree.children(span):
            icon("chevron-right" if span.id in rows.folded else "chevron-down").paint(painter, x + 1, y + 1, 14, 14)
        icon(*span_icon(span)).paint(painter, x + ICON_SIZE + 1, y, ICON_SIZE, ICON_SIZE)
        rest = QRect(area)
        rest.setLeft(x + 2 * ICON_SIZE + 7)
        look = STATUS[span.status]
        pieces = [(span.name, "text"), ("" if span.status == "done" else look.text, look.tone), (span.summary, "muted")]
        if span.scripted:
            pieces[-1] = (joined("scripted", span.summary), "muted")
        for number, (text, tone) in enumerate(pieces):
            font = theme.font(bold=number == 0 and span.kind == "agent")
            metrics = QFontMetrics(font)
            if text and rest.width() > 12:
                text = metrics.elidedText(text, _ELIDE, rest.width())
                painter.setFont(font)
                painter.setPen(theme.color(tone))
                painter.drawText(rest, _LEFT, text)
                rest.setLeft(rest.left() + metrics.horizontalAdvance(text) + 6)

    def _bar(self, painter: QPainter, area: QRectF, span: Span) -> None:
        timeline, width = self._table.timeline, area.width() - 3
        if width <= 0:
            return
        painter.setPen(QPen(theme.color("faint"), 1, Qt.PenStyle.DotLine))
        for since, until in timeline.pauses:
            x = int(area.x() + (timeline.share(since) + timeline.share(until)) / 2 * width)
            painter.drawLine(x, int(area.top()), x, int(area.bottom()))
        start, end = timeline.extent(span)
        bar = QRectF(area.x() + start * width, area.center().y() - 4, (end - start) * width + 3, 8)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.color(span.kind if span.status in ("done", "running") else STATUS[span.status].tone))
        painter.setOpacity(0.5 if span.status in OPEN else 0.85)
        painter.drawRoundedRect(bar, 3, 3)
