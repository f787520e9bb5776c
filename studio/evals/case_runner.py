"""Running all rows and repeats of one test, summing them up, and recording them."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator

from msgspec import Struct
from msgspec.structs import replace

from studio.errors import StudioError
from studio.evals.expectations import covered
from studio.evals.harness import EvalHarness
from studio.evals.recorder import record_run, require_real_models
from studio.evals.recording import Recording
from studio.evals.recording_files import RecordingFile
from studio.evals.row_runner import RowRun, run_row
from studio.evals.stored_runs import CaseRuns
from studio.project.data_sets import Row
from studio.project.eval_cases import Case
from studio.project.problems import Problem
from studio.project.uses import agents_reached, models_of, with_fallbacks
from studio.protocol.eval_results import CaseResult, CaseStatus, Finding, RowResult
from studio.util.wording import one_line

PARALLEL_ROWS = 4
_SHOWN_ROWS = 10  # whose findings become the test's
MAX_ERRORS_IN_A_ROW = 20  # then a provider is down, and further requests only cost time
_KEPT_CHATS = {True: 100, False: 1000}  # of one data set, by whether the run passed
_SEVERITY: dict[CaseStatus, int] = {"error": 0, "stale": 1, "failed": 2, "passed": 3}


class RunOptions(Struct, frozen=True):
    """How tests are to be run."""

    live: bool = False
    record: bool = False
    only_stale: bool = False  # with `record`: replay first, and run live only what is stale or has no recording
    repeat: int = 1
    parallel: int = PARALLEL_ROWS  # rows of one test that run live at once
    row_ids: frozenset[str] = frozenset()  # only these rows of a data set
    on_row: Callable[[Case, RowResult], None] | None = None  # called for each row of a data set, when it is done


def must_run_alone(case: Case) -> bool:
    """Whether two live rows of the test could disturb each other: through real effects, or in their times."""
    return bool(case.real or case.before or case.after) or is_timed(case)


def is_timed(case: Case) -> bool:
    """Whether the test, or any row of it, has `max_seconds`."""
    is_written = any("max_seconds" in expectation.values for expectation in case.expectations)
    return is_written or any("max_seconds" in template.keys for template in case.source.templates)


async def run_together(work: Callable[[], Coroutine[None, None, None]], count: int) -> None:
    """Run that many workers. If one fails or this is cancelled, end the others and wait for them."""
    workers = [asyncio.create_task(work()) for _ in range(count)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


class CaseRunner:
    """Runs one test."""

    def __init__(self, harness: EvalHarness, case: Case, history: CaseRuns, options: RunOptions) -> None:
        self._harness = harness
        self._case = case
        self._history = history
        self._options = options
        self._result = CaseResult(case.name, case.path, data_path=case.data_path, pass_rate=case.pass_rate)
        self._file = RecordingFile(harness.project.root, case)
        self._live = options.live or options.record
        self._rows: dict[str, RowResult] = {}  # by id
        self._room = dict(_KEPT_CHATS)
        self._errors_in_a_row = 0
        self._failures = 0  # runs
        self._has_new_recordings = False
        self._agents: set[str] = set()
        self._tools: set[tuple[str, str]] = set()
        self._tools_run: set[tuple[str, str]] = set()

    async def run(self, errors: list[Problem]) -> CaseResult:
        """Run the test, unless it is skipped or has these errors."""
        case = self._case
        result = self._result
        if case.skip_reason is not None:
            return replace(result, status="skipped", note=case.skip_reason)
        began = time.perf_counter()
        try:
            if errors:
                self._end("error", [self._finding_of(problem) for problem in errors])
            else:
                await self._run()
        except StudioError as error:
            self._end("error", [*result.findings, Finding(str(error), span_id=next(iter(result.trace_ids), None))])
        is_up_to_date = self._options.only_stale and result.runs and not result.live
        if self._options.record and not result.recorded and not is_up_to_date:
            had_one = (self._harness.project.root / case.recording_path).is_file()
            result.note = "Not recorded. The earlier recording is kept." if had_one else "Not recorded."
        result.seconds = time.perf_counter() - began
        return result

    async def _run(self) -> None:
        case = self._case
        options = self._options
        self._file.load()
        if not (self._live or self._file.exists):
            self._require_scripts()
            self._live = True
        self._harness.start(case)  # a Problem in the agent is one error, and not one for each row
        rows = [row for row in case.rows if row is None or not options.row_ids or row.id in options.row_ids]
        waiting = iter(rows)
        count = options.parallel if self._live and not must_run_alone(case) else 1
        await run_together(lambda: self._work_through(waiting), min(count, len(rows)))
        self._sum_up([self._rows[row.id if row else ""] for row in rows])
        if self._has_new_recordings and self._may_be_recorded():
            self._file.save()
            self._result.recorded = True

    async def _work_through(self, rows: Iterator[Row | None]) -> None:
        for row in rows:
            await asyncio.sleep(0)  # a replay may never wait, and a cancellation needs its chance
            if row and self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW:
                reason = Finding(f"Not run, because {MAX_ERRORS_IN_A_ROW} rows before it could not run.")
                self._rows[row.id] = RowResult(row.id, "error", row.line, [reason])
                continue
            result = self._rows[row.id if row else ""] = await self._run_row(row)
            self._errors_in_a_row = self._errors_in_a_row + 1 if result.live and result.status == "error" else 0
            if row and self._options.on_row:
                self._options.on_row(self._case, result)

    async def _run_row(self, row: Row | None) -> RowResult:
        """Run a row as often as asked. Give the result of the first run that did not pass, or else of the last."""
        options = self._options
        harness = self._harness
        recording = self._file.recording_of(row, harness.start(self._case).agent.id)
        if options.only_stale and recording and not recording.failure:
            replay = await run_row(harness, self._case, row, live=False, recording=recording)
            if replay.result.status in ("passed", "failed"):
                self._count(replay)
                return replay.result
            harness.forget(replay.result.chat_id)
        shown: RowResult | None = None
        to_record: RowRun | None = None
        for _ in range(options.repeat):
            run = await run_row(harness, self._case, row, live=self._live, recording=recording, captures=options.record)
            self._count(run)
            if shown is None or shown.status == "passed":
                shown = run.result
            if run.result.status in ("stale", "error"):
                return run.result
            if row or run.result.status == "passed":  # a data set's failures count in its replays too
                to_record = run
        assert shown is not None
        if options.record and to_record and (row or self._meets_rate(self._result.passes, self._result.runs)):
            try:
                await self._record(to_record, recording)
            except StudioError as error:
                return replace(shown, status="error", findings=[Finding(str(error), span_id=shown.trace_id)])
        return shown

    def _count(self, run: RowRun) -> None:
        """Add a run to the totals, and move its chat to the project's history."""
        result = self._result
        row = run.result
        passed = row.status == "passed"
        result.live |= row.live
        if run.played is None and row.status != "failed":
            return
        result.runs += 1
        result.passes += passed
        self._failures += row.status == "failed"
        result.scripted |= row.scripted
        if row.live or not self._options.only_stale:
            result.usage += row.usage
        if run.played is None:
            return
        if passed or run.case.row is None:
            agents, tools, tools_run = covered(run.played)
            self._agents.update(agents)
            self._tools.update(tools)
            self._tools_run.update(tools_run)
        self._harness.journal.set_verdict(run.played.chat_id, row.status)
        self._room[passed] -= run.case.row is not None
        if self._room[passed] < 0 or not self._history.keep(self._harness.journal, run.played.chat_id):
            row.chat_id = None
            row.trace_ids = []
        self._harness.forget(run.played.chat_id)

    async def _record(self, run: RowRun, earlier: Recording | None) -> None:
        assert run.played is not None
        if earlier:
            require_real_models(earlier, run.captured, self._case.recording_path)
        recording = await record_run(self._harness, run.case, run.played, run.captured, run.result)
        self._file.put(run.case.row, recording)
        self._has_new_recordings = True

    def _sum_up(self, rows: list[RowResult]) -> None:
        result = self._result
        result.rows = rows
        result.agents = sorted(self._agents)
        result.tools = sorted(self._tools)
        result.tools_run = sorted(self._tools_run)
        worst_first = sorted(rows, key=lambda row: _SEVERITY[row.status])
        worst = worst_first[0]
        result.chat_id = worst.chat_id
        result.trace_ids = worst.trace_ids
        if worst.status in ("passed", "failed") and self._meets_rate(result.passes, result.runs):
            self._end("passed", [])
        elif self._case.has_data_set:
            self._end(worst.status, self._findings_of([row for row in worst_first if row.status == worst.status]))
        else:
            self._end(worst.status, worst.findings)
        if not self._case.has_data_set:
            result.verdicts = worst.verdicts

    def _findings_of(self, rows: list[RowResult]) -> list[Finding]:
        """Give the findings of the first rows. Those that many share, as after an edit of a prompt, come once."""
        alike: dict[tuple[str, ...], list[RowResult]] = {}
        for row in rows:
            alike.setdefault(tuple(map(str, row.findings)), []).append(row)
        findings = []
        if rows[0].status == "failed":
            text = f"{self._result.tally}, and the test needs {self._case.pass_rate * 100:g}%."
            findings.append(
                Finding(text, self._case.source.line_of(["pass_rate" if self._case.pass_rate < 1 else "dataset"]))
            )
        for first, *others in list(alike.values())[:_SHOWN_ROWS]:
            title = f"Row {first.id} (line {first.line}, “{one_line(first.message, 60)}”)"
            title += f" and {len(others):,} more" if others else ""
            for finding in first.findings:
                span_id = finding.span_id if first.trace_ids else None
                findings.append(replace(finding, text=f"{title}: {finding.text}", span_id=span_id))
        if left_out := sum(map(len, list(alike.values())[_SHOWN_ROWS:])):
            findings.append(Finding(f"Rows that are not listed here: {left_out:,}."))
        return findings

    def _may_be_recorded(self) -> bool:
        """Whether the test passed, or still can once its rows with an error have run. The others were paid for."""
        result = self._result
        unplayed = sum(row.status == "error" for row in result.rows)
        return self._meets_rate(result.passes + unplayed, result.passes + self._failures + unplayed)

    def _meets_rate(self, passes: int, runs: int) -> bool:
        return passes >= round(self._case.pass_rate * runs, 6)

    def _require_scripts(self) -> None:
        """Refuse a case that could reach a real model, since the caller has not asked for that."""
        case = self._case
        start = self._harness.start(case)
        config = start.team.config
        names = case.models
        if any("judge" in template.keys for template in case.source.templates):
            names.append(case.judge_model)
        for agent in agents_reached(start.team, start.agent.id):
            names += [*models_of(agent), *(config.llm_interfaces if agent.spawners else ())]
        for interface in with_fallbacks(config, names):
            if interface.model:
                self._result.lacks_recording = True
                raise StudioError(f"It has no recording, and its model, {interface.model}, is not a scripted one.")

    def _finding_of(self, problem: Problem) -> Finding:
        if problem.path == self._case.path:
            return Finding(problem.message, problem.line)
        text = f"{problem.path.rpartition('/')[2]}, line {problem.line}: {problem.message}"
        return Finding(text, self._case.source.line_of(["dataset"]))

    def _end(self, status: CaseStatus, findings: list[Finding]) -> None:
        self._result.status = status
        self._result.findings = findings
