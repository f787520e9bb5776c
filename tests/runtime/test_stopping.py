import asyncio
import json

import pytest

from tests.support.lab import BOTH_TRANSPORTS, echo, task, until
from tests.support.provider import call, hang

FLOWS = '''
    def pay(amount: int) -> str:
        """Pay."""
        _log(f"paid {amount}")
        return f"receipt {amount}"

    def slow() -> str:
        """Block until the test lets go."""
        _log("slow")
        while not os.path.exists(os.path.join(os.path.dirname(__file__), "..", "go")):
            time.sleep(0.005)
        return "finally"

    def crash() -> str:
        """End the process."""
        _log("crash")
        os._exit(9)
'''
TOOLS = "tools: [pay, slow, crash]"


@pytest.fixture(autouse=True)
def let_go(lab):
    yield
    (lab.root / "go").touch()


@BOTH_TRANSPORTS
async def test_stop_keeps_partial_text_and_closes_the_stream(lab):
    lab.agents(main="")
    lab.respond(main=hang("So far"))
    turn, chat_id = await lab.start()
    await until(lambda: any(event.type == "text_delta" for event in lab.events))
    await lab.runtime.stop(chat_id)
    done = await turn
    assert (done.status, done.answer, done.usage.estimated) == ("stopped", "So far", True)
    await until(lab.provider.requests[0].closed.is_set)
    lab.respond(main="Again")
    await lab.run(after=done)
    assert lab.provider.requests[-1].messages[2]["content"].startswith("So far")


@pytest.mark.parametrize("setting", ["", "settings: {lean_history: true}"])
async def test_after_a_stop_the_chat_knows_what_was_done_at_any_depth(lab, setting):
    lab.flows(FLOWS)
    lab.agents(main=setting, main__card=TOOLS)
    lab.respond(main=task("card"), card=[[call("pay", amount=1), call("slow"), call("pay", amount=2)]])
    turn, chat_id = await lab.start()
    await until(lambda: "slow" in lab.log)
    await lab.runtime.stop(chat_id)
    done = await turn
    assert lab.outline(done) == [
        "main stopped",
        "  task stopped",
        "    card stopped",
        "      pay",
        "      slow interrupted",
        "      pay skipped",
    ]
    lab.respond(main=[task("card"), echo], card=[call("slow"), echo])
    again = await lab.run("Try again", after=done)
    note = lab.requests("main")[1].messages[-2]["content"]
    assert '- pay({"amount":1}) finished: receipt 1\n- slow({}) was cut off and may have taken effect' in note
    assert "still running" in again.answer
    assert lab.log == ["paid 1", "slow"]


async def test_stopping_one_child_lets_the_rest_go_on(lab):
    lab.agents(main="", main__card="", main__loan="")
    lab.respond(main=[[task("card"), task("loan")], echo], card=hang("Half"), loan="Whole")
    turn, chat_id = await lab.start()
    await until(lambda: lab.seen("agent", "loan", "done") and lab.requests("card"))
    await lab.runtime.stop(chat_id, lab.seen("agent", "card")[0].id)
    done = await turn
    assert done.status == "done"
    assert done.answer.startswith("Stopped: card was stopped")
    assert done.answer.endswith("| Whole")


async def test_stopping_a_child_that_waits_while_its_sibling_works(lab):
    lab.flows(FLOWS)
    lab.agents(main="", main__card="", main__loan=TOOLS)
    lab.respond(
        main=[[task("card"), task("loan")], echo], card=call("ask_user", question="?"), loan=[call("slow"), echo]
    )
    turn, chat_id = await lab.start()
    (card,) = await until(lambda: lab.seen("agent", "card", "waiting"))
    await lab.runtime.stop(chat_id, card.id)
    (lab.root / "go").touch()
    assert (await turn).answer.endswith("Stopped by the user. | finally")


async def test_stopping_a_waiting_turn_or_its_child(lab):
    lab.agents(main="", main__card="")
    lab.respond(main=[task("card"), echo], card=call("ask_user", question="?"))
    waiting = await lab.run()
    lab.restart()
    await lab.runtime.stop(waiting.chat_id)
    assert lab.outline(waiting) == ["main stopped", "  task stopped", "    card stopped", "      ask_user stopped"]
    waiting = await lab.run(after=waiting)
    await lab.runtime.stop(waiting.chat_id, lab.steps(waiting, "card")[0].span.id)
    await lab.runtime.tasks.idle()
    assert lab.background[-1].answer.startswith("Stopped: card was stopped")


async def test_cancelling_the_caller_stops_the_turn(lab):
    lab.agents(main="")
    lab.respond(main=hang("So far"))
    turn, chat_id = await lab.start()
    await until(lambda: lab.provider.requests)
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert [turn.status for turn in lab.journal.turns(chat_id)] == ["stopped"] == [lab.events[-1].status]


@BOTH_TRANSPORTS
async def test_after_a_crash_every_call_has_one_result_and_none_is_rerun(lab):
    lab.flows(FLOWS)
    lab.agents(main=TOOLS)
    first = await lab.run()
    lab.respond(main=[[call("pay", amount=1), call("crash"), call("pay", amount=2)]])
    assert lab.cli("run", "main", "Pay", "--chat", first.chat_id).returncode == 9
    trace = json.loads(lab.cli("trace", "--json").stdout)
    assert [child["status"] for child in trace["children"]] == ["done", "done", "interrupted", "skipped"]
    lab.respond(main="Recovered")
    assert (await lab.run(after=first)).answer == "Recovered"
    finished, cut_off, unstarted = [m["content"] for m in lab.provider.requests[-1].messages if m["role"] == "tool"]
    assert (finished, cut_off[:11], unstarted[:11]) == ("receipt 1", "Interrupted", "Not started")
    assert lab.log == ["paid 1", "crash"]


async def test_a_flow_that_times_out_is_left_behind(lab):
    lab.flows(FLOWS)
    lab.agents(main=f"{TOOLS}\nsettings: {{tool_timeout: 0.5}}")
    lab.respond(main=[[call("slow"), call("slow"), call("pay", amount=1)], echo])
    done = await lab.run()
    timed_out, refused, paid = done.answer.split(" | ")
    assert timed_out == "Timed out: No result came in 0.5 s. It may still be running."
    assert (refused[:7], paid) == ("Blocked", "receipt 1")
    (lab.root / "go").touch()
    await until(lambda: not lab.runtime.services.active_calls.abandoned())
    assert (await lab.run(after=done)).answer == "finally | finally | receipt 1"


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_a_blocking_flow_blocks_no_other_chat(lab, kind):
    lab.flows(FLOWS.replace("def slow", f"{kind} slow"))
    lab.agents(main=TOOLS, other=TOOLS)
    lab.respond(main=[call("slow"), echo], other=[call("pay", amount=1), echo])
    lab.shared = True
    turn, _ = await lab.start()
    await until(lambda: lab.log)
    assert (await lab.run(agent="other")).answer == "receipt 1"
    (lab.root / "go").touch()
    assert (await turn).answer == "finally"
