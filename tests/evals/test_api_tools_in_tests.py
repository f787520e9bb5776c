"""Tests of an agent that calls a REST API."""

import pytest

from studio.analysis.ide.model_view import model_view
from studio.project.loading.loader import ProjectLoader
from tests.support.harness import echo
from tests.support.provider import call
from tests.support.rest_api import api  # noqa: F401 (a fixture)

GET = call("API__shop__getOrder", id="7")
POST = call("API__shop__refund", amount=5)
REAL = "message: Hi\nreal: API__shop__*\n"


@pytest.fixture
def rest(suite, api):  # noqa: F811
    suite.harness.agents(main="tools: [API__shop__getOrder, API__shop__refund: {approve: false}]")
    suite.harness.respond(main=[[GET, POST], echo])
    return api


async def test_a_live_test_sends_only_a_get_and_not_even_that_once_it_is_mocked(suite, rest):
    assert (await suite.run("message: Hi", live=True)).status == "failed"
    mocks = "mocks: [API__shop__getOrder: {returns: a}, API__shop__refund: {with: {amount: 5}, returns: b}]"
    await suite.record(f"message: Hi\n{mocks}\nexpect: {{equals: a | b}}")
    assert rest.server.lines == ["GET /v1/orders/7"]


async def test_a_replay_of_real_calls_sends_nothing(suite, rest):
    await suite.record(REAL)
    assert rest.server.lines == ["GET /v1/orders/7", "POST /v1/refunds"]


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("Get an order", "Fetch an order", "stale"),
        ("/refunds", "/payouts", "stale"),
        ("type: integer", "type: number", "stale"),
        ("List orders", "Another operation, which is not offered", "passed"),
    ],
)
async def test_a_recording_is_stale_when_an_offered_operation_changes(suite, rest, old, new, status):
    await suite.record(REAL)
    rest.configure(path="/v2")
    suite.edit("shop.yaml", old, new)
    assert (await suite.run()).status == status


async def test_a_chat_with_an_input_and_an_approval_is_saved_as_a_test(suite, rest):
    from studio.core.records import Decision

    suite.harness.agents(main="tools: [API__shop__*]")
    waiting = await rest.run(call("API__shop__listOrders"), POST, inputs={"customer": "C1"})
    await suite.save(await suite.harness.answer(waiting, {waiting.questions[0].id: Decision("approve")}))
    assert "C1" in (suite.folder / "one.yaml").read_text()
    assert rest.server.lines == ["GET /v1/orders?customer=C1", "POST /v1/refunds"]


async def test_the_model_view_shows_what_the_model_is_sent(suite, rest):
    rest.configure(headers="{X-Note: fixed}")
    suite.harness.agents(main="tools: [API__shop__*: {bind: {id: order}}]")
    await suite.harness.run(inputs={"order": "7"})
    view = model_view(ProjectLoader(suite.root).load(), "main")
    shown = [{"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in view.tools]
    assert shown == [tool["function"] for tool in suite.harness.requests("main")[0].body["tools"]]
    assert view.tools[3].filled == ("id", "body_id")
