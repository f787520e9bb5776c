"""What an experiment finds, and what it stores."""

import asyncio
import csv
import io

import pytest

from studio.errors import StudioError
from studio.evals.experiments.runner import resume_experiment
from studio.store.journal import ChatQuery
from studio.traces.experiments.export import cells_as_table
from studio.traces.experiments.files import ExperimentFiles, delete_experiment, list_experiments
from studio.traces.experiments.records import RouteCount, Variant
from studio.traces.experiments.results import compare_experiments
from tests.support.harness import until
from tests.support.provider import fail, hang, in_turn

LOAN_ROWS = [f"l{n}" for n in range(6)]


async def test_six_fixed_rows_make_a_variant_better(lab):
    current, sharp = (await lab.run(lab.sharp())).scores
    assert (current.name, current.passed, current.total, current.verdict) == ("current", 2, 8, "baseline")
    assert (sharp.passed, sharp.fixed, sharp.regressed, sharp.verdict) == (8, LOAN_ROWS, [], "better")


async def test_repeats_do_not_turn_two_rows_into_evidence(lab):
    lab.rows(loans=2)
    _, sharp = (await lab.run(lab.sharp(), repeat=10)).scores
    assert (sharp.passed, sharp.total, sharp.verdict, sharp.p_value) == (20, 20, "unclear", pytest.approx(0.5))
    assert sharp.interval[0] < 0.4


async def test_routes_and_agents_are_counted_for_each_variant(lab):
    current, sharp = (await lab.run(lab.sharp())).scores
    assert current.routes == [RouteCount(("cards",), ("cards",), 2), RouteCount(("loans",), ("cards",), 6)]
    figures = [(agent.agent, agent.passed, agent.total, agent.tokens) for agent in sharp.agents]
    assert figures == [("cards", 2, 2, 30), ("loans", 6, 6, 90), ("main", 8, 8, 240)]
    assert sum(agent.cost for agent in sharp.agents) == pytest.approx(sharp.cost)


async def test_each_cell_has_a_trace_that_stays_out_of_runs(lab):
    results = lab.results(await lab.run(lab.sharp()))
    journal = lab.harness.journal
    fixed = results.shown_cell(2, 1)
    assert (fixed.steps, fixed.answer) == (("main", "loans"), journal.turn(fixed.trace_id).answer)
    assert journal.chat(results.baseline_of(fixed).chat_id).verdict == "failed"
    assert (results.differing_rows(), results.failing_rows()) == ([2, 3, 4, 5, 6, 7], [2, 3, 4, 5, 6, 7])
    assert journal.chats() == []
    assert len(journal.chat_page(ChatQuery(origin="experiment"), None, 100)) == 16


async def test_a_failed_test_is_marked_as_failed_in_the_history(lab):
    result = await lab.suite.run(live=True)
    assert [lab.harness.journal.chat(row.chat_id).verdict for row in result.rows[1:3]] == ["passed", "failed"]


async def test_an_outage_is_an_error_and_no_regression(lab):
    lab.sharpen()
    respond = lab.provider.respond
    lab.provider.respond = lambda request: fail(401) if request.body["model"] == "small" else respond(request)
    experiment = await lab.run(Variant("small", "config", lab.small_config()))
    small = experiment.scores[1]
    assert (small.total, small.errors, small.regressed, small.verdict) == (0, 8, [], "unclear")
    assert not experiment.is_complete

    lab.provider.respond = respond
    lab.provider.requests.clear()
    experiment = await resume_experiment(lab.root, experiment.id)
    assert (experiment.scores[1].passed, experiment.is_complete) == (8, True)
    assert {request.body["model"] for request in lab.provider.requests} == {"small"}


async def test_a_variant_whose_provider_stays_down_is_given_up(lab):
    lab.rows(cards=40)
    lab.provider.respond = lambda request: fail(401)
    experiment = await lab.run(parallel=1)
    assert (experiment.status, len(lab.provider.requests)) == ("stopped", 20)


async def test_a_cancelled_experiment_goes_on_without_repeating_a_row(lab):
    lab.respond(cards=in_turn("Card", "Card", "Card", hang(), "Card"))
    running = asyncio.create_task(lab.run(fresh=True, parallel=1))
    await until(lambda: len(lab.harness.requests("cards")) == 4)
    (listed,) = list_experiments(lab.root)
    assert listed.status == "running"
    with pytest.raises(StudioError, match="is running"):
        delete_experiment(lab.root, listed.id)
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    assert [(one.status, one.scores[0].total) for one in list_experiments(lab.root)] == [("stopped", 3)]

    experiment = await lab.run(fresh=True)
    assert (experiment.id, experiment.scores[0].total, len(lab.harness.requests("cards"))) == (listed.id, 8, 9)


async def test_an_experiment_does_not_go_on_with_other_files(lab):
    stopped = await lab.run(max_cost=0.1)
    lab.sharpen()
    with pytest.raises(StudioError, match="files of current have changed"):
        await resume_experiment(lab.root, stopped.id)
    assert (await lab.run()).id != stopped.id


async def test_half_a_line_from_a_crash_costs_only_its_cell(lab):
    experiment = await lab.run()
    path = ExperimentFiles(lab.root, experiment.id).cells_path
    path.write_bytes(path.read_bytes()[:-20])
    assert lab.results(experiment).scores()[0].total == 7
    await resume_experiment(lab.root, experiment.id)
    assert lab.results(experiment).scores()[0].total == 8


async def test_max_cost_is_kept_across_a_resume(lab):
    experiment = await lab.run(max_cost=0.11)  # a request costs 0.02
    assert (experiment.status, len(lab.provider.requests), experiment.scores[0].errors) == ("stopped", 5, 0)
    experiment = await resume_experiment(lab.root, experiment.id, max_cost=0.2)
    assert (len(lab.provider.requests), experiment.scores[0].spent) == (10, pytest.approx(0.2))
    experiment = await resume_experiment(lab.root, experiment.id)
    assert (experiment.is_complete, len(lab.provider.requests)) == (True, 24)


async def test_a_refused_first_request_does_not_lift_max_cost(lab):
    lab.provider.respond = in_turn(fail(401), "Hello")
    await lab.run(max_cost=0.03)
    assert len(lab.provider.requests) == 2


async def test_one_rate_limit_holds_back_the_other_rows(lab):
    lab.provider.respond = in_turn(fail(429, retry_after=60), "Hello")
    seen = []
    running = asyncio.create_task(lab.run(parallel=2, on_progress=seen.append))
    await until(lambda: seen and seen[-1].rate_limited)
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)
    assert len(lab.provider.requests) < 8


async def test_max_cost_is_refused_for_a_model_without_a_price(lab):
    lab.suite.edit("studio.yaml", ", price: {input: 1000, output: 2000}", "")
    with pytest.raises(StudioError, match="openai/main has no price"):
        await lab.run(max_cost=1)
    assert list((lab.root / ".studio/experiments").iterdir()) == []


async def test_a_rate_limit_is_waited_out_by_an_agent_without_retries(lab):
    lab.harness.agents(main="settings: {max_retries: 0}")
    lab.rows(cards=2)
    lab.provider.respond = in_turn(fail(429, retry_after=0.01), fail(429, retry_after=0.01), "Hello")
    (score,) = (await lab.run(parallel=1)).scores
    assert (score.total, score.errors, len(lab.provider.requests)) == (2, 0, 4)


async def test_progress_starts_with_the_id_and_ends_with_the_cost(lab):
    seen = []
    experiment = await lab.run(on_progress=seen.append)
    assert (seen[0].experiment_id, seen[0].done, seen[0].total, seen[0].estimate) == (experiment.id, 0, 8, None)
    assert (seen[-1].done, seen[-1].spent, seen[-1].estimate) == (8, pytest.approx(0.48), pytest.approx(0.48))


async def test_rows_of_two_tests_with_one_id_are_told_apart(lab):
    lab.rows(loans=1)
    lab.suite.case((lab.suite.folder / "one.yaml").read_text(), "two")
    lab.suite.case("message: About loans\nexpect: {went_to: loans}", "plain")
    lab.suite.case("skip: true\nmessage: About loans\nexpect: {went_to: loans}", "skipped")
    assert (await lab.run(lab.sharp())).scores[1].fixed == ["main/one#l0", "main/plain", "main/two#l0"]


async def test_two_experiments_are_compared_on_the_rows_that_both_have(lab):
    before = await lab.run()
    lab.sharpen()
    lab.rows(loans=7)
    after = await lab.run()
    _, later = compare_experiments(lab.results(before), lab.results(after)).scores()
    assert (later.name, later.total, later.fixed, later.verdict) == (f"{after.id}/current", 6, LOAN_ROWS, "better")


async def test_an_exported_answer_is_no_formula(lab):
    lab.respond(main="=1+1")
    rows = list(csv.DictReader(io.StringIO(cells_as_table(lab.results(await lab.run())))))
    assert (len(rows), rows[0]["row"], rows[0]["answer"], rows[0]["status"]) == (8, "c0", "'=1+1", "failed")


async def test_a_deleted_experiment_leaves_none_of_its_text(lab):
    kept = await lab.run()
    lab.respond(loans="A rare answer")
    delete_experiment(lab.root, (await lab.run(lab.sharp())).id)
    assert [experiment.id for experiment in list_experiments(lab.root)] == [kept.id]
    assert len(lab.harness.journal.chat_page(ChatQuery(origin="experiment"), None, 100)) == 8
    files = [path for path in (lab.root / ".studio").rglob("*") if path.is_file()]
    assert [path for path in files if b"A rare answer" in path.read_bytes()] == []


async def test_a_key_is_in_none_of_an_experiments_files(lab):
    key = "sk-live-4f9a8b7c6d5e4f3a2b1c0d9e"
    (lab.root / ".env").write_text(f"BANK_API_KEY={key}\n")
    lab.respond(cards=f"It is {key}")
    await lab.run()
    files = [path for path in (lab.root / ".studio").rglob("*") if path.is_file()]
    assert [path for path in files if key.encode() in path.read_bytes()] == []
