"""How a step's kind, status, time and usage read, wherever a step is shown."""

import time
from datetime import datetime
from typing import NamedTuple

from studio.core.records import Span
from studio.core.step_path import STEP_START
from studio.traces.outline import time_text
from studio.traces.tree import SpanTree


class StatusStyle(NamedTuple):
    text: str
    icon: str
    tone: str


# Of steps, turns and tasks.
STATUS = {
    "running": StatusStyle("running", "running", "accent"),
    "waiting": StatusStyle("waiting", "question", "warning"),
    "paused": StatusStyle("paused", "pause", "warning"),
    "scheduled": StatusStyle("scheduled", "clock", "muted"),
    "done": StatusStyle("done", "check", "fine"),
    "failed": StatusStyle("failed", "error", "error"),
    "stopped": StatusStyle("stopped", "stop", "muted"),
    "cancelled": StatusStyle("cancelled", "stop", "muted"),
    "interrupted": StatusStyle("interrupted", "warning", "warning"),
    "timed_out": StatusStyle("timed out", "clock", "error"),
    "limited": StatusStyle("limit reached", "warning", "warning"),
    "blocked": StatusStyle("blocked", "blocked", "warning"),
    "denied": StatusStyle("denied", "blocked", "warning"),
    "skipped": StatusStyle("skipped", "blocked", "muted"),
}
_TITLES = {
    "agent": ("Goal", "Answer"),
    "tool": ("Arguments", "Result"),
    "model": ("Request", "Reply"),
    "hook": ("Arguments", "Result"),
}


def span_icon(span: Span) -> tuple[str, str]:
    """Its name and colour: the kind's when all went well, else the status's."""
    return (span.kind, span.kind) if span.status == "done" else STATUS[span.status][1:]


def is_repeat(span: Span) -> bool:
    return span.kind == "hook" and span.name == "step_start" and not span.id.endswith(STEP_START.segment)


def elapsed(tree: SpanTree, span: Span) -> str:
    return time_text(tree, span, time.time())


def titles_of(span: Span) -> tuple[str, str]:
    """Of its input and its output."""
    return ("Message", "Answer") if span.parent_id is None else _TITLES[span.kind]


def moment(seconds: float) -> str:
    """In local time, with the day unless it is today."""
    then = datetime.fromtimestamp(seconds)
    today = datetime.now().date()
    day = f"{then.day} {then:%b}" + ("" if then.year == today.year else f" {then.year}")
    return f"{'today' if then.date() == today else day} {then:%H:%M}"


def joined(*parts: str | None) -> str:
    return " · ".join(filter(None, parts))
