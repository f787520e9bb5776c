"""An approval holds only for the tool as it was when the user was asked."""

import shutil
from pathlib import Path

import pytest

from studio.core.records import Decision
from studio.errors import StudioError
from studio.runtime.debug.replay import replay
from tests.support.harness import echo, task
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
async def waiting(harness):
    harness.flows(DOLLARS)
    harness.agents(main="", main__desk=GUARDED)
    harness.respond(main=[task("desk"), echo], desk=[call("pay", amount=100), echo])
    return await harness.run()


async def decide(harness, waiting, decision="approve", **more):
    [question] = waiting.questions
    return await harness.answer(waiting, {question.id: Decision(decision, **more)})


@pytest.mark.parametrize(
    ("code", "why", "paid"), [(CENTS, "Its code has changed", "10000"), (CLOSING, "Its parameters have changed", "100")]
)
async def test_a_changed_tool_is_asked_about_again(harness, waiting, code, why, paid):
    harness.flows(code)
    harness.restart()
    again = await decide(harness, waiting)
    assert why in again.questions[0].question
    with pytest.raises(StudioError, match="no open question"):
        await decide(harness, waiting)
    assert harness.log == []
    done = await decide(harness, again)
    assert done.answer == "paid"
    assert harness.log == [paid]


async def test_a_turn_that_asked_twice_replays(harness, waiting):
    harness.flows(CENTS)
    done = await decide(harness, await decide(harness, waiting))
    assert (await replay(harness.runtime, done.trace_id, lambda event: None))[1] is None


async def test_a_change_in_code_that_the_tool_uses_outdates_its_approval(harness):
    harness.write("=== Flows/rates.py\nFACTOR = 1\n")
    harness.flows("    import rates\n" + PAY.format(more="", factor=" * rates.FACTOR"))
    harness.agents(main=GUARDED)
    harness.respond(main=[call("pay", amount=100), echo])
    waiting = await harness.run()
    harness.write("=== Flows/rates.py\nFACTOR = 100\n")
    assert (await decide(harness, waiting)).status == "waiting"


async def test_a_change_in_comments_or_other_flows_leaves_an_approval_valid(harness, waiting):
    harness.flows(f"{DOLLARS}\n    # A note.\n    def other():\n        return 1\n")
    assert (await decide(harness, waiting)).answer == "paid"


async def test_a_denial_needs_no_second_question(harness, waiting):
    harness.flows(CENTS)
    assert (await decide(harness, waiting, "deny")).answer.startswith("Denied")


async def test_edited_arguments_are_what_is_asked_about_again(harness, waiting):
    harness.flows(CENTS)
    again = await decide(harness, waiting, arguments={"amount": 2})
    assert again.questions[0].arguments == {"amount": 2}
    await decide(harness, again)
    assert harness.log == ["200"]


async def test_an_approval_that_was_stored_without_digests_is_honoured(harness, waiting):
    step = harness.journal.step(waiting.questions[0].id)
    step.code = step.schema = None
    harness.journal.put_steps([step])
    harness.flows(CENTS)
    assert (await decide(harness, waiting)).answer == "paid"


async def test_the_question_shows_defaults_and_sending_them_back_is_no_edit(harness):
    harness.flows(CLOSING)
    harness.agents(main=GUARDED)
    harness.respond(main=[call("pay", amount=100), echo])
    waiting = await harness.run()
    [question] = waiting.questions
    assert question.arguments == {"amount": 100, "close_policy": True}
    assert question.defaults == {"close_policy": True}
    assert (await decide(harness, waiting, arguments=question.arguments)).answer == "paid"


async def test_an_mcp_tool_shows_its_defaults_and_is_asked_about_again_when_its_script_changes(harness):
    script = Path(shutil.copy(Path(__file__).parents[2] / "support" / "orders_server.py", harness.root / "server.py"))
    harness.configure("mcp_interfaces: {shop: {command: [python, server.py]}}")
    harness.agents(main="mcp_interfaces: [shop]\ntools: [{MCP__shop__*: {approve: true}}]")
    harness.respond(main=[call("MCP__shop__invoices", account=1), echo])
    waiting = await harness.run()
    assert waiting.questions[0].defaults == {"limit": 10}
    script.write_text(script.read_text().replace("sort_keys=True", "indent=1"))
    assert "Its code has changed" in (await decide(harness, waiting)).questions[0].question


async def test_a_call_that_no_longer_fits_closes_its_question(harness, waiting):
    harness.flows(PAY.format(more=", currency: str", factor=""))
    harness.respond(main=[task("desk"), echo], desk=[None, call("pay", amount=1, currency="EUR"), echo])
    again = await decide(harness, waiting)
    assert [question.arguments for question in again.questions] == [{"amount": 1, "currency": "EUR"}]
    assert harness.log == []


async def test_the_turn_says_that_nothing_ran_when_the_agent_is_gone(harness, waiting):
    (harness.root / "AI/Agents/main/Subagents/desk.yaml").unlink()
    done = await decide(harness, waiting)
    assert "Its call of pay waited for approval, and nothing ran for it." in done.answer
    assert done.error.startswith("Nothing ran for your approval of pay")
    assert harness.journal.turn(done.trace_id).error == done.error
    assert harness.log == []
