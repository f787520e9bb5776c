"""Two turns side by side."""

from collections.abc import Hashable
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from studio.errors import StudioError
from studio.journal import places
from studio.journal.history import History, message_of, request_of
from studio.journal.reading.alignment import Likeness, align
from studio.journal.reading.tally import time_at_work
from studio.journal.reading.texts import DiffLine, canonical, message_text, request_text, text_difference, value_text
from studio.journal.records import Span, Step
from studio.journal.store import Journal
from studio.journal.tree import SpanTree
from studio.journal.usage import NO_USAGE

Aspect = Literal["name", "input", "output", "status"]
AT_WORK = "Time leaves out pauses and waits for an answer."
ADDED_UP = "Time is the sum of the steps' own, without pauses and waits. Kept steps count as they first ran."


class Change(Struct, frozen=True):
    """Right minus left. None where either side is unknown."""

    seconds: float | None
    tokens: int
    cost: float | None


class Pair(Struct, gc=False):
    depth: int
    left: Span | None
    right: Span | None
    differs: tuple[Aspect, ...] = ()
    moved: bool = False

    @property
    def span(self) -> Span:
        span = self.right or self.left
        assert span is not None
        return span

    @property
    def state(self) -> Literal["same", "changed", "moved", "added", "removed"]:
        if self.left is None or self.right is None:
            return "added" if self.right else "removed"
        return "changed" if self.differs else "moved" if self.moved else "same"


class _Sent(Struct, frozen=True, gc=False):
    """A request in three hashes, so that the next one costs only what it adds."""

    system: int
    tools: int
    messages: int


class Side:
    def __init__(self, journal: Journal, trace_id: str) -> None:
        self.turn = journal.turn(trace_id)
        self._steps = {step.span.id: step for step in journal.steps(trace_id).values()}
        if not self._steps:
            raise StudioError(f"The turn {trace_id} has no steps.")
        self.tree = SpanTree(step.span for step in self._steps.values())
        self._history = History(journal, self.turn.chat_id)
        self._sent: dict[str, _Sent] = {}
        in_order = sorted(self.tree.spans.values(), key=attrgetter("rank"))  # a request after the one it follows
        self.marks = {span.id: self._marks(self._steps[span.id]) for span in in_order}

    def children(self, span: Span | None) -> list[Span]:
        """A run that is resumed or forked calls `step_start` again, which is no difference unless its result is."""
        spans = self.tree.children(span) if span else []
        first = self.tree.spans.get(places.STEP_START.under(span.id)) if span else None
        if first is None:
            return spans
        alike = (first.name, first.status, self.marks[first.id])
        return [one for one in spans if one is first or (one.name, one.status, self.marks[one.id]) != alike]

    def input_text(self, span: Span) -> str:
        step = self._steps[span.id]
        if span.kind == "model":
            return request_text(self._history.sent(step), step.detail.model)
        inputs = step.detail.inputs
        return value_text(step.input) + (f"\n[inputs]\n{value_text(inputs)}" if inputs else "")

    def output_text(self, span: Span) -> str:
        step = self._steps[span.id]
        text = message_text(step.output) if span.kind == "model" and step.output else value_text(step.output)
        return f"{text}\n[error] {step.detail.error}".lstrip("\n") if step.detail.error else text

    def likeness(self, span: Span) -> Likeness:
        given, result = self.marks[span.id]
        step = self._steps[span.id]
        if span.kind == "model":
            # Once two runs have parted every request differs, so model calls are told apart by their replies.
            asked = tuple(call["function"]["name"] for call in (step.output or {}).get("tool_calls") or ())
            return (span.name, result), (span.name, asked), (span.name, asked), span.name
        # Hand-offs to different agents are different steps, though one tool makes them all.
        below = self.tree.children(span) if span.kind == "tool" else None
        what = (span.kind, span.name, step.detail.flow, below[0].name if below else None)
        return (what, given, result), (what, given), what, what

    def _marks(self, step: Step) -> tuple[Hashable, Hashable]:
        if step.span.kind == "model":
            return self._request_mark(step), hash(self.output_text(step.span))
        detail = step.detail
        return hash(canonical((step.input, detail.inputs or None))), hash(canonical((step.output, detail.error)))

    def _request_mark(self, step: Step) -> Hashable:
        request, trace_id = request_of(step), self.turn.id
        before = self._sent.get(trace_id + request.follows) if request.follows else None
        if before and all(not isinstance(part, str) or trace_id + part in self._steps for part in request.add):
            added = [message_of(self._steps[trace_id + p]) if isinstance(p, str) else p for p in request.add]
            system, tools, messages = before.system, before.tools, before.messages
            system = system if request.system is None else hash(request.system)
            tools = tools if request.tools is None else hash(canonical(request.tools))
        else:
            whole = self._history.sent(step)
            added, tools, messages = whole.messages, hash(canonical(whole.tools)), 0
            system = hash(added.pop(0)["content"] if added and added[0]["role"] == "system" else "")
        for message in added:
            messages = hash((messages, message_text(message)))
        sent = self._sent[step.span.id] = _Sent(system, tools, messages)
        return sent, step.detail.model, canonical(request.params)


class Comparison:
    """`pairs` is both trees in one outline. Texts are compared when `differences` asks for them."""

    def __init__(self, journal: Journal, left_id: str, right_id: str) -> None:
        self.left, self.right = Side(journal, left_id), Side(journal, right_id)
        trees = self.left.tree, self.right.tree
        # A fork's kept steps did not run beside its new ones, so the clock would favour one side.
        self.added_up = any(span.kept for tree in trees for span in tree.spans.values())
        self._seconds = {id: time for tree in trees for id, time in time_at_work(tree, added_up=self.added_up).items()}
        self.pairs: list[Pair] = []
        self.first_divergence: Pair | None = None
        self._add(Pair(0, self.left.tree.roots[0], self.right.tree.roots[0]))

    @property
    def basis(self) -> str:
        return ADDED_UP if self.added_up else AT_WORK

    def seconds(self, span: Span | None) -> float | None:
        """At work, so without pauses and waits. None until it has ended."""
        return 0.0 if span is None else None if span.ended is None else self._seconds[span.id]

    def change(self, pair: Pair | None = None) -> Change:
        """Of the pair and all below it; of the whole turn by default. A missing side counts as nothing."""
        pair = pair or self.pairs[0]
        before = self.left.tree.usage(pair.left) if pair.left else NO_USAGE
        after = self.right.tree.usage(pair.right) if pair.right else NO_USAGE
        seconds = _less(self.seconds(pair.right), self.seconds(pair.left))
        return Change(seconds, after.tokens - before.tokens, _less(after.cost, before.cost))

    def differences(self, pair: Pair) -> dict[Literal["input", "output"], list[DiffLine]]:
        found: dict[Literal["input", "output"], list[DiffLine]] = {}
        sides = ((self.left, pair.left), (self.right, pair.right))
        alone = not (pair.left and pair.right)
        if alone or "input" in pair.differs:
            found["input"] = text_difference(*(side.input_text(span) if span else "" for side, span in sides))
        if alone or "output" in pair.differs:
            found["output"] = text_difference(*(side.output_text(span) if span else "" for side, span in sides))
        return {aspect: lines for aspect, lines in found.items() if lines}

    def _add(self, pair: Pair) -> None:
        self.pairs.append(pair)
        left, right = pair.left, pair.right
        if left and right:
            (given, result), (other_given, other_result) = self.left.marks[left.id], self.right.marks[right.id]
            tests: dict[Aspect, bool] = {
                "name": left.name != right.name,
                "input": given != other_given,
                "output": result != other_result,
                "status": left.status != right.status,
            }
            pair.differs = tuple(aspect for aspect, differs in tests.items() if differs)
        # A step's input comes before the steps below it, and its output after them.
        if not (left and right) or pair.moved or "input" in pair.differs or "name" in pair.differs:
            self.first_divergence = self.first_divergence or pair
        old, new = self.left.children(left), self.right.children(right)
        if old or new:
            for a, b, moved in align(list(map(self.left.likeness, old)), list(map(self.right.likeness, new))):
                spans = (None if a is None else old[a], None if b is None else new[b])
                self._add(Pair(pair.depth + 1, *spans, moved=moved))
        if pair.differs:
            self.first_divergence = self.first_divergence or pair


def _less(value: float | None, other: float | None) -> float | None:
    return None if value is None or other is None else round(value - other, 12)
