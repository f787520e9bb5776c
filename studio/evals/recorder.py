"""Making a recording from turns that have run, and finding whether one still stands for its case."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Literal

from msgspec.structs import replace

from studio.core.chat_format import message_from_json
from studio.errors import StudioError
from studio.evals.attached_files import digests_of, images_of_tools
from studio.evals.capture import capture
from studio.evals.case_flows import run_checks
from studio.evals.database_choices import chose_a_database
from studio.evals.edited import acted_parts, is_mocked
from studio.evals.expectations import unmet
from studio.evals.harness import CaseRun, EvalHarness
from studio.evals.judge import criteria_of
from studio.evals.limits import limits_met
from studio.evals.model_changes import ModelChanges
from studio.evals.playback import given_by
from studio.evals.recording import VERSION, LiveFailure, RecordedTurn, Recording, replies_in, steps_in
from studio.evals.scrubbing import Scrubber, masked_parts
from studio.project.eval_cases import Case
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached
from studio.protocol.eval_results import Finding, RowResult, Verdict
from studio.runtime.agent.database_flows import DatabaseFlows
from studio.secrets.mask import MASK
from studio.util.diffs import difference
from studio.util.wording import first_few


def outline(harness: EvalHarness, case: Case, turns: list[RecordedTurn]) -> Recording:
    """Make a recording of the turns as they are, with what today's files say about them."""
    start = harness.start(case)
    hook_steps = [step for step in steps_in(turns) if step.kind == "hook" and step.detail.flow]
    hooks = sorted({f"{step.detail.source_file}:{step.detail.flow}" for step in hook_steps})
    spawns = any(agent.spawners for agent in agents_reached(start.team, start.agent.id))
    return Recording(
        version=VERSION,
        given=given_by(case, start.agent.id),
        hooks={hook: harness.hook_code.digests(hook) for hook in hooks},
        roles=list(start.team.config.llm_interfaces) if spawns else [],
        files=digests_of(harness.project.root, case),
        turns=turns,
    )


def masks_in(case: Case, recording: Recording | None) -> list[Finding]:
    """Find where a live run would take a mask for data."""
    findings = list(masked_parts(case, recording))
    text = "An earlier message is masked, so the test cannot run live. Put a test value in the place of the mask."
    for index, message in enumerate(case.earlier_messages):
        if MASK in message_from_json(message).text:
            findings.append(Finding(text, case.source.line_of(["earlier_messages", index])))
    return findings


def masked(turns: list[RecordedTurn], scrubber: Scrubber) -> list[RecordedTurn]:
    """Give the turns as they may go into git, without their requests."""
    clean = scrubber.turns(turns)
    for turn, clean_turn in zip(turns, clean, strict=True):
        for path, step in clean_turn.steps.items():
            step.request = None
            step.asked_for = scrubber.wording(step.asked_for)
            if step.detail.effect:
                parts: tuple[Literal["input", "output"], ...] = ("input", "output")
                step.masked = [part for part in parts if getattr(step, part) != getattr(turn.steps[path], part)]
    return clean


async def record_run(
    harness: EvalHarness, case: Case, played: CaseRun, turns: list[RecordedTurn], result: RowResult
) -> Recording:
    """Make the recording of a live run, which may be a row that failed. Raises StudioError if it cannot be made."""
    scrubber = Scrubber(harness.project, turns, case.inputs, public=case.public_text)
    first_is_written = "message" in case.source.values
    messages = [
        text if first_is_written and not index else scrubber.text(text) for index, text in enumerate(case.user_messages)
    ]
    case = replace(case, user_messages=tuple(messages))
    only_live = [finding for finding in result.findings if {"max_seconds", "after"}.intersection(finding.at)]
    if played.status or only_live or len(turns) < len(case.turns):
        failure = LiveFailure(scrubber.text((only_live or result.findings)[0].text), _test_digest(case))
        return replace(outline(harness, case, []), failure=failure)
    images = images_of_tools(harness.journal, turns)
    recording, replayed = await seal(harness, case, turns, scrubber, result.verdicts)
    if result.status == "passed":
        findings = unmet(case, replayed)
        if scrubber.hides_fields and not findings:
            findings = await run_checks(harness, case, replayed)
        if findings:
            raise StudioError(f"It would not pass with keys and `redact` fields masked. {findings[0].text}")
    harness.forget(replayed.chat_id)
    return replace(recording, servers=played.servers, images=images)


def with_recorded_user(case: Case, recording: Recording) -> Case:
    """Give the case with the messages that the model which played its user wrote."""
    if not (case.user and "user" in recording.given):
        return case
    try:
        return replace(case, user_messages=tuple(str(turn["message"]) for turn in recording.given["turns"]))
    except (LookupError, TypeError):
        raise StudioError(f"{case.recording_path} is damaged: it lacks the user's messages.") from None


def _test_digest(case: Case) -> str:
    return sha256(case.public_text.encode()).hexdigest()[:12]


async def seal(
    harness: EvalHarness, case: Case, turns: list[RecordedTurn], scrubber: Scrubber, verdicts: list[Verdict]
) -> tuple[Recording, CaseRun]:
    """Make the recording to write, and give it with its replay. Raises StudioError if it does not replay.

    A first replay of the masked turns finds the author's part in them. A second one proves the result.
    """
    draft = outline(harness, case, masked(turns, scrubber))
    played = await harness.replay(case, draft, compares=False)
    if not played.status:
        verdicts = [_masked_verdict(verdict, scrubber) for verdict in verdicts]
        recording = replace(draft, turns=_rebuilt(harness, draft, played), verdicts=verdicts)
        harness.forget(played.chat_id)
        played = await harness.replay(case, recording)
    if played.status:
        cause = " once its `redact` fields are masked" if scrubber.hides_fields else ""
        raise StudioError(f"This run cannot be recorded, because it does not replay{cause}. {played.findings[0]}")
    return recording, played


def _masked_verdict(verdict: Verdict, scrubber: Scrubber) -> Verdict:
    return replace(
        verdict,
        reason=scrubber.text(verdict.reason),
        model=scrubber.text(verdict.model),
        asked_for=scrubber.wording(verdict.asked_for),
    )


def _rebuilt(harness: EvalHarness, draft: Recording, played: CaseRun) -> list[RecordedTurn]:
    """Give the turns of the draft's replay, with what the author wrote in the place of their requests."""
    turns = capture(harness.journal, harness.journal.turns(played.chat_id))
    for turn, drafted, replayed in zip(turns, draft.turns, played.turns, strict=False):
        limits = limits_met(harness.project.team, replayed.steps)
        for path, step in turn.steps.items():
            step.request = None
            step.authored = replayed.authored.get(path)
            step.limits = limits.get(path, {})
            if original := drafted.steps.get(path):
                step.asked_for = original.asked_for
                step.masked = original.masked
    _note_unused_choices(harness.project, turns)
    return turns


def _note_unused_choices(project: ProjectSnapshot, turns: list[RecordedTurn]) -> None:
    """Mark each call that could have chosen a database and did not, so that a live run need not assume that it did."""
    databases = DatabaseFlows(project.root)
    for turn in turns:
        for path, step in turn.steps.items():
            if step.detail.effect and not is_mocked(step) and not chose_a_database(step):
                agent = project.team.agents.get(turn.steps[path.parent].detail.agent_id or "")
                step.chose_no_database = agent is not None and databases.may_choose(agent, step.name)


def require_real_models(earlier: Recording, turns: list[RecordedTurn], path: str) -> None:
    """Refuse to put a script's replies in the place of a real model's, as a mistyped config would."""
    models = {agent: step.detail.model for agent, step in replies_in(earlier.turns) if not step.scripted}
    scripted_before = {agent for agent, step in replies_in(earlier.turns) if step.scripted}
    for agent, step in replies_in(turns):
        if step.scripted and models.get(agent) and agent not in scripted_before:
            raise StudioError(
                f"A scripted model answered for {agent}, where the recording has {models[agent]}. Connect that model"
                f" or another real one. To record the script instead, first delete {path}."
            )


def changes_since(harness: EvalHarness, case: Case, recording: Recording) -> list[Finding]:
    """Find what makes the recording stale, as far as that shows without a replay."""
    findings = []
    if edits := acted_parts(recording.turns):
        text = f"The recording holds edits made by hand: {first_few(edits)}. The agents must now pass without them."
        findings.append(Finding(text, case.source.line_of(["expect"])))
    findings += _changes_in_case(harness, case, recording)
    if recording.failure and not findings and recording.failure.test_digest != _test_digest(case):
        findings.append(Finding("The row failed when it was recorded, and the test has changed since."))
    for path, digest in digests_of(harness.project.root, case).items():
        if recording.files.get(path, digest) != digest:
            findings.append(Finding(f"The attachment {path} has changed since the test was recorded."))
    findings += _changes_in_hooks(harness, recording)
    findings += _changes_in_judging(harness, case, recording)
    return findings


def _changes_in_case(harness: EvalHarness, case: Case, recording: Recording) -> Iterator[Finding]:
    given = given_by(case, harness.start(case).agent.id)
    changed = [key for key in recording.given | given if given.get(key) != recording.given.get(key)]
    if not changed:
        return
    then = {key: recording.given[key] for key in changed if key in recording.given}
    now = {key: given[key] for key in changed if key in given}
    first_key = changed[0]
    if first_key == "turns" and "turns" not in case.source.values:
        first_key = "message"
    line = case.source.line_of([first_key])
    yield Finding("The test has changed since it was recorded.", line, difference=difference(then, now))


def _changes_in_hooks(harness: EvalHarness, recording: Recording) -> Iterator[Finding]:
    for hook, recorded in recording.hooks.items():
        today = harness.hook_code.digests(hook)
        if today == recorded:
            continue
        path, _, flow = hook.rpartition(":")
        if recorded:
            changes = "\n".join(_changed_definitions(recorded, today))
            yield Finding(f"The code of the hook {flow}, in {path}, has changed.", difference=changes)
        else:
            yield Finding(f"The saved chat does not say which code of the hook {flow} ran in it.")


def _changed_definitions(recorded: dict[str, str], today: dict[str, str]) -> Iterator[str]:
    for name in recorded | today:
        if name not in today:
            yield f"- {name}"
        elif name not in recorded:
            yield f"+ {name}"
        elif recorded[name] != today[name]:
            yield f"~ {name}"


def _changes_in_judging(harness: EvalHarness, case: Case, recording: Recording) -> list[Finding]:
    models = ModelChanges(harness.project, recording)
    findings: dict[str, Finding] = {}  # each once, by its text
    for criterion in criteria_of(case):
        if verdict := criterion.verdict_in(recording.verdicts):
            if text := models.of_verdict(verdict, case.judge_model):
                findings.setdefault(text, Finding(text, case.source.line_of(criterion.at)))
        elif case.row is None:  # a row that fails anyway needs no verdict
            finding = criterion.lacks_verdict(case)
            findings.setdefault(finding.text, finding)
    return list(findings.values())
