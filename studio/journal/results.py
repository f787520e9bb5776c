"""A turn's result as JSON, and its progress as lines for a terminal."""

from typing import Any

from msgspec import to_builtins

from studio.journal.events import Done, Event, Posted, SpanChanged, TodosChanged, Widget, WidgetShown
from studio.journal.outline import printable, usage_json
from studio.journal.records import Span
from studio.journal.usage import format_duration

_TODO_MARKS = {"pending": " ", "in_progress": "~", "done": "x"}


def result_json(done: Done) -> dict[str, Any]:
    fields: dict[str, Any] = to_builtins(done)
    del fields["type"]
    return fields | {"usage": usage_json(done.usage)}


class Narrator:
    """Says which agent calls what, one line for each."""

    def __init__(self) -> None:
        self._agents: dict[str, str] = {}
        self._begun: set[str] = set()

    def lines(self, event: Event) -> list[str]:
        match event:
            case SpanChanged(span):
                lines = self._of_span(span)
            case TodosChanged(todos):
                lines = [f"  [{_TODO_MARKS[todo.status]}] {todo.content}" for todo in todos]
            case WidgetShown(_, widget):
                lines = _table(widget)
            case Posted(post):
                lines = [f"── {post.message}", post.answer or post.error or ""]
            case _:
                lines = []
        return [printable(line) for line in lines]

    def _of_span(self, span: Span) -> list[str]:
        if span.kind == "agent":
            self._agents[span.id] = span.name
        if span.kind != "tool":
            return []
        caller = "  " * (span.id.count(".") // 2) + self._agents.get(span.parent_id or "", "…")
        if span.status == "running" and span.id not in self._begun:
            self._begun.add(span.id)
            return [f"{caller} → {span.name} {span.summary}".rstrip()]
        if span.ended is None:
            return []
        self._begun.discard(span.id)
        outcome = format_duration(span.ended - span.started) if span.status == "done" else span.status.replace("_", " ")
        return [f"{caller} ← {span.name} ({outcome}) {span.summary}".rstrip()]


def _table(widget: Widget) -> list[str]:
    rows = [widget.columns, *([("" if cell is None else str(cell)) for cell in row] for row in widget.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return [widget.title, *(f"  {line}" for line in cells)]
