"""The table of where a trace's time and tokens went."""

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from studio.core.usage import format_cost, format_duration, format_tokens
from studio.traces.profile import Summary, TraceProfile
from studio.traces.search import SpanFilter
from studio.traces.tree import SpanTree
from studio.ui.theme import icon, theme
from studio.ui.widgets.rows import plain_table

_TITLES = ("AGENT OR TOOL", "CALLS", "FAILED", "OWN TIME", "TOKENS", "COST")
_SLICE_SECONDS = 0.012
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class SummaryTable(QTableWidget):
    """A row for each agent and tool. Activating one asks for its steps."""

    steps_wanted = Signal(object)  # a `SpanFilter`

    def __init__(self) -> None:
        super().__init__(0, len(_TITLES))
        self._listed: list[Summary] = []
        self._tree = SpanTree()
        self._profile = TraceProfile(self._tree)
        self._counting = QTimer(self, interval=1, singleShot=True)
        self._counting.timeout.connect(self._count)
        plain_table(self, "Summary by agent and tool")
        self.setStyleSheet("QTableView::item { padding: 0 3px; }")  # in line with the header's text
        for column, title in enumerate(_TITLES):
            self.setHorizontalHeaderItem(column, _cell(title, column))
            self.setColumnWidth(column, self.fontMetrics().horizontalAdvance("OWN TIME") + 18)
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.cellActivated.connect(self._open)
        theme.changed.connect(self._fill)

    def show_tree(self, tree: SpanTree, now: float | None) -> None:
        """Count a tree and show its figures.

        A large one is counted in slices, during which the earlier figures of the same tree stay in sight.
        """
        if tree is not self._tree:
            self._tree = tree
            self._listed = []
            self._fill()
        self._profile = TraceProfile(tree, now)
        self._count()

    def _count(self) -> None:
        summaries = self._profile.count(_SLICE_SECONDS)
        if summaries is None:
            self._counting.start()
        else:
            self._counting.stop()
            self._listed = summaries
            self._fill()

    @property
    def counting(self) -> bool:
        return self._counting.isActive()

    def _fill(self) -> None:
        self.setRowCount(len(self._listed))
        for row, summary in enumerate(self._listed):
            usage = summary.usage
            failures = f"{summary.failures:,}" if summary.failures else ""
            spent = (format_tokens(usage), format_cost(usage.cost)) if usage.tokens else ("", "")
            time = format_duration(summary.seconds) if summary.seconds else ""
            texts = (summary.name, f"{summary.calls:,}", failures, time, *spent)
            cells = [_cell(text, column) for column, text in enumerate(texts)]
            cells[0].setIcon(icon(summary.kind, summary.kind))
            cells[0].setData(Qt.ItemDataRole.AccessibleTextRole, f"{summary.kind} {summary.name}")
            cells[_TITLES.index("FAILED")].setForeground(theme.color("error"))
            for column, cell in enumerate(cells):
                self.setItem(row, column, cell)

    def _open(self, row: int) -> None:
        summary = self._listed[row]
        if summary.kind == "agent":
            self.steps_wanted.emit(SpanFilter(agents=frozenset({summary.name})))
        else:
            self.steps_wanted.emit(SpanFilter(text=summary.name, kinds=frozenset({"tool"})))


def _cell(text: str, column: int) -> QTableWidgetItem:
    cell = QTableWidgetItem(text)
    cell.setTextAlignment(_RIGHT if column else _LEFT)
    return cell
