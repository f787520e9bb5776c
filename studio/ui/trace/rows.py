"""The visible steps of a trace as a flat table. A tree model would lay out every row again to add one."""

from bisect import bisect_left
from math import inf
from operator import attrgetter
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, Qt

from studio.core.records import Span
from studio.core.step_path import depth_of, parent_id_of
from studio.core.usage import format_cost, format_tokens
from studio.traces import search
from studio.traces.outline import marks_of
from studio.traces.search import Found, SpanFilter
from studio.traces.tree import SpanTree
from studio.ui.widgets import plain_tooltip
from studio.ui.widgets.rows import Index
from studio.ui.widgets.styles import STATUS, elapsed, joined

STEP, TIMELINE, TIME, TOKENS, COST = range(5)
TITLES = ("STEP", "TIMELINE", "TIME", "TOKENS", "COST")
# Inserting rows one by one is slower than listing all again past 30 new rows, plus one for each 200 that are listed.
_MAX_INSERTS = 30
_ROWS_PER_INSERT = 200
# Looking these up on `Qt` costs more than the rest of `data`.
_DISPLAY = Qt.ItemDataRole.DisplayRole
_TOOLTIP = Qt.ItemDataRole.ToolTipRole
_ACCESSIBLE = Qt.ItemDataRole.AccessibleTextRole
_ALIGNMENT = Qt.ItemDataRole.TextAlignmentRole
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_HORIZONTAL = Qt.Orientation.Horizontal
_ID = attrgetter("id")
_TOP = QModelIndex()


class TraceRows(QAbstractTableModel):
    """The table model of a trace: one row for each span that is neither folded away nor filtered out."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.tree = SpanTree()
        self.spans: list[Span] = []
        self.folded: set[str] = set()
        self.wanted = SpanFilter()
        self.agents_only = False
        self.unmatched: set[str] = set()  # listed only as ancestors of what the filter keeps
        self.magnified = 1.0
        self._found: Found | None = None  # what a narrowed table lists
        self._turns: dict[str, int] = {}

    @property
    def narrowed(self) -> bool:
        """Whether some spans are filtered out. Such a table follows a live turn only when it is shown again."""
        return self.agents_only or self.wanted != SpanFilter()

    def below(self, span: Span) -> list[Span]:
        """List the rows one level under a span, folded or not."""
        return self._found.below.get(span.id, []) if self._found else self.tree.children(span)

    def depth(self, span: Span) -> int:
        return depth_of(span.id) // (2 if self.agents_only else 1)  # runs and calls take turns

    def lists(self, span: Span) -> bool:
        """Whether the span passes the filter, folded away or not."""
        if self._found is None:
            return True
        above = parent_id_of(span.id)
        if self.agents_only:
            above = parent_id_of(above)
        return any(listed is span for listed in self._found.below.get(above, ()))

    def show(self, tree: SpanTree, folded: set[str]) -> None:
        self.beginResetModel()
        self.tree = tree
        self.folded = folded
        found = self._narrow()
        self._found = found
        self.unmatched = found.unmatched if found else set()
        self._number_turns()
        self.spans = self._visible(found.below.get("", []) if found else tree.roots)
        self.endResetModel()

    def add(self, spans: list[Span]) -> None:
        """Insert rows for spans that are already in the tree. Give parents before their children."""
        if self.narrowed:
            return
        self._number_turns()
        if len(spans) > _MAX_INSERTS + len(self.spans) // _ROWS_PER_INSERT:
            self.show(self.tree, self.folded)
            return
        for span in spans:
            if not any(above.id in self.folded for above in self.tree.ancestors(span)) and self.row_of(span) is None:
                self._insert(self._row_for(span), [span])

    def row_of(self, span: Span) -> int | None:
        row = self._row_for(span)
        return row if row < len(self.spans) and self.spans[row].id == span.id else None

    def set_folded(self, span: Span, folded: bool) -> None:
        children = self.below(span)
        row = self.row_of(span)
        if not children or folded == (span.id in self.folded):
            return
        self.folded ^= {span.id}
        if row is None:
            return
        if folded:
            after_descendants = (*self._position(span), (inf, ""))
            end = bisect_left(self.spans, after_descendants, key=self._position)
            self.beginRemoveRows(_TOP, row + 1, end - 1)
            del self.spans[row + 1 : end]
            self.endRemoveRows()
        else:
            self._insert(row + 1, self._visible(children))
        self.dataChanged.emit(self.index(row, STEP), self.index(row, STEP))

    def text(self, span: Span, column: int) -> str:
        if column == STEP:
            return f"{span.name} {span.summary}".strip()
        if column == TIMELINE:
            return STATUS[span.status].text
        if column == TIME:
            return elapsed(self.tree, span)
        usage = self.tree.usage(span)
        if not usage.tokens:
            return ""
        return format_tokens(usage) if column == TOKENS else format_cost(usage.cost)

    def rowCount(self, parent: Index = _TOP) -> int:
        return 0 if parent.isValid() else len(self.spans)

    def columnCount(self, parent: Index = _TOP) -> int:
        return len(TITLES)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        span = self.spans[index.row()]
        column = index.column()
        if role == _DISPLAY:
            return self.text(span, column)
        if role == _TOOLTIP and column <= TIMELINE:
            return plain_tooltip(joined(self.text(span, STEP), STATUS[span.status].text, elapsed(self.tree, span)))
        if role == _ACCESSIBLE:
            return self._accessible_text(span) if column == STEP else self.text(span, column)
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if orientation != _HORIZONTAL:
            return None
        if role == _ALIGNMENT:
            return _RIGHT if section >= TIME else _LEFT
        if role == _DISPLAY and section == TIMELINE and self.magnified > 1:
            decimals = 1 if self.magnified < 10 else 0
            return f"{TITLES[section]} ×{self.magnified:,.{decimals}f}"
        return TITLES[section] if role == _DISPLAY else None

    def _accessible_text(self, span: Span) -> str:
        parts = [span.kind, self.text(span, STEP), STATUS[span.status].text, f"level {self.depth(span) + 1}"]
        if self.below(span):
            parts.append("collapsed" if span.id in self.folded else "expanded")
        return ", ".join([*parts, *marks_of(span)])

    def _number_turns(self) -> None:
        self._turns = {root.id: number for number, root in enumerate(self.tree.roots)}

    def _narrow(self) -> Found | None:
        found = search.filter_spans(self.tree, self.wanted) if self.wanted != SpanFilter() else None
        return search.agents_only(self.tree, found) if self.agents_only else found

    def _visible(self, spans: list[Span]) -> list[Span]:
        """List the spans and their unfolded descendants."""
        tree = self.tree
        below = self._found.below if self._found else {id: tree.children(tree.spans[id]) for id in tree.parent_ids()}
        rows: list[Span] = []

        def add(siblings: list[Span]) -> None:
            if below.keys().isdisjoint(map(_ID, siblings)):  # they are all leaves
                rows.extend(siblings)
                return
            for span in siblings:
                rows.append(span)
                if span.id in below and span.id not in self.folded:
                    add(below[span.id])

        add(spans)
        return rows

    def _insert(self, row: int, spans: list[Span]) -> None:
        self.beginInsertRows(_TOP, row, row + len(spans) - 1)
        self.spans[row:row] = spans
        self.endInsertRows()

    def _position(self, span: Span) -> tuple[tuple[float, str], ...]:
        """Make the key by which the rows are sorted, so that a span's row is found by bisection."""
        levels = [(step.sort_key, step.id) for step in (span, *self.tree.ancestors(span))]
        return (self._turns.get(span.trace_id, 0), ""), *reversed(levels)

    def _row_for(self, span: Span) -> int:
        return bisect_left(self.spans, self._position(span), key=self._position)
