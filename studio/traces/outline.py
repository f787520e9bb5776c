"""A trace as lines of text, or as nested JSON."""

import re
from typing import Any

from msgspec import to_builtins

from studio.core.records import Span, Turn
from studio.core.steps import ModelCall, Step
from studio.core.trace_format import detail_json, input_json, output_json
from studio.core.usage import NO_USAGE, Usage, format_cost, format_duration, format_tokens
from studio.store.history import History
from studio.store.journal import JournalReader
from studio.traces.tree import SpanTree
from studio.util.wording import one_line

_LABEL_WIDTH = 84
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def marks_of(span: Span) -> list[str]:
    return [mark for mark, is_set in _marks(span).items() if is_set]


def _marks(span: Span) -> dict[str, bool]:
    return {"scripted": span.scripted, "edited": span.edited, "kept": span.reused}


def time_text(tree: SpanTree, span: Span, now: float | None = None) -> str:
    """Empty for a step that has no time or, without `now`, has not ended."""
    return format_duration(tree.seconds(span, now)) if (now or span.ended) and tree.is_timed(span) else ""


def usage_json(usage: Usage) -> dict[str, Any]:
    return {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens, "cost": usage.cost} | {
        name: value for name, value in (("cached_tokens", usage.cached_tokens), ("estimated", usage.estimated)) if value
    }


def printable(text: str) -> str:
    """Without the control characters through which a model or a tool could drive a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r", ""))


def trace_lines(spans: list[Span]) -> list[str]:
    tree = SpanTree(spans)
    rows: list[tuple[str, str, str, str, str]] = []

    def add(span: Span, branch: str, trunk: str) -> None:
        marks = [span.status.replace("_", " ")] * (span.status != "done") + marks_of(span)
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
    width = max((len(row[0]) for row in rows), default=0)
    rows.insert(0, ("STEP", "TIME", "TOKENS", "COST", "ID"))
    return [f"{label:{width}} {time:>7} {tokens:>7} {cost:>8}  {id_}" for label, time, tokens, cost, id_ in rows]


def step_json(step: Step, history: History, usage: Usage) -> dict[str, Any]:
    """A model call's input is the whole request as it was sent."""
    span = step.span
    return {
        "id": span.id,
        "kind": span.kind,
        "name": span.name,
        "status": span.status,
        "input": history.sent(step).as_json() if isinstance(step, ModelCall) else input_json(step),
        "output": output_json(step),
        "error": step.failure.full_text if step.failure else None,
        "usage": usage_json(usage),
        "started": span.started,
        "ended": span.ended,
        **_marks(span),
        "detail": to_builtins(detail_json(step)),
    }


def trace_json(journal: JournalReader, turn: Turn) -> dict[str, Any]:
    steps, history = journal.steps(turn.id), History(journal, turn.chat_id)
    history.use(turn, steps)
    tree = SpanTree(step.span for step in steps.values())

    def node(span: Span) -> dict[str, Any]:
        children = [node(child) for child in tree.children(span)]
        return step_json(steps[span.path], history, tree.usage(span)) | {"children": children}

    return node(tree.roots[0])
