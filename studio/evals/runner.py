"""Running a project's tests."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from studio.analysis.diagnostics import check
from studio.core.usage import NO_USAGE
from studio.errors import StudioError
from studio.evals.capture import capture
from studio.evals.coverage import coverage
from studio.evals.expectations import covered, findings_of, unmet
from studio.evals.harness import CaseRun, EvalHarness
from studio.evals.judge import ask_judge, criteria_of, rejections
from studio.evals.mcp_names import check_mcp_names
from studio.evals.recorder import changes_since, masks_in, require_real_models, seal
from studio.evals.recording import RecordedTurn, Recording, read_recording, recording_text
from studio.evals.scrubbing import Scrubber
from studio.evals.stored_runs import CaseRuns
from studio.project.eval_cases import Case, cases_of
from studio.project.loading.disk import is_inside
from studio.project.loading.loader import ProjectLoader
from studio.project.problems import Misplaced, Problem
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached, models_of, with_fallbacks
from studio.protocol.eval_results import CaseResult, CaseStatus, Coverage, Finding, Verdict
from studio.util.spelling import did_you_mean
from studio.util.text_files import save_text

MAX_REPEAT = 1000


async def run_tests(
    project: ProjectSnapshot | Path,
    *,
    on_result: Callable[[CaseResult], None] | None = None,
    on_start: Callable[[list[str]], None] | None = None,
    on_coverage: Callable[[Coverage], None] | None = None,
    names: Sequence[str] = (),
    live: bool = False,
    record: bool = False,
    repeat: int = 1,
) -> list[CaseResult]:
    """Run every case, or those that `names` select, one after the other. `on_start` is told which will run.

    A wrong call raises StudioError before any case runs. Cancelling stops the turn at work and records nothing of it.
    """
    if not 1 <= repeat <= MAX_REPEAT:
        raise StudioError(f"A case can be repeated 1 to {MAX_REPEAT:,} times.")
    project = ProjectLoader(project).load() if isinstance(project, Path) else project
    harness = EvalHarness(project)
    try:
        cases = cases_of(project)
        if not project.team.agents:
            project.find_agent("")  # it says why there is none
        chosen = select(cases, names)
        errors = _errors_by_path(project)
        misplaced = [] if names else _misplaced_tests(project, cases, errors)
        if on_start:
            on_start([result.name for result in misplaced] + [case.name for case in chosen])
        results: list[CaseResult] = []

        def report(result: CaseResult) -> None:
            results.append(result)
            if on_result:
                on_result(result)

        for result in misplaced:
            report(result)
        with closing(CaseRuns(project.root, {case.name for case in cases})) as history:
            for case in chosen:
                case_runner = _CaseRunner(harness, case, history)
                report(
                    await case_runner.run(errors.get(case.path, []), live=live or record, record=record, repeat=repeat)
                )
        if on_coverage:
            on_coverage(coverage(project.team, results))
        return results
    finally:
        await harness.runtime.aclose()


def select(cases: list[Case], names: Sequence[str]) -> list[Case]:
    """Choose cases by whole name, by its last parts, by path, or by a pattern with `*`."""
    if not names:
        return cases
    by_ending: dict[str, list[str]] = {}
    for case in cases:
        for ending in (*_endings(case.name), *_endings(case.path)):
            by_ending.setdefault(ending, []).append(case.path)
    paths = {case.path for case in cases}
    chosen: set[str] = set()
    for name in names:
        pattern = name.strip().replace("\\", "/").removeprefix("./")
        found = [*by_ending.get(pattern, ()), *paths.intersection(_endings(pattern))]
        if "*" in pattern:
            found += [case.path for case in cases if fnmatchcase(f"/{case.name}", f"*/{pattern}")]
        if not found:
            raise StudioError(f"There is no test `{name}`.{_suggestion(pattern, cases)}")
        chosen.update(found)
    return [case for case in cases if case.path in chosen]


def _suggestion(pattern: str, cases: list[Case]) -> str:
    if not cases:
        return " The project has none."
    known = [case.name if "/" in pattern else case.name.rpartition("/")[2] for case in cases]
    return did_you_mean(pattern, known) or f" Try `{cases[0].name}`."


def _endings(path: str) -> list[str]:
    """Give `a/b/c`, `b/c` and `c` for `a/b/c`."""
    parts = path.split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]


class _CaseRunner:
    """Runs one case as often as asked, judges each run, and may record it."""

    def __init__(self, harness: EvalHarness, case: Case, history: CaseRuns) -> None:
        self._harness = harness
        self._case = case
        self._history = history
        self._result = CaseResult(case.name, case.path)

    async def run(self, errors: list[Problem], live: bool, record: bool, repeat: int) -> CaseResult:
        result = self._result
        began = time.perf_counter()
        await asyncio.sleep(0)  # a replay may never wait, and a cancellation needs its chance
        try:
            if errors:
                self._end("error", [Finding(problem.message, problem.line) for problem in errors])
            else:
                await self._run(live, record, repeat)
        except StudioError as error:
            self._end("error", [*result.findings, Finding(str(error), span_id=next(iter(result.trace_ids), None))])
        if record and not result.recorded:
            had_one = (self._harness.project.root / self._case.recording_path).is_file()
            result.note = "Not recorded. The earlier recording is kept." if had_one else "Not recorded."
        result.seconds = time.perf_counter() - began
        return result

    async def _run(self, live: bool, record: bool, repeat: int) -> None:
        harness = self._harness
        case = self._case
        result = self._result
        recording = read_recording(harness.project.root, case.recording_path)
        replayed = None if live else recording
        result.live = replayed is None
        if recording is None and not live:
            self._require_scripts()
        elif replayed and (changes := changes_since(harness, case, replayed)):
            self._end("stale", changes)
            return
        if result.live and (masked := masks_in(case, recording)):
            self._end("error", masked)
            return
        for _ in range(repeat):
            if replayed:
                played = await harness.replay(case, replayed, runs_flows=True)
            else:
                played = await harness.live(case, recording)
            # Before `_judge_run`, which stops a turn that waits.
            turns = capture(harness.journal, harness.journal.turns(played.chat_id)) if record else []
            if played.status in (None, "failed"):
                await check_mcp_names(harness, case, played, replayed)
            verdicts = await self._judge_run(played, replayed)
            if result.status in ("stale", "error"):
                return
        if record and result.status == "passed":
            if recording:
                require_real_models(recording, turns, case.recording_path)
            await self._record(turns, verdicts, played.servers)

    async def _judge_run(self, played: CaseRun, replayed: Recording | None) -> list[Verdict]:
        """Judge one run and count it. The result tells of the first that did not pass, or else of the last."""
        harness = self._harness
        case = self._case
        result = self._result
        result.runs += 1
        result.usage += sum((turn.done.usage for turn in played.turns), NO_USAGE)
        for turn in played.turns:
            result.scripted |= any(step.span.scripted for step in turn.steps.values())
        findings = findings_of(case, played)
        verdicts = []
        await harness.runtime.stop(played.chat_id)  # or an answer given in the window would run real tools
        is_shown = result.status == "passed" or played.status == "error"
        stored = self._history.keep(harness.journal, played.chat_id)
        if is_shown and stored:
            result.chat_id = played.chat_id
            result.trace_ids = [turn.done.trace_id or "" for turn in played.turns]
        if not findings:
            verdicts = replayed.verdicts if replayed else await ask_judge(harness, case, played)
            findings = rejections(case, played, verdicts)
        if is_shown:
            result.agents, result.tools, result.tools_run = covered(played)
            result.verdicts = verdicts
            self._end(played.status or ("failed" if findings else "passed"), findings)
        if not findings:
            result.passes += 1
        return verdicts

    async def _record(self, turns: list[RecordedTurn], verdicts: list[Verdict], servers: dict[str, list[str]]) -> None:
        harness = self._harness
        case = self._case
        scrubber = Scrubber(harness.project, turns, case.inputs, public=case.source.text)
        recording, replayed = await seal(harness, case, turns, scrubber, verdicts)
        if findings := unmet(case, replayed):
            raise StudioError(f"It would not pass with keys and `redact` fields masked. {findings[0].text}")
        if not is_inside(harness.project.root, case.recording_path):
            raise StudioError(f"{case.recording_path} leads out of the project.")
        try:
            save_text(harness.project.root / case.recording_path, recording_text(replace(recording, servers=servers)))
        except OSError as error:
            raise StudioError(f"{case.recording_path} cannot be written: {error.strerror}.") from None
        self._result.recorded = True

    def _require_scripts(self) -> None:
        """Refuse a case that could reach a real model, since the caller has not asked for that."""
        start = self._harness.start(self._case)
        config = start.team.config
        names = [self._case.judge_model] if any(criteria_of(self._case)) else []
        for agent in agents_reached(start.team, start.agent.id):
            names += [*models_of(agent), *(config.llm_interfaces if agent.spawners else ())]
        for interface in with_fallbacks(config, names):
            if interface.model:
                self._result.lacks_recording = True
                raise StudioError(f"It has no recording, and its model, {interface.model}, is not a scripted one.")

    def _end(self, status: CaseStatus, findings: list[Finding]) -> None:
        self._result.status = status
        self._result.findings = findings


def _errors_by_path(project: ProjectSnapshot) -> dict[str, list[Problem]]:
    errors: dict[str, list[Problem]] = {}
    for problem in check(project):
        if problem.severity == "error":
            errors.setdefault(problem.path, []).append(problem)
    return errors


def _misplaced_tests(project: ProjectSnapshot, cases: list[Case], errors: dict[str, list[Problem]]) -> list[CaseResult]:
    """Give an error for each file that was meant as a test and is not read as one.

    Passing over it would look like a pass.
    """
    known = {*project.sources, *(case.recording_path for case in cases)}
    misplaced = set(chain.from_iterable(project.layout.misplaced_tests.values()))
    return [
        CaseResult(path, path, "error", [Finding(problem.message) for problem in problems])
        for path, problems in errors.items()
        if path not in known and ("/Evals/" in f"{path}/" or path in misplaced or _belongs_in_evals(problems[0]))
    ]


def _belongs_in_evals(problem: Problem) -> bool:
    """Whether the Problem is about a folder that should be named Evals."""
    return isinstance(problem.data, Misplaced) and problem.data.right_path.endswith("/Evals")
