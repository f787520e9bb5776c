"""Joining a turn with `GET /api/v1/chats/{id}/events`."""

import asyncio
import json
import socket
import sys

import pytest

from studio.core.failures import DEFAULT_ERROR_MESSAGE
from studio.runtime.turn.engine import Runtime
from studio.runtime.turn.requests import TurnRequest
from studio.server import sse
from studio.server.streams import hub
from tests.support.gated import Gate, Reader, gated
from tests.support.harness import echo, task, until
from tests.support.provider import call, fail, in_turn
from tests.support.serving import TOKEN

TABLE = {"kind": "table", "title": "Rates", "columns": ["Year", "Rate"], "rows": [["2024", 5]]}
SECRET = "tok-first-8Xq2"


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def busy_team(harness):
    """An agent whose turn has an event of most kinds. Gives its replies before the last."""
    harness.agents(main="widget: true\nplanning: true", main__loan="")
    todos = call("todo_write", todos=[{"content": "Look", "status": "done"}])
    return [["Let me look.", call("show_widget", **TABLE), todos, task("loan")]]


@pytest.fixture
async def other_process(harness, monkeypatch):
    """A runtime on the same history, of which the server knows nothing."""
    monkeypatch.setattr(hub, "POLL_SECONDS", 0.02)
    runtime = Runtime(harness.root, origin="cli")
    yield runtime
    await runtime.aclose()


def facts(reader):
    """The events that are neither text nor spans, in no order."""
    passing = ("text_delta", "text_withdrawn", "span")
    return sorted(json.dumps(event, sort_keys=True) for event in reader.events if event["type"] not in passing)


async def test_every_joiner_gets_exactly_the_events_of_the_first_stream(harness, caller, busy_team, gate):
    later = Gate()
    harness.respond(main=[*busy_team, gated("You ", gate, "have ", later, "five.")], loan="Five")
    first = await Reader.of_new_turn(caller)
    await first.until_text("You ")
    joiners = [await Reader.joining(caller, first.chat_id) for _ in range(2)]
    await joiners[0].until_text("You ")
    gate.set()
    await joiners[0].until_text("You have ")
    joiners.append(await Reader.joining(caller, first.chat_id))
    later.set()
    assert (await first.to_end())["answer"] == "You have five."
    for joiner in joiners:
        await joiner.to_end()
        assert joiner.events == first.events


async def test_a_caller_whose_connection_dropped_joins_its_own_turn(harness, caller, gate):
    harness.respond(main=gated("You ", gate, "have five."))
    first = await Reader.of_new_turn(caller)
    await first.until_text("You ")
    first.response.close()
    leaver = await Reader.joining(caller, first.chat_id)
    leaver.response.close()
    again = await Reader.joining(caller, first.chat_id)
    gate.set()
    assert (await again.to_end())["answer"] == "You have five."


async def test_a_turn_that_has_ended_is_told_from_its_steps(harness, caller, busy_team):
    harness.respond(main=[*busy_team, "You have five."], loan="Five")
    first = await Reader.of_new_turn(caller)
    await first.to_end()
    late = await Reader.joining(caller, first.chat_id)
    await late.to_end()
    assert {"widget", "todos", "subagent.iteration", "subagent.complete"} <= {event["type"] for event in late.events}
    assert facts(late) == facts(first)
    assert late.spans == first.spans
    assert len(late.of_type("span")) == len(late.spans)


@pytest.mark.parametrize(
    ("keys", "reply", "expected"),
    [
        ("output_schema: {type: object}", '{"limit": 5}', {"output": {"limit": 5}}),
        ("", fail(400, "A private cause"), {"status": "failed", "error": DEFAULT_ERROR_MESSAGE}),
        ("", call("ask_user", question="Which card?"), {"status": "waiting"}),
    ],
)
async def test_a_late_joiner_gets_the_result_that_the_first_stream_got(harness, caller, keys, reply, expected):
    harness.agents(main=keys)
    harness.respond(main=reply)
    first = await Reader.of_new_turn(caller)
    done = await first.to_end()
    assert expected.items() <= done.items()
    late = await Reader.joining(caller, first.chat_id)
    assert await late.to_end() == done
    assert facts(late) == facts(first)
    assert "private" not in str(late.events)


async def test_after_an_answer_only_a_joiner_gets_the_steps_before_the_question(harness, caller, busy_team, gate):
    harness.respond(main=[*busy_team, call("ask_user", question="Which?"), gated("So ", gate, "be it")], loan="Five")
    asking = await Reader.of_new_turn(caller)
    (question,) = (await asking.to_end())["questions"]
    answering = await Reader.of_new_turn(caller, None, chat_id=asking.chat_id, answers={question["id"]: "That"})
    await answering.until_text("So ")
    joiner = await Reader.joining(caller, asking.chat_id)
    gate.set()
    assert await joiner.to_end() == await answering.to_end()
    assert joiner.spans == asking.spans | answering.spans
    assert joiner.of_type("widget") == asking.of_type("widget") != []
    assert answering.of_type("widget", "subagent.spawn", "question") == []
    assert (answering.events[0]["resumed"], joiner.events[0]["resumed"]) == (True, False)


async def test_the_latest_turn_is_joined_and_not_the_post_of_a_task(harness, caller):
    harness.agents(main="background_tasks: true", main__loan="")
    later = call("delegate_task", target_agent="loan", title="Check", instruction="Go")
    harness.respond(main="First")
    chat_id = (await caller.turn())[0]["chat_id"]
    harness.respond(main=[later, "Begun"], loan="Five")
    await caller.turn(chat_id=chat_id)
    await caller.chat_when(chat_id, lambda chat: len(chat["turns"]) == 3)
    assert (await (await Reader.joining(caller, chat_id)).to_end())["answer"] == "Begun"


async def test_a_joiner_hears_of_a_task_that_ended_before_it_came(harness, caller, gate):
    harness.agents(main="background_tasks: true", main__loan="")
    later = call("delegate_task", target_agent="loan", title="Check", instruction="Go")
    harness.respond(main=[later, gated(gate, "Begun")], loan="Five")
    first = await Reader.of_new_turn(caller)
    await first.until(lambda: first.of_type("post"))
    joiner = await Reader.joining(caller, first.chat_id)
    gate.set()
    await asyncio.gather(first.to_end(), joiner.to_end())
    assert joiner.events == first.events
    assert [event["turn"]["answer"] for event in joiner.of_type("post")] == ["Five"]


async def test_a_joiner_sees_no_secret_input(harness, caller, gate):
    harness.flows('def fetch(access_token: str):\n    """Fetch."""\n    return f"used {access_token}"')
    harness.agents(main="inputs: [access_token]", main__loan="inputs: [access_token]\ntools: [fetch]")
    harness.respond(main=[task("loan"), gated("So ", gate, "it is")], loan=[call("fetch"), echo])
    first = await Reader.of_new_turn(caller, inputs={"access_token": SECRET})
    await first.until_text("So ")
    joiner = await Reader.joining(caller, first.chat_id)
    gate.set()
    await joiner.to_end()
    late = await Reader.joining(caller, first.chat_id)
    await late.to_end()
    for reader in (joiner, late):
        assert reader.of_type("subagent.complete")[0]["result"].startswith("used ")
        assert SECRET not in str(reader.events)


async def test_only_the_chats_user_can_join(harness, caller):
    first = await Reader.of_new_turn(caller, user="ann")
    await first.to_end()
    for chat_id, query in [(first.chat_id, {}), (first.chat_id, {"user": "bob"}), ("unknown", {})]:
        async with caller.http.get(f"/api/v1/chats/{chat_id}/events", params=query) as response:
            assert response.status == 404
    assert (await (await Reader.joining(caller, first.chat_id, user="ann")).to_end())["answer"] == "OK"


async def test_a_joiner_that_never_reads_is_cut_off_and_the_turn_goes_on(harness, caller, gate, monkeypatch):
    monkeypatch.setattr(sse, "MAX_BACKLOG_BYTES", 100_000)
    monkeypatch.setattr("studio.models.client.MAX_REPLY_CHARS", 20_000_000)
    harness.respond(main=gated(gate, *["x" * 50_000] * 240))
    first = await Reader.of_new_turn(caller)
    first.response.close()
    head = f"GET /api/v1/chats/{first.chat_id}/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", int(caller.url.rpartition(":")[2]))) as slow:
        slow.sendall(head.encode())
        assert await asyncio.to_thread(slow.recv, 12) == b"HTTP/1.1 200"
        gate.set()
        await until(lambda: harness.journal.turns(first.chat_id)[0].status == "done")
        assert b'"type":"done"' not in await asyncio.to_thread(slow.makefile("rb").read)


async def test_a_turn_of_another_process_is_followed_through_the_history(harness, caller, other_process, gate):
    harness.agents(main="tools: [current_datetime]")
    harness.provider.respond = in_turn(call("current_datetime"), gated("You ", gate, "have five."))
    turn = asyncio.create_task(other_process.turn(TurnRequest("main", "Hi"), lambda event: None))
    (chat,) = await until(harness.journal.chats)
    await until(lambda: len(harness.journal.spans(harness.journal.turns(chat.id)[0].id)) == 4)
    joiner = await Reader.joining(caller, chat.id)
    await joiner.until(lambda: len(joiner.spans) == 4)
    gate.set()
    assert (await joiner.to_end())["answer"] == (await turn).answer == "You have five."
    assert [span["status"] for span in joiner.spans.values()] == ["done"] * 4
    assert len(joiner.of_type("span")) == 6  # the run and its last model call were sent while they ran, too


async def test_a_joiner_learns_that_the_process_that_ran_the_turn_has_crashed(harness, caller, monkeypatch):
    monkeypatch.setattr(hub, "POLL_SECONDS", 0.02)
    harness.respond(main=gated("You ", then="hang"))
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "studio", "run", harness.root, "main", "Hi"), stdout=asyncio.subprocess.DEVNULL
    )
    try:
        await until(lambda: harness.provider.requests)
        joiner = await Reader.joining(caller, harness.journal.chats()[0].id)
    finally:
        process.kill()
        await process.wait()
    assert (await joiner.to_end())["status"] == "failed"


async def test_a_repeated_answer_to_a_background_task_follows_that_task(harness, caller, gate):
    harness.flows('def pay():\n    """Pay."""')
    harness.agents(main="background_tasks: true", main__loan="tools: [{pay: {approve: true}}]")
    later = call("delegate_task", target_agent="loan", title="Pay", instruction="Go")
    harness.respond(main=[later, "Begun"], loan=[call("pay"), gated(gate, "Paid")])
    chat_id = (await caller.turn())[0]["chat_id"]
    (question,) = (await caller.chat_when(chat_id, lambda chat: chat["questions"]))["questions"]

    async def approve():
        body = {"chat_id": chat_id, "answers": {question["id"]: "approve"}}
        return Reader(await caller.http.post("/api/v1/agent", json=body, headers={"Idempotency-Key": "once"}))

    async def result(reader):
        return (await reader.until(lambda: reader.of_type("done"))).events[-1]

    first, during = await approve(), await approve()
    gate.set()
    done = await result(first)
    assert done["answer"] == "Paid"
    assert await result(during) == await result(await approve()) == done
    assert len(first.of_type("post")) == len(during.of_type("post")) == 1
