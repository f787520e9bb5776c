"""Two turns side by side."""

from itertools import chain
from operator import attrgetter
from typing import Literal, get_args

from msgspec import Struct

from studio.core import step_path
from studio.core.chat_format import tool_json
from studio.core.messages import HistoryItem, Message, NoteRef, ToolSchema
from studio.core.records import Span
from studio.core.step_path import StepPath
from studio.core.steps import ModelCall, Step, expect, flow_of, inputs_of
from studio.core.trace_format import input_json, output_json
from studio.core.usage import NO_USAGE
from studio.errors import StudioError
from studio.store.history import History, message_of, once_each
from studio.store.journal import JournalReader
from studio.traces.compare.alignment import MatchKeys, align
from studio.traces.compare.texts import DiffLine, canonical, lines_of, message_text, text_difference, value_text
from studio.traces.tree import SpanTree

Aspect = Literal["name", "input", "output", "status"]
_ASPECTS: tuple[Aspect, ...] = get_args(Aspect)
_aspects_of = attrgetter(*_ASPECTS)
AT_WORK = "Time is how long a model call, hook or tool was at work, so without pauses, waits and start-up."
KEPT = "Kept steps count as they first ran."
UNEVEN = "Kept steps ran beside the rerun ones only in the original, so the change in time above them is unknown."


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
    uneven: bool = False  # steps below it ran at once on one side, while the other kept some and reran the rest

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


class _Marks(Struct, frozen=True, gc=False):
    """For each `Aspect`, what two steps share when they are the same in it."""

    name: str
    input: int
    output: int
    status: str
    what: int = 0  # not an aspect: steps that differ in it are never paired


class Side:
    def __init__(self, journal: JournalReader, trace_id: str) -> None:
        self.turn = journal.turn(trace_id)
        self._steps = journal.steps(trace_id)
        if not self._steps:
            raise StudioError(f"The turn {trace_id} has no steps.")
        self.tree = SpanTree([step.span for step in self._steps.values()])
        self._history = History(journal, self.turn.chat_id)
        self._history.use(self.turn, self._steps)
        self._message_lines = once_each(_message_lines)
        self._tool_lines = once_each(_tool_lines)
        self._sent: dict[StepPath, _Sent] = {}  # by path, like `_replies`
        self._replies: dict[StepPath, int] = {}
        self.marks: dict[str, _Marks] = {}
        calls = []
        for step in self._steps.values():
            span = step.span
            if isinstance(step, ModelCall):
                calls.append(step)
            else:
                given = canonical((step.input, inputs_of(step)))
                result = canonical((step.output, step.error))
                # Hand-offs to different agents are different steps, though one tool makes them all.
                below = self.tree.children(span) if span.kind == "tool" else None
                what = hash((span.kind, span.name, flow_of(step), below[0].name if below else None))
                self.marks[span.id] = _Marks(span.name, hash(given), hash(result), span.status, what)
        for call in sorted(calls, key=attrgetter("span.sort_key")):  # a request after the one that it follows
            self.marks[call.span.id] = self._model_marks(call)

    def children(self, span: Span) -> list[Span]:
        """A run that is resumed or forked calls `step_start` again, which is no difference unless its result is."""
        spans = self.tree.children(span)
        first = self.tree.spans.get(step_path.STEP_START.under(span.id)) if spans else None
        if first is None:
            return spans
        repeated = _aspects_of(self.marks[first.id])
        return [one for one in spans if one is first or _aspects_of(self.marks[one.id]) != repeated]

    def input_lines(self, span: Span) -> list[str]:
        step = self._step(span)
        if isinstance(step, ModelCall):
            request = self._history.sent(step)
            setup = lines_of(f"Model: {step.model or ''}\nParameters: {value_text(request.params)}\nTools:")
            return [*setup, *self._tool_lines(request.tools), *chain(*map(self._message_lines, request.messages))]
        inputs = inputs_of(step)
        if inputs and isinstance(step.input, dict):  # a flow takes them as arguments, and the inspector shows them so
            return lines_of(value_text(step.input | inputs))
        return lines_of(value_text(input_json(step)) + (f"\n\nInputs: {value_text(inputs)}" if inputs else ""))

    def output_lines(self, span: Span) -> list[str]:
        step = self._step(span)
        text = (
            message_text(step.output) if isinstance(step, ModelCall) and step.output else value_text(output_json(step))
        )
        return lines_of(f"{text}\nError: {step.error}".lstrip("\n") if step.error else text)

    def likeness(self, span: Span) -> MatchKeys:
        marks = self.marks[span.id]
        if span.kind == "model":
            step = expect(self._step(span), ModelCall)
            # Once two runs have parted every request differs, so model calls are told apart by their replies.
            asked = tuple(call.name for call in step.reply.tool_calls)
            return (span.name, marks.output), (span.name, asked), (span.name, asked), span.name
        what = marks.what
        return (what, marks.input, marks.output), (what, marks.input), what, what

    def _step(self, span: Span) -> Step:
        return self._steps[span.path]

    def _model_marks(self, step: ModelCall) -> _Marks:
        request = step.input
        before = self._sent.get(StepPath(request.follows or ""))
        marks = [self._message_mark(item) for item in request.add] if before else []
        if before and None not in marks:
            messages = before.messages
            system = before.system if request.system is None else hash(request.system)
            tools = before.tools if request.tools is None else hash(canonical(request.tools))
        else:
            whole = self._history.sent(step)
            has_prompt = whole.messages and whole.messages[0].role == "system"
            system = hash(whole.messages.pop(0).text if has_prompt else "")
            tools = hash(canonical(whole.tools))
            marks = [self._message_mark(message) for message in whole.messages]
            messages = 0
        for mark in marks:
            messages = hash((messages, mark))
        path = step.path
        sent = self._sent[path] = _Sent(system, tools, messages)
        reply = self._replies[path] = hash(message_text(step.output)) if step.output else 0
        given = hash((sent, step.model, canonical(request.params)))
        return _Marks(step.span.name, given, hash((reply, step.error or None)), step.span.status)

    def _message_mark(self, item: HistoryItem) -> int | None:
        """Give a hash of the message. None for one that only the chat's history holds."""
        if isinstance(item, Message):
            return hash(message_text(item))
        if isinstance(item, NoteRef) or item.turn is not None or (path := StepPath(item.path)) not in self._steps:
            return None
        return self._replies.get(path) or hash(message_text(message_of(self._steps[path])))


class Comparison:
    """`pairs` is both trees in one outline. Texts are compared when `differences` asks for them."""

    def __init__(self, journal: JournalReader, left_id: str, right_id: str) -> None:
        self.left, self.right = Side(journal, left_id), Side(journal, right_id)
        self._has_kept = any(span.reused for side in (self.left, self.right) for span in side.tree.spans.values())
        self.pairs: list[Pair] = []
        self.first_divergence: Pair | None = None
        self._add(Pair(0, self.left.tree.roots[0], self.right.tree.roots[0]))

    @property
    def basis(self) -> str:
        if self.pairs[0].uneven:
            return UNEVEN
        return f"{AT_WORK} {KEPT}" if self._has_kept else AT_WORK

    def seconds(self, span: Span | None) -> float | None:
        """None until it has ended."""
        if span is None:
            return 0.0
        side = self.left if span.trace_id == self.left.turn.id else self.right
        return None if span.ended is None else side.tree.seconds(span)

    def change(self, pair: Pair | None = None) -> Change:
        """Of the pair and all below it; of the whole turn by default. A missing side counts as nothing."""
        return self.change_and_seconds(pair or self.pairs[0])[0]

    def change_and_seconds(self, pair: Pair) -> tuple[Change, tuple[float | None, float | None]]:
        before = self.left.tree.usage(pair.left) if pair.left else NO_USAGE
        after = self.right.tree.usage(pair.right) if pair.right else NO_USAGE
        left, right = self.seconds(pair.left), self.seconds(pair.right)
        seconds = None if pair.uneven else _less(right, left)
        return Change(seconds, after.tokens - before.tokens, _less(after.cost, before.cost)), (left, right)

    def differences(self, pair: Pair) -> dict[Literal["input", "output"], list[DiffLine]]:
        found: dict[Literal["input", "output"], list[DiffLine]] = {}
        sides = ((self.left, pair.left), (self.right, pair.right))
        alone = not (pair.left and pair.right)
        if alone or "input" in pair.differs:
            found["input"] = text_difference(*(side.input_lines(span) if span else [] for side, span in sides))
        if alone or "output" in pair.differs:
            found["output"] = text_difference(*(side.output_lines(span) if span else [] for side, span in sides))
        return {aspect: lines for aspect, lines in found.items() if lines}

    def _add(self, pair: Pair) -> Pair:
        self.pairs.append(pair)
        left, right = pair.left, pair.right
        if left and right and (before := self.left.marks[left.id]) != (after := self.right.marks[right.id]):
            pair.differs = tuple(aspect for aspect in _ASPECTS if getattr(before, aspect) != getattr(after, aspect))
        # A step's input comes before the steps below it, and its output after them.
        if not (left and right) or pair.moved or "input" in pair.differs or "name" in pair.differs:
            self.first_divergence = self.first_divergence or pair
        old, new = self.left.children(left) if left else [], self.right.children(right) if right else []
        if old or new:
            below = [self._add(child) for child in self._paired(old, new, pair.depth + 1)]
            if self._has_kept:
                both = [(one.left, one.right) for one in below if one.left and one.right]
                pair.uneven = any(one.uneven for one in below) or _parted(both) or _parted([(b, a) for a, b in both])
        if pair.differs:
            self.first_divergence = self.first_divergence or pair
        return pair

    def _paired(self, old: list[Span], new: list[Span], depth: int) -> list[Pair]:
        if [self.left.marks[span.id] for span in old] == [self.right.marks[span.id] for span in new]:
            return [Pair(depth, left, right) for left, right in zip(old, new, strict=True)]
        matches = align(list(map(self.left.likeness, old)), list(map(self.right.likeness, new)))
        return [
            Pair(depth, None if a is None else old[a], None if b is None else new[b], moved=moved)
            for a, b, moved in matches
        ]


def _parted(siblings: list[tuple[Span, Span]]) -> bool:
    """Whether the second side kept a step and reran another, which on the first side ran at the same time."""
    kept_until = max((first.ended or first.started for first, second in siblings if second.reused), default=0.0)
    return any(first.started < kept_until for first, second in siblings if not second.reused)


def _message_lines(message: Message) -> list[str]:
    return lines_of(message_text(message))


def _tool_lines(tools: list[ToolSchema]) -> list[str]:
    return lines_of(value_text(list(map(tool_json, tools))))


def _less(value: float | None, other: float | None) -> float | None:
    return None if value is None or other is None else round(value - other, 12)
