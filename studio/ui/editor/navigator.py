"""Opening a place in the project, for any panel that links to one."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from studio.analysis.workspace.workspace import Workspace
from studio.ui.editor.tabs import EditorTabs
from studio.ui.services.actions import Actions

if TYPE_CHECKING:
    from studio.analysis.edits.changes import Change


class Navigator(QObject):
    """Opens files and lines in the editor."""

    opened = Signal()
    folder_wanted = Signal(str)  # the path is a folder, which the editor cannot show

    def __init__(self, workspace: Workspace, actions: Actions, editors: EditorTabs) -> None:
        super().__init__(editors)
        self._workspace = workspace
        self._actions = actions
        self._editors = editors

    def open_location(self, path: str, line: int = 0, column: int = 1) -> None:
        """Show a project file. Without a line, its cursor stays where it was."""
        self._actions.call(lambda: self._open(path, line, column))

    def apply(self, change: "Change") -> None:
        """Make a change, and show what it made."""
        self._workspace.apply(change)
        if change.open_path:
            self.open_location(change.open_path, change.open_line if change.open_line > 1 else 0)

    def _open(self, path: str, line: int, column: int) -> None:
        if (self._workspace.root / path).is_dir():
            self.folder_wanted.emit(path)
            return
        if line:
            page = self._editors.source(path)
            page.editor.go_to(line, column)
            page.setFocus()
        else:
            self._editors.present(path)
        self.opened.emit()
