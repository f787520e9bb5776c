"""A wrong route is reported before what follows from it."""

import pytest

from tests.support.harness import echo, task
from tests.support.provider import call

WRONG_ROUTE = "Expected a run of refunds, and found none. It went to: orders by task from main."


@pytest.fixture
def desk(suite):
    suite.harness.flows('def track():\n    """Track."""')
    suite.harness.agents(main="", main__refunds="", main__orders="tools: [track]")
    return suite


@pytest.mark.parametrize(
    ("reply", "more", "second"),
    [
        ("Shipped", "answers: [approve]", "Nobody asked for the answer"),
        (call("ask_user", question="Which?"), "answers: [{decision: approve}]", "does not fit"),
        (call("ask_user", question="Which?"), "", "The turn waits"),
        (call("track"), "", "neither a mock nor the recording"),
        ("Shipped", "", "should contain"),
    ],
)
async def test_the_wrong_route_comes_first(desk, reply, more, second):
    desk.harness.respond(main=[task("orders"), echo], orders=reply)
    result = await desk.run(f"message: Hi\nexpect:\n  contains: Refunded\n  went_to: refunds\n{more}", live=True)
    assert result.status == "failed"
    assert result.failures[0] == WRONG_ROUTE
    assert result.line == 4
    assert len(result.failures) == 2
    assert second in result.failures[1]


async def test_a_forbidden_route_comes_first(desk):
    desk.harness.respond(main=[task("orders"), echo], orders="Shipped")
    result = await desk.run("message: Hi\nanswers: [approve]\nexpect: {never_went_to: orders}", live=True)
    assert result.failures[0].startswith("Expected no run of orders")


@pytest.mark.parametrize(
    "case", ["message: Hi\nexpect: {went_to: refunds}", "turns: [Hi, {message: Go, expect: {went_to: refunds}}]"]
)
async def test_a_run_that_broke_off_before_any_hand_off_is_not_blamed_for_its_route(desk, case):
    desk.harness.respond(main=call("ask_user", question="Which?"))
    (failure,) = (await desk.run(case, live=True)).failures
    assert failure.startswith("The turn waits")
