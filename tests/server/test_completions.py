"""The OpenAI route, through the official client."""

import asyncio
from functools import partial

import openai
import pytest

from studio.core.failures import DEFAULT_ERROR_MESSAGE
from tests.support.harness import echo, until
from tests.support.provider import call, chunks, delta, ending, fail, hang, in_turn
from tests.support.serving import has_ended

HI = [{"role": "user", "content": "Hi"}]
PAY = 'def pay():\n    """Pay."""\n    _log("paid")'
LINKED_IMAGE = {"type": "image_url", "image_url": {"url": "http:x"}}
TOOLS = [{"type": "function", "function": {"name": "search_web"}}]
STREAMED_OR_NOT = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
async def client(caller):
    async with caller.openai() as client:
        yield client


async def ask(client, stream, messages=HI, **more):
    if not stream:
        return await client.chat.completions.create(model="main", messages=messages, **more)
    options = {"stream_options": {"include_usage": True}, **more}
    async with client.chat.completions.stream(model="main", messages=messages, **options) as events:
        return await events.get_final_completion()


async def test_agents_are_listed_as_models(harness, client):
    harness.agents(other="", main__loan="")
    assert [model.id async for model in client.models.list()] == ["main", "other"]
    assert (await client.models.retrieve("main")).id == "main"
    with pytest.raises(openai.NotFoundError, match="Did you mean `main`"):
        await client.chat.completions.create(model="mian", messages=HI)
    with pytest.raises(openai.AuthenticationError):
        await client.with_options(api_key="wrong").models.list()


@STREAMED_OR_NOT
async def test_messages_are_the_history_and_metadata_the_inputs(harness, client, stream):
    harness.flows('def whose(customer: int):\n    """Whose chat this is."""\n    return customer + 1')
    harness.agents(main="inputs: [customer]\ntools: [whose]")
    harness.respond(main=[call("whose"), echo])
    history = [{"role": "system", "content": "Be brief"}, *HI, {"role": "assistant", "content": "Hello"}]
    last = {"role": "user", "content": [{"type": "text", "text": "Who am I?"}]}
    completion = await ask(client, stream, [*history, last], metadata={"customer": "7"}, temperature=0)
    (choice,) = completion.choices
    assert choice.message.content == "8"
    assert choice.finish_reason == "stop"
    assert completion.usage.total_tokens == 30
    assert harness.provider.requests[0].system.endswith("\n\nBe brief")
    assert harness.provider.requests[0].messages[1:] == [*history[1:], {"role": "user", "content": "Who am I?"}]


@STREAMED_OR_NOT
async def test_a_completion_never_waits_for_a_person(harness, client, stream):
    harness.flows(PAY)
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[call("pay"), echo])
    assert (await ask(client, stream)).choices[0].message.content.startswith("Denied")
    assert "ask_user" not in harness.provider.requests[0].tools
    assert harness.log == []


@STREAMED_OR_NOT
async def test_a_failed_turn_is_an_error_that_the_client_does_not_repeat(harness, client, stream):
    harness.flows(PAY)
    harness.agents(main="tools: [pay]")
    harness.respond(main=[call("pay"), fail(400)])
    with pytest.raises(openai.APIError, match=DEFAULT_ERROR_MESSAGE):
        await ask(client, stream)
    assert harness.log == ["paid"]


async def test_a_client_with_tools_of_its_own_gets_an_answer(harness, client):
    harness.respond(main="Sunny")
    used = {"id": "1", "type": "function", "function": {"name": "search_web", "arguments": "{}"}}
    earlier = [
        {"role": "assistant", "content": None, "tool_calls": [used]},
        {"role": "tool", "tool_call_id": "1", "content": "Rain"},
        {"role": "assistant", "content": "It rains."},
    ]
    messages = [*HI, *earlier, {"role": "user", "content": "And tomorrow?"}]
    stream = await client.chat.completions.create(
        model="main", messages=messages, tools=TOOLS, tool_choice="auto", stream=True
    )
    assert "".join([chunk.choices[0].delta.content or "" async for chunk in stream]) == "Sunny"
    (request,) = harness.provider.requests
    assert "search_web" not in request.tools
    assert [message["content"] for message in request.messages[1:]] == ["Hi", "It rains.", "And tomorrow?"]


async def test_a_structured_answer_is_bare_json(harness, client):
    harness.agents(main="output_schema: {type: object}")
    harness.respond(main='```json\n{"limit": 5}\n```')
    completion = await ask(client, False, response_format={"type": "json_object"})
    assert completion.choices[0].message.content == '{"limit":5}'


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": []}, "must be the user's"),
        ({"messages": [{"role": "user", "content": " "}]}, "empty"),
        ({"messages": [{"role": "user", "content": [LINKED_IMAGE]}]}, "No URL is fetched"),
        ({"messages": [*HI, {"role": "tool", "tool_call_id": "1", "content": "5"}]}, "must be the user's"),
        ({"tools": TOOLS, "tool_choice": "required"}, "`tool_choice`"),
        ({"tools": TOOLS, "tool_choice": TOOLS[0]}, "`tool_choice`"),
        ({"n": 2}, "`n`"),
        ({"response_format": {"type": "json_object"}}, "output_schema"),
    ],
)
async def test_what_an_agent_cannot_do_is_refused(client, fields, named):
    with pytest.raises(openai.BadRequestError, match=named):
        await client.chat.completions.create(**{"model": "main", "messages": HI, **fields})


@pytest.mark.parametrize("has_paid", [False, True])
async def test_a_clients_automatic_retry_never_runs_a_flow_again(harness, caller, client, has_paid):
    harness.flows(PAY)
    harness.agents(main="tools: [pay]")
    harness.provider.respond = in_turn(*[call("pay")] * has_paid, hang(), "Fine")
    stream = await client.chat.completions.create(model="main", messages=HI, stream=True)
    await until(lambda: len(harness.provider.requests) > has_paid)
    await stream.close()
    await caller.chat_when(chat_id := stream.response.headers["X-Chat-Id"], has_ended)
    again = partial(client.chat.completions.create, model="main", messages=HI, stream=True)
    repeat = {"x-stainless-retry-count": "1"}
    if has_paid:
        with pytest.raises(openai.ConflictError, match=chat_id):
            await again(extra_headers=repeat)
    parts = await again(extra_headers={} if has_paid else repeat)
    assert "".join([chunk.choices[0].delta.content or "" async for chunk in parts]) == "Fine"
    assert harness.log == ["paid"] * has_paid


@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_an_answer_that_was_cut_off_says_so(harness, caller, client, reason):
    harness.provider.respond = lambda request: chunks(delta(content="We will not pay unless"), *ending(reason))
    assert (await ask(client, False)).choices[0].finish_reason == reason
    stream = await client.chat.completions.create(model="main", messages=HI, stream=True)
    assert [chunk.choices[0].finish_reason async for chunk in stream][-1] == reason
    assert (await caller.get(f"chats/{stream.response.headers['X-Chat-Id']}"))["turns"][0]["cut_off"] == reason
    assert "The answer was cut off" in (await asyncio.to_thread(harness.cli, "run", "main", "Hi")).stderr
    assert "(cut off" in harness.journal.spans(harness.journal.latest_turn().id)[-1].summary


async def test_hanging_up_stops_the_turn(harness, caller, client):
    harness.respond(main=hang("So far"))
    stream = await client.chat.completions.create(model="main", messages=HI, stream=True)
    await until(lambda: harness.provider.requests)
    await stream.close()
    chat = await caller.chat_when(stream.response.headers["X-Chat-Id"], has_ended)
    assert chat["turns"][0]["status"] == "stopped"
