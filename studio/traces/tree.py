"""Spans as a tree, with usage and time rolled up."""

from bisect import insort
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter

from studio.core.records import Span
from studio.core.step_path import BACKGROUND_CHILD, id_beside, parent_id_of
from studio.core.usage import NO_USAGE, Usage
from studio.traces.timing import Interval, IntervalSet, is_work

_SIBLING_ORDER = attrgetter("sort_key", "id")
_ALL = ""  # in place of a span's id: the whole tree, with its background tasks


class SpanTree:
    """The spans of a turn as a tree. It caches each span's usage and time, and updates them as spans arrive."""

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
            siblings.sort(key=_SIBLING_ORDER)

    def put(self, span: Span) -> bool:
        """Add a span or update it in place. True when it is new."""
        known = self.spans.get(span.id)
        # A step's time also ends when it gains a child, which takes over.
        counted = None
        if self._worked:
            affected = known or self.spans.get(span.parent_id or "")
            counted = self._work_interval(affected) if affected else None
        if known is None:
            self.spans[span.id] = span
            insort(self._siblings(span), span, key=_SIBLING_ORDER)
        else:
            for field in Span.__struct_fields__:
                setattr(known, field, getattr(span, field))
        if span.usage is not None:
            for ancestor in self.ancestors(span):
                self._totals.pop(ancestor.id, None)
        self._update_time(known or span, counted)
        return known is None

    def children(self, span: Span) -> list[Span]:
        return self._children.get(span.id, [])

    def parent_ids(self) -> list[str]:
        return [id for id in self._children if id in self.spans]

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Yield the spans from the parent up to the root."""
        while parent := self.spans.get(span.parent_id or ""):
            yield parent
            span = parent

    def usage(self, span: Span) -> Usage:
        """Add up the usage of every model call at or below the span."""
        children = self._children.get(span.id)
        if not children:
            return span.usage or NO_USAGE
        total = self._totals.get(span.id)
        if total is None:
            parts = [usage for usage in map(self.usage, children) if usage is not NO_USAGE]
            total = sum(parts, NO_USAGE)
            self._totals[span.id] = total
        return total

    def seconds(self, span: Span, now: float | None = None) -> float:
        """Give the span's time, as `timing` defines it.

        Steps that are still at work count up to `now`, if that is given.
        """
        if span.id not in self._children:
            start, end = self._work_interval(span, now) or (0.0, 0.0)
            return end - start
        worked = self.worked(span)
        if now and (since := self.busy_since(span)):
            return worked.before(since) + max(now - since, 0.0)
        return worked.seconds

    def is_timed(self, span: Span) -> bool:
        """Whether the span has a time to show.

        A step that only waits, never began, or has nothing under it to take time has none.
        """
        return self.seconds(span) > 0 or self.busy_since(span) is not None or self._work_interval(span) is not None

    def worked(self, span: Span | None = None) -> IntervalSet:
        """Find when the ended steps were at work: those that the span waits for or, without a span, all."""
        key = span.id if span else _ALL
        known = self._worked.get(key)
        if known is None:
            intervals: list[Interval] = []
            for step in self._awaited(span):
                if step.id in self._children:
                    intervals += self.worked(step)
                elif interval := self._work_interval(step):
                    intervals.append(interval)
            known = self._worked[key] = IntervalSet(intervals)
        return known

    def reused_seconds(self, span: Span) -> float:
        """Give the part of the span's time that a rerun copied from its original."""
        steps = [span]
        for step in steps:  # it grows as the loop goes down the tree
            steps += self._awaited(step)
        return IntervalSet(filter(None, (self._work_interval(step) for step in steps if step.reused))).seconds

    def busy_since(self, span: Span | None = None) -> float | None:
        """Find when the oldest step that is still at work began, in the span or anywhere."""
        if self._busy is None:
            self._busy = {}
            for step in self._running.values():
                interval = self._work_interval(step, step.started) if step.ended is None else None
                if interval:
                    start, _ = interval
                    for key in (step.id, *self._waiting_for(step)):
                        self._busy[key] = min(self._busy.get(key, start), start)
        return self._busy.get(span.id if span else _ALL)

    def walk(self, spans: list[Span] | None = None, depth: int = 0) -> Iterator[tuple[int, Span]]:
        """Yield each span with its depth, in the order of a trace."""
        if spans is None:
            spans = self.roots
        for span in spans:
            yield depth, span
            if children := self.children(span):
                yield from self.walk(children, depth + 1)

    def _work_interval(self, span: Span, now: float | None = None) -> Interval | None:
        """Find when a model call, hook or tool was at work. None for any other step."""
        start = span.started
        end = span.ended or (now if span.status == "running" else None)
        if end is None or span.id in self._children or not is_work(span):
            return None
        # A call that a rerun edits is on record before its approval.
        if span.edited and (approval := self.spans.get(id_beside(span.id, "approval"))):
            start = max(start, approval.ended or end)
        return start, end if end > start else start

    def _awaited(self, span: Span | None) -> list[Span]:
        """List the children that the span waits for or, without a span, the steps that no span of this tree waits
        for.
        """
        if span:
            children = self._children.get(span.id, [])
            return [] if children and BACKGROUND_CHILD.ends(children[0].id) else children
        unawaited = list(self.roots)
        for parent_id, children in self._children.items():
            if parent_id not in self.spans or BACKGROUND_CHILD.ends(children[0].id):
                unawaited += children
        return unawaited

    def _waiting_for(self, span: Span) -> Iterator[str]:
        """Yield the keys of the totals that the span's time counts toward. A background task's stops at its own run."""
        yield _ALL
        for ancestor in self.ancestors(span):
            yield ancestor.id
            if BACKGROUND_CHILD.ends(ancestor.id):
                return

    def _update_time(self, span: Span, counted: Interval | None) -> None:
        """Update the cached times after a span changed.

        `counted` is the interval that they held for it. A live turn may have a hundred thousand steps, so the time of
        one that ends is added to what is known.
        """
        self._busy = None
        if span.status == "running":
            self._running[span.id] = span
        else:
            self._running.pop(span.id, None)
        if counted and counted != self._work_interval(span):
            self._worked.clear()
        elif self._worked and (interval := self._work_interval(span)):
            for key in self._worked.keys() & self._waiting_for(span):
                self._worked[key].add(*interval)

    def _siblings(self, span: Span) -> list[Span]:
        parent_id = parent_id_of(span.id)
        return self._children.setdefault(parent_id, []) if parent_id else self.roots


class Forest(SpanTree):
    """Several turns read as one tree. Spans are put into their own turn's tree, and then `note`d here."""

    def __init__(self, trees: dict[str, SpanTree]) -> None:
        """Join the trees, which are given by trace id in the order of the turns."""
        super().__init__()
        self._trees = trees
        self.note(chain.from_iterable(tree.spans.values() for tree in trees.values()))

    def note(self, spans: Iterable[Span]) -> None:
        """Take in spans that were put into one of the trees."""
        self.spans.update((span.id, span) for span in spans)
        self.roots = list(chain.from_iterable(tree.roots for tree in self._trees.values()))

    def children(self, span: Span) -> list[Span]:
        return self._trees[span.trace_id].children(span)

    def parent_ids(self) -> list[str]:
        parent_ids = chain.from_iterable(tree.parent_ids() for tree in self._trees.values())
        return [id for id in parent_ids if id in self.spans]

    def usage(self, span: Span) -> Usage:
        return self._trees[span.trace_id].usage(span)

    def seconds(self, span: Span, now: float | None = None) -> float:
        return self._trees[span.trace_id].seconds(span, now)

    def is_timed(self, span: Span) -> bool:
        return self._trees[span.trace_id].is_timed(span)
