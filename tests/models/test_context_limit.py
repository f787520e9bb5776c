import pytest

from studio.models.base import ModelError
from studio.models.failures import refused
from tests.support.provider import chunks, context_full, ending, fail

TOO_LONG = {
    "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000 tokens.": 128000,
    "Input tokens exceed the configured limit of 272,000 tokens. Your messages resulted in 300000 tokens.": 272000,
    "Your input exceeds the context window of this model.": None,
    "prompt is too long: 210000 tokens > 200000 maximum": 200000,
    "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000": 200000,
    "request (22000 tokens) exceeds the available context size (16384 tokens), try increasing it": 16384,
    "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).": 1048576,
    "Prompt contains 40000 tokens, too large for model with 32768 maximum context length": 32768,
    "This model's maximum prompt length is 131072 but the request contains 140000 tokens.": 131072,
    "Input is too long for requested model.": None,
    "max_tokens must be at least 1, got -5616.": None,
    "Range of input length should be [1, 30720]": None,
    "Prompt exceeds max length": None,
    "invalid params, context window exceeds limit": None,
}


@pytest.mark.parametrize(("message", "window"), TOO_LONG.items())
def test_a_request_that_is_too_long_is_recognised(message, window):
    error = refused(400, {"error": {"message": message}}, {})
    assert (error.code, error.window, error.retry) == ("context_full", window, False)


@pytest.mark.parametrize(("status", "message"), [(429, "Too many input tokens a minute"), (400, "Name too long")])
def test_other_limits_are_not_a_full_context(status, message):
    assert refused(status, message, {}).code == "model_failed"


async def test_a_full_context_is_reported_though_the_fallback_failed_otherwise(ask, provider):
    provider.respond = lambda request: context_full(4096) if request.body["model"] == "fake" else fail(401)
    ask.define(fallback=("other",))
    ask.define("other", model="openai/other")
    with pytest.raises(ModelError) as raised:
        await ask(max_retries=2)
    assert (raised.value.code, raised.value.data) == ("context_full", {"window": 4096})
    assert len(provider.requests) == 2


async def test_the_step_has_the_code_and_the_window(harness):
    harness.agents(main="")
    harness.provider.respond = lambda request: context_full(4096)
    failure = harness.steps(await harness.run(), "model")[0].failure
    assert (failure.code, failure.data) == ("context_full", {"window": 4096})


def test_status_413_is_a_full_context_whatever_its_words():
    assert refused(413, b"<html>413 Request Entity Too Large</html>", {}).code == "context_full"


async def test_a_reply_that_had_no_room_to_begin_is_a_full_context(ask, provider):
    provider.respond = lambda request: chunks(*ending("model_context_window_exceeded"))
    with pytest.raises(ModelError) as raised:
        await ask()
    assert raised.value.code == "context_full"
