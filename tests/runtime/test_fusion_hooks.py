"""Hooks as AI Fusion's are written."""

import pytest

from studio.runtime.hooks import DEFAULT_ERROR_MESSAGE
from tests.support.lab import echo, task
from tests.support.provider import fail

EMPTY = ['{"result": ""}', '{"result": None}', "{}"]


@pytest.mark.parametrize(
    ("returned", "answer"), [('{"result": "Sorry"}', "Sorry"), *((empty, DEFAULT_ERROR_MESSAGE) for empty in EMPTY)]
)
async def test_on_error_may_return_a_result(lab, returned, answer):
    lab.flows(f"def Explain(error):\n    return {returned}")
    lab.agents(main="hooks: {on_error: Explain}")
    lab.respond(main=fail(400))
    assert (await lab.run()).answer == answer


@pytest.mark.parametrize(
    ("returned", "answer"), [('{"result": "Again"}', "Again"), *((empty, "Hello") for empty in EMPTY)]
)
async def test_step_end_may_return_a_result(lab, returned, answer):
    lab.flows(f"def Check(final_answer):\n    return {returned} if final_answer == 'Hello' else None")
    lab.agents(main="hooks: {step_end: Check}")
    lab.respond(main=lambda asked: asked.messages[-1]["content"])
    assert (await lab.run()).answer == answer


NOTE = "def Note(sessionId, agentName, step_id):\n    _log(f'{sessionId} {agentName} {step_id}')"


async def test_a_hook_may_take_the_chat_the_agent_and_the_run(lab):
    lab.flows(NOTE)
    lab.agents(main="", main__desk="hooks: {step_start: Note}")
    lab.respond(main=[task("desk", args={"sessionId": "forged"}), echo], desk="Fine")
    done = await lab.run()
    assert lab.log == [f"{done.chat_id} desk {done.trace_id}.t1-1.run"]


async def test_a_callers_input_of_that_name_wins(lab):
    lab.flows(NOTE)
    lab.agents(main="hooks: {step_end: Note}")
    done = await lab.run(inputs={"sessionId": "web-7"})
    assert lab.log == [f"web-7 main {done.trace_id}"]
