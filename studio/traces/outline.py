"""A trace as lines of text, or as nested JSON."""

import re
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from studio.core.records import Span, Step, Turn
from studio.core.step_path import key_of
from studio.core.usage import NO_USAGE, Usage, format_cost, format_duration, format_tokens
from studio.store.history import History
from studio.store.journal import Journal
from studio.traces.tree import SpanTree
from studio.util.wording import one_line

_LABEL_WIDTH = 84
_MARKS = ("scripted", "edited", "kept")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def marks_of(span: Span) -> list[str]:
    return [mark for mark in _MARKS if getattr(span, mark)]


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
        "input": asdict(history.sent(step)) if span.kind == "model" else step.input,
        "output": step.output,
        "error": step.detail.cause or step.detail.error,
        "usage": usage_json(usage),
        "started": span.started,
        "ended": span.ended,
        **{mark: getattr(span, mark) for mark in _MARKS},
        "detail": to_builtins(step.detail),
    }


def trace_json(journal: Journal, turn: Turn) -> dict[str, Any]:
    steps, history = journal.steps(turn.id), History(journal, turn.chat_id)
    history.use(turn, steps)
    tree = SpanTree(step.span for step in steps.values())

    def node(span: Span) -> dict[str, Any]:
        children = [node(child) for child in tree.children(span)]
        return step_json(steps[key_of(span.id)], history, tree.usage(span)) | {"children": children}

    return node(tree.roots[0])
