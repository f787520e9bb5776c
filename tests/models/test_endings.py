"""How a reply ends decides whether it counts."""

import pytest

from studio.models.base import ModelError
from tests.support.provider import chunks, delta, ending, fail, in_turn


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource", "unheard_of"])
async def test_a_reply_that_did_not_end_well_is_a_failed_attempt(ask, provider, reason):
    provider.respond = in_turn(chunks(delta(content="Your balance is 12"), *ending(reason)), "Your balance is 1200")
    assert (await ask(max_retries=1)).message.text == ask.seen.shown == "Your balance is 1200"
    assert f"`{reason}`" in ask.seen.attempts[0].error


@pytest.mark.parametrize(("reason", "meaning"), [("eos", "stop"), ("end_turn", "stop"), ("model_length", "length")])
async def test_other_words_for_an_end_are_understood(ask, provider, reason, meaning):
    provider.respond = lambda request: chunks(delta(content="Yes"), *ending(reason))
    assert (await ask()).finish_reason == meaning


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (chunks(delta(refusal="I cannot "), delta(refusal="help."), *ending()), "I cannot help."),
        (chunks(*ending("content_filter")), "content_filter"),
        (fail(400, "The prompt was filtered.", code="content_filter"), "The prompt was filtered."),
    ],
)
async def test_a_refusal_gives_its_reason_and_is_not_retried(ask, provider, reply, reason):
    provider.respond = lambda request: reply
    with pytest.raises(ModelError, match=reason) as raised:
        await ask(max_retries=2)
    assert raised.value.code == "model_refused"
    assert len(provider.requests) == 1


async def test_one_empty_reply_is_asked_for_again(ask, provider):
    provider.respond = in_turn(" \n", "Here")
    assert (await ask()).message.text == ask.seen.shown == "Here"
    assert len(ask.seen.usages) == 2


@pytest.mark.parametrize(("reason", "requests"), [("stop", 2), ("length", 1)])
async def test_a_model_that_stays_silent_fails_the_turn(harness, reason, requests):
    harness.agents(main="")
    harness.provider.respond = lambda request: chunks(*ending(reason))
    assert (await harness.run()).failure.code == "empty_reply"
    assert len(harness.provider.requests) == requests
