"""A list of tools to tick, with a filter."""

from collections.abc import Collection, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from studio.protocol.connections import FoundTool
from studio.ui.widgets import Button, Frame, Label, column, row
from studio.ui.widgets.rows import Row, RowList


class TickList(QWidget):
    """A click or Space ticks a tool. All and None act on those that the filter shows."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._tools: Sequence[FoundTool] = ()
        self._ticked: set[str] = set()
        self.filter = QLineEdit(placeholderText="Filter")
        self.filter.setAccessibleName("Filter the tools")
        self.list = RowList("Tools to offer")
        self.list.setMinimumHeight(5 * self.list.verticalHeader().defaultSectionSize())
        self._count = Label("", "muted")
        tick_all = Button("All", "link", on_click=partial(self._tick_shown, ticked=True))
        tick_none = Button("None", "link", on_click=partial(self._tick_shown, ticked=False))
        top = row(self.filter, self._count, tick_all, tick_none)
        self.setLayout(column(top, Frame("card", column(self.list, margins=(1, 3, 1, 3))), spacing=6))
        self.filter.textChanged.connect(self._show)
        self.list.picked.connect(self._toggle)

    @property
    def available(self) -> list[str]:
        return [tool.name for tool in self._tools]

    @property
    def ticked(self) -> list[str]:
        return [name for name in self.available if name in self._ticked]

    def show_tools(self, tools: Sequence[FoundTool], ticked: Collection[str]) -> None:
        self._tools = tools
        self._ticked = set(ticked)
        self._show()

    def _toggle(self, picked: Row) -> None:
        self._ticked ^= {picked.key}
        self._show()

    def _tick_shown(self, *, ticked: bool) -> None:
        shown = {shown.key for shown in self.list.rows}
        self._ticked = self._ticked | shown if ticked else self._ticked - shown
        self._show()

    def _show(self) -> None:
        words = self.filter.text().casefold().split()
        rows = []
        for tool in self._tools:
            text = f"{tool.name} {tool.method} {tool.summary}".casefold()
            if all(word in text for word in words):
                icon, color = ("check", "fine") if tool.name in self._ticked else ("circle", "muted")
                badge = (tool.method, "muted" if tool.method == "GET" else "warning")
                rows.append(Row(tool.name, tool.name, icon, color, detail=tool.summary, badge=badge, tip=tool.summary))
        self.list.set_rows(rows)
        self._count.setText(f"{len(self.ticked):,} of {len(self._tools):,} ticked")
        self.changed.emit()
