"""One project's window: its frame, and the seam through which panels join it."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QMainWindow, QMenuBar, QWidget

from studio.ui import commands, layout, refactoring
from studio.ui.actions import Actions
from studio.ui.assistant import Assistant
from studio.ui.bars import StatusBar, TopBar
from studio.ui.editor.tabs import EditorTabs
from studio.ui.explorer import Explorer
from studio.ui.outline import Subject
from studio.ui.palette import Palette
from studio.ui.panels import BottomPanels, splitter
from studio.ui.problems import ProblemsPanel
from studio.ui.search import SearchPanel
from studio.ui.theme import icon
from studio.ui.widgets import Button, EmptyState, Frame, choose, column, tell
from studio.ui.workspace import Workspace

if TYPE_CHECKING:
    from studio.edits.changes import Change

_ACROSS, _DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
_IN_CODE = "Run your program in this folder. Each run shows in Runs below, and opens with its chat and its trace."
_PANELS = (
    *("running.runs", "chat.cards", "chat.panel", "trace.panel", "debug.commands", "run_history.panel"),
    *("run_history.commands", "shipping.controls", "running.desk", "form.fields", "form.panel", "canvas.designer"),
)


class MainWindow(QMainWindow):
    """Shows one project for its whole life. Opening another closes it, and `closed` names the next."""

    filled = Signal()  # it has become `ready`
    closed = Signal(object)  # a Path, or None to quit

    def __init__(self, root: Path) -> None:
        super().__init__()
        self.workspace = Workspace(root, self)
        self.is_at_work: Callable[[], bool] = lambda: False
        self.shutdown_hooks: list[Callable[[], Awaitable[None]]] = []  # awaited before the window goes
        self.ready = False  # the project is read, and every panel is in place
        self._closing = False
        self._memory = layout.Memory(self)
        self._filling: asyncio.Task[None] | None = None
        menu_bar = QMenuBar()
        self.actions: Actions = Actions(self, menu_bar)  # type: ignore[assignment]
        self.finder = Palette(self, lambda query: commands.search(self, query))
        self.explorer = Explorer(self.workspace, self.actions)
        go = Button("Go to Anything…", on_click=self.finder.begin)
        self._empty = EmptyState("Opening the project…", "", go, icon="agent")
        self.editors = EditorTabs(self.workspace, self.actions, self._empty)
        self.problems = ProblemsPanel(self)
        self.bottom = BottomPanels()
        self.side = Frame("panel", column())
        self.side.setMinimumWidth(240)
        commands.register(self)
        self.assistant = Assistant(self)
        refactoring.register(self)
        self.top_bar = TopBar(self.workspace.root, menu_bar, self.actions)
        self.status_bar = StatusBar(self.workspace, self.editors, self.actions)

        upper = splitter(_ACROSS, self.editors, self.side, grows=0)
        right = splitter(_DOWN, upper, self.bottom, grows=0)
        whole = splitter(_ACROSS, self.explorer, right, grows=1)
        self.splitters = {"explorer": whole, "bottom": right, "side": upper}
        frame = column(self.top_bar, whole, self.status_bar)
        frame.setStretchFactor(whole, 1)
        self.setCentralWidget(Frame("panel", frame))
        self.setWindowTitle(f"{self.workspace.root.name.replace('[*]', '[*][*]')}[*] – Subagent Studio")
        self.setWindowIcon(icon("agent", "agent"))
        self.add_bottom_panel("problems", "Problems", self.problems)
        self.add_toolbar_action("project.new_sub_agent")
        self.add_toolbar_action("project.validate")
        layout.restore_frame(self)

        self.explorer.location_chosen.connect(self.open_location)
        self.explorer.verb_chosen.connect(self._refactor)
        self.problems.location_chosen.connect(self.open_location)
        self.bottom.close_requested.connect(self.bottom.hide)
        self.bottom.bar.currentChanged.connect(self._fit_bottom)
        right.splitterMoved.connect(self._keep_bottom)
        self.editors.switched.connect(self._follow_tab)
        self.workspace.project_changed.connect(self._follow_project)
        self.workspace.current_agent_changed.connect(self.actions.refresh)
        self.workspace.buffers_changed.connect(self._follow_buffers)
        self.workspace.failed.connect(self._report)
        self.explorer.tree.setFocus()

    @property
    def shown_path(self) -> str:
        """The current tab's file or, on the canvas, the selected agent's."""
        editors = self.editors
        if editors.designer and editors.visual:
            return editors.designer.path
        return editors.current.buffer.path if editors.current else ""

    def open_location(self, path: str, line: int = 0, column: int = 1) -> None:
        """Show a project file. Without a line, its cursor stays where it was."""
        self.actions.call(lambda: self._open(path, line, column))

    def apply(self, change: "Change") -> None:
        """Make a change, and show what it made."""
        self.workspace.apply(change)
        if change.open_path:
            self.open_location(change.open_path, change.open_line if change.open_line > 1 else 0)

    def set_side_panel(self, widget: QWidget) -> None:
        self.side.layout().addWidget(widget)  # type: ignore[union-attr]
        self.side.setFocusProxy(widget)

    def add_bottom_panel(self, id: str, title: str, widget: QWidget, corner_widget: QWidget | None = None) -> None:
        self.bottom.add(id, title, widget, corner_widget)
        commands.register_panel(self, id, title)

    def show_panel(self, id: str) -> None:
        """A bottom panel's id, or `side` (also `chat`) or `explorer`. The focus stays where it is."""
        if id in self.bottom.widgets:
            self.bottom.show()
            self.bottom.select(id)
        else:
            {"explorer": self.explorer, "side": self.side, "chat": self.side}[id].show()

    def add_status_widget(self, widget: QWidget) -> None:
        self.status_bar.items.addWidget(widget)

    def add_toolbar_action(self, id: str, primary: bool = False) -> Button:
        button = self.actions.button(id, "primary" if primary else "")
        self.top_bar.buttons.addWidget(button)
        return button

    async def leave(self, next_root: Path | None = None) -> None:
        """Close, unless the user keeps unsaved or running work open."""
        if self._closing:
            return
        self._closing = True
        if not ((next_root is None or await self._may_stop_work()) and await self.editors.settle(self.editors.paths)):
            self._closing = False
            return
        await self.shut_down()
        self.closed.emit(next_root)

    async def _may_stop_work(self) -> bool:
        text = f"Opening another project stops the turns and tasks that are running in {self.workspace.root.name}."
        return not self.is_at_work() or bool(await choose(self, "Stop what is running?", text, "Stop and Open"))

    async def shut_down(self) -> None:
        await self._memory.close()
        self.hide()
        for timer in self.findChildren(QTimer):
            timer.blockSignals(True)  # a repaint that is still due would open the history again
        if self._filling is not None:
            self._filling.cancel()  # or it might still add a panel whose hook is never called
        for result in await asyncio.gather(*(hook() for hook in self.shutdown_hooks), return_exceptions=True):
            if isinstance(result, Exception):
                sys.excepthook(type(result), result, result.__traceback__)
        self.shutdown_hooks.clear()
        await self.actions.cancel_tasks()
        self.deleteLater()

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()
        self.actions.spawn(self.leave())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_bottom()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._filling is None:
            self._filling = self.actions.spawn(self._fill())

    async def _fill(self) -> None:
        """In many short parts, so that the window answers throughout."""
        await asyncio.gather(self.workspace.start(), _import_panels())
        from studio.ui.canvas.designer import Designer
        from studio.ui.drafts import Drafts
        from studio.ui.running.desk import Desk

        drafts = Drafts(self.workspace)
        recovered = drafts.recover()
        await _breathe()
        self.desk = Desk(self)
        await self.desk.fill(_breathe)
        await _breathe()
        Designer(self, self.desk.runs)
        await _breathe()
        self.search = SearchPanel(self)
        self.add_bottom_panel("search", "Search", self.search)
        await _breathe()
        layout.restore_content(self)
        if self.workspace.history_only:
            self.show_panel("runs")
        for path in recovered:
            self.editors.present(path)
        self.actions.spawn(drafts.keep())
        self.shutdown_hooks.append(drafts.discard)
        self.ready = True
        self.actions.spawn(self._memory.keep())
        self.filled.emit()
        self.actions.refresh()
        await self.workspace.watch(self.isActiveWindow)

    def _open(self, path: str, line: int, column: int) -> None:
        if (self.workspace.root / path).is_dir():
            self.show_panel("explorer")
            self.explorer.reveal(path)
            return
        if line:
            page = self.editors.source(path)
            page.editor.go_to(line, column)
            page.setFocus()
        else:
            self.editors.present(path)
        self._follow_tab()

    def _refactor(self, verb: str, subject: Subject) -> None:
        self.actions.call(lambda: refactoring.begin(self, verb, subject))

    def _fit_bottom(self) -> None:
        layout.fit_bottom(self)

    def _keep_bottom(self) -> None:
        layout.keep_bottom(self)

    def _follow_tab(self) -> None:
        if path := self.editors.shown_path:
            self.explorer.reveal(path)
        self.actions.refresh()

    def _follow_project(self) -> None:
        count, in_code = len(self.workspace.problems), self.workspace.history_only
        self._empty.title.setText("These agents are defined in code" if in_code else "No file is open")
        self._empty.hint.setText(_IN_CODE if in_code else "Choose an agent in the Explorer to edit it.")
        self.bottom.set_title("problems", f"Problems {count:,}" if count else "Problems")
        self.actions.refresh()

    def _follow_buffers(self) -> None:
        self.setWindowModified(any(buffer.dirty for buffer in self.workspace.buffers.values()))
        self.actions.refresh()

    def _report(self, title: str, text: str) -> None:
        tell(self, title, text)


async def _import_panels() -> None:
    for name in _PANELS:
        import_module(f"studio.ui.{name}")
        await _breathe()


async def _breathe() -> None:
    await asyncio.sleep(0.001)  # no pause at all would not let Qt paint
