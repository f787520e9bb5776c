"""An experiment pays only for the requests that changed."""

import json

import pytest

from studio.traces.experiments.records import Variant
from tests.support.harness import echo, task
from tests.support.provider import in_turn

LOANS = "AI/Agents/main/Subagents/loans.yaml"
APPROVES = json.dumps({"pass": True, "reason": "Fine"})


def with_judge(lab, judge):
    lab.suite.case("message: About cards\nexpect: {judge: It is polite}")
    (lab.suite.folder / "rows.csv").unlink()
    respond = lab.provider.respond
    lab.provider.respond = lambda request: judge(request) if "criterion" in request.last else respond(request)


async def test_editing_a_specialist_costs_no_router_calls(lab):
    lab.sharpen()
    current, kind = (await lab.run(lab.edited("kind", LOANS, "prompt: loans", "prompt: loans kindly"))).scores
    assert [len(lab.harness.requests(agent)) for agent in ("main", "cards", "loans")] == [16, 2, 12]
    assert (kind.requests, kind.reused) == (24, 18)
    assert (current.cost, current.spent, kind.cost, kind.spent) == pytest.approx((0.48, 0.48, 0.48, 0.12))


async def test_a_later_experiment_reuses_the_replies_of_an_earlier_one(lab):
    first = await lab.run()
    second = await lab.run()
    assert (len(lab.provider.requests), second.scores[0].spent) == (24, 0)
    seconds = [[agent.seconds for agent in experiment.scores[0].agents] for experiment in (first, second)]
    assert seconds[1] == pytest.approx(seconds[0])
    spans = lab.harness.journal.spans(lab.results(second).shown_cell(0, 0).trace_id)
    assert [span.reused for span in spans if span.kind == "model"] == [True, True, True]


async def test_fresh_reuses_nothing(lab):
    await lab.run()
    await lab.run(Variant("same", "folder", str(lab.root)), fresh=True)
    assert len(lab.provider.requests) == 3 * 24


async def test_no_reply_is_shared_between_rows_or_repeats(lab):
    (lab.suite.folder / "rows.csv").write_text("question,team\nOn cards,cards\nOn cards,cards\n")
    await lab.run(repeat=2)
    assert len(lab.provider.requests) == 4 * 3


@pytest.mark.parametrize("other", ["openai/small", "openai/main, params: {temperature: 0.5}"])
async def test_another_model_or_parameter_is_another_request(lab, other):
    experiment = await lab.run(lab.edited("other", "studio.yaml", "openai/main", other))
    assert experiment.scores[1].reused == 0


async def test_a_reused_reply_costs_the_variants_own_price(lab):
    _, cheap = (await lab.run(lab.edited("cheap", "studio.yaml", "input: 1000", "input: 0"))).scores
    assert (cheap.cost, cheap.spent) == (pytest.approx(0.24), 0)


async def test_equal_requests_within_one_run_each_get_their_own_reply(lab):
    lab.rows(cards=1)
    lab.respond(main=[task("cards"), task("cards"), echo], cards=in_turn("Heads", "Tails"))
    results = lab.results(await lab.run(Variant("same", "folder", str(lab.root))))
    assert len(lab.harness.requests("cards")) == 2
    assert "Tails" in results.shown_cell(0, 1).answer


async def test_a_reused_reply_counts_against_the_tests_max_cost(lab):
    lab.suite.case('dataset: rows.csv\nmessage: "{question}"\nexpect: {max_cost: 0.05}')
    assert [score.passed for score in (await lab.run(Variant("same", "folder", str(lab.root)))).scores] == [0, 0]


async def test_a_timed_test_reuses_nothing(lab):
    lab.suite.case('dataset: rows.csv\nmessage: "{question}"\nexpect: {max_seconds: 60}')
    assert (await lab.run(Variant("same", "folder", str(lab.root)))).scores[1].reused == 0


async def test_every_variant_has_the_projects_own_judge_and_shares_its_replies(lab):
    judges = []
    with_judge(lab, lambda request: judges.append(request.body["model"]) or APPROVES)
    current, small = (await lab.run(Variant("small", "config", lab.small_config()))).scores
    assert (judges, small.passed) == (["main"], 1)
    assert (current.cost, current.spent) == pytest.approx((0.06, 0.08))


async def test_a_judge_that_gave_no_verdict_is_asked_again(lab):
    with_judge(lab, in_turn("Hmm", APPROVES))
    assert (await lab.run()).scores[0].errors == 1
    assert (await lab.run()).scores[0].passed == 1


async def test_a_simulated_user_is_paid_for_once(lab):
    lab.suite.case("user: {goal: Ask about cards, max_turns: 1}\nexpect: {went_to: cards}")
    (lab.suite.folder / "rows.csv").unlink()
    lab.respond(You="About cards")
    _, same = (await lab.run(Variant("same", "folder", str(lab.root)))).scores
    assert (same.passed, same.reused, same.spent) == (1, 4, 0)
