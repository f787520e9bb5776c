"""Import…: another tool's agents as a new project."""

from collections.abc import Callable
from pathlib import Path
from typing import get_args

from msgspec import convert
from PySide6.QtWidgets import QWidget

from studio.errors import StudioError
from studio.protocol.import_report import REPORT_FILE, ImportReport, NoteKind
from studio.protocol.messages import Import
from studio.ui.client.job_dialog import JobDialog, Mode, PathField
from studio.ui.services.actions import Actions
from studio.ui.widgets import quoted_names
from studio.ui.widgets.reports import ReportEntry
from studio.util.wording import counted


class ImportDialog(JobDialog):
    """Asks for a source and a new folder, runs the import in a worker, and shows its report."""

    def __init__(self, parent: QWidget, root: Path, actions: Actions, open_project: Callable[[Path], object]) -> None:
        super().__init__(parent, root, "Import agents", "Import", "Import report")
        self._actions = actions
        self._open_project = open_project
        self._new_project: Path | None = None
        self._suggested = ""
        self.source = PathField()
        self.folder = PathField()
        home = Path.home()
        pickers = (
            self.source.browser("File…", Mode.ExistingFile, home),
            self.source.browser("Folder…", Mode.Directory, home),
        )
        self.add_line("Source", self.source, "Google ADK configs, Docker cagent YAML or Claude Code agents", *pickers)
        browse = self.folder.browser("Browse…", Mode.Directory, home)
        self.add_line("New project", self.folder, "a new or empty folder", browse)
        self.source.textChanged.connect(self._suggest_folder)
        self.source.setFocus()

    def accept(self) -> None:
        if self._new_project:
            super().accept()
            self._open_project(self._new_project)
        elif self.accept_button.isEnabled():
            try:
                request = Import(str(self.source.path()), str(self.folder.path()))
            except StudioError as error:
                self.say(str(error), "error")
            else:
                self.accept_button.setEnabled(False)
                self._actions.spawn(self._import(request))

    def _suggest_folder(self) -> None:
        """Suggest a folder beside the open project, until the user names one."""
        if self.folder.text() == self._suggested:
            stem = Path(self.source.text().strip().strip('"')).stem.lstrip(".")
            self._suggested = str(self._root.parent / f"{stem}-agents") if stem else ""
            self.folder.setText(self._suggested)

    async def _import(self, request: Import) -> None:
        value = await self.work(request, "Reading and converting…")
        if value is None:
            return
        report = convert(value, ImportReport)
        self._new_project = Path(report.folder)
        differences = f"What differs is below, and in {REPORT_FILE}." if report.notes else "Nothing was left out."
        self.say(
            f"Imported {counted(len(report.agents), 'agent')} from {' and '.join(report.formats)} into {report.folder}."
            f"\nStart with `{report.agents[0]}`. You will be asked to trust it before its first run. {differences}"
        )
        notes = sorted(report.notes, key=lambda note: get_args(NoteKind).index(note.kind))
        self.form.hide()
        self.show_report(
            [
                ReportEntry(f"{note.kind.capitalize()} · {note.path}:{note.line}", quoted_names(note.message))
                for note in notes
            ],
            REPORT_FILE,
        )
        self.reject_button.set_title("Close")
        self.accept_button.set_title("Open the Project")
