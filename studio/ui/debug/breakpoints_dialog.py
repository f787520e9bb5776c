"""Breakpoints…: all of them, with a way to add and remove."""

from typing import Literal

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QComboBox, QWidget

from studio.project.definitions import Team
from studio.traces.debugging import Breakpoint, When
from studio.ui.debug.breakpoints import Breakpoints, describe
from studio.ui.services.actions import Actions
from studio.ui.widgets import Button, Dialog, Frame, Label, column, row
from studio.ui.widgets.rows import Row, RowList

_KINDS: dict[str, tuple[Literal["agent", "tool", "model", "error"], When]] = {
    "Before a run": ("agent", "before"),
    "After a run": ("agent", "after"),
    "Before a tool": ("tool", "before"),
    "After a tool": ("tool", "after"),
    "Before a model call": ("model", "before"),
    "After a model call": ("model", "after"),
    "On an error": ("error", "before"),
}
_ANY_TOOL = "any tool"


class BreakpointsDialog(Dialog):
    """Lists the project's breakpoints. Each change applies at once."""

    def __init__(self, parent: QWidget, actions: Actions, team: Team, breakpoints: Breakpoints) -> None:
        super().__init__(parent, "Breakpoints", "Close", reject="")
        self._breakpoints = breakpoints
        self._team = team
        self._call = actions.call
        self.setMinimumWidth(620)
        self.list = RowList("Breakpoints")
        self.list.setFixedHeight(170)
        self._empty = Label("None yet. Add one below, or press F9 on a step, an agent or a tool's line.", "muted")
        self.kind = _combo_box("When")
        self.tool = _combo_box("Tool")
        self.agent = _combo_box("Agent")
        self.kind.addItems(list(_KINDS))
        self.tool.setEditable(True)
        self.tool.addItems([_ANY_TOOL, *_tool_names(team)])
        self.agent.addItem("any agent", None)
        for agent in self._team.agents.values():
            self.agent.addItem(agent.id, agent.id)
        self._remove = Button("Remove", on_click=lambda: self._call(self._remove_current))
        self._clear = Button("Remove All", on_click=lambda: self._call(lambda: breakpoints.remove(breakpoints.all)))
        add = Button("Add", on_click=lambda: self._call(self._add))
        adding = row(self.kind, self.tool, Label("in", "muted"), self.agent, add, margins=(0, 6, 0, 0))
        adding.setStretchFactor(self.agent, 1)
        self.body.addWidget(self._empty)
        self.body.addWidget(Frame("card", column(self.list, margins=(1, 5, 1, 5))))
        self.body.addLayout(adding)
        self.buttons.insertWidget(0, self._remove)
        self.buttons.insertWidget(1, self._clear)
        QShortcut(QKeySequence.StandardKey.Delete, self.list).activated.connect(self._remove.click)
        self.kind.currentTextChanged.connect(self._show)
        breakpoints.changed.connect(self._show)
        self._show()

    def _add(self) -> None:
        on, when = _KINDS[self.kind.currentText()]
        typed = self.tool.currentText().strip()
        tool = typed if on == "tool" and typed not in ("", _ANY_TOOL) else None
        self._breakpoints.add([Breakpoint(on, self.agent.currentData(), tool, when)])

    def _remove_current(self) -> None:
        if current := self.list.current:
            self._breakpoints.remove([current.key])

    def _show(self) -> None:
        points = self._breakpoints.all
        self.list.set_rows([Row(point, describe(point, self._team), point.on, point.on) for point in points])
        if self.list.current is None:
            self.list.select_row(0)
        self._empty.setVisible(not points)
        self._remove.setEnabled(bool(points))
        self._clear.setEnabled(bool(points))
        on, _ = _KINDS[self.kind.currentText()]
        self.tool.setVisible(on == "tool")


def _tool_names(team: Team) -> list[str]:
    names = set()
    for agent in team.agents.values():
        for tool in agent.listed_tools:
            if tool.api:
                names.update(tool.tool_names)
            elif "*" not in tool.name:
                names.add(tool.flow.name if tool.flow else tool.name)
    return sorted(names)


def _combo_box(name: str) -> QComboBox:
    box = QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(13)
    box.setAccessibleName(name)
    return box
