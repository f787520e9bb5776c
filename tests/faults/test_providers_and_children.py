"""What a turn makes of providers, children and MCP servers that misbehave, on both transports."""

import asyncio
import json
import threading

import pytest

from studio.core.records import Decision
from studio.core.usage import format_tokens
from tests.models.test_anthropic import REPLY
from tests.runtime.mcp.test_mcp import SERVER
from tests.support.harness import BOTH_TRANSPORTS, echo, spoken, task, until
from tests.support.processes import KILL_STUDIO, has_ended, linux_only
from tests.support.provider import Stream, call, chunks, delta, ending, event, fail, hang, in_turn, raw_call

FLOWS = f'''
    def ping(everything: bool = True) -> str:
        """Ping."""
        _log("ping")
        return "pong"

    def crash() -> None:
        """End the process."""
        {KILL_STUDIO}
'''


@BOTH_TRANSPORTS
async def test_denied_interrupted_and_not_started_read_differently_after_a_crash(harness):
    harness.flows(FLOWS)
    harness.agents(main="tools: [{ping: {approve: true}}, crash]")
    harness.respond(main=[call("ping"), [call("crash"), call("crash")]])
    waiting = await harness.run()
    assert harness.cli("run", "main", "--chat", waiting.chat_id, "--deny", waiting.questions[0].id).returncode == -9
    harness.respond(main="Recovered")
    await harness.run(after=waiting)
    results = [message["content"] for message in harness.provider.requests[-1].messages if message["role"] == "tool"]
    assert [result.partition(":")[0] for result in results] == ["Denied", "Interrupted", "Not started"]


@BOTH_TRANSPORTS
async def test_runaway_hand_offs_by_mixed_routes_halt_at_one_count(harness):
    limits = "settings: {max_sub_agents: 9, max_concurrency: 1, max_iterations: 2}"
    keys = "delegate: true\nallow_sub_agents: true\nspawners: true"
    harness.agents(main=f"{keys}\n{limits}", main__desk=keys, main__desk__desk=keys)
    routes = [
        call("spawn_worker", input="Go"),
        call("spawn_subagent", task="Go"),
        task("desk"),
        call("delegate", agent="desk", goal="Go"),
    ]
    harness.provider.respond = lambda request: routes
    done = await harness.run()
    assert (done.status, len(harness.outline(done, kinds=("agent",)))) == ("failed", 10)


@BOTH_TRANSPORTS
async def test_parallel_children_are_told_of_while_they_run_and_a_stop_is_no_error(harness):
    harness.agents(main="", main__card="", main__loan="", main__broken="")
    harness.respond(
        main=[[task("card"), task("loan"), task("broken")], echo], card=hang(), loan=hang(), broken=fail(400)
    )
    turn, chat_id = await harness.start()
    await until(lambda: harness.requests("card") and harness.requests("loan"))
    children = [*harness.seen("agent", "card"), *harness.seen("agent", "loan")]
    assert [child.id.rpartition(".")[0] for child in children] == [span.id for span in harness.seen("tool", "task")][:2]
    for child in children:
        await harness.runtime.stop(chat_id, child.id)
    assert [result.partition(":")[0] for result in (await turn).answer.split(" | ")] == ["Stopped", "Stopped", "Error"]


@BOTH_TRANSPORTS
async def test_a_character_whose_halves_are_read_apart_is_whole(harness):
    harness.agents(main="")
    second, first_was_read = event(delta(content="東京")), threading.Event()
    cut = second.index("東".encode()) + 1

    def parts():
        yield event(delta(content="To ")) + second[:cut]
        first_was_read.wait(30)
        yield from (second[cut:], *ending())

    harness.provider.respond = lambda request: Stream(parts())
    turn, _ = await harness.start()
    await until(lambda: spoken(harness.events) or turn.done())
    first_was_read.set()
    assert (await turn).answer == "To 東京"


@BOTH_TRANSPORTS
@pytest.mark.parametrize("finish", ["stop", "length"])
async def test_a_cut_off_call_never_runs_on_its_defaults_whatever_the_finish_reason(harness, finish):
    harness.flows(FLOWS)
    harness.agents(main="tools: [ping]")
    cut_off = {"index": 0, "id": "a", "type": "function", "function": {"name": "ping", "arguments": '{"everything": f'}}
    harness.respond(main=[chunks(delta(tool_calls=[cut_off]), *ending(finish)), echo])
    assert ((await harness.run()).answer[:6], harness.log) == ("Error:", [])
    assert json.loads(harness.provider.requests[-1].messages[2]["tool_calls"][0]["function"]["arguments"])


async def test_thinking_blocks_go_back_unchanged_after_a_restart(harness):
    address = harness.provider.url.removesuffix("/v1")
    interface = f"{{model: anthropic/claude-sonnet-4-5, api_base: '{address}'}}"
    harness.write(f"=== studio.yaml\nllm_interfaces: {{default: {interface}}}")
    harness.flows(FLOWS)
    harness.agents(main="tools: [{ping: {approve: true}}]\nsettings: {thinking: low}")
    harness.provider.respond, harness.shared = lambda request: REPLY, True
    waiting = await harness.run()
    harness.restart()
    await harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    assert harness.provider.requests[1].messages[1]["content"][:3] == [
        {"type": "thinking", "thinking": "Hm, ping.", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "EmwKAhgB/+7d"},
        {"type": "thinking", "thinking": "Yes.", "signature": "bW9yZQ=="},
    ]


@BOTH_TRANSPORTS
async def test_questions_with_one_id_from_the_provider_stay_apart(harness):
    harness.agents(main="", main__desk="")
    harness.respond(
        main=[[task("desk", "a"), task("desk", "b")], echo],
        desk=[lambda request: raw_call("ask_user", json.dumps({"question": request.goal}), "same"), echo],
    )
    waiting = await harness.run()
    answers = {question.id: question.question.upper() for question in waiting.questions}
    assert (await harness.answer(waiting, answers)).answer == "A | B"
    assert [request.messages[-1]["tool_call_id"] for request in harness.requests("desk")[2:]] == ["same", "same"]


@BOTH_TRANSPORTS
async def test_the_wait_that_a_provider_asks_for_is_waited(harness, monkeypatch):
    harness.agents(main="")
    harness.provider.respond = in_turn(fail(429, retry_after=20), "Hello")
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    assert (await harness.run()).answer == "Hello"
    assert 20 <= max(waits) < 25


@BOTH_TRANSPORTS
async def test_the_total_covers_every_depth_and_failed_children_and_one_estimate_marks_it(harness):
    def costing(tokens, text="Done"):
        usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
        return chunks(delta(content=text), *ending(usage=usage))

    harness.agents(main="", main__card="", main__card__deep="", main__broken="")
    replies = {
        "main": [[task("card"), task("broken")], costing(100)],
        "card": [task("deep"), costing(1000)],
        "broken": [call("current_datetime"), fail(400)],
    }
    harness.respond(**replies, deep=costing(10_000))
    usage = (await harness.run()).usage
    assert (usage.input_tokens, usage.output_tokens, usage.estimated) == (11_130, 18, False)
    assert usage.cost == pytest.approx(11.166)
    harness.respond(**replies, deep=chunks(delta(content="Done"), *ending(usage=None)))
    assert format_tokens((await harness.run()).usage).startswith("~")


@linux_only
@BOTH_TRANSPORTS
async def test_one_mcp_server_serves_parallel_chats_outlives_its_first_caller_and_ends_with_the_runtime(harness):
    start = f"import os, runpy; print(os.getpid(), file=open('log.txt', 'a'), flush=True); runpy.run_path({SERVER!r}"
    server = {"command": ["python", "-c", f"{start}, run_name='__main__')"]}
    harness.configure(f"mcp_interfaces: {json.dumps({'box': server})}")
    harness.agents(main="mcp_interfaces: [box]")
    harness.respond(main=[call("MCP__box__about"), echo])
    harness.shared = True
    first, _ = await harness.start()
    await until(lambda: harness.log)
    first.cancel()
    answers = await asyncio.gather(*(harness.run() for _ in range(5)))
    (pid,) = harness.log
    assert {done.answer.split()[0] for done in answers} == {pid}
    await harness.close()
    assert has_ended(pid)


async def test_a_request_that_went_out_twice_is_on_record(harness, monkeypatch):
    monkeypatch.setattr("studio.models.transports.sessions._ROUND_TRIP_SECONDS", 3600)  # however slow the machine is
    harness.agents(main="")
    replies = iter([call("current_datetime"), Stream([], then="vanish"), "Fine"])
    harness.provider.respond = lambda request: next(replies)
    done = await harness.run()
    first, second = (harness.journal.step(f"{done.trace_id}.m{number}") for number in (1, 2))
    assert (done.answer, first.resent, second.resent, second.failed_requests) == ("Fine", False, True, ())
