"""A parent is told when its child's answer is not whole."""

import pytest

from tests.support.harness import echo, task
from tests.support.provider import call, chunks, delta, ending

NOTICES = {"length": "cut off at the model's output limit", "content_filter": "cut off by a content filter"}


@pytest.fixture(params=NOTICES)
def reason(request):
    return request.param


def cut(reason):
    return chunks(delta(content="Your balance is 12"), *ending(reason))


async def test_a_task_result_says_that_the_answer_was_cut_off(harness, reason):
    harness.agents(main="", main__desk="")
    harness.respond(main=[task("desk"), echo], desk=cut(reason))
    assert NOTICES[reason] in (await harness.run()).answer


async def test_the_cut_off_notice_comes_through_a_child_that_delegated(harness, reason):
    harness.agents(main="", main__desk="delegate: true", main__desk__deep="")
    harness.respond(main=[task("desk"), echo], desk=call("delegate", agent="deep", goal="Go"), deep=cut(reason))
    assert NOTICES[reason] in (await harness.run()).answer


async def test_a_delegates_cut_off_answer_stays_verbatim(harness, reason):
    harness.agents(main="delegate: true", main__desk="")
    harness.respond(main=call("delegate", agent="desk", goal="Go"), desk=cut(reason))
    done = await harness.run()
    assert done.answer == "Your balance is 12"
    await harness.run(after=done)
    assert NOTICES[reason] in str(harness.requests("main")[-1].messages)


async def test_a_background_tasks_result_says_that_it_was_cut_off(harness, reason):
    harness.agents(main="background_tasks: true", main__desk="")
    later = call("delegate_task", target_agent="desk", title="Check", instruction="Go")
    harness.respond(main=[later, "Started"], desk=cut(reason))
    done = await harness.run()
    await harness.runtime.tasks.idle()
    harness.respond(main="Fine")
    await harness.run(after=done)
    assert NOTICES[reason] in str(harness.requests("main")[-1].messages)
