"""Finding things in a trace. Nothing here reads a payload."""

from collections.abc import Iterable
from functools import cache
from typing import Literal
from unicodedata import normalize

from msgspec import Struct

from studio.journal.places import BACKGROUND_CHILD
from studio.journal.records import Span, SpanKind, SpanStatus
from studio.journal.tree import SpanTree
from studio.journal.usage import NO_USAGE, Usage

# A stop, a denial and a guard's refusal are decisions, not errors.
ERRORS = frozenset({"failed", "timed_out", "limited", "interrupted"})
QUESTIONS = ("ask_user", "approval")
PAUSING = frozenset((*QUESTIONS, "run_subtask", "delegate_task", "answer_subagent"))  # these wait, and do no work
_IDLE = frozenset({"waiting", "paused"})
_CUT_OFF = frozenset({"stopped", "interrupted"})  # at a breakpoint, such a step's time is that of the pause
_BACKGROUND = f".{BACKGROUND_CHILD.segment}"

Row = tuple[int, Span]  # with its depth


def folded(text: str) -> str:
    """The form in which searches compare text."""
    return normalize("NFKC", text).casefold()


class SpanFilter(Struct, frozen=True):
    """A span must meet every part that is set."""

    text: str = ""  # words, each of which is in its name, summary or id
    kinds: frozenset[SpanKind] = frozenset()
    agents: frozenset[str] = frozenset()  # by name: the run itself and its own steps
    statuses: frozenset[SpanStatus] = frozenset()


class Found(Struct):
    rows: list[Row]  # the matches and their ancestors, in the order of the trace
    matches: set[str]


def filter_spans(tree: SpanTree, wanted: SpanFilter) -> Found:
    spans: Iterable[Span] = tree.spans.values()
    if wanted.kinds:
        spans = [span for span in spans if span.kind in wanted.kinds]
    if wanted.statuses:
        spans = [span for span in spans if span.status in wanted.statuses]
    for word in folded(wanted.text).split():
        # Part of an id would match nearly anything, so only a whole one counts.
        holds = cache(lambda text, word=word: word in folded(text))  # names and summaries repeat
        spans = [span for span in spans if holds(span.name) or holds(span.summary) or word == span.id]
    if wanted.agents:
        spans = [span for span in spans if (run := run_of(tree, span)) and run.name in wanted.agents]
    matches = {span.id for span in spans}
    shown = set(matches)
    for span_id in matches:
        while (span_id := span_id.rpartition(".")[0]) and span_id not in shown:
            shown.add(span_id)
    rows: list[Row] = []

    def add(siblings: list[Span], depth: int) -> None:
        for span in siblings:
            if span.id in shown:
                rows.append((depth, span))
                if children := tree.children(span):
                    add(children, depth + 1)

    add(tree.roots, 0)
    return Found(rows, matches)


def run_of(tree: SpanTree, span: Span) -> Span | None:
    """The agent run that the span is, or is a step of."""
    found: Span | None = span
    while found and found.kind != "agent":
        found = tree.spans.get(found.id.rpartition(".")[0])
    return found


def next_error(tree: SpanTree, after: str | None = None, *, backwards: bool = False) -> Span | None:
    """In the order of the trace, going round at its end."""
    roots = {root.id: number for number, root in enumerate(tree.roots)}

    def place(span: Span) -> list[tuple[int, str]]:
        root, *below = reversed([span, *tree.ancestors(span)])
        return [(roots.get(root.id, 0), ""), *((step.rank, step.id) for step in below)]

    places = [(place(span), span.id) for span in tree.spans.values() if span.status in ERRORS]
    if not places:
        return None
    if start := tree.spans.get(after or ""):
        here = place(start)
        places = [each for each in places if (each[0] < here if backwards else each[0] > here)] or places
    return tree.spans[(max if backwards else min)(places)[1]]


def agents_only(tree: SpanTree) -> list[Row]:
    """Each run, one level below the run that started it."""
    rows: list[Row] = []

    def add(siblings: list[Span], depth: int) -> None:
        for span in siblings:
            if is_run := span.kind == "agent":
                rows.append((depth, span))
            if children := tree.children(span):
                add(children, depth + is_run)

    add(tree.roots, 0)
    return rows


def critical_path(tree: SpanTree, now: float | None = None) -> set[str]:
    """The steps that each turn had to wait for: speeding up any other would not have ended it sooner."""
    now = now or last_moment(tree)
    path = list(tree.roots)
    for parent in path:
        awaited = [span for span in tree.children(parent) if not span.id.endswith(_BACKGROUND)]
        awaited.sort(key=lambda span: (span.ended or now, span.rank), reverse=True)
        before = float("inf")
        for span in awaited:
            if (span.ended or now) <= before and span.status != "skipped":
                path.append(span)
                before = span.started
    return {span.id for span in path}


def last_moment(tree: SpanTree) -> float:
    """Stands for the end of a step that is still open."""
    return max((span.ended or span.started for span in tree.spans.values()), default=0.0)


class Summary(Struct):
    kind: Literal["agent", "tool"]
    name: str
    calls: int = 0
    failures: int = 0
    seconds: float = 0.0
    usage: Usage = NO_USAGE


def summarise(tree: SpanTree, now: float | None = None) -> list[Summary]:
    """One for each agent, then one for each tool, the slowest first.

    The time and usage of each model call, hook and tool belong to the nearest run and the nearest call. So an agent's
    leave out its sub-agents', a hand-off's leave out those of the tools called below it, and no wait counts.
    """
    agents: dict[str, Summary] = {}
    tools: dict[str, Summary] = {}
    children_of, nobody = tree.children, Summary("tool", "")

    def visit(siblings: list[Span], run: Summary, call: Summary) -> None:
        for span in siblings:
            kind, name, status, own = span.kind, span.name, span.status, call
            if kind == "tool":
                own = tools.get(name) or tools.setdefault(name, Summary("tool", name))
            elif kind == "agent":
                own = agents.get(name) or agents.setdefault(name, Summary("agent", name))
            if kind == own.kind:
                own.calls += status != "skipped"
                own.failures += status in ERRORS
            if kind == "agent":
                visit(children_of(span), own, call)
            elif kind == "tool" and (children := children_of(span)):
                visit(children, run, own)
            else:
                if name not in PAUSING and status not in _IDLE and not (span.held and status in _CUT_OFF):
                    seconds = (span.ended or now or span.started) - span.started
                    run.seconds += seconds
                    own.seconds += seconds
                if span.usage:
                    run.usage += span.usage
                    own.usage += span.usage

    visit(tree.roots, nobody, nobody)
    return sorted([*agents.values(), *tools.values()], key=lambda each: (each.kind, -each.seconds, each.name))
