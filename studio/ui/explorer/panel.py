"""The project as a tree of agents, skills, flows and files."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, QUrl, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QDesktopServices,
    QDragEnterEvent,
    QDragMoveEvent,
    QDropEvent,
    QKeyEvent,
    QMouseEvent,
)
from PySide6.QtWidgets import QApplication

from studio.analysis.workspace.workspace import Workspace
from studio.ui.explorer.outline import VERBS, Node, ProjectOutline, Subject, all_nodes, tip_of
from studio.ui.explorer.references import AddReferences
from studio.ui.services.actions import Actions
from studio.ui.widgets import Frame, Label, column, popup_menu
from studio.ui.widgets.rows import KeyedList, Row, chevron_end
from studio.util.text_files import UnreadableText, read_text

_log = logging.getLogger(__name__)

_FOR_OTHER_PROGRAMS = (".pdf", ".docx")
_FEW = 3  # up to this many Data Products or agents, the first view shows what is in them


class Explorer(Frame):
    """The Explorer panel."""

    location_chosen = Signal(str, int)
    verb_chosen = Signal(str, object)  # one of `VERBS`, and a Subject

    def __init__(self, workspace: Workspace, actions: Actions) -> None:
        super().__init__("panel")
        self._workspace = workspace
        self._actions = actions
        self._outline = ProjectOutline()
        self._shown: dict[str, Node] = {}
        self.expanded: dict[str, bool] = {}  # the user's choices
        self.badges: dict[str, tuple[str, str]] = {}  # by a row's key
        self._redrawing = False
        self.tree = _Tree("Explorer")
        heading = Label("EXPLORER", "heading")
        heading.setContentsMargins(11, 12, 8, 7)
        self.setLayout(column(heading, self.tree))
        self.setFocusProxy(self.tree)
        self.setMinimumWidth(160)
        self.tree.picked.connect(self._open_keeping_focus)
        self.tree.entered_row.connect(self._activate)
        self.tree.fold_requested.connect(self._set_expanded)
        self.tree.menu_requested.connect(self._show_menu)
        self.tree.delete_requested.connect(self._request_delete)
        self.references = AddReferences(self, workspace, actions)
        self.references.added.connect(self.reveal)
        self.tree.files_dropped.connect(self._add_references)
        self.tree.selectionModel().currentChanged.connect(self._follow_selection)
        workspace.project_changed.connect(self._rebuild)
        workspace.files_changed.connect(self._rebuild)

    @property
    def current(self) -> Node | None:
        return self._shown[self.tree.current.key] if self.tree.current else None

    @property
    def product(self) -> str:
        """The Data Product that the selection is in, if any."""
        above = reversed(self.tree.rows[: self.tree.currentIndex().row() + 1])
        return next((self._shown[row.key].product for row in above if row.depth == 0), "")

    def openable_nodes(self) -> list[Node]:
        """Everything that can be opened, agents first."""
        nodes = (node for node in all_nodes(self._outline.roots) if node.path and not node.points_elsewhere)
        return sorted(nodes, key=lambda node: node.icon != "agent")

    def reveal(self, path: str) -> None:
        """Select a file's row, expanding the rows above it."""
        if self.current and self.current.path == path:
            return
        chain = self._outline.chain_to(path)
        if chain:
            if chain[-1].key not in self._shown:
                self.expanded.update((node.key, True) for node in chain[:-1])
                self.show_rows()
            self.tree.select_key(chain[-1].key)

    def subject_at(self, path: str) -> Subject | None:
        """What a file defines, as something to rename, move or delete."""
        chain = self._outline.chain_to(path)
        return chain[-1].subject if chain else None

    def set_badges(self, badges: dict[str, tuple[str, str]]) -> None:
        if badges != self.badges:
            self.badges = badges
            self.show_rows()

    def show_rows(self) -> None:
        """Fill the list with the rows that are not inside a collapsed one."""
        self._shown = {}
        self._redrawing = True
        self.tree.set_rows(list(self._rows(self._outline.roots, 0)))
        self._redrawing = False

    def _add_references(self, files: list[Path], number: int) -> None:
        """Add dropped files for the agent at or above that row. Anywhere else, they go to the current agent."""
        node = self._shown[self.tree.rows[number].key] if number >= 0 else None
        current = self._workspace.current_agent
        agent_id = self._agent_around(number) or (current.id if current else "")
        self.references.add(files, agent_id, beside=node.path if node else "")

    def _agent_around(self, number: int) -> str:
        """Give the id of the agent whose row this is or lies in, if any."""
        depth = None
        for row in reversed(self.tree.rows[: number + 1]):
            if depth is None or (row.depth or 0) < depth:
                depth = row.depth or 0
                if agent_id := self._shown[row.key].agent_id:
                    return agent_id
        return ""

    def _request_delete(self) -> None:
        subject = self.current.subject if self.current else None
        if subject and "delete" in VERBS[subject.kind]:
            self.verb_chosen.emit("delete", subject)

    def _rebuild(self) -> None:
        selected = self.current
        workspace = self._workspace
        if self._outline.follow(workspace.project, workspace.problems, workspace.files):
            self.show_rows()
        if selected and selected.key not in self._shown:  # it was renamed, moved or deleted
            if selected.agent_id and workspace.current_agent:
                self.reveal(workspace.current_agent.path)
            else:
                path = workspace.destination(selected.path or selected.folder)
                if path:
                    self.reveal(path)

    def _rows(self, nodes: Sequence[Node], depth: int) -> Iterator[Row]:
        few = sum(bool(node.children) and node.starts_open for node in nodes) <= _FEW
        for node in nodes:
            self._shown[node.key] = node
            expanded = self.expanded.get(node.key, node.starts_open and few) if node.children else None
            yield Row(
                node.key,
                node.title,
                node.icon,
                node.color,
                node.tone,
                detail=node.detail,
                chip=node.chip,
                badge=self.badges.get(node.key, ("", "")),
                errors=self._outline.count(node, "error"),
                warnings=self._outline.count(node, "warning"),
                tip=tip_of(node, self._workspace.project),
                depth=depth,
                expanded=expanded,
            )
            if expanded:
                yield from self._rows(node.children, depth + 1)

    def _set_expanded(self, row: Row, expanded: bool) -> None:
        self.expanded[row.key] = expanded
        self.show_rows()

    def _open_keeping_focus(self, row: Row) -> None:
        """Open a row's file, and keep the keyboard focus. In the editor, Delete would go into the text."""
        if not self._is_not_text(self._shown[row.key].path):
            self._activate(row)
        self.tree.setFocus()

    def _is_not_text(self, path: str) -> bool:
        """Whether a file, such as a database, can be selected but not shown."""
        if path.lower().endswith(_FOR_OTHER_PROGRAMS):
            return True
        if path and path not in self._workspace.project.sources:
            try:
                read_text(self._workspace.root / path)
            except (UnreadableText, OSError) as error:
                _log.debug("Not opening %s: %s", path, type(error).__name__)
                return True
        return False

    def _activate(self, row: Row) -> None:
        node = self._shown[row.key]
        if node.path.lower().endswith(_FOR_OTHER_PROGRAMS):
            QDesktopServices.openUrl(QUrl.fromLocalFile(self._workspace.root / node.path))
        elif node.path:
            self.location_chosen.emit(node.path, node.line)
        else:
            self._set_expanded(row, not row.expanded)

    def _follow_selection(self) -> None:
        if not self._redrawing and self.current and self.current.agent_id:
            self._workspace.select_agent(self.current.agent_id)

    def _show_menu(self, point: QPoint) -> None:
        node = self.current
        menu = popup_menu(self)
        if node and node.path and not self._is_not_text(node.path):
            menu.addAction("Open", lambda: self.location_chosen.emit(node.path, node.line))
        subject = node.subject if node else None
        if subject:
            menu.addSeparator()
            for verb in VERBS[subject.kind]:
                keys = {"rename": "\tF2", "delete": "\tDel"}.get(verb, "")
                menu.addAction(f"{verb.title()}…{keys}", partial(self.verb_chosen.emit, verb, subject))
        if node and node.path:
            file = self._workspace.root / node.path
            menu.addSeparator()
            menu.addAction("Copy Path", lambda: QApplication.clipboard().setText(str(file)))
            menu.addAction("Show Its Folder", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(file.parent)))
        if node and node.agent_id:
            self._workspace.select_agent(node.agent_id)
            kinds = ["sub_agent", "skill", "flow", "reference", "test"]
        else:
            kinds = ["file"] if node and node.path else ["agent", "skill", "flow", "file"]
        menu.addSeparator()
        menu.addActions([self._actions.item(f"project.new_{kind}") for kind in kinds])
        if agent_id := self._agent_around(self.tree.currentIndex().row()):
            self._workspace.select_agent(agent_id)
            menu.addSeparator()
            ids = ("project.add_references", "run.try_search")  # the second comes after the first paint
            menu.addActions([self._actions.item(action.id) for action in self._actions if action.id in ids])
        menu.popup(point)


def _accept_files(event: QDropEvent) -> list[Path]:
    """Give the local files that are dragged, and accept them as copies. A move would delete the originals."""
    files = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
    event.setDropAction(Qt.DropAction.CopyAction)
    event.setAccepted(bool(files))
    return files


class _Tree(KeyedList):
    fold_requested = Signal(object, bool)
    menu_requested = Signal(QPoint)
    delete_requested = Signal()
    files_dropped = Signal(list, int)  # their paths, and the number of the row, or -1 below the last
    _is_double_click = False  # the click that is ending is the second of two

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.setAcceptDrops(True)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        _accept_files(event)

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        if _accept_files(event):  # the selection shows where they would go
            self.setCurrentIndex(self.indexAt(event.position().toPoint()))

    def dropEvent(self, event: QDropEvent) -> None:
        if files := _accept_files(event):
            self.files_dropped.emit(files, self.indexAt(event.position().toPoint()).row())

    def clicked_at(self, row: Row, x: int) -> None:
        is_double_click = self._is_double_click
        self._is_double_click = False
        if row.expanded is not None and x < chevron_end(row):
            self.fold_requested.emit(row, not row.expanded)
        elif is_double_click:
            self.entered_row.emit(row)
        else:
            super().clicked_at(row, x)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        super().mouseDoubleClickEvent(event)
        self._is_double_click = True

    def keyPressEvent(self, event: QKeyEvent) -> None:
        row = self.current
        number = self.currentIndex().row()
        key = event.key()
        if key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.delete_requested.emit()
        elif row is not None and key == Qt.Key.Key_Right:
            if row.expanded is False:
                self.fold_requested.emit(row, True)
            else:
                self.select_row(number + 1 if row.expanded else number)
        elif row is not None and key == Qt.Key.Key_Left:
            if row.expanded:
                self.fold_requested.emit(row, False)
            else:
                parent_depth = (row.depth or 0) - 1
                above = (other for other in range(number, -1, -1) if self.rows[other].depth == parent_depth)
                self.select_row(next(above, number))
        else:
            super().keyPressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        if event.reason() == QContextMenuEvent.Reason.Keyboard:
            self.menu_requested.emit(self.viewport().mapToGlobal(self.visualRect(self.currentIndex()).center()))
        else:
            self.setCurrentIndex(self.indexAt(event.pos()))
            self.menu_requested.emit(event.globalPos())
