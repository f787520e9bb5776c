"""A live test: models and hooks run, while flows and MCP tools are answered for them."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from fnmatch import fnmatchcase
from typing import Any

from studio.analysis.edits.yaml.writer import inline
from studio.core import summaries
from studio.core.failures import Failure
from studio.core.steps import AgentRun, Step, ToolCall
from studio.evals.authored import tools_of
from studio.evals.coverage import noting_runs
from studio.evals.edited import has_effects, is_mocked
from studio.evals.matching import holds, is_call, marks_of, was_refused
from studio.evals.recording import RecordedStep, Recording
from studio.evals.renamed_tools import RenamedTools
from studio.project.eval_cases import Case
from studio.project.yaml.tree import node_of
from studio.protocol.eval_results import Finding
from studio.runtime.steps.executor import Work
from studio.runtime.steps.observer import Observer
from studio.runtime.steps.signals import Halted, StepFailed
from studio.runtime.tools.tool import Toolset
from studio.runtime.turn.state import Run
from studio.util.wording import one_line


class ToolMocks(Observer):
    """For one run of a case, through all of its turns."""

    schedules = False

    def __init__(self, case: Case, recording: Recording | None, run_of: Callable[[Step], AgentRun]) -> None:
        self.unmatched: Finding | None = None
        self.ran: set[str] = set()  # the span ids of the steps whose work was done
        self._case = case
        self._mocks = list(case.mocks)
        self._run_of = run_of
        # By tool and the marks of its arguments: each call, with its run.
        self._recorded: dict[object, list[tuple[RecordedStep, RecordedStep]]] = {}
        calls = list(_calls_that_ran(recording))
        for call, run in calls:
            self._recorded.setdefault((call.name, marks_of(call.input)), []).append((call, run))
        self._renamed = RenamedTools(recording, (call.name for call, _ in calls))

    async def before_request(self, run: Run, toolset: Toolset) -> None:
        if self._recorded:
            self._renamed.note_offered(await tools_of(run, toolset))

    async def perform(self, step: Step, work: Work) -> None:
        work = noting_runs(work, step.span.id, self.ran)
        if not isinstance(step, ToolCall) or was_refused(step):
            await work()
        elif mock := self._mock_for(step):
            _take_mock(step, mock)
        elif has_effects(step):
            await self._stand_in(step, work)
        elif step.span.name == "current_datetime" and (now := self._case.now):
            step.output = step.span.summary = now.isoformat(timespec="seconds")
        else:
            await work()
            if step.route == "delegate_task":
                self._unschedule(step)

    def _mock_for(self, step: ToolCall) -> dict[str, Any] | None:
        for index, mock in enumerate(self._mocks):
            if is_call(step, self._run_of(step), mock):
                return self._mocks.pop(index) if mock.get("once") else mock
        return None

    async def _stand_in(self, step: ToolCall, work: Work) -> None:
        name = step.span.name
        if any(fnmatchcase(name, word.text) for word in self._case.real):
            await work()
            return
        run = self._run_of(step)
        known = self._recorded.get((self._renamed.recorded_name(name), marks_of(step.input)), [])
        # A flow is filled from its run's inputs, so another customer's call is another call.
        equal = [
            index
            for index, (call, its_run) in enumerate(known)
            if _same(call.input, step.input) and _same(its_run.detail.inputs, run.inputs)
        ]
        if not equal:
            mock = f"- {name}: {{with: {inline(node_of(step.input), flow=True)}, returns: …}}"
            text = (
                f"{run.span.name} called {name}, and neither a mock nor the recording answers that call, so it did not"
                f" run. Name the tool under `real`, or add this under `mocks`:\n{mock}"
            )
            self.unmatched = self.unmatched or Finding(text, self._case.source.line_of(["mocks"]), step.span.id)
            raise Halted(Failure("no_mock", f"No mock or recorded result answers this call of {name}."))
        # Equal calls get their results in order, and the last one serves for any more.
        call = (known.pop(equal[0]) if len(equal) > 1 else known[equal[0]])[0]
        _give(step, call.output, "recorded")
        if call.status != "done":
            raise StepFailed(call.status, Failure("mock_failed", call.detail.error or ""))

    def _unschedule(self, step: ToolCall) -> None:
        """The model hears what it would in production, less the id and the time that would differ on each run."""
        now = self._case.now.isoformat(timespec="seconds") if self._case.now else "now"
        if isinstance(step.output, dict):
            step.output |= {"task_id": "test", "run_at": step.input.get("run_at") or now}
        step.span.summary = f"{step.span.summary}, not scheduled in a test"


def _calls_that_ran(recording: Recording | None) -> Iterator[tuple[RecordedStep, RecordedStep]]:
    """A mock's result is left out, so that it goes when the mock does."""
    for turn in recording.turns if recording else ():
        for path, step in turn.steps.items():
            run = turn.steps.get(path.parent)
            if run and step.detail.effect and not is_mocked(step):
                yield step, run


def _take_mock(step: ToolCall, mock: dict[str, Any]) -> None:
    step.mocked = True
    _give(step, mock.get("returns"), "mocked")
    if "fails" in mock:
        raise StepFailed("failed", Failure("mock_failed", mock["fails"]))


def _give(step: ToolCall, output: Any, source: str) -> None:
    step.output, step.span.summary = deepcopy(output), one_line(f"({source}) {summaries.of_value(output)}")
    step.effect = has_effects(step)  # later requests tell of it as they would in production


def _same(one: dict[str, Any] | None, other: dict[str, Any] | None) -> bool:
    return holds(one or {}, other or {}) and holds(other or {}, one or {})
