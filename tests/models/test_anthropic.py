"""Anthropic's own events, read by us and by litellm."""

import json

import msgspec
import pytest

from studio.core.messages import Message
from studio.core.usage import Usage
from studio.models.base import ModelError
from tests.models.asking import Asker, result, user
from tests.support.provider import chunks, fail, in_turn
from tests.support.provider_formats import block, sse


def thinking(index, words, signature):
    deltas = [{"type": "thinking_delta", "thinking": word} for word in words]
    return block(
        index, {"type": "thinking", "thinking": ""}, *deltas, {"type": "signature_delta", "signature": signature}
    )


COUNTS = {"input_tokens": 100, "cache_read_input_tokens": 800, "cache_creation_input_tokens": 100, "output_tokens": 1}
START = sse("message_start", message={"id": "m", "role": "assistant", "model": "m", "content": [], "usage": COUNTS})
TEXT = block(3, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Looking into that."})
REPLY = chunks(
    START,
    *thinking(0, ["Hm, ", "ping."], "c2ln"),
    *block(1, {"type": "redacted_thinking", "data": "EmwKAhgB/+7d"}),
    *thinking(2, ["Yes."], "bW9yZQ=="),
    *TEXT,
    *block(4, {"type": "tool_use", "id": "toolu_1", "name": "ping", "input": {}}),
    sse("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": 50}),
    sse("message_stop"),
)


@pytest.fixture(params=["native", "litellm"])
def claude(request, provider, tmp_path):
    provider.respond = lambda request: REPLY
    address = provider.url.removesuffix("/v1")
    return Asker(tmp_path, model="anthropic/claude-sonnet-4-5", api_base=address, transport=request.param)


async def test_thinking_goes_back_unchanged_after_being_stored(claude, provider):
    reply = await claude(thinking="low")
    assert reply.reasoning == "Hm, ping.Yes."
    stored = msgspec.json.decode(msgspec.json.encode(reply.message), type=Message)
    await claude(user("Hello"), stored, result("toolu_1", "pong"), thinking="low")
    assert provider.requests[1].body["thinking"]["type"] == "enabled"
    assert provider.requests[1].messages[1]["content"] == [
        {"type": "thinking", "thinking": "Hm, ping.", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "EmwKAhgB/+7d"},
        {"type": "thinking", "thinking": "Yes.", "signature": "bW9yZQ=="},
        {"type": "text", "text": "Looking into that."},
        {"type": "tool_use", "id": "toolu_1", "name": "ping", "input": {}},
    ]
    assert stored == reply.message


async def test_the_cache_is_marked_and_priced(claude, provider):
    await claude()
    cost = (100 * 3 + 800 * 0.3 + 100 * 3.75 + 50 * 15) / 1e6
    assert claude.seen.usages == [Usage(1000, 50, pytest.approx(cost), 800)]
    await claude(use_cache=False)
    assert [json.dumps(request.body).count("cache_control") for request in provider.requests] == [2, 0]


async def test_a_stream_that_ends_early_is_an_error_and_is_counted(claude, provider):
    provider.respond = lambda request: chunks(START, *TEXT)
    with pytest.raises(ModelError, match="broke off"):
        await claude()
    [usage] = claude.seen.usages
    assert usage.input_tokens == 1000
    assert usage.output_tokens == 5
    assert usage.estimated is True


async def test_retries_and_errors(claude, provider):
    provider.respond = in_turn(fail(529, retry_after=0.02), fail(400, "Too long"))
    with pytest.raises(ModelError, match=r"HTTP 400: Too long$"):
        await claude(max_retries=3)
    assert len(provider.requests) == 2
    assert claude.seen.attempts[0].waited >= 0.02


async def test_no_ambient_key_is_sent(claude, provider, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient-key")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "ambient-token")
    await claude()
    assert "ambient" not in str(provider.requests[0].headers)
