"""A model that repeats one call and gets the same result."""

import pytest

from studio.core.records import Decision
from studio.runtime.debug.replay import replay
from tests.support.harness import echo, task
from tests.support.provider import call

FLOWS = '''
    def pay(to: str = "Ann") -> str:
        """Pay."""
        _log(to)
        return "paid"

    def count() -> int:
        """Count."""
        _log("count")
        return os.path.getsize("log.txt")
'''


def kinds(done):
    """Each result as plain, told of the repeat, or refused."""
    results = done.answer.split(" | ")
    return ["refused" if "Nothing ran" in text else "told" if "same result" in text else "plain" for text in results]


async def run(harness, keys, *replies):
    harness.flows(FLOWS)
    harness.agents(main=keys)
    harness.respond(main=[*replies, echo], aide="Helped")
    done = await harness.run()
    assert await replay(harness.runtime, done.trace_id, lambda event: None) == (done, None)
    return done


@pytest.mark.parametrize("parallel", ["false", "true"])
@pytest.mark.parametrize("sizes", [[1, 1, 1, 1, 1], [5], [2, 3]])
async def test_the_model_is_told_on_the_second_and_the_call_runs_three_times(harness, sizes, parallel):
    keys = f"tools: [pay]\nsettings: {{parallel_tools: {parallel}}}"
    done = await run(harness, keys, *([call("pay")] * size for size in sizes))
    assert kinds(done) == ["plain", "told", "told", "refused", "refused"]
    assert len(harness.log) == 3
    assert harness.steps(done, "pay")[-1].failure.code == "repeated_call"


async def test_a_read_only_tool_is_never_refused(harness):
    done = await run(harness, "tools: [{pay: {read_only: true}}]", *[call("pay")] * 5)
    assert kinds(done) == ["plain", *["told"] * 4]


async def test_a_call_whose_result_changes_is_no_repeat(harness):
    assert kinds(await run(harness, "tools: [count]", *[call("count")] * 5)) == ["plain"] * 5


async def test_another_call_in_between_starts_the_count_again(harness):
    await run(harness, "tools: [pay]", *[call("pay")] * 3, call("pay", to="Bob"), *[call("pay")] * 3)
    assert len(harness.log) == 7


async def test_a_repeated_hand_off_is_refused_too(harness):
    harness.agents(main__aide="")
    assert kinds(await run(harness, "", *[task("aide")] * 4)) == ["plain", "told", "told", "refused"]


async def test_equal_hand_offs_in_one_reply_all_run(harness):
    harness.agents(main__aide="")
    assert kinds(await run(harness, "", [task("aide")] * 5)) == ["plain"] * 5


async def test_the_count_outlasts_waits_and_restarts_and_nobody_is_asked_about_the_fourth(harness):
    done = await run(harness, "tools: [{pay: {approve: true}}]", *[call("pay")] * 4)
    for _ in range(3):
        harness.restart()
        done = await harness.answer(done, {done.questions[0].id: Decision("approve")})
    assert kinds(done) == ["plain", "told", "told", "refused"]
    assert await replay(harness.runtime, done.trace_id, lambda event: None) == (done, None)
