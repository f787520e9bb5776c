"""A rerun pays nobody twice."""

import pytest

from studio.journal.debugging import Edit
from studio.journal.forking import Fork
from studio.journal.records import Decision
from studio.runtime.fork import run_fork
from studio.runtime.orders import Order
from studio.runtime.replay import replay
from tests.support.lab import echo, task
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
async def original(lab):
    lab.flows(FLOWS)
    lab.agents(main=TOOLS)
    lab.respond(main=[[call("balance"), call("pay", amount=100)], echo])
    return await lab.run()


async def rerun(lab, span_id, **options):
    (lab.root / "log.txt").write_text("")
    return await run_fork(lab.runtime, Fork(lab.journal, span_id, Edit(), **options), lambda event: None)


async def approve(lab, waiting):
    order = Order("main", chat_id=waiting.chat_id, answers={waiting.questions[0].id: Decision("approve")})
    return await lab.runtime.turn(order, lambda event: None)


async def test_a_call_that_the_original_made_gets_its_result_and_a_read_only_one_runs(lab, original):
    done = await rerun(lab, f"{original.trace_id}.m1")
    assert done.answer == original.answer == "5 | receipt 2"
    assert lab.log == ["balance"]
    assert lab.steps(done, "pay")[0].span.kept
    assert (await replay(lab.runtime, done.trace_id, lambda event: None))[1] is None


async def test_a_rerun_of_a_rerun_does_not_pay_either(lab, original):
    first = await rerun(lab, original.trace_id)
    assert (await rerun(lab, first.trace_id)).answer == original.answer
    assert lab.log == ["balance"]


@pytest.mark.parametrize("amount", [100, 250])
async def test_any_other_call_waits_for_approval_across_a_restart(lab, original, amount):
    lab.respond(main=[call("pay", amount="100"), call("pay", amount=amount), echo])
    waiting = await rerun(lab, f"{original.trace_id}.m1")
    [question] = waiting.questions
    assert question.arguments == {"amount": amount}
    assert "the original turn did not make this call" in question.question
    assert lab.log == []
    assert (await replay(lab.runtime, waiting.trace_id, lambda event: None))[1] is None
    lab.restart()
    assert (await approve(lab, waiting)).status == "done"
    assert lab.log == [f"pay {amount}"]


async def test_a_kept_payment_does_not_stand_for_a_second_one(lab, original):
    lab.respond(main=call("pay", amount=100))
    assert (await rerun(lab, f"{original.trace_id}.m2")).status == "waiting"


async def test_the_chosen_step_does_run(lab, original):
    assert (await rerun(lab, f"{original.trace_id}.t1-2")).status == "done"
    assert lab.log == ["pay 100"]


async def test_live_tools_run_everything(lab, original):
    await rerun(lab, f"{original.trace_id}.m1", live_tools=True)
    assert lab.log == ["balance", "pay 100"]


async def test_a_later_turn_of_the_new_chat_is_an_ordinary_one(lab, original):
    await lab.run(after=await rerun(lab, original.trace_id))
    assert lab.log == ["balance", "balance", "pay 100"]


async def test_a_failed_call_fails_again_without_running(lab):
    lab.flows(FLOWS)
    lab.agents(main=TOOLS)
    lab.respond(main=[call("pay", amount=-1), echo])
    assert (await rerun(lab, (await lab.run()).trace_id)).answer == "Error: ValueError: Declined"
    assert lab.log == []


async def test_nobody_is_asked_again_about_a_call_that_will_not_run(lab):
    lab.flows(FLOWS)
    lab.agents(main="tools: [{pay: {approve: true}}]")
    lab.respond(main=[call("pay", amount=100), echo])
    done = await approve(lab, await lab.run())
    assert (await rerun(lab, done.trace_id)).answer == "receipt 1"
    assert lab.log == []


async def test_a_call_for_other_args_is_another_call(lab):
    lab.flows(FLOWS)
    lab.agents(main="", main__desk=TOOLS)
    lab.respond(main=[task("desk", args={"card": 1}), echo], desk=[call("pay", amount=100), echo])
    done = await lab.run()
    assert (await rerun(lab, done.trace_id)).status == "done"
    lab.respond(main=[task("desk", args={"card": 2}), echo], desk=[call("pay", amount=100), echo])
    assert (await rerun(lab, done.trace_id)).status == "waiting"


async def test_a_recorded_call_still_narrows_the_database(lab):
    lab.flows(FLOWS)
    (lab.root / "all.db").touch()
    lab.agents(main="tools: [narrow, query]\nsettings: {database: all.db}")
    lab.respond(main=[call("narrow"), call("query", sql="SELECT 1"), echo])
    done = await rerun(lab, (await lab.run()).trace_id)
    assert done.answer.endswith("Error: The database file alice.db does not exist.")


async def test_a_task_is_not_scheduled_twice(lab):
    lab.agents(main="background_tasks: true", main__desk="")
    later = call("delegate_task", target_agent="desk", title="Pay", instruction="Go", run_at="2999-01-01")
    lab.respond(main=[later, echo])
    await rerun(lab, (await lab.run()).trace_id)
    assert len(lab.journal.tasks()) == 1


async def test_a_callers_earlier_messages_are_sent_again(lab):
    lab.agents(main="")
    earlier = [{"role": "user", "content": "I am Al"}, {"role": "assistant", "content": "Hello Al"}]
    done = await lab.run("Who am I?", earlier_messages=earlier)
    await rerun(lab, done.trace_id)
    first, second = lab.provider.requests
    assert second.messages == first.messages
    assert second.messages[1:3] == earlier


def test_the_command_pays_again_only_with_live_tools(lab, original):
    ran = lab.cli("fork", f"{original.trace_id}.m1")
    assert "pay" not in ran.stderr.split("Other calls")[0]
    assert lab.log.count("pay 100") == 1
    ran = lab.cli("fork", f"{original.trace_id}.m1", "--live-tools")
    assert 'pay {"amount":100}' in ran.stderr
    assert lab.log.count("pay 100") == 2
