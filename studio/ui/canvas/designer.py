"""An agent as a Tree, a test or studio.yaml as a Form, and a data set as a Table. All tabs of a window share one."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.project.eval_cases import CaseSource
from studio.project.loading.sources import ConfigSource
from studio.ui.canvas.activity import Activity
from studio.ui.canvas.cards import Tree
from studio.ui.canvas.view import Canvas
from studio.ui.client.runs import Runs
from studio.ui.data_sets.table import DataSetView
from studio.ui.editor.tab_contents import VisualEditor
from studio.ui.editor.tabs import EditorTabs
from studio.ui.explorer.outline import root_of
from studio.ui.form.model import FormServices
from studio.ui.form.panel import Form
from studio.ui.widgets import Frame, Label, column, row, splitter
from studio.ui.widgets.controls import show_only
from studio.util.text_files import DATA_ENDINGS

_FORM_WIDTHS = 290, 400


class Designer(VisualEditor):
    """The canvas beside the form. For other files it shows the form alone, or the table."""

    selected = Signal(str)  # the path of the agent that the canvas has selected

    def __init__(
        self, workspace: Workspace, services: FormServices, form: Form, editors: EditorTabs, runs: Runs
    ) -> None:
        super().__init__("page")
        self._workspace = workspace
        self._editors = editors
        self._actions = services.actions
        self.path = ""  # the file that the form shows
        self._resized = False  # the user has moved the divider
        self.canvas = Canvas(self._workspace)
        self.form = form
        self._zoom_row = row(margins=(8, 2, 12, 2), spacing=0)
        board = column(self.canvas, Frame("section", self._zoom_row))
        board.setStretchFactor(self.canvas, 1)
        self._board = Frame("", board)
        form_place = column()
        self._halves = splitter(Qt.Orientation.Horizontal, self._board, Frame("", form_place), grows=0)
        self.data_set = DataSetView(workspace, services.actions, services.navigator)
        self.data_set.hide()
        self._editing = Frame("", column(self.form.banner, self._halves))
        self._halves.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self._parts = column(self._editing, self.data_set)
        self.setLayout(self._parts)
        self.setFocusProxy(self.canvas)
        editors.attach(self)
        form_place.addWidget(self.form)  # last, since Qt restyles all its parts whenever anything around it moves
        self._activity = Activity(self._workspace, runs, self.canvas.set_active)
        self._halves.splitterMoved.connect(self._note_resized)
        self.canvas.selection_changed.connect(self._follow_canvas)
        self.canvas.entered.connect(self._enter_form)
        self.form.escaped.connect(self.setFocus)
        self._workspace.project_changed.connect(self._follow_project)
        self._workspace.current_agent_changed.connect(self._follow_agent)

    def title_for(self, path: str) -> str:
        if self._agent_at(path):
            return "Tree"
        if _is_data_set(path):
            return "Table"
        return "Form" if isinstance(self._workspace.project.sources.get(path), ConfigSource | CaseSource) else ""

    def in_team(self, path: str) -> bool:
        """Whether the file is an agent of the team on the canvas."""
        agent_id = self._agent_at(path)
        tree = self._shown_tree()
        return bool(agent_id and tree and root_of(self._workspace.project, agent_id) == tree.root.key)

    def draws(self, path: str) -> bool:
        """Whether the file can be edited here: it is in the form, in the team, or linked by the team."""
        tree = self._shown_tree()
        return path == self.path or self.in_team(path) or bool(tree and tree.card_of(self._agent_at(path)))

    def show_file(self, path: str) -> None:
        agent_id = self._agent_at(path)
        is_table = _is_data_set(path)
        for part in (self.canvas, self._board):
            part.setVisible(bool(agent_id))
        show_only(self.data_set if is_table else self._editing, (self._editing, self.data_set))
        if agent_id:
            self.setFocusProxy(self.canvas)
            self.canvas.show_agent(agent_id)
            self._follow_canvas()
        elif is_table:
            self.setFocusProxy(self.data_set)
            self.path = path
            self.data_set.model.show_file(path)
        else:
            self.setFocusProxy(self.form)
            self._show_form(path)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if not self._resized:
            least, most = _FORM_WIDTHS
            form = min(max(self.width() * 2 // 5, least), most)
            self._halves.setSizes([self.width() - form, form])

    def _note_resized(self) -> None:
        self._resized = True

    def add_banner(self, banner: QWidget) -> None:
        self._parts.insertWidget(0, banner)

    def add_zoom_buttons(self) -> None:
        """Put buttons for the actions of `TeamCommands` below the canvas, where they cover no card."""
        for id in ("zoom_out", "zoom_in", "fit", "room"):
            self._zoom_row.addWidget(self._actions.button(f"canvas.{id}", "icon"))
        zoom = Label(f"{self.canvas.zoom:.0%}", "small")
        self.canvas.zoomed.connect(lambda: zoom.setText(f"{self.canvas.zoom:.0%}"))
        self._zoom_row.addStretch(1)
        self._zoom_row.addWidget(zoom)

    def _shown_tree(self) -> Tree | None:
        return None if self.canvas.isHidden() else self.canvas.tree

    def _agent_at(self, path: str) -> str:
        node = self._workspace.project.node_at(path)
        return node.place.id if node else ""

    def _show_form(self, path: str) -> None:
        self.path = path
        self.form.show_file(path, self._agent_at(path))

    def _follow_canvas(self) -> None:
        card = self.canvas.selected
        if card and not self.canvas.isHidden():
            self._show_form(self._workspace.project.team.agents[card.agent_id].path)
            if card.setting:
                self.form.reveal(card.setting)
            self.selected.emit(self.path)
            self._workspace.select_agent(card.agent_id)
            self._actions.refresh()

    def _follow_agent(self) -> None:
        agent = self._workspace.current_agent
        card = self.canvas.selected
        if self._editors.shows_designer and agent and card and card.agent_id != agent.id and self.in_team(agent.path):
            self.canvas.show_agent(agent.id)

    def _follow_project(self) -> None:
        page = self._editors.front
        if (
            self._editors.shows_designer and page and self.canvas.isHidden() and page.buffer.path != self.path
        ):  # it has moved
            self.show_file(page.buffer.path)
        if self._editors.shows_designer and self.data_set.isHidden():
            if not (self.canvas.tree and self.canvas.tree.project is self._workspace.project):
                self.canvas.rebuild()
            if self.canvas.tree is None and page and self._agent_at(page.buffer.path):  # the team has a new name
                self.show_file(page.buffer.path)
            self.form.refresh()

    def _enter_form(self) -> None:
        card = self.canvas.selected
        self.form.focus_on(card.setting if card else "")


def _is_data_set(path: str) -> bool:
    return "/Evals/" in path and path.lower().endswith(DATA_ENDINGS)
