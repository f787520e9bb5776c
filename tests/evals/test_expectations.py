import json

import pytest

from studio.evals.coverage import coverage
from studio.store.opening import journal_of
from tests.support.harness import echo, task
from tests.support.provider import call, fail, in_turn

HOLDS = """
equals: '{"paid":50}'
contains: [PAID, "50"]
not_contains: refund
matches: '\\d\\d'
went_to: [clerk, main/clerk: {route: task, from: main, times: 1}]
never_went_to: [idle, clerk: {from: idle}]
called: [pay: {with: {amount: "50"}, by: clerk, status: done, times: 1}, "p*", task: {with: {agent: clerk}}]
never_called: [pay: {with: {amount: 51}}, pay: {by: main}, pay: {status: blocked}, ask_user]
max_cost: 0.08
max_tokens: 60
"""
MISSES = {
    "equals: paid": "should be “paid”",
    "contains: refund": "should contain “refund”. It is “{",
    "not_contains: Paid": "should not contain",
    "matches: ^paid": "should match",
    "output: {paid: 50}": "has no `output_schema`",
    "error: broke": "There is none",
    "went_to: idle": "It went to: clerk by task from main.",
    "went_to: [clerk: {times: 2}]": "Expected 2 runs of clerk, and found 1.",
    "never_went_to: clerk": "Expected no run of clerk",
    "called: [pay: {with: {amount: 5}}]": 'It called: pay with {"amount":50,"note":"Thank you"} by clerk.',
    "called: [pay: {by: main}]": "of pay by main, and found none",
    "never_called: pay": "Expected no call of pay",
    "max_cost: 0.079": "It cost $0.08, more than $0.079.",
    "max_tokens: 0": "It used 60 tokens",
    "status: failed": "should end as failed",
}


async def test_each_expectation_holds_or_says_what_happened_and_where(shop):
    await shop.record(shop.mocked + "expect:" + HOLDS.replace("\n", "\n  "))
    for expectation, words in MISSES.items():
        result = await shop.run(f"{shop.mocked}expect:\n  {expectation}\n")
        (finding,) = result.findings
        assert result.status == "failed"
        assert result.line == 5
        assert result.live is False
        assert words in finding.text
        step = journal_of(shop.root).step(finding.span_id)
        assert step.span.trace_id == result.trace_ids[0]
        assert (step.span.name == "pay") == ("called" in expectation)


async def test_a_blocked_call_is_not_a_call_and_no_mock_hides_the_block(shop):
    shop.harness.respond(
        main=[call("task", task_id="t", agent="clerk", goal="Go"), echo], clerk=[call("pay", amount=500), echo]
    )
    await shop.record(shop.mocked + "expect: {never_called: pay, called: [pay: {status: blocked}], contains: Blocked}")
    assert "by clerk, blocked" in (await shop.run(shop.mocked + "expect: {called: pay}")).failures[0]


async def test_a_turn_sees_itself_and_the_file_sees_all_turns(suite):
    suite.harness.provider.respond = in_turn(call("current_datetime"), "First", "Second")
    case = """
        turns:
          - One
          - message: Two
            expect: {never_called: current_datetime, max_tokens: 15}
        expect: {called: current_datetime, equals: Second, max_tokens: %d}
    """
    assert len((await suite.record(case % 45)).trace_ids) == 2
    assert (await suite.run(case % 44)).failures == ["It used 45 tokens, more than 44."]


async def test_output_is_matched_in_part(suite):
    suite.harness.agents(main="output_schema: {type: object}")
    suite.harness.respond(main=json.dumps({"a": {"b": 1, "c": [1, {"d": True, "e": 0}]}, "z": 2}))
    await suite.record("message: Hi\nexpect: {output: {a: {c: [1, {d: true}]}}}")
    assert (await suite.run("message: Hi\nexpect: {output: {a: {c: [1]}}}")).status == "failed"


async def test_a_failed_turn_fails_the_case_unless_it_is_expected(suite):
    suite.harness.agents(main="inputs: [customer]")
    await suite.record("message: Hi\nexpect: {status: failed, error: needs the input}")
    suite.harness.agents(main="")
    assert (await suite.run()).status == "stale"
    suite.harness.respond(main="")
    assert "empty reply" in (await suite.run("message: Hi", live=True)).failures[0]


async def test_an_unknown_price_is_never_within_a_cost(suite):
    suite.edit("studio.yaml", ", price: {input: 1000, output: 2000}", "")
    assert "cost is unknown" in (await suite.run("message: Hi\nexpect: {max_cost: 9}", live=True)).failures[0]


@pytest.fixture
def asking(suite):
    harness = suite.harness
    harness.flows('def pay(amount: int):\n    """Pay."""\n    _log(amount)')
    harness.agents(main="", main__a="", main__b="tools: [pay: {approve: true}]", main__c="")
    ask = [call("ask_user", question="Which colours?", options=["red", "blue"], multi_select=True), echo]
    harness.respond(main=[[task("a"), task("b"), task("c")], echo], a=ask, b=[call("pay", amount=5), echo], c=ask)
    return suite


async def test_answers_go_to_parallel_questions_and_approvals(asking):
    await asking.record("""
        message: Hi
        mocks: [pay: {with: {amount: 4}, returns: Paid four}]
        answers:
          - {about: c, text: [red, blue]}
          - {decision: approve, arguments: {amount: 4}}
          - green
        expect: {matches: '(?s)^green \\| Paid four.* \\| \\["red","blue"\\]$'}
    """)


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ("[x, y]", "`answers` has nothing for it. b asks: Allow b to call pay?"),
        ("[x, y, yes]", "“yes” does not fit what b asks"),
        ("[x, Deny, y, more]", "Nobody asked for the answer “more”."),
    ],
)
async def test_too_few_wrong_and_spare_answers_fail(asking, answers, words):
    result = await asking.run(f"message: Hi\nanswers: {answers}", live=True)
    assert result.status == "failed"
    assert words in result.failures[0]


async def test_a_case_may_end_waiting_and_leaves_nothing_to_approve(asking):
    result = await asking.record("message: Hi\nexpect: {status: waiting, never_called: pay}")
    assert journal_of(asking.root).turn(result.trace_ids[0]).status == "stopped"


def verdict(passed):
    return f'Sure:\n```json\n{{"reason": "Because.", "pass": {json.dumps(passed)}}}\n```'


async def test_a_judges_verdict_is_a_models_and_is_recorded(suite):
    suite.harness.respond(main="Good day", You=lambda request: verdict("polite" in request.last))
    case = "message: Hi\njudge_model: small\nexpect: {judge: [%s]}"
    result = await suite.record(case % "Is polite")
    assert [(one.criterion, one.model, one.passed) for one in result.verdicts] == [("Is polite", "openai/small", True)]
    assert json.loads(suite.harness.requests("You")[0].last)["conversation"][0]["assistant"] == "Good day"
    stale = await suite.run(case % "Is polite, Rhymes")
    assert stale.status == "stale"
    assert "no verdict on “Rhymes”" in stale.failures[0]
    assert (await suite.run(live=True)).failures == ["The judge model openai/small finds “Rhymes” not met: Because."]


@pytest.mark.parametrize("reply", ["It passes.", '{"pass": "yes"}', fail(401)])
async def test_a_judge_without_a_verdict_is_an_error(suite, reply):
    suite.harness.respond(main="Good day", You=reply)
    result = await suite.run("message: Hi\nexpect: {judge: Is polite}", record=True)
    assert result.status == "error"
    assert result.passes == 0
    assert not suite.recording.exists()


async def test_a_script_cannot_judge(suite):
    suite.harness.write("=== studio.yaml\nllm_interfaces: {default: {script: s.yaml}}\n=== s.yaml\nrules: [reply: Hi]")
    assert "cannot judge" in (await suite.run("message: Hi\nexpect: {judge: Is polite}")).failures[0]


async def test_coverage_counts_what_passing_cases_exercised(shop):
    passed = await shop.passes(shop.mocked, live=True)
    failed = await shop.run(shop.mocked + "expect: {equals: x}", live=True)
    team = shop.harness.runtime.team()
    assert [(agent.id, agent.ran, agent.tools) for agent in coverage(team, [passed]).agents] == [
        ("main", True, {"current_datetime": False}),
        ("main/clerk", True, {"pay": True}),
        ("main/idle", False, {"current_datetime": False}),
    ]
    assert coverage(team, [failed]).agent_counts == (0, 3)
