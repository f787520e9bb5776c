"""Finding things in a trace. Nothing here reads a payload."""

from unicodedata import normalize

from msgspec import Struct

from studio.core.records import Span, SpanKind, SpanStatus
from studio.core.step_path import BACKGROUND_CHILD, parent_id_of
from studio.traces.tree import SpanTree

# A stop, a denial and a guard's refusal are decisions, not errors.
ERRORS = frozenset({"failed", "timed_out", "limited", "interrupted"})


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
    """Some of a tree's spans, as a tree of their own."""

    below: dict[str, list[Span]]  # by the id of the span that they stand under; the top ones are under ""
    unmatched: set[str] = set()  # there only as ancestors


class _Holding(dict[str, bool]):
    """Whether a text holds the word. Most texts repeat, and folding is slow."""

    def __init__(self, word: str) -> None:
        self._word = word

    def __missing__(self, text: str) -> bool:
        holds = self[text] = self._word in folded(text)
        return holds


def filter_spans(tree: SpanTree, wanted: SpanFilter) -> Found:
    # Part of an id would match nearly anything, so only a whole one counts.
    words = [(_Holding(word), tree.spans.get(word)) for word in folded(wanted.text).split()]
    unmatched: set[str] = set()
    below: dict[str, list[Span]] = {}
    leading_on: set[str] = set()  # those with a child that is in `below`
    for above in sorted(["", *tree.parent_ids()], key=len, reverse=True):  # the longest ids are the deepest
        parent = tree.spans.get(above)
        spans = siblings = tree.children(parent) if parent else tree.roots
        if wanted.agents and not (parent and parent.kind == "agent" and parent.name in wanted.agents):
            spans = [span for span in spans if span.kind == "agent" and span.name in wanted.agents]
        if wanted.kinds:
            spans = [span for span in spans if span.kind in wanted.kinds]
        if wanted.statuses:
            spans = [span for span in spans if span.status in wanted.statuses]
        for holds, by_id in words:
            spans = [span for span in spans if holds[span.name] or holds[span.summary] or span is by_id]
        if above in leading_on:
            matches = {span.id for span in spans}
            spans = [span for span in siblings if span.id in matches or span.id in below]
            unmatched.update(span.id for span in spans if span.id not in matches)
        if spans:
            below[above] = spans[:]
            leading_on.add(parent_id_of(above))
    return Found(below, unmatched)


def run_of(tree: SpanTree, span: Span) -> Span | None:
    """The agent run that the span is, or is a step of."""
    found: Span | None = span
    while found and found.kind != "agent":
        found = tree.spans.get(parent_id_of(found.id))
    return found


def next_error(tree: SpanTree, after: str | None = None, *, backwards: bool = False) -> Span | None:
    """In the order of the trace, going round at its end."""
    roots = {root.id: number for number, root in enumerate(tree.roots)}

    def place(span: Span) -> list[tuple[int, str]]:
        root, *below = reversed([span, *tree.ancestors(span)])
        return [(roots.get(root.id, 0), ""), *((step.sort_key, step.id) for step in below)]

    places = [(place(span), span.id) for span in tree.spans.values() if span.status in ERRORS]
    if not places:
        return None
    if start := tree.spans.get(after or ""):
        here = place(start)
        places = [each for each in places if (each[0] < here if backwards else each[0] > here)] or places
    return tree.spans[(max if backwards else min)(places)[1]]


def agents_only(tree: SpanTree, found: Found | None = None) -> Found:
    """Each run, of all or of those `found`, directly under the run that started it."""
    below: dict[str, list[Span]] = {}

    def add(siblings: list[Span], above: str) -> None:
        for span in siblings:
            if is_run := span.kind == "agent":
                below.setdefault(above, []).append(span)
            if children := found.below.get(span.id) if found else tree.children(span):
                add(children, span.id if is_run else above)

    add(found.below.get("", []) if found else tree.roots, "")
    return Found(below, found.unmatched if found else set())


def critical_path(tree: SpanTree, now: float | None = None) -> set[str]:
    """The steps that each turn had to wait for: speeding up any other would not have ended it sooner."""
    now = now or last_moment(tree)
    path = list(tree.roots)
    for parent in path:
        awaited = [span for span in tree.children(parent) if not BACKGROUND_CHILD.ends(span.id)]
        awaited.sort(key=lambda span: (span.ended or now, span.sort_key), reverse=True)
        before = float("inf")
        for span in awaited:
            if (span.ended or now) <= before and span.status != "skipped":
                path.append(span)
                before = span.started
    return {span.id for span in path}


def last_moment(tree: SpanTree) -> float:
    """Stands for the end of a step that is still open."""
    return max((span.ended or span.started for span in tree.spans.values()), default=0.0)
