"""How a step's kind, status, time and usage read, wherever a step is shown."""

import time
from datetime import datetime
from typing import NamedTuple

from studio.core.records import Span
from studio.core.step_path import STEP_START
from studio.traces.outline import time_text
from studio.traces.tree import SpanTree


class StatusStyle(NamedTuple):
    """How a status is shown: its word, its icon, and the theme token of its colour."""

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
    """The name and colour of a step's icon: its kind's when all went well, or else its status's."""
    if span.status == "done":
        return span.kind, span.kind
    style = STATUS[span.status]
    return style.icon, style.tone


def is_repeat(span: Span) -> bool:
    """Whether a step is a repeated call of the `step_start` hook."""
    return span.kind == "hook" and span.name == "step_start" and not span.id.endswith(STEP_START.segment)


def elapsed(tree: SpanTree, span: Span) -> str:
    """How long a step took, or has taken so far, as text."""
    return time_text(tree, span, time.time())


def titles_of(span: Span) -> tuple[str, str]:
    """The headings of a step's input and of its output."""
    return ("Message", "Answer") if span.parent_id is None else _TITLES[span.kind]


def moment(seconds: float) -> str:
    """A time as local text, such as `today 14:05` or `3 Mar 09:30`. Another year than this one is added."""
    then = datetime.fromtimestamp(seconds)
    today = datetime.now().date()
    day = f"{then.day} {then:%b}" + ("" if then.year == today.year else f" {then.year}")
    return f"{'today' if then.date() == today else day} {then:%H:%M}"


def joined(*parts: str | None) -> str:
    """Join the parts that are not empty with a middle dot."""
    return " · ".join(filter(None, parts))
