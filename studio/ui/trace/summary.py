"""Where a trace's time and tokens went, by agent and by tool."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from studio.journal.reading.finding import SpanFilter, Summary, summarise
from studio.journal.tree import SpanTree
from studio.journal.usage import format_cost, format_duration, format_tokens
from studio.ui.theme import icon, theme
from studio.ui.trace.table import plain_table

_TITLES = ("AGENT OR TOOL", "CALLS", "FAILED", "OWN TIME", "TOKENS", "COST")
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class SummaryTable(QTableWidget):
    steps_wanted = Signal(object)  # a `SpanFilter`

    def __init__(self) -> None:
        super().__init__(0, len(_TITLES))
        self._listed: list[Summary] = []
        plain_table(self, "Summary by agent and tool")
        for column, title in enumerate(_TITLES):
            self.setHorizontalHeaderItem(column, _cell(title, column))
            self.setColumnWidth(column, self.fontMetrics().horizontalAdvance("OWN TIME") + 18)
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.cellActivated.connect(self._open)
        theme.changed.connect(self._fill)

    def show_tree(self, tree: SpanTree, now: float | None) -> None:
        self._listed = summarise(tree, now)
        self._fill()

    def _fill(self) -> None:
        self.setRowCount(len(self._listed))
        for row, summary in enumerate(self._listed):
            usage, failures = summary.usage, f"{summary.failures:,}" if summary.failures else ""
            spent = (format_tokens(usage), format_cost(usage.cost)) if usage.tokens else ("", "")
            texts = (summary.name, f"{summary.calls:,}", failures, format_duration(summary.seconds), *spent)
            cells = [_cell(text, column) for column, text in enumerate(texts)]
            cells[0].setIcon(icon(summary.kind, summary.kind))
            cells[0].setData(Qt.ItemDataRole.AccessibleTextRole, f"{summary.kind} {summary.name}")
            cells[_TITLES.index("FAILED")].setForeground(theme.color("error"))
            for column, cell in enumerate(cells):
                self.setItem(row, column, cell)

    def _open(self, row: int) -> None:
        summary = self._listed[row]
        by_agent = SpanFilter(agents=frozenset({summary.name}))
        self.steps_wanted.emit(by_agent if summary.kind == "agent" else SpanFilter(summary.name, frozenset({"tool"})))


def _cell(text: str, column: int) -> QTableWidgetItem:
    cell = QTableWidgetItem(text)
    cell.setTextAlignment(_RIGHT if column else _LEFT)
    return cell
