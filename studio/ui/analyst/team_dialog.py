"""Describe a team: from a description, through a draft that the user reads, to a new project."""

from pathlib import Path

from msgspec import convert
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from studio.analysis.edits.proposals import create_team
from studio.errors import StudioError
from studio.project.definitions import LlmInterface
from studio.protocol.messages import AskAnalyst, JobProgress
from studio.protocol.proposals import DescribeTeam, TeamDraft
from studio.ui.client.job_dialog import JobDialog
from studio.ui.services.actions import Actions
from studio.ui.widgets import Label
from studio.ui.widgets.positions import document_text
from studio.ui.widgets.reports import ReportEntry

_DRAFT = "Draft the Team"


class TeamDialog(JobDialog):
    """Its button drafts the team, and then creates the project. A change to the description drops the draft."""

    def __init__(
        self, parent: QWidget, actions: Actions, *, root: Path, folder: Path, model: LlmInterface, disclosure: str
    ) -> None:
        """`root` is the open project, whose `model` is asked. `folder` is that of the new one."""
        super().__init__(parent, root, "Describe a Team", _DRAFT, "The team's files")
        self.created: Path | None = None
        self._actions = actions
        self._folder = folder
        self._model = model
        self._draft: TeamDraft | None = None
        self._description = QPlainTextEdit(tabChangesFocus=True)
        self._description.setFixedHeight(5 * self._description.fontMetrics().lineSpacing() + 16)
        self._description.textChanged.connect(self._drop_draft)
        self.add_line("Description", self._description, "who uses the team, and for what")
        self.body.insertWidget(1, Label(disclosure, "muted", wrap=True))
        self._drop_draft()
        self._description.setFocus()

    def accept(self) -> None:
        if self._draft is None:
            self._actions.spawn(self._ask())
            return
        try:
            self.created = create_team(self._folder, self._draft, self._model)
        except (StudioError, OSError) as error:
            self.say(str(error), "error")
        else:
            super().accept()

    def advance(self, progress: JobProgress) -> None:
        self.step.setText(f"{progress.name}…")

    async def _ask(self) -> None:
        if self.job:
            return
        request = DescribeTeam(document_text(self._description.document()))
        if value := await self.work(AskAnalyst(request), "Starting…"):
            self._draft = convert(value, TeamDraft)
            self.show_report([ReportEntry(path, text) for path, text in self._draft.files.items()])
            self.accept_button.set_title("Create")

    def _drop_draft(self) -> None:
        self._draft = None
        self.report.hide()
        self.accept_button.set_title(_DRAFT)
        self.accept_button.setEnabled(bool(self._description.toPlainText().strip()))
