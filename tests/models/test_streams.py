import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from studio.core.usage import Usage
from studio.models.assembler import Assembler
from studio.models.base import ModelError, ModelRequest
from studio.models.chunks import Chunk, ChunkChoice, Delta
from studio.project.definitions import LlmInterface, Price
from studio.secrets.keys import Secrets
from studio.secrets.mask import MASK
from tests.models.asking import Recorder, user, with_results
from tests.support.provider import DONE, call, chunks, delta, ending, event, raw_call


def piece(index=None, id=None, name=None, arguments=None):
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    fields = {"index": index, "id": id, "type": "function", "function": function}
    return delta(tool_calls=[{key: value for key, value in fields.items() if value is not None}])


def calls_of(reply):
    return [(c.name, json.loads(c.arguments)) for c in reply.message.tool_calls]


async def test_a_reply_has_its_text_and_its_calls(ask, provider):
    provider.respond = lambda request: ["Let me look.", call("ping", city="東京 🗼"), call("pong")]
    reply = await ask()
    assert reply.message.text == ask.seen.shown == "Let me look."
    assert calls_of(reply) == [("ping", {"city": "東京 🗼"}), ("pong", {})]
    assert reply.finish_reason == "tool_calls"
    assert reply.unparsed == {}
    assert ask.seen.usages == [Usage(10, 5, None)]
    assert provider.requests[0].body["model"] == "fake"
    assert provider.requests[0].tools == ["ping", "pong"]


A, B = '{"x": 1}', '{"x": 2}'
TWO_PINGS = {
    "interleaved": [piece(0, "a", "ping"), piece(1, "b", "ping"), piece(1, None, None, B), piece(0, None, None, A)],
    "no index": [piece(None, "a", "ping", A[:3]), piece(arguments=A[3:]), piece(None, "b", "ping", B)],
    "one index": [piece(0, "a", "ping", A), piece(0, "b", "ping"), piece(0, arguments=B)],
    "no id": [piece(0, None, "ping", A), piece(1, None, "ping", B)],
    "one id": [piece(0, "a", "ping", A), piece(1, "a", "ping", B[:2]), piece(1, "a", None, B[2:])],
    "one id and index": [piece(0, "a", "ping", A), piece(0, "a", "ping"), piece(0, arguments=B)],
    "neither": [piece(None, None, "ping", A), piece(None, None, "ping", B)],
    "names repeated": [piece(0, "a", "ping", A[:3]), piece(0, "a", "ping", A[3:]), piece(1, "b", "ping", B)],
    "an id for each piece": [piece(0, "a", "ping", A[:3]), piece(0, "b", None, A[3:]), piece(1, "c", "ping", B)],
    "name in pieces": [piece(0, "a", "pi"), piece(0, None, "ng", A), piece(1, "b", "ping", B)],
    "objects": [piece(0, "a", "ping", {"x": 1}), piece(1, "b", "ping", {"x": 2})],
}


@pytest.mark.parametrize("pieces", TWO_PINGS.values(), ids=TWO_PINGS)
async def test_calls_assemble_whatever_the_indexes_and_ids(ask, provider, pieces):
    provider.respond = lambda request: chunks(*pieces, *ending("stop"))
    first = await ask()
    assert calls_of(first) == [("ping", {"x": 1}), ("ping", {"x": 2})]
    # The provider gives the same ids again, and refuses a history in which one repeats.
    second = await ask(user("Hello"), *with_results(first))
    await ask(user("Hello"), *with_results(first), *with_results(second))


@pytest.mark.parametrize("finish", ["tool_calls", "stop", "length"])
@pytest.mark.parametrize("arguments", ['{"amount": 10', "[1]", "null", '{"a": 1}{"a": 2}'])
async def test_arguments_that_do_not_parse_are_reported(ask, provider, arguments, finish):
    provider.respond = lambda request: chunks(
        piece(0, "a", "pong", ""), piece(1, "b", "ping", arguments), *ending(finish)
    )
    reply = await ask()
    assert reply.unparsed == {1: arguments}
    assert calls_of(reply) == [("pong", {}), ("ping", {"unparsed_arguments": arguments})]


async def test_a_call_cut_off_before_its_arguments_is_not_empty(ask, provider):
    provider.respond = lambda request: chunks(piece(0, "a", "ping", ""), *ending("length"))
    assert (await ask()).unparsed == {0: ""}


async def test_a_made_up_name_does_not_poison_the_history(ask, provider):
    provider.respond = lambda request: raw_call("no such.tool", "{}")
    await ask(user("Hello"), *with_results(await ask()))
    assert provider.requests[1].messages[2]["tool_calls"][0]["function"]["name"] == "no_such_tool"


async def test_bytes_may_be_split_anywhere(ask, provider):
    data = event(delta(content="né 東京 🗼\u2028")).replace(b"\n", b"\r\n").replace(b"data: ", b"data:")
    provider.respond = lambda request: chunks(b": hello\n\n", *(bytes([byte]) for byte in data), *ending())
    assert (await ask()).message.text == "né 東京 🗼\u2028"


@pytest.mark.parametrize("then", ["end", "drop"])
async def test_a_stream_that_ends_early_is_an_error(ask, provider, then):
    provider.respond = lambda request: chunks(delta(content="Half of it"), then=then)
    with pytest.raises(ModelError, match="broke off"):
        await ask()
    assert [usage.estimated for usage in ask.seen.usages] == [True]


async def test_an_error_inside_the_stream(ask, provider):
    provider.respond = lambda request: chunks(delta(content="Half"), {"error": {"message": "Overloaded"}}, DONE)
    with pytest.raises(ModelError, match="Overloaded"):
        await ask()


async def test_usage_that_is_not_reported_is_estimated(ask, provider):
    provider.respond = lambda request: chunks(delta(content="x" * 400), *ending(usage=None))
    await ask()
    [usage] = ask.seen.usages
    assert usage.estimated
    assert usage.output_tokens == 100
    assert usage.input_tokens > 0


async def test_cached_tokens_are_priced_as_cached(ask, provider):
    counts = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
    provider.respond = lambda request: chunks(delta(content="Hi"), *ending(usage=counts))
    ask.define(model="openai/gpt-4o")
    await ask()
    assert ask.seen.usages == [Usage(1000, 100, pytest.approx((200 * 2.5 + 800 * 1.25 + 100 * 10) / 1e6), 800)]
    ask.define(price=Price(1, 2))
    await ask()
    assert ask.seen.usages[0].cost == pytest.approx(1200 / 1e6)


async def test_a_server_that_does_not_stream(ask_directly, provider):
    made = [{"function": {"name": "ping", "arguments": text}} for text in ("", "")]
    whole = {"choices": [{"message": {"content": "Hi", "tool_calls": made}, "finish_reason": "tool_calls"}]}
    provider.respond = lambda request: chunks(json.dumps(whole, indent=1).encode())
    reply = await ask_directly()
    assert reply.message.text == "Hi"
    assert calls_of(reply) == [("ping", {}), ("ping", {})]


async def test_a_web_page_is_not_a_reply(ask_directly, provider):
    provider.respond = lambda request: chunks(b"<html>Sign in</html>")
    with pytest.raises(ModelError, match=r"Check `api_base`.*Sign in"):
        await ask_directly(max_retries=2)
    assert len(provider.requests) == 1


async def test_reasoning_goes_back_only_to_the_model_that_made_it(ask, provider):
    thought = [delta(reasoning_content="Hm, "), delta(reasoning_content="ping.")]
    provider.respond = lambda request: chunks(*thought, piece(0, "a", "ping", A), *ending())
    reply = await ask()
    assert reply.reasoning == "Hm, ping."
    assert ask.seen.shown == ""
    await ask(user("Hello"), *with_results(reply))
    assert provider.requests[1].messages[2]["reasoning_content"] == "Hm, ping."
    ask.define(model="openai/another")
    await ask(user("Hello"), *with_results(reply))
    assert "reasoning_content" not in provider.requests[2].messages[2]


async def test_signatures_go_back_unchanged(ask, provider):
    signed = piece(0, "a", "ping", A)
    signed["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    details = [{"text": "Hm, "}, {"text": "ping."}, {"signature": "abc"}]
    thought = [delta(reasoning_details=[{"type": "reasoning.text", "index": 0, **detail}]) for detail in details]
    provider.respond = lambda request: chunks(*thought, signed, *ending())
    await ask(user("Hello"), *with_results(await ask()))
    sent = provider.requests[1].messages[2]
    assert sent["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Hm, ping.", "signature": "abc"}
    ]
    assert sent["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "c2ln"}}


KEY = "sk-sk-planted-sk"


@given(st.lists(st.sampled_from([KEY, KEY[:5], KEY[:-1], "s", " word "]), max_size=8), st.integers(1, 20))
def test_a_key_is_masked_however_the_text_is_split(parts, size):
    secrets, text, seen = Secrets(None), "".join(parts), Recorder()
    secrets.override("KEY", KEY)
    secrets.get("KEY")
    assembler = Assembler(LlmInterface("x"), ModelRequest("x", [], []), secrets, seen)
    for start in range(0, len(text), size):
        assembler.add([Chunk([ChunkChoice(delta=Delta(text[start : start + size]))])])
    assert assembler.reply().message.text == seen.shown == text.replace(KEY, MASK)


@pytest.mark.parametrize("count", [-1, 10**30])
async def test_impossible_counts_are_estimated(ask_directly, provider, count):
    usage = {"prompt_tokens": 7, "completion_tokens": count}
    provider.respond = lambda request: chunks(delta(content="x" * 400), *ending(usage=usage))
    await ask_directly()
    assert [(usage.estimated, usage.output_tokens) for usage in ask_directly.seen.usages] == [(True, 100)]


@pytest.mark.parametrize(
    "odd",
    [
        {"content": [{"thinking": [None]}]},
        {"reasoning_details": [{"type": {}}]},
        {"reasoning_details": [{"type": "reasoning.text", "text": text} for text in ("a", 1)]},
        {"thinking_blocks": [{"type": "thinking", "thinking": text} for text in ("a", 1)]},
    ],
)
async def test_reasoning_of_an_odd_shape_does_not_lose_the_reply(ask_directly, provider, odd):
    provider.respond = lambda request: chunks(delta(**odd), delta(content="Hi"), *ending())
    assert (await ask_directly()).message.text == "Hi"
