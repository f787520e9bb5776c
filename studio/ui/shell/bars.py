"""The bars above and below the panels."""

from collections import Counter
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenuBar, QSizePolicy

from studio.analysis.workspace.workspace import Workspace
from studio.ui.editor.tabs import EditorTabs
from studio.ui.services.actions import Actions
from studio.ui.widgets import STRETCH, Button, ElidedLabel, Frame, Label, plain_tooltip, restyle, row
from studio.ui.widgets.positions import line_and_column
from studio.util.wording import counted


class TopBar(Frame):
    """The project's name, the menus, the search box, and `buttons`, to which panels add their own."""

    def __init__(self, root: Path, menu_bar: QMenuBar, actions: Actions) -> None:
        super().__init__("bar")
        name = ElidedLabel(root.name, "muted")
        name.setMaximumWidth(180)
        name.setToolTip(plain_tooltip(str(root)))
        menu_bar.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        menu_bar.setAccessibleName("Menus")
        self.search = Button("", "search", on_click=lambda: actions.trigger("go.anything"))
        hint = ElidedLabel("Go to agent, file or command", "muted")
        keys = Label(actions["go.anything"].keys_text, "muted")
        self.search.setAccessibleName(hint.text())
        self.search.setLayout(row(hint, STRETCH, keys, margins=(11, 0, 11, 0)))
        self.search.setMinimumWidth(90)
        self.search.setMaximumWidth(380)
        self.search.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.buttons = row()
        line = row(Label("Subagent Studio", "strong"), name, menu_bar, STRETCH, self.search, STRETCH, self.buttons)
        line.setContentsMargins(14, 8, 14, 8)
        line.setStretchFactor(self.search, 100)
        line.setAlignment(menu_bar, Qt.AlignmentFlag.AlignVCenter)
        self.setLayout(line)


class StatusBar(Frame):
    """Problem counts, the cursor position and the encoding. Panels add their own widgets to `items`."""

    def __init__(self, workspace: Workspace, editors: EditorTabs, actions: Actions) -> None:
        super().__init__("footer")
        self._workspace = workspace
        self._editors = editors
        self.errors = Button("Reading the project…", "link", on_click=lambda: actions.trigger("view.problems"))
        self.warnings = Button("", "link", on_click=lambda: actions.trigger("view.problems"))
        self.position = Button("", "link", on_click=lambda: actions.trigger("go.line"))
        self.encoding = Label("", "muted")
        for button, tone in ((self.errors, "muted"), (self.warnings, "warning"), (self.position, "muted")):
            button.setProperty("tone", tone)
        self.items = row(self.errors, self.warnings, STRETCH, self.position, self.encoding, spacing=14)
        self.items.setContentsMargins(11, 2, 12, 2)
        self.setLayout(self.items)
        self.setMinimumHeight(26)
        self.warnings.hide()
        self._show_position()
        workspace.project_changed.connect(self._show_counts)
        editors.changed.connect(self._show_position)

    def _show_counts(self) -> None:
        counts = Counter(problem.severity for problem in self._workspace.problems)
        errors = counts["error"]
        warnings = counts["warning"]
        if errors:
            self.errors.set_title(counted(errors, "error"))
        else:
            self.errors.set_title("No errors" if counts else "No problems")
        restyle(self.errors, tone="error" if errors else "fine")
        self.warnings.set_title(counted(warnings, "warning"))
        self.warnings.setVisible(bool(warnings))

    def _show_position(self) -> None:
        page = self._editors.current
        self.position.setVisible(page is not None and not self._editors.visual)
        self.encoding.setVisible(page is not None)
        if page is not None:
            line, column = line_and_column(page.editor.textCursor())
            self.position.set_title(f"Line {line}, column {column}")
            self.encoding.setText(page.buffer.encoding)
