"""A stored chat as the turns of a recording, without times, ids and what only one machine knows."""

from collections.abc import Iterable
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from studio.core import step_path
from studio.core.records import Detail, Message, Step, Turn
from studio.evals.edited import MOCKED, becomes_a_mock
from studio.evals.recording import Authored, Post, RecordedStep, RecordedTurn
from studio.evals.request_check import cut_of
from studio.runtime.steps.tool_calls import CUT_MARK
from studio.store.history import request_of
from studio.store.journal import Journal
from studio.traces.tree import SpanTree

_KEPT = (
    "error", "agent_id", "route", "model", "finish_reason", "unparsed", "seen", "effect", "flow", "decision", "asks",
    "resumes_at",
)  # fmt: skip
_LOCAL_FACTS = ("database_path", "task_id")
_REPEATED_START = f"{step_path.STEP_START.segment}-"


def steps_in_order(journal: Journal, trace_id: str) -> dict[str, Step]:
    """By key, in the order of the trace, without those of background tasks."""
    steps = {key: step for key, step in journal.steps(trace_id).items() if step_path.runs_with(key, "")}
    keys = (step_path.key_of(span.id) for _, span in SpanTree(step.span for step in steps.values()).walk())
    return {key: steps[key] for key in keys}


def capture(journal: Journal, turns: Iterable[Turn]) -> list[RecordedTurn]:
    """The turns still have their requests as text. Sealing puts what the author wrote in their place."""
    stored = [(turn, steps_in_order(journal, turn.id)) for turn in turns]
    # Compaction goes by the size of the history, so where it is on, every byte of a reply counts.
    verbatim = any(step.span.name == "compaction" for _, steps in stored for step in steps.values())
    taker = _Taker(verbatim)
    recorded: list[RecordedTurn] = []
    posts: list[Post] = []
    for turn, steps in stored:
        if turn.task_id:
            posts.append(Post(turn.message, turn.answer or turn.error or "", turn.tail, turn.note))
            continue
        # A replay never pauses, so it has no use for the `step_start` that a resume calls again.
        keys = [key for key in steps if not key.rpartition(".")[2].startswith(_REPEATED_START)]
        recorded.append(RecordedTurn({key: taker.step(key, steps[key]) for key in keys}, posts))
        posts = []
    return recorded


class _Taker:
    def __init__(self, verbatim: bool) -> None:
        self._verbatim = verbatim
        self._call_ids: dict[str, str] = {}
        self._calls = 0

    def step(self, key: str, step: Step) -> RecordedStep:
        span = step.span
        recorded = RecordedStep(span.kind, span.name, span.status, detail=self._detail(key, step))
        if span.kind == "model":
            recorded.request, recorded.output = _request(step), self._reply(key, step)
            recorded.usage, recorded.scripted = span.usage, span.scripted
            recorded.asked_for = step.detail.legs[0].model if step.detail.legs else None
            return recorded
        if span.kind == "tool":
            recorded.input = step.input
        # A replay runs every agent, and so gets its answer anew.
        if span.kind != "agent" or "output" in (step.detail.replaced or ()):
            recorded.output = step.output
        if (seen := step.detail.seen or "").endswith(CUT_MARK):
            recorded.authored = Authored(cut_to=cut_of(recorded, seen.rfind("\n")))
        return recorded

    def _detail(self, key: str, step: Step) -> Detail:
        whole = step.detail
        detail = Detail(**{name: getattr(whole, name) for name in _KEPT})
        detail.call_id = self._call_ids.pop(key, whole.call_id)
        facts = {MOCKED: True} if becomes_a_mock(step) else whole.facts or {}
        # Parallel agents add theirs in any order.
        detail.facts = {name: facts[name] for name in sorted(facts) if name not in _LOCAL_FACTS} or None
        # The top agent's edited goal becomes the test's message.
        detail.replaced = {part: None for part in whole.replaced or () if key or part != "input"} or None
        detail.question = whole.question and replace(whole.question, id=key)
        if step.span.kind == "agent":
            detail.inputs = whole.inputs
        elif step.span.kind == "hook":
            detail.path, detail.cause = whole.path, whole.cause  # a failed turn's error quotes the cause
        if step.span.status == "done" and (detail.seen or "").endswith(CUT_MARK):
            detail.seen = None
        return detail

    def _reply(self, key: str, step: Step) -> Message | None:
        if not step.output:
            return None
        reply = dict(step.output) if self._verbatim else {"role": "assistant", "content": step.output.get("content")}
        iteration, run_key = step_path.iteration_of(step.span.rank), key.rpartition(".")[0]
        if calls := step.output.get("tool_calls"):
            keys = (step_path.call(iteration, number).under(run_key) for number in range(1, len(calls) + 1))
            reply["tool_calls"] = list(map(self._call, keys, calls))
        return reply

    def _call(self, key: str, call: dict[str, Any]) -> dict[str, Any]:
        self._calls += 1
        if self._verbatim:
            call = call | {"id": str(self._calls).zfill(len(call["id"]))}
        else:
            function = {name: call["function"][name] for name in ("name", "arguments")}
            call = {"id": f"call_{self._calls}", "type": "function", "function": function}
        self._call_ids[key] = call["id"]
        return call


def _request(step: Step) -> dict[str, Any]:
    request: dict[str, Any] = to_builtins(replace(request_of(step), params={}, setup=None))
    if "system" in request:
        request["system"] = request["system"].split("\n")
    return request
