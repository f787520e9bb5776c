"""Compares two turns, step by step.

Each step is reduced to a fingerprint: hashes of its input and output, with its name and status. Starting from the two
roots, `alignment` pairs the children of each pair. Texts are read only for the pair that the user looks at.

    left               right              pair
    run "desk"         run "desk"         changed: output
      model call         model call       same
      lookup → 10        lookup → 99      changed: output    <- the first divergence
      model call         model call       changed: input, output
                         refund           added

The *first divergence* is the earliest difference in time. The run comes first in the list, but its output differs
only because of the steps below it, so `lookup` is named.
"""

from itertools import chain
from operator import attrgetter
from typing import Literal, get_args

from msgspec import Struct

from studio.core import step_path
from studio.core.chat_format import tool_json
from studio.core.messages import HistoryItem, Message, StepRef, ToolSchema
from studio.core.records import Span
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


class FigureDelta(Struct, frozen=True):
    """How a step's figures changed: right minus left. None where either side is unknown."""

    seconds: float | None
    tokens: int
    cost: float | None


class Pair(Struct, gc=False):
    """A step of the left turn and its partner in the right one. One of them is None if it has no partner."""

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
        if self.differs:
            return "changed"
        return "moved" if self.moved else "same"


class _RequestHashes(Struct, frozen=True, gc=False):
    """A request in three hashes, so that the next one costs only what it adds."""

    system: int
    tools: int
    messages: int


class _Fingerprint(Struct, frozen=True, gc=False):
    """For each `Aspect`, what two steps share when they are the same in it."""

    name: str
    input: int
    output: int
    status: str
    identity: int = 0  # not an aspect: steps that differ in it are never paired


class Side:
    """One of the two turns, with a fingerprint of each step."""

    def __init__(self, journal: JournalReader, trace_id: str) -> None:
        self.turn = journal.turn(trace_id)
        steps = journal.steps(trace_id)
        if not steps:
            raise StudioError(f"The turn {trace_id} has no steps.")
        self._steps = {step.span.id: step for step in steps.values()}
        self.tree = SpanTree([step.span for step in steps.values()])
        self._history = History(journal, self.turn.chat_id)
        self._history.use(self.turn, steps)
        self._message_lines = once_each(_message_lines)
        self._tool_lines = once_each(_tool_lines)
        self._requests: dict[str, _RequestHashes] = {}  # by span id, like `_replies`
        self._replies: dict[str, int] = {}
        self.fingerprints: dict[str, _Fingerprint] = {}
        calls = []
        for step in steps.values():
            if isinstance(step, ModelCall):
                calls.append(step)
            else:
                self.fingerprints[step.span.id] = self._fingerprint(step)
        for call in sorted(calls, key=attrgetter("span.sort_key")):  # a request after the one that it follows
            self.fingerprints[call.span.id] = self._model_fingerprint(call)

    def children(self, span: Span) -> list[Span]:
        """List a span's children, without any repeat of `step_start` that gave the same result.

        A run that is resumed or forked calls that hook again, which is no difference.
        """
        spans = self.tree.children(span)
        first = self.tree.spans.get(step_path.STEP_START.under(span.id)) if spans else None
        if first is None:
            return spans
        repeated = _aspects_of(self.fingerprints[first.id])
        return [child for child in spans if child is first or _aspects_of(self.fingerprints[child.id]) != repeated]

    def input_lines(self, span: Span) -> list[str]:
        """Write a step's input as lines to compare. For a model call it is the whole request."""
        step = self._step(span)
        if isinstance(step, ModelCall):
            request = self._history.sent(step)
            setup = lines_of(f"Model: {step.model or ''}\nParameters: {value_text(request.params)}\nTools:")
            return [*setup, *self._tool_lines(request.tools), *chain(*map(self._message_lines, request.messages))]
        inputs = inputs_of(step)
        if inputs and isinstance(step.input, dict):  # a flow takes them as arguments, and the inspector shows them so
            return lines_of(value_text(step.input | inputs))
        text = value_text(input_json(step))
        if inputs:
            text += f"\n\nInputs: {value_text(inputs)}"
        return lines_of(text)

    def output_lines(self, span: Span) -> list[str]:
        step = self._step(span)
        if isinstance(step, ModelCall) and step.output:
            text = message_text(step.output)
        else:
            text = value_text(output_json(step))
        if step.error:
            text = f"{text}\nError: {step.error}".lstrip("\n")
        return lines_of(text)

    def match_keys(self, span: Span) -> MatchKeys:
        """Give the keys on which `align` pairs the step, the strictest first.

        The last one comes twice, since `align` tries its last key only between the same neighbours.
        """
        fingerprint = self.fingerprints[span.id]
        if span.kind == "model":
            step = expect(self._step(span), ModelCall)
            # Once two runs have diverged every request differs, so model calls are told apart by their replies.
            same_reply = (span.name, fingerprint.output)
            same_tools = (span.name, tuple(call.name for call in step.reply.tool_calls))
            return same_reply, same_tools, same_tools, span.name
        identity = fingerprint.identity
        same_result = (identity, fingerprint.input, fingerprint.output)
        same_input = (identity, fingerprint.input)
        return same_result, same_input, identity, identity

    def _step(self, span: Span) -> Step:
        return self._steps[span.id]

    def _fingerprint(self, step: Step) -> _Fingerprint:
        span = step.span
        given = canonical((step.input, inputs_of(step)))
        result = canonical((step.output, step.error))
        # Hand-offs to different agents are different steps, though one tool makes them all.
        below = self.tree.children(span) if span.kind == "tool" else None
        identity = hash((span.kind, span.name, flow_of(step), below[0].name if below else None))
        return _Fingerprint(span.name, hash(given), hash(result), span.status, identity)

    def _model_fingerprint(self, step: ModelCall) -> _Fingerprint:
        request = self._request_hashes(step)
        reply = hash(message_text(step.output)) if step.output else 0
        self._requests[step.span.id] = request
        self._replies[step.span.id] = reply
        given = hash((request, step.model, canonical(step.input.params)))
        return _Fingerprint(step.span.name, given, hash((reply, step.error or None)), step.span.status)

    def _request_hashes(self, step: ModelCall) -> _RequestHashes:
        """Hash a request, going on from the hashes of the one that it follows where that is possible.

        Messages are chained, as in `hash((hash((0, first)), second))`, so both ways give the same value.
        """
        request = step.input
        before = self._requests.get(self.turn.id + request.follows) if request.follows else None
        added = [self._message_hash(item) for item in request.add] if before else []
        if before and None not in added:
            messages = before.messages
            system = before.system if request.system is None else hash(request.system)
            tools = before.tools if request.tools is None else hash(canonical(request.tools))
        else:
            whole = self._history.sent(step)
            has_prompt = whole.messages and whole.messages[0].role == "system"
            system = hash(whole.messages.pop(0).text if has_prompt else "")
            tools = hash(canonical(whole.tools))
            added = [self._message_hash(message) for message in whole.messages]
            messages = 0
        for message_hash in added:
            messages = hash((messages, message_hash))
        return _RequestHashes(system, tools, messages)

    def _message_hash(self, item: HistoryItem) -> int | None:
        """Give a hash of the message. None for one that only the chat's history holds."""
        if not isinstance(item, StepRef):
            return hash(message_text(item)) if isinstance(item, Message) else None
        span_id = self.turn.id + item.path
        if item.turn is not None or span_id not in self._steps:
            return None
        return self._replies.get(span_id) or hash(message_text(message_of(self._steps[span_id])))


class Comparison:
    """Two turns, with `pairs` as both trees in one outline. Texts are compared when `differences` asks for them."""

    def __init__(self, journal: JournalReader, left_id: str, right_id: str) -> None:
        self.left = Side(journal, left_id)
        self.right = Side(journal, right_id)
        spans = chain(self.left.tree.spans.values(), self.right.tree.spans.values())
        self._has_reused = any(span.reused for span in spans)
        self.pairs: list[Pair] = []
        self.first_divergence: Pair | None = None
        self._add(Pair(0, self.left.tree.roots[0], self.right.tree.roots[0]))

    @property
    def basis(self) -> str:
        """A sentence for the user on what the times mean."""
        if self.pairs[0].uneven:
            return UNEVEN
        return f"{AT_WORK} {KEPT}" if self._has_reused else AT_WORK

    def seconds(self, span: Span | None) -> float | None:
        """Give the time of a step of either side. It is None until the step has ended."""
        if span is None:
            return 0.0
        side = self.left if span.trace_id == self.left.turn.id else self.right
        return None if span.ended is None else side.tree.seconds(span)

    def change(self, pair: Pair | None = None) -> FigureDelta:
        """Give the change in the pair and all below it or, by default, in the whole turn. A missing side is 0."""
        change, _ = self.change_and_seconds(pair or self.pairs[0])
        return change

    def change_and_seconds(self, pair: Pair) -> tuple[FigureDelta, tuple[float | None, float | None]]:
        before = self.left.tree.usage(pair.left) if pair.left else NO_USAGE
        after = self.right.tree.usage(pair.right) if pair.right else NO_USAGE
        left = self.seconds(pair.left)
        right = self.seconds(pair.right)
        seconds = None if pair.uneven else _subtract(right, left)
        change = FigureDelta(seconds, after.tokens - before.tokens, _subtract(after.cost, before.cost))
        return change, (left, right)

    def differences(self, pair: Pair) -> dict[Literal["input", "output"], list[DiffLine]]:
        """Diff the pair's inputs and its outputs. One that does not differ is left out."""
        found: dict[Literal["input", "output"], list[DiffLine]] = {}
        sides = ((self.left, pair.left), (self.right, pair.right))
        alone = not (pair.left and pair.right)
        if alone or "input" in pair.differs:
            found["input"] = text_difference(*(side.input_lines(span) if span else [] for side, span in sides))
        if alone or "output" in pair.differs:
            found["output"] = text_difference(*(side.output_lines(span) if span else [] for side, span in sides))
        return {aspect: lines for aspect, lines in found.items() if lines}

    def _add(self, pair: Pair) -> Pair:
        """Append the pair and all below it to `pairs`, and note how they differ."""
        self.pairs.append(pair)
        left = pair.left
        right = pair.right
        if left and right:
            before = self.left.fingerprints[left.id]
            after = self.right.fingerprints[right.id]
            if before != after:
                pair.differs = tuple(name for name in _ASPECTS if getattr(before, name) != getattr(after, name))
        # A step's input comes before the steps below it, and its output after them.
        if not (left and right) or pair.moved or "input" in pair.differs or "name" in pair.differs:
            self.first_divergence = self.first_divergence or pair
        old = self.left.children(left) if left else []
        new = self.right.children(right) if right else []
        if old or new:
            below = [self._add(child) for child in self._paired(old, new, pair.depth + 1)]
            if self._has_reused:
                pair.uneven = _is_uneven(below)
        if pair.differs:
            self.first_divergence = self.first_divergence or pair
        return pair

    def _paired(self, old: list[Span], new: list[Span], depth: int) -> list[Pair]:
        if [self.left.fingerprints[span.id] for span in old] == [self.right.fingerprints[span.id] for span in new]:
            return [Pair(depth, left, right) for left, right in zip(old, new, strict=True)]
        old_keys = [self.left.match_keys(span) for span in old]
        new_keys = [self.right.match_keys(span) for span in new]
        pairs = []
        for old_index, new_index, moved in align(old_keys, new_keys):
            left = None if old_index is None else old[old_index]
            right = None if new_index is None else new[new_index]
            pairs.append(Pair(depth, left, right, moved=moved))
        return pairs


def _is_uneven(children: list[Pair]) -> bool:
    """Whether the two sides' times of the step above these children cannot be compared."""
    if any(child.uneven for child in children):
        return True
    matched = [(child.left, child.right) for child in children if child.left and child.right]
    return _split_parallel_steps(matched) or _split_parallel_steps([(right, left) for left, right in matched])


def _split_parallel_steps(siblings: list[tuple[Span, Span]]) -> bool:
    """Whether a rerun reused one step and ran another again, though the two had run at the same time.

    Each item is a step of the original and its partner in the rerun. If A and B took 2 s side by side and only B is
    rerun, the rerun shows A and then B. It would look 2 s slower, though nothing changed.
    """
    reused = [original for original, rerun in siblings if rerun.reused]
    reused_until = max((span.ended or span.started for span in reused), default=0.0)
    return any(original.started < reused_until for original, rerun in siblings if not rerun.was_not_run)


def _message_lines(message: Message) -> list[str]:
    return lines_of(message_text(message))


def _tool_lines(tools: list[ToolSchema]) -> list[str]:
    return lines_of(value_text(list(map(tool_json, tools))))


def _subtract(value: float | None, other: float | None) -> float | None:
    return None if value is None or other is None else round(value - other, 12)
