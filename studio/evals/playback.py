"""Replaying one turn of a recording, and telling how a recording differs from today's project."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from studio.evals.recording import RecordedTurn
from studio.journal import places
from studio.journal.debugging import Divergence
from studio.journal.records import Step
from studio.project.cases import Case
from studio.project.kinds import Word
from studio.runtime.gate import Work
from studio.runtime.replay import Replay
from studio.runtime.signals import StepFailed, Suspended


class Playback(Replay):
    """Stricter than a replay: no hook may be left out, even one that changed no request."""

    def __init__(self, turn: RecordedTurn, compares: bool = True) -> None:
        """Without `compares`, the requests are only built."""
        super().__init__({key: step.as_step(key) for key, step in turn.steps.items()})
        self._compares = compares

    async def perform(self, step: Step, work: Work) -> None:
        then, today = self._recording[places.key_of(step.span.id)].detail, step.detail
        if then.question:
            then.question = replace(then.question, id=step.span.id)
        if step.span.name == "ask_user" and then.asks is None and (then.question or then.replaced):
            with suppress(Suspended, StepFailed):
                await work(step)  # it only says who is asked
        try:
            await super().perform(step, work)
        finally:
            step.detail.path, step.detail.line = today.path, today.line
            if then.replaced and today.decision == "refused":  # a result that the author wrote hides no refusal
                step.detail.decision = today.decision
            if then.asks is None and today.asks is not None:  # a rerun or an edit answered for the calling agent
                step.detail.asks, step.detail.replaced = today.asks, {"output": None}

    def check_complete(self) -> None:
        for key, step in self._recording.items():
            if step.span.kind == "hook" and step.span.status == "done" and key not in self._replayed:
                hook = f"the {step.span.name} hook {step.detail.flow}" if step.detail.flow else "the approval"
                self.divergence = self.divergence or Divergence(key, f"today's project leaves out {hook}")
        super().check_complete()

    def agent_at(self, key: str) -> str:
        return self._recording[key.rpartition(".")[0]].span.name

    def _compare_requests(self, key: str, recorded: Step, step: Step) -> None:
        if self._compares:
            super()._compare_requests(key, recorded, step)


def given_by(case: Case, agent_id: str) -> dict[str, Any]:
    """The parts of a case that shape its run. Expectations are not among them: they are judged afresh."""
    turns = [{"message": turn.message} | ({"answers": turn.answers} if turn.answers else {}) for turn in case.turns]
    mocks = [{key: value.text if isinstance(value, Word) else value for key, value in m.items()} for m in case.mocks]
    parts = {
        "agent": agent_id,
        "inputs": case.inputs,
        "now": case.now and case.now.isoformat(),
        "mocks": mocks,
        "real": sorted(word.text for word in case.real),
        "turns": turns,
    }
    return {key: value for key, value in parts.items() if value}
