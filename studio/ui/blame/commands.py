"""Joins Find the cause to the window: its links, and the job behind its tab."""

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from msgspec import convert

from studio.protocol.blame import BlameResult
from studio.protocol.messages import FindCause, JobProgress
from studio.traces.experiments.records import Cell
from studio.traces.experiments.results import Results, StoredResults
from studio.ui.blame.banner import CauseBanner
from studio.ui.client.jobs import Cancelled, JobFailed, WorkerJob
from studio.ui.client.preflight import Preflight
from studio.ui.editor.tabs import EditorTabs
from studio.ui.experiments.details import CellLink
from studio.ui.services.actions import Actions
from studio.ui.tests.details import FailureLink
from studio.ui.widgets import Button
from studio.util.wording import one_line

if TYPE_CHECKING:
    from studio.ui.blame.view import CauseView

_TITLE = "Find the cause"


class CauseCommands:
    """Runs one search at a time. A new one takes the place of the one at work, and closing the tab cancels it."""

    def __init__(
        self,
        root: Path,
        actions: Actions,
        editors: EditorTabs,
        preflight: Preflight,
        banner: CauseBanner,
        open_location: Callable[[str, int], object],
        failure_links: Sequence[FailureLink],
    ) -> None:
        """`failure_links` are those of a failed test. The banner offers them too."""
        self.job: WorkerJob | None = None
        self.failure_link = FailureLink(_TITLE, self._find_in_test)
        self.cell_link = CellLink(_TITLE, _has_a_cause, self._find_in_cell)
        self._root = root
        self._actions = actions
        self._editors = editors
        self._preflight = preflight
        self.banner = banner
        self._failure_links = failure_links
        self._open_location = open_location
        self._latest: tuple[FindCause, str] | None = None  # with its subject
        self._one_at_a_time = asyncio.Lock()

    @cached_property
    def view(self) -> "CauseView":
        from studio.ui.blame.view import CauseLinks, CauseView

        view = CauseView(CauseLinks(self.cancel, self._search_again, self._open_step, self._open_location))
        view.closed.connect(self.cancel)
        return view

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self.view.show_stage("Cancelling", 0)

    def _find_in_test(self, path: str, row_id: str | None) -> None:
        self._start(FindCause(path, row_id), _subject(PurePosixPath(path).stem, row_id))

    def _find_in_cell(self, results: Results, cell: Cell) -> None:
        record = results.rows[cell.row]
        variants = results.experiment.variants
        others = (index for index in range(len(variants)) if index != cell.variant)
        passing = (index for index in others if any(one.status == "passed" for one in results.cells(cell.row, index)))
        request = FindCause(record.test, record.id or None, results.experiment.id, cell.variant, next(passing, None))
        subject = _subject(record.test.rpartition("/")[2], record.id)
        self._start(request, f"{subject} in {variants[cell.variant].variant.name}")

    def _search_again(self) -> None:
        if self._latest:
            self._start(*self._latest)

    def _start(self, request: FindCause, subject: str) -> None:
        self._actions.spawn(self._search(request, subject))

    async def _search(self, request: FindCause, subject: str) -> None:
        if not await self._preflight.check():
            return
        latest = self._latest = request, subject
        self.cancel()
        async with self._one_at_a_time:
            if self._latest is not latest:
                return
            view = self.view
            view.begin(subject)
            self.banner.clear()
            self._editors.open_work(view, f"Cause: {one_line(subject, 40)}")
            view.setFocus()
            self.job = WorkerJob(self._root, request, self._advance)
            try:
                result = convert(await self.job.value(), BlameResult)
                view.show_result(result)
                self.banner.show_result(result, subject, partial(self._next_steps, request))
            except Cancelled:
                view.show_ending("Cancelled.", "muted")
            except JobFailed as failure:
                view.show_ending(str(failure), "error", failure.details)
            finally:
                self.job = None

    def _open_step(self, span_id: str) -> None:
        self._actions.call(partial(self.banner.open_step, span_id))  # a later test run deletes the trace

    def _next_steps(self, request: FindCause) -> list[Button]:
        """Make buttons of a failed test's other links. A variant has none, since they act on the project's files."""
        links = [] if request.experiment_id else [link for link in self._failure_links if link is not self.failure_link]
        return [Button(link.title, on_click=partial(link.follow, request.test, request.row_id)) for link in links]

    def _advance(self, progress: JobProgress) -> None:
        if self.job and not self.job.cancelled:
            self.view.show_stage(progress.name, progress.done)


def _has_a_cause(results: Results, cell: Cell) -> bool:
    """Whether the cell is a failed run of a test. A past chat has no expectations, and a comparison has no files."""
    return cell.status == "failed" and isinstance(results, StoredResults) and bool(results.rows[cell.row].test)


def _subject(test: str, row_id: str | None) -> str:
    return f"row {row_id} of {test}" if row_id else test
