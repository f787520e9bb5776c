"""One model call, as a step."""

import time
from collections.abc import Callable
from typing import Any

from studio.core import summaries
from studio.core.records import CUT_OFF_REASONS, Detail, FailedRequest, FallbackSegment, Step
from studio.core.step_path import PathSegment, key_of
from studio.core.usage import NO_USAGE, Usage
from studio.models.base import ModelError, ModelRequest, StreamObserver
from studio.runtime.steps.signals import StepFailed
from studio.runtime.turn.state import Run
from studio.store.history import Request
from studio.util.wording import one_line


class _Recorder(StreamObserver):
    def __init__(self, run: Run, step: Step, streams_answer: bool) -> None:
        self._run = run
        self._step = step
        self._answer_stream = run.context.answer_stream if streams_answer else None
        self._leg_began = 0.0
        self._leg_usage: Usage | None = None
        self.parts: list[str] = []

    def sending(self, interface: str, model: str, scripted: bool, params: dict[str, Any]) -> None:
        step = self._step
        if not self._leg_began:  # loading the transport was start-up
            step.span.started = self._leg_began = time.time()
        elif step.detail.interface != interface:
            step.span.fell_back = True
            self.end_leg()
        step.detail.interface, step.detail.model, step.input.params = interface, model, params
        if step.span.scripted != scripted:
            step.span.scripted = scripted
            self._run.context.executor.changed(step)

    def text(self, delta: str) -> None:
        self.parts.append(delta)
        if self._answer_stream:
            self._answer_stream.say(delta)

    def streaming(self, usage_so_far: Callable[[], Usage]) -> None:
        run, span = self._run, self._step.span
        if not (run.budgets and run.context.executor.interceptor.live):
            return
        usage_tracker = run.context.usage_tracker
        usage_tracker.set_streaming(
            key_of(span.id), (span.usage or NO_USAGE) + usage_so_far()
        )  # with its earlier attempts
        for budget in run.budgets:
            if reason := usage_tracker.exhausted(budget):
                raise StepFailed("limited", reason)

    def used(self, usage: Usage) -> None:
        self._step.span.usage = (self._step.span.usage or NO_USAGE) + usage
        self._leg_usage = (self._leg_usage or NO_USAGE) + usage

    def retrying(self, attempt: FailedRequest) -> None:
        self.parts.clear()
        self._step.detail.attempts = [*(self._step.detail.attempts or ()), attempt]
        self._step.span.summary = one_line(f"trying again after: {attempt.error}")
        self._run.context.executor.changed(self._step)
        if self._answer_stream:
            self._answer_stream.withdraw("retry")

    def resending(self) -> None:
        self._step.detail.resent = True

    def end_leg(self) -> None:
        detail, now = self._step.detail, time.time()
        detail.legs = [
            *(detail.legs or ()),
            FallbackSegment(detail.model or "", now - self._leg_began, self._leg_usage),
        ]
        self._leg_began, self._leg_usage = now, None


async def call_model(
    run: Run,
    place: PathSegment,
    name: str,
    request: ModelRequest,
    record: Callable[[str], Request],
    streams_answer: bool,
) -> Step:
    """`record` gives the journal's form of the request, for the step's key."""
    context = run.context
    key = place.under(run.key)
    if step := context.executor.finished(key):
        return step

    async def work(step: Step) -> None:
        recorder = _Recorder(run, step, streams_answer)
        try:
            reply = await context.models.complete(request, recorder)
        except ModelError as error:
            raise StepFailed("failed", str(error)) from None
        finally:
            step.output = {"role": "assistant", "content": "".join(recorder.parts)}  # kept if it broke off
            if step.span.fell_back:
                recorder.end_leg()
        step.output, step.span.summary = reply.message, summaries.of_reply(reply.message)
        detail = step.detail
        if detail.attempts:
            how = f"by {detail.interface}" if step.span.fell_back else f"on try {len(detail.attempts) + 1}"
            step.span.summary = one_line(f"({how}) {step.span.summary}")
        if reply.finish_reason in CUT_OFF_REASONS:
            step.span.summary = one_line(f"({CUT_OFF_REASONS[reply.finish_reason]}) {step.span.summary}")
        detail.reasoning, detail.unparsed = reply.reasoning or None, reply.unparsed or None
        detail.finish_reason = reply.finish_reason

    async with context.usage_tracker.model_slots:
        run.check_budgets()
        detail = Detail(path=run.agent.path or None, facts={"must_answer": True} if request.must_answer else None)
        step = run.begin(key, place.rank, "model", name, record(key), detail, "")
        try:
            return await context.executor.perform(step, work)
        finally:
            context.usage_tracker.end_call(run.key, key, step.span.usage)
