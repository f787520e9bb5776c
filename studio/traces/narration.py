"""A turn's result as JSON, and its progress as lines for a terminal."""

from typing import Any

from msgspec.structs import replace

from studio.core.events import Done, Event, Posted, SpanChanged, SubagentSpawn, TodosChanged, Widget, WidgetShown
from studio.core.records import Span
from studio.core.step_path import depth_of
from studio.core.trace_format import without_failure
from studio.traces.outline import printable, time_text, usage_json
from studio.traces.tree import SpanTree

_TODO_MARKS = {"pending": " ", "in_progress": "~", "done": "x"}


def result_json(done: Done) -> dict[str, Any]:
    fields = without_failure(done)
    del fields["type"]
    return fields | {"usage": usage_json(done.usage)}


class Narrator:
    """Says which agent calls what, one line for each."""

    def __init__(self) -> None:
        self._tree = SpanTree()
        self._spawned: set[str] = set()  # the runs that it has seen from their start
        self._begun: set[str] = set()

    def lines(self, event: Event) -> list[str]:
        match event:
            case SpanChanged(span):
                lines = self._of_span(span)
            case SubagentSpawn():
                self._spawned.add(event.spawn_id)
                lines = []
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
        self._tree.put(replace(span))
        if span.kind != "tool":
            return []
        run = self._tree.spans.get(span.parent_id or "")
        caller = "  " * (depth_of(span.id) // 2) + (run.name if run else "…")
        if span.status == "running" and span.id not in self._begun:
            self._begun.add(span.id)
            return [f"{caller} → {span.name} {span.summary}".rstrip()]
        if span.ended is None:
            return []
        self._begun.discard(span.id)
        # Of a run that was resumed or rerun, it has heard only the last steps.
        is_known = span.status == "done" and all(child.id in self._spawned for child in self._tree.children(span))
        outcome = (time_text(self._tree, span) if is_known else "") or span.status.replace("_", " ")
        return [f"{caller} ← {span.name} ({outcome}) {span.summary}".rstrip()]


def _table(widget: Widget) -> list[str]:
    rows = [widget.columns, *([("" if cell is None else str(cell)) for cell in row] for row in widget.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return [widget.title, *(f"  {line}" for line in cells)]
