"""Spans as a tree, with usage rolled up."""

from bisect import insort
from collections.abc import Iterable, Iterator
from operator import attrgetter

from studio.journal.records import Span
from studio.journal.usage import NO_USAGE, Usage

_PLACE = attrgetter("rank", "id")


class SpanTree:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.spans: dict[str, Span] = {span.id: span for span in spans}
        self.roots: list[Span] = []
        self._children: dict[str, list[Span]] = {}
        self._totals: dict[str, Usage] = {}
        for span in self.spans.values():
            self._siblings(span).append(span)
        for siblings in self._children.values():
            siblings.sort(key=_PLACE)

    def put(self, span: Span) -> bool:
        """Add a span or update it in place. True when it is new."""
        known = self.spans.get(span.id)
        if known is None:
            self.spans[span.id] = span
            insort(self._siblings(span), span, key=_PLACE)
        else:
            for field in Span.__struct_fields__:
                setattr(known, field, getattr(span, field))
        if span.usage is not None:
            for above in self.ancestors(span):
                self._totals.pop(above.id, None)
        return known is None

    def children(self, span: Span) -> list[Span]:
        return self._children.get(span.id, [])

    def parent_ids(self) -> list[str]:
        return [id for id in self._children if id in self.spans]

    def ancestors(self, span: Span) -> Iterator[Span]:
        """From the parent up to the root."""
        while parent := self.spans.get(span.parent_id or ""):
            yield parent
            span = parent

    def usage(self, span: Span) -> Usage:
        """Of every model call at or below the span."""
        children = self._children.get(span.id)
        if not children:
            return span.usage or NO_USAGE
        total = self._totals.get(span.id)
        if total is None:
            parts = (usage for child in children if (usage := self.usage(child)) is not NO_USAGE)
            total = self._totals[span.id] = sum(parts, NO_USAGE)
        return total

    def walk(self, spans: list[Span] | None = None, depth: int = 0) -> Iterator[tuple[int, Span]]:
        """Each span with its depth, in the order of a trace."""
        for span in self.roots if spans is None else spans:
            yield depth, span
            if children := self.children(span):
                yield from self.walk(children, depth + 1)

    def _siblings(self, span: Span) -> list[Span]:
        parent_id = span.id.rpartition(".")[0]
        return self._children.setdefault(parent_id, []) if parent_id else self.roots


class Forest(SpanTree):
    """Several turns read as one tree. Spans are put into their own turn's tree, and then `note`d here."""

    def __init__(self, trees: dict[str, SpanTree]) -> None:
        """By trace id, in the order of the turns."""
        super().__init__()
        self._trees = trees
        self.note(span for tree in trees.values() for span in tree.spans.values())

    def note(self, spans: Iterable[Span]) -> None:
        self.spans.update((span.id, span) for span in spans)
        self.roots = [root for tree in self._trees.values() for root in tree.roots]

    def children(self, span: Span) -> list[Span]:
        return self._trees[span.trace_id].children(span)

    def parent_ids(self) -> list[str]:
        return [id for tree in self._trees.values() for id in tree.parent_ids() if id in self.spans]

    def usage(self, span: Span) -> Usage:
        return self._trees[span.trace_id].usage(span)
