"""The tab that shows the search for a test's cause, and then its result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtWidgets import QBoxLayout, QWidget

from studio.protocol.blame import BlameResult, Cause, ChangedLine
from studio.ui.editor.job_tab import JobTab
from studio.ui.theme import theme
from studio.ui.widgets import (
    STRETCH,
    Button,
    ElidedLabel,
    IconLabel,
    Label,
    plain_tooltip,
    quoted_names,
    row,
)
from studio.ui.widgets.values import FittedText, ValueBox
from studio.util.wording import counted

_SHOWN_LINES = 30
_SHOWN_CHARS = 4000
_WHAT_RUNS = (
    "The test is rerun on your models, with results from a run that passed, until one step is found that flips it."
    " Only read-only tools run."
)


@dataclass(frozen=True)
class CauseLinks:
    """What the tab's buttons do."""

    cancel: Callable[[], object]
    search_again: Callable[[], object]
    show_span: Callable[[str], object]
    open_location: Callable[[str, int], object]


class CauseView(JobTab):
    """A heading, a line of progress while the search runs, and a page for how it ended."""

    def __init__(self, links_to: CauseLinks) -> None:
        self._links_to = links_to
        self._cancel = Button("Cancel", on_click=links_to.cancel)
        self._again = Button("Search Again", on_click=links_to.search_again)
        super().__init__("cause", "Cause", [self._cancel, self._again])

    def begin(self, subject: str) -> None:
        self.subject.setText(f"Why does {subject} fail?")
        self.show_stage("Starting", 0)
        self.new_page().addWidget(Label(_WHAT_RUNS, "muted", wrap=True))
        self._set_busy(True)

    def show_stage(self, stage: str, runs: int) -> None:
        self.status.setText(quoted_names(f"{stage}… {counted(runs, 'run')} so far" if runs else f"{stage}…"))

    def show_ending(self, text: str, tone: str, details: str = "") -> None:
        """Show that the search was cancelled or broke off."""
        self.status.setText("")
        page = self.new_page()
        page.addWidget(Label(quoted_names(text[:_SHOWN_CHARS]), tone=tone, wrap=True))
        if details:
            page.addWidget(ValueBox("Details", details))
        self._set_busy(False)

    def show_result(self, result: BlameResult) -> None:
        self.status.setText(f"It took {counted(result.reruns, 'run')}.")
        page = self.new_page()
        if result.cause:
            heading = IconLabel("error", "error"), Label(_title_of(result.cause), "strong")
        else:
            heading = IconLabel("warning", "warning"), Label("No cause was found", "strong")
        page.addLayout(row(*heading, STRETCH))
        reason = FittedText("Reason")
        reason.setPlainText(quoted_names(result.reason[:_SHOWN_CHARS]))
        page.addWidget(reason)
        if result.cause and result.in_history:
            steps = {"Show the Step": result.cause.span_id, "Show It in the Passing Run": result.passing_span_id or ""}
            show = self._links_to.show_span
            links = [Button(title, "link", on_click=partial(show, span_id)) for title, span_id in steps.items()]
            page.addLayout(row(*links, STRETCH, spacing=14))
        if result.changes:
            page.addSpacing(12)
            page.addWidget(Label("Changed lines that reach it", "strong"))
            for change in result.changes[:_SHOWN_LINES]:
                self._add_line(page, change)
            if len(result.changes) > _SHOWN_LINES:
                page.addWidget(Label(f"And {len(result.changes) - _SHOWN_LINES:,} more.", "muted"))
        self._set_busy(False)

    def _add_line(self, page: QBoxLayout, change: ChangedLine) -> None:
        title = f"{change.path.rpartition('/')[2]}:{change.line}"
        place: QWidget = Label(title, "muted")
        if change.line_in_project:
            open_line = partial(self._links_to.open_location, change.path, change.line_in_project)
            place = Button(title, "link", on_click=open_line)
        place.setToolTip(plain_tooltip(change.path))
        text = ElidedLabel(change.text)
        text.setFont(theme.code_font(small=True))
        page.addLayout(row(place, text, STRETCH, spacing=14))

    def _set_busy(self, is_busy: bool) -> None:
        had_focus = self.isAncestorOf(self.window().focusWidget())
        self._cancel.setVisible(is_busy)
        self._again.setVisible(not is_busy)
        if is_busy:
            self.progress.count()
        else:
            self.progress.hide()
        self.setFocusProxy(self._cancel if is_busy else self.area)
        if had_focus:
            self.setFocus()


def _title_of(cause: Cause) -> str:
    titles = {"agent": "its whole run", "model": "a reply", "tool": cause.name}
    return f"{cause.agent} › {titles.get(cause.kind, f'the {cause.name} hook')}"
