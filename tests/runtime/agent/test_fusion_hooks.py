"""Hooks as AI Fusion's are written."""

import pytest

from studio.core.failures import DEFAULT_ERROR_MESSAGE
from tests.support.harness import echo, task
from tests.support.provider import fail

EMPTY = ['{"result": ""}', '{"result": None}', "{}"]


@pytest.mark.parametrize(
    ("returned", "answer"), [('{"result": "Sorry"}', "Sorry"), *((empty, DEFAULT_ERROR_MESSAGE) for empty in EMPTY)]
)
async def test_on_error_may_return_a_result(harness, returned, answer):
    harness.flows(f"def Explain(error):\n    return {returned}")
    harness.agents(main="hooks: {on_error: Explain}")
    harness.respond(main=fail(400))
    assert (await harness.run()).answer == answer


@pytest.mark.parametrize(
    ("returned", "answer"), [('{"result": "Again"}', "Again"), *((empty, "Hello") for empty in EMPTY)]
)
async def test_step_end_may_return_a_result(harness, returned, answer):
    harness.flows(f"def Check(final_answer):\n    return {returned} if final_answer == 'Hello' else None")
    harness.agents(main="hooks: {step_end: Check}")
    harness.respond(main=lambda asked: asked.messages[-1]["content"])
    assert (await harness.run()).answer == answer


NOTE = "def Note(sessionId, agentName, step_id):\n    _log(f'{sessionId} {agentName} {step_id}')"


async def test_a_hook_may_take_the_chat_the_agent_and_the_run(harness):
    harness.flows(NOTE)
    harness.agents(main="", main__desk="hooks: {step_start: Note}")
    harness.respond(main=[task("desk", args={"sessionId": "forged"}), echo], desk="Fine")
    done = await harness.run()
    assert harness.log == [f"{done.chat_id} desk {done.trace_id}.t1-1.run"]


async def test_a_callers_input_wins_over_a_run_field_of_the_same_name(harness):
    harness.flows(NOTE)
    harness.agents(main="hooks: {step_end: Note}")
    done = await harness.run(inputs={"sessionId": "web-7"})
    assert harness.log == [f"web-7 main {done.trace_id}"]
