"""A redirect takes neither a key nor the conversation to another server."""

import pytest

from studio.errors import StudioError
from studio.models.base import ModelError
from studio.models.probe import list_models
from tests.models.asking import Asker
from tests.support.provider import DONE, delta, event
from tests.support.rest_api import Reply, RestApi

ROUTES = [
    ("openai/fake", "direct"),
    ("openai/fake", "native"),
    ("openai/fake", "litellm"),
    ("anthropic/claude-sonnet-5-5", "native"),
    ("anthropic/claude-sonnet-5-5", "litellm"),
    ("gemini/gemini-flash-latest", "litellm"),
]


def address(server):
    return f"http://127.0.0.1:{server.server_port}"


@pytest.fixture
def server():
    with RestApi() as server:
        yield server


@pytest.fixture
def elsewhere(server):
    with RestApi() as elsewhere:
        server.respond = lambda request: Reply(status=307, headers={"Location": f"{address(elsewhere)}/v1?token=x"})
        yield elsewhere


@pytest.mark.parametrize(("model", "transport"), ROUTES)
async def test_a_redirect_to_another_server_is_refused(server, elsewhere, tmp_path, model, transport):
    params = {"extra_headers": {"Api-Key": "secret"}}
    ask = Asker(tmp_path, model=model, transport=transport, api_base=address(server), params=params)
    with pytest.raises(ModelError, match=f"redirects to {address(elsewhere)}/v1. Nothing was sent there"):
        await ask(max_retries=2)
    assert (len(server.requests), elsewhere.requests) == (1, [])


async def test_a_list_of_models_is_not_fetched_from_another_server(server, elsewhere):
    with pytest.raises(StudioError, match="redirects to"):
        await list_models(address(server), "secret")
    assert elsewhere.requests == []


@pytest.mark.parametrize("transport", ["direct", "native", "litellm"])
async def test_a_redirect_within_the_server_is_followed(server, tmp_path, transport):
    answer = Reply(event(delta("stop", content="Yes")) + DONE, headers={"Content-Type": "text/event-stream"})
    moved = Reply(status=307, headers={"Location": "/new"})
    server.respond = lambda request: answer if request.target == "/new" else moved
    ask = Asker(tmp_path, model="openai/fake", transport=transport, api_base=address(server))
    assert (await ask()).message.text == "Yes"
