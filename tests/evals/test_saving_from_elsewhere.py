"""Save as test, for chats that were imported, came by the OpenAI route, or were rerun."""

import json
import os
import shutil

import pytest

from studio.agents.tool_names import wire_names
from studio.analysis.diagnostics import check
from studio.core.chat_format import message_from_json
from studio.core.steps import HookCall
from studio.errors import StudioError
from studio.evals.runner import run_tests
from studio.evals.saving import preview_case, save_case
from studio.project.loading.loader import ProjectLoader
from studio.runtime.debug.fork import run_fork
from studio.runtime.debug.replay import replay
from studio.store.opening import journal_of
from studio.traces.debugging import Edit
from studio.traces.export.bundle import Redaction
from studio.traces.export.chat_file import export_chat, import_chat
from studio.traces.rerun_plan import Fork
from tests.evals.test_edited import C1, CLERK, to_the_end
from tests.runtime.mcp.test_mcp import SERVER
from tests.support.harness import echo, task
from tests.support.provider import call

EARLIER = [
    {"role": "system", "content": "Speak: plainly."},
    {"role": "user", "content": "My pin=88213"},
    {"role": "assistant", "content": "Noted.\nGo on."},
]


def fresh_clone(shop, done, folder):
    """A copy whose files are all newer than the chat, with that chat imported."""
    export_chat(shop.harness.journal, done.chat_id, folder / "chat.json", Redaction())
    clone = shutil.copytree(shop.root, folder / "clone", ignore=shutil.ignore_patterns(".studio"))
    for path in clone.rglob("*.py"):
        os.utime(path, (shop.harness.journal.turn(done.trace_id).ended + 0.001,) * 2)
    journal = journal_of(clone)
    import_chat(journal, folder / "chat.json")
    journal.close()
    return clone


def as_an_older_studio_stored_it(journal, done):
    steps = list(journal.steps(done.trace_id).values())
    for step in steps:
        if isinstance(step, HookCall):
            step.code = None
    turn = journal.turn(done.trace_id)
    turn.earlier_messages = []
    with journal.database.transaction():
        journal.put_steps(steps)
        journal.put_turn(turn)


async def test_an_imported_chat_is_saved_in_a_fresh_clone(shop, tmp_path):
    done = await shop.harness.run(inputs=C1)
    clone = fresh_clone(shop, done, tmp_path)
    save_case(clone, await preview_case(clone, done.trace_id, "one"))
    assert [result.status for result in await run_tests(clone)] == ["passed"]


async def test_other_hook_code_is_refused_however_old_its_file_is(shop, tmp_path):
    done = await shop.harness.run(inputs=C1)
    clone = fresh_clone(shop, done, tmp_path)
    (clone / "Flows/deep/base.py").write_text("MOST = 10\n")
    os.utime(clone / "Flows/deep/base.py", (1, 1))
    with pytest.raises(StudioError, match="The code of the hook Guard"):
        await preview_case(clone, done.trace_id, "one")


async def test_a_chat_without_digests_is_saved_where_its_hooks_files_are_older(shop):
    done = await shop.harness.run(inputs=C1)
    as_an_older_studio_stored_it(shop.harness.journal, done)
    await shop.save(done)


async def test_a_chat_without_digests_is_saved_in_a_clone_and_passes_once_its_hooks_have_run(shop, tmp_path):
    done = await shop.harness.run(inputs=C1)
    as_an_older_studio_stored_it(shop.harness.journal, done)
    clone = fresh_clone(shop, done, tmp_path)
    save_case(clone, preview := await preview_case(clone, done.trace_id, "one"))
    (result,) = await run_tests(clone)
    assert "will not pass yet" in preview.notes[0]
    assert (result.status, result.failures) == (
        "stale",
        ["The saved chat does not say which code of the hook Guard ran in it."],
    )
    await run_tests(clone, record=True)
    assert [result.status for result in await run_tests(clone)] == ["passed"]


@pytest.mark.parametrize("is_old", [False, True])
async def test_a_chat_with_earlier_messages_replays_and_is_saved(shop, is_old):
    harness = shop.harness
    shop.edit(CLERK, "Guard}]", "Guard, approve: true}]")
    done = await harness.run(inputs=C1, unattended=True, earlier_messages=[*map(message_from_json, EARLIER)])
    sent = harness.requests("main")[0].body
    if is_old:
        as_an_older_studio_stored_it(harness.journal, done)
    replayed, divergence = await replay(harness.runtime, done.trace_id, lambda event: None)
    assert replayed.answer == done.answer
    assert divergence is None
    preview = await shop.save(done)
    assert ("earlier message of the user", "My pin=88213") in preview.data
    await shop.record()
    assert harness.requests("main")[-2].body == sent
    shop.edit(shop.folder / "one.yaml", "plainly", "softly")
    assert "The test has changed" in (await shop.run()).failures[0]


async def test_earlier_messages_are_masked_and_then_do_not_run_live(suite):
    suite.harness.configure("redact: [pin]")
    suite.harness.respond(main="Hi")
    preview = await suite.save(await suite.harness.run(earlier_messages=[*map(message_from_json, EARLIER)]))
    assert "88213" not in "".join(preview.files.values())
    assert "test values" in preview.notes[-1]
    result = await suite.run(live=True)
    assert result.status == "error"
    assert "An earlier message is masked" in result.failures[0]


async def test_earlier_messages_are_sent_once_and_shown_to_the_judge(suite):
    suite.harness.respond(main="Hi", You='{"pass": true}')
    await suite.record("earlier_messages: [user: Old]\nturns: [One, Two]\nexpect: {judge: Is kind}")
    said = [message["content"] for message in suite.harness.requests("main")[-1].messages]
    assert said[1:] == ["Old\n\nOne", "Hi", "Two"]
    assert json.loads(suite.harness.requests("You")[0].last)["conversation"][0] == {"role": "user", "content": "Old"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("earlier_messages: [{user: a, assistant: b}]", "`assistant`"),
        ("earlier_messages: [{usr: a}]", "`user`"),
        ("earlier_messages: [Hello]", "mapping"),
        ("earlier_messages: [user: ' ']", "empty"),
        ("unattended: true\nanswers: [approve]", "Nobody is asked"),
    ],
)
async def test_a_wrong_use_of_those_keys_is_a_problem(suite, text, words):
    suite.case(f"message: Hi\n{text}")
    problems = [problem for problem in check(ProjectLoader(suite.root).load()) if problem.severity == "error"]
    assert any(words in problem.message and problem.line > 1 for problem in problems), problems


@pytest.mark.parametrize("options", ["", ", approve: true"])
@pytest.mark.parametrize("amount", [50, 60], ids=["the same call", "a new call"])
async def test_a_saved_rerun_answers_only_the_approvals_of_a_fresh_run(shop, options, amount):
    harness = shop.harness
    shop.edit(CLERK, "Guard}]", f"Guard{options}}}]")
    first = await to_the_end(harness, await harness.run(inputs=C1))
    harness.respond(main=[task("clerk"), echo], clerk=[call("pay", amount=amount, note="Thank you"), echo])
    rerun = await run_fork(harness.runtime, Fork(harness.journal, f"{first.trace_id}.m1", Edit()), lambda event: None)
    await shop.save(await to_the_end(harness, rerun))
    assert ("approve" in (shop.folder / "one.yaml").read_text()) == bool(options)
    await shop.record()


async def test_an_approval_that_was_asked_again_is_saved_as_one(shop):
    shop.edit(CLERK, "{before: Guard}", "{approve: true}")
    waiting = await shop.harness.run(inputs=C1)
    shop.edit("Flows/flows.py", '{"paid": amount}', '{"paid": amount, "fee": 0}')
    done = await to_the_end(shop.harness, waiting)
    assert len(shop.harness.steps(done, "approval")) == 2
    await shop.save(done)
    await shop.record()


async def test_a_hooks_whole_error_can_be_expected(suite):
    suite.harness.flows("import sqlite3\ndef Open(): sqlite3.connect(':memory:').execute('SELECT * FROM gone')")
    suite.harness.agents(main="hooks: {step_start: Open}")
    await suite.record("message: Hi\nexpect: {status: failed, error: no such table}")


async def test_undeclared_inputs_that_fill_parameters_are_saved_and_others_are_not(suite):
    harness = suite.harness
    harness.configure(f"mcp_interfaces: {json.dumps({'box': {'command': ['python', SERVER]}})}")
    harness.flows("def orders(customer: str):\n    'List.'\n    return customer\ndef Open(sessionId): ...")
    harness.agents(main="tools: [orders]\nmcp_interfaces: [box]\nhooks: {step_start: Open}")
    add = wire_names(["MCP__box__math.add"])["MCP__box__math.add"]
    harness.respond(main=[[call("orders"), call(add, b=2)], echo])
    done = await harness.run(inputs={"customer": "alice", "a": 40, "sessionId": "s1", "idle": "x"})
    preview = await suite.save(done)
    assert done.answer == "alice | 42"
    assert ("inputs", '{"customer":"alice","a":40,"sessionId":"s1"}') in preview.data
    await suite.record()
    suite.edit(suite.folder / "one.yaml", "customer:", "custmer:")
    assert "Did you mean `customer`?" in (await suite.run()).failures[0]
