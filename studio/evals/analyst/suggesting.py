"""Suggest tests: the analyst writes tests for an agent, and each is run once."""

from contextlib import aclosing
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from studio.analysis.disclosure import analyst_model
from studio.analysis.edits.changes import edited
from studio.analysis.edits.values import set_value
from studio.errors import StudioError
from studio.evals.analyst.agent import Analyst, OnStage, Refused, prompt_text
from studio.evals.analyst.editing import files_of
from studio.evals.analyst.new_tests import Expect, Mock, checked_mocks, errors_in, new_case, record
from studio.evals.analyst.reading import ProjectReader, first_page
from studio.evals.drafting import written_case
from studio.evals.harness import EvalHarness
from studio.evals.row_runner import expectations_in_words
from studio.evals.scrubbing import Scrubber
from studio.project.eval_cases import Case, cases_of
from studio.project.snapshot import ProjectSnapshot
from studio.project.uses import agents_reached
from studio.protocol.proposals import MAX_ATTEMPTS, SuggestedTest, Suggestions, SuggestTests
from studio.traces.experiments.records import FileEdit
from studio.util.wording import one_line

MAX_TESTS = 5
_HEADER = "# Written by Suggest tests."
_SKIP_REASON = "It failed when it was suggested. Mend the test or the agent, remove this line, and record it."


class _Input(Struct):
    name: str
    value: str | int | float | bool


class _Test(Struct):
    name: str
    message: str
    expect: Expect
    description: str = ""
    inputs: list[_Input] = []
    answers: list[str] = []
    mocks: list[Mock] = []


class _Answer(Struct):
    tests: Annotated[list[_Test], Meta(min_length=1)]


async def suggest_tests(
    project: ProjectSnapshot,
    request: SuggestTests,
    *,
    config_file: Path | None = None,
    on_stage: OnStage = lambda stage, done, total: None,
) -> Suggestions:
    """Write and try new tests. No file of the project is written. Raises StudioError if none is valid."""
    agent_id = project.find_agent(request.agent).id
    existing = [case for case in cases_of(project) if case.owner_id == agent_id]
    scrubber = Scrubber(project, [], [case.inputs for case in existing])
    files = ProjectReader(project, scrubber)
    result = Suggestions()
    async with aclosing(EvalHarness(project)) as harness:
        harness.start_live(agent_id)  # before anything is paid for
        analyst = Analyst(project, prompt_text("suggest-tests", count=MAX_TESTS), _Answer, files.tools)
        async with aclosing(analyst):
            message = _briefing(project, agent_id, request.note, existing, files)
            for attempt in range(1, MAX_ATTEMPTS + 1):
                on_stage("Asking the model" if attempt == 1 else "Asking the model again", 0, 0)
                try:
                    answer = await analyst.ask(scrubber.text(message))
                    cases, result.notes = _valid_cases(project, config_file, agent_id, answer.tests[:MAX_TESTS])
                    break
                except Refused as refusal:
                    if attempt == MAX_ATTEMPTS:
                        raise StudioError(f"The model wrote no valid test. {refusal}") from None
                    message = refusal.feedback
        result.trace_ids = analyst.trace_ids
        for number, case in enumerate(cases):
            on_stage("Running the new tests", number, len(cases))
            result.tests.append(await _tried(harness, case, scrubber))
    return result


def _briefing(project: ProjectSnapshot, agent_id: str, note: str, existing: list[Case], files: ProjectReader) -> str:
    agent = project.team.agents[agent_id]
    parts = [f"Suggest tests for {agent.name}."]
    if note.strip():
        parts.append(f"The author's wish: {note}")
    if required := [given.name for given in agent.inputs if given.required]:
        parts.append(f"It requires the inputs: {', '.join(required)}")
    paths = [path for member in agents_reached(project.team, agent_id) for path in files_of(project, member)]
    parts.append(f"Evidence, the team's files:\n{files.excerpt(paths)}")
    if existing:
        lines = (f"{case.path}: {expectations_in_words(case.for_row(None))}" for case in existing)
        parts.append(f"Evidence, its tests and what they expect:\n{first_page(lines, 'Use search_files.')}")
    return "\n\n".join(parts)


def _valid_cases(
    project: ProjectSnapshot, config_file: Path | None, agent_id: str, tests: list[_Test]
) -> tuple[list[Case], list[str]]:
    """Give the tests that are valid, and a note on each that is not. Raises Refused if none is."""
    cases: list[Case] = []
    notes = []
    for test in tests:
        try:
            text = written_case(_keys(project, agent_id, test), _HEADER)
            cases.append(new_case(project, agent_id, test.name, text, {case.path for case in cases}))
        except Refused as refusal:
            notes.append(f"{one_line(test.name, 60)} was left out. {refusal}")
    errors = errors_in(project, config_file, cases)
    notes += [f"{case.name} was left out. {errors[case.path]}" for case in cases if case.path in errors]
    valid = [case for case in cases if case.path not in errors]
    if not valid:
        raise Refused(" ".join(notes))
    return valid, notes


def _keys(project: ProjectSnapshot, agent_id: str, test: _Test) -> dict[str, Any]:
    expect = test.expect.as_keys()
    if not expect:
        raise Refused("It expects nothing.")
    model = analyst_model(project).name
    keys = {
        "description": test.description,
        "inputs": {given.name: given.value for given in test.inputs},
        "message": test.message,
        "answers": test.answers,
        "mocks": checked_mocks(project, agent_id, test.mocks),
        "judge_model": model if "judge" in expect and model != "default" else None,
        "expect": expect,
    }
    return {key: value for key, value in keys.items() if value}


async def _tried(harness: EvalHarness, case: Case, scrubber: Scrubber) -> SuggestedTest:
    """Run a test. One that fails gets `skip`, or saving it would stop every build."""
    text = case.source.text
    try:
        return SuggestedTest(case.name, (FileEdit(case.path, None, text), await record(harness, case)))
    except StudioError as error:
        skipped = edited(text, set_value(text, ["skip"], _SKIP_REASON, case.path))
        return SuggestedTest(case.name, (FileEdit(case.path, None, skipped),), scrubber.text(str(error)))
