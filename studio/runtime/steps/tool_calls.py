"""The tool calls of one reply. Each gets exactly one result."""

import asyncio
import time
from collections.abc import Coroutine
from itertools import count
from typing import Any

from studio.core import step_path, summaries
from studio.core.records import Detail, SpanStatus, Step
from studio.core.summaries import as_text
from studio.runtime.debug.rerun import take_original
from studio.runtime.flows.calling import flow_turn
from studio.runtime.handoffs.children import gone
from studio.runtime.steps.guards import after_call, pass_guards, pass_guards_again
from studio.runtime.steps.signals import ArgumentsEdited, StepFailed, Suspended
from studio.runtime.tools.tool import Call, Tool, Toolset
from studio.runtime.turn.state import Run
from studio.store.finalize import skip_unstarted_calls
from studio.store.history import EDITED_MARK
from studio.util.wording import one_line

CUT_MARK = "characters were cut]"
_LABELS: dict[SpanStatus, str] = {
    "blocked": "Blocked",
    "denied": "Denied",
    "limited": "Limit reached",
    "timed_out": "Timed out",
    "stopped": "Stopped",
    "interrupted": "Interrupted",
    "skipped": "Not started",
}


class ToolCallBatch:
    def __init__(self, run: Run, reply: Step, toolset: Toolset) -> None:
        self._run = run
        self._reply = reply
        self._toolset = toolset
        self._iteration = step_path.iteration_of(reply.span.rank)
        self._calls: list[Call] = []
        self._answers: dict[int, str] = {}  # by call
        self._suspended = False

    async def run(self) -> str | None:
        """The run's answer, if a delegate or a hook gave one."""
        in_order: list[Call] = []
        lanes: list[list[Call]] = []
        delegates: list[Call] = []
        for number, asked in enumerate(self._reply.output["tool_calls"], 1):
            name = asked["function"]["name"]
            tool = self._toolset.tools.get(name) or self._unknown(name)
            call = Call(
                self._run, self._toolset, tool, self._iteration, number, asked["id"], summaries.arguments_of(asked)
            )
            self._calls.append(call)
            if tool.kind == "delegate":
                delegates.append(call)
            elif tool.kind == "hand_off" or (tool.kind == "flow" and self._run.agent.settings.parallel_tools):
                lanes.append([call])
            else:
                in_order.append(call)
        await _together([self._settle(lane) for lane in [in_order, *lanes] if lane])
        if delegates and not (self._suspended or self._answers):
            await self._settle(delegates[:1])
        executor = self._run.context.executor
        if self._suspended and not self._answers:
            raise Suspended
        for extra in delegates[1:]:
            await self._refuse(extra, StepFailed("failed", "Only one `delegate` runs in a reply; the first one did."))
        if self._answers:
            executor.close_below(self._run.key, "The run had its answer.")
            executor.take(skip_unstarted_calls(executor.subtree(self._run.key), self._run.step, time.time()))
        return self._answers[min(self._answers)] if self._answers else None

    def results(self) -> list[Step]:
        return [self._run.context.executor.steps[call.key] for call in self._calls]

    async def _settle(self, calls: list[Call]) -> None:
        for call in calls:
            try:
                await self._one(call)
            except Suspended:
                self._suspended = True
            if call.number in self._answers:
                return

    async def _one(self, call: Call) -> None:
        executor = self._run.context.executor
        step = executor.finished(call.key)
        if step is None:
            try:
                step = await self._guard_and_perform(call)
            except StepFailed as refusal:
                try:
                    await self._refuse(call, refusal, is_final=refusal.status != "failed" or call.edited)
                except ArgumentsEdited:  # mended at a breakpoint, before any guard saw them
                    step = executor.steps[call.key]
                    step.detail.decision = None
                    executor.wait(step)
                    await self._one(call)
                return
        elif step.detail.decision == "refused" or step.span.status == "skipped":
            return
        else:
            call.arguments = step.input
        self._run.note_skill(step)
        if (answer := await after_call(call, step)) is not None:
            self._answers[call.number] = as_text(answer)
        elif step.span.status == "done" and (call.tool.kind == "delegate" or step.detail.route == "delegate"):
            self._answers[call.number] = as_text(step.output)

    async def _guard_and_perform(self, call: Call) -> Step:
        executor = self._run.context.executor
        if (edited := executor.edited_input(call.key)) is not None:
            call.given, call.edited = edited, True
            self._check(call)
        elif call.key in executor.steps:
            self._check_again(call)
        else:
            self._check(call)
        await pass_guards(call)
        try:
            return await self._perform(call)
        except ArgumentsEdited:
            await pass_guards_again(call, executor.steps[call.key].input, "pre3", "before3")
            return await self._perform(call)

    def _check_again(self, call: Call) -> None:
        """The call was sound when it began to wait, so a fault now means that the files have changed."""
        try:
            self._check(call)
        except StepFailed:
            raise gone(call) from None

    def _check(self, call: Call) -> None:
        if call.tool.refusal:
            raise StepFailed("failed", call.tool.refusal)
        if not call.edited and (unparsed := (self._reply.detail.unparsed or {}).get(call.number - 1)) is not None:
            raise StepFailed(
                "failed",
                f"The arguments were cut off or are not a JSON object, so nothing ran: {one_line(unparsed)}"
                f"\n{call.tool.usage()}",
            )
        call.arguments = call.tool.checked(call.given)

    async def _perform(self, call: Call) -> Step:
        async def work(step: Step) -> None:
            call.step = step
            waiting_summary = step.span.summary
            step.output = take_original(call, call.original) if call.original else await call.tool.work(call)
            if not step.detail.route and step.span.summary == waiting_summary:
                step.span.summary = summaries.of_value(step.output)

        async with flow_turn(self._run, call.tool.kind == "flow"):
            step = await self._run.context.executor.perform(self._begin(call), work)
        return self._present(call, step)

    async def _refuse(self, call: Call, refusal: StepFailed, is_final: bool = True) -> None:
        """Unless it `is_final`, other arguments may still run."""

        async def work(step: Step) -> None:
            raise refusal

        self._withdraw_approval(call, refusal)
        if not self._run.context.executor.finished(call.key):
            step = self._begin(call)
            step.detail.decision = "refused"  # known to the director, so that no mock stands in for a refusal
            step.detail.error = refusal.reason if is_final else None
            self._present(call, await self._run.context.executor.perform(step, work))

    def _withdraw_approval(self, call: Call, refusal: StepFailed) -> None:
        """Close the open question of a call that today's files no longer allow."""
        executor = self._run.context.executor
        for attempt in count():
            step = executor.steps.get(call.place("approval").again(attempt).under(self._run.key))
            if step is None:
                return
            if step.span.status == "waiting":
                step.detail.error = refusal.reason
                executor.end(step, "skipped")

    def _begin(self, call: Call) -> Step:
        tool = call.tool
        detail = Detail(call_id=call.provider_id, path=tool.path, line=tool.line)
        summary = tool.summary(call.given) if tool.summary else summaries.of_value(call.given)
        step = self._run.begin(call.key, call.rank, "tool", tool.name, call.given, detail, summary)
        step.span.edited |= call.edited
        return step

    def _present(self, call: Call, step: Step) -> Step:
        """Settle what the model is told. The trace keeps the whole result."""
        whole = as_text(step.output)
        if step.detail.seen:
            text = step.detail.seen
        else:
            if step.span.status != "done":
                text = f"{_LABELS.get(step.span.status, 'Error')}: {step.detail.error}"
            else:
                text = whole if step.output is not None and whole.strip() else "Done. It returned nothing."
            if call.edited and "output" not in (step.detail.replaced or ()):
                text += f"{EDITED_MARK}{as_text(call.given)}]"
        limit = self._run.agent.settings.max_tool_result_chars
        if len(text) > limit:
            text = f"{text[:limit]}\n[{len(text) - limit:,} more {CUT_MARK}"
        step.detail.seen = None if text == whole else text
        self._run.context.executor.store(step)
        return step

    def _unknown(self, name: str) -> Tool:
        if reason := self._toolset.withheld.get(name):
            return Tool.refused(name, reason)
        offered = ", ".join(self._toolset.tools) or "none"
        return Tool.refused(name, f"There is no tool “{name}”. Your tools: {offered}.")


async def _together(jobs: list[Coroutine[Any, Any, None]]) -> None:
    if len(jobs) == 1:
        await jobs[0]
        return
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
