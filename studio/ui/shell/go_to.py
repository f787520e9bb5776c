"""What the command palette offers: places in the project, actions, recent projects, and lines."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from studio.analysis.workspace.workspace import Workspace
from studio.ui.editor.navigator import Navigator
from studio.ui.editor.tabs import EditorTabs
from studio.ui.explorer.panel import Explorer
from studio.ui.services.actions import Actions
from studio.ui.widgets.palette import best_matches
from studio.ui.widgets.rows import Row
from studio.util import user_state


class GoTo:
    def __init__(
        self,
        workspace: Workspace,
        actions: Actions,
        editors: EditorTabs,
        explorer: Explorer,
        navigator: Navigator,
        open_project: Callable[[Path], object],
    ) -> None:
        self._workspace = workspace
        self._actions = actions
        self._editors = editors
        self._explorer = explorer
        self._navigator = navigator
        self._open_project = open_project

    def search(self, query: str) -> list[Row]:
        """The rows for what was typed. After `:` comes a line number, and `>` leaves out the places."""
        if query.startswith(":"):
            return self._line(query[1:].strip())
        rows = []
        if not query.startswith(">"):
            for node in self._explorer.places():
                go = partial(self._navigator.open_location, node.path, node.line)
                rows.append(Row(go, node.title, node.icon, node.color, detail=node.path))
        for action in self._actions:
            if action.available:
                run = partial(self._actions.trigger, action.id)
                rows.append(
                    Row(run, action.text, "command", detail=action.menu.rpartition("/")[2], chip=action.keys_text)
                )
        for root in other_projects(self._workspace):
            rows.append(
                Row(partial(self._open_project, root), f"Open Recent: {root.name}", "history", detail=str(root))
            )
        return best_matches(query.removeprefix(">"), rows)

    def _line(self, typed: str) -> list[Row]:
        page = self._editors.current
        if page is None:
            return []
        line, _, column = typed.partition(":")
        last = page.editor.blockCount()
        if not (line.isdecimal() and len(line) < 10):
            return [Row(page.setFocus, f"Type a line number, from 1 to {last:,}", tone="muted")]
        number = min(max(int(line), 1), last)
        go = partial(
            self._navigator.open_location, page.buffer.path, number, int(column[:9]) if column.isdecimal() else 1
        )
        return [Row(go, f"Go to line {number}", "file")]


def other_projects(workspace: Workspace) -> list[Path]:
    return [root for root in user_state.recent_projects() if root != workspace.root]
