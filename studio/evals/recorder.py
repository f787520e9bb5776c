"""Making a recording from turns that have run, and finding whether one still stands for its case."""

from typing import Literal

from msgspec.structs import replace

from studio.analysis.edits.refactor.plan import first_few
from studio.core.chat_format import message_from_json
from studio.errors import StudioError
from studio.evals.capture import capture
from studio.evals.edited import acted_parts
from studio.evals.harness import CaseRun, EvalHarness
from studio.evals.judge import criteria_of
from studio.evals.limits import limits_met
from studio.evals.model_changes import ModelChanges
from studio.evals.playback import given_by
from studio.evals.recording import VERSION, RecordedTurn, Recording, replies_in
from studio.evals.scrubbing import Scrubber, masked_parts
from studio.project.eval_cases import Case
from studio.project.uses import agents_reached
from studio.protocol.eval_results import Finding, Verdict
from studio.secrets.mask import MASK
from studio.util.diffs import difference
from studio.util.wording import one_line


def outline(harness: EvalHarness, case: Case, turns: list[RecordedTurn]) -> Recording:
    """The turns, with what today's files say about them."""
    start = harness.start(case)
    steps = (step for turn in turns for step in turn.steps.values() if step.kind == "hook" and step.detail.flow)
    hooks = sorted({f"{step.detail.source_file}:{step.detail.flow}" for step in steps})
    spawns = any(agent.spawners for agent in agents_reached(start.team, start.agent.id))
    return Recording(
        version=VERSION,
        given=given_by(case, start.agent.id),
        hooks={hook: harness.hook_code.digests(hook) for hook in hooks},
        roles=list(start.team.config.llm_interfaces) if spawns else [],
        turns=turns,
    )


def masks_in(case: Case, recording: Recording | None) -> list[Finding]:
    """Where a live run would take a mask for data."""
    text = "An earlier message is masked, so the test cannot run live. Put a test value in the place of the mask."
    earlier = [index for index, message in enumerate(case.earlier_messages) if MASK in message_from_json(message).text]
    lines = [case.source.line_of(["earlier_messages", index]) for index in earlier]
    return [*masked_parts(case, recording), *(Finding(text, line) for line in lines)]


def masked(turns: list[RecordedTurn], scrubber: Scrubber) -> list[RecordedTurn]:
    """The turns as they may go into git, without their requests."""
    clean = scrubber.turns(turns)
    for turn, clean_turn in zip(turns, clean, strict=True):
        for key, step in clean_turn.steps.items():
            step.request, step.asked_for = None, scrubber.wording(step.asked_for)
            if step.detail.effect:
                parts: tuple[Literal["input", "output"], ...] = ("input", "output")
                step.masked = [part for part in parts if getattr(step, part) != getattr(turn.steps[key], part)]
    return clean


async def seal(
    harness: EvalHarness, case: Case, turns: list[RecordedTurn], scrubber: Scrubber, verdicts: list[Verdict]
) -> tuple[Recording, CaseRun]:
    """The recording to write, and its replay. A first replay of the masked turns finds the author's part in them."""
    draft = outline(harness, case, masked(turns, scrubber))
    played = await harness.replay(case, draft, compares=False)
    if not played.status:
        verdicts = [
            replace(
                one,
                reason=scrubber.text(one.reason),
                model=scrubber.text(one.model),
                asked_for=scrubber.wording(one.asked_for),
            )
            for one in verdicts
        ]
        recording = replace(draft, turns=_rebuilt(harness, draft, played), verdicts=verdicts)
        played = await harness.replay(case, recording)
    if played.status:
        cause = " once its `redact` fields are masked" if scrubber.hides_fields else ""
        raise StudioError(f"This run cannot be recorded, because it does not replay{cause}. {played.findings[0]}")
    return recording, played


def _rebuilt(harness: EvalHarness, draft: Recording, played: CaseRun) -> list[RecordedTurn]:
    """The turns of the draft's replay, with what the author wrote in the place of their requests."""
    turns = capture(harness.journal, harness.journal.turns(played.chat_id))
    for turn, drafted, replayed in zip(turns, draft.turns, played.turns, strict=False):
        limits = limits_met(harness.project.team, replayed.steps)
        for key, step in turn.steps.items():
            step.request, step.authored, step.limits = None, replayed.authored.get(key), limits.get(key, {})
            if original := drafted.steps.get(key):
                step.asked_for, step.masked = original.asked_for, original.masked
    return turns


def require_real_models(earlier: Recording, turns: list[RecordedTurn], path: str) -> None:
    """A mistyped or forgotten config must not put a script's replies in the place of a real model's."""
    models = {agent: step.detail.model for agent, step in replies_in(earlier.turns) if not step.scripted}
    scripted_before = {agent for agent, step in replies_in(earlier.turns) if step.scripted}
    for agent, step in replies_in(turns):
        if step.scripted and models.get(agent) and agent not in scripted_before:
            raise StudioError(
                f"A scripted model answered for {agent}, where the recording has {models[agent]}. Connect that model"
                f" or another real one. To record the script instead, first delete {path}."
            )


def changes_since(harness: EvalHarness, case: Case, recording: Recording) -> list[Finding]:
    """What makes the recording stale, as far as that shows without a replay."""
    findings = []
    if acted := acted_parts(recording.turns):
        text = f"The recording holds edits made by hand: {first_few(acted)}. The agents must now pass without them."
        findings.append(Finding(text, case.source.line_of(["expect"])))
    given, line_of = given_by(case, harness.start(case).agent.id), case.source.line_of
    if changed := [key for key in {**recording.given, **given} if given.get(key) != recording.given.get(key)]:
        then, now = ({key: parts[key] for key in changed if key in parts} for parts in (recording.given, given))
        written = "message" if changed[0] == "turns" and "turns" not in case.source.values else changed[0]
        text = "The test has changed since it was recorded."
        findings.append(Finding(text, line_of([written]), difference=difference(then, now)))
    for hook, digests in recording.hooks.items():
        if (today := harness.hook_code.digests(hook)) != digests:
            units = (unit for unit in {**digests, **today} if digests.get(unit) != today.get(unit))
            shown = [
                f"{'~' if unit in digests and unit in today else '+' if unit in today else '-'} {unit}"
                for unit in units
            ]
            path, _, flow = hook.rpartition(":")
            text = f"The code of the hook {flow}, in {path}, has changed."
            if not digests:
                text, shown = f"The saved chat does not say which code of the hook {flow} ran in it.", []
            findings.append(Finding(text, difference="\n".join(shown)))
    return [*findings, *_changes_in_judging(harness, case, recording)]


def _changes_in_judging(harness: EvalHarness, case: Case, recording: Recording) -> list[Finding]:
    verdicts = {(verdict.turn, verdict.criterion): verdict for verdict in recording.verdicts}
    models = ModelChanges(harness.project, recording)
    findings: dict[str, Finding] = {}  # each once, by its text
    for turn, criterion, line in criteria_of(case):
        if verdict := verdicts.get((turn, criterion)):
            text = models.of_verdict(verdict, case.judge_model)
        else:
            text = f"The recording has no verdict on “{one_line(criterion)}”."
        if text:
            findings.setdefault(text, Finding(text, line))
    return list(findings.values())
