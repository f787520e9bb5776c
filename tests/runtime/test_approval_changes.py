"""An approval holds only for the tool as it was when the user was asked."""

import shutil
from pathlib import Path

import pytest

from studio.errors import StudioError
from studio.journal.records import Decision
from studio.runtime.replay import replay
from tests.support.lab import echo, task
from tests.support.provider import call

PAY = '''
    def pay(amount: int{more}) -> str:
        """Pay."""
        _log(amount{factor})
        return "paid"
'''
DOLLARS = PAY.format(more="", factor="")
CENTS = PAY.format(more="", factor=" * 100")
CLOSING = PAY.format(more=", close_policy: bool = True", factor="")
GUARDED = "tools: [{pay: {approve: true}}]"


@pytest.fixture
async def waiting(lab):
    lab.flows(DOLLARS)
    lab.agents(main="", main__desk=GUARDED)
    lab.respond(main=[task("desk"), echo], desk=[call("pay", amount=100), echo])
    return await lab.run()


async def decide(lab, waiting, decision="approve", **more):
    [question] = waiting.questions
    return await lab.answer(waiting, {question.id: Decision(decision, **more)})


@pytest.mark.parametrize(
    ("code", "why", "paid"), [(CENTS, "Its code has changed", "10000"), (CLOSING, "Its parameters have changed", "100")]
)
async def test_a_changed_tool_is_asked_about_again(lab, waiting, code, why, paid):
    lab.flows(code)
    lab.restart()
    again = await decide(lab, waiting)
    assert why in again.questions[0].question
    with pytest.raises(StudioError, match="no open question"):
        await decide(lab, waiting)
    assert lab.log == []
    done = await decide(lab, again)
    assert done.answer == "paid"
    assert lab.log == [paid]


async def test_a_turn_that_asked_twice_replays(lab, waiting):
    lab.flows(CENTS)
    done = await decide(lab, await decide(lab, waiting))
    assert (await replay(lab.runtime, done.trace_id, lambda event: None))[1] is None


async def test_a_change_in_a_neighbour_counts(lab):
    lab.write("=== Flows/rates.py\nFACTOR = 1\n")
    lab.flows("    import rates\n" + PAY.format(more="", factor=" * rates.FACTOR"))
    lab.agents(main=GUARDED)
    lab.respond(main=[call("pay", amount=100), echo])
    waiting = await lab.run()
    lab.write("=== Flows/rates.py\nFACTOR = 100\n")
    assert (await decide(lab, waiting)).status == "waiting"


async def test_comments_and_other_flows_do_not_count(lab, waiting):
    lab.flows(f"{DOLLARS}\n    # A note.\n    def other():\n        return 1\n")
    assert (await decide(lab, waiting)).answer == "paid"


async def test_a_denial_needs_no_second_question(lab, waiting):
    lab.flows(CENTS)
    assert (await decide(lab, waiting, "deny")).answer.startswith("Denied")


async def test_edited_arguments_are_what_is_asked_about_again(lab, waiting):
    lab.flows(CENTS)
    again = await decide(lab, waiting, arguments={"amount": 2})
    assert again.questions[0].arguments == {"amount": 2}
    await decide(lab, again)
    assert lab.log == ["200"]


async def test_an_approval_that_was_stored_without_digests_is_honoured(lab, waiting):
    step = lab.journal.step(waiting.questions[0].id)
    step.detail.code = step.detail.schema = None
    lab.journal.put_steps([step])
    lab.flows(CENTS)
    assert (await decide(lab, waiting)).answer == "paid"


async def test_the_question_shows_defaults_and_sending_them_back_is_no_edit(lab):
    lab.flows(CLOSING)
    lab.agents(main=GUARDED)
    lab.respond(main=[call("pay", amount=100), echo])
    waiting = await lab.run()
    [question] = waiting.questions
    assert question.arguments == {"amount": 100, "close_policy": True}
    assert question.defaults == {"close_policy": True}
    assert (await decide(lab, waiting, arguments=question.arguments)).answer == "paid"


async def test_an_mcp_tool_shows_its_defaults_and_is_asked_about_again_when_its_script_changes(lab):
    script = Path(shutil.copy(Path(__file__).parents[1] / "support" / "orders_server.py", lab.root / "server.py"))
    lab.configure("mcp_interfaces: {shop: {command: [python, server.py]}}")
    lab.agents(main="mcp_interfaces: [shop]\ntools: [{MCP__shop__*: {approve: true}}]")
    lab.respond(main=[call("MCP__shop__invoices", account=1), echo])
    waiting = await lab.run()
    assert waiting.questions[0].defaults == {"limit": 10}
    script.write_text(script.read_text().replace("sort_keys=True", "indent=1"))
    assert "Its code has changed" in (await decide(lab, waiting)).questions[0].question


async def test_a_call_that_no_longer_fits_closes_its_question(lab, waiting):
    lab.flows(PAY.format(more=", currency: str", factor=""))
    lab.respond(main=[task("desk"), echo], desk=[None, call("pay", amount=1, currency="EUR"), echo])
    again = await decide(lab, waiting)
    assert [question.arguments for question in again.questions] == [{"amount": 1, "currency": "EUR"}]
    assert lab.log == []


async def test_the_turn_says_that_nothing_ran_when_the_agent_is_gone(lab, waiting):
    (lab.root / "AI/Agents/main/Subagents/desk.yaml").unlink()
    done = await decide(lab, waiting)
    assert "Its call of pay waited for approval, and nothing ran for it." in done.answer
    assert done.error.startswith("Nothing ran for your approval of pay")
    assert lab.journal.turn(done.trace_id).error == done.error
    assert lab.log == []
