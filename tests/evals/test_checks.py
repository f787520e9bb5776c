"""Flows that judge, scores, a simulated user, times, tags and skipping."""

import json

import pytest

from studio.errors import StudioError
from studio.evals.junit import junit_xml
from studio.evals.runner import run_tests
from tests.support.harness import echo
from tests.support.provider import call, fail

FLOWS = '''
def pay(amount: int):
    """Pay."""
    _log(f"paid {amount}")
    return "Paid"

def Reset(row):
    _log(f"reset {row}")

def WasPaid(answer):
    _log("verify")
    return "paid 50" in open("log.txt").read() or "Nothing was paid."

def PaysTheAmount(answer, trace, row):
    (payment,) = [step for step in trace if step["name"] == "pay"]
    return (answer, payment["by"], payment["input"]) == ("Paid", "main", {"amount": int(row["Amount"])})

def Asserts(answer):
    assert answer == "Other", "It is not the other one"

def Crashes():
    return 1 / 0

def Counts():
    return 3
'''
PAYS = "message: Pay\nreal: pay\n"


@pytest.fixture
def till(suite):
    suite.harness.agents(main="tools: [pay]")
    suite.harness.flows(FLOWS)
    suite.harness.respond(main=[call("pay", amount=50), echo])
    return suite


async def test_a_check_gets_the_answer_the_trace_and_the_row_in_replays_too(till):
    till.case(PAYS + "dataset: rows.csv\npass_rate: 0.5\nexpect: {check: PaysTheAmount}")
    (till.folder / "rows.csv").write_text("Amount\n50\n60\n")
    assert [row.status for row in (await till.record()).rows] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("flow", "status", "words"),
    [
        ("Asserts", "failed", "It is not the other one"),
        ("Crashes", "error", "ZeroDivisionError"),
        ("Counts", "error", "returned 3"),
        ("Absent", "error", "Absent"),
    ],
)
async def test_a_check_that_objects_fails_and_one_that_cannot_judge_is_an_error(till, flow, status, words):
    result = await till.run(f"{PAYS}expect: {{check: {flow}}}", live=True)
    assert result.status == status
    assert words in result.findings[0].text


async def test_before_and_after_run_around_each_live_run_and_not_in_a_replay(till):
    await till.record(PAYS + "before: Reset\nafter: WasPaid")
    assert till.harness.log == ["reset {}", "paid 50", "verify"]


async def test_after_fails_a_run_whose_effect_is_missing(till):
    result = await till.run("message: Pay\nmocks: [pay: {returns: Paid}]\nafter: WasPaid", live=True)
    assert (result.status, result.line) == ("failed", 3)
    assert "Nothing was paid." in result.findings[0].text


async def test_after_cleans_up_when_before_has_failed_and_no_model_is_called(till):
    result = await till.run(PAYS + "before: Crashes\nafter: WasPaid", live=True)
    assert (result.status, till.harness.log, till.harness.provider.requests) == ("error", ["verify"], [])


async def test_only_a_read_only_tool_runs_without_being_named_under_real(till):
    assert (await till.run("message: Pay", live=True)).status == "failed"
    assert till.harness.log == []
    till.harness.agents(main="tools: [pay: {read_only: true}]")
    await till.passes(live=True)
    assert till.harness.log == ["paid 50"]
    await till.passes("message: Pay\nmocks: [pay: {returns: Paid}]", live=True)
    assert till.harness.log == ["paid 50"]


SCORED = "message: Hi\nexpect:\n  judge: {expected: Hello there, threshold: %d}\n"


async def test_a_score_is_recorded_and_held_against_todays_threshold(suite):
    suite.harness.respond(main="Hello", You='{"reason": "Nearly.", "score": 4}')
    (verdict,) = (await suite.record(SCORED % 4)).verdicts
    assert (verdict.score, verdict.reason) == (4, "Nearly.")
    assert json.loads(suite.harness.requests("You")[0].messages[-1]["content"])["expected_answer"] == "Hello there"
    stricter = await suite.run(SCORED % 5)
    assert stricter.status == "failed"
    assert "4 of 5, below 5: Nearly." in stricter.findings[0].text
    assert (await suite.run((SCORED % 4).replace("there", "you"))).status == "stale"


@pytest.mark.parametrize("reply", ['{"score": 9}', '{"pass": true}', fail(401)])
async def test_a_judge_that_gives_no_score_is_an_error(suite, reply):
    suite.harness.respond(main="Hello", You=reply)
    assert (await suite.run(SCORED % 4, live=True)).status == "error"


def playing(*messages):
    def reply(request):
        conversation = json.loads(request.messages[-1]["content"])["conversation"]
        return messages[sum(message["role"] == "user" for message in conversation)]

    return reply


async def test_a_model_plays_the_user_until_it_is_done_and_a_replay_needs_no_model(suite):
    suite.harness.respond(
        main=lambda request: f"Got {request.messages[-1]['content']}", You=playing("A", "B", "[DONE]")
    )
    result = await suite.record("user: {goal: Get B, persona: Terse}\nexpect: {equals: Got B}")
    assert (len(result.trace_ids), result.rows[0].message) == (2, "A")
    assert "Terse" in suite.harness.requests("You")[0].messages[-1]["content"]
    assert (await suite.run("user: {goal: Get C, persona: Terse}")).status == "stale"


async def test_the_user_starts_with_a_written_message_and_stops_at_max_turns(suite):
    suite.harness.respond(main="And?", You="More")
    result = await suite.record("message: Start\nuser: {goal: Go on, max_turns: 3}")
    assert [turn.message for turn in suite.harness.journal.turns(result.chat_id)] == ["Start", "More", "More"]


async def test_the_user_answers_questions_and_approvals(till):
    till.harness.agents(main="tools: [pay: {approve: true}]")
    main = [call("ask_user", question="How much?"), call("pay", amount=50), echo]
    till.harness.respond(main=main, You=playing("Pay", "Fifty", "Approve.", "[DONE]"))
    await till.record("user: {goal: Pay 50}\nreal: pay\nexpect: {called: pay}")
    assert till.harness.log == ["paid 50"]


async def test_an_outage_of_the_users_model_is_an_error(suite):
    suite.harness.respond(main="And?", You=fail(401))
    assert (await suite.run("message: Start\nuser: {goal: Go on}", live=True)).status == "error"


async def test_max_seconds_holds_only_in_a_live_run(suite):
    suite.harness.respond(main="Hello")
    await suite.record("message: Hi\nexpect: {max_seconds: 600}")
    replayed = await suite.passes("message: Hi\nexpect: {max_seconds: 0.000001}")
    assert replayed.rows[0].checks[0].passed is None
    assert "seconds, more than" in (await suite.run(live=True)).findings[0].text


async def test_tags_select_tests(suite):
    suite.harness.respond(main="Hello")
    suite.case("message: Hi\ntags: [Smoke, cards]")
    suite.case("message: Hi\ntags: slow, loans", "two")
    suite.case("message: Hi", "three")
    results = await run_tests(suite.root, live=True, tags=["smoke", "loans"])
    assert [result.name for result in results] == ["main/one", "main/two"]
    with pytest.raises(StudioError, match="Did you mean `smoke`"):
        await run_tests(suite.root, tags=["smok"])


async def test_a_skipped_test_does_not_run_and_fails_nothing(suite):
    result = await suite.run("message: Hi\nskip: Waits for the new API", live=True)
    assert (result.status, result.note, result.is_ok) == ("skipped", "Waits for the new API", True)
    assert b'skipped="1"' in junit_xml("x", [result])
    assert suite.harness.provider.requests == []
    suite.harness.respond(main="Hello")
    await suite.passes("message: Hi\nskip: false", live=True)
