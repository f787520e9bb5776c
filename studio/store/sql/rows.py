"""Turning records into rows of the history, and back."""

from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

from msgspec import UNSET, json
from msgspec.structs import replace

from studio.core.records import Chat, Span
from studio.core.step_path import depth_of, split_id
from studio.core.steps import AgentRun, FlowStep, ModelCall, Step, ToolCall
from studio.store.errors import damaged
from studio.store.sql import large_steps

Record = TypeVar("Record")

# A shorter system prompt or list of tools takes less room in its step than a reference and a padded blob would.
_SHORTEST_BLOB = 512

STEP_COLUMNS = "trace_id, depth, key, counted, subject, span, system, tools, payload"
STEP_WIDTH = len(STEP_COLUMNS.split(","))  # the values in one row

encode = json.Encoder().encode


def record_reader(shape: type[Record]) -> Callable[[bytes | str], Record]:
    """Make a function that decodes a stored record, and raises JournalError for one that is wrong."""
    decode = json.Decoder(shape).decode

    def read(stored: bytes | str) -> Record:
        try:
            return decode(stored)
        except (ValueError, TypeError, RecursionError) as error:
            raise damaged(error) from None

    return read


read_chat = record_reader(Chat)
read_span = record_reader(Span)
_decode_step = json.Decoder(Step).decode


def read_step(span: bytes, payload: bytes) -> Step:
    """Decode a step, less what its request has in blobs. The payload is the step without its span."""
    try:
        # The span goes last, since the decoder reads everything before the step's `type` twice.
        step: Step = _decode_step(b'%b,"span":%b}' % (payload[:-1], span))
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(error) from None
    return step


class TraceAndDigest(NamedTuple):
    trace_id: str
    digest: str


class StepRows:
    """Steps as they will be written. It is a copy, so the steps may change while it waits for the writer."""

    def __init__(self, steps: Iterable[Step] = (), mask: Callable[[bytes], bytes] = bytes, *, spent_here: bool = True):
        """Statistics leave out the steps that were not `spent_here`, and those that a rerun did not run."""
        self._mask = mask
        self.values: list[object] = []  # row after row
        self.blobs: dict[TraceAndDigest, bytes] = {}
        self.pieces: dict[TraceAndDigest, bytes] = {}  # blobs that are mostly stored already
        self.inputs: dict[TraceAndDigest, bytes] = {}
        for step in steps:
            self.add(step, is_counted=spent_here and not step.span.was_not_run)

    def add(self, step: Step, *, is_counted: bool) -> None:
        span = step.span
        trace_id, path = split_id(span.id)
        counted = subject = system = tools = None
        stored: Any = replace(step, span=UNSET)
        if isinstance(step, ModelCall):
            counted = span.started if is_counted else None
            subject = step.model
            request = step.input
            if request.system and (system := self._put_aside(trace_id, request.system)):
                stored.input = replace(stored.input, system=None)
            if request.tools and (tools := self._put_aside(trace_id, request.tools)):
                stored.input = replace(stored.input, tools=None)
        elif isinstance(step, ToolCall) and step.search and span.usage:
            counted = span.started if is_counted else None
            subject = step.search.model
        elif isinstance(step, AgentRun):
            counted = span.started if is_counted else None
            subject = step.agent_id or None
            if step.inputs or step.renewed_inputs:
                inputs = self._mask(encode([step.inputs, step.renewed_inputs]))
                self.inputs[TraceAndDigest(trace_id, digest_of(inputs))] = inputs
        span_json = self._mask(encode(span))
        try:
            payload = self._mask(encode(stored))
        except TypeError:  # cheaper than looking for large values in every step
            if not isinstance(step, FlowStep):
                raise
            payload = self._payload_with_pieces(trace_id, stored)
        self.values += (trace_id, depth_of(path), path, counted, subject, span_json, system, tools, payload)

    def _payload_with_pieces(self, trace_id: str, step: FlowStep) -> bytes:
        """Keep the pieces of the step's large values for blobs, and encode the rest. They are masked already."""
        values = large_steps.large_values_of(step)
        for value in values.values():
            for digest, piece in zip(value.kept.digests, value.pieces, strict=False):
                self.pieces[TraceAndDigest(trace_id, digest)] = piece
        rest = large_steps.with_values(step, dict.fromkeys(values))
        return large_steps.with_listing(self._mask(encode(rest)), values)

    def _put_aside(self, trace_id: str, part: object) -> str | None:
        """Keep a long part of a request for a blob, and return its digest. None for one that stays in its step."""
        data = self._mask(encode(part))
        if len(data) < _SHORTEST_BLOB:
            return None
        digest = digest_of(data)
        self.blobs[TraceAndDigest(trace_id, digest)] = data
        return digest


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()
