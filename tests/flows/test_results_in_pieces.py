"""A large result is never decoded in the process that runs the turn, and nothing of it is lost."""

import json

import pytest

from studio.core import large_values
from studio.core.large_values import LargeValue
from studio.core.records import Decision
from studio.runtime.debug.fork import run_fork
from studio.runtime.debug.replay import replay
from studio.server.public import chat_json
from studio.traces.debugging import Edit
from studio.traces.export.bundle import Redaction, masked_bundle
from studio.traces.rerun_plan import Fork
from tests.support.harness import echo
from tests.support.provider import call

KEY = "sk-abcdefghijklmnopqrstuvwxyz123456"
FLOWS = '''
    import os

    def rows() -> list:
        """Give rows."""
        _log("rows")
        return [{"id": number, "é": os.environ["SHOP_API_KEY"]} for number in range(12_000)]

    def text() -> str:
        """Give text."""
        return ("😀" * 70 + os.environ["SHOP_API_KEY"]) * 12_000

    def fail() -> str:
        """Fail."""
        raise ValueError(os.environ["SHOP_API_KEY"] * 100_000)

    def pay() -> str:
        """Pay."""
        return "paid"

    def Count(result):
        _log(f"{type(result).__name__}:{len(result)}")
        return result

    def Stop(result):
        return {"rows": result, "stop": True, "result": "Enough"}
'''
ROWS = [{"id": number, "é": "[hidden]"} for number in range(12_000)]
ROWS_JSON = json.dumps(ROWS, ensure_ascii=False, separators=(",", ":"))
TEXT = ("😀" * 70 + "[hidden]") * 12_000


def ask_for(harness, tool, after="Count"):
    harness.write(f"=== .env\nSHOP_API_KEY={KEY}\n")
    harness.flows(FLOWS)
    tools = f"tools: [{tool}: {{after: {after}}}, pay: {{approve: true}}]"
    harness.agents(main=f"{tools}\nsettings: {{max_tool_result_chars: 100}}")
    harness.respond(main=[call(tool), echo])


@pytest.mark.parametrize(
    ("tool", "value", "text"), [("rows", ROWS, ROWS_JSON), ("text", TEXT, TEXT)], ids=["rows", "text"]
)
async def test_the_model_gets_it_cut_and_the_hook_and_the_trace_whole_and_masked(harness, tool, value, text):
    ask_for(harness, tool)
    done = await harness.run()
    assert done.answer == f"{text[:100]}\n[{len(text) - 100:,} more characters were cut]"
    assert harness.log[-1] == f"{type(value).__name__}:{len(value)}"
    (hook,) = harness.steps(done, "after")
    assert harness.steps(done, tool)[0].output == hook.input["result"] == hook.output == value
    assert not harness.journal.is_light(done.trace_id)


async def test_a_turn_its_resume_and_the_next_turn_never_decode_it(harness, monkeypatch):
    ask_for(harness, "rows")
    harness.respond(main=[call("rows"), call("pay"), "Paid"])
    monkeypatch.setattr(harness, "_check_journal", lambda *_: None)  # it reads the whole trace
    monkeypatch.delattr(LargeValue, "decode")
    monkeypatch.delattr(LargeValue, "text")
    waiting = await harness.run()
    harness.restart()
    done = await harness.answer(waiting, {waiting.questions[0].id: Decision("approve")})
    assert done.answer == "Paid"
    harness.respond(main=lambda request: request.messages[3]["content"])
    assert (await harness.run(after=done)).answer.startswith(ROWS_JSON[:100])
    monkeypatch.undo()
    assert harness.log == ["rows", "list:12000"]
    assert harness.steps(done, "rows")[0].output == ROWS


async def test_beyond_the_limit_the_trace_is_cut_and_a_hook_still_gets_every_row(harness, monkeypatch):
    monkeypatch.setattr(large_values, "MAX_RESULT_CHARS", 1000)
    ask_for(harness, "rows")
    done = await harness.run()
    assert harness.log == ["rows", "list:12000"]
    mark = f"\n[{len(ROWS_JSON) - 1000:,} more characters were not kept]"
    assert harness.steps(done, "rows")[0].output == ROWS_JSON[:1000] + mark


async def test_a_hook_can_stop_the_run_with_a_large_value(harness):
    ask_for(harness, "rows", after="Stop")
    assert (await harness.run()).answer == "Enough"


async def test_it_is_replayed_and_exported(harness):
    ask_for(harness, "rows")
    done = await harness.run()
    assert await replay(harness.runtime, done.trace_id, lambda event: None) == (done, None)
    bundle = masked_bundle(harness.journal, done.chat_id, Redaction())
    ((_, steps),) = bundle.steps_by_turn()
    assert [step.output for step in steps.values() if step.span.name == "rows"] == [ROWS]


async def rerun(harness, done):
    fork = Fork(harness.journal, done.trace_id, Edit(input="Again"))
    return await run_fork(harness.runtime, fork, lambda event: None)


async def test_a_rerun_takes_it_from_the_original(harness):
    ask_for(harness, "rows")
    again = await rerun(harness, await harness.run())
    assert harness.log == ["rows", "list:12000", "list:12000"]
    assert harness.steps(again, "rows")[0].output == ROWS


async def test_in_a_rerun_a_hook_fails_rather_than_get_a_result_that_was_cut(harness, monkeypatch):
    monkeypatch.setattr(large_values, "MAX_RESULT_CHARS", 1000)
    ask_for(harness, "rows")
    again = await rerun(harness, await harness.run())
    assert again.failure.code == "hook_failed"
    assert harness.log == ["rows", "list:12000"]


async def test_deleting_its_chat_deletes_its_pieces(harness):
    ask_for(harness, "rows")
    done = await harness.run()
    harness.journal.delete_chats(lambda at_work: [done.chat_id])
    assert harness.journal.database.rows("SELECT count(*) FROM blobs") == [(0,)]


async def test_a_huge_error_is_cut_and_marked_and_leaves_no_part_of_a_key(harness):
    ask_for(harness, "fail")
    (step,) = harness.steps(await harness.run(), "fail")
    for text in (step.error, step.traceback):
        assert len(text) < 100_000
        assert text.endswith("more characters were not kept]")
        assert "ValueError: [hidden]" in text
        assert "sk-" not in text


async def test_the_server_describes_a_waiting_chat_without_decoding_it(harness, monkeypatch):
    ask_for(harness, "rows")
    harness.respond(main=[call("rows"), call("pay")])
    waiting = await harness.run(inputs={"token": "a-secret-of-the-caller"})
    monkeypatch.delattr(LargeValue, "decode")
    assert [question.tool for question in chat_json(harness.journal, waiting.chat_id)["questions"]] == ["pay"]
