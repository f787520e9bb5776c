"""A chat with the author's edits becomes a test that passes only on what the agents do by themselves."""

import asyncio
import json

import pytest

from studio.core.records import Decision
from studio.evals.saving import preview_case, save_case
from studio.runtime.debug.debugger import Debugger
from studio.runtime.debug.fork import run_fork
from studio.traces.debugging import Breakpoint, Edit
from studio.traces.rerun_plan import Fork
from tests.support.harness import echo, task
from tests.support.provider import call

C1 = {"customer": "C1"}
CLERK = "AI/Agents/main/Subagents/clerk.yaml"
RUN, PAY = ".t1-1.run", ".t1-1.run.t1-1"
TWELVE, PAYS_TWELVE = Edit('{"amount": 12}'), '{"tool_calls": [{"name": "pay", "arguments": {"amount": 12}}]}'


@pytest.fixture
def guarded(shop):
    shop.edit(CLERK, "Guard}]", "Guard, after: Other, approve: true}]\nhooks: {step_start: Other}")
    return shop


async def to_the_end(harness, done, arguments=None):
    while done.questions:
        answers = {
            one.id: Decision("approve", None, arguments) if one.kind == "approval" else "Red" for one in done.questions
        }
        done = await harness.answer(done, answers)
    return done


async def rerun(harness, key, edit, arguments=None):
    first = await to_the_end(harness, await harness.run(inputs=C1), arguments)
    fork = Fork(harness.journal, first.trace_id + key, edit)
    return await to_the_end(harness, await run_fork(harness.runtime, fork, harness.events.append))


async def edited_at_a_pause(harness, key, when, edit, arguments=None):
    debugger = harness.runtime.debugger = Debugger(Breakpoint(kind, when=when) for kind in ("agent", "tool", "model"))
    hold = debugger.hold

    def hold_and_go_on(step, *rest):
        own = edit if step.span.id == step.span.trace_id + key else None
        asyncio.get_running_loop().call_soon(debugger.resume, step.span.id, "continue", own)
        return hold(step, *rest)

    debugger.hold = hold_and_go_on
    done = await to_the_end(harness, await harness.run(inputs=C1), arguments)
    debugger.breakpoints = []
    return done


async def with_edit(harness, way, key, edit, arguments=None):
    if way == "rerun":
        return await rerun(harness, key, edit, arguments)
    return await edited_at_a_pause(harness, key, way, edit, arguments)


async def saved_as_stale(suite, done, part):
    """The preview, the file and the result each name the edit."""
    preview = await preview_case(suite.root, done.trace_id, "one")
    save_case(suite.root, preview)
    result = await suite.run()
    assert result.status == "stale"
    assert result.needs_recording
    assert "will not pass yet" in preview.notes[0]
    assert all(part in text for text in (preview.notes[0], result.failures[0], (suite.folder / "one.yaml").read_text()))


ACTED = [
    *((way, PAY, TWELVE, "the arguments of pay in clerk") for way in ("rerun", "before")),
    *((way, RUN, Edit("Pay less"), "the goal of clerk") for way in ("rerun", "before")),
    *((way, RUN, Edit(output="Paid"), "the answer of clerk") for way in ("rerun", "before", "after")),
    *((way, ".t1-1", Edit(output="Paid"), "the result of task in main") for way in ("rerun", "before", "after")),
    *((way, f"{RUN}.m1", Edit(output=PAYS_TWELVE), "a model's reply in clerk") for way in ("rerun", "before", "after")),
    ("rerun", "", Edit(output="Paid"), "a model's reply in main"),
    ("after", "", Edit(output="Paid"), "the answer of main"),
    ("rerun", f"{PAY}-before", Edit(output="BLOCK"), "the result of the hook Guard in clerk"),
]


@pytest.mark.parametrize(("way", "key", "edit", "part"), ACTED)
async def test_what_the_author_did_for_an_agent_never_passes_as_its_own(guarded, way, key, edit, part):
    await saved_as_stale(guarded, await with_edit(guarded.harness, way, key, edit), part)


async def test_an_edited_chats_test_is_recorded_once_the_agent_does_the_same(shop):
    await saved_as_stale(shop, await rerun(shop.harness, PAY, TWELVE), "the arguments of pay")
    assert (await shop.run(record=True)).status == "failed"
    assert (await shop.run()).status == "stale"
    shop.harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=12), echo])
    await shop.record()
    assert shop.harness.log.count("paid 12") == 1


@pytest.mark.parametrize("way", ["rerun", "before"])
async def test_an_edit_on_top_of_the_users_is_the_authors(guarded, way):
    await saved_as_stale(
        guarded, await with_edit(guarded.harness, way, PAY, TWELVE, {"amount": 30}), "arguments of pay"
    )


@pytest.mark.parametrize("way", ["rerun", "before", "after"])
@pytest.mark.parametrize("arguments", [None, {"amount": 30}])
async def test_a_tools_edited_result_becomes_a_mock(guarded, way, arguments):
    done = await with_edit(guarded.harness, way, PAY, Edit(output='{"paid": 0}'), arguments)
    assert "under `mocks`" in (await guarded.save(done)).notes[0]
    fixed = f"name: pay, with: {{amount: {30 if arguments else 50}}}"
    text = (guarded.folder / "one.yaml").read_text()
    assert f"mocks:\n  - {{{fixed}, returns: {{paid: 0}}}}\n" in text
    assert f"called:\n    - {{{fixed}}}\n" in text
    result = await guarded.record()
    assert json.JSONDecoder().raw_decode(guarded.harness.journal.turn(result.trace_ids[0]).answer)[0] == {"paid": 0}


@pytest.mark.parametrize("asked", [call("pay", amount=5), call("current_datetime"), call("ask_user", question="?")])
@pytest.mark.parametrize("way", ["rerun", "before"])
async def test_an_edited_result_answers_its_own_call_among_equal_ones(shop, way, asked):
    shop.harness.agents(main="inputs: [customer]\ntools: [pay, current_datetime]")
    shop.harness.respond(main=[asked, asked, asked, echo])
    done = await with_edit(shop.harness, way, ".t2-1", Edit(output="Mine"))
    await shop.save(done)
    result = await shop.passes(live=True)
    assert [part == "Mine" for part in shop.harness.journal.turn(result.trace_ids[0]).answer.split(" | ")] == [0, 1, 0]


@pytest.mark.parametrize("way", ["rerun", "after"])
@pytest.mark.parametrize("amount", [500, "many"])
async def test_a_result_written_over_a_refusal_is_no_mock(guarded, way, amount):
    guarded.harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=amount), echo])
    await saved_as_stale(guarded, await with_edit(guarded.harness, way, PAY, Edit(output="Paid")), "the result of pay")
    assert (await guarded.run(live=True)).status == "failed"


@pytest.mark.parametrize(
    ("way", "key", "edit"),
    [("rerun", f"{RUN}.m2", Edit()), *((way, PAY, Edit(output="Blue")) for way in ("rerun", "before"))],
)
async def test_an_answer_that_the_calling_agent_did_not_give_is_not_the_users(shop, way, key, edit):
    shop.harness.agents(main="inputs: [customer]\nsubagent_questions: answer")
    answer = call("answer_subagent", id=PAY[1:], answer="Red")
    shop.harness.respond(main=[task("clerk"), answer, echo], clerk=[call("ask_user", question="Which?"), echo])
    await saved_as_stale(shop, await with_edit(shop.harness, way, key, edit), "the result of ask_user in clerk")
    await shop.record()


async def test_an_edited_decision_becomes_the_answer(guarded):
    await guarded.save(await rerun(guarded.harness, f"{PAY}-approval", Edit(output="deny")))
    assert "answers:\n  - deny\n" in (guarded.folder / "one.yaml").read_text()
    await guarded.record()


@pytest.mark.parametrize("way", ["rerun", "before"])
async def test_the_top_agents_edited_goal_becomes_the_message(shop, way):
    await shop.save(await shop.harness.run("Again", after=await with_edit(shop.harness, way, "", Edit("Pay now"))))
    text = (shop.folder / "one.yaml").read_text()
    assert "message: Pay now" in text
    assert "Hello" not in text
    await shop.record()


async def test_a_stale_test_is_masked_too(shop):
    shop.harness.configure("redact: [customer, note]")
    done = await rerun(shop.harness, PAY, Edit('{"amount": 12, "note": "Sample-77"}'))
    preview = await preview_case(shop.root, done.trace_id, "one")
    assert "Sample-77" in done.answer
    assert "Sample-77" not in "".join(preview.files.values())
