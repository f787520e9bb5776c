"""A model that says that its context is full."""

import asyncio
import json
import subprocess
import sys

import pytest

from studio.core.records import Decision
from studio.runtime.debug.fork import run_fork
from studio.runtime.debug.replay import replay
from studio.traces.debugging import Edit
from studio.traces.rerun_plan import Fork
from tests.support.harness import task
from tests.support.provider import call, context_full, fail
from tests.support.small_model import FETCH, SmallModel, fetch_then_answer

CUT = "because the context is full"


@pytest.fixture
def model(harness):
    harness.flows(FETCH)
    harness.agents(main="tools: [fetch, {pay: {approve: true}}]")
    harness.provider.respond = model = SmallModel(fetch_then_answer(90_000))
    return model


async def assert_replays(harness, done):
    again, divergence = await replay(harness.runtime, done.trace_id, lambda event: None)
    assert (divergence, again.status, again.answer) == (None, done.status, done.answer)


async def test_one_huge_result_is_cut_and_the_call_is_tried_again(harness, model):
    done = await harness.run()
    assert (done.status, done.answer, harness.log) == ("done", "Read it", ["fetch 90000"])
    assert CUT in harness.provider.requests[-1].last
    assert len(harness.provider.requests[-1].last) > 40_000
    _, refused, _ = harness.steps(done, "model")
    assert (refused.failure.code, refused.span.summary) == ("context_full", "the context was full: 1 result cut")
    assert len(harness.steps(done, "fetch")[0].output) == 90_000
    await assert_replays(harness, done)


async def test_later_turns_cut_before_they_send_also_after_a_restart(harness, model):
    done = await harness.run()
    for _ in range(4):
        harness.restart()
        done = await harness.run(after=done)
        assert done.answer == "Read it"
    assert model.refusals == 1
    await assert_replays(harness, done)


async def test_another_model_is_not_held_to_the_limit_of_the_first(harness, model):
    done = await harness.run()
    model.chars = 1_000_000
    harness.agents(main="tools: [fetch]\nsettings: {llm_interface: small}")
    await harness.run(after=done)
    assert len(harness.provider.requests[-1].last) == 90_000


async def test_old_results_are_cut_before_the_newest(harness, model):
    sizes = iter([20_001, 20_002, 20_003, 20_004])
    model.reply = lambda request: call("fetch", size=size) if (size := next(sizes, 0)) else "Read it"
    await harness.run()
    results = harness.provider.requests[-1].results
    assert [CUT in result for result in results] == [True, True, True, False]
    assert model.summaries == 0


async def test_a_history_of_words_is_summarised_and_later_turns_reuse_the_summary(harness, model):
    model.reply = lambda request: "word " * 2000
    done = await harness.run("Turn 0")
    for number in range(1, 10):
        done = await harness.run(f"Turn {number}", after=done)
        assert done.status == "done"
        await assert_replays(harness, done)
    assert (model.refusals, model.summaries) == (1, 1)
    assert "The summary" in harness.provider.requests[-1].messages[1]["content"]


async def test_a_summary_that_does_not_fit_either_is_asked_for_with_less(harness, model):
    model.reply = lambda request: "word" * 5000
    model.chars = 1_000_000
    done = await harness.run()
    for _ in range(7):
        done = await harness.run(after=done)
    model.chars = 30_000
    done = await harness.run(after=done)
    assert done.status == "done"
    assert [step.span.status for step in harness.steps(done, "compaction")][:3] == ["failed", "failed", "done"]
    await assert_replays(harness, done)


async def test_a_summary_that_fails_leaves_the_history_whole(harness, model):
    model.reply = lambda request: "word" * 9000
    done = await harness.run(after=await harness.run("First"))
    model.summary = fail(400)
    failed = await harness.run(after=done)
    assert failed.failure.code == "context_full"
    model.chars = 1_000_000
    await harness.run(after=failed)
    assert harness.provider.requests[-1].messages[1]["content"] == "First"


async def test_a_message_that_can_never_fit_fails_its_turn_and_not_the_chat(harness, model):
    model.reply = lambda request: "Fine"
    failed = await harness.run("x" * 90_000)
    assert (failed.failure.code, model.refusals) == ("context_full", 1)
    await assert_replays(harness, failed)
    assert (await harness.run("Sorry", after=failed)).answer == "Fine"


async def test_a_model_that_refuses_everything_is_asked_a_bounded_number_of_times(harness, model):
    model.reply = lambda request: context_full() if len(request.messages) > 2 else call("fetch", size=90_000)
    model.chars = 1_000_000
    done = await harness.run()
    assert done.failure.code == "context_full"
    assert len(harness.steps(done, "model")) == 8
    await assert_replays(harness, done)


async def test_a_sub_agent_recovers_too(harness, model):
    harness.agents(main="", main__reader="tools: [fetch]")
    reader = model.reply
    model.reply = lambda r: reader(r) if r.system.startswith("reader") else r.last if r.results else task("reader")
    done = await harness.run()
    assert (done.answer, model.refusals) == ("Read it", 1)
    await assert_replays(harness, done)


async def test_later_runs_of_a_sub_agent_know_the_limit_that_the_first_found(harness, model):
    harness.agents(main="", main__reader="tools: [fetch]")
    reader = model.reply

    def router(request):
        return task("reader", f"Page {len(request.results)}") if len(request.results) < 3 else request.last

    model.reply = lambda request: reader(request) if request.system.startswith("reader") else router(request)
    done = await harness.run()
    assert (len(harness.log), done.answer, model.refusals) == (3, "Read it", 1)
    await assert_replays(harness, done)


async def test_a_refused_call_does_not_count_toward_max_iterations(harness, model):
    harness.agents(main="tools: [fetch]\nsettings: {max_iterations: 2}")
    done = await harness.run()
    assert [step.must_answer for step in harness.steps(done, "model")] == [False] * 3


async def test_the_last_call_is_tried_again_with_one_notice(harness, model):
    harness.agents(main="tools: [fetch]\nsettings: {max_iterations: 1}")
    model.reply = lambda request: "Read it" if len(request.messages) > 2 else call("fetch", size=90_000)
    assert (await harness.run()).answer == "Read it"
    assert json.dumps(harness.provider.requests[-1].messages).count("[Runtime]") == 1


async def test_a_turn_that_waited_goes_on_with_the_cut_history(harness, model):
    replies = [call("fetch", size=90_000), call("pay"), call("fetch", size=90_001), "Read it"]
    model.reply = lambda request: replies[len(request.results)]
    waiting = await harness.run()
    harness.restart()
    done = await harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    assert (done.answer, model.refusals) == ("Read it", 1)
    await assert_replays(harness, done)


@pytest.mark.parametrize(("index", "refusals"), [(1, 2), (2, 1)])
async def test_the_refused_call_and_the_one_after_it_can_be_rerun(harness, model, index, refusals):
    step = harness.steps(await harness.run(), "model")[index]
    done = await run_fork(harness.runtime, Fork(harness.journal, step.span.id, Edit()), lambda event: None)
    assert (done.answer, model.refusals, harness.log) == ("Read it", refusals, ["fetch 90000"])
    await assert_replays(harness, done)


async def test_a_chat_goes_on_after_a_crash_that_followed_a_cut(harness, model):
    harness.agents(main="tools: [fetch]")
    fetching = model.reply

    def crash_at_the_retry(request):
        if request.results:
            process.kill()
        return fetching(request)

    model.reply = crash_at_the_retry
    with subprocess.Popen([sys.executable, "-m", "studio", "run", str(harness.root), "main", "Go"]) as process:
        await asyncio.to_thread(process.wait)
    (crashed,) = harness.journal.recover()
    model.reply = lambda request: "Fine"
    assert (await harness.run(after=crashed)).answer == "Fine"
    assert harness.log == ["fetch 90000"]
