"""Finding things in a trace. Nothing here reads a payload."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Literal
from unicodedata import normalize

from msgspec import Struct

from studio.journal.places import BACKGROUND_CHILD
from studio.journal.records import Span, SpanKind, SpanStatus
from studio.journal.tree import SpanTree
from studio.journal.usage import NO_USAGE, Usage

# A stop, a denial and a guard's refusal are decisions, not errors.
ERRORS = frozenset({"failed", "timed_out", "limited", "interrupted"})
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
        spans = [span for span in spans if word in folded(f"{span.name} {span.summary}") or word == span.id]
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

    def place(span: Span) -> list[int]:
        root, *below = reversed([span, *tree.ancestors(span)])
        # Siblings may share a rank; the tree then keeps them in the order in which they came.
        return [roots.get(root.id, 0), *(number for step in below for number in (step.rank, arrival[step.id]))]

    errors = [span for span in tree.spans.values() if span.status in ERRORS]
    if not errors:
        return None
    arrival = dict(zip(tree.spans, range(len(tree.spans)), strict=True))
    places = [(place(span), span.id) for span in errors]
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
    name: str
    calls: int = 0
    failures: int = 0
    seconds: float = 0.0
    usage: Usage = NO_USAGE


def summarise(tree: SpanTree, kind: Literal["agent", "tool"], now: float | None = None) -> list[Summary]:
    """One for each agent or tool, the slowest first.

    Time and usage belong to the nearest run or call above them, so an agent's leave out its sub-agents', and a
    hand-off's leave out those of the tools called below it.
    """
    now = now or last_moment(tree)
    summaries: dict[str, Summary] = {}
    usages: defaultdict[str, list[Usage]] = defaultdict(list)

    def visit(siblings: list[Span], owner: Span | None, nested: list[Span]) -> None:
        for span in siblings:
            children = tree.children(span)
            if span.kind == kind:
                nested.append(span)
                summary = summaries.get(span.name) or summaries.setdefault(span.name, Summary(span.name))
                summary.calls += span.status != "skipped"
                summary.failures += span.status in ERRORS
                below: list[Span] = []
                if children:
                    visit(children, span, below)
                summary.seconds += _own_seconds(span, below, now)
            elif children:
                visit(children, owner, nested)
            elif span.usage and owner:
                usages[owner.name].append(span.usage)

    visit(tree.roots, None, [])
    for name, spent in usages.items():
        summaries[name].usage = sum(spent, NO_USAGE)
    return sorted(summaries.values(), key=lambda summary: (-summary.seconds, summary.name))


def _own_seconds(span: Span, nested: list[Span], now: float) -> float:
    """The time during which none of the nested spans, which may overlap, was at work."""
    reached, end = span.started, span.ended or now
    if not nested:
        return end - reached
    busy = sorted((each.started, each.ended or now) for each in nested if _BACKGROUND not in each.id[len(span.id) :])
    own = 0.0
    for started, ended in chain(busy, [(end, end)]):
        own += max(min(started, end) - reached, 0)
        reached = max(reached, ended)
    return own
