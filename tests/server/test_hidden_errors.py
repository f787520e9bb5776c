"""Each way to fail leaves its cause in the history, and nowhere that a caller can read."""

import json

import pytest

from studio.core.failures import DEFAULT_ERROR_MESSAGE
from studio.traces.outline import trace_json
from tests.support.harness import task
from tests.support.provider import call, fail, in_turn

CAUSE = "db-seven-is-down"
FLOWS = f'''
def boom():
    """Fails."""
    print("{CAUSE}")
    raise RuntimeError("{CAUSE}")

def fine():
    """Works."""

def audit(result):
    return result

def sorry(error):
    return "Sorry."

def typed(number: int):
    pass
'''
DOWN = fail(400, CAUSE)
LATER = call("delegate_task", target_agent="loan", title="Check", instruction="Go")
WAYS = {
    "model": ("", [DOWN], DEFAULT_ERROR_MESSAGE),
    "retry": ("", in_turn(fail(500, CAUSE, retry_after=0), "Fine"), None),
    "on_error": ("hooks: {on_error: sorry}", [DOWN], "Sorry."),
    "failing on_error": ("hooks: {on_error: boom}", [DOWN], DEFAULT_ERROR_MESSAGE),
    "step_start": ("hooks: {step_start: boom}", ["Fine"], DEFAULT_ERROR_MESSAGE),
    "flow": ("tools: [boom]\nhooks: {post_tool_call: audit}", [call("boom"), "Fine"], None),
    "note": ("tools: [boom]", [call("boom"), fail(400)], DEFAULT_ERROR_MESSAGE),
    "guard": ("tools: [{fine: {before: boom}}]", [call("fine"), "Fine"], None),
    "sub-agent": ("", [task("loan"), "Fine"], None),
    "background": ("background_tasks: true", [LATER, "Fine"], None),
    "problem": (f"tools: [{CAUSE}]", ["Fine"], DEFAULT_ERROR_MESSAGE),
}


@pytest.mark.parametrize("way", WAYS)
async def test_the_cause_stays_on_the_server(harness, caller, caplog, way):
    keys, replies, message = WAYS[way]
    harness.flows(FLOWS)
    harness.agents(main=keys, main__loan="")
    harness.respond(main=replies, loan=DOWN)
    events = await caller.turn()
    done = events[-1]
    assert done["status"] == ("failed" if message else "done")
    assert done["error"] == message
    await harness.runtime.tasks.idle()
    again = await caller.turn("Again", chat_id=done["chat_id"])
    await harness.runtime.tasks.idle()
    seen = [events, again, await caller.get(f"chats/{done['chat_id']}")]
    seen += [await caller.get(f"traces/{turn[-1]['trace_id']}") for turn in (events, again)]
    for stream in (False, True):
        body = {"model": "main", "messages": [{"role": "user", "content": "Hi"}], "stream": stream}
        async with caller.http.post("/v1/chat/completions", json=body) as response:
            seen.append(await response.text())
        assert (message or "Fine") in seen[-1]
    for hidden in (CAUSE, "Traceback", "RuntimeError", str(harness.root), harness.provider.url, "flows.py"):
        assert hidden not in json.dumps(seen)
    assert CAUSE in json.dumps(trace_json(harness.journal, harness.journal.turn(done["trace_id"])))
    assert CAUSE in caplog.text or not (message or way == "background") or way == "note"


@pytest.mark.parametrize(
    ("inputs", "named"),
    [({}, "main needs the input “number”, which nobody gave."), ({"number": "x"}, "“number” does not fit its type")],
)
async def test_what_is_wrong_with_an_input_is_named(harness, caller, inputs, named):
    harness.flows(FLOWS)
    harness.agents(main="hooks: {step_start: typed, on_error: sorry}")
    done = (await caller.turn(inputs=inputs))[-1]
    assert done["status"] == "failed"
    assert done["answer"] == "Sorry."
    assert named in done["error"]
    body = {"model": "main", "messages": [{"role": "user", "content": "Hi"}], "metadata": inputs}
    status, message = await caller.refusal("/v1/chat/completions", json=body)
    assert status == 400
    assert named in message


async def test_a_deleted_project_is_a_server_error(harness, caller, caplog):
    harness.root.rename(harness.root.with_name("elsewhere"))
    assert await caller.refusal("/api/v1/agent", json={"agent": "main", "content": "Hi"}) == (
        500,
        DEFAULT_ERROR_MESSAGE,
    )
    assert "does not exist" in caplog.text


async def test_a_damaged_history_is_a_server_error(harness, caller, caplog):
    harness.write("=== .studio/history.db\nThis is not a database, though it is long enough to be taken for one.")
    assert (await caller.turn())[-1]["error"] == DEFAULT_ERROR_MESSAGE
    assert await caller.refusal("/api/v1/chats/x/stop") == (500, DEFAULT_ERROR_MESSAGE)
    assert "damaged" in caplog.text
