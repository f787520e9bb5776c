"""The dialog that defines a variant."""

from collections.abc import Collection
from itertools import count
from typing import Literal

from PySide6.QtWidgets import QComboBox, QLineEdit, QPlainTextEdit, QStackedWidget, QTabBar, QWidget

from studio.analysis.edits.agent_trials import AgentTrial, change_for_trials, trial_of, trials_in
from studio.analysis.edits.variants import variant_of
from studio.analysis.workspace.workspace import Workspace
from studio.errors import StudioError
from studio.traces.experiments.records import CURRENT, RECORDED, Variant
from studio.ui.services.actions import Actions
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, Dialog, Frame, Label, column, picker, quoted_names, row
from studio.ui.widgets.files import choose_file, choose_folder
from studio.ui.widgets.positions import document_text
from studio.ui.widgets.rows import Row, RowList

SourceKind = Literal["config", "folder", "revision"]
_SOURCES: dict[SourceKind, tuple[str, str]] = {
    "config": ("Config file", "A file like studio.yaml, such as one that names a smaller model."),
    "folder": ("Folder", "Another copy of this project. Its flows run with your rights, so choose one that you trust."),
    "revision": ("Git revision", "A branch, a tag or a commit, such as main or HEAD~1."),
}
_ONLY_THESE = "Change makes the variant again, from today’s files and only the edits that are shown here."
_KINDS = ("edits", *_SOURCES)


class VariantDialog(Dialog):
    """Asks for a variant's name, and for its edits or its source. `variant` is set once it is accepted."""

    def __init__(
        self, parent: QWidget, workspace: Workspace, actions: Actions, taken: Collection[str], old: Variant | None
    ) -> None:
        """`taken` are the other variants' names. `old` is the variant to change, if any."""
        super().__init__(parent, "Edit the variant" if old else "Add a variant", "Change" if old else "Add")
        self.variant: Variant | None = None
        self._workspace = workspace
        self._actions = actions
        self._taken = {*taken, CURRENT, RECORDED}
        free_name = next(name for number in count(1) if (name := f"variant-{number}") not in self._taken)
        self.name = QLineEdit(old.name if old else free_name, maxLength=40)
        self.kinds = QTabBar(expanding=False)
        self.kinds.setAccessibleName("Kind of variant")
        self.edits = AgentEdits(workspace, old)
        self.sources = {kind: QLineEdit(old.source if old and old.kind == kind else "") for kind in _SOURCES}
        self.error = Label("", tone="error", wrap=True)
        pages = QStackedWidget()
        self.kinds.addTab("Edits")
        pages.addWidget(self.edits)
        for kind, (title, _) in _SOURCES.items():
            self.kinds.addTab(title)
            pages.addWidget(self._source_page(kind))
        self.kinds.currentChanged.connect(pages.setCurrentIndex)
        self.kinds.setCurrentIndex(_KINDS.index(old.kind) if old else 0)
        self.add_field("Name", self.name)
        self.body.addWidget(Frame("strip", row(self.kinds, STRETCH)))
        self.body.addWidget(pages, 1)
        self.body.addWidget(self.error)
        self.error.hide()
        if old and old.edits and self._edited_variant(old.name).edits != old.edits:
            self.body.addWidget(Label(_ONLY_THESE, tone="warning", wrap=True))
        self.setMinimumWidth(780)
        self.name.selectAll()
        self.name.setFocus()

    def accept(self) -> None:
        try:
            self.variant = self._read()
        except StudioError as error:
            self.error.setText(quoted_names(str(error)))
            self.error.show()
        else:
            super().accept()

    def _read(self) -> Variant:
        name = self.name.text().strip()
        if not name:
            raise StudioError("A variant needs a name.")
        if name in self._taken:
            raise StudioError(f"There is already a variant `{name}`.")
        if self.kinds.currentIndex() == 0:
            variant = self._edited_variant(name)
            if not variant.edits:
                raise StudioError("Change a description, a prompt or a model first.")
            return variant
        kind = list(_SOURCES)[self.kinds.currentIndex() - 1]
        source = self.sources[kind].text().strip()
        if not source:
            raise StudioError(f"Name the {_SOURCES[kind][0].lower()}.")
        if kind == "revision":
            return Variant(name, kind, source)
        path = self._workspace.root / source
        if not (path.is_dir() if kind == "folder" else path.is_file()):
            raise StudioError(f"There is no {_SOURCES[kind][0].lower()} at {path}.")
        return Variant(name, kind, str(path.resolve()))

    def _edited_variant(self, name: str) -> Variant:
        project = self._workspace.fresh()
        trials = {id: trial for id, trial in self.edits.trials.items() if id in project.team.agents}
        return variant_of(name, project, change_for_trials(project, trials))

    def _source_page(self, kind: SourceKind) -> QWidget:
        title, hint = _SOURCES[kind]
        field = self.sources[kind]
        field.setAccessibleName(title)
        line = row(field)
        if kind != "revision":
            line.addWidget(Button("Browse…", on_click=lambda: self._actions.spawn(self._browse(kind))))
        return Frame("", column(Label(hint, "muted", wrap=True), line, STRETCH, margins=(0, 8, 0, 0), spacing=8))

    async def _browse(self, kind: SourceKind) -> None:
        root = self._workspace.root
        if kind == "folder":
            path = await choose_folder(self, "Choose the folder", root.parent)
        else:
            path = await choose_file(self, "Choose the config file", root, "YAML files (*.yaml *.yml)")
        if path:
            self.sources[kind].setText(str(path))


class AgentEdits(QWidget):
    """The project's agents, beside the description, prompt and model to try for the selected one."""

    def __init__(self, workspace: Workspace, old: Variant | None) -> None:
        super().__init__()
        project = self._project = workspace.fresh()
        self._agents = [agent for agent in project.team.agents.values() if agent.path in project.sources]
        self.trials: dict[str, AgentTrial] = {}  # by agent id; only those that differ from the project
        self._agent_id = ""  # whose settings the fields show
        self.agents = RowList("Agents")
        self.agents.setFixedWidth(220)
        self.description = QPlainTextEdit(tabChangesFocus=True)
        self.description.setFixedHeight(self.fontMetrics().height() * 3 + 20)
        self.prompt = QPlainTextEdit(tabChangesFocus=True)
        self.prompt.setFont(theme.code_font(small=True))
        self.model: QComboBox = picker(project.team.config.llm_interfaces, "")
        fields = column(spacing=5)
        for title, hint, field in (
            ("Description", "Its parent reads this to choose whom to call.", self.description),
            ("Prompt", "", self.prompt),
            ("Model", "Sub-agents that name none follow it.", self.model),
        ):
            field.setAccessibleName(title)
            fields.addLayout(row(Label(title, "strong"), Label(hint, "muted"), STRETCH, margins=(0, 4, 0, 0)))
            fields.addWidget(field)
        self.setLayout(row(self.agents, fields, margins=(0, 4, 0, 0), spacing=16))
        self.setMinimumHeight(330)
        for agent_id, trial in trials_in(project, old).items() if old else ():
            self._keep(agent_id, trial)
        self._list_agents()
        self.agents.selectionModel().currentChanged.connect(self._show_agent)
        self.description.textChanged.connect(self._read_fields)
        self.prompt.textChanged.connect(self._read_fields)
        self.model.currentTextChanged.connect(self._read_fields)
        current = workspace.current_agent
        self.agents.select_key(next(iter(self.trials), current.id if current else ""))
        if self.agents.current is None:
            self.agents.select_row(0)

    def _list_agents(self) -> None:
        rows = []
        for agent in self._agents:
            chip = "edited" if agent.id in self.trials else ""
            rows.append(Row(agent.id, agent.name, "agent", "agent", chip=chip, depth=agent.address.count("/")))
        self.agents.set_rows(rows)

    def _show_agent(self) -> None:
        if self.agents.current is None:
            return
        agent_id = self.agents.current.key
        trial = self.trials.get(agent_id) or trial_of(self._project, agent_id)
        self._agent_id = ""
        self.description.setPlainText(trial.description.removesuffix("\n"))
        self.prompt.setPlainText(trial.prompt.removesuffix("\n"))
        if self.model.findText(trial.model) < 0:
            self.model.addItem(trial.model)
        self.model.setCurrentText(trial.model)
        self._agent_id = agent_id

    def _read_fields(self) -> None:
        if self._agent_id:
            old = trial_of(self._project, self._agent_id)
            description = _typed(self.description, old.description)
            self._keep(
                self._agent_id, AgentTrial(description, _typed(self.prompt, old.prompt), self.model.currentText())
            )
            self._list_agents()

    def _keep(self, agent_id: str, trial: AgentTrial) -> None:
        if trial == trial_of(self._project, agent_id):
            self.trials.pop(agent_id, None)
        else:
            self.trials[agent_id] = trial


def _typed(field: QPlainTextEdit, before: str) -> str:
    """Give a field's text, with the line end that closes a YAML block or a file, which the field does not show."""
    return document_text(field.document()) + ("\n" if before.endswith("\n") else "")
