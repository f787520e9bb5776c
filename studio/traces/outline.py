"""A trace as lines of text, or as nested JSON."""

from collections.abc import Callable
from typing import Any

from msgspec import to_builtins

from studio.core.records import Span, Turn
from studio.core.steps import ModelCall, Step, Steps
from studio.core.trace_format import detail_json, input_json, output_json
from studio.core.usage import NO_USAGE, Usage, format_cost, format_duration, format_tokens
from studio.store.history import History
from studio.store.journal import JournalReader
from studio.traces.adjustments import adjustments_json
from studio.traces.tree import SpanTree
from studio.util.lazy import lazy_pattern
from studio.util.wording import one_line

_LABEL_WIDTH = 84
_CONTROL = lazy_pattern(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def marks_of(span: Span) -> list[str]:
    """List which of `scripted`, `edited` and `kept` apply to the span."""
    return [mark for mark, is_set in _marks(span).items() if is_set]


def _marks(span: Span) -> dict[str, bool]:
    return {"scripted": span.scripted, "edited": span.edited, "kept": span.reused}


def time_text(tree: SpanTree, span: Span, now: float | None = None) -> str:
    """Format a step's time. Empty for a step that has no time or, without `now`, has not ended."""
    if (now or span.ended) and tree.is_timed(span):
        return format_duration(tree.seconds(span, now))
    return ""


def usage_json(usage: Usage) -> dict[str, Any]:
    fields = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "cost": usage.cost}
    if usage.cached_tokens:
        fields["cached_tokens"] = usage.cached_tokens
    if usage.estimated:
        fields["estimated"] = usage.estimated
    return fields


def printable(text: str) -> str:
    """Replace the control characters through which a model or a tool could drive a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r", ""))


def trace_lines(spans: list[Span]) -> list[str]:
    """Draw a trace as a tree, with columns for time, tokens, cost and id."""
    tree = SpanTree(spans)
    rows: list[tuple[str, str, str, str, str]] = []

    def add(span: Span, branch: str, trunk: str) -> None:
        """Add rows for a span and its descendants. `branch` starts its own row, and `trunk` those below it."""
        marks = marks_of(span)
        if span.status != "done":
            marks.insert(0, span.status.replace("_", " "))
        mark = f" [{', '.join(marks)}]" if marks else ""
        room = max(_LABEL_WIDTH - len(branch) - len(span.name) - len(mark), 20)
        label = printable(f"{branch}{span.name}{mark}  {one_line(span.summary, room)}").rstrip()
        usage = tree.usage(span)
        spent = ("", "") if usage is NO_USAGE else (format_tokens(usage), format_cost(usage.cost))
        rows.append((label, time_text(tree, span), *spent, span.id))
        children = tree.children(span)
        for child in children:
            is_last = child is children[-1]
            add(child, trunk + ("└─ " if is_last else "├─ "), trunk + ("   " if is_last else "│  "))

    for root in tree.roots:
        add(root, "", "")
    width = max((len(label) for label, *_ in rows), default=0)
    rows.insert(0, ("STEP", "TIME", "TOKENS", "COST", "ID"))
    return [f"{label:{width}} {time:>7} {tokens:>7} {cost:>8}  {id_}" for label, time, tokens, cost, id_ in rows]


def span_json(span: Span, usage: Usage, *, input: object, output: object, error: str | None) -> dict[str, Any]:
    """Write the fields that a step has in every JSON trace. The caller says what its reader may see of the payload."""
    return {
        "id": span.id,
        "kind": span.kind,
        "name": span.name,
        "status": span.status,
        "input": input,
        "output": output,
        "error": error,
        "usage": usage_json(usage),
        "started": span.started,
        "ended": span.ended,
        "scripted": span.scripted,
    }


def nested_json(steps: Steps, write_step: Callable[[Step, Usage], dict[str, Any]]) -> dict[str, Any]:
    """Write a turn's steps as a tree, each with its `children`. `write_step` gets a step and its total usage."""
    tree = SpanTree(step.span for step in steps.values())
    by_id = {step.span.id: step for step in steps.values()}

    def node(span: Span) -> dict[str, Any]:
        fields = write_step(by_id[span.id], tree.usage(span))
        fields["children"] = list(map(node, tree.children(span)))
        return fields

    return node(tree.roots[0])


def step_json(step: Step, history: History, usage: Usage) -> dict[str, Any]:
    """Write a whole step, for the project's author. A model call's input is its whole request."""
    fields = span_json(
        step.span,
        usage,
        input=adjustments_json(step) | history.sent_json(step) if isinstance(step, ModelCall) else input_json(step),
        output=output_json(step),
        error=step.failure.full_text if step.failure else None,
    )
    fields |= _marks(step.span)
    fields["detail"] = to_builtins(detail_json(step))
    return fields


def trace_json(journal: JournalReader, turn: Turn) -> dict[str, Any]:
    """Write a whole turn as a tree of steps, for the project's author."""
    steps = journal.steps(turn.id)
    history = History(journal, turn.chat_id)
    history.use(turn, steps)
    return nested_json(steps, lambda step, usage: step_json(step, history, usage))
