"""The visible steps of a trace as a flat table. A tree model would lay out every row again to add one."""

from bisect import bisect_left, bisect_right
from math import inf
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt

from studio.journal.records import Span
from studio.journal.tree import SpanTree
from studio.journal.usage import format_cost, format_tokens
from studio.ui.rows import Index
from studio.ui.trace.looks import STATUS, elapsed, joined
from studio.ui.widgets import plain_tooltip

STEP, TIMELINE, TIME, TOKENS, COST = range(5)
TITLES = ("STEP", "TIMELINE", "TIME", "TOKENS", "COST")
_MANY = 200  # past this many new rows, listing all again is the quicker way
# Looking these up on `Qt` costs more than the rest of `data`.
_DISPLAY, _TOOLTIP = Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole
_ACCESSIBLE, _ALIGNMENT = Qt.ItemDataRole.AccessibleTextRole, Qt.ItemDataRole.TextAlignmentRole
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_HORIZONTAL = Qt.Orientation.Horizontal
_TOP = QModelIndex()


def depth_of(span: Span) -> int:
    return span.id.count(".")


class TraceRows(QAbstractTableModel):
    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.tree = SpanTree()
        self.spans: list[Span] = []
        self.folded: set[str] = set()

    def show(self, tree: SpanTree, folded: set[str]) -> None:
        self.beginResetModel()
        self.tree, self.folded = tree, folded
        self.spans = self._visible(tree.roots, [])
        self.endResetModel()

    def add(self, spans: list[Span]) -> None:
        """Spans that are already in the tree, parents first."""
        if len(spans) > _MANY:
            self.show(self.tree, self.folded)
            return
        for span in spans:
            if not any(above.id in self.folded for above in self.tree.ancestors(span)) and self.row_of(span) is None:
                self._insert(self._rows_ranked_like(span).stop, [span])

    def row_of(self, span: Span) -> int | None:
        return next((row for row in self._rows_ranked_like(span) if self.spans[row].id == span.id), None)

    def set_folded(self, span: Span, folded: bool) -> None:
        children, row = self.tree.children(span), self.row_of(span)
        if not children or folded == (span.id in self.folded):
            return
        self.folded ^= {span.id}
        if row is None:
            return
        if folded:
            end = bisect_left(self.spans, (*self._path(span), inf), key=self._path)
            self.beginRemoveRows(_TOP, row + 1, end - 1)
            del self.spans[row + 1 : end]
            self.endRemoveRows()
        else:
            self._insert(row + 1, self._visible(children, []))
        self.dataChanged.emit(self.index(row, STEP), self.index(row, STEP))

    def text(self, span: Span, column: int) -> str:
        if column == STEP:
            return f"{span.name} {span.summary}".strip()
        if column == TIMELINE:
            return STATUS[span.status].text
        if column == TIME:
            return elapsed(span)
        usage = self.tree.usage(span)
        if not usage.tokens:
            return ""
        return format_tokens(usage) if column == TOKENS else format_cost(usage.cost)

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self.spans)

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(TITLES)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        span, column = self.spans[index.row()], index.column()
        if role == _DISPLAY:
            return self.text(span, column)
        if role == _TOOLTIP and column <= TIMELINE:
            return plain_tooltip(joined(self.text(span, STEP), STATUS[span.status].text, elapsed(span)))
        if role == _ACCESSIBLE:
            return self._spoken(span) if column == STEP else self.text(span, column)
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if orientation != _HORIZONTAL:
            return None
        if role == _ALIGNMENT:
            return _RIGHT if section >= TIME else _LEFT
        return TITLES[section] if role == _DISPLAY else None

    def _spoken(self, span: Span) -> str:
        parts = [span.kind, self.text(span, STEP), STATUS[span.status].text, f"level {depth_of(span) + 1}"]
        if self.tree.children(span):
            parts.append("collapsed" if span.id in self.folded else "expanded")
        return ", ".join([*parts, "scripted"] if span.scripted else parts)

    def _visible(self, spans: list[Span], rows: list[Span]) -> list[Span]:
        children_of, folded = self.tree.children, self.folded
        for span in spans:
            rows.append(span)
            if (children := children_of(span)) and span.id not in folded:
                self._visible(children, rows)
        return rows

    def _insert(self, row: int, spans: list[Span]) -> None:
        self.beginInsertRows(_TOP, row, row + len(spans) - 1)
        self.spans[row:row] = spans
        self.endInsertRows()

    def _path(self, span: Span) -> tuple[float, ...]:
        """The rows are sorted by this, so a span's row is found by bisection."""
        return tuple(step.rank for step in (span, *self.tree.ancestors(span)))[::-1]

    def _rows_ranked_like(self, span: Span) -> range:
        """A hook that runs again on a resume has the rank of its first run."""
        path = self._path(span)
        return range(bisect_left(self.spans, path, key=self._path), bisect_right(self.spans, path, key=self._path))
