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
from studio.ui.widgets.rows import counted


class TopBar(Frame):
    def __init__(self, root: Path, menu_bar: QMenuBar, actions: Actions) -> None:
        super().__init__("bar")
        name = ElidedLabel(root.name, "muted")
        name.setMaximumWidth(180)
        name.setToolTip(plain_tooltip(str(root)))
        menu_bar.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        menu_bar.setAccessibleName("Menus")
        self.search = Button("", "search", on_click=lambda: actions.trigger("go.anything"))
        hint, keys = (
            ElidedLabel("Go to agent, file or command", "muted"),
            Label(actions["go.anything"].keys_text, "muted"),
        )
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
    def __init__(self, workspace: Workspace, editors: EditorTabs, actions: Actions) -> None:
        super().__init__("footer")
        self._workspace, self._editors = workspace, editors
        self.errors = Button("Reading the project…", "link", on_click=lambda: actions.trigger("view.problems"))
        self.warnings = Button("", "link", on_click=lambda: actions.trigger("view.problems"))
        self.place = Button("", "link", on_click=lambda: actions.trigger("go.line"))
        self.encoding = Label("", "muted")
        for button, tone in ((self.errors, "muted"), (self.warnings, "warning"), (self.place, "muted")):
            button.setProperty("tone", tone)
        self.items = row(self.errors, self.warnings, STRETCH, self.place, self.encoding, spacing=14)
        self.items.setContentsMargins(11, 2, 12, 2)
        self.setLayout(self.items)
        self.setMinimumHeight(26)
        self.warnings.hide()
        self._show_place()
        workspace.project_changed.connect(self._show_counts)
        editors.changed.connect(self._show_place)

    def _show_counts(self) -> None:
        counts = Counter(problem.severity for problem in self._workspace.problems)
        errors, warnings = counts["error"], counts["warning"]
        self.errors.set_title(counted(errors, "error") if errors else "No errors" if counts else "No problems")
        restyle(self.errors, tone="error" if errors else "fine")
        self.warnings.set_title(counted(warnings, "warning"))
        self.warnings.setVisible(bool(warnings))

    def _show_place(self) -> None:
        page = self._editors.current
        self.place.setVisible(page is not None and not self._editors.visual)
        self.encoding.setVisible(page is not None)
        if page is not None:
            self.place.set_title("Line {}, column {}".format(*line_and_column(page.editor.textCursor())))
            self.encoding.setText(page.buffer.encoding)
