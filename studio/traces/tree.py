"""Spans as a tree, with usage and time rolled up."""

from bisect import insort
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter

from studio.core.records import Span
from studio.core.step_path import BACKGROUND_CHILD, id_beside, parent_id_of
from studio.core.usage import NO_USAGE, Usage
from studio.traces.timing import IntervalSet, Stretch, is_work

_PLACE = attrgetter("sort_key", "id")
_ALL = ""  # in place of a span's id: the whole tree, with its background tasks


class SpanTree:
    def __init__(self, spans: Iterable[Span] = ()) -> None:
        self.spans: dict[str, Span] = {span.id: span for span in spans}
        self.roots: list[Span] = []
        self._children: dict[str, list[Span]] = {}
        self._totals: dict[str, Usage] = {}
        self._worked: dict[str, IntervalSet] = {}  # by the steps that have ended
        self._running = {span.id: span for span in self.spans.values() if span.status == "running"}
        self._busy: dict[str, float] | None = None  # since when the steps that have not ended are at work
        for span in self.spans.values():
            self._siblings(span).append(span)
        for siblings in self._children.values():
            siblings.sort(key=_PLACE)

    def put(self, span: Span) -> bool:
        """Add a span or update it in place. True when it is new."""
        known = self.spans.get(span.id)
        # A step's time also ends when it gains a child, which takes over.
        counting = (known or self.spans.get(span.parent_id or "")) if self._worked else None
        counted = self._stretch(counting) if counting else None
        if known is None:
            self.spans[span.id] = span
            insort(self._siblings(span), span, key=_PLACE)
        else:
            for field in Span.__struct_fields__:
                setattr(known, field, getattr(span, field))
        if span.usage is not None:
            for above in self.ancestors(span):
                self._totals.pop(above.id, None)
        self._follow_time(known or span, counted)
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

    def seconds(self, span: Span, now: float | None = None) -> float:
        """Its time, as `timing` defines it. The steps that are still at work count up to `now`, if that is given."""
        if span.id not in self._children:
            start, end = self._stretch(span, now) or (0.0, 0.0)
            return end - start
        worked = self.worked(span)
        since = now and self.busy_since(span)
        return worked.before(since) + max(now - since, 0.0) if now and since else worked.seconds

    def is_timed(self, span: Span) -> bool:
        """False for a step that only waits, never began, or has nothing under it to take time."""
        return self.seconds(span) > 0 or self.busy_since(span) is not None or self._stretch(span) is not None

    def worked(self, span: Span | None = None) -> IntervalSet:
        """When the steps that have ended were at work: those that the span waits for, or all."""
        key = span.id if span else _ALL
        if (known := self._worked.get(key)) is None:
            stretches: list[Stretch] = []
            for step in self._awaited(span):
                if step.id in self._children:
                    stretches += self.worked(step)
                elif stretch := self._stretch(step):
                    stretches.append(stretch)
            known = self._worked[key] = IntervalSet(stretches)
        return known

    def reused_seconds(self, span: Span) -> float:
        """The part of its time that a rerun copied from its original."""
        steps = [span]
        for step in steps:
            steps += self._awaited(step)
        return IntervalSet(filter(None, (self._stretch(step) for step in steps if step.reused))).seconds

    def busy_since(self, span: Span | None = None) -> float | None:
        """When the oldest of the steps that are at work in the span, or anywhere, began."""
        if self._busy is None:
            self._busy = {}
            for step in self._running.values():
                if step.ended is None and (stretch := self._stretch(step, step.started)):
                    for key in (step.id, *self._waiting_for(step)):
                        self._busy[key] = min(self._busy.get(key, stretch[0]), stretch[0])
        return self._busy.get(span.id if span else _ALL)

    def walk(self, spans: list[Span] | None = None, depth: int = 0) -> Iterator[tuple[int, Span]]:
        """Each span with its depth, in the order of a trace."""
        for span in self.roots if spans is None else spans:
            yield depth, span
            if children := self.children(span):
                yield from self.walk(children, depth + 1)

    def _stretch(self, span: Span, now: float | None = None) -> Stretch | None:
        """When a model call, hook or tool was at work."""
        start, end = span.started, span.ended or (now if span.status == "running" else None)
        if end is None or span.id in self._children or not is_work(span):
            return None
        # A call that a rerun edits is on record before its approval.
        if span.edited and (approval := self.spans.get(id_beside(span.id, "approval"))):
            start = max(start, approval.ended or end)
        return start, end if end > start else start

    def _awaited(self, span: Span | None) -> list[Span]:
        """The children that the span waits for; without one, the steps that no span of this tree waits for."""
        if span:
            children = self._children.get(span.id, [])
            return [] if children and BACKGROUND_CHILD.ends(children[0].id) else children
        apart = (
            steps for id, steps in self._children.items() if id not in self.spans or BACKGROUND_CHILD.ends(steps[0].id)
        )
        return [*self.roots, *chain.from_iterable(apart)]

    def _waiting_for(self, span: Span) -> Iterator[str]:
        yield _ALL
        for above in self.ancestors(span):
            yield above.id
            if BACKGROUND_CHILD.ends(above.id):
                return

    def _follow_time(self, span: Span, counted: Stretch | None) -> None:
        """A live turn may have a hundred thousand steps, so the time of one that ends is added to what is known."""
        self._busy = None
        if span.status == "running":
            self._running[span.id] = span
        else:
            self._running.pop(span.id, None)
        if counted and counted != self._stretch(span):
            self._worked.clear()
        elif self._worked and (stretch := self._stretch(span)):
            for key in self._worked.keys() & self._waiting_for(span):
                self._worked[key].add(*stretch)

    def _siblings(self, span: Span) -> list[Span]:
        parent_id = parent_id_of(span.id)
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

    def seconds(self, span: Span, now: float | None = None) -> float:
        return self._trees[span.trace_id].seconds(span, now)

    def is_timed(self, span: Span) -> bool:
        return self._trees[span.trace_id].is_timed(span)
