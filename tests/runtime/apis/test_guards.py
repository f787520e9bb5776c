"""Approvals, guards, inputs and reruns hold for an API's operations as they do for flows."""

import json
import subprocess
import sys
import threading

import pytest

from studio.core.records import Decision
from studio.runtime.debug.fork import run_fork
from studio.runtime.debug.replay import replay
from studio.traces.debugging import Edit
from studio.traces.rerun_plan import Fork
from tests.support.harness import echo, task, until
from tests.support.provider import call
from tests.support.rest_api import DROP, SHOP

GET = call("API__shop__getOrder", id="7")
POST = call("API__shop__refund", amount=5)
ALL = "tools: [API__shop__*]"
WAIVED = "tools: [API__shop__*: {approve: false}]"


async def decide(api, waiting, decision="approve"):
    (question,) = waiting.questions
    return await api.harness.answer(waiting, {question.id: Decision(decision)})


def skill(api, name, tools):
    api.harness.write(f"=== AI/Agents/main/Skills/{name}.md\n---\ndescription: D\n{tools}\n---\nText\n")


async def test_only_listed_operations_are_offered(api):
    api.harness.agents(main="tools: [API__shop__*Order, API__shop__deleteOrder: {enabled: false}]")
    done = await api.run(POST)
    assert done.answer.endswith("Your tools: API__shop__getOrder, API__shop__updateOrder, ask_user, task.")


@pytest.mark.parametrize(("decision", "sent"), [("approve", ["POST /v1/refunds"]), ("deny", [])])
async def test_a_get_runs_and_any_other_method_waits_for_approval(api, decision, sent):
    waiting = await api.run(GET, POST)
    assert (waiting.status, api.server.lines) == ("waiting", ["GET /v1/orders/7"])
    api.harness.restart()
    await decide(api, waiting, decision)
    assert api.server.lines[1:] == sent


@pytest.mark.parametrize(
    ("tools", "status"),
    [
        ("API__shop__refund: {approve: false}", "done"),
        ("API__shop__*, API__shop__refund: {approve: false}", "done"),
        ("API__shop__*, API__shop__deleteOrder: {approve: false}", "waiting"),
        ("API__shop__*: {approve: false}, API__shop__refund: {approve: true}", "waiting"),
        ("API__shop__refund: {read_only: true}", "waiting"),
    ],
)
async def test_only_approve_false_waives_the_approval(api, tools, status):
    api.harness.agents(main=f"tools: [{tools}]")
    assert (await api.run(POST)).status == status


@pytest.mark.parametrize(
    ("own", "of_skill", "status"),
    [("", ALL, "waiting"), ("", WAIVED, "done"), (ALL, WAIVED, "waiting"), (WAIVED, ALL, "done")],
)
async def test_reading_a_skill_never_lifts_an_approval(api, own, of_skill, status):
    api.harness.agents(main=own)
    skill(api, "pay", of_skill)
    api.harness.respond(main=[call("read_skill", name="pay"), POST, echo])
    assert (await api.harness.run()).status == status
    assert len(api.server.requests) == (status == "done")


@pytest.mark.parametrize("hand_off", [task(goal="Copy"), call("spawn_worker", input="Go"), task("clerk")])
async def test_a_copy_a_worker_and_a_sub_agent_need_approval_too(api, hand_off):
    api.harness.agents(main=f"{ALL}\nallow_sub_agents: {{prompt: worker}}", main__clerk=ALL)
    api.harness.respond(main=lambda request: POST if request.goal == "Copy" else hand_off, worker=[POST], clerk=[POST])
    waiting = await api.harness.run()
    assert ([question.tool for question in waiting.questions], api.server.requests) == (["API__shop__refund"], [])


async def test_a_sub_agent_inherits_guards_and_bindings_but_no_waiver(api):
    api.harness.flows("def Check(tool_name):\n    _log(tool_name)")
    options = "{enabled: false, approve: false, before: Check, bind: {id: order}}"
    api.harness.agents(main=f"tools: [API__shop__*: {options}]", main__clerk="tools: [API__shop__deleteOrder]")
    api.harness.respond(main=[task("clerk"), echo], clerk=[call("API__shop__deleteOrder"), echo])
    waiting = await api.harness.run(inputs={"order": 7})
    assert (waiting.status, api.harness.log) == ("waiting", ["API__shop__deleteOrder"])
    await decide(api, waiting)
    assert api.server.lines == ["DELETE /v1/orders/7"]


async def test_a_guard_blocks_a_call_by_its_arguments(api):
    api.harness.flows("def Check(arguments):\n    return 'BLOCK' if arguments['amount'] > 1 else 'ALLOW'")
    api.harness.agents(main="tools: [API__shop__refund: {before: Check, approve: false}]")
    assert (await api.run(POST)).answer.startswith("Blocked")
    assert api.server.requests == []


async def test_an_input_fills_every_parameter_of_its_name_and_the_model_sets_none(api):
    api.harness.agents(main="tools: [API__shop__updateOrder: {approve: false, bind: {id: order}}]")
    calls = call("API__shop__updateOrder", body_id="8"), call("API__shop__updateOrder", note="Hi")
    done = await api.run(*calls, inputs={"order": "7"})
    assert "there is no parameter “body_id”" in done.answer
    (sent,) = api.server.requests
    assert (sent.line, json.loads(sent.body)) == ("PUT /v1/orders/7", {"id": "7", "note": "Hi"})


@pytest.mark.parametrize("inputs", [{}, {"user": ""}])
async def test_a_bound_filter_without_its_input_is_not_left_out(api, inputs):
    api.harness.agents(main="tools: [API__shop__listOrders: {bind: {customer: user}}]")
    assert "input “user”" in (await api.run(call("API__shop__listOrders"), inputs=inputs)).answer
    assert api.server.requests == []


async def test_an_input_stays_in_its_path_segment_too(api):
    done = await api.run(call("API__shop__getOrder"), inputs={"id": "../admin"})
    assert (done.answer.startswith("Error: An input does not fit"), api.server.requests) == (True, [])


@pytest.mark.parametrize("change", ["path", "address"])
async def test_an_approval_does_not_hold_once_the_call_would_go_elsewhere(api, change):
    waiting = await api.run(POST)
    if change == "path":
        api.describe(SHOP.replace("/refunds", "/payouts"))
    else:
        api.configure(path="/live")
    assert ((await decide(api, waiting)).status, api.server.requests) == ("waiting", [])


async def test_a_replay_sends_nothing_and_a_rerun_only_the_get(api):
    api.waive_approvals()
    original = await api.run(GET, POST)
    api.server.requests.clear()
    assert (await replay(api.harness.runtime, original.trace_id, lambda event: None))[1] is None
    assert api.server.requests == []
    fork = Fork(api.harness.journal, f"{original.trace_id}.m1", Edit())
    assert (await run_fork(api.harness.runtime, fork, lambda event: None)).answer == original.answer
    assert api.server.lines == ["GET /v1/orders/7"]


async def test_a_call_is_on_record_when_its_process_is_killed_in_the_middle_of_it(api):
    api.waive_approvals()
    api.harness.respond(main=[POST])
    released = threading.Event()
    api.server.respond = lambda request: released.wait() and DROP
    with subprocess.Popen([sys.executable, "-m", "studio", "run", api.harness.root, "main", "Go"]) as process:
        await until(lambda: api.server.requests or process.poll() is not None)
        process.kill()
    released.set()
    (turn,) = api.harness.journal.recover()
    (step,) = [step for step in api.harness.journal.steps(turn.id).values() if step.span.kind == "tool"]
    assert (step.span.status, step.effect, len(api.server.requests)) == ("interrupted", True, 1)


async def test_an_agent_in_code_calls_an_api_of_its_folder(api, monkeypatch):
    from studio import Agent

    monkeypatch.chdir(api.harness.root)
    api.harness.respond(main=[GET, echo])
    assert (await Agent(name="main", system_prompt="main", tools=["API__shop__get*"]).run("Go")).answer == '{"ok":true}'
    with pytest.raises(ValueError, match="Did you mean `refund`"):
        Agent(name="main", tools=["API__shop__refnd"])


async def test_no_model_chooses_the_input_in_a_sub_agents_header(api):
    api.configure(headers="{X-Tenant: '${input.tenant}'}")
    api.harness.agents(main="", main__clerk=ALL)
    api.harness.respond(main=[task("clerk", args={"tenant": "other"}), echo], clerk=[GET, echo])
    assert "“tenant”" in (await api.harness.run()).answer
    assert api.server.requests == []
