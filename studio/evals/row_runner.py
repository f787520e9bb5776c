"""Running and judging one row of one test. Tests and experiments have no other way to do either."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from studio.core.json_values import as_text
from studio.core.records import Span
from studio.core.steps import ModelCall
from studio.core.usage import NO_USAGE
from studio.errors import StudioError
from studio.evals.capture import capture
from studio.evals.case_flows import run_after, run_before, run_checks
from studio.evals.expectations import findings_of, visits_in
from studio.evals.harness import CaseRun, EvalHarness
from studio.evals.judge import ask_judge, criteria_of, rejection
from studio.evals.mcp_names import check_mcp_names
from studio.evals.recorder import changes_since, masks_in, with_recorded_user
from studio.evals.recording import RecordedTurn, Recording
from studio.evals.tool_mocks import ModelInterceptor, StepWrapper
from studio.project.data_sets import Row
from studio.project.eval_cases import Case
from studio.project.schema.types import SpannedStr
from studio.protocol.eval_results import CaseStatus, Check, Finding, KeyPath, RowResult, Verdict


class RowRun(Struct):
    """One run of a row: its result, and what is needed to store or record it."""

    case: Case  # filled from the row, and with the messages of a simulated user
    result: RowResult
    played: CaseRun | None = None  # None if no turn began. Its chat is in `harness.journal` until `harness.forget`
    captured: list[RecordedTurn] = []  # with `captures`

    def end(self, status: CaseStatus, findings: list[Finding]) -> None:
        self.result.status = status
        self.result.findings = findings


async def run_row(
    harness: EvalHarness,
    case: Case,
    row: Row | None = None,
    *,
    live: bool = True,
    recording: Recording | None = None,
    on_model_call: ModelInterceptor | None = None,
    on_step: StepWrapper | None = None,
    captures: bool = False,
) -> RowRun:
    """Run one of `case.rows` on the harness's project, and judge it. Several calls may be at work at once.

    Without `live` it replays the `recording`; with it, the recording only answers tool calls. What keeps the row from
    being run or judged, such as a provider's outage, is not raised: it gives the status `error`.
    """
    if case.row is None:  # a caller that runs a row many times may have filled it in
        case = case.for_row(row)
    result = RowResult(row.id if row else "", "passed", row.line if row else 0, expected_route=expected_route_of(case))
    result.live = live
    run = RowRun(case, result)
    try:
        if live:
            await _run_live(harness, run, recording, on_model_call, on_step, captures)
        else:
            await _replay(harness, run, recording)
    except StudioError as error:
        trace_id = run.played.turns[0].done.trace_id if run.played and run.played.turns else None
        run.end("error", [*result.findings, Finding(str(error), span_id=trace_id)])
    _describe(run)
    return run


def expected_route_of(case: Case) -> list[str]:
    return [entry["name"].text for one in case.expectations for entry in one.values.get("went_to", ())]


def expectations_in_words(case: Case) -> str:
    """Sum up what a test expects of one row, as in `loan; contains 5,000`."""
    parts = []
    for _, key, value in _expected(case):
        is_entry = isinstance(value, dict) and isinstance(value.get("name"), SpannedStr)
        text = _as_written(value["name"] if is_entry else value)
        parts.append(text if key == "went_to" else f"{key} {text}")
    return "; ".join(parts)


async def _run_live(
    harness: EvalHarness,
    run: RowRun,
    recording: Recording | None,
    on_model_call: ModelInterceptor | None,
    on_step: StepWrapper | None,
    captures: bool,
) -> None:
    if masked := masks_in(run.case, recording):
        run.end("error", masked)
        return
    try:
        await run_before(harness, run.case)
        played = run.played = await harness.live(run.case, recording, on_model_call, on_step)
        if run.case.user:
            run.case = replace(run.case, user_messages=tuple(turn.message for turn in played.turns))
        if captures:
            run.captured = capture(harness.journal, harness.journal.turns(played.chat_id))
        await _stop_if_waiting(harness, played)
    except BaseException:  # a cancellation too
        with suppress(StudioError):
            await run_after(harness, run.case, None)
        raise
    await _judge(harness, run, played, None, await run_after(harness, run.case, played))


async def _replay(harness: EvalHarness, run: RowRun, recording: Recording | None) -> None:
    if recording is None:
        run.end("stale", [Finding("This row is new or has changed, so the recording lacks it.")])
        return
    run.case = with_recorded_user(run.case, recording)
    if changes := changes_since(harness, run.case, recording):
        run.end("stale", changes)
    elif recording.failure:
        run.end("failed", [Finding(f"It failed when it was recorded. {recording.failure.text}")])
    else:
        run.played = await harness.replay(run.case, recording, runs_flows=True)
        await _stop_if_waiting(harness, run.played)
        await _judge(harness, run, run.played, recording, [])


async def _stop_if_waiting(harness: EvalHarness, played: CaseRun) -> None:
    """Stop a turn that waits, or an answer given in the window would run real tools."""
    if not played.turns or played.turns[-1].done.status == "waiting" or played.status:
        await harness.runtime.stop(played.chat_id)


async def _judge(
    harness: EvalHarness, run: RowRun, played: CaseRun, replayed: Recording | None, wrong_effects: list[Finding]
) -> None:
    """Hold the run against its expectations, then ask its `check` flows and, if all is well so far, the judge."""
    case = run.case
    if played.status in (None, "failed"):
        await check_mcp_names(harness, case, played, replayed)
    findings = findings_of(case, played)
    if findings and not replayed and (outage := _silent_provider(played)):
        run.end("error", [outage])
        return
    if not played.status and not _ended_wrongly(findings):
        findings += wrong_effects
        run.result.findings = findings  # they stay if a check cannot judge
        findings += await run_checks(harness.examiner, case, played)
    run.end(played.status or ("failed" if findings else "passed"), findings)
    if findings:
        return
    verdicts = replayed.verdicts if replayed else await ask_judge(harness, case, played)
    for criterion in criteria_of(case):
        verdict = criterion.verdict_in(verdicts)
        if verdict is None:  # the row had failed before the judge was asked
            run.end("stale", [criterion.lacks_verdict(case)])
            return
        run.result.verdicts.append(verdict)
        if not verdict.passed:
            run.end("failed", [*run.result.findings, rejection(case, played, criterion, verdict)])


def _silent_provider(played: CaseRun) -> Finding | None:
    """Find a run that timed out because its provider did not answer, and not because the agent took too many steps."""
    for turn in played.turns:
        for path, step in turn.steps.items():
            if not isinstance(step, ModelCall) or step.span.status == "done" or step.reply.parts:
                continue
            above = path.parent
            while turn.steps[above].span.status != "timed_out" and not above.is_root:
                above = above.parent
            span = turn.steps[above].span
            if span.status == "timed_out" and (step.failed_requests or _seconds(step.span) * 2 > _seconds(span)):
                return Finding(f"{span.name} timed out while it waited for its model.", span_id=step.span.id)
    return None


def _seconds(span: Span) -> float:
    return (span.ended or span.started) - span.started


def _describe(run: RowRun) -> None:
    """Put what happened into the result."""
    result = run.result
    played = run.played
    written = run.case.turns
    result.message = written[0].message if written else ""
    result.checks = list(_checks(run))
    if played is None or not played.turns:
        return
    steps = [step for turn in played.turns for step in turn.steps.values()]
    result.route = [visit.name for visit in visits_in(played.turns)]
    result.answer = played.turns[-1].done.answer
    result.models = list(dict.fromkeys(step.model for step in steps if isinstance(step, ModelCall) and step.model))
    result.scripted = any(step.span.scripted for step in steps)
    result.usage = sum((turn.done.usage for turn in played.turns), NO_USAGE)
    result.own_usage = played.own_usage
    result.seconds = sum(turn.seconds for turn in played.turns)
    result.chat_id = played.chat_id
    result.trace_ids = [turn.done.trace_id or "" for turn in played.turns]


def _checks(run: RowRun) -> Iterator[Check]:
    """Give the verdict on each expectation."""
    result = run.result
    missed = {finding.at: finding for finding in result.findings}
    was_judged = result.status in ("passed", "failed") and not _ended_wrongly(result.findings)
    verdicts: dict[KeyPath, Verdict | None] = {
        criterion.at: criterion.verdict_in(result.verdicts) for criterion in criteria_of(run.case)
    }
    for at, key, value in _expected(run.case):
        expected = _as_written(value)
        verdict = verdicts.get(at)
        if verdict:
            yield Check(at, key, expected, verdict.passed, verdict.reason)
        elif at in missed:
            yield Check(at, key, expected, False, missed[at].text)
        elif key == "judge" or (key in ("max_seconds", "after") and not result.live):
            yield Check(at, key, expected, None)
        else:
            yield Check(at, key, expected, True if was_judged else None)


def _ended_wrongly(findings: list[Finding]) -> bool:
    """Whether the run broke off or had another status, so that it was not held against the other expectations."""
    return any(not finding.at or finding.at[-1] == "status" for finding in findings)


def _expected(case: Case) -> Iterator[tuple[KeyPath, str, Any]]:
    """Give the key path, key and value of each single expectation."""
    for expectation in case.expectations:
        for key, value in expectation.values.items():
            if isinstance(value, list) and key != "output":
                yield from (((*expectation.at, key, index), key, item) for index, item in enumerate(value))
            else:
                yield (*expectation.at, key), key, value
    yield from ((("after", index), "after", name) for index, name in enumerate(case.after))


def _as_written(value: Any) -> str:
    if isinstance(value, SpannedStr):
        return value.text
    if not isinstance(value, dict):
        return as_text(value)
    plain = {key: item.text if isinstance(item, SpannedStr) else item for key, item in value.items()}
    is_only_a_name = len(value) == 1 and isinstance(value.get("name"), SpannedStr)
    return as_text(plain["name"] if is_only_a_name else plain)
