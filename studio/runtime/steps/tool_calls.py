"""The tool calls of one reply. Each gets exactly one result."""

import asyncio
import time
from collections.abc import Coroutine
from itertools import count
from typing import Any

from studio.core import step_path, summaries
from studio.core.failures import Failure
from studio.core.json_values import as_text
from studio.core.records import SpanStatus
from studio.core.steps import CallAttempt, ModelCall, Step, ToolCall, expect
from studio.runtime.debug.rerun import take_original
from studio.runtime.flows.calling import flow_turn
from studio.runtime.handoffs.children import gone
from studio.runtime.steps.guards import after_call, pass_guards
from studio.runtime.steps.signals import StepFailed, Suspended
from studio.runtime.tools.tool import Call, Tool, Toolset
from studio.runtime.turn.state import Run
from studio.store.finalize import skip_unstarted_calls
from studio.util.wording import one_line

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
    def __init__(self, run: Run, reply: ModelCall, toolset: Toolset) -> None:
        self._run = run
        self._reply = reply
        self._toolset = toolset
        self._iteration = step_path.iteration_of(reply.span.sort_key)
        self._calls: list[Call] = []
        self._answers: dict[int, str] = {}  # by call
        self._suspended = False

    async def run(self) -> str | None:
        """The run's answer, if a delegate or a hook gave one."""
        in_order: list[Call] = []
        lanes: list[list[Call]] = []
        delegates: list[Call] = []
        for number, asked in enumerate(self._reply.reply.tool_calls, 1):
            tool = self._toolset.tools.get(asked.name) or self._unknown(asked.name)
            first = CallAttempt(1, asked.parsed_arguments())
            call = Call(self._run, self._toolset, tool, self._iteration, number, asked.id, [first])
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
            if not executor.finished(extra.path):
                refusal = Failure("invalid_arguments", "Only one `delegate` runs in a reply; the first one did.")
                await self._refuse(extra, StepFailed("failed", refusal), is_final=True)
        if self._answers:
            executor.close_below(self._run.path, Failure("abandoned", "The run had its answer."))
            executor.take(skip_unstarted_calls(executor.subtree(self._run.path), self._run.step, time.time()))
        return self._answers[min(self._answers)] if self._answers else None

    def results(self) -> list[Step]:
        return [self._run.context.executor.steps[call.path] for call in self._calls]

    async def _settle(self, calls: list[Call]) -> None:
        for call in calls:
            try:
                await self._one(call)
            except Suspended:
                self._suspended = True
            if call.number in self._answers:
                return

    async def _one(self, call: Call) -> None:
        if finished := self._run.context.executor.finished(call.path):
            step = expect(finished, ToolCall)
            if step.refused or step.span.status == "skipped":
                return
            call.arguments = step.input
        elif await self._attempt_until_settled(call):
            step = call.step
        else:
            return
        self._run.note_skill(step)
        if (answer := await after_call(call, step)) is not None:
            self._answers[call.number] = as_text(answer)
        elif step.span.status == "done" and (call.tool.kind == "delegate" or step.route == "delegate"):
            self._answers[call.number] = as_text(step.output)

    async def _attempt_until_settled(self, call: Call) -> bool:
        """Check, guard and perform the call, and say whether it ran.

        Say a model calls `pay(500)`, the user approves it as `pay(50)`, and a breakpoint makes it `pay(5)`:

            attempt 1   pay(500)   guards, then the approval
            attempt 2   pay(50)    guards
            attempt 3   pay(5)     guards, then the work

        Arguments that no guard has seen are no attempt of their own, so an edit takes their place.
        """
        executor = self._run.context.executor
        if (edited := executor.edited_input(call.path)) is not None:
            call.replace_attempt(edited)
        while True:
            try:
                self._check(call)
                await pass_guards(call)
            except StepFailed as refusal:
                if await self._refuse(call, refusal, is_final=refusal.status != "failed" or call.edited):
                    return False
                call.replace_attempt(call.step.input)
            else:
                if await self._perform(call):
                    return True
                call.begin_attempt(call.step.input)

    def _check(self, call: Call) -> None:
        """Convert the call's arguments. Raises StepFailed where they do not fit."""
        tool = call.tool
        unparsed = None if call.edited else self._reply.unparsed.get(call.number - 1)
        try:
            if tool.refusal:
                raise StepFailed("failed", Failure("unknown_tool", tool.refusal))
            if unparsed is not None:
                message = f"The arguments were cut off or are not a JSON object, so nothing ran: {one_line(unparsed)}"
                raise StepFailed("failed", Failure("invalid_arguments", f"{message}\n{tool.usage()}"))
            call.arguments = tool.checked(call.given)
        except StepFailed:
            # A call was sound when it began to wait, so an error now means that the files have changed.
            if not call.edited and call.path in self._run.context.executor.steps:
                raise gone(call) from None
            raise

    async def _perform(self, call: Call) -> bool:
        """Do the call's work. False if its arguments were edited instead."""
        executor = self._run.context.executor

        async def work() -> None:
            waiting_summary = step.span.summary
            step.output = take_original(call, call.original) if call.original else await call.tool.work(call)
            if not step.route and step.span.summary == waiting_summary:
                step.span.summary = summaries.of_value(step.output)

        async with flow_turn(self._run, call.tool.kind == "flow"):
            step = self._begin(call)
            if await executor.interceptor.edits_arguments(step):
                return False
            await executor.perform(step, work)
        self._present(call, step)
        return True

    async def _refuse(self, call: Call, refusal: StepFailed, *, is_final: bool) -> bool:
        """End the call without its work. False if its arguments were edited instead, which a final refusal forbids."""
        executor = self._run.context.executor

        async def work() -> None:
            raise refusal

        self._withdraw_approval(call, refusal)
        step = self._begin(call)
        step.refused = True  # known to the interceptor, so that no mock stands in for a refusal
        step.failure = refusal.failure if is_final else None
        if await executor.interceptor.edits_arguments(step):
            step.refused = False
            executor.wait(step)
            return False
        self._present(call, await executor.perform(step, work))
        return True

    def _withdraw_approval(self, call: Call, refusal: StepFailed) -> None:
        """Close the open question of a call that today's files no longer allow."""
        executor = self._run.context.executor
        for times_asked in count():
            step = executor.steps.get(self._run.path.child(call.place("approval").again(times_asked)))
            if step is None:
                return
            if step.span.status == "waiting":
                step.failure = refusal.failure
                executor.end(step, "skipped")

    def _begin(self, call: Call) -> ToolCall:
        tool = call.tool
        summary = tool.summary(call.given) if tool.summary else summaries.of_value(call.given)
        span = self._run.context.executor.new_span(call.path, call.sort_key, "tool", tool.name, summary)
        new = ToolCall(
            span=span, input=call.given, call_id=call.provider_id, source_file=tool.path, source_line=tool.line
        )
        step = call.step = self._run.begin(call.path, new)
        step.span.edited |= call.edited
        if call.attempt.number > 1 or call.attempt.verdicts:
            recorded = {attempt.number for attempt in step.attempts}
            step.attempts += [attempt for attempt in call.attempts if attempt.number not in recorded]
        return step

    def _present(self, call: Call, step: ToolCall) -> None:
        """Settle what the model is told. The trace keeps the whole result."""
        whole = as_text(step.output)
        notice = step.edit_notice
        if step.model_visible_text or notice:
            text = step.model_visible_text or whole
        else:
            if step.span.status != "done":
                text = f"{_LABELS.get(step.span.status, 'Error')}: {step.error}"
            else:
                text = whole if step.output is not None and whole.strip() else "Done. It returned nothing."
            if call.edited and "output" not in step.replaced:
                notice = f"\n[The user changed the arguments to {as_text(call.given)}]"
        limit = self._run.agent.settings.max_tool_result_chars
        if (excess := len(text) + len(notice) - limit) > 0:
            step.cut_to = limit
            mark = f"\n[{excess:,} more characters were cut]"
            if len(text) < limit:
                notice = notice[: limit - len(text)] + mark
            else:
                text = text[:limit] + mark
                notice = ""
        step.model_visible_text = None if text == whole else text
        step.edit_notice = notice
        self._run.context.executor.store(step)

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
