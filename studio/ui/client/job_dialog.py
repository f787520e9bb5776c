"""What Save as test, Build… and Import… share: a dialog that waits for a job, and a field for a path."""

import os
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from studio.errors import StudioError
from studio.protocol import messages
from studio.ui.client.jobs import Cancelled, JobFailed, Progress, WorkerJob
from studio.ui.widgets import STRETCH, Button, Dialog, ElidedLabel, Label, column, quoted_names, restyle, row
from studio.ui.widgets.reports import ReportEntry, ReportView

Mode = QFileDialog.FileMode


class PathField(QLineEdit):
    """A field for a full path."""

    def path(self) -> Path:
        """Read the path, or raise StudioError.

        Quotes around it are dropped, since file managers copy a path with them.
        """
        try:
            path = Path(self.text().strip().strip('"')).expanduser()
        except RuntimeError:
            raise StudioError(f"{self.accessibleName()}: there is no such home folder.") from None
        if not path.is_absolute():
            raise StudioError(f"{self.accessibleName()}: give a full path.")
        return path

    def browser(self, title: str, mode: Mode, start: Path) -> Button:
        """Make a button that fills the field from a file dialog."""

        def browse() -> None:
            typed = Path(self.text().strip().strip('"'))
            folder = next(filter(os.path.isdir, (typed, *typed.parents)), start) if typed.is_absolute() else start
            dialog = QFileDialog(self.window(), self.accessibleName(), str(folder))
            dialog.setFileMode(mode)
            if mode == Mode.AnyFile:
                dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
                dialog.selectFile("" if typed == folder else typed.name)
                dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # the form asks
            dialog.fileSelected.connect(self.setText)
            dialog.finished.connect(dialog.deleteLater)
            dialog.open()

        return Button(title, on_click=browse)


class JobDialog(Dialog):
    """A form, then progress, then a report. While a job runs, Cancel and Escape cancel that."""

    def __init__(self, parent: QWidget, root: Path, title: str, accept: str, report: str) -> None:
        super().__init__(parent, title, accept)
        self.job: WorkerJob | None = None
        self._parent = parent
        self._root = root
        self.setMinimumWidth(640)
        self.form = QWidget()
        self.form.setLayout(column(spacing=6))
        self.message = Label("", wrap=True)
        self.message.setAccessibleName("Outcome")
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.progress = Progress("Progress")
        self.step = ElidedLabel("", "muted")
        self.report = ReportView(report)
        for part in (self.form, self.step, self.progress, self.message, self.report):
            self.body.addWidget(part)
        self.body.setStretchFactor(self.report, 1)
        self.layout().setStretchFactor(self.body, 1000)  # type: ignore[union-attr]
        for part in (self.step, self.message, self.report):
            part.hide()

    def add_line(self, title: str, field: QWidget, hint: str, *buttons: QWidget) -> None:
        label = Label(title, "strong")
        label.setBuddy(field)
        field.setAccessibleName(title)
        lines = column(row(label, Label(hint, "muted"), STRETCH), row(field, *buttons), margins=(0, 4, 0, 4), spacing=6)
        self.form.layout().addLayout(lines)  # type: ignore[union-attr]

    def say(self, text: str, tone: str = "") -> None:
        self.message.setText(quoted_names(text))
        self.message.setVisible(bool(text))
        restyle(self.message, tone=tone)

    def show_report(self, entries: list[ReportEntry], rest_is_in: str = "") -> None:
        self.report.show_entries(entries, rest_is_in)
        self.report.setVisible(bool(entries))
        if entries:
            self.resize(self.width(), max(self.height(), min(520, self._parent.height() - 80)))
            self.move(self._parent.geometry().center() - self.rect().center())

    async def work(self, request: messages.Job, step: str) -> Any:
        """Run a job and return its value. If it fails or is cancelled, the dialog says so and this returns None."""
        self.say("")
        self.report.hide()
        self.step.setText(step)
        self.progress.count()
        self.job = WorkerJob(self._root, request, self.advance)
        self._show_busy(True)
        try:
            return await self.job.value()
        except Cancelled:
            self.say("Cancelled.", "muted")
        except JobFailed as failure:
            headline, _, rest = str(failure).partition("\n")
            self.say(headline, "error")
            if details := rest or failure.details:
                self.show_report([ReportEntry("Details", difference=details)])
        finally:
            self.job = None
            self._show_busy(False)
        return None

    def advance(self, progress: messages.JobProgress) -> None:
        """Show a job's progress. A subclass whose job counts its steps overrides this."""

    def reject(self) -> None:
        if self.job:
            self.job.cancel()
            self.step.setText("Cancelling…")
        else:
            super().reject()

    def _show_busy(self, busy: bool) -> None:
        self.step.setVisible(busy)
        self.progress.setVisible(busy)
        self.form.setEnabled(not busy)
        self.accept_button.setEnabled(not busy)
        focused = self.reject_button if busy else self.accept_button
        focused.setFocus()
