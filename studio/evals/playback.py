"""Replaying one turn of a recording, and telling how a recording differs from today's project."""

import json
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from studio.agents.arguments import ArgumentError
from studio.core import step_path
from studio.core.records import Step
from studio.core.summaries import arguments_of
from studio.evals.coverage import noting_runs
from studio.evals.edited import is_mocked
from studio.evals.model_changes import ModelChanges
from studio.evals.real_flows import RealFlows
from studio.evals.recording import RecordedTurn
from studio.evals.request_check import RequestCheck
from studio.project.eval_cases import Case
from studio.project.schema.types import SpannedStr
from studio.protocol.eval_results import Finding
from studio.runtime.debug.replay import FROM_THE_PROJECT, Replay
from studio.runtime.steps.executor import Work
from studio.runtime.steps.observer import ContextUse, Observer
from studio.runtime.steps.signals import StepFailed, Suspended
from studio.runtime.tools.tool import Toolset
from studio.runtime.turn.state import Run
from studio.traces.debugging import Divergence


class Playback(Replay, Observer):
    """Unlike a debugging replay, it compares only what the author wrote, and no hook may be left out."""

    def __init__(
        self,
        turn: RecordedTurn,
        requests: RequestCheck,
        models: ModelChanges,
        real_flows: RealFlows | None,
        compares: bool = True,
    ) -> None:
        """Without `compares`, it only has `requests` note what a new recording would hold."""
        super().__init__({key: step.as_step(key) for key, step in turn.steps.items()})
        self.ran: set[str] = set()  # the span ids of the steps whose work was done
        self.model_changes: list[Finding] = []
        self._steps = turn.steps
        self._requests = requests
        self._models = models
        self._real_flows = real_flows
        self._compares = compares

    async def before_request(self, run: Run, toolset: Toolset) -> None:
        await self._requests.note_run(run, toolset)

    def is_compaction_due(self, run: Run, iteration: int, use: ContextUse) -> bool:
        return self._requests.is_compaction_due(run, iteration, use, trusts_recording=not self._compares)

    async def perform(self, step: Step, work: Work) -> None:
        key = step_path.key_of(step.span.id)
        then, today = self._recording[key].detail, step.detail
        if then.question:
            then.question = replace(then.question, id=step.span.id)
        if step.span.name == "ask_user" and then.asks is None and (then.question or then.replaced):
            with suppress(Suspended, StepFailed):
                await work(step)  # it only says who is asked
        work = noting_runs(work, self.ran)
        if step.span.kind == "tool":
            await self._before_call(key, step, work)
        elif step.span.name == "step_start" and self._real_flows:
            self._real_flows.note_step_start(step, work)
        try:
            await super().perform(step, work)
        finally:
            step.detail.path, step.detail.line = today.path, today.line
            if then.replaced and today.decision == "refused":  # a result that the author wrote hides no refusal
                step.detail.decision = today.decision
            if then.asks is None and today.asks is not None:  # a rerun or an edit answered for the calling agent
                step.detail.asks, step.detail.replaced = today.asks, {"output": None}
        if step.span.kind == "model" and step.output.get("tool_calls") and step.span.name != "compaction":
            self._fit_calls(key, step)
        elif step.span.name in FROM_THE_PROJECT and step.span.id in self.ran and not then.flow:
            self._report(self._requests.check_reading(key, step))

    def check_complete(self) -> None:
        for key, step in self._recording.items():
            if step.span.kind == "hook" and step.span.status == "done" and key not in self._replayed:
                hook = f"the {step.span.name} hook {step.detail.flow}" if step.detail.flow else "the approval"
                self.divergence = self.divergence or Divergence(key, f"today's project leaves out {hook}")
        super().check_complete()

    def agent_at(self, key: str) -> str:
        return self._recording[key.rpartition(".")[0]].span.name

    def _compare_requests(self, key: str, recorded: Step, step: Step) -> None:
        settings = self._requests.of_run(key).run.agent.settings
        if self._compares and (change := self._models.of_reply(self.agent_at(key), self._steps[key], settings)):
            self.model_changes.append(Finding(change, span_id=step.span.id))
        if step.span.name != "compaction":  # its request is Studio's own, made from what has been compared
            self._report(self._requests.check_request(key, step))

    async def _before_call(self, key: str, step: Step, work: Work) -> None:
        self._report(self._requests.check_cut(key))
        state, recorded = self._requests.of_run(key), self._steps[key]
        tool = state.toolset.named(step.span.name)
        if tool and tool.kind != "flow" and self._was_turned_down(key, step):
            with suppress(StepFailed):
                await work(step)  # if `overridable_inputs` now lets it through, its child is a step too many
        if tool is None or tool.kind != "flow":
            return
        if not step.span.edited:
            step.input = recorded.input  # with what `_fit_calls` took out, which the test may expect
        if self._real_flows and self._real_flows.runs(tool, recorded, state.run):
            self._report(await self._real_flows.check(step, work, recorded, state.run))

    def _was_turned_down(self, key: str, call: Step) -> bool:
        """Whether it is a hand-off with `args` that failed in the recording before its child began."""
        recorded = self._steps[key]
        if recorded.status != "failed" or recorded.detail.replaced or is_mocked(recorded):
            return False
        return "args" in call.input and call.input == recorded.input and step_path.CHILD.under(key) not in self._steps

    def _fit_calls(self, key: str, reply: Step) -> None:
        """Have each call of a recorded reply end as it did, although Studio may offer other parameters today."""
        state, iteration = self._requests.of_run(key), step_path.iteration_of(reply.span.rank)
        calls = list(reply.output["tool_calls"])
        for index, call in enumerate(calls):
            recorded = self._steps.get(step_path.call(iteration, index + 1).under(state.run.key))
            tool = state.toolset.tools.get(call["function"]["name"])
            if recorded is None or tool is None or recorded.detail.replaced:
                continue
            given = arguments_of(call)
            if (recorded.status, recorded.detail.decision) == ("failed", "refused"):
                with suppress(ArgumentError):
                    tool.check(given)  # what it lacked is no longer asked for, so refuse it by other means
                    reply.detail.unparsed = {index: call["function"]["arguments"]} | (reply.detail.unparsed or {})
                continue
            dropped = given.keys() - tool.schema.get("properties", {}).keys()
            if tool.kind == "flow":  # an MCP tool may take more than it names
                dropped &= state.tools[tool.name]["parameters"]["properties"].keys()
            if dropped:
                kept = json.dumps({name: value for name, value in given.items() if name not in dropped})
                calls[index] = call | {"function": call["function"] | {"arguments": kept}}
        reply.output = reply.output | {"tool_calls": calls}

    def _report(self, divergence: Divergence | None) -> None:
        if divergence and self._compares:
            raise self._diverge(divergence)


def given_by(case: Case, agent_id: str) -> dict[str, Any]:
    """The parts of a case that shape its run. Expectations are not among them: they are judged afresh."""
    turns = [{"message": turn.message} | ({"answers": turn.answers} if turn.answers else {}) for turn in case.turns]
    mocks = [
        {key: value.text if isinstance(value, SpannedStr) else value for key, value in m.items()} for m in case.mocks
    ]
    parts = {
        "agent": agent_id,
        "inputs": case.inputs,
        "now": case.now and case.now.isoformat(),
        "unattended": case.unattended,
        "earlier_messages": case.earlier_messages,
        "mocks": mocks,
        "real": sorted(word.text for word in case.real),
        "turns": turns,
    }
    return {key: value for key, value in parts.items() if value}
