"""What single providers need, each against its own format."""

import json
import struct
import sys
import zlib

import pytest

from studio.models.base import ModelError
from tests.models.asking import Asker, user, with_results
from tests.support.provider import USAGE, Stream, call, chunks, delta, ending, fail, in_turn, raw_call
from tests.support.provider_formats import Thought


@pytest.fixture
def other(provider, tmp_path, monkeypatch):
    """Asks through litellm, at an address where the fake provider takes any format."""
    address = provider.url.removesuffix("/v1") + "/other"
    monkeypatch.setenv("OLLAMA_API_BASE", address)  # litellm asks there what a model can do
    return Asker(tmp_path, model="gemini/gemini-flash-latest", api_base=address, transport="litellm")


def gemini(**fields):
    counts = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    return chunks(b"data: %s\n\n" % json.dumps({**fields, "usageMetadata": counts}).encode())


def candidate(*parts, reason="STOP", **more):
    return gemini(candidates=[{"content": {"role": "model", "parts": list(parts)}, "finishReason": reason, **more}])


async def test_geminis_signature_goes_back_to_gemini_alone(other, provider):
    signed = {"functionCall": {"name": "ping", "args": {}}, "thoughtSignature": "c2lnbmF0dXJl"}
    provider.respond = in_turn(candidate(signed), candidate({"text": "Done"}), "Done")
    history = [user("Hello"), *with_results(await other())]
    await other(*history)
    other.define(model="openai/fake", api_base=provider.url, transport="direct")
    await other(*history)
    assert ["c2lnbmF0dXJl" in json.dumps(request.body) for request in provider.requests] == [False, True, False]


async def test_geminis_retry_delay_is_honoured(other, provider):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.05s"}]
    provider.respond = in_turn(fail(429, details=details), candidate({"text": "Done"}))
    await other(max_retries=1)
    assert 0.05 <= other.seen.attempts[0].waited < 0.06


@pytest.mark.parametrize(
    ("reply", "code", "reason"),
    [
        (gemini(promptFeedback={"blockReason": "PROHIBITED_CONTENT"}), "model_refused", "PROHIBITED_CONTENT"),
        (gemini(promptFeedback={"blockReason": "OTHER"}), "model_refused", "OTHER"),
        (candidate(reason="SAFETY"), "model_refused", "SAFETY"),
        (candidate(reason="MALFORMED_FUNCTION_CALL", finishMessage="Bad: f("), "model_failed", "MALFORMED.*Bad: f"),
    ],
)
async def test_gemini_says_why_there_is_no_reply(other, provider, reply, code, reason):
    provider.respond = lambda request: reply
    with pytest.raises(ModelError, match=reason) as raised:
        await other()
    assert raised.value.code == code


@pytest.mark.parametrize(("model", "transport"), [("deepseek/", "litellm"), ("openai/", "direct")])
async def test_deepseek_gets_its_reasoning_back_with_calls_and_answers(ask_directly, provider, model, transport):
    provider.respond = in_turn(call("ping"), [Thought("Call."), call("ping")], [Thought("Answer."), "Yes"])
    history = [user("Hello"), *with_results(await ask_directly())]  # another model's call
    ask_directly.define(model=model + "deepseek-v4-pro", transport=transport)
    for _ in range(2):
        history += with_results(await ask_directly(*history))
    await ask_directly(*history, user("More"))
    replies = [message for message in provider.requests[-1].messages if message["role"] == "assistant"]
    assert [message["reasoning_content"] for message in replies] == [" ", "Call.", "Answer."]


async def test_an_azure_deployment_is_sent_the_thinking_level(other, provider):
    provider.respond = lambda request: chunks(delta(content="Yes"), *ending())
    other.define(model="azure/our-deployment")
    await other(thinking="low")
    assert provider.requests[0].body["reasoning_effort"] == "low"


async def test_ollama_thinks_where_the_model_can(other, provider):
    line = {"model": "m", "message": {"role": "assistant", "content": "Yes"}, "done": True, "done_reason": "stop"}

    def respond(request):
        if request.body.get("think") and request.body["model"] == "plain":
            return fail(400, '"plain" does not support thinking')
        return Stream([json.dumps(line).encode() + b"\n"], content_type="application/x-ndjson")

    provider.respond = respond
    for name in ("clever", "plain", "plain"):
        other.define(model=f"ollama_chat/{name}")
        assert (await other(thinking="max")).message.text == "Yes"
    chats = [request.body for request in provider.requests if request.path.endswith("/chat")]
    assert [body.get("think") for body in chats] == [True, True, None, None]


def aws_event(kind, **fields):
    headers = b""
    for name, value in {":event-type": kind, ":message-type": "event"}.items():
        headers += struct.pack("B", len(name)) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    payload = json.dumps(fields).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


@pytest.mark.parametrize("model", ["us.anthropic.claude-sonnet-4-6", "us.amazon.nova-pro-v1:0"])
async def test_bedrock_takes_the_last_call(other, provider, monkeypatch, model):
    login = {"AWS_ACCESS_KEY_ID": "AKIAFAKE", "AWS_SECRET_ACCESS_KEY": "fake", "AWS_REGION_NAME": "us-east-1"}
    for name, value in (login | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    text = aws_event("contentBlockDelta", contentBlockIndex=0, delta={"text": "Yes"})
    events = [text, aws_event("messageStop", stopReason="end_turn")]
    provider.respond = lambda request: Stream(events, content_type="application/vnd.amazon.eventstream")
    other.define(model=f"bedrock/converse/{model}")
    assert (await other(must_answer=True)).message.text == "Yes"
    assert provider.requests[0].headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIAFAKE")


async def test_vertex_without_its_login_package_says_what_to_install(other, monkeypatch):
    for module in ("google.auth", "google.oauth2"):
        monkeypatch.setitem(sys.modules, module, None)
    other.define(model="vertex_ai/gemini-2.5-pro", params={"vertex_project": "p", "vertex_location": "us-central1"})
    with pytest.raises(ModelError, match="pip install google-auth"):
        await other(max_retries=2)
    assert other.seen.attempts == []


async def test_a_request_that_gemini_refuses_costs_nothing(other, provider):
    provider.respond = lambda request: fail(429)
    with pytest.raises(ModelError):
        await other(max_retries=1)
    assert other.seen.usages == []


async def test_the_arguments_of_geminis_call_are_not_taken_for_its_ending(other, provider):
    arguments = {"refusal": "Too late", "finish_reason": "moved", "more": {"blockReason": "debt"}}
    provider.respond = lambda request: candidate({"functionCall": {"name": "ping", "args": arguments}})
    assert json.loads((await other()).message.tool_calls[0].arguments) == arguments


@pytest.mark.parametrize(
    ("model", "reported"),
    [
        ("openrouter/a/b", {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}),
        ("deepinfra/a/b", {"estimated_cost": 1.25}),
    ],
)
async def test_a_reported_cost_counts_though_litellm_drops_its_fields(other, provider, model, reported):
    other.define(model=model, api_base=provider.url)
    provider.respond = lambda request: chunks(delta(content="Yes"), *ending(usage=USAGE | reported))
    await other(tools=())
    assert other.seen.usages[0].cost == 1.25


@pytest.mark.parametrize(("model", "transport"), [("mistral/devstral", "litellm"), ("openai/Mistral-Small", "direct")])
async def test_mistral_gets_another_models_call_ids_in_its_own_form(ask_directly, provider, model, transport):
    provider.respond = in_turn([raw_call("ping", "{}", id) for id in ("toolu_01A", "toolu_01B", "abcDEF123")], "Yes")
    history = [user("Hello"), *with_results(await ask_directly())]
    ask_directly.define(model=model, transport=transport)
    await ask_directly(*history)
    *_, reply, first, second, third = provider.requests[-1].messages
    ids = [call["id"] for call in reply["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in (first, second, third)]
    assert all(len(id) == 9 and id.isalnum() for id in ids)
    assert (len(set(ids)), ids[2]) == (3, "abcDEF123")
