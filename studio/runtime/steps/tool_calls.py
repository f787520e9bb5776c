"""The tool calls of one reply. Each gets exactly one result."""

import asyncio
import time
from collections.abc import Coroutine, Mapping, Sequence
from itertools import count
from typing import Any

from studio.core import summaries
from studio.core.failures import Failure
from studio.core.json_values import as_text
from studio.core.large_values import LargeValue
from studio.core.messages import StepRef, ToolCallPart
from studio.core.records import SpanStatus
from studio.core.steps import CallAttempt, ToolCall, expect
from studio.runtime.debug.rerun import take_original
from studio.runtime.flows.calling import flow_turn
from studio.runtime.handoffs.children import definition_gone, was_handed_back
from studio.runtime.steps import repeats
from studio.runtime.steps.guards import after_call, pass_guards
from studio.runtime.steps.signals import HandedBack, StepFailed, Suspended, invalid_arguments
from studio.runtime.tools.tool import Call, Tool, Toolset
from studio.runtime.turn.state import Run
from studio.store.finalize import skip_unstarted_calls
from studio.store.history import HistoryEntry
from studio.util.wording import one_line

_STATUS_LABELS: dict[SpanStatus, str] = {
    "blocked": "Blocked",
    "denied": "Denied",
    "limited": "Limit reached",
    "timed_out": "Timed out",
    "stopped": "Stopped",
    "interrupted": "Interrupted",
    "skipped": "Not started",
}


class ToolCallBatch:
    """Runs the tool calls of one model reply.

    For the reply `query, task, send_mail, task, delegate`:

        at the same time   query, then send_mail
                           task
                           task
        after them all     delegate, as would `hand_back`

    With `parallel_tools`, each flow also runs by itself. From the fourth equal call in a row, they wait for the
    results of the others.
    """

    def __init__(
        self,
        run: Run,
        iteration: int,
        requested: Sequence[ToolCallPart],
        toolset: Toolset,
        unparsed: Mapping[int, str] | None = None,
    ) -> None:
        """`unparsed` holds, by call index, the arguments that were not JSON."""
        self._run = run
        self._iteration = iteration
        self._requested = requested
        self._toolset = toolset
        self._unparsed = unparsed or {}
        self._calls: list[Call] = []
        self._answers: dict[int, str] = {}  # by call number
        self._suspended = False
        self._handed_back = False

    async def run(self) -> str | None:
        """Run the calls, and give the run's answer if a delegate or a hook gave one.

        Raises Suspended to wait, and HandedBack if the run ends that way.
        """
        self._calls = self._make_calls()
        may_overlap = len(self._calls) > 1 and self._run.agent.settings.parallel_tools
        late = repeats.beyond_the_limit(self._calls) if may_overlap else {}
        sequences = self._sequences([call for call in self._calls if call.number not in late])
        await _run_together([self._run_in_order(sequence) for sequence in sequences])
        if late and not self._answers:
            await self._run_in_order(list(late.values()))
        endings = [call for call in self._calls if call.tool.ends_run]
        if endings and not (self._suspended or self._answers):
            await self._run_in_order(endings[:1])
        if self._suspended and not self._answers:
            raise Suspended

        executor = self._run.context.executor
        for extra in endings[1:]:
            if not executor.finished(extra.path):
                names = " or ".join(sorted({f"`{call.tool.name}`" for call in endings}))
                refusal = invalid_arguments(f"Only one {names} runs in a reply; the first one did.")
                await self._refuse(extra, refusal, is_final=True)
        if not (self._answers or self._handed_back):
            return None
        executor.close_below(self._run.path, Failure("abandoned", "The run had its answer."))
        executor.take(skip_unstarted_calls(executor.subtree(self._run.path), self._run.step, time.time()))
        if not self._answers:
            raise HandedBack
        return self._answers[min(self._answers)]

    def results(self) -> list[HistoryEntry]:
        """Give what the model is told of each call, in the reply's order."""
        entries = []
        for call in self._calls:
            step = expect(self._run.context.executor.steps[call.path], ToolCall)
            if with_notice := repeats.result_with_notice(call, step):
                entries.append(HistoryEntry(with_notice, with_notice))
            else:
                entries.append(HistoryEntry(step.result_message, StepRef(str(call.path))))
        return entries

    def _make_calls(self) -> list[Call]:
        calls = []
        for number, requested in enumerate(self._requested, 1):
            call = Call(
                run=self._run,
                toolset=self._toolset,
                tool=self._toolset.tools.get(requested.name) or self._unknown_tool(requested.name),
                iteration=self._iteration,
                number=number,
                provider_id=requested.id,
                attempts=[CallAttempt(1, requested.parsed_arguments())],
            )
            calls.append(call)
        return calls

    def _sequences(self, calls: list[Call]) -> list[list[Call]]:
        """Group the calls, but for those that end the run, into sequences that may run at the same time."""
        serial: list[Call] = []
        parallel: list[list[Call]] = []
        for call in calls:
            kind = call.tool.kind
            if kind == "hand_off" or (kind == "flow" and self._run.agent.settings.parallel_tools):
                parallel.append([call])
            elif not call.tool.ends_run:
                serial.append(call)
        return [serial, *parallel] if serial else parallel

    async def _run_in_order(self, calls: list[Call]) -> None:
        """Run the calls one by one, until one gives the run's answer. One that waits does not hold up the next."""
        for call in calls:
            try:
                await self._run_call(call)
            except Suspended:
                self._suspended = True
            if call.number in self._answers:
                return

    async def _run_call(self, call: Call) -> None:
        """Get the call's result, from the record or by running it, and then call the hooks that follow it."""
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
        answer = await after_call(call, step)
        if answer is not None:
            self._answers[call.number] = as_text(answer)
        elif step.span.status != "done":
            return
        elif call.tool.kind == "hand_back":
            self._handed_back = True
        elif (call.tool.kind == "delegate" or step.route == "delegate") and not was_handed_back(call.run, step):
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
        edited = executor.edited_input(call.path)
        if edited is not None:
            call.replace_attempt(edited)
        while True:
            try:
                self._check(call)
                repeats.refuse_repeat(call)
                await pass_guards(call)
            except StepFailed as refusal:
                # In the debugger, the author may correct a model's invalid arguments, but not a block or a denial.
                is_final = refusal.status != "failed" or call.edited
                if await self._refuse(call, refusal, is_final=is_final):
                    return False
                call.replace_attempt(call.step.input)
            else:
                if await self._perform(call):
                    return True
                call.begin_attempt(call.step.input)

    def _check(self, call: Call) -> None:
        """Convert the call's arguments. Raises StepFailed where they do not fit."""
        tool = call.tool
        unparsed = None if call.edited else self._unparsed.get(call.number - 1)
        try:
            if tool.refusal:
                raise StepFailed("failed", Failure("unknown_tool", tool.refusal))
            if unparsed is not None:
                message = f"The arguments were cut off or are not a JSON object, so nothing ran: {one_line(unparsed)}"
                raise invalid_arguments(f"{message}\n{tool.usage()}")
            call.check_arguments()
        except StepFailed:
            # A call was valid when it began to wait, so an error now means that the files have changed.
            if not call.edited and call.path in self._run.context.executor.steps:
                raise definition_gone(call) from None
            raise

    async def _perform(self, call: Call) -> bool:
        """Do the call's work. False if its arguments were edited instead."""
        executor = self._run.context.executor

        async def work() -> None:
            waiting_summary = step.span.summary
            if call.original:
                step.output = take_original(call, call.original)
            else:
                step.output = await call.tool.work(call)
            if not step.route and step.span.summary == waiting_summary:
                step.span.summary = summaries.of_value(step.output)

        async with flow_turn(self._run, call.tool.kind == "flow"):
            step = self._begin(call)
            if await executor.interceptor.edits_arguments(step):
                return False
            await executor.perform(step, work)
        self._set_model_text(call, step)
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
        self._set_model_text(call, await executor.perform(step, work))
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
        """Begin the call's step, with the attempts that led to it."""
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
            step.attempts += tuple(attempt for attempt in call.attempts if attempt.number not in recorded)
        return step

    def _set_model_text(self, call: Call, step: ToolCall) -> None:
        """Decide what the model is told of the call, within `max_tool_result_chars`. The trace has the whole result."""
        limit = self._run.agent.settings.max_tool_result_chars
        large = step.output if isinstance(step.output, LargeValue) else None
        whole = large.start(limit + 1) if large else as_text(step.output)  # one more, to be cut below
        notice = step.edit_notice
        if step.model_visible_text or notice:
            text = step.model_visible_text or whole
        else:
            text = _result_text(step, whole)
            if call.edited and "output" not in step.replaced:
                notice = f"\n[The user changed the arguments to {as_text(call.given)}]"

        length = large.kept.length if large and text is whole else len(text)
        excess = length + len(notice) - limit
        if excess > 0:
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

    def _unknown_tool(self, name: str) -> Tool:
        """Make a tool that refuses every call, for a name that the run was not offered."""
        if reason := self._toolset.withheld.get(name):
            return Tool.refused(name, reason)
        offered = ", ".join(self._toolset.tools) or "none"
        return Tool.refused(name, f"There is no tool “{name}”. Your tools: {offered}.")


def _result_text(step: ToolCall, output_text: str) -> str:
    """Word a call's result or failure for the model."""
    if step.span.status != "done":
        label = _STATUS_LABELS.get(step.span.status, "Error")
        return f"{label}: {step.error}"
    if step.output is None or not (output_text.strip() or isinstance(step.output, LargeValue)):
        return "See the attachments." if step.attachments else "Done. It returned nothing."
    return output_text


async def _run_together(jobs: list[Coroutine[Any, Any, None]]) -> None:
    """Run the jobs at the same time. The first error cancels the others, and is raised by itself."""
    if len(jobs) == 1:
        await jobs[0]
        return
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
