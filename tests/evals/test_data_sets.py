"""Tests that take their rows from a file."""

import json
from xml.etree import ElementTree

import pytest

from studio.evals.harness import EvalHarness
from studio.evals.json_report import json_report
from studio.evals.junit import junit_xml
from studio.evals.row_runner import run_row
from studio.evals.runner import run_tests
from studio.project.eval_cases import cases_of
from studio.project.loading.loader import ProjectLoader
from tests.support.harness import echo, task
from tests.support.provider import call, fail, hang

CASE = 'dataset: rows.csv\nmessage: "{question}"\nexpect: {went_to: "{team}"}\n'
ROWS = "question,team\nmy cards,cards\nmy loans,loans\nmore cards,cards\n"


def asked(request):
    return next(message["content"] for message in request.messages if message["role"] == "user")


@pytest.fixture
def bank(suite):
    """`main` hands a message to the sub-agent that its last word names."""
    suite.harness.agents(main="", main__cards="", main__loans="")
    suite.harness.respond(main=[lambda request: task(asked(request).split()[-1]), echo], cards="Card", loans="Loan")
    suite.case(CASE)
    suite.rows = lambda text, name="rows.csv": (suite.folder / name).write_text(text, "utf-8")
    suite.rows(ROWS)
    return suite


def statuses(result):
    return [row.status for row in result.rows]


async def test_a_data_set_is_recorded_in_one_file_and_replays(bank):
    result = await bank.record()
    assert (result.runs, result.passes, result.tally) == (3, 3, "3 of 3 rows passed (100%)")
    assert sorted(file.name for file in bank.folder.iterdir()) == ["one.recording.json", "one.yaml", "rows.csv"]
    assert bank.recording.read_text().count('"instructions"') == 3  # once for each agent


async def test_recording_twice_gives_equal_bytes(bank):
    await bank.record()
    first = bank.recording.read_bytes()
    await bank.record()
    assert bank.recording.read_bytes() == first


async def test_a_rows_result_says_what_was_expected_and_what_happened(bank):
    bank.rows("id,question,team\nfirst,my loans,cards\n")
    project = ProjectLoader(bank.root).load()
    (case,) = cases_of(project)
    harness = EvalHarness(project)
    calls = []

    async def on_model_call(step, work):
        calls.append(str(step.path))
        await work()

    result = (await run_row(harness, case, case.rows[0], on_model_call=on_model_call)).result
    assert harness.journal.turn(result.trace_id).answer == result.answer
    await harness.aclose()
    assert (result.id, result.line, result.status, result.message) == ("first", 2, "failed", "my loans")
    assert (result.expected_route, result.route, result.models) == (["cards"], ["loans"], ["openai/main"])
    assert [(check.key, check.expected, check.passed) for check in result.checks] == [("went_to", "cards", False)]
    assert "Loan" in result.answer
    assert result.usage.tokens
    assert result.seconds
    assert len(calls) == 3


async def test_inserting_or_changing_a_row_makes_only_that_row_stale(bank):
    await bank.record()
    bank.rows("question,team\nnew loans,loans\nmy cards,cards\nour loans,loans\nmore cards,cards\n")
    result = await bank.run()
    assert (result.status, statuses(result)) == ("stale", ["stale", "passed", "stale", "passed"])
    before = len(bank.harness.requests("main"))
    await bank.passes(record=True, only_stale=True)
    assert {asked(request) for request in bank.harness.requests("main")[before:]} == {"new loans", "our loans"}
    assert (await bank.replays()).passes == 4
    assert "my loans" not in bank.recording.read_text()


async def test_a_row_with_an_id_is_stale_when_its_message_changes(bank):
    bank.rows("id,question,team\na,my cards,cards\nb,my loans,loans\n")
    await bank.record()
    bank.edit("AI/Agents/main/Evals/rows.csv", "my loans", "our loans")
    result = await bank.run()
    assert statuses(result) == ["passed", "stale"]
    assert "our loans" in result.findings[0].difference


async def test_a_changed_expectation_or_a_new_column_needs_no_new_recording(bank):
    await bank.record()
    bank.rows("Team,note,Question\ncards,x,my cards\ncards,y,my loans\ncards,z,more cards\n")
    assert statuses(await bank.run()) == ["passed", "failed", "passed"]


async def test_a_changed_prompt_makes_the_rows_stale_that_reach_it(bank):
    await bank.record()
    bank.edit("AI/Agents/main/Subagents/cards.yaml", "system_prompt: cards", "system_prompt: cards only")
    result = await bank.run()
    assert statuses(result) == ["stale", "passed", "stale"]
    assert len(result.findings) == 1


async def test_a_failed_row_counts_against_the_pass_rate_in_replays_too(bank):
    bank.rows(ROWS + "wrong loans,cards\n")
    failed = await bank.run(record=True)
    assert (failed.status, failed.recorded) == ("failed", False)
    assert failed.findings[0].text == "3 of 4 rows passed (75%), and the test needs 100%."
    assert "line 5, “wrong loans”" in failed.findings[1].text
    result = await bank.record(CASE + "pass_rate: 0.75")
    assert statuses(result) == ["passed", "passed", "passed", "failed"]
    assert (await bank.run(CASE + "pass_rate: 0.76")).status == "failed"


async def test_a_row_that_broke_off_still_fails_in_a_replay(bank):
    bank.harness.agents(main__loans="tools: [lend]")
    bank.harness.flows('def lend():\n    """Lend."""')
    bank.harness.respond(
        main=[lambda request: task(asked(request).split()[-1]), echo], cards="Card", loans=[call("lend"), echo]
    )
    result = await bank.record(CASE + "pass_rate: 0.6")
    assert statuses(result) == ["passed", "failed", "passed"]
    assert "neither a mock" in result.rows[1].findings[0].text
    assert statuses(await bank.run(CASE + "pass_rate: 0.5")) == ["passed", "stale", "passed"]


async def test_an_outage_is_an_error_whatever_the_pass_rate_and_the_other_rows_stay_recorded(bank):
    working = bank.harness.provider.respond
    bank.harness.provider.respond = lambda request: (
        fail(401) if request.system.startswith("loans") else working(request)
    )
    result = await bank.run(CASE + "pass_rate: 0.1", record=True)
    assert (result.status, statuses(result)) == ("error", ["passed", "error", "passed"])
    assert result.rows[1].checks[0].passed is None
    assert statuses(await bank.run()) == ["passed", "stale", "passed"]


@pytest.mark.parametrize("agent", ["main", "main__loans"])
async def test_a_time_out_while_the_provider_is_silent_is_an_error(bank, agent):
    bank.harness.agents(**{agent: "settings: {timeout: 0.5}"})
    bank.harness.respond(**{"main": [task("loans"), echo], agent.rpartition("_")[2]: hang()})
    result = await bank.run("message: Hi\nexpect: {contains: Loan of}", live=True)
    assert result.status == "error"
    assert "waited for its model" in result.findings[0].text


async def test_a_row_that_stops_before_its_last_turn_is_recorded_as_failed(bank):
    bank.harness.respond(
        main=lambda request: call("ask_user", question="Which?") if "loans" in asked(request) else "Ok"
    )
    result = await bank.record('dataset: rows.csv\nturns: ["{question}", Thanks]\npass_rate: 0.5')
    assert statuses(result) == ["passed", "failed", "passed"]


async def test_a_provider_that_is_down_is_not_asked_for_every_row(bank):
    bank.rows("question,team\n" + "".join(f"{number} cards,cards\n" for number in range(60)))
    bank.harness.provider.respond = lambda request: fail(401)
    result = await bank.run(live=True)
    assert statuses(result) == ["error"] * 60
    assert len(bank.harness.provider.requests) < 30


async def test_an_empty_cell_drops_only_its_expectation(bank):
    bank.rows("question,team,word,budget\nmy loans,,,\nmy loans,cards,,\nmy loans,,Card,\nmy loans,,,1\n")
    expect = '{went_to: "{team}", contains: [Loan, "{word}"], max_tokens: "{budget}"}'
    result = await bank.run(f'dataset: rows.csv\nmessage: "{{question}}"\nexpect: {expect}', live=True)
    assert statuses(result) == ["passed", "failed", "failed", "failed"]
    assert [[check.key for check in row.checks if not check.passed] for row in result.rows[1:]] == [
        ["went_to"],
        ["contains"],
        ["max_tokens"],
    ]
    assert [check.expected for check in result.rows[0].checks] == ["Loan"]


@pytest.mark.parametrize("text", ["{team}", "a: [b", "null", "007", "{{x}}", "*x # y", "\\1 {0}"])
async def test_a_cell_is_never_read_as_a_template_or_yaml(suite, text):
    suite.harness.agents(main="inputs: [note]")
    suite.harness.respond(main=asked)
    (suite.root / "AI/Agents/main/Evals").mkdir()
    (suite.folder / "rows.csv").write_text(f"question,team\n{text},cards\n")
    case = 'dataset: rows.csv\nmessage: "{question}"\ninputs: {note: {question}}\nexpect: {contains: "{question}"}'
    result = await suite.passes(case, live=True)
    assert result.rows[0].message == text
    assert suite.harness.journal.chat(result.chat_id).inputs == {"note": text}


async def test_json_lines_give_lists_and_numbers(bank):
    bank.rows('{"question": "my cards", "words": ["Card", "nope"], "most": 100000}\n', "rows.jsonl")
    expect = '{contains: "{words}", max_tokens: "{most}"}'
    result = await bank.run(f'dataset: rows.jsonl\nmessage: "{{question}}"\nexpect: {expect}', live=True)
    assert [check.passed for check in result.rows[0].checks] == [True, False, True]


async def test_one_row_can_be_chosen_and_the_others_keep_their_recordings(bank):
    bank.rows("id,question,team\na,my cards,cards\nb,my loans,loans\n")
    await bank.record()
    assert [row.id for row in (await bank.passes(record=True, row_ids=["b"])).rows] == ["b"]
    assert (await bank.replays()).passes == 2


async def test_repeats_count_as_runs(bank):
    assert (await bank.passes(live=True, repeat=2)).tally == "6 of 6 runs passed (100%)"


async def test_a_damaged_row_in_the_recording_is_an_error(bank):
    await bank.record()
    recorded = json.loads(bank.recording.read_text())
    recorded["shared"] = {}
    bank.recording.write_text(json.dumps(recorded))
    result = await bank.run()
    assert result.status == "error"
    assert "is damaged" in result.findings[0].text


async def test_a_broken_data_set_fails_its_test_and_not_its_agent(bank):
    bank.rows(ROWS + "what,crds\n")
    result = await bank.run(live=True)
    assert result.status == "error"
    assert result.findings[0].text.startswith("rows.csv, line 5: ")
    assert (await bank.harness.run("my cards")).status == "done"


async def test_reports_have_every_row(bank):
    bank.rows("id,question,team\na,my cards,cards\nb,my loans,cards\n")
    for rate, outcome, failures in ((1, "failure", "2"), (0.5, "skipped", "0")):
        bank.case(f"{CASE}pass_rate: {rate}")
        results = await run_tests(bank.root, live=True)
        report = ElementTree.fromstring(junit_xml("bank", results))
        _, first, second = report.iter("testcase")
        assert (report.get("tests"), report.get("failures")) == ("3", failures)
        assert (first.get("name"), len(first), second.get("line"), second[0].tag) == ("a", 0, "3", outcome)
    (test,) = json.loads(json.dumps(json_report(results)))["tests"]
    assert [(row["id"], row["status"], row["route"]) for row in test["rows"]] == [
        ("a", "passed", ["cards"]),
        ("b", "failed", ["loans"]),
    ]
    assert bank.harness.journal.turn(test["rows"][1]["trace_id"]).message == "my loans"
