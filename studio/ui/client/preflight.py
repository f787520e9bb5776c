"""What comes before anything runs: the user trusts the project, and its files are saved."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from studio.analysis.workspace.workspace import Workspace
from studio.ui.client.runs import Runs
from studio.ui.widgets import choose
from studio.util import user_state


class Preflight(QObject):
    """Asks for trust and saves the files before a run."""

    trusted = Signal()
    passed = Signal()

    def __init__(self, parent: QWidget, workspace: Workspace, runs: Runs) -> None:
        super().__init__(parent)
        self._parent = parent
        self._workspace = workspace
        self._runs = runs

    async def check(self) -> bool:
        """Ask for trust and save the files, which the worker reads. Returns whether the work may start."""
        if not (await self.ask_for_trust() and self._workspace.save_all()):
            return False
        self._runs.follow_history_file()
        self.passed.emit()
        return True

    async def ask_for_trust(self) -> bool:
        root = self._workspace.root
        if not user_state.is_trusted(root):
            text = (
                f"Running {root.name} runs its Python flows and starts its MCP servers on this computer, with your"
                f" rights and your keys. Trust it only if you know where it came from.\n\n{root}"
            )
            if not await choose(self._parent, "Trust this project?", text, "Trust and Run"):
                return False
            user_state.trust_project(root)
        self.start_tasks_if_trusted()
        return True

    def start_tasks_if_trusted(self) -> None:
        if user_state.is_trusted(self._workspace.root):
            self.trusted.emit()
            self._runs.allow_tasks()
