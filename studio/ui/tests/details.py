"""What the Tests panel says of one test."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath

from PySide6.QtWidgets import QWidget

from studio.core.usage import Usage, format_cost, format_duration, format_tokens
from studio.project.eval_cases import Case
from studio.protocol.eval_results import CaseResult, CaseStatus, Finding, RowResult, Verdict
from studio.ui.tests.results import StoredResult
from studio.ui.tests.suite import BAD, TestStatus
from studio.ui.widgets import STRETCH, Button, ElidedLabel, IconLabel, Label, column, quoted_names, row
from studio.ui.widgets.markdown import MarkdownView
from studio.ui.widgets.reports import DifferenceColors
from studio.ui.widgets.styles import StatusStyle, joined, moment
from studio.ui.widgets.values import FittedText, ValueBox
from studio.util.wording import one_line

STYLES: dict[TestStatus, StatusStyle] = {
    "passed": StatusStyle("passed", "check", "fine"),
    "failed": StatusStyle("failed", "error", "error"),
    "stale": StatusStyle("stale", "warning", "warning"),
    "error": StatusStyle("could not run", "blocked", "error"),
    "skipped": StatusStyle("skipped", "circle", "muted"),
    "out of date": StatusStyle("out of date", "history", "muted"),
    "not run": StatusStyle("not run", "circle", "muted"),
    "waiting": StatusStyle("waiting", "clock", "muted"),
    "running": StatusStyle("running", "running", "accent"),
}
_SHOWN_FINDINGS = 20
_SHOWN_CHARS = 4000


@dataclass(frozen=True)
class FailureLink:
    """A link beside a test or row that failed or is stale. To add one, append it to `TestCommands.failure_links`."""

    title: str
    follow: Callable[[str, str | None], object]  # takes the test's path, and the row's id if it is about one


@dataclass(frozen=True)
class TestLinks:
    """Where a test's links lead."""

    open_location: Callable[[str, int], object]
    show_span: Callable[[str], object]
    record: Callable[[str], object]
    on_failure: list[FailureLink] = field(default_factory=list)


def badge(counts: Counter[TestStatus]) -> tuple[str, str]:
    """Sum up several tests as a short text, such as `2 ✗`, and its tone."""
    bad = sum(counts[status] for status in BAD)
    if bad > counts["stale"]:
        return f"{bad:,} ✗", "error"
    if bad:
        return f"{bad:,} stale", STYLES["stale"].tone
    if counts["passed"] and counts["passed"] + counts["skipped"] == counts.total():
        return f"{counts['passed']:,} ✓", "fine"
    return f"{counts.total():,}", "muted"


def pass_rate(stored: StoredResult) -> str:
    result = stored.result
    if result.data_path:
        return stored.tally
    return f"{result.passes:,} of {result.runs:,} runs passed" if result.runs > 1 else ""


def span_of(result: CaseResult, finding: Finding | None = None) -> str | None:
    """Find the step that a finding is about, or else the test's last turn. None if the run is not in the history."""
    if not result.trace_ids:
        return None
    if finding and finding.span_id:
        return finding.span_id
    return result.trace_ids[-1]


class _Page(QWidget):
    """What the pages of a test and of a row share: a heading, findings with their links, and the conversation."""

    def __init__(self, path: str, title: str, status: TestStatus, links_to: TestLinks, *, is_latest: bool) -> None:
        """Only a test's latest run has traces in the history."""
        super().__init__()
        self._path = path
        self._links_to = links_to
        self._is_latest = is_latest
        style = STYLES[status]
        name = ElidedLabel(title, "strong")
        self.heading = row(IconLabel(style.icon, style.tone), name, STRETCH, Label(style.text, tone=style.tone))
        self._body = column(self.heading, margins=(14, 11, 14, 12), spacing=5)
        self.setLayout(self._body)

    def _add_findings(self, findings: list[Finding], links_of: Callable[[Finding], list[Button]], advice: str) -> None:
        for finding in findings[:_SHOWN_FINDINGS]:
            text = FittedText("Failure")
            text.setPlainText(quoted_names(finding.text[:_SHOWN_CHARS]) + advice)
            self._body.addSpacing(6)
            self._body.addWidget(text)
            self._add_links(links_of(finding))
            if finding.difference:
                box = ValueBox("Difference", finding.difference)
                DifferenceColors(box.text.document())
                self._body.addWidget(box)
        if len(findings) > _SHOWN_FINDINGS:
            self._body.addWidget(Label(f"And {len(findings) - _SHOWN_FINDINGS:,} more.", "muted"))

    def _add_conversation(self, result: RowResult) -> None:
        message = FittedText("Message")
        message.setPlainText(result.message[:_SHOWN_CHARS])
        answer = MarkdownView("Answer", result.answer[:_SHOWN_CHARS])
        titles = ("FIRST MESSAGE", "LAST ANSWER") if len(result.trace_ids) > 1 else ("MESSAGE", "ANSWER")
        for title, text in zip(titles, (message, answer), strict=True):
            if text.toPlainText():
                self._body.addSpacing(4)
                self._body.addWidget(Label(title, "heading"))
                self._body.addWidget(text)

    def _add_verdicts(self, verdicts: list[Verdict]) -> None:
        for verdict in verdicts:
            opinion = f"{verdict.model} judged “{verdict.criterion}” {'met' if verdict.passed else 'not met'}"
            if verdict.score is not None:
                opinion += f", {verdict.score} of 5"
            self._body.addWidget(Label(one_line(f"{opinion}: {verdict.reason}", 600), "muted", wrap=True))

    def _add_links(self, links: list[Button]) -> None:
        self._body.addLayout(row(*links, STRETCH, spacing=10))

    def _links(self, path: str, line: int, span_id: str | None) -> list[Button]:
        """Make the links to a line of a file, and to the trace."""
        links_to = self._links_to
        title = one_line(PurePosixPath(path).name, 40) + (f":{line}" if line else "")
        links = [Button(title, "link", on_click=lambda: links_to.open_location(path, line))]
        if span_id and self._is_latest:
            links.append(Button("Show in Trace", "link", on_click=lambda: links_to.show_span(span_id)))
        return links

    def _remedies(self, status: CaseStatus, row_id: str | None, *, needs_recording: bool) -> list[Button]:
        """Make the links that help with a failure."""
        links: list[Button] = []
        if needs_recording and self._is_latest:
            links.append(Button("Record It", "link", on_click=partial(self._links_to.record, self._path)))
            links[-1].setToolTip("Calls the real models, only for what is stale")
        if status in ("failed", "stale") and self._is_latest:
            for link in self._links_to.on_failure:
                links.append(Button(link.title, "link", on_click=partial(link.follow, self._path, row_id)))
        return links


class CasePage(_Page):
    """One test's name, status, findings and links."""

    def __init__(
        self,
        path: str,
        case: Case | None,
        status: TestStatus,
        stored: StoredResult | None,
        links_to: TestLinks,
        *,
        is_latest: bool = True,
    ) -> None:
        super().__init__(path, case.name if case else path, status, links_to, is_latest=is_latest)
        description = case.source.values.get("description") if case else None
        if description and status not in BAD:  # a failure needs the room
            self._body.addWidget(Label(one_line(description, 400), "muted", wrap=True))
        if stored and status not in ("waiting", "running"):
            self._add_result(stored, status)
        else:
            self._add_links(self._links(path, 0, None))
        self._body.addStretch(1)

    def _add_result(self, stored: StoredResult, status: TestStatus) -> None:
        result = stored.result
        add = self._body.addWidget
        only_row = result.rows[0] if result.rows and not result.data_path else None
        facts = [result.manner, moment(stored.time), format_duration(result.seconds)]
        facts += _usage_facts(only_row.models if only_row else [], result.usage, is_paid=result.live)
        add(Label(joined(*facts, pass_rate(stored)), "small", wrap=True))
        if result.note:
            add(Label(result.note, tone="warning", wrap=True))
        if status == "out of date":
            was = "was stale" if result.status == "stale" else STYLES[result.status].text
            add(Label(f"It {was}, but files have changed since. Run it again.", tone="warning", wrap=True))

        def links_of(finding: Finding) -> list[Button]:
            links = self._links(self._path, finding.line, span_of(result, finding))
            if finding is result.findings[0]:
                links += self._remedies(result.status, None, needs_recording=result.needs_recording)
            return links

        advice = " If that is intended, record it again." if result.status == "stale" else ""
        self._add_findings(result.findings, links_of, advice)
        if not result.findings:
            self._add_links(self._links(self._path, 0, span_of(result)))
        if only_row:
            self._add_conversation(only_row)
        self._add_verdicts(result.verdicts)


class RowPage(_Page):
    """One row of a data set: what was asked and answered, and why it did not pass."""

    def __init__(self, case: Case, result: RowResult, links_to: TestLinks, *, is_latest: bool) -> None:
        super().__init__(case.path, f"Row {result.id}", result.status, links_to, is_latest=is_latest)
        facts = _usage_facts(result.models, result.usage, is_paid=result.live)
        self._body.addWidget(Label(joined(" › ".join(result.route), *facts), "small", wrap=True))

        def links_of(finding: Finding | None) -> list[Button]:
            span_id = result.trace_id and ((finding and finding.span_id) or result.trace_id)
            links = self._links(case.data_path or case.path, result.line, span_id)
            if finding and finding is result.findings[0]:
                links += self._remedies(result.status, result.id, needs_recording=result.status == "stale")
            return links

        self._add_findings(result.findings, links_of, "")
        if not result.findings:
            self._add_links(links_of(None))
        self._add_conversation(result)
        self._add_verdicts(result.verdicts)
        self._body.addStretch(1)


def _usage_facts(models: list[str], usage: Usage, *, is_paid: bool) -> list[str]:
    """List the models, the tokens and, unless it was a replay, the cost."""
    if not usage.tokens:
        return models
    return [*models, f"{format_tokens(usage)} tokens", format_cost(usage.cost) if is_paid else ""]
