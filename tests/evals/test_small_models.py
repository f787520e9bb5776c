"""Recordings of runs in which the loop corrected a small model, and of runs from before it did."""

import pytest

from studio.core.failures import Failure
from studio.runtime.agent import review
from studio.runtime.handoffs import named
from studio.runtime.steps import repeats
from studio.runtime.steps.signals import StepFailed
from studio.runtime.tools.tool import Tool
from tests.support.harness import task
from tests.support.provider import call, in_turn
from tests.support.small_model import FETCH, SmallModel, fetch_then_answer

WRITTEN = '<tool_call>{"name": "pay", "arguments": {}}</tool_call>'


@pytest.fixture
def harness(harness):
    harness.flows(FETCH + "\n    def total(ids: list[int]) -> int:\n        return sum(ids)\n\n    def Guard(): ...\n")
    return harness


@pytest.fixture
def team(suite):
    suite.harness.agents(main="tools: [fetch, {pay: {before: Guard}}, {total: {before: Guard}}]", main__aide="")
    return suite


async def test_a_chat_whose_results_were_cut_is_saved_as_a_test(team):
    team.harness.provider.respond = SmallModel(fetch_then_answer(90_000))
    await team.save(await team.harness.run(after=await team.harness.run()))


async def test_a_chat_that_was_summarised_for_a_full_context_is_recorded(team):
    team.harness.provider.respond = model = SmallModel(lambda request: "word" * 9000)
    await team.record("turns: [{message: One}, {message: Two}, {message: Three}, {message: Four}]")
    assert model.summaries


async def test_a_chat_with_a_written_a_converted_and_a_repeated_call_is_saved_as_a_test(team):
    team.harness.provider.respond = in_turn(WRITTEN, call("total", ids="[1]"), *[call("pay")] * 4, "Done")
    await team.save(await team.harness.run())


async def test_a_recording_from_before_these_corrections_still_passes(team, monkeypatch):
    def refuse(*_):
        raise StepFailed("failed", Failure("invalid_arguments", "There is no sub-agent in that Data Product."))

    replies = [call("total", ids="[1]"), *[call("pay")] * 5, task("aide", lu="made-up", args={"a": 1}), WRITTEN]
    team.harness.provider.respond = in_turn(*replies)
    with monkeypatch.context() as earlier:
        earlier.setattr(review, "written_call", lambda text, tools: None)
        earlier.setattr(repeats, "refuse_repeat", lambda call: None)
        earlier.setattr(Tool, "converted", lambda tool, arguments: arguments)
        earlier.setattr(named, "find_sub_agent", refuse)
        await team.save(await team.harness.run())
    assert team.harness.log == ["pay"] * 5
    await team.replays()
