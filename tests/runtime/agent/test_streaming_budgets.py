"""Replies that never end. The provider sends much more than each budget allows, and then stays open."""

import pytest

from studio.models import client
from studio.models.transports import http
from tests.support.harness import BOTH_TRANSPORTS, echo, task, until
from tests.support.provider import chunks, delta, ending

OPENING = delta(tool_calls=[{"index": 0, "id": "c", "type": "function", "function": {"name": "task"}}])
KINDS = {
    "text": lambda text: delta(content=text),
    "reasoning": lambda text: delta(reasoning_content=text),
    "arguments": lambda text: delta(tool_calls=[{"index": 0, "function": {"arguments": text}}]),
}


def endless(kind="text", tokens=20_000):
    pieces = [KINDS[kind](f"{number:099} ") for number in range(tokens // 25)]
    return chunks(*([OPENING] if kind == "arguments" else []), *pieces, then="hang")


@BOTH_TRANSPORTS
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("setting", "value"), [("max_cost", 8), ("max_tokens_total", 4000)])
async def test_a_budget_ends_a_reply_while_it_streams(harness, kind, setting, value):
    harness.agents(main=f"settings: {{{setting}: {value}}}")
    harness.respond(main=endless(kind))
    done = await harness.run()
    assert done.status == "failed"
    assert harness.outline(done, ("agent", "model")) == ["main limited", "  model limited"]
    assert f"`{setting}`" in done.error
    assert done.usage.estimated and (done.usage.cost if setting == "max_cost" else done.usage.tokens) >= value
    (request,) = harness.provider.requests
    await until(request.closed.is_set)


@BOTH_TRANSPORTS
async def test_parallel_streams_count_together(harness):
    harness.agents(main="settings: {max_tokens_total: 10000}", main__child="")
    replies = iter([endless(tokens=6000), endless(tokens=6000)])  # neither passes the budget by itself
    harness.respond(main=[[task("child"), task("child")], echo], child=lambda request: next(replies))
    turn, chat_id = await harness.start()
    await until(lambda: harness.seen("agent", "child", "limited"))
    await harness.runtime.stop(chat_id)
    assert (await turn).usage.tokens >= 10000


async def test_a_child_s_budget_ends_only_the_child(harness):
    harness.agents(main="", main__child="settings: {max_tokens_total: 2000}")
    harness.respond(main=[task("child"), echo], child=endless())
    done = await harness.run()
    assert done.status == "done" and "child reached a limit" in done.answer


async def test_a_long_reply_within_its_budget_is_whole_and_has_the_provider_s_count(harness):
    harness.agents(main="settings: {max_tokens_total: 5000}")
    harness.respond(main=chunks(*[delta(content="x" * 100)] * 40, *ending()))
    done = await harness.run()
    assert len(done.answer) == 4000
    assert done.usage.tokens == 15


@BOTH_TRANSPORTS
@pytest.mark.parametrize("kind", KINDS)
async def test_a_reply_has_a_size_limit_without_any_budget(harness, monkeypatch, kind):
    monkeypatch.setattr(client, "MAX_REPLY_CHARS", 10_000)
    harness.agents(main="")
    harness.respond(main=endless(kind))
    done = await harness.run()
    assert "The reply was ended, because it passed" in done.error
    assert len(harness.provider.requests) == 1
    assert done.usage.output_tokens >= 2500


@pytest.mark.parametrize("detail", [{"type": "reasoning.text", "text": "x" * 999}, {"data": "x" * 999}])
async def test_reasoning_that_comes_only_as_details_counts_toward_the_size_limit(harness, monkeypatch, detail):
    monkeypatch.setattr(client, "MAX_REPLY_CHARS", 10_000)
    harness.agents(main="")
    harness.respond(main=chunks(*[delta(reasoning_details=[detail])] * 20, then="hang"))
    assert "The reply was ended" in (await harness.run()).error


async def test_a_streamed_line_that_never_ends_is_not_buffered(harness, monkeypatch):
    monkeypatch.setattr(http, "_LONGEST_EVENT", 10_000)
    harness.agents(main="")
    harness.respond(main=chunks(b"data: " + b"x" * 20_000, then="hang"))
    assert "The reply was ended" in (await harness.run()).error
