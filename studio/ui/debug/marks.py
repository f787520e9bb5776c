"""Breakpoints in the editor's gutter and on the canvas."""

from functools import partial
from weakref import WeakSet

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QToolTip

from studio.ui.debug.breakpoints import Breakpoints, describe
from studio.ui.debug.lines import WHERE, breakable_lines
from studio.ui.editor.gutter import Mark
from studio.ui.editor.source import SourceEditor
from studio.ui.widgets import plain_tooltip
from studio.ui.window import MainWindow

_CANVAS_ACTIONS = ("debug.toggle", "debug.alone")


class Marks(QObject):
    def __init__(self, window: MainWindow, breakpoints: Breakpoints) -> None:
        super().__init__(window)
        self._window, self._workspace, self._breakpoints = window, window.workspace, breakpoints
        self._wired: WeakSet[SourceEditor] = WeakSet()
        for changed in (breakpoints.changed, window.editors.switched, window.workspace.project_changed):
            changed.connect(self._show)
        self._show()

    def toggle_line(self, editor: SourceEditor, line: int) -> None:
        if places := breakable_lines(self._workspace.fresh(), editor.buffer.path).get(line):
            self._window.actions.call(lambda: self._breakpoints.toggle_place(places))
        else:
            block = editor.document().findBlockByNumber(line - 1)
            corner = editor.blockBoundingGeometry(block).translated(editor.contentOffset()).topLeft().toPoint()
            QToolTip.showText(editor.viewport().mapToGlobal(corner), plain_tooltip(WHERE), editor)

    def _show(self) -> None:
        project, editors, points = self._workspace.project, self._window.editors, self._breakpoints
        if editors.designer:
            canvas = editors.designer.canvas
            canvas.menu_actions += [id for id in _CANVAS_ACTIONS if id not in canvas.menu_actions]
            canvas.set_marked(point.agent_id for point in points.all if point.agent_id)
        if editors.current is None:
            return
        editor = editors.current.editor
        lines = breakable_lines(project, editor.buffer.path)
        if lines and editor not in self._wired:
            self._wired.add(editor)
            editor.gutter.clicked.connect(partial(self.toggle_line, editor))
        if editor in self._wired:
            tips = {line: [describe(at, project.team) for at in points.at_place(here)] for line, here in lines.items()}
            marks = {line: Mark("breakpoint", "error", "\n".join(tip)) for line, tip in tips.items() if tip}
            editor.gutter.set_marks("breakpoints", marks)
