"""An API tool's arguments are converted like those of any other tool."""

import json

from tests.support.provider import call


async def test_arguments_are_converted_before_the_request_is_made(api):
    api.waive_approvals()
    await api.run(call("API__shop__refund", amount="3"), call("API__shop__listOrders", customer=None))
    sent = {request.line: request.body for request in api.server.requests}
    assert sent.keys() == {"POST /v1/refunds", "GET /v1/orders"}
    assert json.loads(sent["POST /v1/refunds"]) == {"amount": 3}
