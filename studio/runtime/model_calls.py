"""One model call, as a step."""

from collections.abc import Callable
from typing import Any

from studio.journal import summaries
from studio.journal.history import Request
from studio.journal.places import Place
from studio.journal.records import Attempt, Detail, Step
from studio.journal.usage import NO_USAGE, Usage
from studio.models.contract import ModelError, ModelRequest, Progress
from studio.runtime.run import Run
from studio.runtime.signals import StepFailed


class _Recorder(Progress):
    def __init__(self, run: Run, step: Step, speaks: bool) -> None:
        self._run = run
        self._step = step
        self._speech = run.execution.speech if speaks else None
        self.parts: list[str] = []

    def sending(self, interface: str, model: str, scripted: bool, params: dict[str, Any]) -> None:
        step = self._step
        step.detail.interface, step.detail.model, step.input.params = interface, model, params
        if step.span.scripted != scripted:
            step.span.scripted = scripted
            self._run.execution.gate.changed(step)

    def text(self, delta: str) -> None:
        self.parts.append(delta)
        if self._speech:
            self._speech.say(delta)

    def used(self, usage: Usage) -> None:
        self._step.span.usage = (self._step.span.usage or NO_USAGE) + usage

    def retrying(self, attempt: Attempt) -> None:
        self.parts.clear()
        self._step.detail.attempts = [*(self._step.detail.attempts or ()), attempt]
        self._step.span.summary = summaries.one_line(f"trying again after: {attempt.error}")
        self._run.execution.gate.changed(self._step)
        if self._speech:
            self._speech.withdraw("retry")

    def resending(self) -> None:
        self._step.detail.resent = True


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
        step.output, step.span.summary = reply.message, summaries.of_reply(reply.message)
        detail = step.detail
        if detail.attempts:
            fell_back = detail.attempts[0].interface != detail.interface
            how = f"by {detail.interface}" if fell_back else f"on try {len(detail.attempts) + 1}"
            step.span.summary = summaries.one_line(f"({how}) {step.span.summary}")
        detail.reasoning, detail.unparsed = reply.reasoning or None, reply.unparsed or None
        detail.finish_reason = reply.finish_reason

    async with execution.tally.model_slots:
        run.check_budgets()
        detail = Detail(path=run.agent.path or None, facts={"must_answer": True} if request.must_answer else None)
        step = run.begin(key, place.rank, "model", name, record(key), detail, "")
        try:
            return await execution.gate.perform(step, work)
        finally:
            if step.span.usage:
                execution.tally.spend(run.key, step.span.usage)
