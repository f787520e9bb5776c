"""What becomes of an API's response, of a redirect and of a broken connection."""

import gzip
import threading
from urllib.parse import unquote

import pytest

from studio.errors import StudioError
from studio.project.definitions import ApiInterface
from studio.runtime.apis.client import MAX_REDIRECTS, MAX_RESPONSE_BYTES
from studio.runtime.apis.connection import check_connection
from studio.secrets.keys import Secrets
from tests.support.provider import call
from tests.support.rest_api import DROP, Reply, RestApi

GET = call("API__shop__getOrder", id="7")
POST = call("API__shop__refund", amount=5)
DELETE = call("API__shop__deleteOrder", id="7")
KEY = "a81f5c7e90b2d4"


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        (Reply({"total": 1234567890.25, "id": 2**70}), {"total": 1234567890.25, "id": 2**70}),
        (Reply(b"{broken"), "{broken"),
        (Reply("é".encode("latin-1"), headers={"Content-Type": "text/plain; charset=latin-1"}), "é"),
        (Reply(b"", 201, {"Location": "/orders/8"}), {"status": 201, "location": "/orders/8"}),
        (
            Reply(b"\x89PNG", 200, {"Content-Type": "image/png"}),
            {"status": 200, "content_type": "image/png", "bytes": 4},
        ),
    ],
)
async def test_the_response_is_the_result(api, reply, result):
    api.server.respond = lambda request: reply
    (step,) = api.harness.steps(await api.run(GET), "API__shop__getOrder")
    assert step.output == result


async def test_an_error_gives_its_status_and_content_and_is_not_tried_again(api):
    api.server.respond = lambda request: Reply({"error": "busy"}, 503, {"Retry-After": "0"})
    done = await api.run(GET)
    assert done.answer == 'Error: The API answered 503: {"error":"busy"}'
    (step,) = api.harness.steps(done, "API__shop__getOrder")
    assert (step.failure.code, step.failure.data, len(api.server.requests)) == ("api_failed", {"status": 503}, 1)


async def test_a_response_that_unpacks_beyond_the_limit_fails(api):
    packed = gzip.compress(b" " * (MAX_RESPONSE_BYTES + 1))
    api.server.respond = lambda request: Reply(packed, headers={"Content-Encoding": "gzip"})
    assert "answered 200, but with more than 10 MB" in (await api.run(GET)).answer


@pytest.mark.parametrize("dropped", [GET, POST, DELETE])
async def test_a_request_whose_connection_breaks_is_never_sent_again(api, dropped):
    api.waive_approvals()
    api.server.respond = lambda request: Reply() if len(api.server.requests) == 1 else DROP
    done = await api.run(call("API__shop__listOrders"), dropped)
    assert done.answer.endswith("Interrupted: The connection to the API shop broke. The call may have taken effect.")
    assert len(api.server.requests) == 2


async def test_an_api_that_is_down_was_sent_nothing(api):
    api.server.__exit__()
    assert "could not be reached, so nothing was sent" in (await api.run(GET)).answer


async def test_a_slow_api_times_out(api):
    api.harness.agents(main="tools: [API__shop__*]\nsettings: {tool_timeout: 0.2}")
    released = threading.Event()
    api.server.respond = lambda request: released.wait() and DROP
    done = await api.run(GET)
    released.set()
    assert done.answer.startswith("Timed out")


async def test_a_get_follows_redirects_within_its_host_but_not_for_ever(api):
    api.server.respond = lambda request: (
        Reply("here") if request.target == "/new" else Reply(b"", 301, {"Location": "/new"})
    )
    assert (await api.run(GET)).answer == "here"
    api.server.requests.clear()
    api.server.respond = lambda request: Reply(b"", 302, {"Location": "/again"})
    assert "not followed" in (await api.run(GET)).answer
    assert len(api.server.requests) == 1 + MAX_REDIRECTS


@pytest.mark.parametrize("location", ["http://127.0.0.1:{other}/", "//127.0.0.1:{other}/", "http://localhost:{own}/"])
async def test_no_redirect_leaves_the_host(api, location):
    with RestApi() as other:
        target = location.format(other=other.server_port, own=api.server.server_port)
        api.server.respond = lambda request: Reply(b"", 307, {"Location": target})
        assert "not followed" in (await api.run(GET)).answer
    assert (other.requests, len(api.server.requests)) == ([], 1)


@pytest.mark.parametrize(("status", "told"), [(307, "not followed"), (303, '"location":"/refunds/1"')])
async def test_a_post_is_not_sent_again_after_a_redirect(api, status, told):
    api.waive_approvals()
    api.server.respond = lambda request: Reply(b"", status, {"Location": "/refunds/1"})
    assert told in (await api.run(POST)).answer
    assert api.server.lines == ["POST /v1/refunds"]


@pytest.mark.parametrize("status", [200, 401])
async def test_a_key_that_the_api_echoes_reaches_neither_the_model_nor_the_history(api, status):
    api.harness.write(f"=== .env\nSHOP={KEY}\n")
    api.configure(headers="{Authorization: 'Bearer ${SHOP}'}")
    api.server.respond = lambda request: Reply({"you": request.headers["Authorization"]}, status)
    done = await api.run(GET)
    assert api.server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "Bearer" in done.answer
    assert KEY not in str([request.body for request in api.harness.provider.requests])
    assert KEY not in repr(api.harness.journal.steps(done.trace_id))


async def test_each_caller_sends_its_own_token_and_no_cookie_is_kept(api):
    api.configure(headers="{Authorization: 'Bearer ${input.token}'}")
    api.server.respond = lambda request: Reply(request.headers["Authorization"], headers={"Set-Cookie": "user=a"})
    first = await api.run(GET, inputs={"token": KEY})
    await api.run(GET, inputs={"token": "b92e6d8f01c3e5"})
    missing = await api.run(GET)
    sent = [(request.headers["Authorization"], request.headers["Cookie"]) for request in api.server.requests]
    assert sent == [(f"Bearer {KEY}", None), ("Bearer b92e6d8f01c3e5", None)]
    assert KEY not in first.answer
    assert "needs the input “token”" in missing.answer


async def test_the_files_own_address_is_the_default_and_gets_no_variable(api):
    api.harness.write(f"=== .env\nSHOP={KEY}\n")
    server = f"{{url: '{api.server.url}/{{version}}/${{SHOP}}', variables: {{version: {{default: v2}}}}}}"
    api.describe(f"openapi: 3.1.0\nservers: [{server}]\npaths: {{/a: {{get: {{}}}}}}")
    api.harness.configure("api_interfaces: {shop: {openapi: shop.yaml}}")
    await api.run(call("API__shop__get_a"))
    assert api.server.lines == ["GET /v2/$%7BSHOP%7D/a"]


async def test_checking_the_connection_sends_one_head_request(api):
    interface = ApiInterface("shop", base_url=f"{api.server.url}/v1", headers={"A": "b", "C": "${input.token}"})
    api.server.respond = lambda request: Reply(status=401)
    assert "but with 401" in await check_connection(interface, Secrets(None))
    assert (api.server.lines, api.server.requests[0].headers["A"]) == (["HEAD /v1"], "b")
    api.server.__exit__()
    with pytest.raises(StudioError, match="No connection"):
        await check_connection(interface, Secrets(None))


async def test_a_key_in_the_query_arrives_whole_and_is_masked(api):
    api.harness.write(f"=== .env\nSHOP={KEY}+a&b\n")
    api.configure(path="/v1?key=${SHOP}")
    api.server.respond = lambda request: Reply({"next": unquote(request.target)})
    assert KEY not in (await api.run(GET)).answer
    assert api.server.lines == [f"GET /v1/orders/7?key={KEY}%2Ba%26b"]


async def test_a_call_goes_through_the_proxy(api, monkeypatch):
    monkeypatch.setenv("http_proxy", api.server.url)
    monkeypatch.setenv("no_proxy", "")
    api.harness.configure("api_interfaces: {shop: {openapi: shop.yaml, base_url: 'http://shop.invalid'}}")
    await api.run(GET)
    assert api.server.lines == ["GET http://shop.invalid/orders/7"]
