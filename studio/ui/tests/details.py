"""What the Tests panel says of one test."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

from PySide6.QtWidgets import QWidget

from studio.core.usage import format_cost, format_duration, format_tokens
from studio.project.eval_cases import Case
from studio.protocol.eval_results import CaseResult, Finding
from studio.ui.tests.results import StoredResult
from studio.ui.tests.suite import BAD, TestStatus
from studio.ui.widgets import STRETCH, Button, ElidedLabel, IconLabel, Label, column, quoted_names, row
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
class TestLinks:
    """Where a test's links lead."""

    open_location: Callable[[str, int], object]
    show_span: Callable[[str], object]
    record: Callable[[str], object]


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


def pass_rate(result: CaseResult) -> str:
    if result.data_path:
        return result.tally
    return f"{result.passes:,} of {result.runs:,} runs passed" if result.runs > 1 else ""


def span_of(result: CaseResult, finding: Finding | None = None) -> str | None:
    """Find the step that a finding is about, or else the test's last turn. None if the run is not in the history."""
    if not result.trace_ids:
        return None
    if finding and finding.span_id:
        return finding.span_id
    return result.trace_ids[-1]


class CasePage(QWidget):
    """One test's name, status, findings and links."""

    def __init__(
        self, path: str, case: Case | None, status: TestStatus, stored: StoredResult | None, links_to: TestLinks
    ) -> None:
        super().__init__()
        self._path = path
        self._links_to = links_to
        style = STYLES[status]
        name = ElidedLabel(case.name if case else path, "strong")
        heading = row(IconLabel(style.icon, style.tone), name, STRETCH, Label(style.text, tone=style.tone))
        self._body = column(heading, margins=(14, 11, 14, 12), spacing=5)
        self.setLayout(self._body)
        description = case.source.values.get("description") if case else None
        if description and status not in BAD:  # a failure needs the room
            self._body.addWidget(Label(one_line(description, 400), "muted", wrap=True))
        if stored and status not in ("waiting", "running"):
            self._add_result(stored, status)
        else:
            self._add_links(0, None)
        self._body.addStretch(1)

    def _add_result(self, stored: StoredResult, status: TestStatus) -> None:
        result = stored.result
        add = self._body.addWidget
        facts = [result.manner, moment(stored.time), format_duration(result.seconds)]
        if result.live and result.usage.tokens:
            facts += [f"{format_tokens(result.usage)} tokens", format_cost(result.usage.cost)]
        add(Label(joined(*facts, pass_rate(result)), "small", wrap=True))
        if result.note:
            add(Label(result.note, tone="warning", wrap=True))
        if status == "out of date":
            was = "was stale" if result.status == "stale" else STYLES[result.status].text
            add(Label(f"It {was}, but files have changed since. Run it again.", tone="warning", wrap=True))
        for finding in result.findings[:_SHOWN_FINDINGS]:
            self._add_finding(result, finding)
        if len(result.findings) > _SHOWN_FINDINGS:
            add(Label(f"And {len(result.findings) - _SHOWN_FINDINGS:,} more.", "muted"))
        if not result.findings:
            self._add_links(0, span_of(result))
        for verdict in result.verdicts:
            opinion = f"{verdict.model} judged “{verdict.criterion}” {'met' if verdict.passed else 'not met'}"
            if verdict.score is not None:
                opinion += f", {verdict.score} of 5"
            add(Label(one_line(f"{opinion}: {verdict.reason}", 600), "muted", wrap=True))

    def _add_finding(self, result: CaseResult, finding: Finding) -> None:
        text = FittedText("Failure")
        advice = " If that is intended, record it again." if result.status == "stale" else ""
        text.setPlainText(quoted_names(finding.text[:_SHOWN_CHARS]) + advice)
        self._body.addSpacing(6)
        self._body.addWidget(text)
        self._add_links(finding.line, span_of(result, finding), offers_recording=result.needs_recording)
        if finding.difference:
            box = ValueBox("Difference", finding.difference)
            DifferenceColors(box.text.document())
            self._body.addWidget(box)

    def _add_links(self, line: int, span_id: str | None, *, offers_recording: bool = False) -> None:
        path = self._path
        links_to = self._links_to
        title = one_line(PurePosixPath(path).name, 40) + (f":{line}" if line else "")
        links = [Button(title, "link", on_click=lambda: links_to.open_location(path, line))]
        if span_id:
            links.append(Button("Show in Trace", "link", on_click=lambda: links_to.show_span(span_id)))
        if offers_recording:
            links.append(Button("Record It", "link", on_click=lambda: links_to.record(path)))
            links[-1].setToolTip("Calls the real models")
        self._body.addLayout(row(*links, STRETCH, spacing=10))
