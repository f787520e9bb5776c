import asyncio
import json

import pytest

from tests.support.harness import BOTH_TRANSPORTS, echo, task, until
from tests.support.processes import KILL_STUDIO
from tests.support.provider import call, hang

FLOWS = f'''
    def pay(amount: int) -> str:
        """Pay."""
        _log(f"paid {{amount}}")
        return f"receipt {{amount}}"

    def slow() -> str:
        """Block until the test lets go."""
        _log("slow")
        while not os.path.exists(os.path.join(os.path.dirname(__file__), "..", "go")):
            time.sleep(0.005)
        return "finally"

    def crash() -> str:
        """End the process."""
        _log("crash")
        {KILL_STUDIO}
'''
TOOLS = "tools: [pay, slow, crash]"


@pytest.fixture(autouse=True)
def release(harness):
    yield
    (harness.root / "go").touch()


@BOTH_TRANSPORTS
async def test_stop_keeps_partial_text_and_closes_the_stream(harness):
    harness.agents(main="")
    harness.respond(main=hang("So far"))
    turn, chat_id = await harness.start()
    await until(lambda: any(event.type == "text_delta" for event in harness.events))
    await harness.runtime.stop(chat_id)
    done = await turn
    assert done.status == "stopped"
    assert done.answer == "So far"
    assert done.usage.estimated is True
    await until(harness.provider.requests[0].closed.is_set)
    harness.respond(main="Again")
    await harness.run(after=done)
    assert harness.provider.requests[-1].messages[2]["content"].startswith("So far")


@pytest.mark.parametrize("setting", ["", "settings: {lean_history: true}"])
async def test_after_a_stop_the_chat_knows_what_was_done_at_any_depth(harness, setting):
    harness.flows(FLOWS)
    harness.agents(main=setting, main__card=TOOLS)
    harness.respond(main=task("card"), card=[[call("pay", amount=1), call("slow"), call("pay", amount=2)]])
    turn, chat_id = await harness.start()
    await until(lambda: "slow" in harness.log)
    await harness.runtime.stop(chat_id)
    done = await turn
    assert harness.outline(done) == [
        "main stopped",
        "  task stopped",
        "    card stopped",
        "      pay",
        "      slow interrupted",
        "      pay skipped",
    ]
    harness.respond(main=[task("card"), echo], card=[call("slow"), echo])
    again = await harness.run("Try again", after=done)
    note = harness.requests("main")[1].last
    assert '- pay({"amount":1}) finished: receipt 1\n- slow({}) was cut off and may have taken effect' in note
    assert "still running" in again.answer
    assert harness.log == ["paid 1", "slow"]


async def test_stopping_one_child_lets_the_rest_go_on(harness):
    harness.agents(main="", main__card="", main__loan="")
    harness.respond(main=[[task("card"), task("loan")], echo], card=hang("Half"), loan="Whole")
    turn, chat_id = await harness.start()
    await until(lambda: harness.seen("agent", "loan", "done") and harness.requests("card"))
    await harness.runtime.stop(chat_id, harness.seen("agent", "card")[0].id)
    done = await turn
    assert done.status == "done"
    assert done.answer.startswith("Stopped: card was stopped")
    assert done.answer.endswith("| Whole")


async def test_stopping_a_child_that_waits_while_its_sibling_works(harness):
    harness.flows(FLOWS)
    harness.agents(main="", main__card="", main__loan=TOOLS)
    harness.respond(
        main=[[task("card"), task("loan")], echo], card=call("ask_user", question="?"), loan=[call("slow"), echo]
    )
    turn, chat_id = await harness.start()
    (card,) = await until(lambda: harness.seen("agent", "card", "waiting"))
    await harness.runtime.stop(chat_id, card.id)
    (harness.root / "go").touch()
    assert (await turn).answer.endswith("Stopped by the user. | finally")


async def test_stopping_a_waiting_turn_or_its_child(harness):
    harness.agents(main="", main__card="")
    harness.respond(main=[task("card"), echo], card=call("ask_user", question="?"))
    waiting = await harness.run()
    harness.restart()
    await harness.runtime.stop(waiting.chat_id)
    assert harness.outline(waiting) == ["main stopped", "  task stopped", "    card stopped", "      ask_user stopped"]
    waiting = await harness.run(after=waiting)
    await harness.runtime.stop(waiting.chat_id, harness.steps(waiting, "card")[0].span.id)
    await harness.runtime.tasks.idle()
    assert harness.background[-1].answer.startswith("Stopped: card was stopped")


async def test_cancelling_the_caller_stops_the_turn(harness):
    harness.agents(main="")
    harness.respond(main=hang("So far"))
    turn, chat_id = await harness.start()
    await until(lambda: harness.provider.requests)
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert [turn.status for turn in harness.journal.turns(chat_id)] == ["stopped"] == [harness.events[-1].status]


@BOTH_TRANSPORTS
async def test_after_a_crash_every_call_has_one_result_and_none_is_rerun(harness):
    harness.flows(FLOWS)
    harness.agents(main=TOOLS)
    first = await harness.run()
    harness.respond(main=[[call("pay", amount=1), call("crash"), call("pay", amount=2)]])
    assert harness.cli("run", "main", "Pay", "--chat", first.chat_id).returncode == -9
    trace = json.loads(harness.cli("trace", "--json").stdout)
    assert [child["status"] for child in trace["children"]] == ["done", "done", "interrupted", "skipped"]
    harness.respond(main="Recovered")
    assert (await harness.run(after=first)).answer == "Recovered"
    finished, cut_off, unstarted = [m["content"] for m in harness.provider.requests[-1].messages if m["role"] == "tool"]
    assert finished == "receipt 1"
    assert cut_off[:11] == "Interrupted"
    assert unstarted[:11] == "Not started"
    assert harness.log == ["paid 1", "crash"]


async def test_a_turn_goes_on_without_a_flow_that_times_out(harness):
    harness.flows(FLOWS)
    harness.agents(main=f"{TOOLS}\nsettings: {{tool_timeout: 0.5}}")
    harness.respond(main=[[call("slow"), call("slow"), call("pay", amount=1)], echo])
    done = await harness.run()
    timed_out, refused, paid = done.answer.split(" | ")
    assert timed_out == "Timed out: No result came in 0.5 s. It may still be running."
    assert refused[:7] == "Blocked"
    assert paid == "receipt 1"
    (harness.root / "go").touch()
    await until(lambda: not harness.runtime.services.active_calls.abandoned())
    assert [text.splitlines()[0] for text in (await harness.run(after=done)).answer.split(" | ")[:2]] == ["finally"] * 2


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_a_blocking_flow_blocks_no_other_chat(harness, kind):
    harness.flows(FLOWS.replace("def slow", f"{kind} slow"))
    harness.agents(main=TOOLS, other=TOOLS)
    harness.respond(main=[call("slow"), echo], other=[call("pay", amount=1), echo])
    harness.shared = True
    turn, _ = await harness.start()
    await until(lambda: harness.log)
    assert (await harness.run(agent="other")).answer == "receipt 1"
    (harness.root / "go").touch()
    assert (await turn).answer == "finally"
