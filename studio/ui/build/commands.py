"""Project › Build…."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from studio.protocol.messages import Build
from studio.ui.client.preflight import Preflight
from studio.ui.services.actions import Action, Actions


class BuildCommand(QObject):
    """Adds the Build action, and remembers the last request for the next dialog."""

    tests_wanted = Signal()  # the build was refused for its tests, and the user wants to see them

    def __init__(self, parent: QWidget, root: Path, actions: Actions, preflight: Preflight) -> None:
        super().__init__(parent)
        self._parent = parent
        self._root = root
        self._actions = actions
        self._preflight = preflight
        self._last: Build | None = None
        actions.add(Action("project.build", "Build…", self._open, "Project", "Ctrl+Shift+B", group="build"))

    def _open(self) -> None:
        from studio.ui.build.dialog import BuildDialog

        dialog = BuildDialog(self._parent, self._root, self._actions, self._preflight, self._last)
        dialog.requested.connect(self._remember)
        dialog.tests_wanted.connect(self.tests_wanted)
        dialog.open()

    def _remember(self, request: Build) -> None:
        self._last = request
