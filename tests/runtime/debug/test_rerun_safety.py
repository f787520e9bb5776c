"""A rerun pays nobody twice."""

import pytest

from studio.core.chat_format import message_from_json
from studio.core.records import Decision
from studio.runtime.debug.fork import run_fork
from studio.runtime.debug.replay import replay
from studio.runtime.turn.requests import TurnRequest
from studio.traces.debugging import Edit
from studio.traces.rerun_plan import Fork
from tests.support.harness import echo, task
from tests.support.provider import call

FLOWS = '''
    def pay(amount: int) -> str:
        """Pay."""
        _log(f"pay {amount}")
        if amount < 0:
            raise ValueError("Declined")
        return f"receipt {len(open('log.txt').readlines())}"

    def balance() -> int:
        """Read."""
        _log("balance")
        return 5

    def narrow(context) -> str:
        """Choose a database."""
        context.use_database("alice.db")
'''
TOOLS = "tools: [pay, {balance: {read_only: true}}]"


@pytest.fixture
async def original(harness):
    harness.flows(FLOWS)
    harness.agents(main=TOOLS)
    harness.respond(main=[[call("balance"), call("pay", amount=100)], echo])
    return await harness.run()


async def rerun(harness, span_id, **options):
    (harness.root / "log.txt").write_text("")
    return await run_fork(harness.runtime, Fork(harness.journal, span_id, Edit(), **options), lambda event: None)


async def approve(harness, waiting):
    order = TurnRequest("main", chat_id=waiting.chat_id, answers={waiting.questions[0].id: Decision("approve")})
    return await harness.runtime.turn(order, lambda event: None)


async def test_a_call_that_the_original_made_gets_its_result_and_a_read_only_one_runs(harness, original):
    done = await rerun(harness, f"{original.trace_id}.m1")
    assert done.answer == original.answer == "5 | receipt 2"
    assert harness.log == ["balance"]
    assert harness.steps(done, "pay")[0].span.reused
    assert (await replay(harness.runtime, done.trace_id, lambda event: None))[1] is None


async def test_a_rerun_of_a_rerun_repeats_no_side_effect(harness, original):
    first = await rerun(harness, original.trace_id)
    assert (await rerun(harness, first.trace_id)).answer == original.answer
    assert harness.log == ["balance"]


@pytest.mark.parametrize("amount", [100, 250])
async def test_a_call_that_the_original_did_not_make_waits_for_approval_across_a_restart(harness, original, amount):
    harness.respond(main=[call("pay", amount="100"), call("pay", amount=amount), echo])
    waiting = await rerun(harness, f"{original.trace_id}.m1")
    [question] = waiting.questions
    assert question.arguments == {"amount": amount}
    assert "the original turn did not make this call" in question.question
    assert harness.log == []
    assert (await replay(harness.runtime, waiting.trace_id, lambda event: None))[1] is None
    harness.restart()
    assert (await approve(harness, waiting)).status == "done"
    assert harness.log == [f"pay {amount}"]


async def test_a_copied_call_does_not_lend_its_result_to_a_second_equal_call(harness, original):
    harness.respond(main=call("pay", amount=100))
    assert (await rerun(harness, f"{original.trace_id}.m2")).status == "waiting"


async def test_the_step_chosen_for_a_rerun_really_runs(harness, original):
    assert (await rerun(harness, f"{original.trace_id}.t1-2")).status == "done"
    assert harness.log == ["pay 100"]


async def test_live_tools_run_everything(harness, original):
    await rerun(harness, f"{original.trace_id}.m1", live_tools=True)
    assert harness.log == ["balance", "pay 100"]


async def test_a_later_turn_of_the_new_chat_is_an_ordinary_one(harness, original):
    await harness.run(after=await rerun(harness, original.trace_id))
    assert harness.log == ["balance", "balance", "pay 100"]


async def test_a_failed_call_fails_again_without_running(harness):
    harness.flows(FLOWS)
    harness.agents(main=TOOLS)
    harness.respond(main=[call("pay", amount=-1), echo])
    assert (await rerun(harness, (await harness.run()).trace_id)).answer == "Error: ValueError: Declined"
    assert harness.log == []


async def test_nobody_is_asked_again_about_a_call_that_will_not_run(harness):
    harness.flows(FLOWS)
    harness.agents(main="tools: [{pay: {approve: true}}]")
    harness.respond(main=[call("pay", amount=100), echo])
    done = await approve(harness, await harness.run())
    assert (await rerun(harness, done.trace_id)).answer == "receipt 1"
    assert harness.log == []


async def test_a_call_for_other_args_is_another_call(harness):
    harness.flows(FLOWS)
    harness.agents(main="", main__desk=TOOLS)
    harness.respond(main=[task("desk", args={"card": 1}), echo], desk=[call("pay", amount=100), echo])
    done = await harness.run()
    assert (await rerun(harness, done.trace_id)).status == "done"
    harness.respond(main=[task("desk", args={"card": 2}), echo], desk=[call("pay", amount=100), echo])
    assert (await rerun(harness, done.trace_id)).status == "waiting"


async def test_a_recorded_call_still_narrows_the_database(harness):
    harness.flows(FLOWS)
    (harness.root / "all.db").touch()
    harness.agents(main="tools: [narrow, query]\nsettings: {database: all.db}")
    harness.respond(main=[call("narrow"), call("query", sql="SELECT 1"), echo])
    done = await rerun(harness, (await harness.run()).trace_id)
    assert done.answer.endswith("Error: The database file alice.db does not exist.")


async def test_a_task_is_not_scheduled_twice(harness):
    harness.agents(main="background_tasks: true", main__desk="")
    later = call("delegate_task", target_agent="desk", title="Pay", instruction="Go", run_at="2999-01-01")
    harness.respond(main=[later, echo])
    await rerun(harness, (await harness.run()).trace_id)
    assert len(harness.journal.tasks()) == 1


async def test_a_callers_earlier_messages_are_sent_again(harness):
    harness.agents(main="")
    earlier = [{"role": "user", "content": "I am Al"}, {"role": "assistant", "content": "Hello Al"}]
    done = await harness.run("Who am I?", earlier_messages=[*map(message_from_json, earlier)])
    await rerun(harness, done.trace_id)
    first, second = harness.provider.requests
    assert second.messages == first.messages
    assert second.messages[1:3] == earlier


def test_the_command_pays_again_only_with_live_tools(harness, original):
    ran = harness.cli("fork", f"{original.trace_id}.m1")
    assert "pay" not in ran.stderr.split("Other calls")[0]
    assert harness.log.count("pay 100") == 1
    ran = harness.cli("fork", f"{original.trace_id}.m1", "--live-tools")
    assert 'pay {"amount":100}' in ran.stderr
    assert harness.log.count("pay 100") == 2
