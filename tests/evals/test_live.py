import asyncio
import json
from pathlib import Path

import pytest

from studio.evals.runner import run_tests
from studio.runtime.turn.requests import TurnRequest
from studio.store.opening import journal_of
from tests.support.harness import echo, task, until
from tests.support.provider import call, fail, hang, in_turn

SERVER = str(Path(__file__).parents[1] / "support" / "mcp_server.py")


async def test_a_call_that_nothing_answers_fails_the_case_and_does_not_run(shop):
    result = await shop.run(shop.head, record=True)
    assert result.status == "failed"
    assert shop.harness.log == ["guard"]
    assert shop.recording.exists() is False
    assert result.note == "Not recorded."
    mock = result.failures[0].splitlines()[-1]
    assert mock == "- pay: {with: {amount: 50, note: Thank you}, returns: …}"
    await shop.passes(f"{shop.head}mocks:\n{mock}\nexpect: {{equals: …}}", live=True)


async def test_only_a_real_flow_runs_and_then_its_recording_answers_the_same_call(shop):
    await shop.record(shop.head + "real: pay")
    await shop.passes(shop.head + "expect: {contains: paid}", live=True)
    await shop.record()
    assert shop.harness.log == ["guard", "paid 50", "guard", "guard"]
    assert (await shop.run(shop.head.replace("C1", "C2"), live=True)).status == "failed"
    shop.harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=50), echo])
    assert (await shop.run(shop.head, live=True)).status == "failed"
    assert shop.harness.log.count("paid 50") == 1


async def test_a_mocks_result_goes_with_the_mock(shop):
    await shop.record(shop.mocked)
    assert (await shop.run(shop.head, live=True)).status == "failed"


async def test_mocks_go_in_order_and_may_fail_or_stand_for_a_sub_agent(shop):
    payments = [call("pay", amount=amount) for amount in (1, 2, 3)]
    shop.harness.respond(main=[[task("clerk"), task("idle")], echo], clerk=[*payments, echo])
    await shop.record(f"""{shop.head}mocks:
  - pay: {{by: main, returns: never}}
  - pay: {{fails: Offline, once: true}}
  - pay: {{returns: ok}}
  - task: {{with: {{agent: idle}}, returns: Rested}}
expect: {{equals: "Error: Offline | ok | ok | Rested", never_went_to: idle}}""")


async def test_an_mcp_tool_is_stood_in_for_and_replays_without_its_server(suite):
    harness = suite.harness
    harness.configure(f"mcp_interfaces: {json.dumps({'box': {'command': ['python', SERVER]}})}")
    harness.agents(main="mcp_interfaces: [box]")
    harness.respond(main=[lambda request: call(next(name for name in request.tools if "math" in name), a=1, b=2), echo])
    suite.case("message: Hi\nexpect: {equals: '3'}", "unmatched")
    suite.case("message: Hi\nreal: MCP__box__*\nexpect: {equals: '3', called: MCP__box__math.add}")
    real, unmatched = await run_tests(suite.root, record=True)
    assert real.status == "passed"
    assert unmatched.status == "failed"
    assert "did not run" in unmatched.failures[0]
    suite.edit("studio.yaml", "python", "no-such-program")
    await suite.passes(names=["one"])


async def test_now_is_fixed_and_no_task_is_ever_scheduled(suite):
    harness = suite.harness
    harness.agents(main="background_tasks: true", main__later="")
    what = {"target_agent": "later", "title": "T", "instruction": "Go"}
    calls = [call("current_datetime"), call("delegate_task", **what), call("run_subtask", **what, run_at="2999-01-01")]
    harness.respond(main=[calls, echo], later="Ran")
    await suite.record("""
        now: 2030-01-31 09:00+01:00
        message: Hi
        expect:
          matches: '^2030-01-31T09:00:00\\+01:00 .*"run_at":"2030-01-31T09:00:00.* Ran$'
          went_to: [later: {route: delegate_task}, later: {route: run_subtask}]
    """)
    assert journal_of(suite.root).tasks() == []
    assert len(harness.requests("later")) == 1


async def test_an_agent_that_was_only_handed_a_task_is_not_covered_and_the_output_says_why(suite):
    suite.harness.agents(main="background_tasks: true", main__later="")
    suite.harness.respond(main=[call("delegate_task", target_agent="later", title="T", instruction="Go"), "Set"])
    await suite.record("message: Hi\nexpect: {went_to: later}")
    printed = suite.harness.cli("test").stdout
    assert "Not covered: main/later." in printed
    assert "hands a `delegate_task` over and never starts it" in printed


async def test_budgets_hold(suite):
    suite.harness.agents(main="settings: {max_tokens_total: 20}")
    suite.harness.respond(main=call("current_datetime"))
    await suite.record("message: Hi\nexpect: {status: failed, error: max_tokens_total}")


async def test_without_a_recording_only_a_script_runs(suite):
    result = await suite.run("message: Hi\nexpect: {equals: Scripted}")
    assert result.status == "error"
    assert "--record --case main/one" in result.advice[0]
    suite.harness.configure("  demo: {script: s.yaml, fallback: [small]}")
    suite.harness.write("=== s.yaml\nrules: [reply: Scripted]")
    suite.harness.agents(main="settings: {llm_interface: demo}")
    assert (await suite.run()).status == "error"
    suite.edit("studio.yaml", ", fallback: [small]", "")
    assert (await suite.passes()).live
    assert not suite.harness.provider.requests
    assert not suite.recording.exists()


async def test_a_failing_model_is_an_error_that_keeps_the_old_recording(suite):
    await suite.record("message: Hi")
    before = suite.recording.read_bytes()
    suite.harness.respond(main=fail(401))
    result = await suite.run(record=True)
    assert result.status == "error"
    assert "key" in result.failures[0]
    assert suite.recording.read_bytes() == before
    assert result.note == "Not recorded. The earlier recording is kept."


async def test_a_script_never_replaces_a_real_models_recording(suite):
    assert (await suite.passes("message: Hi", record=True)).manner == "recorded"
    before = suite.recording.read_bytes()
    suite.harness.write(
        "=== studio.local.yaml\nllm_interfaces: {default: {script: s.yaml}}\n=== s.yaml\nrules: [reply: A]"
    )
    result = await suite.run(record=True)
    assert result.status == "error"
    assert "where the recording has openai/main" in result.failures[0]
    assert result.manner == "live with a scripted model"
    assert suite.recording.read_bytes() == before
    suite.recording.unlink()
    for _ in range(2):
        assert (await suite.passes(record=True)).manner == "recorded with a scripted model"
    (suite.root / "studio.local.yaml").unlink()
    assert (await suite.replays()).manner.endswith("with a scripted model")
    assert (
        "with a scripted model)" in suite.harness.cli("test", "--junit", str(report := suite.root / "out.xml")).stdout
    )
    assert "with a scripted model" in report.read_text()
    assert (await suite.passes(record=True)).manner == "recorded"
    assert (await suite.replays()).manner == "replayed"


async def test_repeat_gives_a_pass_rate_and_shows_the_first_failure(suite):
    suite.harness.provider.respond = in_turn("Yes", "No", "Yes", "Never")
    result = await suite.run("message: Hi\nexpect: {equals: 'Yes'}", record=True, repeat=4)
    assert result.status == "failed"
    assert result.passes == 2
    assert result.runs == 4
    assert result.usage.tokens == 60
    assert journal_of(suite.root).turn(result.trace_ids[0]).answer == "No"
    assert not suite.recording.exists()


async def test_only_the_latest_run_of_each_case_stays_in_the_history(suite):
    harness = suite.harness
    for name in ("one", "two", "gone", "taken-up"):
        suite.case("message: Hi", name)
    first = {result.name: result.chat_id for result in await run_tests(suite.root, live=True)}
    await harness.runtime.turn(TurnRequest("main", "More", chat_id=first["main/taken-up"]), harness.events.append)
    (suite.folder / "gone.yaml").unlink()
    again = await run_tests(suite.root, live=True, names=["one", "taken-up"])
    kept = {first["main/two"], first["main/taken-up"], *(result.chat_id for result in again)}
    assert {(chat.id, chat.origin) for chat in harness.journal.chats()} == {(chat_id, "test") for chat_id in kept}


async def test_tests_run_where_no_history_can_be_written(suite):
    suite.harness.write("=== .studio\nNot a folder")
    assert (await suite.passes("message: Hi", live=True)).trace_ids == []


async def test_cancelling_ends_the_request_and_records_nothing(suite):
    suite.harness.respond(main=hang("Hel"))
    running = asyncio.create_task(suite.run("message: Hi", record=True))
    (request,) = await until(lambda: suite.harness.provider.requests)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    await until(request.closed.is_set)
    assert not suite.recording.exists()
