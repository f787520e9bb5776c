"""Finding things in a trace. Nothing here reads a payload."""

import operator
from unicodedata import normalize

from msgspec import Struct

from studio.core.records import Span, SpanKind, SpanStatus
from studio.core.step_path import BACKGROUND_CHILD, parent_id_of
from studio.traces.tree import SpanTree

# A stop, a denial and a guard's refusal are decisions, not errors.
ERRORS = frozenset({"failed", "timed_out", "limited", "interrupted"})


def folded(text: str) -> str:
    """Normalise text to the form in which searches compare it."""
    return normalize("NFKC", text).casefold()


class SpanFilter(Struct, frozen=True):
    """What to look for in a trace. A span must meet every part that is set."""

    text: str = ""  # words, each of which is in its name, summary or id
    kinds: frozenset[SpanKind] = frozenset()
    agents: frozenset[str] = frozenset()  # by name: the run itself and its own steps
    statuses: frozenset[SpanStatus] = frozenset()


class Found(Struct):
    """Some of a tree's spans, as a tree of their own."""

    below: dict[str, list[Span]]  # by the id of the span that they stand under; the top ones are under ""
    unmatched: set[str] = set()  # there only as ancestors


class _ContainsWord(dict[str, bool]):
    """Caches, by text, whether it contains one word. Most texts repeat, and folding is slow."""

    def __init__(self, word: str) -> None:
        self._word = word

    def __missing__(self, text: str) -> bool:
        contains = self[text] = self._word in folded(text)
        return contains


def filter_spans(tree: SpanTree, wanted: SpanFilter) -> Found:
    """Find the spans that match, with the ancestors that lead to them.

    It works from the leaves up, one set of siblings at a time. In `run > call > child run`, where only the child run
    matches, all three are listed and the first two are `unmatched`.
    """
    # Part of an id would match nearly anything, so only a whole one counts.
    words = [(_ContainsWord(word), tree.spans.get(word)) for word in folded(wanted.text).split()]
    unmatched: set[str] = set()
    below: dict[str, list[Span]] = {}
    have_listed_child: set[str] = set()  # those with a child that is in `below`
    for parent_id in sorted(["", *tree.parent_ids()], key=len, reverse=True):  # the longest ids are the deepest
        parent = tree.spans.get(parent_id)
        siblings = tree.children(parent) if parent else tree.roots
        spans = siblings
        if wanted.agents and not (parent and parent.kind == "agent" and parent.name in wanted.agents):
            spans = [span for span in spans if span.kind == "agent" and span.name in wanted.agents]
        if wanted.kinds:
            spans = [span for span in spans if span.kind in wanted.kinds]
        if wanted.statuses:
            spans = [span for span in spans if span.status in wanted.statuses]
        for contains, by_id in words:
            spans = [span for span in spans if contains[span.name] or contains[span.summary] or span is by_id]
        if parent_id in have_listed_child:
            matches = {span.id for span in spans}
            spans = [span for span in siblings if span.id in matches or span.id in below]
            unmatched.update(span.id for span in spans if span.id not in matches)
        if spans:
            below[parent_id] = spans[:]
            have_listed_child.add(parent_id_of(parent_id))
    return Found(below, unmatched)


def run_of(tree: SpanTree, span: Span) -> Span | None:
    """Find the agent run that the span is, or is a step of."""
    found: Span | None = span
    while found and found.kind != "agent":
        found = tree.spans.get(parent_id_of(found.id))
    return found


def next_error(tree: SpanTree, after: str | None = None, *, backwards: bool = False) -> Span | None:
    """Find the failed step after the one with the id `after`, in the order of the trace. It wraps around at the end."""
    turn_numbers = {root.id: number for number, root in enumerate(tree.roots)}

    def position(span: Span) -> list[tuple[int, str]]:
        root, *below = reversed([span, *tree.ancestors(span)])
        return [(turn_numbers.get(root.id, 0), ""), *((step.sort_key, step.id) for step in below)]

    positions = {span.id: position(span) for span in tree.spans.values() if span.status in ERRORS}
    if not positions:
        return None
    ahead: list[str] = []
    start = tree.spans.get(after or "")
    if start:
        here = position(start)
        is_ahead = operator.lt if backwards else operator.gt
        ahead = [span_id for span_id, there in positions.items() if is_ahead(there, here)]
    nearest = max if backwards else min
    return tree.spans[nearest(ahead or positions, key=positions.__getitem__)]


def agents_only(tree: SpanTree, found: Found | None = None) -> Found:
    """Reduce the tree, or the `found` part of it, to its runs, each directly under the run that started it."""
    below: dict[str, list[Span]] = {}

    def add(siblings: list[Span], parent_id: str) -> None:
        for span in siblings:
            is_run = span.kind == "agent"
            if is_run:
                below.setdefault(parent_id, []).append(span)
            children = found.below.get(span.id) if found else tree.children(span)
            if children:
                add(children, span.id if is_run else parent_id)

    add(found.below.get("", []) if found else tree.roots, "")
    return Found(below, found.unmatched if found else set())


def critical_path(tree: SpanTree, now: float | None = None) -> set[str]:
    """Find the steps that each turn had to wait for. Speeding up any other would not have ended it sooner.

    Among siblings, take the one that ended last, then the last to end before that one began, and so on. With A at
    0-1 s, and then B at 1-5 s beside C at 1-2 s, the path is B and A.
    """
    now = now or last_moment(tree)
    path = list(tree.roots)
    for parent in path:  # it grows as the loop goes down the tree
        awaited = [span for span in tree.children(parent) if not BACKGROUND_CHILD.ends(span.id)]
        awaited.sort(key=lambda span: (span.ended or now, span.sort_key), reverse=True)
        before = float("inf")
        for span in awaited:
            if (span.ended or now) <= before and span.status != "skipped":
                path.append(span)
                before = span.started
    return {span.id for span in path}


def last_moment(tree: SpanTree) -> float:
    """Find the latest time in the trace, which stands for the end of a step that is still open."""
    return max((span.ended or span.started for span in tree.spans.values()), default=0.0)
