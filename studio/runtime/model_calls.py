"""One model call, as a step."""

import time
from collections.abc import Callable
from typing import Any

from studio.journal import summaries
from studio.journal.history import Request
from studio.journal.places import Place, key_of
from studio.journal.records import CUT_OFF_REASONS, Attempt, Detail, Leg, Step
from studio.journal.usage import NO_USAGE, Usage
from studio.models.contract import ModelError, ModelRequest, Progress
from studio.runtime.run import Run
from studio.runtime.signals import StepFailed


class _Recorder(Progress):
    def __init__(self, run: Run, step: Step, speaks: bool) -> None:
        self._run = run
        self._step = step
        self._speech = run.execution.speech if speaks else None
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
            self._run.execution.gate.changed(step)

    def text(self, delta: str) -> None:
        self.parts.append(delta)
        if self._speech:
            self._speech.say(delta)

    def streaming(self, usage_so_far: Callable[[], Usage]) -> None:
        run, span = self._run, self._step.span
        if not (run.budgets and run.execution.gate.director.live):
            return
        tally = run.execution.tally
        tally.set_streaming(key_of(span.id), (span.usage or NO_USAGE) + usage_so_far())  # with its earlier attempts
        for budget in run.budgets:
            if reason := tally.exhausted(budget):
                raise StepFailed("limited", reason)

    def used(self, usage: Usage) -> None:
        self._step.span.usage = (self._step.span.usage or NO_USAGE) + usage
        self._leg_usage = (self._leg_usage or NO_USAGE) + usage

    def retrying(self, attempt: Attempt) -> None:
        self.parts.clear()
        self._step.detail.attempts = [*(self._step.detail.attempts or ()), attempt]
        self._step.span.summary = summaries.one_line(f"trying again after: {attempt.error}")
        self._run.execution.gate.changed(self._step)
        if self._speech:
            self._speech.withdraw("retry")

    def resending(self) -> None:
        self._step.detail.resent = True

    def end_leg(self) -> None:
        detail, now = self._step.detail, time.time()
        detail.legs = [*(detail.legs or ()), Leg(detail.model or "", now - self._leg_began, self._leg_usage)]
        self._leg_began, self._leg_usage = now, None


async def call_model(
    run: Run, place: Place, name: str, request: ModelRequest, record: Callable[[str], Request], speaks: bool
) -> Step:
    """`record` gives the journal's form of the request, for the step's key."""
    execution = run.execution
    key = place.under(run.key)
    if step := execution.gate.finished(key):
        return step

    async def work(step: Step) -> None:
        recorder = _Recorder(run, step, speaks)
        try:
            reply = await execution.models.complete(request, recorder)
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
            step.span.summary = summaries.one_line(f"({how}) {step.span.summary}")
        if reply.finish_reason in CUT_OFF_REASONS:
            step.span.summary = summaries.one_line(f"({CUT_OFF_REASONS[reply.finish_reason]}) {step.span.summary}")
        detail.reasoning, detail.unparsed = reply.reasoning or None, reply.unparsed or None
        detail.finish_reason = reply.finish_reason

    async with execution.tally.model_slots:
        run.check_budgets()
        detail = Detail(path=run.agent.path or None, facts={"must_answer": True} if request.must_answer else None)
        step = run.begin(key, place.rank, "model", name, record(key), detail, "")
        try:
            return await execution.gate.perform(step, work)
        finally:
            execution.tally.end_call(run.key, key, step.span.usage)
