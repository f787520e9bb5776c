"""`${input.NAME}` in a server's headers."""

import asyncio
import logging

import pytest
from starlette.responses import JSONResponse, Response

from studio.runtime.mcp import servers
from tests.runtime.mcp.helpers import calls_in, result_of, tool, use_server
from tests.support.harness import echo, task, until

ALICE = "alice-4f9a81c2"
BOB = "bob-77d0e3b5"


@pytest.fixture
def crm(harness, http):
    use_server(harness, url=http.url, headers={"Authorization": "Bearer ${input.token}"})
    harness.shared = True
    return harness


def tokens_of(requests):
    return [seen.authorization.removeprefix("Bearer ") for seen in requests]


async def test_each_user_has_a_session_that_only_their_token_reaches(crm, http):
    users = [f"user-{number}-4f9a81c2" for number in range(6)]
    await asyncio.gather(*(result_of(crm, "pay", {"token": user}) for user in users * 2))
    assert sorted(tokens_of(http.requests("tools/call"))) == sorted(users * 2)
    pairs = {(seen.session, seen.authorization) for seen in http.seen if seen.session}
    assert len(pairs) == len({session for session, _ in pairs}) == len(users)


async def test_a_renewed_token_gets_a_new_session(crm, http):
    crm.respond(main=[tool("pay"), echo])
    await crm.run(after=await crm.run(inputs={"token": ALICE}), inputs={"token": BOB})
    first, second = http.requests("tools/call")
    assert tokens_of([first, second]) == [ALICE, BOB]
    assert first.session != second.session


async def test_the_session_idle_longest_makes_room_for_a_new_one(crm, http, monkeypatch):
    monkeypatch.setattr(servers, "MAX_USER_SESSIONS", 2)
    for token in (ALICE, BOB, ALICE, "carol-19c6f0aa"):
        await crm.run(inputs={"token": token})
    assert tokens_of(await until(lambda: http.requests("DELETE"))) == [BOB]


async def test_a_new_user_waits_while_every_session_is_in_use(crm, http, monkeypatch):
    monkeypatch.setattr(servers, "MAX_USER_SESSIONS", 1)
    alice = asyncio.create_task(result_of(crm, "wait", {"token": ALICE}))
    await until(lambda: calls_in(http.folder))
    crm.agents(hasty="mcp_interfaces: [notes]\nsettings: {tool_timeout: 0.2}")
    assert "too many users" in (await crm.run(agent="hasty", inputs={"token": BOB})).error
    assert BOB not in tokens_of(http.seen)
    bob = asyncio.create_task(result_of(crm, "wait", {"token": BOB}))
    (http.folder / "release").touch()
    assert all(answer.isdigit() for answer in await asyncio.gather(alice, bob))


async def test_an_idle_session_is_closed_and_made_again_when_needed(crm, http, monkeypatch):
    monkeypatch.setattr(servers, "IDLE_SECONDS", 0.05)
    await crm.run(inputs={"token": ALICE})
    await until(lambda: http.requests("DELETE"))
    assert (await result_of(crm, "pay", {"token": ALICE})).isdigit()


async def test_a_token_that_the_server_quotes_is_masked(crm, http, caplog):
    caplog.set_level(logging.DEBUG, "studio")
    assert await result_of(crm, "whoami", {"token": ALICE}) == "Bearer [hidden]"
    error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": f"No account for {ALICE}"}}
    http.intercept = lambda seen: JSONResponse(error, 500) if seen.method == "tools/call" else None
    assert (await result_of(crm, "pay", {"token": ALICE})).endswith("No account for [hidden].")
    assert ALICE not in caplog.text + crm.cli("trace", "--otlp").stdout + crm.cli("trace").stdout


@pytest.mark.parametrize(
    ("inputs", "code"), [({}, "missing_input"), ({"token": "a\r\nX-Role: admin"}, "invalid_input")]
)
async def test_nothing_is_sent_without_a_token_that_fits_a_header(crm, http, inputs, code):
    done = await crm.run(inputs=inputs)
    assert done.failure.code == code
    assert "“token”" in done.error
    assert http.seen == []


async def test_a_401_names_the_input_whose_token_was_refused(crm, http):
    http.intercept = lambda seen: Response(status_code=401) if ALICE in seen.authorization else None
    done = await crm.run(inputs={"token": ALICE})
    assert done.error.endswith("HTTP 401 Unauthorized. The token in the input “token” is wrong or has expired.")
    assert (await crm.run(inputs={"token": BOB})).status == "done"


async def test_a_401_names_the_variable_and_a_new_value_is_used_at_once(harness, http, monkeypatch):
    use_server(harness, url=http.url, headers={"Authorization": "Bearer ${CRM_TOKEN}"})
    monkeypatch.setenv("CRM_TOKEN", ALICE)
    await harness.run()
    http.intercept = lambda seen: Response(status_code=401) if ALICE in seen.authorization else None
    assert "the variable CRM_TOKEN is wrong or has expired" in (await harness.run()).error
    monkeypatch.setenv("CRM_TOKEN", BOB)
    assert (await harness.run()).status == "done"


async def test_a_sub_agent_uses_the_callers_token_and_never_one_that_a_model_chose(crm, http):
    crm.agents(main="tools: []", main__clerk="mcp_interfaces: [notes]")
    crm.respond(main=[task("clerk", args={"token": BOB}), echo], clerk=[tool("pay"), echo])
    assert "needs the input “token”" in (await crm.run()).answer
    crm.respond(main=[task("clerk"), echo], clerk=[tool("pay"), echo])
    await crm.run(inputs={"token": ALICE})
    assert set(tokens_of(http.seen)) == {ALICE}
    assert calls_in(http.folder) == ["pay"]
