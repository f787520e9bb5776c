"""Running, in a replay, the flows that a test lists under `real` and their author calls `read_only`."""

import logging
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from msgspec.structs import asdict

from studio.core import step_path
from studio.core.json_values import as_text
from studio.core.step_path import ROOT
from studio.core.steps import HookCall, ToolCall
from studio.evals.edited import is_mocked
from studio.evals.recording import RecordedStep, RecordedTurn, Recording
from studio.evals.scrubbing import HIDDEN_NUMBER, PROJECT_MASK, Scrubber
from studio.project.eval_cases import Case
from studio.project.snapshot import ProjectSnapshot
from studio.runtime.steps.executor import Work
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.tool import Tool
from studio.runtime.turn.state import Run
from studio.secrets.mask import MASK
from studio.secrets.redaction import FieldValues
from studio.traces.debugging import Divergence

log = logging.getLogger(__name__)


class RealFlows:
    """Runs such flows and compares their results, for one replay of a case through all of its turns."""

    def __init__(self, project: ProjectSnapshot, case: Case, recording: Recording) -> None:
        self._project = project
        self._case = case
        self._recording = recording
        self._skipped_hooks: dict[
            str, tuple[HookCall, Work]
        ] = {}  # by span id: the `step_start` hooks that have not run
        self._results: list[RecordedStep] = []  # today's, from which the values of `redact` fields are learnt
        self._skipped_flow: str | None = None  # the latest flow that really ran in the recording, and does not run here

    def note_step_start(self, step: HookCall, work: Work) -> None:
        """Remember a `step_start` hook that the replay skips, in case a flow needs it."""
        self._skipped_hooks[step.span.id] = (step, work)

    def runs(self, tool: Tool, recorded: RecordedStep, run: Run) -> bool:
        """Whether the call is to run. A flow is never handed a mask as if it were data."""
        if not any(fnmatchcase(tool.name, word.text) for word in self._case.real):
            return False
        if not recorded.detail.effect or is_mocked(recorded) or recorded.detail.replaced:
            return False
        if not tool.read_only:
            self._skipped_flow = tool.name
            return False
        return bool(tool.flow) and recorded.status in ("done", "failed") and not self._is_given_a_mask(recorded, run)

    async def check(self, step: ToolCall, work: Work, recorded: RecordedStep, run: Run) -> Divergence | None:
        """Run the flow and compare its result.

        A replay runs no hook unless it must. So only a flow that gives another result is tried again after
        `step_start`, which may have opened its connection.
        """
        today = await self._call(step, work, recorded)
        if not _is_same(recorded, today) and await self._run_skipped_hooks(run):
            today = await self._call(step, work, recorded)
        if _is_same(recorded, today):
            return None
        what = f"the flow {recorded.name} gives another result"
        if self._skipped_flow:
            what += f". It may depend on {self._skipped_flow}, which came before it and does not run in a replay"
        return Divergence.at(step.path, what, _shown(recorded), _shown(today))

    async def _call(self, step: ToolCall, work: Work, recorded: RecordedStep) -> RecordedStep:
        """Give today's result, masked as a recording would have it unless the recording holds it as it is."""
        result = RecordedStep("tool", step.span.name, input=step.input)
        self._results.append(result)
        try:
            await work()
            result.output = step.output
        except StepFailed as error:
            result.status = error.status
            result.detail.error = error.failure.full_text
        if result.status == "done" and result.output == recorded.output:
            return result
        known = [RecordedTurn({ROOT: each}) for each in self._results]
        scrubber = Scrubber(self._project, known, self._case.inputs, public=self._case.public_text)
        return scrubber.turns([RecordedTurn({ROOT: result})])[0].steps[ROOT]

    async def _run_skipped_hooks(self, run: Run) -> bool:
        """Run the `step_start` hooks of the run and of those above it, from the top. Their recorded results stay."""
        ids = [step_path.STEP_START.under(above.step.span.id) for above in run.lineage()]
        hooks = [self._skipped_hooks.pop(span_id) for span_id in reversed(ids) if span_id in self._skipped_hooks]
        for step, work in hooks:
            recorded = asdict(step)
            try:
                await work()
            except StepFailed as error:  # the flow's own result tells what is missing
                log.debug("A step_start hook failed in a replay: %s", error.failure.code)
            for name, value in recorded.items():
                setattr(step, name, value)
            run.context.executor.store(step)
        return bool(hooks)

    def _is_given_a_mask(self, call: RecordedStep, run: Run) -> bool:
        if self._recording.masked or "input" in call.masked or MASK in as_text([call.input, run.spec.inputs.values]):
            return True
        # Format 1 does not say what it masked.
        is_format_1 = self._recording.version == 1
        return is_format_1 and any(self._may_be_masked(name, value) for name, value in call.input.items())

    def _may_be_masked(self, name: str, value: Any) -> bool:
        return PROJECT_MASK in as_text(value) or (value == HIDDEN_NUMBER and self._redacted.holds(name, value))

    @cached_property
    def _redacted(self) -> FieldValues:
        return FieldValues(self._project.team.config.redact)


def _is_same(recorded: RecordedStep, today: RecordedStep) -> bool:
    """Whether a call ended as it was recorded. Errors are not compared, since their words are partly Studio's."""
    if recorded.status != "done" or today.status != "done":
        return recorded.status == today.status
    return _fits(recorded.output, today.output, masks_numbers="output" in recorded.masked)


def _fits(recorded: Any, today: Any, masks_numbers: bool) -> bool:
    """Whether today's result matches the recorded one.

    A mask stands for any one value, because the recording may have learnt it from a step that does not run.
    """
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(recorded, dict) and isinstance(today, dict) and recorded.keys() == today.keys():
        pairs = ((value, today[name]) for name, value in recorded.items())
    elif isinstance(recorded, list) and isinstance(today, list) and len(recorded) == len(today):
        pairs = zip(recorded, today, strict=True)
    elif isinstance(recorded, str) and isinstance(today, str) and MASK in recorded:
        return _fits_masked_text(recorded, today)
    elif masks_numbers and type(recorded) is int and recorded == HIDDEN_NUMBER:
        return type(today) in (int, float)
    else:
        return bool(recorded == today) and isinstance(recorded, bool) == isinstance(today, bool)
    return all(_fits(then, now, masks_numbers) for then, now in pairs)


def _fits_masked_text(recorded: str, today: str) -> bool:
    """Whether a text matches one with masks. No mask spans lines, so a further row is a difference."""
    first, *middle, last = map(re.escape, recorded.split(MASK))
    pattern = "".join([first, *(f"(?>.+?{part})" for part in middle), f".+{last}"])
    return re.fullmatch(pattern, today) is not None


def _shown(call: RecordedStep) -> Any:
    return call.output if call.status == "done" else f"{call.status.replace('_', ' ')}: {call.detail.error}"
