"""Build…: choose the file, wait, and read what went in or why nothing did."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import convert
from PySide6.QtCore import QLocale, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from studio.errors import StudioError
from studio.protocol.eval_results import CaseResult
from studio.protocol.messages import Build, BuildRefused, BuildWritten, JobProgress
from studio.ui.client.job_dialog import JobDialog, Mode, PathField
from studio.ui.client.preflight import Preflight
from studio.ui.services.actions import Actions
from studio.ui.tests.details import STYLES
from studio.ui.widgets import Button, choose, quoted_names
from studio.ui.widgets.reports import ReportEntry
from studio.ui.widgets.styles import joined
from studio.util.wording import counted


class BuildDialog(JobDialog):
    """Asks for the archive's path, runs the build in a worker, and shows its report."""

    requested = Signal(object)  # a `Build`
    tests_wanted = Signal()

    def __init__(self, parent: QWidget, root: Path, actions: Actions, preflight: Preflight, last: Build | None) -> None:
        super().__init__(parent, root, "Build", "Build", "Build report")
        self._actions = actions
        self._preflight = preflight
        self._is_written = False
        self._warnings: list[ReportEntry] = []
        self._failed_tests: list[CaseResult] = []
        self.output = PathField(last.output if last else str(root / "dist" / f"{root.name}.zip"))
        self.config = PathField((last and last.config_file) or "")
        browse = self.output.browser("Browse…", Mode.AnyFile, root)
        self.add_line("Archive", self.output, "written only if the project validates and its tests pass", browse)
        choice = self.config.browser("Choose…", Mode.ExistingFile, root)
        self.add_line("Server's config", self.config, "optional: interfaces that replace the project's", choice)
        self._problems = Button("Show Problems", on_click=self._show_problems)
        self._tests = Button("Show in Tests", on_click=self._show_tests)
        self._folder = Button("Show Its Folder", on_click=self._show_folder)
        for link in (self._problems, self._tests, self._folder):
            self.buttons.insertWidget(0, link)
            link.hide()
        self.output.setFocus()

    def accept(self) -> None:
        if self._is_written:
            super().accept()
        elif self.accept_button.isEnabled():
            self.accept_button.setEnabled(False)
            self._actions.spawn(self._build())

    def advance(self, progress: JobProgress) -> None:
        if progress.result:
            self._failed_tests.append(progress.result)
        if progress.stage == "warning":
            self._warnings.append(ReportEntry("Note", quoted_names(progress.name)))
        elif self.job and not self.job.cancelled:
            count = f"{progress.done:,} of {progress.total:,}" if progress.total else ""
            self.step.setText(joined(f"{progress.stage.capitalize()}…", count, progress.name))
            self.progress.count(progress.done, progress.total)

    async def _build(self) -> None:
        self._problems.hide()
        self._tests.hide()
        self._warnings.clear()
        self._failed_tests.clear()
        try:
            output = self.output.path()
            request = Build(str(output), str(self.config.path()) if self.config.text().strip() else None)
            may_begin = await self._may_replace(output) and await self._preflight.check()
        except (StudioError, OSError) as error:
            self.say(str(error), "error")
            return
        finally:
            self.accept_button.setEnabled(True)
        if may_begin:
            self.requested.emit(request)
            value = await self.work(request, "Starting…")
            if value is not None:
                outcome: BuildWritten | BuildRefused = convert(value, BuildWritten | BuildRefused)
                if isinstance(outcome, BuildWritten):
                    self._show_written(output, outcome)
                else:
                    self._show_refused(outcome)

    async def _may_replace(self, output: Path) -> bool:
        text = f"{output} exists. It stays as it is unless the build succeeds."
        return not output.is_file() or bool(await choose(self, "Replace this file?", text, "Replace"))

    def _show_written(self, output: Path, built: BuildWritten) -> None:
        self._is_written = True
        tests = f"{counted(built.tests, 'test')} passed" if built.tests else "no tests"
        size = QLocale.c().formattedDataSize(built.size, 1, QLocale.DataSizeFormat.DataSizeSIFormat)
        self.say(f"Wrote {output}\n{joined(f'build {built.id}', size, tests)}", "fine")
        entries = [*self._warnings]
        entries += [ReportEntry(f"Left out: {name}", f"Because {why}.") for name, why in built.left_out.items()]
        if built.left_out:
            entries.append(
                ReportEntry("To ship one of these", "Add a line !NAME to .buildignore in the project's folder.")
            )
        entries.append(ReportEntry("Always left out", "The .env files, studio.local.yaml and the history."))
        entries.append(ReportEntry(f"{counted(len(built.files), 'file')} went in", "\n".join(built.files)))
        self.form.hide()
        self.show_report(entries, "the archive")
        self.reject_button.hide()
        self._folder.show()
        self.accept_button.set_title("Done")

    def _show_refused(self, refusal: BuildRefused) -> None:
        self.say(refusal.headline, "error")
        if self._failed_tests:
            entries: list[ReportEntry] = []
            for result in self._failed_tests:
                entries += _entries_of(result)
        else:
            reasons = (reason.partition("\n") for reason in refusal.reasons)
            entries = [ReportEntry(quoted_names(first), rest) for first, _, rest in reasons]
        self.show_report([*entries, *self._warnings])
        self._tests.setVisible(refusal.stage == "testing")
        self._problems.setVisible(refusal.code == "project_errors")

    def _show_problems(self) -> None:
        self.reject()
        self._actions.trigger("view.problems")

    def _show_tests(self) -> None:
        self.reject()
        self.tests_wanted.emit()

    def _show_folder(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self.output.path().parent))


def _entries_of(result: CaseResult) -> Iterator[ReportEntry]:
    for number, finding in enumerate(result.findings):
        heading = "" if number else f"{result.name}: {STYLES[result.status].text}"
        yield ReportEntry(heading, quoted_names(finding.text), finding.difference)
