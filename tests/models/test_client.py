import asyncio
import copy
import re
import socket
import subprocess
import sys
import threading
from email.utils import formatdate

import pytest
from msgspec.structs import replace

from studio.models.base import ModelError
from studio.models.failures import refused
from studio.models.probe import probe
from studio.project.definitions import LlmInterface
from tests.models.asking import user
from tests.support.harness import until
from tests.support.provider import Stream, call, chunks, delta, ending, event, fail, hang, in_turn

KEY = "sk-planted-0123456789"


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (503, 3), (429, 3), (400, 1), (401, 1), (404, 1)])
async def test_only_transient_errors_are_retried(ask, provider, status, requests):
    provider.respond = lambda request: fail(status, "Not today")
    with pytest.raises(ModelError, match=f"HTTP {status}: Not today"):
        await ask(max_retries=2)
    assert len(provider.requests) == requests
    assert len(ask.seen.attempts) == requests - 1
    assert ask.seen.usages == []


async def test_retry_after_is_honoured(ask, provider):
    provider.respond = in_turn(fail(429, retry_after=0.05), "Fine")
    assert (await ask(max_retries=1)).message.text == "Fine"
    assert 0.05 <= ask.seen.attempts[0].waited < 0.06


async def test_a_very_long_retry_after_is_not_waited_for(ask, provider):
    provider.respond = lambda request: fail(429, retry_after=3600)
    with pytest.raises(ModelError, match="wait 60 min"):
        await ask(max_retries=3)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("headers", "wait"),
    [({"retry-after": formatdate(0)}, 0), ({"retry-after-ms": "250"}, 0.25), ({"retry-after": "soon"}, None)],
)
def test_forms_of_retry_after(headers, wait):
    assert refused(429, "", headers).wait == wait


async def test_a_retry_does_not_double_the_text(ask, provider):
    provider.respond = in_turn(chunks(delta(content="All of")), "All of it")
    assert (await ask(max_retries=1)).message.text == ask.seen.shown == "All of it"
    assert [usage.estimated for usage in ask.seen.usages] == [True, False]


async def test_keep_alives_time_out(ask, provider):
    await ask()
    provider.respond = lambda request: hang("Well", keep_alive=True)
    ask.define(params={"timeout": 0.2})
    with pytest.raises(ModelError, match=r"sent nothing for 0.2 s"):
        await ask()


async def test_fallbacks_are_tried_in_order_and_once(ask, provider):
    provider.respond = lambda request: "From c" if request.body["model"] == "c" else fail(500)
    ask.define(fallback=("a", "c"))
    ask.define("a", model="openai/a", fallback=("default", "b"))
    ask.define("b", model="openai/b", api_key_env="UNSET_KEY", fallback=("a",))
    ask.define("c", model="openai/c")
    assert (await ask(max_retries=1)).message.text == "From c"
    assert [request.body["model"] for request in provider.requests] == ["fake", "fake", "a", "a", "c"]
    assert [attempt.interface for attempt in ask.seen.attempts] == ["default", "default", "a", "a", "b"]
    provider.respond = lambda request: fail(400)
    with pytest.raises(ModelError, match=r"(?s)`default`.*`a`.*UNSET_KEY is not set.*`c`"):
        await ask()


async def test_cancelling_closes_the_stream_and_reports_usage(ask, provider):
    provider.respond = lambda request: hang("Eight ch")
    task = asyncio.create_task(ask(max_retries=3))
    await until(lambda: ask.seen.shown or task.done())
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert [(usage.output_tokens, usage.estimated) for usage in ask.seen.usages] == [(2, True)]
    await until(provider.requests[0].closed.is_set)


async def test_connections_are_not_capped(ask, provider):
    async def when_all_are_in(request):
        await until(lambda: len(provider.requests) == 110)
        return "Here"

    provider.respond = when_all_are_in
    assert {reply.message.text for reply in await asyncio.gather(*(ask() for _ in range(110)))} == {"Here"}


async def test_a_server_that_is_not_running(ask):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        ask.define(api_base=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        with pytest.raises(ModelError, match=r"Cannot connect to http://127.0.0.1:\d+/v1. Check that the server"):
            await ask()
    assert ask.seen.usages == []


async def test_an_address_gets_only_the_key_that_is_named(ask, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (ask.root / ".env").write_text("LOCAL_KEY=the-local-one\n")
    await ask()
    ask.define(api_key_env="LOCAL_KEY")
    await ask()
    assert provider.requests[1].headers["Authorization"] == "Bearer the-local-one"
    assert KEY not in str([request.headers for request in provider.requests])


@pytest.mark.parametrize("model", ["anthropic/claude-sonnet-4-5", "claude-sonnet-4-5"])
async def test_a_missing_key_is_named(ask_directly, model):
    ask = ask_directly
    ask.define(model=model, api_base=None, transport="litellm")
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY is not set"):
        await ask(max_retries=3)
    assert ask.seen.attempts == []


async def test_an_echoed_key_is_masked(ask, provider, monkeypatch, capfd, caplog):
    monkeypatch.setenv("PLANTED", KEY)
    ask.define(api_key_env="PLANTED")
    echo = chunks(delta(reasoning_content=KEY), *(delta(content=letter) for letter in f"It is {KEY}."), *ending())
    provider.respond = in_turn(fail(500, f"Bad: {KEY}"), echo, call("ping", key=KEY), fail(401, "x" * 680 + KEY))
    reply = await ask(max_retries=1)
    assert reply.message.text == ask.seen.shown == "It is [hidden]."
    everything = [reply, vars(ask.seen), await ask()]
    with pytest.raises(ModelError, match="Check the key in PLANTED") as failure:
        await ask()
    assert KEY[:8] not in str([everything, failure.value, failure.value.__context__, capfd.readouterr(), caplog.text])


@pytest.mark.parametrize(("sent", "shown"), [("It is", "It is"), (f"It is {KEY[:-1]}", "It is ")])
async def test_text_that_breaks_off_is_kept_unless_it_is_a_key(ask_directly, provider, monkeypatch, sent, shown):
    monkeypatch.setenv("SOME_TOKEN", KEY)
    provider.respond = lambda request: chunks(delta(content=sent))
    with pytest.raises(ModelError):
        await ask_directly()
    assert ask_directly.seen.shown == shown


async def test_a_request_holds_the_interfaces_params(ask, provider):
    ask.define(params={"temperature": 0, "extra_body": {"top_k": 3}, "extra_headers": {"X-Team": "blue"}})
    messages = [user("Hello")]
    before = copy.deepcopy(messages)
    await ask(*messages, must_answer=True, thinking="low")
    await ask(tools=(), must_answer=True)
    first, second = (request.body for request in provider.requests)
    assert [first[name] for name in ("temperature", "top_k", "tool_choice", "reasoning_effort")] == [
        0,
        3,
        "none",
        "low",
    ]
    assert not second.keys() & {"tools", "tool_choice", "reasoning_effort"}
    assert provider.requests[0].headers["X-Team"] == "blue"
    assert messages == before
    assert "blue" not in str(ask.seen.sent)


@pytest.mark.parametrize(("model", "sent"), [("openai/gpt-4o", None), ("openai/o3", "high"), ("openai/own", "max")])
async def test_thinking_is_the_nearest_level_that_the_model_has(ask_directly, provider, model, sent):
    ask_directly.define(model=model)
    await ask_directly(thinking="max")
    assert provider.requests[0].body.get("reasoning_effort") == sent


@pytest.mark.parametrize("params", [{"extra_headers": 5}, {"extra_body": "x"}, {"extra_headers": {"A": "b\nC: d"}}])
async def test_bad_params_are_an_error_and_nothing_is_sent(ask, provider, params):
    ask.define(params=params)
    with pytest.raises(ModelError):
        await ask()
    assert not provider.requests


async def test_an_address_without_its_scheme(ask, provider):
    ask.define(api_base=provider.url.removeprefix("http://"))
    with pytest.raises(ModelError, match="must be an address like"):
        await ask()


async def test_a_probe_reports_that_the_model_answered(ask, provider):
    provider.respond = lambda request: "OK" if KEY in request.headers.get("Authorization", "") else fail(401, "No")
    interface = replace(ask.interfaces["default"], api_key_env="SERVER_KEY")
    assert (await probe(interface, f" {KEY}\n")).startswith("openai/fake answered in")
    for key, message in [("wrong", "Check the key"), (None, "SERVER_KEY is not set"), ("a\nb", "Paste it again")]:
        with pytest.raises(ModelError, match=message):
            await probe(interface, key)
    with pytest.raises(ModelError, match=r"Check the model's name and `api_base`"):
        await probe(replace(interface, api_base=provider.url.removesuffix("/v1")), KEY)


async def test_probe_names_an_unknown_provider():
    with pytest.raises(ModelError, match="provider"):
        await probe(LlmInterface("x", model="nobody/model"), None)


PROGRAM = """
import asyncio, sys
from studio.models.probe import probe
from studio.project.definitions import LlmInterface

def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        print("looked up", arguments[0])
        raise OSError("offline")

sys.addaudithook(only_loopback)
for transport in ("direct", "direct", "litellm", "litellm"):
    asyncio.run(probe(LlmInterface("x", "openai/gpt-4o", api_base=sys.argv[1], transport=transport), None))
    print("litellm" in sys.modules)
"""


def test_a_process_stays_offline_and_quiet_and_imports_litellm_only_to_use_it(provider):
    ran = subprocess.run([sys.executable, "-c", PROGRAM, provider.url], capture_output=True, text=True)
    assert ran.stdout.split() == ["False", "False", "True", "True"]
    assert ran.stderr == ""


@pytest.mark.parametrize("answered", [1, 0])
async def test_only_an_old_connection_that_closes_unanswered_costs_no_retry(ask, answered, monkeypatch):
    monkeypatch.setattr("studio.models.transports.sessions._ROUND_TRIP_SECONDS", 3600)  # however slow the machine is
    body = b"".join(part if isinstance(part, bytes) else event(part) for part in [delta(content="Fine"), *ending()])
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n" % len(body)
    connections = []

    async def serve(reader, writer):
        connections.append(writer)
        for _ in range(answered):
            asked = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", asked)[1]))
            writer.write(head + body)
        await reader.read(1)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        ask.define(api_base=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")
        if answered:
            for resends in (0, 1, 0):
                assert (await ask()).message.text == "Fine"
                assert ask.seen.attempts == []
                assert ask.seen.resends == resends
        else:
            with pytest.raises(ModelError, match="broke off"):
                await ask(max_retries=2)
        assert len(connections) == 3
        for writer in connections:
            writer.close()


async def test_a_server_that_drops_a_request_gets_it_at_most_twice(ask_directly, provider):
    arrived = threading.Barrier(5)
    provider.respond = lambda request: arrived.wait() * "" + "Fine"
    await asyncio.gather(*(ask_directly() for _ in range(5)))
    provider.respond = lambda request: Stream([], then="vanish")
    with pytest.raises(ModelError, match="broke off"):
        await ask_directly()
    assert len(provider.requests) - 5 in (1, 2)  # one where the machine is slow
