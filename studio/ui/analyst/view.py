"""The tab that shows the analyst at work, and then what it proposes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout

from studio.protocol.proposals import Analysis, Outcome, Suggestions
from studio.ui.editor.job_tab import JobTab
from studio.ui.theme import theme
from studio.ui.widgets import STRETCH, Button, ElidedLabel, IconLabel, Label, plain_tooltip, quoted_names, row
from studio.ui.widgets.reports import DifferenceColors
from studio.ui.widgets.styles import StatusStyle
from studio.ui.widgets.values import ValueBox
from studio.util.wording import counted, one_line

_SHOWN_ITEMS = 12  # of each list
_SHOWN_CHARS = 1500
_STYLES: dict[Outcome, StatusStyle] = {
    "resolved": StatusStyle("Resolved", "check", "fine"),
    "partly": StatusStyle("Partly resolved", "warning", "warning"),
    "not resolved": StatusStyle("Not resolved", "error", "error"),
}


@dataclass(frozen=True)
class AnalystLinks:
    """What the tab's buttons do."""

    cancel: Callable[[], object]
    review: Callable[[], object]
    show_span: Callable[[str], object]
    open_location: Callable[[str, int], object]


class AnalystView(JobTab):
    """A heading, a line of progress while the analyst works, and a page for how it ended."""

    def __init__(self, links_to: AnalystLinks) -> None:
        self._links_to = links_to
        self._cancel = Button("Cancel", on_click=links_to.cancel)
        self._review = Button("", "primary", on_click=links_to.review)
        super().__init__("analyst", "Proposal", [self._cancel, self._review])

    def begin(self, subject: str, disclosure: str) -> None:
        self.subject.setText(subject)
        self.new_page().addWidget(Label(disclosure, "muted", wrap=True))
        self._review.hide()
        self._cancel.show()
        self.setFocusProxy(self.area)
        self.show_stage("Starting")

    def show_stage(self, stage: str, done: int = 0, total: int = 0) -> None:
        self.status.setText(f"{stage}… {done:,} of {total:,}" if total else f"{stage}…")
        self.progress.count(done, total)

    def show_ending(self, text: str, tone: str) -> None:
        """Show that the work was cancelled or broke off."""
        _add_texts(self.new_page(), [text], tone)
        self._end("", "")

    def show_applied(self, text: str) -> None:
        self._end(text, "")

    def show_analysis(self, analysis: Analysis, difference: str) -> None:
        page = self.new_page()
        style = _STYLES[analysis.outcome]
        page.addLayout(row(IconLabel(style.icon, style.tone), Label(style.text, "strong"), STRETCH))
        if analysis.proof:
            _add_texts(page, [f"The case, {analysis.case}, expects: {analysis.expected or 'an answer'}"])
        _add_texts(page, analysis.proof_lines())
        _add_texts(page, analysis.notes, "muted")
        if analysis.cause:
            _add_heading(page, "What went wrong", "the model's opinion")
            _add_texts(page, [analysis.summary, f"Cause: {analysis.cause}"])
            self._add_evidence(page, analysis)
        if analysis.edits:
            _add_heading(page, "Edits")
            _add_texts(page, [f"Caution: {caution}" for caution in analysis.cautions], "warning")
            box = ValueBox("Edits", difference)
            DifferenceColors(box.text.document())
            page.addWidget(box)
        if analysis.new_test:
            _add_heading(page, "Regression test", analysis.case)
            page.addWidget(ValueBox("Regression test", analysis.new_test[0].after))
        self._add_own_traces(page, analysis.trace_ids)
        status = f"{counted(analysis.attempts, 'attempt')}. No file has changed."
        self._end(status, "" if analysis.outcome == "not resolved" else "Review Edits…")

    def show_suggestions(self, suggestions: Suggestions) -> None:
        page = self.new_page()
        for test in suggestions.tests:
            _add_heading(page, test.name, "failed, so it gets skip" if test.failure else "passed, and is recorded")
            _add_texts(page, [test.failure] if test.failure else [], "warning")
            page.addWidget(ValueBox(test.name, test.files[0].after))
        _add_texts(page, suggestions.notes, "muted")
        self._add_own_traces(page, suggestions.trace_ids)
        self._end(f"{counted(len(suggestions.tests), 'test')}. No file has changed.", "Review Tests…")

    def _add_evidence(self, page: QBoxLayout, analysis: Analysis) -> None:
        for step in analysis.steps[:_SHOWN_ITEMS]:
            page.addLayout(row(self._span_link(step.title, step.span_id), STRETCH))
        for line in analysis.lines[:_SHOWN_ITEMS]:
            open_line = partial(self._links_to.open_location, line.path, line.line)
            link = Button(f"{line.path.rpartition('/')[2]}:{line.line}", "link", on_click=open_line)
            link.setToolTip(plain_tooltip(line.path))
            text = ElidedLabel(line.text)
            text.setFont(theme.code_font(small=True))
            page.addLayout(row(link, text, STRETCH, spacing=14))

    def _add_own_traces(self, page: QBoxLayout, trace_ids: list[str]) -> None:
        titles = ["Show the Analyst's Trace", *(f"Turn {number}" for number in range(2, len(trace_ids) + 1))]
        links = [self._span_link(title, trace_id) for title, trace_id in zip(titles, trace_ids, strict=False)]
        page.addSpacing(8)
        page.addLayout(row(*links, STRETCH, spacing=14))

    def _span_link(self, title: str, span_id: str) -> Button:
        return Button(title, "link", on_click=partial(self._links_to.show_span, span_id))

    def _end(self, status: str, review_title: str) -> None:
        self.status.setText(status)
        self.progress.hide()
        self._cancel.hide()
        self._review.set_title(review_title)
        self._review.setVisible(bool(review_title))


def _add_heading(page: QBoxLayout, title: str, aside: str = "") -> None:
    page.addSpacing(10)
    page.addLayout(row(Label(title, "strong"), ElidedLabel(aside, "muted"), STRETCH))


def _add_texts(page: QBoxLayout, texts: list[str], tone: str = "") -> None:
    shown = [one_line(text, _SHOWN_CHARS) for text in texts[:_SHOWN_ITEMS]]
    if len(texts) > _SHOWN_ITEMS:
        shown.append(f"And {len(texts) - _SHOWN_ITEMS:,} more.")
    for text in shown:
        label = Label(quoted_names(text), tone=tone, wrap=True)
        label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        page.addWidget(label)
